//! Reductions.

use std::marker::PhantomData;
use std::sync::Arc;

use tutti_datatype::{self as datatype, Buffer, Kernel};
use tutti_engine::coll::{Reducer, UserOp};

use crate::data::{combine, packed_size};
use crate::runtime::Runtime;
use crate::{Data, Integer, Number};

/// A way to reduce values of `T`: a [`Builtin`] one such as [`Sum`], or any associative `Fn(T, T) -> T`.
///
/// A closure is given the lower ranks' value first, and need not commute. It may run on any thread that makes progress, and
/// if it panics, the job ends.
///
/// ```
/// tutti_mpi::test(3, |world| {
///     let own = ((world.rank() as f64 - 1.2).abs(), world.rank());
///     let nearest = world.all_reduce_one(own, |a: (f64, usize), b: (f64, usize)| if b.0 < a.0 { b } else { a })?;
///     assert_eq!(nearest.1, 1);
///     Ok(())
/// });
/// ```
///
/// A built-in operation applies only to the types that it is defined for:
///
/// ```compile_fail,E0277
/// fn parity(world: &tutti_mpi::Comm) -> tutti_mpi::Result<f64> {
///     world.all_reduce_one(1.5, tutti_mpi::BitXor)
/// }
/// ```
///
/// A closure may borrow for as long as the call's buffers may, and so not at all in a request that can be forgotten:
///
/// ```compile_fail,E0373
/// fn escape(world: &tutti_mpi::Comm, modulus: u64) {
///     std::mem::forget(world.start().all_reduce_in_place([1], |a: u64, b: u64| (a + b) % modulus));
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't reduce values of `{T}`",
    note = "the built-in operations are for numbers; otherwise give a closure `|a: {T}, b: {T}| -> {T}`"
)]
pub trait Op<T: Data> {
    /// As with [`crate::data::lend`], the engine must drop the result before anything that `self` borrows has gone.
    /// Nothing outside this crate can name or get a `Runtime`, so nothing there can implement or call this.
    #[doc(hidden)]
    fn lend(self, runtime: &'static Runtime) -> Reducer;
}

/// An operation that every rank knows, so that it can be applied in a [`Window`](crate::Window) too. Integers wrap.
pub trait Builtin<T: Number>: Op<T> {
    #[doc(hidden)]
    const OP: datatype::Op;
}

#[inline(always)]
pub(crate) fn kernel<T: Number, O: Builtin<T>>() -> Kernel {
    Kernel::select(O::OP, T::NAME).expect("the trait's bounds admit only what there is a kernel for")
}

macro_rules! builtins {
    ($($(#[$doc:meta])* $name:ident for $values:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl<T: $values> Builtin<T> for $name {
            const OP: datatype::Op = datatype::Op::$name;
        }

        impl<T: $values> Op<T> for $name {
            #[inline(always)]
            fn lend(self, _: &'static Runtime) -> Reducer {
                Reducer::Builtin(kernel::<T, Self>())
            }
        }
    )*};
}

builtins! {
    /// `MPI_SUM`.
    Sum for Number,
    /// `MPI_PROD`.
    Product for Number,
    /// `MPI_MIN`.
    Min for Number,
    /// `MPI_MAX`.
    Max for Number,
    /// `MPI_BAND`.
    BitAnd for Integer,
    /// `MPI_BOR`.
    BitOr for Integer,
    /// `MPI_BXOR`.
    BitXor for Integer,
}

/// A closure whose operands may come in either order, which allows quicker algorithms for long slices and across hosts.
#[derive(Clone, Copy, Debug)]
pub struct Commutative<F>(pub F);

impl<T: Data, F: Fn(T, T) -> T + Send + Sync> Op<T> for F {
    fn lend(self, runtime: &'static Runtime) -> Reducer {
        Closure { rule: self, commutes: false, runtime, of: PhantomData }.lend()
    }
}

impl<T: Data, F: Fn(T, T) -> T + Send + Sync> Op<T> for Commutative<F> {
    fn lend(self, runtime: &'static Runtime) -> Reducer {
        Closure { rule: self.0, commutes: true, runtime, of: PhantomData }.lend()
    }
}

struct Closure<T, F> {
    rule: F,
    commutes: bool,
    runtime: &'static Runtime,
    of: PhantomData<T>,
}

impl<T: Data, F: Fn(T, T) -> T + Send + Sync> Closure<T, F> {
    fn lend(self) -> Reducer {
        // SAFETY: only the lifetime changes. The engine drops a call's reducer before the call returns or its request
        // completes, and the borrow lasts until then, as that of the call's buffers does.
        Reducer::User(unsafe { std::mem::transmute::<Arc<dyn UserOp + '_>, Arc<dyn UserOp>>(Arc::new(self)) })
    }
}

impl<T: Data, F: Fn(T, T) -> T + Send + Sync> UserOp for Closure<T, F> {
    fn unit(&self) -> usize {
        packed_size::<T>()
    }

    fn commutes(&self) -> bool {
        self.commutes
    }

    /// Going on after a panic would give the other ranks a wrong result.
    fn apply(&self, left: &Buffer, right: &Buffer) {
        self.runtime.must_not_panic(" in a reduction", || combine(left, right, &self.rule));
    }
}
