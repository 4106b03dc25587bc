//! What a thread does once it has waited for a while: it looks for a collective call that can never match, and tells the
//! launcher what it is waiting for. `tutti_job::stall` has the proof of a deadlock.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use tutti_job::stall::{Finding, Hope, Inquest, Notice, Site, Vigil, Wait};

use crate::coll::{Disagreement, MANY_MESSAGES, find_rivals};
use crate::envelope::Channel;
use crate::protocol::Pending;
use crate::{Comm, Engine};

/// How long nothing must have happened for a wait to count as long.
pub(crate) const LONG: Duration = Duration::from_millis(400);
const MOST_NEEDS: usize = 3;

/// What only the interface above the engine knows. No lock is held when it is asked.
pub trait Narrator: Send + Sync {
    /// The call that this thread is in, and where the program made it.
    fn call(&self) -> (String, Option<Site>);

    /// The communicator that `is_wanted`, with its name.
    fn find_comm(&self, is_wanted: &dyn Fn(&Comm) -> bool) -> Option<(Arc<Comm>, String)>;

    /// Whether other threads may call MPI while one is in a call.
    fn allows_threads(&self) -> bool;

    /// For a fault that leaves no way to go on. It ends the job.
    fn fail(&self, problem: &str);

    /// For a job that has no launcher to judge it.
    fn announce(&self, finding: Finding);
}

impl dyn Narrator + '_ {
    pub(crate) fn comm_of(&self, pending: &Pending) -> Option<(Arc<Comm>, String)> {
        self.find_comm(&|comm| pending.context.split().0 == comm.context)
    }
}

#[derive(Default)]
pub(crate) struct Stalls {
    pub narrator: OnceLock<&'static dyn Narrator>,
    errands: AtomicUsize,
}

/// While one exists, something other than the job's ranks may end a wait. Drop it only after that has happened.
pub struct Errand(&'static Engine);

impl Drop for Errand {
    fn drop(&mut self) {
        self.0.stalls.errands.fetch_sub(1, SeqCst);
    }
}

/// A long wait, during which nothing has changed.
pub(crate) struct Stall {
    notice: Notice,
    /// The network's balance, and the hope.
    facts: (u64, Hope),
    /// The processor time that the process had used at that moment.
    usage: (Instant, Duration),
    renewed: Instant,
    /// Present where this rank stands in for the launcher.
    judge: Option<(Vigil, Inquest)>,
}

fn usage() -> (Instant, Duration) {
    (Instant::now(), clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default())
}

/// If in doubt, it has.
fn has_threads_of_its_own() -> bool {
    let is_programs =
        |thread: &fs::DirEntry| !fs::read(thread.path().join("comm")).is_ok_and(|name| name.starts_with(b"tutti-"));
    fs::read_dir("/proc/self/task").map_or(true, |threads| threads.flatten().filter(is_programs).count() != 1)
}

impl Stall {
    /// Call it after each fruitless look. Says whether the stall still holds.
    pub fn renew(&mut self, engine: &Engine) -> bool {
        let (now, narrator) = (usage(), *engine.stalls.narrator.wait());
        if now.0 - self.renewed < Vigil::PERIOD / 2 {
            return true;
        }
        self.renewed = now.0;
        // A thread that is computing may well be what the job is waiting for.
        let is_busy =
            self.facts.1 == Hope::OtherThreads && now.1 - self.usage.1 > (now.0 - self.usage.0) / 20 + LONG / 20;
        if is_busy || self.facts != engine.stall_facts(narrator) {
            return false;
        }
        self.notice.renew();
        if let Some((vigil, inquest)) = &mut self.judge {
            let roster = &engine.job().roster;
            match vigil.look(roster, |_| false).and_then(|news| inquest.hear(0, news)).or_else(|| inquest.keep_time()) {
                Some(Finding::Survey(survey)) => vigil.begin_survey(roster, survey),
                Some(finding) => narrator.announce(finding),
                None => {}
            }
        }
        true
    }
}

impl Engine {
    /// Until this is called, long waits go unreported.
    pub fn set_narrator(&self, narrator: &'static dyn Narrator) {
        self.stalls.narrator.get_or_init(|| narrator);
    }

    pub fn errand(&'static self) -> Errand {
        self.stalls.errands.fetch_add(1, SeqCst);
        Errand(self)
    }

    fn stall_facts(&self, narrator: &dyn Narrator) -> (u64, Hope) {
        let hope = if self.stalls.errands.load(SeqCst) > 0 || self.directory.peers() > self.job().size() {
            Hope::Outside
        } else if narrator.allows_threads() && has_threads_of_its_own() {
            Hope::OtherThreads
        } else {
            Hope::None
        };
        (self.lock().transport.balance(), hope)
    }

    /// Gives nothing if another thread's notice is up.
    #[cold]
    pub(crate) fn begin_stall(&self) -> Option<Box<Stall>> {
        let (narrator, job) = (*self.stalls.narrator.get()?, self.job());
        let mut facts = (0, Hope::Outside);
        let describe = || {
            facts = self.stall_facts(narrator);
            job.roster.set_balance(job.local_rank, facts.0);
            self.describe_wait(narrator, facts.1)
        };
        let notice = Notice::pin(&job.roster, job.local_rank, describe)?;
        let is_judge = job.rank == 0 && job.is_on_one_host() && !job.launcher.keeps_vigil();
        Some(Box::new(Stall {
            notice,
            facts,
            usage: usage(),
            renewed: Instant::now(),
            judge: is_judge.then(|| (Vigil::default(), Inquest::new(1))),
        }))
    }

    fn describe_wait(&self, narrator: &dyn Narrator, hope: Hope) -> Wait {
        let mut state = self.lock();
        let (operations, is_troubled) = (state.pending_operations(), state.faults.is_troubled);
        let messages: Vec<_> = state.unexpected_messages(MANY_MESSAGES).collect();
        drop(state);
        let (call, site) = narrator.call();
        // After a failure, members go different ways.
        if let Some((ours, theirs)) = find_rivals(&operations, &messages).filter(|_| !is_troubled) {
            let (comm, name) = narrator.comm_of(ours).unzip();
            let disagreement = Disagreement::over(theirs, comm.as_deref(), Some(ours.context.signature()));
            narrator.fail(&format!("{call}{}: {disagreement}", on(name)));
        }
        let describe = |operation| need(operation, &messages, narrator.comm_of(operation));
        let mut needs: Vec<_> = operations.iter().take(MOST_NEEDS).map(describe).collect();
        needs.extend(
            (operations.len() > MOST_NEEDS).then(|| format!("{} more operations", operations.len() - MOST_NEEDS)),
        );
        let awaited =
            operations.first().and_then(|first| first.peer).filter(|&peer| (peer as usize) < self.job().size());
        Wait { call, site, needs, awaited, hope }
    }
}

/// A process's rank in `comm`, and in the job if that differs.
fn name_of(comm: Option<&Comm>, process: u32) -> String {
    match comm.and_then(|comm| comm.peers().rank_of(process)) {
        Some(rank) if rank != process as usize && comm.is_some_and(|comm| comm.is_mixed) => format!("rank {rank}"),
        Some(rank) if rank != process as usize => format!("rank {rank} ({process} in the job)"),
        _ => format!("rank {process}"),
    }
}

fn on(comm: Option<String>) -> String {
    comm.map_or(String::new(), |name| format!(" on {name}"))
}

fn need(operation: &Pending, messages: &[Pending], comm: Option<(Arc<Comm>, String)>) -> String {
    let (comm, name) = comm.unzip();
    let who = |peer: Option<u32>| peer.map_or("any rank".into(), |peer| name_of(comm.as_deref(), peer));
    let (peer, place) = (who(operation.peer), on(name));
    if operation.context.split().1 != Channel::PointToPoint || comm.is_none() {
        return format!("{peer} to do its part{place}");
    }
    let tag = operation.tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
    if let Some(bytes) = operation.bytes {
        return format!("{peer} to receive {bytes} bytes with {tag}{place}");
    }
    let differences = |message: &Pending| {
        let differs = |wanted: Option<u32>, got| wanted.is_some() && wanted != got;
        [
            differs(operation.tag, message.tag),
            differs(operation.peer, message.peer),
            message.context != operation.context,
        ]
    };
    let is_near = |message: &&Pending| {
        message.context.split().1 == Channel::PointToPoint
            && differences(message).iter().filter(|&&differs| differs).count() == 1
    };
    let near_miss = messages.iter().find(is_near).map_or(String::new(), |message| {
        let elsewhere = if message.context == operation.context { "" } else { " on another communicator" };
        format!(", but {} sent tag {}{elsewhere}", who(message.peer), message.tag.unwrap_or(0))
    });
    format!("a message from {peer} with {tag}{place}{near_miss}")
}
