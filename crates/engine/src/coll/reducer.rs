use std::sync::Arc;

use tutti_datatype::{Buffer, Kernel, Op, Predefined};

use super::Team;
use crate::protocol::Side;
use crate::{Result, Scratch};

/// A reduction that the program defined. It is called with no lock held.
pub trait UserOp: Send + Sync {
    /// The packed bytes of one item, which is never 0 in a call that has data.
    fn unit(&self) -> usize;
    fn commutes(&self) -> bool;
    /// Sets `right` to `left op right`. Both hold the same number of packed items, side by side.
    fn apply(&self, left: &Buffer, right: &Buffer);
}

/// An operation on one datatype's packed items.
#[derive(Clone)]
pub enum Reducer {
    Builtin(Kernel),
    User(Arc<dyn UserOp>),
}

impl Reducer {
    pub(crate) fn bitwise_or() -> Self {
        Self::Builtin(Kernel::select(Op::BitOr, Predefined::Byte).expect("bytes have bits"))
    }

    #[inline(always)]
    pub(crate) fn unit(&self) -> usize {
        match self {
            Self::Builtin(kernel) => kernel.width(),
            Self::User(op) => op.unit(),
        }
    }

    #[inline(always)]
    pub(crate) fn commutes(&self) -> bool {
        match self {
            Self::Builtin(_) => true,
            Self::User(op) => op.commutes(),
        }
    }

    /// The kernel, if it can run on each frame of a message as it arrives.
    #[inline(always)]
    pub(crate) fn streaming(&self) -> Option<Kernel> {
        match self {
            Self::Builtin(kernel) if kernel.width() & (kernel.width() - 1) == 0 => Some(*kernel),
            _ => None,
        }
    }

    /// Sets `right` to `left op right`. Both are staged.
    pub(crate) fn apply(&self, left: &Buffer, right: &Buffer) {
        match self {
            Self::Builtin(kernel) => kernel.apply(left, right, right),
            Self::User(_) if right.is_empty() => {}
            Self::User(op) => op.apply(left, right),
        }
    }

    /// Sets `left` to `left op right`. Both are staged.
    #[inline]
    pub(crate) fn extend(&self, left: &Buffer, right: &Buffer) {
        match self {
            Self::Builtin(kernel) => kernel.apply(left, right, left),
            Self::User(_) => self.apply_staged(&Scratch::copy_of(right).view(), Side::Right, left, left),
        }
    }

    /// Sets `out` to the reduction of `own` and `staged`, which is the operand on `side` and may be overwritten.
    #[inline(never)]
    pub(crate) fn apply_staged(&self, staged: &Buffer, side: Side, own: &Buffer, out: &Buffer) {
        match side {
            Side::Left => {
                out.write(0, own);
                self.apply(staged, out);
            }
            Side::Right => {
                self.apply(own, staged);
                out.write(0, staged);
            }
        }
    }

    /// `MPI_Reduce_local`: sets `right` to `left op right`, whatever their layout.
    pub fn reduce_local(&self, left: &Buffer, right: &Buffer) -> Result<()> {
        if matches!(self, Self::Builtin(_)) || left.contiguous().and(right.contiguous()).is_some() {
            self.apply(left, right);
        } else {
            let [packed_left, packed_right] = [left, right].map(Scratch::copy_of);
            self.apply(&packed_left.view(), &packed_right.view());
            right.write(0, &packed_right.view());
        }
        Ok(left.confirm().and(right.confirm())?)
    }

    /// Whether `operand` is best used where it is.
    #[inline(always)]
    fn suits(&self, operand: &Buffer) -> bool {
        operand.contiguous().is_some() || matches!(self, Self::Builtin(kernel) if kernel.runs_beside(&operand.clone()))
    }
}

/// A reduction's operands as views without gaps. They are copies on the host where the user's data has gaps, or is on a
/// device that won't do the reduction.
pub(super) struct Operands {
    pub input: Buffer,
    pub output: Buffer,
}

impl Operands {
    #[inline(always)]
    pub fn stage(team: &mut Team<'_>, input: &Buffer, output: &Buffer, reducer: &Reducer) -> Self {
        Self {
            input: if reducer.suits(input) { input.clone() } else { team.copy_of(input) },
            output: if reducer.suits(output) { output.clone() } else { team.scratch(output.len()) },
        }
    }

    /// Leaves the result in the `output` that was staged. Parts of it may still be on their way.
    #[inline(always)]
    pub fn unstage(&self, team: &mut Team<'_>, output: &Buffer) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            if output.contiguous().is_none() {
                team.settle().await;
                output.write(0, &self.output);
            }
        }
    }
}
