//! Arguments that point at numbers, handles, text and statuses.

use std::ffi::{CStr, c_char, c_void};

use tutti_datatype::{Buffer, Datatype, Predefined};
use tutti_engine::Status;

use super::Named;
use super::sections::Place;
use crate::abi::CStatus;
use crate::c;
use crate::error::{Error, Result};
use crate::handles::Handle;

#[cold]
pub(super) fn null(name: &str) -> Error {
    Error::invalid(c::ERR_ARG, name, "NULL", "a valid address")
}

/// What can be stored through a pointer argument.
pub trait Value: Copy {
    fn wide(self) -> i64;

    /// A number that an `int` can't hold becomes `MPI_UNDEFINED`, as the standard asks.
    #[inline(always)]
    fn narrow(self) -> i32 {
        i32::try_from(self.wide()).unwrap_or(c::UNDEFINED as i32)
    }
}

macro_rules! integer_values {
    ($($type:ty)*) => {$(
        impl Value for $type {
            #[inline(always)]
            fn wide(self) -> i64 {
                self as i64
            }
        }
    )*};
}

integer_values!(bool i32 u32 i64 u64 isize usize);

impl Value for Option<usize> {
    fn wide(self) -> i64 {
        self.map_or(c::UNDEFINED, Value::wide)
    }
}

impl Value for Handle {
    #[inline(always)]
    fn wide(self) -> i64 {
        self.to_c() as i64
    }

    #[inline(always)]
    fn narrow(self) -> i32 {
        self.0 as i32
    }
}

/// A pointer to one integer, handle or address, of 4 or 8 bytes. If it is null, it reads as 0 and ignores writes.
#[derive(Clone, Copy)]
pub struct Out {
    pub name: &'static str,
    place: *mut u8,
    is_wide: bool,
}

// SAFETY: the standard has the program keep such a place until the operation that it is for has completed.
unsafe impl Send for Out {}

impl Out {
    pub const IGNORED: Self = Self { name: "", place: std::ptr::null_mut(), is_wide: false };

    pub fn is_ignored(self) -> bool {
        self.place.is_null()
    }

    #[inline(always)]
    pub unsafe fn new<T>(name: &'static str, place: *mut T) -> Self {
        Self { name, place: place.cast(), is_wide: size_of::<T>() == 8 }
    }

    #[inline(always)]
    pub fn required(self) -> Result<Self> {
        if self.place.is_null() { Err(null(self.name)) } else { Ok(self) }
    }

    #[inline(always)]
    pub fn get(self) -> i64 {
        if self.place.is_null() { 0 } else { self.load() }
    }

    #[inline(always)]
    fn load(self) -> i64 {
        // SAFETY: the caller's pointer, which is not null.
        unsafe {
            if self.is_wide {
                self.place.cast::<i64>().read_unaligned()
            } else {
                self.place.cast::<i32>().read().into()
            }
        }
    }

    #[inline(always)]
    pub fn handle(self) -> Handle {
        self.as_handle(self.get())
    }

    #[inline(always)]
    fn as_handle(self, value: i64) -> Handle {
        if self.is_wide { Handle::from_c(value as u64) } else { Handle((value as u32).into()) }
    }

    #[inline(always)]
    pub fn named(self) -> Named<Handle> {
        Named(self.name, self.handle())
    }

    #[inline(always)]
    pub fn set(self, value: impl Value) {
        if !self.place.is_null() {
            self.store(value);
        }
    }

    #[inline(always)]
    fn store(self, value: impl Value) {
        // SAFETY: the caller's pointer, which is not null.
        unsafe {
            if self.is_wide {
                self.place.cast::<i64>().write_unaligned(value.wide())
            } else {
                self.place.cast::<i32>().write(value.narrow())
            }
        }
    }

    /// As [`Self::set`], as the last step of a call.
    #[inline(always)]
    pub fn answer(self, value: impl Value) -> Result<()> {
        self.set(value);
        Ok(())
    }

    /// This one value as an array.
    #[inline(always)]
    pub fn as_array(self) -> Array {
        Array { first: self, len: usize::from(!self.place.is_null()) }
    }
}

/// An array whose length the function works out.
#[derive(Clone, Copy)]
pub struct Unsized(Out);

impl Unsized {
    #[inline(always)]
    pub unsafe fn new<T>(name: &'static str, first: *mut T) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Out::new(name, first) })
    }

    pub fn address(self) -> usize {
        self.0.place as usize
    }

    /// `len` is what the standard says that the array holds.
    #[inline(always)]
    pub fn take(self, len: usize) -> Result<Array> {
        // Some of MPI's special addresses stand for empty arrays, and none is real memory.
        if len > 0 && self.address() < 4096 { Err(null(self.0.name)) } else { Ok(Array { first: self.0, len }) }
    }
}

#[derive(Clone, Copy)]
pub struct Array {
    first: Out,
    len: usize,
}

impl Array {
    /// Runs `look` on an array of one handle.
    pub fn of_handle<T>(Named(name, handle): Named<Handle>, look: impl FnOnce(Self) -> T) -> T {
        let mut handle = handle.to_c();
        // SAFETY: the array is used only while `handle` lives.
        look(unsafe { Out::new(name, &raw mut handle) }.as_array())
    }

    pub fn name(self) -> &'static str {
        self.first.name
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    fn at(self, index: usize) -> Out {
        assert!(index < self.len);
        Out { place: self.first.place.wrapping_add(index << if self.first.is_wide { 3 } else { 2 }), ..self.first }
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> i64 {
        self.at(index).load()
    }

    #[inline(always)]
    pub fn handle(self, index: usize) -> Named<Handle> {
        Named(self.name(), self.first.as_handle(self.get(index)))
    }

    #[inline(always)]
    pub fn set(self, index: usize, value: impl Value) {
        self.at(index).store(value);
    }

    pub fn iter(self) -> impl Iterator<Item = i64> + Clone {
        (0..self.len).map(move |index| self.get(index))
    }

    /// An entry that must not be negative, or the error is of `class`.
    #[inline(always)]
    pub fn natural(self, index: usize, class: i64) -> Result<usize> {
        usize::try_from(self.get(index)).map_err(|_| self.invalid(class, index, "at least 0"))
    }

    pub fn naturals(self, class: i64) -> Result<Vec<usize>> {
        (0..self.len).map(|index| self.natural(index, class)).collect()
    }

    #[cold]
    pub fn invalid(self, class: i64, index: usize, expected: &str) -> Error {
        Error::invalid(class, format_args!("{}[{index}]", self.name()), self.get(index), expected)
    }

    /// Stores as many of `values` as fit.
    pub fn fill<V: Value>(self, values: impl IntoIterator<Item = V>) {
        values.into_iter().take(self.len).enumerate().for_each(|(index, value)| self.set(index, value));
    }

    /// As [`Self::fill`], but all must fit.
    pub fn fill_all<V: Value>(self, values: impl ExactSizeIterator<Item = V>) -> Result<()> {
        if values.len() > self.len {
            let length = format_args!("the length given for {}", self.first.name);
            return Err(Error::invalid(c::ERR_ARG, length, self.len, format_args!("at least {}", values.len())));
        }
        self.fill(values);
        Ok(())
    }
}

/// Room for a C string.
#[derive(Clone, Copy)]
pub struct TextOut(Named<*mut u8>);

impl TextOut {
    pub unsafe fn new(name: &'static str, room: *mut c_void) -> Self {
        Self(Named(name, room.cast()))
    }

    pub fn required(self) -> Result<Self> {
        if self.0.1.is_null() { Err(null(self.0.0)) } else { Ok(self) }
    }

    /// Stores what fits in `room` bytes, the terminator included, and returns the length stored.
    pub fn set(self, text: impl AsRef<[u8]>, room: i64) -> usize {
        let (text, Self(Named(_, place))) = (text.as_ref(), self);
        if place.is_null() || room <= 0 {
            return 0;
        }
        let len = text.len().min(room as usize - 1);
        // SAFETY: the standard gives the caller's room as at least `room`.
        unsafe {
            place.copy_from_nonoverlapping(text.as_ptr(), len);
            place.add(len).write(0);
        }
        len
    }

    /// The convention of MPI 4.0: `length` gives the room, and is set to what the whole text needs.
    pub fn set_sized(self, text: impl AsRef<[u8]>, length: Out) {
        self.set(&text, length.get());
        length.set(text.as_ref().len() + 1);
    }
}

/// A `void *` whose meaning the function knows.
#[derive(Clone, Copy)]
pub struct Address(pub(super) Named<*mut c_void>);

impl Address {
    #[inline(always)]
    pub unsafe fn new(pointer: Named<*mut c_void>) -> Self {
        Self(pointer)
    }

    #[inline(always)]
    pub fn value(self) -> usize {
        self.0.1 as usize
    }

    /// `len` is what the standard says that the memory holds.
    pub fn bytes(self, len: usize) -> Result<Buffer> {
        if self.0.1.is_null() && len > 0 {
            return Err(null(self.0.0));
        }
        if let Some(place) = Place::at(self.value()) {
            return place.items(self.0.0, len, Datatype::predefined(Predefined::Byte));
        }
        // SAFETY: the caller's pointer.
        Ok(unsafe { Buffer::from_items(self.0.1.cast(), len, Datatype::predefined(Predefined::Byte)) }?)
    }

    pub fn string(self) -> Result<Vec<u8>> {
        // SAFETY: the caller's string.
        unsafe { super::check::string(self.0) }.map(Vec::from)
    }

    /// An entry of an array of pointers, where null stands for an array of nulls.
    pub fn element(self, index: usize) -> Self {
        let Named(name, list) = self.0;
        // SAFETY: the caller's array, which the standard says has that entry.
        Self(Named(name, if list.is_null() { list } else { unsafe { list.cast::<*mut c_void>().add(index).read() } }))
    }

    /// The strings of an `argv`, where null stands for none.
    pub fn strings(self, count: usize) -> Vec<Vec<u8>> {
        let list = self.0.1.cast::<*const c_char>();
        // SAFETY: the caller's array of that many strings.
        let string =
            |index| unsafe { list.add(index).read().as_ref().map(|text| CStr::from_ptr(text).to_bytes().to_vec()) };
        (0..if list.is_null() { 0 } else { count }).map_while(string).collect()
    }

    /// Frees what [`super::allocate`] returned.
    pub fn free(self) {
        // SAFETY: the standard asks that of the argument.
        unsafe { libc::free(self.0.1) }
    }
}

/// A status or an array of them, which the program may have chosen to ignore.
#[derive(Clone, Copy)]
pub struct StatusOut(*mut CStatus);

impl StatusOut {
    #[inline(always)]
    pub unsafe fn new(Named(name, first): Named<*mut CStatus>) -> Result<Self> {
        match first as usize {
            address if address == c::STATUS_IGNORE => Ok(Self(std::ptr::null_mut())),
            0 => Err(Error::invalid(c::ERR_ARG, name, "NULL", "a valid address or MPI_STATUS_IGNORE")),
            _ => Ok(Self(first)),
        }
    }

    /// An empty array may be null, as `malloc` may make it.
    #[inline(always)]
    pub unsafe fn several(first: Named<*mut CStatus>, count: i32) -> Result<Self> {
        // SAFETY: the caller's promise.
        if count == 0 { Ok(Self(std::ptr::null_mut())) } else { unsafe { Self::new(first) } }
    }

    /// Runs `change` on the status at `index`, which the standard says exists, unless statuses are ignored.
    #[inline(always)]
    pub fn update(self, index: usize, change: impl FnOnce(&mut CStatus)) {
        if !self.0.is_null() {
            // SAFETY: the caller's array.
            change(unsafe { &mut *self.0.add(index) });
        }
    }

    /// Sets all but the error field, which only some calls may touch.
    #[inline(always)]
    pub fn set(self, index: usize, status: Status) {
        self.update(index, |out| out.set(status));
    }

    /// The status of a request that is null or inactive.
    #[inline(always)]
    pub fn set_empty(self, index: usize) {
        self.set(index, Status::EMPTY);
        self.update(index, |out| out.error = 0);
    }
}

impl CStatus {
    #[inline(always)]
    pub fn set(&mut self, status: Status) {
        (self.source, self.tag) = (status.source as i32, status.tag as i32);
        if status.tag == Status::ANY {
            self.source = if status.source == Status::NOBODY { c::PROC_NULL } else { c::ANY_SOURCE } as i32;
            self.tag = c::ANY_TAG as i32;
        }
        self.set_private(status.bytes, status.cancelled);
    }
}
