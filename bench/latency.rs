//! Prints what latency.c does.

use std::hint::black_box;
use std::time::Instant;

use tutti_mpi::{Result, Sum};

const TRIPS: u32 = 200_000;

/// The microseconds of one `trip`.
fn time(mut trip: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..TRIPS / 10).try_for_each(|_| trip())?;
    let start = Instant::now();
    (0..TRIPS).try_for_each(|_| trip())?;
    Ok(start.elapsed().as_secs_f64() / f64::from(TRIPS) * 1e6)
}

fn main() {
    tutti_mpi::run(|world| {
        let (rank, mut value, mut sum) = (world.rank(), [0.0], [0.0]);
        let time = if std::env::args().len() > 1 {
            time(|| world.all_reduce::<f64>(black_box(&value), &mut sum, Sum))?
        } else {
            let there_and_back = || {
                if rank == 1 {
                    world.recv(&mut value, 0, 0)?;
                }
                world.send(&value, 1 - rank, 0)?;
                if rank == 0 {
                    world.recv(&mut value, 1, 0)?;
                }
                Ok(())
            };
            time(there_and_back)? / 2.0
        };
        if rank == 0 {
            println!("{time}");
        }
        Ok(())
    });
}
