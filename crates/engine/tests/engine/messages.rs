//! The point-to-point protocol under seeded schedules.

use std::time::{Duration, Instant};

use tutti_engine::{Fault, Mode, Partner, Request, Status};
use tutti_job::settings::Setting;

use crate::{Simulation, view};

fn contents(number: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| (number + at % 251) as u8).collect()
}

/// Each message is received with a wildcard tag, so the order of sending alone decides what lands where.
#[test]
fn messages_of_every_length_and_mode_keep_their_order() {
    for seed in 0..30 {
        let mut job = Simulation::new(3, false, seed);
        job.set(Setting::EagerLimit, [0, 1000, 20_000, 128 << 10][seed as usize % 4]);
        job.set(Setting::UnexpectedBudget, [5000, 64 << 20][seed as usize % 3 % 2]);
        let mut message = |_| {
            let longest = [0, 40, 3000, 50_000, 400_000][job.random.usize(..5)];
            (job.random.usize(..3), job.random.usize(..3), job.random.usize(..=longest))
        };
        let plan: Vec<_> = (0..150).map(&mut message).collect();
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        while sends.len() + receives.len() < 2 * plan.len() {
            if sends.len() < plan.len() && (receives.len() == plan.len() || job.random.u64(..10) < 3 + seed % 5) {
                let (number, (from, to, len)) = (sends.len(), plan[sends.len()]);
                let (mut data, mode) =
                    (contents(number, len), [Mode::Standard, Mode::Synchronous][job.random.usize(..5) / 4]);
                sends.push((
                    job.worlds[from].start_send(&view(&mut data), Partner::Rank(to as u32), number as u32, mode),
                    data,
                ));
            } else {
                let (from, to, len) = plan[receives.len()];
                let mut data = vec![0; len];
                receives.push((job.worlds[to].start_recv(view(&mut data), Partner::Rank(from as u32), None), data));
            }
            job.step();
        }
        for (number, &(from, to, len)) in plan.iter().enumerate() {
            assert_eq!(job.finish(from, sends[number].0).error, None);
            let status = Status { source: from as u32, tag: number as u32, bytes: len, cancelled: false };
            assert_eq!(job.finish(to, receives[number].0), status.into());
            assert!(receives[number].1 == contents(number, len));
        }
        for counters in job.worlds.iter().map(|world| world.engine().counters()) {
            assert_eq!((counters.unexpected_bytes, counters.incomplete_requests), (0, 0));
        }
    }
}

#[test]
fn a_truncated_receive_fills_its_buffer_and_no_more() {
    let mut job = Simulation::new(2, false, 0);
    for (sent, to) in [16, 5000, 1 << 20].into_iter().flat_map(|sent| [(sent, 0), (sent, 1)]) {
        let (mut data, mut memory, room) = (contents(1, sent), vec![0u8; sent], sent / 2 + 1);
        let send = job.worlds[0].start_send(&view(&mut data), Partner::Rank(to), 7, Mode::Standard);
        let receive = job.worlds[to as usize].start_recv(view(&mut memory[..room]), Partner::Any, Some(7));
        assert_eq!(
            job.finish(to as usize, receive).error,
            Some(Fault::Truncated { from: 0, tag: 7, sent, room }.into())
        );
        job.finish(0, send);
        assert!(memory[..room] == data[..room] && memory[room..].iter().all(|&byte| byte == 0));
    }
}

#[test]
fn a_cancelled_send_either_arrives_or_does_not() {
    let mut seen = [false; 2];
    for seed in 0..200 {
        let mut job = Simulation::new(2, false, seed);
        let (to, len) = (seed as usize % 2, [0, 100_000, 900_000][seed as usize % 3]);
        let (mut data, mut memory) = (contents(2, len), vec![0u8; len]);
        let send = job.worlds[0].start_send(&view(&mut data), Partner::Rank(to as u32), 0, Mode::Synchronous);
        (0..seed % 5).for_each(|_| job.step());
        job.worlds[0].engine().cancel(send);
        (0..seed % 7).for_each(|_| job.step());
        let receive = job.worlds[to].start_recv(view(&mut memory), Partner::Rank(0), None);
        let cancelled = job.finish(0, send).status.cancelled;
        job.worlds[to].engine().cancel(receive);
        assert_eq!(job.finish(to, receive).status.cancelled, cancelled);
        assert!(cancelled || memory == data);
        seen[usize::from(cancelled)] = true;
    }
    assert_eq!(seen, [true; 2]);
}

#[test]
fn a_long_message_arrives_without_its_sender() {
    let job = Simulation::new(2, false, 0);
    let (mut data, mut memory) = (contents(1, 3_000_001), vec![0u8; 3_000_001]);
    let send = job.worlds[0].start_send(&view(&mut data), Partner::Rank(1), 0, Mode::Standard);
    let receive = job.worlds[1].start_recv(view(&mut memory), Partner::Rank(0), None);
    let (engines, began) = ([0, 1].map(|rank| job.worlds[rank].engine()), Instant::now());
    while engines[1].test(|requests| requests.take_success(receive)).is_none() {
        assert!(began.elapsed() < Duration::from_secs(20));
    }
    assert!(memory == data);
    // Nor does the send need the receiver any more, though its data is far more than the queue holds.
    assert!((0..100).any(|_| engines[0].test(|requests| requests.take_success(send)).is_some()));
}

#[test]
fn a_freed_send_leaves_its_buffer_alone_once_the_data_has_arrived() {
    // The allocator unmaps so much when it is freed.
    const LEN: usize = 33 << 20;
    for is_fetched in [true, false] {
        let mut job = Simulation::new(2, false, 0);
        let (mut data, mut memory) = (contents(1, LEN), vec![0u8; LEN]);
        let send = job.worlds[0].start_send(&view(&mut data), Partner::Rank(1), 0, Mode::Standard);
        let receive = job.worlds[1].start_recv(view(&mut memory), Partner::Rank(0), None);
        let began = Instant::now();
        while is_fetched && job.worlds[1].engine().test(|requests| requests.peek(receive).map(drop)).is_none() {
            assert!(began.elapsed() < Duration::from_secs(20));
        }
        std::thread::sleep(Duration::from_millis(1));
        job.worlds[0].engine().with_requests(|requests| requests.abandon(send));
        assert!(job.finish(1, receive).error.is_none() && memory == data);
        drop(data);
        job.worlds[0].engine().flush();
    }
}

#[test]
fn a_sender_that_comes_and_goes_may_reuse_its_buffer_at_once() {
    Simulation::new(2, false, 0).on_threads(|world| {
        let (mut lengths, mut pauses) = (fastrand::Rng::with_seed(1), fastrand::Rng::with_seed(world.rank() as u64));
        let (engine, mut memory) = (world.engine(), vec![0u8; 1_500_000]);
        for round in (1..=255).cycle().take(1500) {
            let memory = &mut memory[..lengths.usize(100_000..1_500_000)];
            if world.rank() == 0 {
                memory.fill(round);
                let send = world.start_send(&view(memory), Partner::Rank(1), 0, Mode::Standard);
                while engine.test(|requests| requests.take_success(send)).is_none() {
                    let back = Instant::now() + Duration::from_micros(pauses.u64(..120));
                    while Instant::now() < back {}
                }
                memory.fill(0);
            } else {
                world.recv(view(memory), Partner::Rank(0), None).into_result().unwrap();
                assert!(*memory == *vec![round; memory.len()], "in round {round}");
            }
        }
    });
}

#[test]
fn a_flood_stops_at_the_budget() {
    let mut job = Simulation::new(2, false, 0);
    job.set(Setting::UnexpectedBudget, 1 << 20);
    let mut data = [0u8; 1000];
    let sent = (0..100_000).take_while(|_| {
        let send = job.worlds[0].start_send(&view(&mut data), Partner::Rank(1), 0, Mode::Standard);
        (0..50).for_each(|_| job.step());
        job.worlds[0].engine().with_requests(|requests| requests.take(send)).is_some()
    });
    assert!((800..1000).contains(&sent.count()));
}

#[test]
fn threads_that_sleep_are_woken_by_each_other_and_by_peers() {
    let job = Simulation::new(2, true, 0);
    job.set(Setting::SleepAfter, 0);
    job.on_threads(|world| {
        let chat = |tag: u32| {
            for round in 0..300u32 {
                // Half of the messages go to this process's other thread.
                let partner = Partner::Rank((world.rank() as u32 + round) % 2);
                let (mut sent, mut received) = (vec![round; 1 + 50 * round as usize], vec![0; 1 + 50 * round as usize]);
                world.exchange(&view(&mut sent), (partner, 1 - tag), view(&mut received), (partner, Some(tag)));
                assert!(sent == received);
            }
        };
        std::thread::scope(|scope| [0, 1].map(|tag| scope.spawn(move || chat(tag))).len());
        assert!(world.engine().counters().sleeps > 0);
    });
}

#[test]
fn a_sender_that_never_has_to_wait_still_hears_that_it_must_pause() {
    for len in [8, 40_000] {
        let (job, mut data) = (Simulation::new(2, false, 0), vec![0u8; len]);
        job.set(Setting::UnexpectedBudget, 1 << 20);
        while job.worlds[0].start_send(&view(&mut data), Partner::Rank(1), 0, Mode::Standard) == Request::DONE {
            job.worlds[1].probe(Partner::Any, Some(1), false).unwrap();
            assert!(job.worlds[1].engine().counters().unexpected_bytes < 6 << 20);
        }
        assert_eq!(job.worlds[1].engine().counters().pauses, 1);
    }
}
