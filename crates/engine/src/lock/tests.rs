use loom::sync::atomic::AtomicUsize;
use loom::sync::{Arc, Mutex};

use super::{Bias, BiasedLock};

#[test]
fn revoking_the_bias_keeps_threads_apart() {
    model(false);
}

#[test]
fn restoring_the_bias_keeps_threads_apart() {
    model(true);
}

fn model(restores: bool) {
    loom::model(move || {
        let bias = Bias { thread: AtomicUsize::new(1), inside: AtomicUsize::new(0) };
        // Loom fails the model if two accesses to the cell are unordered.
        let shared = Arc::new((bias, Mutex::new(()), loom::cell::UnsafeCell::new(())));
        let threads = [1, 2].map(|me| {
            let shared = shared.clone();
            loom::thread::spawn(move || {
                let (bias, mutex, cell) = &*shared;
                for _ in 0..2 {
                    if bias.try_enter(me) {
                        cell.with_mut(|_| ());
                        bias.leave();
                    } else {
                        let _held = mutex.lock();
                        bias.revoke(me);
                        cell.with_mut(|_| ());
                        if me == 2 && restores {
                            bias.restore(1);
                        }
                    }
                }
            })
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn no_increment_is_lost_on_real_threads() {
    for _ in 0..20 {
        let lock = BiasedLock::new(0);
        let count = || (0..20_000).for_each(|_| *lock.lock() += 1);
        std::thread::scope(|scope| {
            scope.spawn(count);
            count();
        });
        assert_eq!(*lock.lock(), 40_000);
    }
}
