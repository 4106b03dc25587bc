//! The predefined reductions (MPI 5.0, section 6.9.2), over packed values at any alignment.

use std::mem::ManuallyDrop;
use std::num::Wrapping;
use std::ops::{self, Add, Mul, Sub};
use std::sync::atomic::{Ordering, compiler_fence};

use half::{bf16, f16};
use multiversion::multiversion;

use crate::wide_float::{LongDouble, Quad};
use crate::{Buffer, Form, Number, Predefined, device};

/// Values that are not side by side on the host are reduced in packed copies of about this size. A copy from a device
/// has a longer start to make up for.
const STAGE: usize = 16 << 10;
const DEVICE_STAGE: usize = 512 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Op {
    Sum,
    Product,
    Min,
    Max,
    LogicalAnd,
    LogicalOr,
    LogicalXor,
    BitAnd,
    BitOr,
    BitXor,
    MinLocation,
    MaxLocation,
}

impl Op {
    /// In the order of the discriminants.
    pub const ALL: [Self; 12] = {
        use Op::*;
        [Sum, Product, Min, Max, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr, BitXor, MinLocation, MaxLocation]
    };
}

/// One operation on one type.
#[derive(Clone, Copy, Debug)]
pub struct Kernel(&'static Routine);

#[derive(Debug)]
struct Routine {
    width: usize,
    code: u8,
    op: Op,
    number: Number,
    run: unsafe fn(left: *const u8, right: *const u8, out: *mut u8, bytes: usize),
}

impl Routine {
    const fn of<T: Copy, R: Rule<T>>(number: Number) -> Self {
        let values = (number.is_real() as u8) << 3 | size_of::<T>().trailing_zeros() as u8;
        Self { width: size_of::<T>(), code: values << 4 | (R::OP as u8 + 1), op: R::OP, number, run: run::<T, R> }
    }
}

/// Expands to a `match` that makes a kernel of `$rule` for each listed number and `None` for the rest.
macro_rules! kernels {
    ($rule:ident, $number:expr, $($($variant:ident)|+ => $type:ty),+) => {
        match $number {
            $($(Number::$variant)|+ => Some(Kernel(&const { Routine::of::<$type, $rule>([$(Number::$variant),+][0]) })),)+
            #[allow(unreachable_patterns, reason = "some lists are complete")]
            _ => None,
        }
    };
}

/// For operations that give the same bits on signed and unsigned values.
macro_rules! by_width {
    ($rule:ident, $number:expr) => {
        kernels!($rule, $number, I8 | U8 => Wrapping<u8>, I16 | U16 => Wrapping<u16>, I32 | U32 => Wrapping<u32>,
            I64 | U64 => Wrapping<u64>, I128 => Wrapping<u128>)
    };
}

macro_rules! by_float {
    ($rule:ident, $number:expr, $of:ident) => {
        kernels!($rule, $number, F16 => $of<f16>, BF16 => $of<bf16>, F32 => $of<f32>, F64 => $of<f64>,
            F128 => $of<Quad>, LongDouble => $of<LongDouble>)
    };
}

macro_rules! by_order {
    ($rule:ident, $number:expr, $of:ident) => {
        kernels!($rule, $number, I8 => $of<i8>, I16 => $of<i16>, I32 => $of<i32>, I64 => $of<i64>, I128 => $of<i128>,
            U8 => $of<u8>, U16 => $of<u16>, U32 => $of<u32>, U64 => $of<u64>)
        .or_else(|| by_float!($rule, $number, $of))
    };
}

macro_rules! by_location {
    ($rule:ident, $value:expr, $index:expr) => {
        match ($value, $index) {
            (value, Number::I32) => by_order!($rule, value, WithInt),
            (value, index) if value == index => {
                kernels!($rule, value, F32 => Located<f32, f32>, F64 => Located<f64, f64>)
            }
            _ => None,
        }
    };
}

type Plain<T> = T;
type WithInt<T> = Located<T, i32>;

impl Kernel {
    /// The kernel for `op` on `name`, if the operation applies to that type.
    #[inline]
    pub fn select(op: Op, name: Predefined) -> Option<Self> {
        let bits = name.number();
        match (op, name.form()) {
            (Op::Sum, Form::Integer(n)) => by_width!(Sum, n),
            (Op::Sum, Form::Real(n) | Form::Complex(n)) => by_float!(Sum, n, Plain),
            (Op::Product, Form::Integer(n)) => by_width!(Product, n),
            (Op::Product, Form::Real(n)) => by_float!(Product, n, Plain),
            (Op::Product, Form::Complex(n)) => by_float!(Product, n, Complex),
            (Op::Min, Form::Integer(n) | Form::Real(n)) => by_order!(Min, n, Plain),
            (Op::Max, Form::Integer(n) | Form::Real(n)) => by_order!(Max, n, Plain),
            (Op::LogicalAnd, Form::Integer(n) | Form::Logical(n)) => by_width!(LogicalAnd, n),
            (Op::LogicalOr, Form::Integer(n) | Form::Logical(n)) => by_width!(LogicalOr, n),
            (Op::LogicalXor, Form::Integer(n) | Form::Logical(n)) => by_width!(LogicalXor, n),
            (Op::BitAnd, Form::Integer(_) | Form::Byte) => by_width!(BitAnd, bits),
            (Op::BitOr, Form::Integer(_) | Form::Byte) => by_width!(BitOr, bits),
            (Op::BitXor, Form::Integer(_) | Form::Byte) => by_width!(BitXor, bits),
            (Op::MinLocation, Form::Pair(_, index)) => by_location!(MinLocation, bits, index.number()),
            (Op::MaxLocation, Form::Pair(_, index)) => by_location!(MaxLocation, bits, index.number()),
            _ => None,
        }
    }

    pub(crate) fn op(self) -> Op {
        self.0.op
    }

    /// What a value is, unless it has several parts.
    pub(crate) fn number(self) -> Option<Number> {
        Some(self.0.number).filter(|number| number.size() == self.width())
    }

    /// Tells kernels apart between processes. From the low bits up: 4 for the operation, counting from 1; 3 for the
    /// logarithm of a value's bytes; and 1 for whether it is real.
    #[inline(always)]
    pub fn code(self) -> u8 {
        self.0.code
    }

    /// The packed bytes in one value. Operands hold a whole number of them.
    #[inline(always)]
    pub fn width(self) -> usize {
        self.0.width
    }

    /// Sets `out` to `left op right`. All three are equally long; `out` may be either operand.
    #[inline(always)]
    pub fn apply(self, left: &Buffer, right: &Buffer, out: &Buffer) {
        let address = |buffer: &Buffer| buffer.contiguous().filter(|_| buffer.len() == out.len());
        let (Some(left), Some(right), Some(to)) = (address(left), address(right), address(out)) else {
            return self.apply_indirectly(left.lend(), right.lend(), out.lend());
        };
        // SAFETY: each of the three has that many bytes.
        unsafe { (self.0.run)(left, right, to, out.len()) }
    }

    #[inline(never)]
    fn apply_indirectly(self, left: ManuallyDrop<Buffer>, right: ManuallyDrop<Buffer>, out: ManuallyDrop<Buffer>) {
        assert!(left.len() == out.len() && right.len() == out.len(), "the operands of a reduction are equally long");
        let is_on_device = [&left, &right, &out].iter().any(|buffer| buffer.is_on_device());
        if out.is_empty() || is_on_device && device::reduce(self, [&left, &right], &out) {
            return;
        }
        let step = if is_on_device { DEVICE_STAGE } else { STAGE }.next_multiple_of(self.width()).min(out.len());
        Buffer::with_stage(2 * step, |stages| {
            for at in (0..out.len()).step_by(step) {
                let [values, operands] = [0, step].map(|start| stages.slice(start, step.min(out.len() - at)));
                left.read(at, &values);
                right.read(at, &operands);
                self.apply(&values, &operands, &values);
                out.write(at, &values);
            }
        });
    }

    /// `left op right`, for values that are in no buffer.
    #[inline(always)]
    pub fn combine<const N: usize>(self, mut left: [u8; N], right: [u8; N]) -> [u8; N] {
        let out = left.as_mut_ptr();
        // SAFETY: both have that many bytes.
        unsafe { (self.0.run)(out, right.as_ptr(), out, N) };
        left
    }
}

/// Values are combined in blocks, each read whole before any of it is written. The compiler vectorises that even
/// though `out` may alias an operand.
const BLOCK: usize = 32;

unsafe fn run<T: Copy, R: Rule<T>>(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    let count = bytes / size_of::<T>();
    // SAFETY: each array has `count` values.
    unsafe {
        if count < BLOCK || size_of::<T>() > 8 {
            one_by_one::<T, R>(left.cast(), right.cast(), out.cast(), 0..count);
        } else {
            in_blocks::<T, R>(left.cast(), right.cast(), out.cast(), count);
        }
    }
}

#[inline(always)]
unsafe fn one_by_one<T: Copy, R: Rule<T>>(left: *const T, right: *const T, out: *mut T, range: std::ops::Range<usize>) {
    for i in range {
        // SAFETY: the caller's arrays cover the range.
        unsafe { out.add(i).write_unaligned(R::combine(left.add(i).read_unaligned(), right.add(i).read_unaligned())) }
    }
}

/// NEON is part of every AArch64, so only x86-64 needs a choice at run time.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
unsafe fn in_blocks<T: Copy, R: Rule<T>>(left: *const T, right: *const T, out: *mut T, count: usize) {
    let whole = count - count % BLOCK;
    // SAFETY: the caller's arrays have `count` values.
    unsafe {
        for at in (0..whole).step_by(BLOCK) {
            let mut block = left.add(at).cast::<[T; BLOCK]>().read_unaligned();
            for (a, b) in block.iter_mut().zip(right.add(at).cast::<[T; BLOCK]>().read_unaligned()) {
                *a = R::combine(*a, b);
            }
            out.add(at).cast::<[T; BLOCK]>().write_unaligned(block);
            // Otherwise the compiler also vectorises across blocks, with gathers that are ten times slower.
            compiler_fence(Ordering::SeqCst);
        }
        one_by_one::<T, R>(left, right, out, whole..count);
    }
}

trait Rule<T> {
    const OP: Op;

    fn combine(left: T, right: T) -> T;
}

macro_rules! rules {
    ($($name:ident for $type:ty where [$($bounds:tt)*] |$a:ident, $b:ident| $result:expr;)*) => {$(
        struct $name;
        impl<$($bounds)*> Rule<$type> for $name {
            const OP: Op = Op::$name;

            #[inline(always)]
            fn combine($a: $type, $b: $type) -> $type {
                $result
            }
        }
    )*};
}

rules! {
    Sum for T where [T: Add<Output = T>] |a, b| a + b;
    Product for T where [T: Mul<Output = T>] |a, b| a * b;
    Min for T where [T: PartialOrd] |a, b| if a < b { a } else { b };
    Max for T where [T: PartialOrd] |a, b| if a > b { a } else { b };
    BitAnd for T where [T: ops::BitAnd<Output = T>] |a, b| a & b;
    BitOr for T where [T: ops::BitOr<Output = T>] |a, b| a | b;
    BitXor for T where [T: ops::BitXor<Output = T>] |a, b| a ^ b;
    LogicalAnd for Wrapping<T> where [T: From<bool> + Eq] |a, b| Wrapping((truth(a) & truth(b)).into());
    LogicalOr for Wrapping<T> where [T: From<bool> + Eq] |a, b| Wrapping((truth(a) | truth(b)).into());
    LogicalXor for Wrapping<T> where [T: From<bool> + Eq] |a, b| Wrapping((truth(a) ^ truth(b)).into());
    MinLocation for Located<V, I> where [V: Copy + PartialOrd, I: Copy + PartialOrd] |a, b| a.best(b, V::lt);
    MaxLocation for Located<V, I> where [V: Copy + PartialOrd, I: Copy + PartialOrd] |a, b| a.best(b, V::gt);
}

#[inline(always)]
fn truth<T: From<bool> + Eq>(value: Wrapping<T>) -> bool {
    value.0 != T::from(false)
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Complex<T>(T, T);

impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Mul for Complex<T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(self.0 * other.0 - self.1 * other.1, self.0 * other.1 + self.1 * other.0)
    }
}

/// A value and its index, as they lie in a packed stream.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Located<V, I>(V, I);

impl<V: Copy + PartialOrd, I: Copy + PartialOrd> Located<V, I> {
    /// Of equal values, the one with the lower index wins.
    #[inline(always)]
    fn best(self, other: Self, beats: fn(&V, &V) -> bool) -> Self {
        let (Self(a, i), Self(b, j)) = (self, other);
        if beats(&a, &b) || (a == b && i < j) { self } else { other }
    }
}
