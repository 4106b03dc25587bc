//! Real sockets on loopback, with all ranks in one process.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tutti_job::{Deliver, HostMap, Launcher};

use super::*;
use crate::{Armed, Transport};

/// Keeps the card that passes through it.
#[derive(Debug)]
struct Spy(&'static dyn Launcher, Mutex<Vec<u8>>);

impl Launcher for Spy {
    fn publish(&self, card: &[u8], deliver: Deliver) -> io::Result<()> {
        *self.1.lock() = card.into();
        self.0.publish(card, deliver)
    }

    fn look_up(&self, rank: u32) -> io::Result<()> {
        self.0.look_up(rank)
    }
}

struct Rank {
    transport: Transport,
    card: Card,
    failures: Receiver<String>,
}

/// One on each host, with libfabric as given.
fn ranks<const N: usize>(providers: [Option<Providers>; N]) -> [Rank; N] {
    let settings = Arc::new(Settings::read([("TUTTI_INTERFACES".into(), "lo".into())]).unwrap());
    let mut jobs = Job::in_process(&HostMap::even(N, 1), 1, |_| Default::default()).unwrap().into_iter();
    providers.map(|providers| {
        let (job, (failed, failures)) = (jobs.next().unwrap(), channel());
        let spy: &Spy = Box::leak(Box::new(Spy(job.launcher, Mutex::default())));
        let (job, fail) = (Job { launcher: spy, ..job }, Arc::new(move |problem| drop(failed.send(problem))));
        let transport = Transport::open_chosen(&job, &settings, fail, true, providers, true).unwrap();
        Rank { transport, card: Card::decode(&spy.1.lock()).unwrap(), failures }
    })
}

impl Rank {
    fn send(&mut self, to: usize, number: u64) -> bool {
        self.transport.try_send(to as Peer, Header { kind: 1, words: [number; 3] }, &Buffer::EMPTY, 0, 0)
    }

    fn receive(&mut self) -> Option<(usize, u64)> {
        self.transport.attend();
        let frame = self.transport.peek()?;
        let found = (frame.from() as usize, frame.header().words[0]);
        self.transport.release(frame);
        Some(found)
    }
}

/// All call all at once.
fn exchange_in_order<const N: usize>(ranks: &mut [Rank; N]) {
    let (mut sent, mut received, start) = ([[0; N]; N], [[0; N]; N], Instant::now());
    while received.as_flattened().iter().sum::<u64>() < 500 * (N * (N - 1)) as u64 {
        assert!(start.elapsed() < Duration::from_secs(60), "{received:?}");
        for (me, rank) in ranks.iter_mut().enumerate() {
            for to in (0..N).filter(|&to| to != me) {
                sent[me][to] += u64::from(sent[me][to] < 500 && rank.send(to, sent[me][to]));
            }
            while let Some((from, number)) = rank.receive() {
                assert_eq!(number, received[from][me]);
                received[from][me] += 1;
            }
        }
    }
    assert!(ranks.iter().all(|rank| rank.failures.try_recv().is_err()));
}

#[test]
fn ranks_that_call_each_other_at_once_agree_on_a_connection() {
    exchange_in_order(&mut ranks([None; 6]));
}

#[test]
fn garbage_and_silence_on_the_port_harm_nothing() {
    let (mut ranks, mut random) = (ranks([None; 2]), fastrand::Rng::with_seed(1));
    let strangers: Vec<_> = (0..150)
        .map(|index| {
            let mut stranger = TcpStream::connect(ranks[0].card.sockets[0]).unwrap();
            let hello = [&b"tutti\0\0\x01\x01\0\0\0\0\0\0\0"[..], &[7; 16]].concat();
            let noise: Vec<_> = std::iter::repeat_with(|| random.u8(..)).take(200).collect();
            stranger.write_all(&[vec![], noise.clone(), hello.clone(), [hello, noise].concat()][index % 4]).unwrap();
            stranger
        })
        .collect();
    exchange_in_order(&mut ranks);
    // One that claimed to be rank 1 with a wrong proof was challenged, and then dropped.
    let mut heard = Vec::new();
    let _ = (&strangers[147]).read_to_end(&mut heard);
    assert!(heard.len() <= 32);
}

#[test]
fn a_burst_arrives_and_wakes_a_sleeper_though_its_sender_does_nothing_more() {
    let [mut sender, mut receiver] = ranks([None; 2]);
    let (doorbell, start) = (receiver.transport.doorbell(), Instant::now());
    for _ in 0..3 {
        assert!((0..100).all(|number| sender.send(1, number)));
        let (mut expected, mut armed) = (0, Armed::default());
        while expected < 100 {
            armed = doorbell.arm(armed);
            receiver.transport.arm();
            match receiver.receive() {
                Some(found) => assert_eq!(found, (0, std::mem::replace(&mut expected, found.1 + 1))),
                None => doorbell.sleep(armed, Duration::from_secs(60)),
            }
            assert!(start.elapsed() < Duration::from_secs(60));
        }
    }
}

#[test]
#[ignore = "needs libfabric"]
fn a_peer_without_the_provider_is_reached_by_tcp() {
    let mut ranks = ranks([Some(Providers::Any), Some(Providers::Any), None]);
    exchange_in_order(&mut ranks);
    let by_fabric = [1, 2].map(|peer| ranks[0].transport.network_frame(peer) == Some(crate::MAX_PAYLOAD));
    assert_eq!(by_fabric, [true, false]);
}
