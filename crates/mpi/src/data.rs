//! The types that can be sent, and the engine's views of their slices.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::mem::offset_of;
use std::sync::Arc;

use parking_lot::RwLock;
use tutti_datatype::{Buffer, Datatype, Predefined};

/// A type whose values can travel: a number, an array, a pair, or a struct that has `#[derive(Data)]`.
///
/// A struct's fields travel in the order in which they are declared, and its padding doesn't travel at all. So it matches a
/// datatype that C builds with `MPI_Type_create_struct` from the same fields.
///
/// ```
/// #[derive(Clone, Copy, tutti_mpi::Data)]
/// struct Particle {
///     kind: u8,
///     position: [f64; 3],
/// }
/// ```
///
/// A peer may send any bits, so `bool`, `char`, enums and references can't be received:
///
/// ```compile_fail,E0277
/// #[derive(Clone, Copy, tutti_mpi::Data)]
/// struct Particle {
///     is_alive: bool,
/// }
/// ```
///
/// ```compile_fail
/// #[derive(Clone, Copy, tutti_mpi::Data)]
/// enum Spin {
///     Up,
/// }
/// ```
///
/// # Safety
///
/// Use the derive. `LAYOUT` must name only bytes that are no padding, and a value must be valid if those have any bits and
/// the others are zero.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be sent or received",
    note = "use numbers, arrays, pairs and structs with `#[derive(Data)]`; a peer may send any bits, so not `bool` or `char`"
)]
pub unsafe trait Data: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const LAYOUT: Layout;
}

/// A primitive number, which the built-in reductions apply to.
pub trait Number: Data + sealed::Named {}

/// A primitive integer.
pub trait Integer: Number {}

pub(crate) mod sealed {
    pub trait Named {
        const NAME: tutti_datatype::Predefined;
    }
}

#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Layout {
    extent: usize,
    packed: usize,
    /// Whether a value is its own packed form: it has no padding, and its fields are in order.
    is_dense: bool,
    fields: &'static [Field],
}

/// `count` values side by side.
#[doc(hidden)]
pub struct Field {
    offset: usize,
    count: usize,
    of: Layout,
}

impl Field {
    pub const fn of<T: Data>(offset: usize, count: usize) -> Self {
        Self { offset, count, of: T::LAYOUT }
    }
}

impl Layout {
    pub const fn of_fields<T>(fields: &'static [Field]) -> Self {
        let (mut packed, mut is_dense, mut rest) = (0, true, fields);
        while let [field, later @ ..] = rest {
            is_dense &= field.of.is_dense && field.offset == packed;
            (packed, rest) = (packed + field.count * field.of.packed, later);
        }
        Self { extent: size_of::<T>(), packed, is_dense: is_dense && packed == size_of::<T>(), fields }
    }

    /// The engine sees only packed bytes, so what has no gaps is simply that many.
    fn datatype(&self) -> tutti_datatype::Result<Arc<Datatype>> {
        if self.is_dense {
            return Datatype::contiguous(self.packed, Datatype::predefined(Predefined::Byte));
        }
        let types = self.fields.iter().map(|field| field.of.datatype()).collect::<Result<Vec<_>, _>>()?;
        let blocks = self.fields.iter().zip(&types).map(|(field, of)| (field.count, field.offset as isize, of));
        Datatype::resized(0, self.extent as isize, &Datatype::structure(blocks)?)
    }
}

macro_rules! numbers {
    ($($type:ident $name:ident $($integer:ident)?,)*) => {$(
        // SAFETY: any bits are a number.
        unsafe impl Data for $type {
            const LAYOUT: Layout =
                Layout { extent: size_of::<Self>(), packed: size_of::<Self>(), is_dense: true, fields: &[] };
        }
        impl sealed::Named for $type {
            const NAME: Predefined = Predefined::$name;
        }
        impl Number for $type {}
        $(impl $integer for $type {})?
    )*};
}

numbers! {
    i8 Int8 Integer, i16 Int16 Integer, i32 Int32 Integer, i64 Int64 Integer, isize Int64 Integer,
    u8 Uint8 Integer, u16 Uint16 Integer, u32 Uint32 Integer, u64 Uint64 Integer, usize Uint64 Integer,
    f32 Float, f64 Double,
}

// SAFETY: it is nothing but its elements.
unsafe impl<T: Data, const N: usize> Data for [T; N] {
    const LAYOUT: Layout = Layout::of_fields::<Self>(const { &[Field::of::<T>(0, N)] });
}

// SAFETY: it is nothing but its two fields, and padding.
unsafe impl<A: Data, B: Data> Data for (A, B) {
    const LAYOUT: Layout = Layout::of_fields::<Self>(
        const { &[Field::of::<A>(offset_of!(Self, 0), 1), Field::of::<B>(offset_of!(Self, 1), 1)] },
    );
}

/// The bytes that one `T` takes in a message or a file.
#[inline(always)]
pub(crate) const fn packed_size<T: Data>() -> usize {
    const { assert!(T::LAYOUT.packed > 0, "a type with no data can't be counted; use an empty slice of u8") };
    T::LAYOUT.packed
}

/// Nothing, if a slice of `T` is its own packed form.
#[inline(always)]
pub(crate) fn datatype_of<T: Data>() -> Option<&'static Datatype> {
    fn look_up(id: TypeId, layout: Layout) -> &'static Datatype {
        static KNOWN: RwLock<BTreeMap<TypeId, &'static Datatype>> = RwLock::new(BTreeMap::new());
        let known = KNOWN.read().get(&id).copied();
        known.unwrap_or_else(|| {
            let datatype = layout.datatype().expect("a Rust type fits in memory");
            datatype.commit();
            *KNOWN.write().entry(id).or_insert(Box::leak(Box::new(datatype)))
        })
    }
    (!T::LAYOUT.is_dense).then(|| look_up(TypeId::of::<T>(), T::LAYOUT))
}

#[inline(always)]
pub(crate) fn zeroed<T: Data>() -> T {
    // SAFETY: `Data` promises that it is valid.
    unsafe { std::mem::zeroed() }
}

/// A view for the engine to read. Here and below the borrow is lost, so the engine must have finished with the view when
/// it ends. A blocking call has as it returns, and [`crate::request`] and [`crate::window`] see to the others.
#[inline(always)]
pub(crate) fn lend<T: Data>(items: &[T]) -> Buffer {
    // SAFETY: as described above.
    unsafe { view(items.as_ptr().cast_mut(), items.len()) }
}

#[inline(always)]
pub(crate) fn lend_mut<T: Data>(items: &mut [T]) -> Buffer {
    // SAFETY: as described above, and whatever bits it writes are valid.
    unsafe { view(items.as_mut_ptr(), items.len()) }
}

#[inline(always)]
unsafe fn view<T: Data>(first: *mut T, count: usize) -> Buffer {
    // SAFETY: the caller keeps the promise of a buffer.
    let bytes = unsafe { Buffer::from_bytes(first.cast(), count * size_of::<T>()) };
    match datatype_of::<T>().filter(|_| count > 0) {
        None => bytes,
        Some(datatype) => bytes.items(0, count, datatype).expect("a datatype stays within its item"),
    }
}

/// Sets each item of `right` to what `rule` makes of that of `left` and itself. Both are packed, at any alignment.
pub(crate) fn combine<T: Data>(left: &Buffer, right: &Buffer, rule: impl Fn(T, T) -> T) {
    let count = left.len().min(right.len()) / packed_size::<T>();
    if let (true, Some(left), Some(right)) = (T::LAYOUT.is_dense, left.contiguous(), right.contiguous()) {
        for (left, right) in
            (0..count).map(|at| (left.cast::<T>().wrapping_add(at), right.cast::<T>().wrapping_add(at)))
        {
            // SAFETY: both buffers have that item, whose packed form is the item itself.
            unsafe { right.write_unaligned(rule(left.read_unaligned(), right.read_unaligned())) };
        }
        return;
    }
    let [lefts, mut rights] = [left, right].map(|packed| {
        let mut items = vec![zeroed::<T>(); count];
        packed.read(0, &lend_mut(&mut items));
        items
    });
    rights.iter_mut().zip(lefts).for_each(|(right, left)| *right = rule(left, *right));
    right.write(0, &lend(&rights));
}
