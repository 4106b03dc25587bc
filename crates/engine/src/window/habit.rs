//! Chooses how long puts and gets reach a neighbor's own memory.
//!
//! Frames are some three times as fast as the kernel's copy, but only while the target is in MPI. So they are used until they
//! have kept this process waiting, and then the kernel copies for so long that such waits are a hundredth of its time.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// An attentive target is done well within this, and a nanosecond for each two bytes.
const ALLOWANCE: Duration = Duration::from_micros(30);
const PENALTY: u32 = 100;
const LONGEST_SHUN: Duration = Duration::from_secs(1);

/// Threads may lose each other's updates, which does no harm here.
pub struct Habit {
    start: Instant,
    /// In microseconds since `start`.
    shuns_frames_until: AtomicU64,
    /// What has gone in frames by choice since the last flush.
    unflushed: AtomicUsize,
}

impl Habit {
    pub fn new() -> Self {
        Self { start: Instant::now(), shuns_frames_until: 0.into(), unflushed: 0.into() }
    }

    fn favours_frames_at(&self, now: Instant) -> bool {
        now - self.start >= Duration::from_micros(self.shuns_frames_until.load(Relaxed))
    }

    fn learn(&self, began: Instant, ended: Instant, bytes: usize) {
        if let Some(lost) = (ended - began).checked_sub(ALLOWANCE + Duration::from_nanos(bytes as u64 / 2)) {
            let until = ended - self.start + LONGEST_SHUN.min(PENALTY * lost);
            self.shuns_frames_until.store(until.as_micros() as u64, Relaxed);
        }
    }

    /// Has `send` start an operation on that many `bytes`, unless frames are out of favour.
    pub fn try_frames<T>(&self, bytes: usize, send: impl FnOnce() -> T) -> Option<T> {
        let began = Some(Instant::now()).filter(|&now| self.favours_frames_at(now))?;
        let sent = send();
        self.learn(began, Instant::now(), bytes);
        self.unflushed.store(self.unflushed.load(Relaxed).saturating_add(bytes), Relaxed);
        Some(sent)
    }

    #[inline(always)]
    pub fn watch(&self, flush: impl FnOnce()) {
        let bytes = self.unflushed.load(Relaxed);
        let began = (bytes > 0).then(Instant::now);
        flush();
        if let Some(began) = began {
            self.unflushed.store(0, Relaxed);
            self.learn(began, Instant::now(), bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_repaid_a_hundredfold_but_copying_is_no_wait() {
        let habit = Habit::new();
        let at = |milliseconds| habit.start + Duration::from_millis(milliseconds);
        habit.learn(at(0), at(2), 16 << 20);
        assert!(habit.favours_frames_at(at(2)));
        habit.learn(at(10), at(12), 8 << 10);
        assert!(!habit.favours_frames_at(at(200)) && habit.favours_frames_at(at(212)));
        habit.learn(at(1000), at(61_000), 8 << 10);
        assert!(habit.favours_frames_at(at(62_000)));
    }
}
