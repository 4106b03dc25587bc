//! A mutex that costs its first thread two plain stores, until a second thread wants it.
//!
//! The first thread raises a flag and checks that it still has the bias. A second thread clears the bias and waits for
//! the flag to fall. That is Dekker's protocol, which needs a fence on both sides; `membarrier` lets the second thread
//! pay for both, once. From then on every thread takes an ordinary mutex, unless a helper thread gives the bias back.

use std::arch::asm;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;
use rustix::thread::{MembarrierCommand, membarrier_query};

use crate::dekker::Cell;

const NOBODY: usize = 0;

struct Bias<C> {
    thread: C,
    inside: C,
}

impl<C: Cell<usize>> Bias<C> {
    #[inline(always)]
    fn try_enter(&self, me: usize) -> bool {
        if self.thread.get(Ordering::Relaxed) != me {
            return false;
        }
        self.inside.set(1, Ordering::Relaxed);
        C::light_fence();
        // Pairs with the store in `restore`.
        let kept = self.thread.get(Ordering::Acquire) == me;
        if !kept {
            self.leave();
        }
        kept
    }

    #[inline(always)]
    fn leave(&self) {
        // Pairs with the load in `revoke`.
        self.inside.set(0, Ordering::Release);
    }

    /// This and the next are called with the mutex held.
    fn restore(&self, first: usize) {
        self.thread.set(first, Ordering::Release);
    }

    /// The first thread may have been given the bias back while it waited for the mutex.
    fn revoke(&self, me: usize) {
        if ![NOBODY, me].contains(&self.thread.get(Ordering::Relaxed)) {
            self.thread.set(NOBODY, Ordering::Relaxed);
            C::heavy_fence(&[MembarrierCommand::RegisterPrivateExpedited, MembarrierCommand::PrivateExpedited]);
            while self.inside.get(Ordering::Acquire) != 0 {
                C::pause();
            }
        }
    }
}

/// The thread pointer, which no two live threads share. Reading it takes one instruction.
#[inline(always)]
fn this_thread() -> usize {
    let pointer;
    // SAFETY: both platforms' ABIs keep the thread pointer there.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, fs:0", out(reg) pointer, options(nostack, preserves_flags, nomem, pure));
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, preserves_flags, nomem, pure));
    }
    pointer
}

/// It is not reentrant: nothing that can run the user's code may be done, or dropped, while it is held.
pub struct BiasedLock<T> {
    bias: Bias<AtomicUsize>,
    first: usize,
    mutex: RawMutex,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached through one guard at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

impl<T> BiasedLock<T> {
    pub fn new(value: T) -> Self {
        let possible = membarrier_query().contains_command(MembarrierCommand::PrivateExpedited);
        let first = if possible { this_thread() } else { NOBODY };
        Self {
            bias: Bias { thread: first.into(), inside: 0.into() },
            first,
            mutex: RawMutex::INIT,
            value: value.into(),
        }
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        debug_assert!(
            self.bias.thread.load(Ordering::Relaxed) != this_thread() || self.bias.inside.load(Ordering::Relaxed) == 0,
            "the engine's lock was taken twice"
        );
        let biased = self.bias.try_enter(this_thread());
        if !biased {
            self.lock_mutex();
        }
        Guard { lock: self, biased, on_this_thread: PhantomData }
    }

    #[cold]
    fn lock_mutex(&self) {
        self.mutex.lock();
        self.bias.revoke(this_thread());
    }

    pub fn restore_bias(&self) {
        self.mutex.lock();
        self.bias.restore(self.first);
        self.unlock_mutex();
    }

    #[cold]
    fn unlock_mutex(&self) {
        // SAFETY: only whoever took the mutex calls this.
        unsafe { self.mutex.unlock() }
    }
}

pub struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    biased: bool,
    on_this_thread: PhantomData<*mut T>,
}

impl<T> Guard<'_, T> {
    /// Whether other threads use the lock too, so that it should not be held for long.
    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        !self.biased
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.biased { self.lock.bias.leave() } else { self.lock.unlock_mutex() }
    }
}

#[cfg(test)]
mod tests;
