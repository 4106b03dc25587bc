//! Runs the real engine, once for each rank and all on one thread, on a modelled cluster. A run is repeatable.
//!
//! Each rank has a clock, which sending and receiving frames advance. What a rank does between frames, such as packing
//! blocks, costs nothing. Only nonblocking calls may be used.

#![forbid(unsafe_code)]

mod model;
mod wire;

use std::sync::Arc;

use parking_lot::Mutex;
use tutti_datatype::{Buffer, Kernel, Op, Predefined};
use tutti_engine::coll::{Allreduce, Bcast, Reducer, Root};
use tutti_engine::{Comm, Engine, Request, Scratch, Transport};
use tutti_job::Job;
use tutti_job::settings::Settings;

pub use self::model::Layout;
pub use self::wire::Traffic;
use self::wire::{End, Wire};

pub struct Simulator {
    /// By rank.
    pub worlds: Vec<Arc<Comm>>,
    pub settings: Arc<Settings>,
    wire: Arc<Mutex<Wire>>,
}

/// What one operation took.
#[derive(Debug)]
pub struct Cost {
    /// From when all ranks start it until the last has finished.
    pub microseconds: f64,
    pub traffic: Traffic,
}

/// Each rank's view of the job.
pub fn jobs(layout: &Layout) -> Vec<Job> {
    Job::in_process(&layout.hosts(), usize::MAX, |rank| layout.places[rank].1).expect("there is room for the rosters")
}

impl Simulator {
    pub fn new(layout: &Layout) -> Self {
        let (settings, wire) = (Arc::new(Settings::default()), Arc::new(Mutex::new(Wire::new(layout.clone()))));
        let world = |job: Job| {
            let transport =
                Transport::over(&job, Box::new(End { rank: job.rank, wire: wire.clone() })).expect("there is room");
            Arc::new(Comm::world(Engine::start(job, settings.clone(), transport).expect("there are no rules to read")))
        };
        Self { worlds: jobs(layout).into_iter().map(world).collect(), settings, wire }
    }

    /// Has frames be late, overtake each other and find no room, as `seed` decides.
    pub fn with_disorder(self, seed: u64) -> Self {
        self.wire.lock().disorder = Some(fastrand::Rng::with_seed(seed));
        self
    }

    /// Runs the rank that is next in modelled time until it has nothing to do, and says which that was.
    pub fn step(&self) -> Option<usize> {
        let rank = self.wire.lock().advance()?;
        self.run(rank);
        Some(rank)
    }

    fn run(&self, rank: usize) {
        let mut before = None;
        while before.replace(self.wire.lock().activity) != before {
            self.worlds[rank].engine().test(|_| None::<()>);
        }
    }

    /// # Panics
    /// If the operation that each rank starts fails or hangs.
    pub fn measure(&self, mut start: impl FnMut(&Arc<Comm>) -> Request) -> Cost {
        let began = {
            let mut wire = self.wire.lock();
            let began = wire.clocks.iter().copied().fold(0.0, f64::max);
            wire.clocks.fill(began);
            wire.traffic = Traffic::default();
            began
        };
        let mut requests = Vec::new();
        for world in &self.worlds {
            requests.push(start(world));
            self.run(world.rank());
        }
        while self.step().is_some() {}
        for (world, request) in self.worlds.iter().zip(requests) {
            let outcome = world.engine().with_requests(|requests| requests.take(request));
            assert_eq!(outcome.map(|outcome| outcome.error), Some(None), "rank {}", world.rank());
        }
        let wire = self.wire.lock();
        Cost {
            microseconds: (wire.clocks.iter().copied().fold(0.0, f64::max) - began) / 1e3,
            traffic: wire.traffic.clone(),
        }
    }

    /// Rank `r` has `(r + 1) * (i + 1)` at index `i`. Afterwards, all must have `factor * (i + 1)`.
    fn on_vectors(&self, bytes: usize, factor: usize, start: impl Fn(&Arc<Comm>, Buffer) -> Request) -> Cost {
        assert!(bytes.is_multiple_of(8), "{bytes} bytes are not a whole number of words");
        let multiples = |factor: usize| {
            (1..=bytes / 8).map(|index| ((factor * index) as u64).to_ne_bytes()).collect::<Vec<_>>().into_flattened()
        };
        let vectors: Vec<_> = (1..=self.worlds.len()).map(|factor| Scratch::of_bytes(&multiples(factor))).collect();
        let (cost, expected) = (self.measure(|world| start(world, vectors[world.rank()].view())), multiples(factor));
        assert!(vectors.iter().all(|vector| vector.view().to_vec() == expected), "a wrong result");
        cost
    }

    /// This and the next check the result.
    pub fn bcast(&self, bytes: usize, root: usize) -> Cost {
        self.on_vectors(bytes, root + 1, |world, data| world.start(Bcast { data, root: Root::Rank(root) }))
    }

    pub fn allreduce(&self, bytes: usize) -> Cost {
        let (size, sum) = (self.worlds.len(), Kernel::select(Op::Sum, Predefined::Uint64).expect("integers have sums"));
        self.on_vectors(bytes, size * (size + 1) / 2, |world, data| {
            world.start(Allreduce { input: data.clone(), output: data, reducer: Reducer::Builtin(sum) })
        })
    }
}
