//! Lets a waiting process sleep until a frame arrives.
//!
//! The bell is a counter that is odd while anyone sleeps on it. A sender looks at it after publishing, with no fence
//! between, since a fence would stall every send until its cache line had moved. So a frame that is published just as
//! the bell is armed can be missed by both sides. [`Doorbell::sleep`] covers that: the first sleep after arming is
//! brief, and by its end the frame is visible.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering, compiler_fence};
use std::time::Duration;

use rustix::thread::futex;
use tutti_job::Mapping;

use super::layout::Layout;

const FIRST_SLEEP: Duration = Duration::from_micros(200);

/// This process's bell. Any of its threads may use it, without holding the transport.
#[derive(Clone, Debug)]
pub struct Doorbell {
    pub(super) layout: Layout,
    pub(super) rank: usize,
    pub(super) _memory: Arc<Mapping>,
}

// SAFETY: it only touches an atomic, in memory that it keeps mapped.
unsafe impl Send for Doorbell {}
// SAFETY: as above.
unsafe impl Sync for Doorbell {}

/// One thread's memory of arming the bell.
#[derive(Clone, Copy, Debug, Default)]
pub struct Armed {
    value: u32,
    fresh: bool,
}

impl Armed {
    /// Whether the bell had rung since the time before.
    pub fn has_rung(self) -> bool {
        self.fresh
    }
}

impl Doorbell {
    fn word(&self) -> &AtomicU32 {
        &self.layout.card(self.rank).doorbell
    }

    /// Asks to be woken. Look for work once more after this, and only then sleep.
    pub fn arm(&self, earlier: Armed) -> Armed {
        let value = self.word().fetch_or(1, Ordering::SeqCst) | 1;
        Armed { value, fresh: value != earlier.value }
    }

    /// Sleeps for at most `longest`, or not at all if the bell has rung since it was armed.
    pub fn sleep(&self, armed: Armed, longest: Duration) {
        let limit = if armed.fresh { longest.min(FIRST_SLEEP) } else { longest };
        let limit = futex::Timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos() as _ };
        // Waking, timing out and being interrupted all mean: look again.
        let _ = futex::wait(self.word(), futex::Flags::empty(), armed.value, Some(&limit));
    }

    /// Wakes this process's sleeping threads, for news that didn't come in a frame.
    #[inline]
    pub fn ring(&self) {
        ring(self.word());
    }
}

#[inline(always)]
pub(super) fn ring(word: &AtomicU32) {
    compiler_fence(Ordering::SeqCst);
    let value = word.load(Ordering::Relaxed);
    if value & 1 != 0 {
        wake(word, value);
    }
}

#[cold]
fn wake(word: &AtomicU32, value: u32) {
    if word.compare_exchange(value, value.wrapping_add(1), Ordering::Release, Ordering::Relaxed).is_ok() {
        let _ = futex::wake(word, futex::Flags::empty(), i32::MAX as u32);
    }
}
