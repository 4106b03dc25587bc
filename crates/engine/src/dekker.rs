//! What Dekker's protocol needs of the machine when one side is to pay for both fences. Loom stands in for it in tests.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering, compiler_fence};

use rustix::thread::{MembarrierCommand, membarrier};

pub trait Cell<T> {
    fn get(&self, order: Ordering) -> T;
    fn set(&self, value: T, order: Ordering);
    /// Acts as a full fence in the presence of a concurrent `heavy_fence` that reaches this thread.
    fn light_fence();
    /// The last of the `commands` is the barrier, and any before it register for that.
    fn heavy_fence(commands: &[MembarrierCommand]);
    fn pause();
}

macro_rules! cell {
    ($atomic:ty, $value:ty, $light:path, $heavy:expr, $pause:path) => {
        impl Cell<$value> for $atomic {
            #[inline(always)]
            fn get(&self, order: Ordering) -> $value {
                self.load(order)
            }

            #[inline(always)]
            fn set(&self, value: $value, order: Ordering) {
                self.store(value, order);
            }

            #[inline(always)]
            fn light_fence() {
                $light(Ordering::SeqCst);
            }

            fn heavy_fence(commands: &[MembarrierCommand]) {
                $heavy(commands);
            }

            fn pause() {
                $pause();
            }
        }
    };
}

fn ask_kernel(commands: &[MembarrierCommand]) {
    commands.iter().copied().try_for_each(membarrier).expect("the kernel has offered membarrier");
}

cell!(AtomicU32, u32, compiler_fence, ask_kernel, std::thread::yield_now);
cell!(AtomicUsize, usize, compiler_fence, ask_kernel, std::thread::yield_now);

#[cfg(test)]
mod modelled {
    use loom::sync::atomic::{AtomicU32, AtomicUsize, fence};

    use super::{Cell, MembarrierCommand, Ordering};

    fn full_fence(_: &[MembarrierCommand]) {
        fence(Ordering::SeqCst);
    }

    cell!(AtomicU32, u32, fence, full_fence, loom::thread::yield_now);
    cell!(AtomicUsize, usize, fence, full_fence, loom::thread::yield_now);
}
