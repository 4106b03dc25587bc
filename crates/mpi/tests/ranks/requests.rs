use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{mem, thread};

use tutti_mpi::{Any, AnyError, Comm, Request, Result, Sum, test};

use crate::{LONG, ring};

#[test]
fn a_scope_waits_for_the_requests_that_are_forgotten_in_it() {
    test(2, |world| {
        let other = 1 - world.rank();
        let (data, mut room, mut total) = (vec![world.rank(); LONG], vec![9; LONG], [1]);
        world.scope(|start| {
            mem::forget(start.recv(&mut room, other, 0)?);
            mem::forget(start.send(&data, other, 0)?);
            start.all_reduce_in_place(&mut total, |a: i32, b: i32| a + b).map(mem::forget)
        })?;
        assert_eq!((room, total), (vec![other; LONG], [2]));
        Ok(())
    });
}

#[test]
fn a_scope_waits_for_no_later_request_in_the_same_place() {
    test(1, |world| {
        for rounds in 1..=65 {
            let outsider = world.scope(|start| {
                for _ in 0..rounds {
                    assert!(start.recv([0], 0, 0)?.cancel()?.is_none());
                }
                world.start().recv([0], 0, 1)
            })?;
            assert!(!outsider.is_done());
        }
        Ok(())
    });
}

#[test]
fn a_forgotten_request_keeps_the_buffer_that_it_owns() {
    test(2, |world| {
        let data: Arc<[u8]> = vec![7; LONG].into();
        if world.rank() == 0 {
            mem::forget(world.start().send(data.clone(), 1, 0)?);
            assert_eq!(Arc::strong_count(&data), 2);
        } else {
            assert_eq!(world.recv_vec::<u8>(0, 0)?.0, *data);
        }
        Ok(())
    });
}

#[test]
fn a_dropped_receive_is_withdrawn_and_a_dropped_send_is_finished() {
    test(2, |world| {
        drop(world.start().recv(vec![0u8; LONG], Any, Any)?);
        world.barrier()?;
        if world.rank() == 0 {
            let data: Arc<[u8]> = vec![7; LONG].into();
            drop(world.start().send(data.clone(), 1, 0)?);
            assert_eq!(Arc::strong_count(&data), 1);
        } else {
            assert_eq!(world.recv_vec::<u8>(0, 0)?.0, [7; LONG]);
        }
        Ok(())
    });
}

#[test]
fn a_panic_leaves_a_scope_whose_receives_could_be_withdrawn() {
    test(1, |world| {
        let mut room = [0];
        let body = || {
            world.scope(|start| -> Result<()> {
                let _receive = start.recv(&mut room, 0, 0)?;
                panic!("on purpose")
            })
        };
        assert_eq!(catch_unwind(AssertUnwindSafe(body)).unwrap_err().downcast_ref(), Some(&"on purpose"));
        world.send(&[5], 0, 0)?;
        assert_eq!((world.recv_vec::<i32>(0, 0)?.0, room), (vec![5], [0]));
        Ok(())
    });
}

#[test]
fn requests_are_tested_cancelled_and_awaited_in_any_order() {
    test(1, |world| {
        let mut receives = (0..3).map(|tag| world.start().recv([0], 0, tag)).collect::<Result<Vec<_>>>()?;
        for (tag, index) in [(1, 1), (2, 1), (0, 0)] {
            world.send(&[tag], 0, tag)?;
            let (found, (room, status)) = Request::wait_any(&mut receives)?.unwrap();
            assert_eq!((found, room, status.tag), (index, [tag], tag));
        }
        assert!(Request::wait_any(&mut receives)?.is_none());

        let send = world.start().send_synchronous([4], 0, 0)?;
        assert!(!send.is_done());
        let receive = world.start().recv([0], 0, 0)?;
        assert!(send.is_done());
        assert_eq!((receive.cancel()?.unwrap().0, send.wait()?), ([4], [4]));
        assert_eq!(world.start().send_synchronous([4], 0, 0)?.cancel()?, None);
        assert_eq!(world.try_probe(0, 0)?, None);
        Ok(())
    });
}

async fn converse(comm: Comm) -> Result<()> {
    let (next, previous) = ring(&comm);
    let receive = comm.start().recv(vec![0; LONG], previous, 0)?;
    comm.start().send(vec![comm.rank(); LONG], next, 0)?.await?;
    assert_eq!(receive.await?.0, vec![previous; LONG]);
    comm.start().barrier()?.await?;
    assert_eq!(comm.start().all_reduce_in_place([comm.rank()], Sum)?.await?, [3]);
    assert_eq!(comm.start().all_reduce([comm.rank()], [0], usize::max)?.await?.1, [2]);
    Ok(())
}

fn on_tokio(
    tasks: impl IntoIterator<Item = impl Future<Output = Result<()>> + Send + 'static>,
) -> Result<(), AnyError> {
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let handles: Vec<_> = tasks.into_iter().map(|task| runtime.spawn(task)).collect();
    handles.into_iter().try_for_each(|handle| Ok(runtime.block_on(handle)??))
}

#[test]
fn requests_are_awaited_on_two_executors_in_one_job() {
    test(3, |world| {
        let comms = [world.dup()?, world.dup()?];
        match world.rank() {
            0 => Ok(comms.into_iter().rev().try_for_each(|comm| pollster::block_on(converse(comm)))?),
            _ => on_tokio(comms.map(converse)),
        }
    });
}

#[test]
fn an_executor_sleeps_while_its_request_waits() {
    test(2, |world| {
        for _ in 0..2 {
            if world.rank() == 0 {
                thread::sleep(Duration::from_millis(250));
                world.send(&[1], 1, 0)?;
            } else {
                let (mut receive, mut polls) = (pin!(world.start().recv([0], 0, 0)?), 0);
                let counted = poll_fn(|context| (polls += 1, receive.as_mut().poll(context)).1);
                assert_eq!(pollster::block_on(counted)?.0, [1]);
                assert!(polls < 300, "{polls}");
            }
        }
        Ok(())
    });
}
