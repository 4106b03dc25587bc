//! Each function here turns a collective's arguments into the engine's description of it, once for all three forms.
//! An argument is checked only on the ranks where the standard says that it matters.

use tutti_datatype::Buffer;
use tutti_engine::coll::*;

use super::prelude::*;
use crate::boundary::{Items, Parts, ReduceFunction, Typed, Varying};

#[inline(never)]
pub fn run_collective(comm: &Comm, call: &impl Collective) -> Result<()> {
    Ok(comm.run(call)?)
}

#[inline(never)]
pub fn start_collective(comm: &Comm, call: impl Collective, request: Out) -> Result<()> {
    give_request(comm.comm.start(call), request)
}

pub fn plan_collective(comm: &Comm, call: impl Collective, request: Out) -> Result<()> {
    let start = comm.comm.plan(call);
    give(RichRequest::Persistent(Persistent::new(comm.owner(), move || Ok(start()))), request)
}

/// Whether the program asked for a call in place, which intercommunicators don't have.
#[inline(always)]
fn in_place(argument: impl Parts, comm: &Comm) -> bool {
    argument.is_in_place() && !comm.is_inter()
}

/// `own`, unless it is where this process's result goes, which only `MPI_IN_PLACE` may ask for.
#[inline(always)]
fn apart(own: Buffer, result: &Buffer) -> Result<Buffer> {
    #[cold]
    fn aliased() -> Error {
        Error::new(c::ERR_BUFFER, "the data to send and the data to receive are at the same address; use MPI_IN_PLACE")
    }
    if own.starts_with(result) && !own.is_empty() && !result.is_empty() { Err(aliased()) } else { Ok(own) }
}

/// This process's block, which it has only on an intracommunicator.
#[inline(always)]
fn own_block(all: &Blocks, comm: &Comm) -> Buffer {
    if comm.is_inter() { Buffer::EMPTY } else { all.get(comm.rank()) }
}

#[inline(always)]
pub fn barrier(_: &Comm) -> Result<Barrier> {
    Ok(Barrier)
}

#[inline(always)]
pub fn bcast(data: Items, root: Root, _: &Comm) -> Result<Bcast> {
    Ok(Bcast { data: if root == Root::Neighbor { Buffer::EMPTY } else { data.buffer()? }, root })
}

#[inline(always)]
fn rooted(own: Items, all: impl Parts, root: Root, comm: &Comm, varying: bool) -> Result<Gather> {
    let all = if comm.is_root(root) { all.blocks(comm.peers().size())? } else { Blocks::NONE };
    let own = match root.expects_a_part() {
        true if in_place(own, comm) && comm.is_root(root) => all.get(comm.rank()),
        true => apart(own.buffer()?, &own_block(&all, comm))?,
        false => Buffer::EMPTY,
    };
    Ok(Gather { own, all, root, varying })
}

#[inline(always)]
pub fn gather(own: Items, all: Items, root: Root, comm: &Comm) -> Result<Gather> {
    rooted(own, all, root, comm, false)
}

#[inline]
pub fn gatherv(own: Items, all: Varying, root: Root, comm: &Comm) -> Result<Gather> {
    rooted(own, all, root, comm, true)
}

#[inline(always)]
pub fn scatter(all: Items, own: Items, root: Root, comm: &Comm) -> Result<Scatter> {
    gather(own, all, root, comm).map(Scatter)
}

#[inline]
pub fn scatterv(all: Varying, own: Items, root: Root, comm: &Comm) -> Result<Scatter> {
    gatherv(own, all, root, comm).map(Scatter)
}

#[inline(always)]
pub fn allgather(own: Items, all: impl Parts, comm: &Comm) -> Result<Allgather> {
    let all = all.blocks(comm.peers().size())?;
    let block = own_block(&all, comm);
    Ok(Allgather { own: if in_place(own, comm) { block } else { apart(own.buffer()?, &block)? }, all })
}

#[inline(always)]
pub fn alltoall(send: impl Parts, recv: impl Parts, comm: &Comm) -> Result<Alltoall> {
    let members = comm.peers().size();
    let (send, recv) = (if in_place(send, comm) { None } else { Some(send.blocks(members)?) }, recv.blocks(members)?);
    if let Some(send) = &send {
        apart(own_block(send, comm), &own_block(&recv, comm))?;
    }
    Ok(Alltoall { send, recv })
}

pub fn neighbor_allgather(own: Items, all: impl Parts, comm: &Comm) -> Result<NeighborExchange> {
    let mut exchange = NeighborExchange::on(comm)?;
    (exchange.send, exchange.recv) = (Blocks::Same(own.buffer()?), all.blocks(exchange.sources())?);
    Ok(exchange)
}

pub fn neighbor_alltoall(send: impl Parts, recv: impl Parts, comm: &Comm) -> Result<NeighborExchange> {
    let mut exchange = NeighborExchange::on(comm)?;
    (exchange.send, exchange.recv) = (send.blocks(exchange.destinations())?, recv.blocks(exchange.sources())?);
    Ok(exchange)
}

/// A reduction's input and output.
#[inline(always)]
fn operands(send: Items, recv: Items, comm: &Comm) -> Result<(Buffer, Buffer)> {
    let output = recv.buffer()?;
    Ok((if in_place(send, comm) { output.clone() } else { apart(send.buffer()?, &output)? }, output))
}

#[inline(always)]
pub fn reduce(send: Items, recv: Items, op: Reduction, root: Root, comm: &Comm) -> Result<Reduce> {
    let (input, output) = match (root.expects_a_part(), comm.is_root(root)) {
        (true, true) => operands(send, recv, comm)?,
        (true, false) => (send.buffer()?, Buffer::EMPTY),
        (false, true) => (Buffer::EMPTY, recv.buffer()?),
        (false, false) => return Ok(Reduce::bystander()),
    };
    Ok(Reduce { input, output, reducer: op.reducer()?, root })
}

#[inline(always)]
pub fn allreduce(send: Items, recv: Items, op: Reduction, comm: &Comm) -> Result<Allreduce> {
    let (input, output) = operands(send, recv, comm)?;
    Ok(Allreduce { input, output, reducer: op.reducer()? })
}

#[inline(always)]
fn prefix(send: Items, recv: Items, op: Reduction, comm: &Comm, exclusive: bool) -> Result<Scan> {
    comm.require_intra()?;
    let (input, output) = match exclusive && comm.rank() == 0 {
        // Rank 0 gets no result, so its `recv` need not be valid, but must still not be its `send`.
        true if !in_place(send, comm) => {
            (apart(send.buffer()?, &recv.buffer().unwrap_or(Buffer::EMPTY))?, Buffer::EMPTY)
        }
        true => (recv.buffer()?, Buffer::EMPTY),
        false => operands(send, recv, comm)?,
    };
    Ok(Scan { input, output, reducer: op.reducer()?, exclusive })
}

#[inline(always)]
pub fn scan(send: Items, recv: Items, op: Reduction, comm: &Comm) -> Result<Scan> {
    prefix(send, recv, op, comm, false)
}

#[inline(always)]
pub fn exscan(send: Items, recv: Items, op: Reduction, comm: &Comm) -> Result<Scan> {
    prefix(send, recv, op, comm, true)
}

#[inline(always)]
pub fn reduce_scatter_block(send: Items, recv: Items, op: Reduction, comm: &Comm) -> Result<ReduceScatter> {
    let (output, size) = (recv.buffer()?, comm.size());
    let input = if in_place(send, comm) { recv.repeated(size)? } else { apart(send.repeated(size)?, &output)? };
    Ok(ReduceScatter { input, output, lengths: None, reducer: op.reducer()? })
}

pub fn reduce_scatter(send: Typed, recv: Typed, counts: Unsized, op: Reduction, comm: &Comm) -> Result<ReduceScatter> {
    let mut lengths = counts.take(comm.size())?.naturals(c::ERR_COUNT)?;
    let total = lengths.iter().fold(0usize, |total, &count| total.saturating_add(count));
    let output = recv.items(lengths[comm.rank()])?;
    let input =
        if send.is_in_place() && !comm.is_inter() { recv.items(total)? } else { apart(send.items(total)?, &output)? };
    let size = input.len().checked_div(total).unwrap_or(0);
    lengths.iter_mut().for_each(|length| *length *= size);
    Ok(ReduceScatter { input, output, lengths: Some(lengths), reducer: op.reducer()? })
}

pub fn reduce_local(left: Buffer, right: Buffer, op: Reduction) -> Result<()> {
    Ok(op.reducer()?.reduce_local(&apart(left, &right)?, &right)?)
}

pub fn op_create(language: Language, function: Address, commutes: bool, op: Out) -> Result<()> {
    give(OpObject::User { function: ReduceFunction::new(language, function)?, commutes }, op)
}

pub fn op_free(op: Out) -> Result<()> {
    free::<OpObject>(op)
}

pub fn op_commutative(op: &OpObject, commutes: Out) -> Result<()> {
    commutes.answer(matches!(op, OpObject::Predefined(_, Some(_)) | OpObject::User { commutes: true, .. }))
}
