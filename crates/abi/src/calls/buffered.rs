//! Buffered sends, and the buffers of the process, of sessions and of communicators.

use tutti_datatype::Buffer;
use tutti_engine::{Partner, Request};

use super::prelude::*;

pub(super) static PROCESS_BUFFER: Attachment = Attachment::new();

pub fn bsend(data: Buffer, dest: Partner, tag: u32, comm: &Comm) -> Result<()> {
    let of_session = || comm.session.as_ref()?.scope.attachment.buffer();
    match comm.scope().attachment.buffer().or_else(of_session).or_else(|| PROCESS_BUFFER.buffer()) {
        Some(buffer) => Ok(buffer.send(comm, &data, dest, tag)?),
        None if dest == Partner::Nobody => Ok(()),
        None => Err(Error::new(c::ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first")),
    }
}

pub fn ibsend(data: Buffer, dest: Partner, tag: u32, comm: &Comm, request: Out) -> Result<()> {
    bsend(data, dest, tag, comm)?;
    give_request(Request::DONE, request)
}

pub fn bsend_init(data: Buffer, dest: Partner, tag: u32, comm: &Comm, request: Out) -> Result<()> {
    let kept = comm.hold();
    let start = move || bsend(data.clone(), dest, tag, &kept).map(|()| Request::DONE);
    give(RichRequest::Persistent(Persistent::new(comm.owner(), start)), request)
}

pub fn buffer_attach(memory: Address, size: i64) -> Result<()> {
    PROCESS_BUFFER.attach(memory, size)
}

pub fn buffer_detach(address: Out, size: Out) -> Result<()> {
    PROCESS_BUFFER.detach(address, size)
}

pub fn buffer_flush() -> Result<()> {
    PROCESS_BUFFER.flush()
}

pub fn buffer_iflush(request: Out) -> Result<()> {
    give_request(PROCESS_BUFFER.start_flush()?, request)
}

pub fn attach_buffer(holder: &Entry<impl Scoped>, memory: Address, size: i64) -> Result<()> {
    holder.scope().attachment.attach(memory, size)
}

pub fn detach_buffer(holder: &Entry<impl Scoped>, address: Out, size: Out) -> Result<()> {
    holder.scope().attachment.detach(address, size)
}

pub fn flush_buffer(holder: &Entry<impl Scoped>) -> Result<()> {
    holder.scope().attachment.flush()
}

pub fn iflush_buffer(holder: &Entry<impl Scoped>, request: Out) -> Result<()> {
    give_request(holder.scope().attachment.start_flush()?, request)
}
