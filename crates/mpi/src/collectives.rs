//! Collective operations. One list gives both their blocking form, on [`Comm`], and the other, on [`Start`].

use std::sync::Arc;

use tutti_engine::coll::*;

use crate::data::zeroed;
use crate::plans::{self, Slice};
use crate::{Comm, Data, Op, Request, Result, Start};

/// The root of a collective call, which is usually given as a plain rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// In an intercommunicator, this is a rank of the other side.
    Rank(usize),
    /// In an intercommunicator, this process: `MPI_ROOT`.
    ThisRank,
    /// In an intercommunicator, another process of this side: `MPI_PROC_NULL`.
    ThisSide,
}

impl From<usize> for Root {
    #[inline(always)]
    fn from(rank: usize) -> Self {
        Self::Rank(rank)
    }
}

/// These are not generic, so each algorithm is compiled once, here, and not for each type in each program.
trait Plan {
    fn run(&self, comm: &tutti_engine::Comm) -> tutti_engine::Result<()>;
    fn start(self, comm: &Arc<tutti_engine::Comm>) -> tutti_engine::Request;
}

macro_rules! plans {
    ($($call:ty),*) => {$(
        impl Plan for $call {
            #[inline(never)]
            fn run(&self, comm: &tutti_engine::Comm) -> tutti_engine::Result<()> {
                comm.run(self)
            }

            #[inline(never)]
            fn start(self, comm: &Arc<tutti_engine::Comm>) -> tutti_engine::Request {
                comm.start(self)
            }
        }
    )*};
}

plans!(Barrier, Bcast, Reduce, Allreduce, Scan, ReduceScatter, Gather, Scatter, Allgather, Alltoall, NeighborExchange);

/// Each entry has the slice that is read, if any; the one that is written; the reduction, if any; and other arguments.
macro_rules! collectives {
    ($(
        $(#[$doc:meta])*
        fn $name:ident($([$input:ident: $Input:ident])? mut $output:ident $(by $op:ident)? $(, $more:ident: $type:ty)*);
    )*) => {
        /// Collective calls. All ranks make them in the same order, with the same `T`, lengths, root and operation.
        impl Comm {$(
            $(#[$doc])*
            #[inline]
            #[track_caller]
            pub fn $name<T: Data>(
                &self, $($input: &[T],)? $output: &mut [T] $(, $op: impl Op<T>)? $(, $more: $type)*
            ) -> Result<()> {
                self.collective(concat!("Comm::", stringify!($name)), #[inline(always)] || {
                    $(let $input = Slice::read(stringify!($input), $input);)?
                    let $output = Slice::written(stringify!($output), $output);
                    $(let $op = $op.lend(self.session.runtime);)?
                    Ok(plans::$name(&self.raw, $($input,)? $output $(, $op)? $(, $more)*)?.run(&self.raw)?)
                })
            }
        )*}

        #[allow(unused_parens, reason = "a call with one buffer gives back no tuple")]
        impl<'env> Start<'_, 'env, Comm> {$(
            #[doc = concat!("Starts [`Comm::", stringify!($name), "`].")]
            #[track_caller]
            pub fn $name<T: Data, $($Input: AsRef<[T]> + 'env,)? Out: AsMut<[T]> + 'env>(
                &self, $($input: $Input,)? $output: Out $(, $op: impl Op<T> + 'env)? $(, $more: $type)*
            ) -> Result<Request<($($Input,)? Out)>> {
                let comm = self.on;
                comm.collective(concat!("Start::", stringify!($name)), || {
                    self.begin(($($input,)? $output), |($($input,)? $output)| {
                        $(let $input = Slice::read(stringify!($input), (*$input).as_ref());)?
                        let $output = Slice::written(stringify!($output), $output.as_mut());
                        $(let $op = $op.lend(comm.session.runtime);)?
                        Ok(plans::$name(&comm.raw, $($input,)? $output $(, $op)? $(, $more)*)?.start(&comm.raw))
                    })
                })
            }
        )*}
    };
}

collectives! {
    /// Copies the `root`'s `data` to every rank's.
    fn broadcast(mut data, root: impl Into<Root>);
    /// Sets each item of the `root`'s `output` to the reduction of that item of every `input`. The other ranks' `output` is
    /// ignored.
    fn reduce([input: In] mut output by op, root: impl Into<Root>);
    /// As [`Self::reduce`], but every rank gets the result, with the same bits.
    fn all_reduce([input: In] mut output by op);
    /// As [`Self::all_reduce`], but the result replaces the input.
    fn all_reduce_in_place(mut data by op);
    /// Gives each rank the reduction of the inputs up to and including its own.
    fn scan([input: In] mut output by op);
    /// Gives each rank the reduction of the lower ranks' inputs. Rank 0's `output` stays as it is.
    fn exclusive_scan([input: In] mut output by op);
    /// Reduces the inputs, which have an equal block for each rank, and gives each rank its block of the result.
    fn reduce_scatter([input: In] mut output by op);
    /// Fills the `root`'s `all` with every rank's `own`, in order. The other ranks' `all` is ignored.
    fn gather([own: In] mut all, root: impl Into<Root>);
    /// As [`Self::gather`], where the `root`'s `counts` has the length of each rank's `own`.
    fn gather_varying([own: In] mut all, counts: &[usize], root: impl Into<Root>);
    /// Deals the `root`'s `all` out in equal blocks. The other ranks' `all` is ignored.
    fn scatter([all: In] mut own, root: impl Into<Root>);
    /// As [`Self::scatter`], where the `root`'s `counts` has the length of each rank's `own`.
    fn scatter_varying([all: In] mut own, counts: &[usize], root: impl Into<Root>);
    /// Fills every rank's `all` with every rank's `own`, in order.
    fn all_gather([own: In] mut all);
    /// As [`Self::all_gather`], where `counts` has the length of each rank's `own`.
    fn all_gather_varying([own: In] mut all, counts: &[usize]);
    /// Sends each rank its block of `input`, and fills `output` with a block from each.
    fn all_to_all([input: In] mut output);
    /// As [`Self::all_to_all`], with the length of each block that is `sent` and `received`.
    fn all_to_all_varying([input: In] mut output, sent: &[usize], received: &[usize]);
    /// Sends `own` to each of the [`Self::destinations`], and fills `all` with a block from each of the [`Self::sources`].
    fn neighbor_all_gather([own: In] mut all);
    /// As [`Self::neighbor_all_gather`], but each destination gets its own block of `input`.
    fn neighbor_all_to_all([input: In] mut output);
    /// As [`Self::neighbor_all_to_all`], with the length of each block that is `sent` and `received`.
    fn neighbor_all_to_all_varying([input: In] mut output, sent: &[usize], received: &[usize]);
}

impl Comm {
    /// Waits until every rank has called it.
    #[inline]
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        self.collective("Comm::barrier", || Ok(Barrier.run(&self.raw)?))
    }

    /// [`Self::all_reduce`] of one value.
    #[inline]
    #[track_caller]
    pub fn all_reduce_one<T: Data>(&self, value: T, op: impl Op<T>) -> Result<T> {
        let mut result = [zeroed()];
        self.all_reduce(&[value], &mut result, op).map(|()| result[0])
    }
}

impl Start<'_, '_, Comm> {
    /// Starts [`Comm::barrier`].
    #[track_caller]
    pub fn barrier(&self) -> Result<Request<()>> {
        self.on.collective("Start::barrier", || self.begin((), |()| Ok(Barrier.start(&self.on.raw))))
    }
}
