use parking_lot::Mutex;
use tutti_datatype::Buffer;
use tutti_engine::{Message, Mode, Outcome, Partner, Request};

use super::prelude::*;

/// Reports how a blocking receive ended.
#[inline(always)]
fn conclude(outcome: Outcome, status: StatusOut) -> Result<()> {
    status.set(0, outcome.status);
    outcome.error.map_or(Ok(()), |error| Err(error.into()))
}

#[inline(always)]
pub fn send(data: Buffer, dest: Partner, tag: u32, comm: &Comm) -> Result<()> {
    Ok(comm.send(&data, dest, tag, Mode::Standard)?)
}

pub fn ssend(data: Buffer, dest: Partner, tag: u32, comm: &Comm) -> Result<()> {
    Ok(comm.send(&data, dest, tag, Mode::Synchronous)?)
}

#[inline(always)]
pub fn isend(data: Buffer, dest: Partner, tag: u32, comm: &Comm, request: Out) -> Result<()> {
    give_request(comm.start_send(&data, dest, tag, Mode::Standard), request)
}

pub fn issend(data: Buffer, dest: Partner, tag: u32, comm: &Comm, request: Out) -> Result<()> {
    give_request(comm.start_send(&data, dest, tag, Mode::Synchronous), request)
}

#[inline(always)]
pub fn recv(buffer: Buffer, source: Partner, tag: Option<u32>, comm: &Comm, status: StatusOut) -> Result<()> {
    conclude(comm.recv(buffer, source, tag), status)
}

#[inline(always)]
pub fn irecv(buffer: Buffer, source: Partner, tag: Option<u32>, comm: &Comm, request: Out) -> Result<()> {
    give_request(comm.start_recv(buffer, source, tag), request)
}

/// Makes a persistent request that calls `start` each time.
fn persist(
    comm: &Comm,
    request: Out,
    start: impl Fn(&tutti_engine::Comm) -> Request + Send + Sync + 'static,
) -> Result<()> {
    let kept = comm.comm.clone();
    give(RichRequest::Persistent(Persistent::new(comm.owner(), move || Ok(start(&kept)))), request)
}

pub fn send_init(data: Buffer, dest: Partner, tag: u32, comm: &Comm, request: Out) -> Result<()> {
    persist(comm, request, move |comm| comm.start_send(&data, dest, tag, Mode::Standard))
}

pub fn ssend_init(data: Buffer, dest: Partner, tag: u32, comm: &Comm, request: Out) -> Result<()> {
    persist(comm, request, move |comm| comm.start_send(&data, dest, tag, Mode::Synchronous))
}

pub fn recv_init(buffer: Buffer, source: Partner, tag: Option<u32>, comm: &Comm, request: Out) -> Result<()> {
    persist(comm, request, move |comm| comm.start_recv(buffer.clone(), source, tag))
}

pub fn sendrecv(
    data: Buffer,
    dest: Partner,
    sendtag: u32,
    buffer: Buffer,
    source: Partner,
    recvtag: Option<u32>,
    comm: &Comm,
    status: StatusOut,
) -> Result<()> {
    conclude(comm.exchange(&data, (dest, sendtag), buffer, (source, recvtag)), status)
}

pub fn sendrecv_replace(
    buffer: Buffer,
    dest: Partner,
    sendtag: u32,
    source: Partner,
    recvtag: Option<u32>,
    comm: &Comm,
    status: StatusOut,
) -> Result<()> {
    sendrecv(buffer.clone(), dest, sendtag, buffer, source, recvtag, comm, status)
}

pub fn isendrecv(
    data: Buffer,
    dest: Partner,
    sendtag: u32,
    buffer: Buffer,
    source: Partner,
    recvtag: Option<u32>,
    comm: &Comm,
    request: Out,
) -> Result<()> {
    give_request(comm.start_exchange(&data, (dest, sendtag), buffer, (source, recvtag)), request)
}

pub fn isendrecv_replace(
    buffer: Buffer,
    dest: Partner,
    sendtag: u32,
    source: Partner,
    recvtag: Option<u32>,
    comm: &Comm,
    request: Out,
) -> Result<()> {
    isendrecv(buffer.clone(), dest, sendtag, buffer, source, recvtag, comm, request)
}

pub fn probe(source: Partner, tag: Option<u32>, comm: &Comm, status: StatusOut) -> Result<()> {
    comm.probe(source, tag, true)?.inspect(|&found| status.set(0, found));
    Ok(())
}

pub fn iprobe(source: Partner, tag: Option<u32>, comm: &Comm, flag: Out, status: StatusOut) -> Result<()> {
    flag.answer(comm.probe(source, tag, false)?.inspect(|&found| status.set(0, found)).is_some())
}

/// Hands over what a matched probe found, and says whether it found anything.
fn give_message(found: Option<Message>, source: Partner, message: Out, status: StatusOut) -> Result<bool> {
    let Some(found) = found else { return Ok(false) };
    status.set(0, found.status);
    message.set(if source == Partner::Nobody {
        c::MESSAGE_NO_PROC
    } else {
        MessageObject(Mutex::new(Some(found))).register()?
    });
    Ok(true)
}

pub fn mprobe(source: Partner, tag: Option<u32>, comm: &Comm, message: Out, status: StatusOut) -> Result<()> {
    give_message(comm.matched_probe(source, tag, true)?, source, message, status).map(drop)
}

pub fn improbe(
    source: Partner,
    tag: Option<u32>,
    comm: &Comm,
    flag: Out,
    message: Out,
    status: StatusOut,
) -> Result<()> {
    flag.answer(give_message(comm.matched_probe(source, tag, false)?, source, message, status)?)
}

fn take_message(message: Out) -> Result<Message> {
    let taken = match message.handle() {
        c::MESSAGE_NO_PROC => Some(Message::FROM_NOBODY),
        _ => check::object::<MessageObject>(message.named())?.release(message.name)?.0.lock().take(),
    };
    message.set(c::MESSAGE_NULL);
    Ok(taken.expect("a message is released once"))
}

pub fn mrecv(buffer: Buffer, message: Out, status: StatusOut) -> Result<()> {
    let (engine, message) = (process::engine()?, take_message(message)?);
    let owner = message.owner();
    conclude(engine.finish(message.start_recv(engine, buffer)), status).map_err(|error| error.on(owner))
}

pub fn imrecv(buffer: Buffer, message: Out, request: Out) -> Result<()> {
    let engine = process::engine()?;
    give_request(take_message(message)?.start_recv(engine, buffer), request)
}
