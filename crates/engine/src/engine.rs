//! The engine and its progress loop.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tutti_datatype::device::Paths;
use tutti_job::Job;
use tutti_job::record::Traffic;
use tutti_job::settings::{Setting, Settings};
use tutti_transport::{Armed, Directory, Doorbell, Needs, Peer, Transport};

use crate::coll::Reach;
use crate::coll::rules::Rules;
use crate::deputy::Deputy;
use crate::envelope::{Context, Pattern};
use crate::lock::{BiasedLock, Guard};
use crate::pacing::{self, Pacing};
use crate::protocol::{Sink, State, Watched};
use crate::request::Operation;
use crate::stall::{self, Stall, Stalls};
use crate::window::Habit;
use crate::{Counters, Outcome, Request, Requests, Status};

/// The most steps in one call that must not block, however fast frames keep coming.
const STEPS_PER_TEST: u32 = 1024;
/// In a crowded job, the yields that a receive spends watching for its message before it is posted.
const WATCHFUL_YIELDS: u32 = 8;

/// Nothing rings when the launcher records an exit.
const EXITS_CHECK: Duration = Duration::from_millis(10);

/// One process's end of a job. Any number of threads may use it at once.
pub struct Engine {
    state: BiasedLock<State>,
    pacing: Pacing,
    pub(crate) deputy: Deputy,
    pub(crate) stalls: Stalls,
    pub(crate) habit: Habit,
    doorbell: Doorbell,
    settings: Arc<Settings>,
    pub(crate) rules: Rules,
    job: Job,
    pub(crate) directory: Arc<Directory>,
    /// That of the whole job.
    reach: Reach,
    /// Whether it may matter which ranks on this host share a cache, a NUMA node or a package.
    heeds_localities: bool,
    shares_memory: bool,
    pub(crate) device_paths: Paths,
    minted: AtomicU64,
}

/// How a round of progress ended, if not with what the caller wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lull {
    /// Something moved, though.
    Brief,
    Idle,
}

impl Engine {
    /// Starts an engine, without waiting for any other. It lasts as long as the process, since peers may write to it
    /// at any time and sessions may open again. The error is a sentence for the user.
    pub fn start(job: Job, settings: Arc<Settings>, transport: Transport) -> Result<&'static Self, String> {
        let reach = match (job.is_on_one_host(), job.is_crowded()) {
            (true, true) => Reach::CrowdedHost,
            (true, false) => Reach::Host,
            (false, _) => Reach::Hosts,
        };
        let (roster, locals) = (&job.roster, job.roster.ranks().len());
        let are_alike =
            (0..locals).all(|rank| roster.locality(rank).is_some_and(|own| Some(own) == roster.locality(0)));
        let shares_memory = matches!(&*settings.show(Setting::Transport), "auto" | "shm" | "shm+tcp");
        if transport.directory().tolerates_faults {
            crate::window::sign_guards();
        }
        let device_paths = Paths::ALL[settings.get(Setting::Gpu) as usize];
        device_paths.allow();
        Ok(Box::leak(Box::new(Self {
            doorbell: transport.doorbell(),
            directory: transport.directory().clone(),
            rules: Rules::read(&settings)?,
            state: BiasedLock::new(State::new(transport, &job, settings.clone())),
            pacing: Pacing::new(locals, roster.cores()),
            deputy: Deputy::default(),
            stalls: Stalls::default(),
            habit: Habit::new(),
            reach,
            shares_memory,
            device_paths,
            heeds_localities: shares_memory && locals > 2 && !job.is_crowded() && !are_alike,
            settings,
            job,
            minted: AtomicU64::new(Self::RESERVED_SERIALS),
        })))
    }

    /// Rank 0's first serial stands for the world.
    const RESERVED_SERIALS: u64 = 1;

    pub fn job(&self) -> &Job {
        &self.job
    }

    /// This process, as groups name it.
    #[inline(always)]
    pub fn process(&self) -> Peer {
        self.job.rank as Peer
    }

    #[inline(always)]
    pub(crate) fn is_crowded(&self) -> bool {
        self.pacing.crowded
    }

    #[inline(always)]
    pub(crate) fn reach(&self) -> Reach {
        self.reach
    }

    /// Whether the ranks on a host reach each other through memory, as they do unless the user has chosen a network.
    pub(crate) fn shares_memory(&self) -> bool {
        self.shares_memory
    }

    #[inline(always)]
    pub fn tolerates_faults(&self) -> bool {
        self.directory.tolerates_faults
    }

    pub(crate) fn doorbell(&self) -> Doorbell {
        self.doorbell.clone()
    }

    pub(crate) fn heeds_localities(&self) -> bool {
        self.heeds_localities
    }

    pub(crate) fn may_have_layers(&self) -> bool {
        self.heeds_localities || self.reach == Reach::Hosts
    }

    /// Whether the user has any say in the choice of algorithms.
    #[inline(always)]
    pub(crate) fn has_preferences(&self) -> bool {
        self.settings.get(Setting::Algorithm) | self.settings.get(Setting::Reproducible) != 0 || !self.rules.is_empty()
    }

    #[inline(always)]
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// From now on, no send takes the fast path.
    pub fn count_traffic(&self) {
        self.lock().count_traffic();
    }

    /// As above.
    pub fn set_inspector(&self, inspector: &'static dyn crate::Inspector) {
        self.lock().set_inspector(inspector);
    }

    pub fn traffic(&self) -> Traffic {
        self.lock().traffic.as_deref().cloned().unwrap_or_default()
    }

    pub fn counters(&self) -> Counters {
        let state = self.lock();
        Counters { incomplete_requests: state.requests.incomplete() as u64, ..state.counters }
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Guard<'_, State> {
        self.state.lock()
    }

    pub(crate) fn world_context(&self) -> Context {
        Context::new(self.job.roster.id(), 0)
    }

    /// A context that no process has used or will use for anything else.
    pub(crate) fn mint(&self) -> Context {
        Context::new(self.job.roster.id().wrapping_add(self.job.rank as u64), self.minted.fetch_add(1, Relaxed))
    }

    /// Runs `look` on the requests, without making progress. It must not call the engine or the user's code, and the
    /// same holds for the closures of [`Self::test`] and [`Self::wait`].
    #[inline(always)]
    pub fn with_requests<T>(&self, look: impl FnOnce(&mut Requests) -> T) -> T {
        look(&mut self.lock().requests)
    }

    /// Makes what progress it can without blocking, until `check` finds something.
    #[inline(always)]
    pub fn test<T>(&self, mut check: impl FnMut(&mut Requests) -> Option<T>) -> Option<T> {
        self.test_state(
            #[inline(always)]
            |state| check(&mut state.requests),
        )
    }

    /// Makes progress until `check` finds something.
    #[inline(always)]
    pub fn wait<T>(&self, mut check: impl FnMut(&mut Requests) -> Option<T>) -> T {
        self.wait_state(
            #[inline(always)]
            |state| check(&mut state.requests),
        )
    }

    /// [`Self::wait`] if `block`, and otherwise [`Self::test`].
    #[inline(always)]
    pub fn progress<T>(&self, block: bool, check: impl FnMut(&mut Requests) -> Option<T>) -> Option<T> {
        if block { Some(self.wait(check)) } else { self.test(check) }
    }

    /// Waits for an operation and takes its outcome.
    #[inline(never)]
    pub fn finish(&self, request: Request) -> Outcome {
        self.wait(|requests| requests.take(request))
    }

    #[inline(always)]
    pub(crate) fn test_state<T>(&self, mut check: impl FnMut(&mut State) -> Option<T>) -> Option<T> {
        let found = self.round(&mut check, false);
        if let Err(Lull::Idle) = found {
            self.pacing.after_idle_test(false);
        }
        found.ok()
    }

    #[inline(always)]
    pub(crate) fn wait_state<T>(&self, mut check: impl FnMut(&mut State) -> Option<T>) -> T {
        let mut rest = Rest::default();
        loop {
            match self.round(&mut check, !rest.has_begun()) {
                Ok(found) => return found,
                Err(Lull::Brief) => rest = Rest::default(),
                Err(Lull::Idle) => rest.take(self),
            }
        }
    }

    /// As [`Self::wait_state`], for what no frame announces: room in a queue, a word in shared memory, the time.
    #[inline(always)]
    pub(crate) fn glance_until<T>(&self, mut check: impl FnMut(&mut State) -> Option<T>) -> T {
        if let Some(found) = check(&mut self.lock()) {
            return found;
        }
        let mut rest = Rest::glancing();
        loop {
            match self.round(&mut check, false) {
                Ok(found) => return found,
                Err(Lull::Brief) => rest = Rest::glancing(),
                Err(Lull::Idle) => rest.take(self),
            }
        }
    }

    /// Makes what progress it can, for a caller that waits for nothing.
    #[inline(never)]
    pub(crate) fn look_around(&self) {
        if let Err(Lull::Idle) = self.round(&mut |_| None::<()>, false) {
            self.pacing.after_idle_test(true);
        }
    }

    /// Is called by a helper thread that won't need the engine for a while.
    pub fn withdraw_helper(&self) {
        self.state.restore_bias();
    }

    #[inline(always)]
    fn round<T>(&self, check: &mut impl FnMut(&mut State) -> Option<T>, spin: bool) -> Result<T, Lull> {
        let (mut state, mut lull) = (self.lock(), Lull::Idle);
        self.deputy.note_progress();
        if state.faults.is_watchful {
            state.review();
        }
        for _ in 0..STEPS_PER_TEST {
            if let Some(found) = check(&mut state) {
                return Ok(found);
            }
            if state.requests.has_ready_task() {
                state = self.resume_task(state);
            } else {
                let mut polls = if spin { self.pacing.polls(state.is_shared()) } else { 0 };
                while !state.advance() {
                    let Some(left) = polls.checked_sub(1) else {
                        state.transport.attend();
                        return Err(if state.fetch_stalled() { Lull::Brief } else { lull });
                    };
                    polls = left;
                    pacing::pause();
                }
            }
            lull = Lull::Brief;
        }
        Err(lull)
    }

    /// Receives a short message that comes soon, without a request. Gives up, having done nothing, on any other.
    #[inline(always)]
    pub(crate) fn try_receive(&self, from: Option<Peer>, pattern: &Pattern, sink: &Sink) -> Option<Status> {
        for _ in 0..WATCHFUL_YIELDS {
            let mut state = self.lock();
            let polls = self.pacing.polls(state.is_shared());
            match state.watch(from, pattern, sink, polls) {
                Watched::Received(status) => return Some(status),
                Watched::Silence if self.pacing.favours_yields() => drop(state),
                _ => break,
            }
            self.pacing.give_way();
        }
        None
    }

    /// Asks for an operation to be withdrawn. Its outcome says whether it was.
    pub fn cancel(&self, request: Request) {
        self.lock().cancel(request);
        self.doorbell.ring();
    }

    /// A request that completes when [`Self::fulfil`] says so.
    pub fn promise(&self) -> Request {
        self.lock().requests.insert(Operation::Promise, 0)
    }

    pub fn fulfil(&self, promise: Request) {
        self.end_promise(promise, Ok(()).into());
    }

    pub(crate) fn end_promise(&self, promise: Request, outcome: Outcome) {
        self.lock().requests.complete(promise.index, outcome);
        self.doorbell.ring();
    }

    /// Waits until the transport has all that this process has sent.
    pub fn flush(&self) {
        self.wait_state(|state| (!state.has_backlog() && !state.requests.has_abandoned_sends()).then_some(()));
    }

    /// Waits until nothing that this process has sent depends on it any more, so that it may exit.
    pub fn part(&self) {
        let start = Instant::now();
        self.deputy.relieve();
        loop {
            self.flush();
            let mut state = self.lock();
            if state.transport.try_part() {
                return self.job.roster.set_balance(self.job.local_rank, state.transport.balance());
            }
            drop(state);
            self.look_around();
            // Nothing rings when a peer's kernel acknowledges data.
            std::thread::sleep(pacing::longest_sleep(start.elapsed(), true));
        }
    }

    pub fn wake_other_threads(&self) {
        self.doorbell.ring();
    }
}

/// One wait's stretch of idleness.
#[derive(Default)]
pub(crate) struct Rest {
    since: Option<Instant>,
    armed: Option<Armed>,
    /// Whether what it waits for may come without the doorbell ringing.
    glances: bool,
    /// When the doorbell last rang, as a part of the wait, and the stall that has begun since.
    rung_after: Duration,
    stall: Option<Box<Stall>>,
}

impl Rest {
    fn glancing() -> Self {
        Self { glances: true, ..Self::default() }
    }

    #[inline(always)]
    fn has_begun(&self) -> bool {
        self.since.is_some()
    }

    /// The caller looks for work between any two calls, and so between arming the doorbell and sleeping on it.
    #[inline(never)]
    fn take(&mut self, engine: &Engine) {
        let now = Instant::now();
        let waited = now - *self.since.get_or_insert(now);
        // Yielding would take the cores from ranks that are still starting.
        let is_in_the_way = engine.is_crowded() && !engine.job.roster.have_all_joined();
        // Most of a crowded rank's wait is the others' time. Ranks that sleep too soon also upset the kernel's turns for long after.
        let is_early = waited < Duration::from_micros(engine.settings.get(Setting::SleepAfter) * engine.pacing.sharers);
        if !(is_early && !is_in_the_way && engine.pacing.bide(waited)) {
            self.watch_for_stall(engine, waited);
            self.sleep(engine, waited);
        }
    }

    /// Every frame rings the doorbell, even one that another thread then takes.
    fn watch_for_stall(&mut self, engine: &Engine, waited: Duration) {
        if self.armed.is_none_or(Armed::has_rung) || self.stall.as_mut().is_some_and(|stall| !stall.renew(engine)) {
            (self.rung_after, self.stall) = (waited, None);
        } else if self.stall.is_none() && waited - self.rung_after >= stall::LONG {
            self.stall = engine.begin_stall();
        }
    }

    pub fn sleep(&mut self, engine: &Engine, waited: Duration) {
        if let Some(armed) = self.armed {
            let mut state = engine.lock();
            let needs = state.transport.needs();
            if needs == Needs::Attention {
                drop(state);
                return std::thread::yield_now();
            }
            state.counters.sleeps += 1;
            let glances = self.glances || state.has_backlog() || state.may_fetch() || needs == Needs::Glances;
            let longest = pacing::longest_sleep(waited, glances);
            drop(state);
            engine.doorbell.sleep(armed, if engine.tolerates_faults() { longest.min(EXITS_CHECK) } else { longest });
        }
        self.armed = Some(engine.doorbell.arm(self.armed.unwrap_or_default()));
        engine.lock().transport.arm();
    }
}
