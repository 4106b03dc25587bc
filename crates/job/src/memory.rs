use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};

use rustix::mm::{self, Advice, MapFlags, ProtFlags};

/// A multiple of every page size. Offsets into shared files are multiples of this.
pub(crate) const LARGEST_PAGE: usize = 64 << 10;

/// A writable mapping of memory that other processes may share. Pages are zero, and cost nothing, until touched.
#[derive(Debug)]
pub struct Mapping {
    base: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping only hands out its address; what is done with that is the user's to synchronise.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// This kernel's. AArch64 has pages of 4, 16 or 64 KiB.
    pub fn page_size() -> usize {
        // SAFETY: it only reads a setting.
        unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
    }

    pub(crate) fn of_file(file: BorrowedFd<'_>, offset: usize, len: usize) -> io::Result<Self> {
        // So that machines with small pages also find what would fail with large ones.
        assert!(offset.is_multiple_of(LARGEST_PAGE));
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks the address, so nothing is replaced. The advice only concerns core dumps, which
        // would otherwise fill in every untouched page.
        let base = unsafe {
            let base = mm::mmap(ptr::null_mut(), len, access, MapFlags::SHARED, file, offset as u64)?;
            let _ = mm::madvise(base, len, Advice::LinuxDontDump);
            base
        };
        Ok(Self { base: NonNull::new(base.cast()).expect("mmap never picks address 0"), len })
    }

    /// The first byte, which starts a page.
    pub fn base(&self) -> *mut u8 {
        self.base.as_ptr()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: whoever took the address kept the mapping alive for as long as they used it.
        let _ = unsafe { mm::munmap(self.base.as_ptr().cast(), self.len) };
    }
}
