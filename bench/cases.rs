//! Some cases of cases.c, timed and printed in the same way, through the Rust interface.

use std::mem::swap;
use std::time::Instant;

use tutti_mpi::{Comm, Max, Result, Sum};

const BATCHES: usize = 5;
const BATCH_SECONDS: f64 = 0.02;

/// The microseconds of one `step`, which is given its number.
fn time(world: &Comm, mut step: impl FnMut(usize) -> Result<()>) -> Result<f64> {
    let mut batch = |steps| {
        world.barrier()?;
        let start = Instant::now();
        (0..steps).try_for_each(&mut step)?;
        world.all_reduce_one(start.elapsed().as_secs_f64(), Max)
    };
    let mut steps = 1;
    batch(1)?;
    while batch(steps)? < BATCH_SECONDS {
        steps *= 2;
    }
    let mut seconds = (0..BATCHES).map(|_| batch(steps)).collect::<Result<Vec<_>>>()?;
    seconds.sort_by(f64::total_cmp);
    Ok(1e6 * seconds[BATCHES / 2] / steps as f64)
}

fn measure(world: &Comm, name: &str, bytes: usize) -> Result<f64> {
    let (rank, size) = (world.rank(), world.size());
    let room = if name == "alltoall" { size * bytes } else { bytes };
    let (mut a, mut b) = (vec![0_u8; room], vec![0_u8; room]);
    let (mut terms, mut sums) = (vec![0.0_f64; bytes / 8], vec![0.0; bytes / 8]);
    match name {
        "pingpong" => {
            let there_and_back = |_| match rank ^ 1 {
                peer if peer == size => Ok(()),
                peer if peer > rank => world.send(&a, peer, 0).and_then(|()| world.recv(&mut a, peer, 0).map(drop)),
                peer => world.recv(&mut a, peer, 0).and_then(|_| world.send(&a, peer, 0)),
            };
            Ok(time(world, there_and_back)? / 2.0)
        }
        "shift" => time(world, |_| {
            world.send_recv(&a, (rank + 1) % size, &mut b, (rank + size - 1) % size, 0).map(|_| swap(&mut a, &mut b))
        }),
        "bcast" => time(world, |turn| world.broadcast(&mut a, turn % size)),
        "allreduce" => time(world, |_| world.all_reduce(&terms, &mut sums, Sum).map(|()| swap(&mut terms, &mut sums))),
        "alltoall" => time(world, |_| world.all_to_all(&a, &mut b).map(|()| swap(&mut a, &mut b))),
        _ => panic!("no case named {name}"),
    }
}

fn main() {
    tutti_mpi::run(|world| {
        for case in std::env::args().skip(1) {
            let (name, bytes) = case.split_once(':').expect("a case is NAME:BYTES");
            let figure = measure(world, name, bytes.parse().expect("a number of bytes"))?;
            if world.rank() == 0 {
                println!("{case} {figure:.4}");
            }
        }
        Ok(())
    });
}
