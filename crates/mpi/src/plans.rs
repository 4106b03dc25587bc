//! Each function here checks a collective's arguments and gives the engine's description of it, once for both forms.

use tutti_datatype::Buffer;
use tutti_engine::Comm;
use tutti_engine::coll::{self, *};

use crate::comm::checked_rank;
use crate::data::{lend, lend_mut, packed_size};
use crate::error::{Attempt, Problem};
use crate::{Data, Root};

/// A slice that a call was given.
pub struct Slice {
    name: &'static str,
    view: Buffer,
    count: usize,
    item: usize,
}

impl Slice {
    #[inline(always)]
    pub fn read<T: Data>(name: &'static str, items: &[T]) -> Self {
        Self { name, count: items.len(), view: lend(items), item: packed_size::<T>() }
    }

    #[inline(always)]
    pub fn written<T: Data>(name: &'static str, items: &mut [T]) -> Self {
        Self { name, count: items.len(), view: lend_mut(items), item: packed_size::<T>() }
    }

    #[inline(always)]
    fn exactly(self, count: usize, reason: &str) -> Attempt<Buffer> {
        #[cold]
        fn wrong(name: &str, count: usize, expected: usize, reason: &str) -> Problem {
            Problem::invalid(format_args!("the length of {name}"), count, format_args!("{expected}, {reason}"))
        }
        if self.count == count { Ok(self.view) } else { Err(wrong(self.name, self.count, count, reason)) }
    }

    #[inline(always)]
    fn like(self, input: &Self) -> Attempt<Buffer> {
        self.exactly(input.count, "as that of input is")
    }

    /// Blocks of one length. Where that is `known`, it has to be so.
    #[inline(always)]
    fn even(self, blocks: usize, known: Option<usize>) -> Attempt<Blocks> {
        let count = known.unwrap_or_else(|| self.count.div_ceil(blocks.max(1)));
        let each = count * self.item;
        Ok(Blocks::Even { all: self.exactly(count.saturating_mul(blocks), "an equal block for each rank")?, each })
    }

    fn counted(self, blocks: usize, counts: &[usize]) -> Attempt<Blocks> {
        if counts.len() != blocks {
            let name = format_args!("the number of counts for {}", self.name);
            return Err(Problem::invalid(name, counts.len(), format_args!("{blocks}, one for each rank")));
        }
        let (item, total) = (self.item, counts.iter().fold(0usize, |total, &count| total.saturating_add(count)));
        Ok(Blocks::cut(&self.exactly(total, "the sum of its counts")?, counts.iter().map(|count| count * item)))
    }

    /// The length of each rank's block, where this is this rank's own. Each side of an intercommunicator has its own.
    #[inline(always)]
    fn common_length(&self, comm: &Comm) -> Option<usize> {
        (!comm.is_inter()).then_some(self.count)
    }

    /// This rank's own block, of those that have `counts`.
    fn own_block(self, comm: &Comm, counts: &[usize]) -> Attempt<Buffer> {
        if comm.is_inter() { Ok(self.view) } else { self.exactly(counts[comm.rank()], "this rank's count") }
    }
}

#[inline(always)]
fn checked_root(comm: &Comm, root: impl Into<Root>) -> Attempt<coll::Root> {
    match root.into() {
        Root::Rank(rank) => checked_rank(comm.peers(), "root", rank).map(coll::Root::Rank),
        Root::ThisRank if comm.is_inter() => Ok(coll::Root::ThisProcess),
        Root::ThisSide if comm.is_inter() => Ok(coll::Root::Neighbor),
        other => Err(Problem::invalid("root", other, "a rank, since this is no intercommunicator")),
    }
}

#[inline(always)]
pub fn broadcast(comm: &Comm, data: Slice, root: impl Into<Root>) -> Attempt<Bcast> {
    let root = checked_root(comm, root)?;
    Ok(Bcast { data: if root == coll::Root::Neighbor { Buffer::EMPTY } else { data.view }, root })
}

#[inline(always)]
pub fn reduce(comm: &Comm, input: Slice, output: Slice, reducer: Reducer, root: impl Into<Root>) -> Attempt<Reduce> {
    let root = checked_root(comm, root)?;
    let (output, input) = match (root.expects_a_part(), comm.is_root(root)) {
        (true, true) => (output.like(&input)?, input.view),
        (true, false) => (Buffer::EMPTY, input.view),
        (false, true) => (output.view, Buffer::EMPTY),
        (false, false) => return Ok(Reduce::bystander()),
    };
    Ok(Reduce { input, output, reducer, root })
}

#[inline(always)]
pub fn all_reduce(_: &Comm, input: Slice, output: Slice, reducer: Reducer) -> Attempt<Allreduce> {
    Ok(Allreduce { output: output.like(&input)?, input: input.view, reducer })
}

#[inline(always)]
pub fn all_reduce_in_place(comm: &Comm, data: Slice, reducer: Reducer) -> Attempt<Allreduce> {
    comm.require_intra()?;
    Ok(Allreduce { input: data.view.clone(), output: data.view, reducer })
}

#[inline(always)]
pub fn scan(comm: &Comm, input: Slice, output: Slice, reducer: Reducer) -> Attempt<Scan> {
    comm.require_intra()?;
    Ok(Scan { output: output.like(&input)?, input: input.view, reducer, exclusive: false })
}

#[inline(always)]
pub fn exclusive_scan(comm: &Comm, input: Slice, output: Slice, reducer: Reducer) -> Attempt<Scan> {
    let scan = scan(comm, input, output, reducer)?;
    Ok(Scan { exclusive: true, output: if comm.rank() == 0 { Buffer::EMPTY } else { scan.output }, ..scan })
}

#[inline(always)]
pub fn reduce_scatter(comm: &Comm, input: Slice, output: Slice, reducer: Reducer) -> Attempt<ReduceScatter> {
    let input = input.exactly(output.count.saturating_mul(comm.size()), "that of output for each rank")?;
    Ok(ReduceScatter { input, output: output.view, lengths: None, reducer })
}

#[inline(always)]
pub fn gather(comm: &Comm, own: Slice, all: Slice, root: impl Into<Root>) -> Attempt<Gather> {
    let root = checked_root(comm, root)?;
    let all = if comm.is_root(root) { all.even(comm.peers().size(), own.common_length(comm))? } else { Blocks::NONE };
    Ok(Gather { own: if root.expects_a_part() { own.view } else { Buffer::EMPTY }, all, root, varying: false })
}

pub fn gather_varying(comm: &Comm, own: Slice, all: Slice, counts: &[usize], root: impl Into<Root>) -> Attempt<Gather> {
    let root = checked_root(comm, root)?;
    let (all, own) = match comm.is_root(root) {
        true => (all.counted(comm.peers().size(), counts)?, own.own_block(comm, counts)?),
        false => (Blocks::NONE, own.view),
    };
    Ok(Gather { own: if root.expects_a_part() { own } else { Buffer::EMPTY }, all, root, varying: true })
}

#[inline(always)]
pub fn scatter(comm: &Comm, all: Slice, own: Slice, root: impl Into<Root>) -> Attempt<Scatter> {
    gather(comm, own, all, root).map(Scatter)
}

pub fn scatter_varying(
    comm: &Comm,
    all: Slice,
    own: Slice,
    counts: &[usize],
    root: impl Into<Root>,
) -> Attempt<Scatter> {
    gather_varying(comm, own, all, counts, root).map(Scatter)
}

#[inline(always)]
pub fn all_gather(comm: &Comm, own: Slice, all: Slice) -> Attempt<Allgather> {
    Ok(Allgather { all: all.even(comm.peers().size(), own.common_length(comm))?, own: own.view })
}

pub fn all_gather_varying(comm: &Comm, own: Slice, all: Slice, counts: &[usize]) -> Attempt<Allgather> {
    Ok(Allgather { all: all.counted(comm.peers().size(), counts)?, own: own.own_block(comm, counts)? })
}

#[inline(always)]
pub fn all_to_all(comm: &Comm, input: Slice, output: Slice) -> Attempt<Alltoall> {
    let ranks = comm.peers().size();
    let each = input.common_length(comm).map(|count| count / ranks);
    Ok(Alltoall { send: Some(input.even(ranks, None)?), recv: output.even(ranks, each)? })
}

pub fn all_to_all_varying(
    comm: &Comm,
    input: Slice,
    output: Slice,
    sent: &[usize],
    received: &[usize],
) -> Attempt<Alltoall> {
    let ranks = comm.peers().size();
    Ok(Alltoall { send: Some(input.counted(ranks, sent)?), recv: output.counted(ranks, received)? })
}

pub fn neighbor_all_gather(comm: &Comm, own: Slice, all: Slice) -> Attempt<NeighborExchange> {
    let mut exchange = NeighborExchange::on(comm)?;
    (exchange.recv, exchange.send) = (all.even(exchange.sources(), Some(own.count))?, Blocks::Same(own.view));
    Ok(exchange)
}

pub fn neighbor_all_to_all(comm: &Comm, input: Slice, output: Slice) -> Attempt<NeighborExchange> {
    let mut exchange = NeighborExchange::on(comm)?;
    (exchange.send, exchange.recv) =
        (input.even(exchange.destinations(), None)?, output.even(exchange.sources(), None)?);
    Ok(exchange)
}

pub fn neighbor_all_to_all_varying(
    comm: &Comm,
    input: Slice,
    output: Slice,
    sent: &[usize],
    received: &[usize],
) -> Attempt<NeighborExchange> {
    let mut exchange = NeighborExchange::on(comm)?;
    exchange.send = input.counted(exchange.destinations(), sent)?;
    exchange.recv = output.counted(exchange.sources(), received)?;
    Ok(exchange)
}
