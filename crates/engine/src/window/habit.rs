//! Chooses how long puts and gets reach a neighbor's own memory.
//!
//! Frames are some three times as fast as the kernel's copy, but only while the target is in MPI. So they are used until they have
//! cost more in waiting than they have saved. Then the kernel copies for so long that the loss is a hundredth of the time.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Instant;

/// Here and below, times are in nanoseconds. This much may be lost at first, which covers waking a target that sleeps.
const GRACE: i64 = 300_000;
/// What is saved beyond this is forgotten, so that a change in the program is soon noticed.
const MOST_SAVED: i64 = 10_000_000;
const PENALTY: i64 = 100;
const LONGEST_SHUN: i64 = 1_000_000_000;

/// About what the kernel's copy takes.
fn price(bytes: usize) -> i64 {
    1500 + bytes as i64 / 16
}

/// Threads may lose each other's updates, which does no harm here.
pub struct Habit {
    start: Instant,
    shuns_frames_until: AtomicI64,
    saved: AtomicI64,
    /// Whether an operation has gone in frames by choice since the last flush.
    is_flush_due: AtomicBool,
}

impl Habit {
    pub fn new() -> Self {
        Self { start: Instant::now(), shuns_frames_until: 0.into(), saved: 0.into(), is_flush_due: false.into() }
    }

    fn now(&self) -> i64 {
        self.start.elapsed().as_nanos() as i64
    }

    fn favours_frames_at(&self, now: i64) -> bool {
        now >= self.shuns_frames_until.load(Relaxed)
    }

    fn book(&self, price: i64, began: i64, ended: i64) {
        let saved = MOST_SAVED.min(self.saved.load(Relaxed) + price - (ended - began));
        self.saved.store(if saved < -GRACE { 0 } else { saved }, Relaxed);
        if saved < -GRACE {
            self.shuns_frames_until.store(ended + LONGEST_SHUN.min(PENALTY * -saved), Relaxed);
        }
    }

    /// Has `send` start an operation on that many `bytes`, unless frames are out of favour.
    pub fn try_frames<T>(&self, bytes: usize, send: impl FnOnce() -> T) -> Option<T> {
        let began = Some(self.now()).filter(|&now| self.favours_frames_at(now))?;
        let sent = send();
        self.book(price(bytes), began, self.now());
        self.is_flush_due.store(true, Relaxed);
        Some(sent)
    }

    #[inline(always)]
    pub fn watch(&self, flush: impl FnOnce()) {
        let began = self.is_flush_due.load(Relaxed).then(|| self.now());
        flush();
        if let Some(began) = began {
            self.is_flush_due.store(false, Relaxed);
            self.book(0, began, self.now());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_repaid_a_hundredfold_unless_earlier_savings_cover_it() {
        const MS: i64 = 1_000_000;
        let habit = Habit::new();
        habit.book(0, 0, 2 * MS);
        assert!(!habit.favours_frames_at(201 * MS) && habit.favours_frames_at(202 * MS));
        habit.book(price(1 << 30), 300 * MS, 320 * MS);
        habit.book(0, 320 * MS, 329 * MS);
        assert!(habit.favours_frames_at(329 * MS));
        habit.book(0, 330 * MS, 60_000 * MS);
        assert!(!habit.favours_frames_at(60_999 * MS) && habit.favours_frames_at(61_000 * MS));
    }
}
