//! However one rank goes wrong, the test ends with the reason, and the others don't hold it up.

use std::panic::catch_unwind;
use std::thread;
use std::time::Duration;

use tutti_mpi::{AnyError, Comm, Max, Result, Sum, Window, test};

use crate::LONG;

#[track_caller]
fn assert_fails(ranks: usize, words: &[&str], body: fn(&Comm) -> Result<(), AnyError>) {
    let message: Box<String> = catch_unwind(|| test(ranks, body)).unwrap_err().downcast().unwrap();
    assert!(words.iter().all(|words| message.contains(words)), "{message}");
}

#[test]
fn a_panic_or_an_error_on_one_rank_fails_the_test() {
    assert_fails(3, &["rank 2 on ", " panicked: it is 2"], |world| {
        let _window = Window::<u8>::new(world, 1)?;
        assert!(world.rank() < 2, "it is {}", world.rank());
        Ok(world.barrier()?)
    });
    assert_fails(2, &["rank 1 on ", ": invalid digit"], |world| {
        ["1", "one"][world.rank()].parse::<u8>()?;
        Ok(world.barrier()?)
    });
    assert_fails(2, &["Comm::abort with status 3"], |world| world.abort(3));
}

#[test]
fn a_panic_that_other_ranks_would_suffer_from_is_not_caught() {
    fn caught<R>(work: impl FnOnce() -> R) -> Result<(), AnyError> {
        drop(catch_unwind(std::panic::AssertUnwindSafe(work)));
        Ok(())
    }
    assert_fails(2, &["panicked in a reduction: no sum"], |world| {
        caught(|| world.all_reduce_one(1, |_: u8, _: u8| panic!("no sum")))
    });
    assert_fails(1, &["panicked with operations under way: too soon"], |world| {
        let data = vec![0u8; LONG];
        caught(|| world.scope(|start| start.send(&data, 0, 0).map(|_send| panic!("too soon"))))
    });
    assert_fails(1, &["panicked in an epoch: locked"], |world| {
        caught(|| Window::<u8>::new(world, 1)?.lock(0, |_| -> Result<()> { panic!("locked") }))
    });
}

#[test]
fn a_deadlock_is_reported_with_each_call_and_its_line() {
    let words = [
        "deadlock",
        concat!("rank 0: in Comm::recv at ", file!()),
        "a message from rank 1 with tag 5 on the communicator from Comm::dup at ",
        "but rank 1 sent tag 7",
        "rank 1: in the drop of a window, after the error",
        "to is 2",
    ];
    assert_fails(2, &words, |world| {
        let (copy, _window) = (world.dup()?, Window::<u8>::new(world, 1)?);
        match world.rank() {
            0 => drop(copy.recv(&mut [0], 1, 5)?),
            _ => [0, 2].into_iter().try_for_each(|to| copy.send(&[0], to, 7))?,
        }
        Ok(())
    });
}

#[test]
fn collective_calls_that_disagree_are_reported() {
    assert_fails(2, &["Comm::all_reduce at ", "on the world", "MPI_SUM", "MPI_MAX"], |world| {
        if world.rank() == 0 {
            world.all_reduce_one(1, Sum)?
        } else {
            world.all_reduce_one(1, Max)?
        };
        Ok(())
    });
    assert_fails(2, &["the end of run", "MPI_Bcast with root"], |world| Ok(world.broadcast(&mut [0], world.rank())?));
}

#[test]
fn a_rank_that_waits_for_its_own_thread_is_in_no_deadlock() {
    let received = test(1, |world| {
        let copy = world.clone();
        thread::spawn(move || (thread::sleep(Duration::from_millis(1800)), copy.send(&[3], 0, 0)));
        Ok(world.recv_vec::<i32>(0, 0)?.0)
    });
    assert_eq!(received, [[3]]);
}
