//! Copies to and from another process's private memory, where the kernel allows that.

use std::io;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use rustix::process::{PTracer, getpid, getppid, set_ptracer};

use crate::system;

/// Linux moves at most some 2 GiB in a call.
const MOST_AT_ONCE: usize = 1 << 30;

/// A process's id, the address of a random number in it, and the number.
pub type Ticket = [u64; 3];

/// Lets the launcher's other children copy this process's memory, for as long as it lasts.
#[derive(Debug)]
pub struct Invitation(Box<AtomicU64>);

/// This process's id, and the next invitation's number.
static HOST: LazyLock<Option<(u64, AtomicU64)>> = LazyLock::new(|| {
    // Yama forbids those copies otherwise. Without it this fails, and isn't needed. Process 1 would stand for everyone.
    let _ = getppid().filter(|parent| !parent.is_init()).map(|parent| set_ptracer(PTracer::ProcessID(parent)));
    Some((getpid().as_raw_pid() as u64, u64::from_ne_bytes(system::random_bytes().ok()?).into()))
});

impl Invitation {
    pub fn issue() -> Option<(Self, Ticket)> {
        let (pid, next) = HOST.as_ref()?;
        let number = next.fetch_add(1, Relaxed);
        let word = Box::new(AtomicU64::new(number));
        let ticket = [*pid, word.as_ptr().expose_provenance() as u64, number];
        Some((Self(word), ticket))
    }
}

/// Whoever sees a later write of this thread's then finds the ticket void.
impl Drop for Invitation {
    fn drop(&mut self) {
        self.0.store(0, Relaxed);
        fence(Release);
        std::hint::black_box(&self.0);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct OtherProcess(libc::pid_t);

impl OtherProcess {
    /// If this succeeds, the invitation has outlasted all earlier copies. In another PID namespace the id may be some other
    /// process's, which the random number rules out.
    pub fn accept([pid, address, cookie]: Ticket) -> Option<Self> {
        fence(Acquire);
        let (process, mut found) = (Self(pid as libc::pid_t), [0; 8]);
        // SAFETY: it reads into a local.
        unsafe { process.copy(&raw mut found[..], address as usize, false) }.ok()?;
        (cookie != 0 && u64::from_ne_bytes(found) == cookie).then_some(process)
    }

    /// Copies `own` to the `address` there if `outward`, and otherwise fills it from there.
    ///
    /// # Safety
    /// Whichever memory is written may be.
    pub unsafe fn copy(self, own: *mut [u8], address: usize, outward: bool) -> io::Result<()> {
        let call = if outward { libc::process_vm_writev } else { libc::process_vm_readv };
        for at in (0..own.len()).step_by(MOST_AT_ONCE) {
            let iov_len = MOST_AT_ONCE.min(own.len() - at);
            let [here, there] = [own.cast::<u8>(), address as _]
                .map(|base| libc::iovec { iov_base: base.wrapping_add(at).cast(), iov_len });
            // SAFETY: as promised.
            if unsafe { call(self.0, &here, 1, &there, 1, 0) } != iov_len as isize {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_ends_with_its_invitation_even_if_another_takes_its_place() {
        let (first, ticket) = Invitation::issue().unwrap();
        assert!(OtherProcess::accept(ticket).is_some());
        drop(first);
        let (_second, next) = Invitation::issue().unwrap();
        assert!(OtherProcess::accept(ticket).is_none() && OtherProcess::accept(next).is_some());
    }
}
