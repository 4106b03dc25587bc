//! `tutti tune`: an MPI job that times each algorithm on its own ranks, and writes rules where one beats the default.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, ensure};
use tutti_datatype::{Buffer, Kernel, Op, Predefined};
use tutti_engine::coll::rules::{Rule, Rules};
use tutti_engine::coll::*;
use tutti_engine::{Comm, Engine, Scratch, Transport};
use tutti_job::settings::{Setting, Settings};
use tutti_job::{Job, Stage};

use crate::{VERSION, answer, complain};

const LENGTHS: [usize; 8] = [8, 64, 512, 4 << 10, 32 << 10, 256 << 10, 1 << 20, 4 << 20];
/// Calls with a block for each rank are measured until the blocks together are this long.
const ROOM: usize = 16 << 20;
const BATCH: Duration = Duration::from_millis(2);
const BATCHES: usize = 5;
/// A smaller gain may be noise.
const GAIN: f64 = 1.15;

pub fn run(path: &Path) -> Result<u8> {
    let overrides = [Setting::Rules, Setting::Algorithm, Setting::Reproducible].map(|own| own.declaration().variable);
    let environment = std::env::vars_os().filter(|variable| !overrides.iter().any(|name| variable.0 == *name));
    let (job, settings) = (Job::join()?, Arc::new(Settings::read(environment).map_err(Error::msg)?));
    ensure!(
        job.size() > 1,
        "run it on the ranks that your program will have, as in `mpirun -n 64 tutti tune {}`",
        path.display()
    );
    job.set_stage(Stage::InWorld);
    let transport = Transport::open(&job, &settings, Arc::new(give_up))?;
    let world = Comm::world(Engine::start(job.clone(), settings, transport).map_err(Error::msg)?);
    // Before the measuring, so that a mistake costs no time. What was there is replaced only by a whole file.
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let failure = || format!("can't write {}", path.display());
    let mut builder = tempfile::Builder::new();
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    (job.rank == 0).then(|| builder.tempfile_in(directory)).transpose().with_context(failure)?;

    let rules = Bench::new(&world).rules()?;
    world.run(&Barrier)?;
    world.engine().part();
    job.set_stage(Stage::Finalized);
    if job.rank > 0 {
        return Ok(0);
    }
    let file = builder.tempfile_in(directory).with_context(failure)?;
    std::fs::write(&file, rules).and_then(|()| Ok(file.persist(path)?)).with_context(failure)?;
    answer(format!("To use the rules, set TUTTI_RULES={}\n", std::path::absolute(path)?.display()))
}

fn give_up(problem: String) {
    complain("tutti", problem);
    std::process::exit(1)
}

struct Bench<'a> {
    world: &'a Comm,
    buffers: [Scratch; 2],
}

impl<'a> Bench<'a> {
    fn new(world: &'a Comm) -> Self {
        let buffers = [(); 2].map(|()| Scratch::new(ROOM));
        buffers.iter().for_each(|buffer| buffer.view().write_bytes(0, &vec![0; ROOM]));
        Self { world, buffers }
    }

    fn rules(&self) -> Result<String> {
        let (size, shape) = (self.world.size(), self.world.shape());
        let mut text = format!(
            "# {VERSION} measured these on {size} ranks. The first rule that fits a call is taken.\n{}\n",
            Rules::COLUMNS
        );
        for (name, kind) in Kind::NAMES.into_iter().filter(|(name, _)| !["exscan", "scatter"].contains(name)) {
            let blocks = if matches!(kind, Kind::Gather | Kind::Allgather | Kind::Alltoall) { size } else { 1 };
            let lengths = LENGTHS.into_iter().filter(|bytes| bytes * blocks <= ROOM).take(if kind == Kind::Barrier {
                1
            } else {
                LENGTHS.len()
            });
            let mut best = Vec::new();
            for bytes in lengths.filter(|&bytes| kind != Kind::ReduceScatter || bytes >= 8 * size) {
                best.push((bytes, self.fastest(Call { kind, bytes, regular: true }, shape)?));
            }
            // Up to the last length that gains, each needs a rule, or a later rule would take it.
            best.truncate(best.iter().rposition(|(_, (_, gain))| *gain >= GAIN).map_or(0, |last| last + 1));
            for run in best.chunk_by(|a, b| a.1.0 == b.1.0) {
                let (&(bytes, (algorithm, _)), gain) =
                    (&run[run.len() - 1], run.iter().map(|entry| entry.1.1).fold(1.0, f64::max));
                let rule = Rule { algorithm, size, bytes, reach: Some(shape.reach) }.to_string();
                writeln!(text, "{name:14} {rule:32} # up to {gain:.2} times the default's speed")?;
            }
        }
        Ok(text)
    }

    /// The algorithm to use, and its gain over the default.
    fn fastest(&self, call: Call, shape: Shape) -> Result<(Algorithm, f64)> {
        let settings = self.world.engine().settings();
        let (default, usual) = (call.choose(shape, settings, &Rules::default()).0, self.time(call, 0)?);
        let mut best = (default, 1.0);
        for algorithm in Algorithm::ALL.into_iter().filter(|&other| other != default && call.allows(other, shape.split))
        {
            let gain = usual / self.time(call, algorithm as u64)?;
            best = if gain > GAIN.max(best.1) { (algorithm, gain) } else { best };
        }
        Ok(best)
    }

    /// The slowest rank's seconds for one call with `TUTTI_ALGORITHM` set so, in the median batch. All ranks get the same.
    fn time(&self, call: Call, setting: u64) -> Result<f64> {
        let batch = |repeats: usize| {
            self.world.run(&Barrier)?;
            self.world.engine().settings().set(Setting::Algorithm, setting);
            let start = Instant::now();
            (0..repeats).try_for_each(|turn| self.perform(call, Root::Rank(turn % self.world.size())))?;
            let (seconds, reducer) = (self.buffers[0].view().slice(0, 8), reducer(Op::Max));
            seconds.write_bytes(0, &(start.elapsed().as_secs_f64() / repeats as f64).to_ne_bytes());
            self.world.engine().settings().set(Setting::Algorithm, 0);
            self.world.run(&Allreduce { input: seconds.clone(), output: seconds.clone(), reducer })?;
            Ok(f64::from_ne_bytes(seconds.read_array(0)))
        };
        let repeats = batch(1).and_then(|_| batch(2)).map(|once| (BATCH.as_secs_f64() / once) as usize + 1)?;
        let mut times = (0..BATCHES).map(|_| batch(repeats)).collect::<Result<Vec<_>>>()?;
        Ok(*times.select_nth_unstable_by(BATCHES / 2, f64::total_cmp).1)
    }

    fn perform(&self, Call { kind, bytes, .. }: Call, root: Root) -> tutti_engine::Result<()> {
        let (world, reducer) = (self.world, reducer(Op::Sum));
        let views = |len| -> [Buffer; 2] { self.buffers.each_ref().map(|buffer| buffer.view().slice(0, len)) };
        let blocks = || views(bytes * world.size()).map(|all| Blocks::Even { all, each: bytes });
        let [input, output] = views(bytes);
        match kind {
            Kind::Barrier => world.run(&Barrier),
            Kind::Bcast => world.run(&Bcast { data: input, root }),
            Kind::Reduce => world.run(&Reduce { input, output, reducer, root }),
            Kind::Allreduce => world.run(&Allreduce { input, output, reducer }),
            Kind::Scan => world.run(&Scan { input, output, reducer, exclusive: false }),
            Kind::ReduceScatter => {
                let each = bytes / 8 / world.size() * 8;
                world.run(&ReduceScatter {
                    input: input.slice(0, each * world.size()),
                    output: output.slice(0, each),
                    lengths: None,
                    reducer,
                })
            }
            Kind::Gather => world.run(&Gather { own: input, all: blocks()[1].clone(), root, varying: false }),
            Kind::Allgather => world.run(&Allgather { own: input, all: blocks()[1].clone() }),
            Kind::Alltoall => {
                let [send, recv] = blocks();
                world.run(&Alltoall { send: Some(send), recv })
            }
        }
    }
}

fn reducer(op: Op) -> Reducer {
    Reducer::Builtin(Kernel::select(op, Predefined::Double).expect("doubles have sums and maxima"))
}
