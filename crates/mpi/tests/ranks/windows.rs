use tutti_mpi::{ErrorKind, Max, Sum, Window, test};

use crate::{LONG, Sample, assert_refused, ring, sample};

#[test]
fn structs_are_put_and_got_between_fences() {
    test(3, |world| {
        let (rank, (next, previous), len) = (world.rank(), ring(world), LONG / 64);
        let mut window = Window::<Sample>::new(world, len + rank)?;
        assert_eq!([window.len_of(2), window.len_of(3)], [Some(len + 2), None]);
        window.write(&[sample(7)], 0)?;
        window.fence(|epoch| epoch.put(&vec![sample(rank); len - 2], next, 1))?;
        let (mut own, mut theirs) = (vec![sample(9); len], [sample(9); 2]);
        window.read(&mut own, 0)?;
        assert_eq!(own, [vec![sample(7)], vec![sample(previous); len - 2], vec![Sample::default()]].concat());
        window.fence(|epoch| epoch.get_later(&mut theirs, next, 0))?;
        assert_eq!(theirs, [sample(7), sample(rank)]);
        Ok(())
    });
}

#[test]
fn locks_and_atomics_lose_no_update() {
    test(4, |world| {
        let mut window = Window::<u64>::new(world, if world.rank() == 0 { 4 } else { 0 })?;
        for _ in 0..50 {
            window.lock(0, |epoch| {
                let mut count = [0];
                epoch.get(&mut count, 0, 0)?;
                epoch.put(&[count[0] + 1], 0, 0)
            })?;
            window.lock_all(|epoch| {
                epoch.accumulate(&[2], Sum, 0, 1)?;
                epoch.fetch_and_op(world.rank() as u64, Max, 0, 2)?;
                let mut seen = epoch.load(0, 3)?;
                while let found = epoch.compare_and_swap(seen, seen + 3, 0, 3)?
                    && found != seen
                {
                    seen = found;
                }
                epoch.flush()
            })?;
        }
        world.barrier()?;
        let mut totals = [0; 4];
        window.lock_shared(0, |epoch| epoch.get(&mut totals, 0, 0))?;
        assert_eq!(totals, [200, 400, 3, 600]);
        world.barrier()?;
        let before = window.lock_shared(0, |epoch| epoch.swap(1, 0, 0))?;
        assert_eq!(world.all_reduce_one(before, Sum)?, 203);
        Ok(())
    });
}

#[test]
fn neighbours_have_an_epoch_among_themselves() {
    test(3, |world| {
        let ((next, previous), mut window, mut own) = (ring(world), Window::new(world, 1)?, [9]);
        window.among(&[previous], &[next], |epoch| epoch.put(&[world.rank()], next, 0))?;
        window.read(&mut own, 0)?;
        assert_eq!(own, [previous]);
        Ok(())
    });
}

#[test]
fn nothing_is_reached_outside_a_window_or_its_epoch() {
    test(2, |world| {
        let mut window = Window::<u32>::new(world, 4)?;
        for (result, words) in [
            (window.lock(0, |epoch| epoch.put(&[1, 2], 0, 3)), "the range is 3..5, but must be within the 4 items"),
            (window.lock(0, |epoch| epoch.get(&mut [0], 0, usize::MAX)), "the range is"),
            (window.lock(0, |epoch| epoch.put(&[1], 1, 0)), "no epoch gives access to rank 1"),
            (window.lock(2, |_| Ok(())), "rank is 2"),
            (window.among(&[0], &[2], |_| Ok(())), "a listed rank is 2"),
            (window.read(&mut [0; 5], 0), "the range is 0..5"),
        ] {
            assert_refused(result, ErrorKind::Argument, words);
        }
        assert_refused(Window::<u64>::new(world, usize::MAX), ErrorKind::Other, "ask for less");
        Ok(())
    });
}
