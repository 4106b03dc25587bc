//! How a thread passes the time when nothing moves: it spins, then yields, then sleeps.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Some microseconds of polling, which outlasts the gaps within a transfer.
const SPIN_POLLS: u32 = 256;
/// The polls between chances for other threads to take the engine's lock.
const SHARED_POLLS: u32 = 8;
/// A yield that takes this long has run somebody else.
const SWITCHED: Duration = Duration::from_nanos(1500);
/// A yield that takes this long has given a whole time slice to a process that never yields.
const HOGGED: Duration = Duration::from_micros(700);
/// After two such yields close together, waits sleep instead, since a waking process runs at once. They do so for twice
/// as many microseconds each time that it happens again straight away: the hog may be just a rank with a long step.
const FIRST_SHUN: u64 = 3_000;
const LONGEST_SHUN: u64 = 100_000;
/// How many timed yields count as close together.
const SUSPICION: u32 = 8;
/// A crowded job's yields are its main cost, so it times only one in this many unless it suspects a hog.
const YIELDS_PER_TIMING: u32 = 8;
/// A program that polls by itself yields once in this many fruitless calls, to learn whether its core is contended.
const TESTS_PER_YIELD: u32 = 256;
/// The same when it is. They take less time than the switch, and the program may have work of its own between them.
const TESTS_PER_CONTENDED_YIELD: u32 = 16;

/// The gap between two polls. Reading a line that a peer is about to write only takes it from the peer.
#[inline(always)]
pub fn pause() {
    std::hint::spin_loop();
}

/// Knows whether this process has its core to itself. If not, spinning only delays whoever it is waiting for.
#[derive(Debug)]
pub struct Pacing {
    pub crowded: bool,
    /// How many ranks take turns on each core.
    pub sharers: u64,
    contended: AtomicBool,
    idle_tests: AtomicU32,
    yields: AtomicU32,
    /// Counts down from the last hogged yield.
    suspicion: AtomicU32,
    /// In microseconds since `start`, or 0.
    shun_yields_until: AtomicU64,
    next_shun: AtomicU64,
    start: Instant,
}

/// Threads may lose each other's counts, which does no harm here.
fn count(counter: &AtomicU32) -> u32 {
    let count = counter.load(Relaxed).wrapping_add(1);
    counter.store(count, Relaxed);
    count
}

impl Pacing {
    pub fn new(ranks: usize, cores: usize) -> Self {
        let (crowded, sharers) = (ranks > cores, ranks.div_ceil(cores.max(1)) as u64);
        let (idle_tests, yields, suspicion, shun_yields_until) = Default::default();
        Self {
            crowded,
            sharers,
            contended: crowded.into(),
            idle_tests,
            yields,
            suspicion,
            shun_yields_until,
            next_shun: FIRST_SHUN.into(),
            start: Instant::now(),
        }
    }

    /// How often to poll before resting.
    #[inline(always)]
    pub fn polls(&self, lock_is_shared: bool) -> u32 {
        match (self.is_contended(), lock_is_shared) {
            (true, _) => 0,
            (false, true) => SHARED_POLLS,
            (false, false) => SPIN_POLLS,
        }
    }

    #[inline(always)]
    fn is_contended(&self) -> bool {
        self.contended.load(Relaxed)
    }

    /// Whether waiting on a crowded core is best done by yielding.
    #[inline(always)]
    pub fn favours_yields(&self) -> bool {
        self.crowded && self.shun_yields_until.load(Relaxed) == 0
    }

    /// Passes a moment of a wait that has lasted for `waited`, unless it is better to sleep. A job that isn't crowded
    /// first spins for as long as a yield could take, since the partner is most likely running.
    pub fn bide(&self, waited: Duration) -> bool {
        let until = self.shun_yields_until.load(Relaxed);
        if waited < SWITCHED && !self.crowded {
            pause();
        } else if until == 0 {
            self.give_way();
        } else if self.start.elapsed() < Duration::from_micros(until) {
            return false;
        } else {
            self.shun_yields_until.store(0, Relaxed);
        }
        true
    }

    pub fn give_way(&self) {
        let suspicion = self.suspicion.load(Relaxed);
        let is_timed = !self.crowded || suspicion > 0 || count(&self.yields).is_multiple_of(YIELDS_PER_TIMING);
        let before = is_timed.then(Instant::now);
        std::thread::yield_now();
        let Some(took) = before.map(|before| before.elapsed()) else { return };
        self.contended.store(self.crowded || took > SWITCHED, Relaxed);
        self.suspicion.store(if took > HOGGED { SUSPICION } else { suspicion.saturating_sub(1) }, Relaxed);
        if took > HOGGED && suspicion > 0 {
            // Until the next yield tells, a job with a core for each rank should spin before it sleeps.
            self.contended.store(self.crowded, Relaxed);
            let shun = self.next_shun.load(Relaxed);
            self.next_shun.store(LONGEST_SHUN.min(2 * shun), Relaxed);
            self.shun_yields_until.store(self.start.elapsed().as_micros() as u64 + shun, Relaxed);
        } else if suspicion == 1 {
            self.next_shun.store(FIRST_SHUN, Relaxed);
        }
    }

    /// A test that `stands_for_many` is made once in many calls.
    pub fn after_idle_test(&self, stands_for_many: bool) {
        let period = match (self.is_contended(), stands_for_many) {
            (false, _) => TESTS_PER_YIELD,
            (true, false) => TESTS_PER_CONTENDED_YIELD,
            (true, true) => 1,
        };
        if count(&self.idle_tests).is_multiple_of(period) {
            self.give_way();
        }
    }
}

/// The longest sleep after `waited`. A frame ends it early, but room for a frame doesn't, so a process that has some
/// to send looks again soon, and loses at most an eighth of the time that it has waited anyway.
pub fn longest_sleep(waited: Duration, has_backlog: bool) -> Duration {
    if has_backlog {
        (waited / 8).clamp(Duration::from_micros(20), Duration::from_millis(2))
    } else {
        tutti_job::stall::Vigil::PERIOD
    }
}
