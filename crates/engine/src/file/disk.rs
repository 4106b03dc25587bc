//! A file as Linux has it. Only the bytes that were asked for are ever written, so nothing needs a lock.

use std::fs::{self, OpenOptions};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::IntoRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, OFlags};
use rustix::io::{Errno, retry_on_intr};
use tutti_datatype::Buffer;

use super::{FileFault, Mode};
use crate::Result;

#[derive(Debug)]
pub struct Disk {
    file: fs::File,
    pub path: PathBuf,
}

impl Disk {
    /// With `permissions`, this is the process that creates the file if need be.
    pub fn open(path: &Path, mode: Mode, permissions: Option<u32>) -> Result<Self> {
        let (creates, mut options) = (mode.create && permissions.is_some(), OpenOptions::new());
        options.read(mode.read).write(mode.write).create(creates).create_new(creates && mode.exclusive);
        let open = |options: &OpenOptions| {
            let file = options.open(path)?;
            if file.metadata()?.is_dir() {
                Err(Errno::ISDIR.into())
            } else {
                Ok(Self { file, path: std::path::absolute(path)? })
            }
        };
        open(options.mode(permissions.unwrap_or(0))).map_err(|error| FileFault::system("open", path, error))
    }

    fn check<T, E: Into<io::Error>>(&self, action: &'static str, outcome: std::result::Result<T, E>) -> Result<T> {
        outcome.map_err(|error| FileFault::system(action, &self.path, error.into()))
    }

    /// An NFS client writes back whole cached pages, and with them stale copies of what another host has written.
    pub fn prepare_for_other_hosts(&self) -> Result<()> {
        let is_nfs = rustix::fs::fstatfs(&self.file).is_ok_and(|system| system.f_type == rustix::fs::NFS_SUPER_MAGIC);
        self.check(
            "bypass the cache of",
            if is_nfs { rustix::fs::fcntl_setfl(&self.file, OFlags::DIRECT) } else { Ok(()) },
        )
    }

    /// The bytes in the file, and in a stripe or a block of its file system.
    pub fn measure(&self) -> Result<(u64, u64)> {
        self.check("measure", self.file.metadata()).map(|metadata| (metadata.len(), metadata.blksize()))
    }

    /// Fills contiguous `room`, or what the file has for it. Returns the bytes read.
    pub fn read(&self, offset: u64, room: &Buffer) -> Result<usize> {
        let (start, mut done) = (room.contiguous().expect("the room is contiguous").cast::<MaybeUninit<u8>>(), 0);
        while done < room.len() {
            // SAFETY: the rest of the buffer, which is this operation's for now.
            let rest = unsafe { std::slice::from_raw_parts_mut(start.add(done), room.len() - done) };
            let read = || rustix::io::pread(&self.file, &mut *rest, offset + done as u64).map(|(read, _)| read.len());
            match self.check("read", retry_on_intr(read))? {
                0 => break,
                read => done += read,
            }
        }
        Ok(done)
    }

    /// Writes all of contiguous `data`. After a short write, trying the rest brings out the reason.
    pub fn write(&self, offset: u64, data: &Buffer) -> Result<()> {
        // SAFETY: the buffer, which is this operation's for now.
        let bytes =
            unsafe { std::slice::from_raw_parts(data.contiguous().expect("the data is contiguous"), data.len()) };
        self.check("write", std::os::unix::fs::FileExt::write_all_at(&self.file, bytes, offset))
    }

    pub fn resize(&self, size: u64) -> Result<()> {
        self.check("resize", self.file.set_len(size))
    }

    pub fn allocate(&self, size: u64) -> Result<()> {
        match rustix::fs::fallocate(&self.file, FallocateFlags::empty(), 0, size) {
            _ if size == 0 => Ok(()),
            // The C library's way round this reads and writes, which the file's mode may not allow.
            Err(Errno::OPNOTSUPP) => self.resize(size.max(self.measure()?.0)),
            outcome => self.check("make room for", outcome),
        }
    }

    pub fn sync(&self) -> Result<()> {
        match rustix::fs::fdatasync(&self.file) {
            // A device such as /dev/null has nothing to store.
            Err(Errno::INVAL) => Ok(()),
            outcome => self.check("store", outcome),
        }
    }

    /// Closes a duplicate. That is when a network file system sends what it has held back, and reports its errors.
    pub fn hand_over(&self) -> Result<()> {
        let duplicate = self.check("close", self.file.try_clone())?;
        // SAFETY: nothing else has that descriptor.
        let status = unsafe { libc::close(duplicate.into_raw_fd()) };
        self.check("close", if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) })
    }
}

pub fn delete(path: &Path) -> Result<()> {
    fs::remove_file(path).map_err(|error| FileFault::system("delete", path, error))
}
