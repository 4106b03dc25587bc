//! Memory on a GPU.
//!
//! A [`Buffer`] learns where its memory lives when it is made. One on a device is never
//! [contiguous](Buffer::contiguous), so the layers above reach it only through copies and reductions, which come here.
//! Those report nothing: a failure stays with the buffer until whoever ends the operation calls [`Buffer::confirm`].
//!
//! Only `cuda` names a vendor's calls, and only `ptx` its instructions. Another vendor needs its own two.

#[allow(unsafe_code)]
mod bin;
#[allow(unsafe_code)]
mod cuda;
mod kit;
#[allow(unsafe_code)]
mod loader;
mod ptx;
#[allow(unsafe_code)]
mod sharing;
#[allow(unsafe_code)]
mod work;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use parking_lot::Mutex;

pub use self::bin::Bin;
pub use self::cuda::is_available;
use self::cuda::{Allocation, Queue};
pub use self::loader::may_be_in_use;
pub use self::sharing::Offer;
pub(crate) use self::work::{copy, reduce};
use crate::{Buffer, Datatype};

/// The ways in which a device's data may travel. Each adds to those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paths {
    /// Copies to and from ordinary host memory, each of which is waited for.
    Staged,
    /// Long messages pass through pinned memory, one part while the next is copied.
    Pinned,
    /// Long data is reduced and packed on the device.
    Kernels,
    /// Long messages on a host go straight from one process's device memory to another's.
    Ipc,
}

static ALLOWED: AtomicU8 = AtomicU8::new(Paths::Staged as u8);

impl Paths {
    pub const ALL: [Self; 4] = [Self::Staged, Self::Pinned, Self::Kernels, Self::Ipc];

    /// For the whole process, which has one driver.
    pub fn allow(self) {
        ALLOWED.store(self as u8, Relaxed);
    }

    fn are_allowed(self) -> bool {
        self as u8 <= ALLOWED.load(Relaxed)
    }
}

/// A sentence that names a call to the driver, and its error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(pub Arc<str>);

type Result<T> = std::result::Result<T, Failure>;

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Failure {}

/// Where a buffer lives, if not on the host. Its clones and slices share this.
pub(crate) struct Residence {
    allocation: Allocation,
    /// Whether all the bytes are in that allocation. A datatype may also reach into others, and into the host's memory.
    is_whole: bool,
    failure: Mutex<Option<Failure>>,
}

impl Residence {
    /// That of `count` items of a committed type at `base`.
    #[inline(never)]
    pub fn of(base: usize, count: usize, datatype: &Datatype) -> Result<Option<Arc<Self>>> {
        let Some(span) = datatype.span(count).filter(|_| datatype.size() > 0 && cuda::is_loaded()) else {
            return Ok(None);
        };
        let [first, last] = [span.start, span.end - 1].map(|offset| base.wrapping_add_signed(offset));
        let mut found = Allocation::at(first)?;
        if found.is_none() && !datatype.is_dense() {
            // Only absolute addresses can have a device's memory between two parts of the host's.
            let strides = if base == 0 { datatype.strides(0, 0..datatype.size(), usize::MAX) } else { Vec::new() };
            let mut places = strides.iter().map(|stride| stride.offset as usize).chain([last]);
            found = places.find_map(|place| Allocation::at(place).transpose()).transpose()?;
        }
        Ok(found.map(|allocation| {
            let is_whole = allocation.addresses.contains(&first) && allocation.addresses.contains(&last);
            Arc::new(Self { allocation, is_whole, failure: Mutex::default() })
        }))
    }

    fn enter(&self) -> Result<Queue> {
        self.allocation.context.enter()
    }

    /// Whether a kernel that works on this memory can reach `buffer` too.
    fn is_beside(&self, buffer: &Buffer) -> bool {
        buffer.residence().is_some_and(|other| other.is_whole && other.allocation.context == self.allocation.context)
    }

    fn note<T>(&self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|failure| _ = self.failure.lock().get_or_insert(failure)).ok()
    }

    #[inline(never)]
    pub fn confirm(&self) -> Result<()> {
        let Some(failure) = self.failure.lock().take() else { return Ok(()) };
        let (start, len) = (self.allocation.addresses.start, self.allocation.addresses.len());
        let advice = "check that the buffer fits in it, and that no earlier kernel has failed";
        Err(Failure(format!("{failure} for the allocation of {len} bytes at {start:#x}; {advice}").into()))
    }
}
