//! A virtual machine's host may move its cores apart at any time, which changes every MPI's latency several times over.
//! So a run counts only if the cores were at their usual distance before and after it.

use std::hint::spin_loop;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tutti_job::topology::usable_cores;

use super::median;

const TRIPS: u32 = 200;
const BATCHES: u32 = 9;
/// How far from the usual a distance may be.
const TOLERANCE: f64 = 1.6;
const ATTEMPTS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(3);

static DISTANCES: Mutex<Vec<f64>> = Mutex::new(Vec::new());

/// The microseconds that a cache line takes from one core to another.
fn distance() -> f64 {
    let line = AtomicU32::new(0);
    let pass_on = |turn| {
        for spins in (1_u32..).take_while(|_| line.load(Relaxed) != turn) {
            if spins.is_multiple_of(1024) { thread::yield_now() } else { spin_loop() }
        }
        line.store(turn + 1, Relaxed);
    };
    thread::scope(|scope| {
        scope.spawn(|| (0..BATCHES * TRIPS).for_each(|trip| pass_on(2 * trip + 1)));
        let time = |batch| {
            let began = Instant::now();
            (0..TRIPS).for_each(|trip| pass_on(2 * (batch * TRIPS + trip)));
            1e6 * began.elapsed().as_secs_f64() / f64::from(2 * TRIPS)
        };
        median((0..BATCHES).map(time).collect())
    })
}

pub fn usual_distance() -> f64 {
    median(DISTANCES.lock().expect("nothing panics with it").clone())
}

fn is_as_usual() -> bool {
    let now = distance();
    DISTANCES.lock().expect("nothing panics with it").push(now);
    (1.0 / TOLERANCE..TOLERANCE).contains(&(now / usual_distance()))
}

/// The outcome of a `run` that was not disturbed, or else of the last attempt.
pub fn steadily<T>(mut run: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in (1..ATTEMPTS).filter(|_| usable_cores() > 1) {
        let began = Instant::now();
        while !is_as_usual() && began.elapsed() < PATIENCE {
            thread::sleep(PATIENCE / 10);
        }
        let outcome = run()?;
        if is_as_usual() {
            return Ok(outcome);
        }
    }
    run()
}
