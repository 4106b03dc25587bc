//! The buffer for buffered sends that the process, a session or a communicator may have (MPI 5.0, section 3.6).

use std::sync::Arc;

use parking_lot::Mutex;
use tutti_engine::{Request, SendBuffer};

use crate::boundary::{Address, Named, Out, check};
use crate::error::{Error, Result};
use crate::{c, process};

pub struct Attachment(Mutex<Option<Attached>>);

struct Attached {
    buffer: Arc<SendBuffer>,
    /// As the program gave them.
    address: usize,
    size: usize,
}

impl Attachment {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn buffer(&self) -> Option<Arc<SendBuffer>> {
        self.0.lock().as_ref().map(|attached| attached.buffer.clone())
    }

    pub fn attach(&self, memory: Address, size: i64) -> Result<()> {
        let is_automatic = memory.value() == c::BUFFER_AUTOMATIC;
        let size = if is_automatic { 0 } else { check::natural(Named("size", size))? };
        memory.bytes(size).map_err(|error| error.with_class(c::ERR_BUFFER))?;
        let mut attached = self.0.lock();
        if attached.is_some() {
            return Err(Error::new(c::ERR_BUFFER, "a buffer is already attached; detach it first"));
        }
        let buffer = SendBuffer::new(if is_automatic { usize::MAX } else { size });
        *attached = Some(Attached { buffer, address: memory.value(), size });
        Ok(())
    }

    /// With nothing attached, it gives null and 0, which programs rely on to save and restore the buffer.
    pub fn detach(&self, address: Out, size: Out) -> Result<()> {
        self.flush()?;
        let (memory, bytes) = self.0.lock().take().map_or((0, 0), |attached| (attached.address, attached.size));
        address.set(memory);
        size.answer(bytes)
    }

    pub fn start_flush(&self) -> Result<Request> {
        self.buffer().map_or(Ok(Request::DONE), |buffer| Ok(buffer.start_flush(process::engine()?)))
    }

    pub fn flush(&self) -> Result<()> {
        let request = self.start_flush()?;
        if request != Request::DONE {
            process::engine()?.finish(request);
        }
        Ok(())
    }
}
