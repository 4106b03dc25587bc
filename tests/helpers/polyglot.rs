//! One rank of a job in several languages: polyglot.c and polyglot.py make the same calls. With an argument, the job then
//! spawns that program, and all do it again together.

use std::env;
use std::process::Command;

use tutti_mpi::{Any, Comm, Data, File, Max, Result, Session, Sum, Window};

#[derive(Clone, Copy, Debug, Default, PartialEq, Data)]
#[repr(C)]
struct Body {
    kind: u8,
    place: [f64; 2],
    id: i32,
}

fn body(rank: usize) -> Body {
    Body { kind: rank as u8, place: [rank as f64 / 2.0, -1.0], id: rank as i32 + 1 }
}

fn exercise(comm: &Comm) -> Result<()> {
    let (rank, size) = (comm.rank(), comm.size());
    let (next, previous, everyone) =
        ((rank + 1) % size, (rank + size - 1) % size, (0..size).map(body).collect::<Vec<_>>());
    assert_eq!(comm.all_reduce_one(rank as i32, Sum)? as usize, size * (size - 1) / 2);
    assert_eq!(comm.start().all_reduce([rank as f64], [0.0], Max)?.wait()?.1, [(size - 1) as f64]);

    let (mut one, mut all) = ([Body::default()], vec![Body::default(); size]);
    comm.all_gather(&[body(rank)], &mut all)?;
    assert_eq!(all, everyone);
    let status = comm.send_recv(&[body(rank)], next, &mut one, Any, 5)?;
    assert_eq!((status.source, status.count, one), (Some(previous), 1, [body(previous)]));
    let first = comm.all_reduce_one(body(rank), |a: Body, b: Body| Body { id: a.id.max(b.id), ..a })?;
    assert_eq!(first, Body { id: size as i32, ..body(0) });

    let mut window = Window::<Body>::new(comm, 2)?;
    window.fence(|epoch| epoch.put(&[body(rank)], next, 1))?;
    window.read(&mut one, 1)?;
    assert_eq!(one, [body(previous)]);
    drop(window);

    let mut file = File::edit(comm, "bodies")?;
    file.write_at_all(&[body(rank)], 21 * rank as u64)?;
    file.sync()?;
    assert_eq!((file.read_at_all(&mut all, 0)?, all), (size, everyone));
    file.close()
}

/// The halves would share the file, so they make do with a reduction.
fn exercise_derived(world: &Comm) -> Result<()> {
    exercise(world)?;
    exercise(&world.dup()?)?;
    exercise(&world.split(0, world.size() - world.rank())?)?;
    exercise(&world.split_by_host()?)?;
    let grid = world.grid([0, 0], [true; 2])?;
    exercise(&grid)?;
    let parity = world.rank() % 2;
    assert_eq!(world.split(parity, 0)?.all_reduce_one(1, Sum)? as usize, (world.size() + 1 - parity) / 2);
    Ok(())
}

fn main() {
    tutti_mpi::run(|world| {
        exercise_derived(world)?;
        exercise(&Session::open()?.group("mpi://WORLD")?.comm("polyglot")?)?;
        let spawn = |program| world.spawn(&Command::new(program), 2, 0);
        if let Some(bridge) = env::args().nth(1).map(spawn).transpose()?.or(tutti_mpi::parent()) {
            exercise_derived(&bridge.merge(tutti_mpi::parent().is_some())?)?;
            bridge.disconnect()?;
        }
        println!("Rust");
        Ok(())
    });
}
