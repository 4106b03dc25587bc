//! Keeps processor atomics and plain accumulates apart, at no cost to the atomics.
//!
//! Each target has a gate. While it is open, a short accumulate takes no lock: its origin posts a notice in a line of its
//! own, sees that the gate is still open, and uses processor atomics. Any other holds the target's guard, closes the gate
//! and waits for the notices to go. That is Dekker's protocol, and `membarrier` lets the closer pay for both fences. Since
//! that is dear, the gate stays closed, and short accumulates take the guard too, until a long run of them has come.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rustix::thread::{MembarrierCommand, membarrier, membarrier_query};

use crate::dekker::Cell;

/// The short accumulates in a row that open a gate again. They take far longer than closing it does.
const PATIENCE: u32 = 1 << 14;

const CLOSED: u32 = 0;
const OPEN: u32 = 1;
/// Whoever takes over the guard of a closer that has died must start again.
const CLOSING: u32 = 2;

/// A window's gates open only if this holds for all its members on the host.
pub fn is_possible() -> bool {
    static IS_OFFERED: LazyLock<bool> =
        LazyLock::new(|| membarrier_query().contains_command(MembarrierCommand::GlobalExpedited));
    *IS_OFFERED
}

/// A process must call this before it passes a gate.
#[cold]
pub fn enlist() {
    membarrier(MembarrierCommand::RegisterGlobalExpedited).expect("the kernel offered it when the window was made");
}

/// All but [`Self::try_pass`] are for the holder of the target's guard.
pub struct Gate<'a, C> {
    pub state: &'a C,
    /// How many more short accumulates it stays closed for.
    pub patience: &'a C,
    /// What notices call it, which is not 0.
    pub name: u32,
}

impl<C: Cell<u32>> Gate<'_, C> {
    /// Runs `atomics` if it is open. No other thread may be using `notice`.
    #[inline(always)]
    pub fn try_pass(&self, notice: &C, atomics: impl FnOnce()) -> bool {
        // Both stores pair with the load in `close`.
        notice.set(self.name, Release);
        C::light_fence();
        // Pairs with the store in `count_short`.
        let is_open = self.state.get(Acquire) == OPEN;
        if is_open {
            atomics();
        }
        notice.set(0, Release);
        is_open
    }

    #[inline(always)]
    pub fn is_closed(&self) -> bool {
        self.state.get(Relaxed) == CLOSED
    }

    /// Call it after a short accumulate for which the gate was closed.
    #[inline(always)]
    pub fn count_short(&self) {
        match self.patience.get(Relaxed).checked_sub(1) {
            Some(left) => self.patience.set(left, Relaxed),
            None => self.state.set(OPEN, Release),
        }
    }

    /// `bide` passes a moment of waiting for the notice with that index, and says whether its owner is still alive.
    #[inline(always)]
    pub fn close<'n>(&self, notices: impl Iterator<Item = &'n C>, bide: impl Fn(usize) -> bool)
    where
        C: 'n,
    {
        self.patience.set(PATIENCE, Relaxed);
        if !self.is_closed() {
            self.state.set(CLOSING, Relaxed);
            C::heavy_fence(&[MembarrierCommand::GlobalExpedited]);
            for (index, notice) in notices.enumerate() {
                while notice.get(Acquire) == self.name && bide(index) {}
            }
            self.state.set(CLOSED, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use loom::cell::UnsafeCell;
    use loom::sync::atomic::AtomicU32;
    use loom::sync::{Arc, Mutex};

    use super::Gate;

    /// Atomics may overlap each other, so they are the cell's readers, and plain accumulates its writers.
    #[test]
    fn a_plain_accumulate_overlaps_no_other() {
        loom::model(|| {
            #[allow(clippy::arc_with_non_send_sync, reason = "loom checks the cell's use")]
            let shared = Arc::new(([0; 4].map(AtomicU32::new), Mutex::new(()), UnsafeCell::new(())));
            let threads = [[true, true], [true, false]].into_iter().enumerate().map(|(me, are_short)| {
                let shared = shared.clone();
                loom::thread::spawn(move || {
                    let ([state, patience, notices @ ..], guard, memory) = &*shared;
                    let gate = Gate { state, patience, name: 1 };
                    for is_short in are_short {
                        if is_short && gate.try_pass(&notices[me], || memory.with(drop)) {
                            continue;
                        }
                        let _held = guard.lock();
                        if !is_short {
                            gate.close(notices.iter(), |_| {
                                loom::thread::yield_now();
                                true
                            });
                            memory.with_mut(drop);
                        } else if gate.is_closed() {
                            memory.with_mut(drop);
                            gate.count_short();
                        } else {
                            memory.with(drop);
                        }
                    }
                })
            });
            threads.collect::<Vec<_>>().into_iter().for_each(|thread| thread.join().unwrap());
        });
    }
}
