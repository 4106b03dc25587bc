//! The ULFM extension, with the names and the meanings that it has in Open MPI.

use tutti_engine::Request;

use super::groups::give_group;
use super::prelude::*;

pub fn comm_revoke(comm: &Comm) -> Result<()> {
    Ok(comm.revoke()?)
}

pub fn comm_is_revoked(comm: &Comm, flag: Out) -> Result<()> {
    flag.answer(comm.is_revoked())
}

pub fn comm_get_failed(comm: &Comm, group: Out) -> Result<()> {
    give_group(comm.failed(false), &comm.session, group)
}

pub fn comm_ack_failed(comm: &Comm, count: usize, acknowledged: Out) -> Result<()> {
    acknowledged.answer(comm.acknowledge(count))
}

pub fn comm_failure_ack(comm: &Comm) -> Result<()> {
    comm_ack_failed(comm, comm.failed(false).size(), Out::IGNORED)
}

pub fn comm_failure_get_acked(comm: &Comm, group: Out) -> Result<()> {
    give_group(comm.failed(true), &comm.session, group)
}

fn start_agree(comm: &Comm, flag: Out) -> Request {
    comm.start_agree(flag.get() as u32, move |agreed| flag.set(agreed as i32))
}

pub fn comm_agree(comm: &Comm, flag: Out) -> Result<()> {
    Ok(comm.engine().finish(start_agree(comm, flag)).into_result().map(drop)?)
}

pub fn comm_iagree(comm: &Comm, flag: Out, request: Out) -> Result<()> {
    give_request(start_agree(comm, flag), request)
}

/// The handle is there from the start, since programs may copy it before they wait.
fn start_shrink(comm: &Comm, out: Out) -> Result<Request> {
    let (parent, handle) = (comm.hold(), CommObject::promise()?);
    out.set(handle);
    Ok(comm.comm.start_shrink(move |survivors| parent.derive(survivors).fulfil(handle)))
}

pub fn comm_shrink(comm: &Comm, out: Out) -> Result<()> {
    Ok(comm.engine().finish(start_shrink(comm, out)?).into_result().map(drop)?)
}

pub fn comm_ishrink(comm: &Comm, out: Out, request: Out) -> Result<()> {
    give_request(start_shrink(comm, out)?, request)
}
