//! Follows a cluster of stars under their own gravity: `mpirun -n 4 orbits [STARS]`.
//!
//! Each rank owns some of the stars. Copies of them go round a ring, and a rank adds up the pull of one batch while the next
//! is on its way. The answer is checked against the conservation of energy.

use std::array::from_fn;

use tutti_mpi::{Comm, Data, Result, Sum};

const STEPS: usize = 50;
const STEP: f64 = 0.01;
/// Keeps the pull finite when two stars meet.
const SOFTENING: f64 = 0.1;

#[derive(Clone, Copy, Data)]
struct Star {
    mass: f64,
    place: [f64; 3],
    speed: [f64; 3],
}

/// Gives each own star its acceleration, and returns the energy of the whole cluster.
fn survey(world: &Comm, stars: &[Star], most: usize, pulls: &mut [[f64; 3]]) -> Result<f64> {
    let (next, previous) = ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size());
    let mut energy: f64 =
        stars.iter().map(|star| star.mass * star.speed.iter().map(|v| v * v).sum::<f64>() / 2.0).sum();
    let mut batch = stars.to_vec();
    pulls.fill([0.0; 3]);
    for _ in 0..world.size() {
        let mut room = vec![Star { mass: 0.0, place: [0.0; 3], speed: [0.0; 3] }; most];
        let (_, arrival) = world.scope(|start| {
            let (receive, send) = (start.recv(&mut room, previous, 0)?, start.send(&batch, next, 0)?);
            for (star, pull) in stars.iter().zip(&mut *pulls) {
                for other in batch.iter().filter(|other| other.place != star.place) {
                    let gap: [f64; 3] = from_fn(|axis| other.place[axis] - star.place[axis]);
                    let distance = gap.iter().fold(SOFTENING.powi(2), |sum, side| sum + side * side).sqrt();
                    *pull = from_fn(|axis| pull[axis] + other.mass * gap[axis] / distance.powi(3));
                    energy -= star.mass * other.mass / distance / 2.0;
                }
            }
            send.wait().and(receive.wait())
        })?;
        room.truncate(arrival.count);
        batch = room;
    }
    world.all_reduce_one(energy, Sum)
}

fn main() {
    tutti_mpi::run(|world| {
        let count: usize = std::env::args().nth(1).map_or(Ok(1000), |word| word.parse())?;
        let star = |number: usize| {
            let place = [2f64, 3.0, 5.0].map(|prime| (number as f64 * prime.sqrt()).fract() - 0.5);
            Star { mass: 1.0 / count as f64, place, speed: [-place[1], place[0], 0.0] }
        };
        let mut stars: Vec<_> = (world.rank()..count).step_by(world.size()).map(star).collect();
        let (most, mut pulls) = (count.div_ceil(world.size()), vec![[0.0; 3]; stars.len()]);

        // Velocity Verlet: half a kick, a drift, and another half with the new pulls.
        let advance = |stars: &mut [Star], pulls: &[[f64; 3]], drift: f64| {
            for (star, pull) in stars.iter_mut().zip(pulls) {
                star.speed = from_fn(|axis| star.speed[axis] + pull[axis] * STEP / 2.0);
                star.place = from_fn(|axis| star.place[axis] + star.speed[axis] * drift);
            }
        };
        let before = survey(world, &stars, most, &mut pulls)?;
        for _ in 0..STEPS {
            advance(&mut stars, &pulls, STEP);
            survey(world, &stars, most, &mut pulls)?;
            advance(&mut stars, &pulls, 0.0);
        }
        let after = survey(world, &stars, most, &mut pulls)?;

        if (after - before).abs() > 1e-3 * before.abs() {
            return Err(format!("the energy has gone from {before} to {after}").into());
        }
        if world.rank() == 0 {
            println!("{count} stars on {} ranks: energy {before:.5}, then {after:.5}: ok", world.size());
        }
        Ok(())
    });
}
