//! The two locks that each member of a window has, in memory that its host's members share.
//!
//! One is the standard's. The other, the guard, is held during each accumulate that doesn't pass the
//! [gate](super::gate). That makes a long one a plain vector loop that is still atomic beside others, for every type.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, fence};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::pacing;

/// Standing back lets the holder make several accumulates while it has their lines.
const FIRST_BACKOFF: u32 = 16;
/// The guard is mostly held for nanoseconds. After this many pauses its holder has more likely lost its core.
const LONGEST_BACKOFF: u32 = 256;

/// The rest of the word counts the readers.
const WRITER: u32 = 1 << 31;
const AWAITED: u32 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    Shared,
    Exclusive,
}

/// What the locks need of a word, so that loom can stand in for it.
pub trait Word {
    fn subtract(&self, value: u32, order: Ordering);
    fn update(&self, order: Ordering, change: impl FnMut(u32) -> Option<u32>) -> Result<u32, u32>;
}

impl Word for AtomicU32 {
    #[inline(always)]
    fn subtract(&self, value: u32, order: Ordering) {
        self.fetch_sub(value, order);
    }

    #[inline(always)]
    fn update(&self, order: Ordering, change: impl FnMut(u32) -> Option<u32>) -> Result<u32, u32> {
        self.fetch_update(order, Relaxed, change)
    }
}

impl LockKind {
    /// Whoever comes first gets it, since that keeps its line in one cache, until somebody with `priority` has been
    /// refused. Then only those with priority do, so nobody starves.
    #[inline]
    pub(crate) fn try_take(self, word: &impl Word, priority: bool) -> bool {
        let (holders, share) = if self == Self::Shared { (WRITER, 1) } else { (!AWAITED, WRITER) };
        let obstacles = if priority { holders } else { holders | AWAITED };
        let change = |state| match state & obstacles {
            0 => Some((state & !AWAITED) + share),
            _ => (priority && state & AWAITED == 0).then_some(state | AWAITED),
        };
        word.update(Acquire, change).is_ok_and(|state| state & obstacles == 0)
    }

    #[inline]
    pub(crate) fn release(self, word: &impl Word) {
        word.subtract(if self == Self::Shared { 1 } else { WRITER }, Release);
    }
}

/// What a guard holds while this process has it.
static SIGNATURE: AtomicU32 = AtomicU32::new(UNSIGNED);
const UNSIGNED: u32 = u32::MAX;

/// Has others take over a guard that this process holds when it dies.
pub fn sign_guards() {
    SIGNATURE.store(std::process::id(), Relaxed);
}

#[inline(always)]
pub fn signature() -> u32 {
    SIGNATURE.load(Relaxed)
}

pub fn has_died(signature: u32) -> bool {
    signature != UNSIGNED
        && Pid::from_raw(signature as i32).is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
}

pub struct Guard<'a>(&'a AtomicU32);

impl<'a> Guard<'a> {
    /// A holder never waits for anything, so this needs no progress.
    #[inline(always)]
    pub fn take(word: &'a AtomicU32) -> Self {
        if !take_from(word, 0) {
            contend(word);
        }
        Self(word)
    }
}

#[inline(always)]
fn take_from(word: &AtomicU32, holder: u32) -> bool {
    word.compare_exchange(holder, signature(), Acquire, Relaxed).is_ok()
}

#[cold]
fn contend(word: &AtomicU32) {
    let mut pauses = FIRST_BACKOFF;
    loop {
        if pauses > LONGEST_BACKOFF {
            std::thread::yield_now();
        } else {
            (0..pauses).for_each(|_| pacing::pause());
            pauses *= 2;
        }
        let holder = word.load(Relaxed);
        if (holder == 0 || pauses > LONGEST_BACKOFF && has_died(holder)) && take_from(word, holder) {
            return;
        }
    }
}

impl Drop for Guard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(0, Release);
    }
}

/// Orders this thread's earlier loads and stores before its later ones, which is what completes them.
#[inline(always)]
pub fn complete_stores() {
    fence(Ordering::SeqCst);
}

#[cfg(test)]
mod tests {
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::sync::atomic::AtomicU32;

    use super::LockKind::{Exclusive, Shared};
    use super::{Ordering, Relaxed, Word};

    impl Word for AtomicU32 {
        fn subtract(&self, value: u32, order: Ordering) {
            self.fetch_sub(value, order);
        }

        fn update(&self, order: Ordering, change: impl FnMut(u32) -> Option<u32>) -> Result<u32, u32> {
            self.fetch_update(order, Relaxed, change)
        }
    }

    #[test]
    fn a_writer_shares_the_memory_with_nobody() {
        for kinds in [[Exclusive, Shared, Shared], [Exclusive, Exclusive, Shared]] {
            let mut model = loom::model::Builder::new();
            model.preemption_bound = Some(2);
            model.check(move || {
                #[allow(clippy::arc_with_non_send_sync, reason = "loom checks the cell's use")]
                let shared = Arc::new((AtomicU32::new(0), UnsafeCell::new(())));
                let threads = kinds.map(|kind| {
                    let shared = shared.clone();
                    loom::thread::spawn(move || {
                        if kind.try_take(&shared.0, true) {
                            if kind == Shared {
                                shared.1.with(drop)
                            } else {
                                shared.1.with_mut(drop)
                            }
                            kind.release(&shared.0);
                        }
                    })
                });
                threads.into_iter().for_each(|thread| thread.join().unwrap());
                assert!(Exclusive.try_take(&shared.0, true));
            });
        }
    }

    #[test]
    fn one_that_was_refused_with_priority_goes_next() {
        for (holder, waiter) in [(Shared, Exclusive), (Exclusive, Shared), (Exclusive, Exclusive)] {
            let word = &super::AtomicU32::new(0);
            assert!(holder.try_take(word, false) && !waiter.try_take(word, true));
            holder.release(word);
            assert!(!holder.try_take(word, false) && waiter.try_take(word, true) && !holder.try_take(word, false));
            waiter.release(word);
            assert!(holder.try_take(word, false));
        }
    }
}
