//! Strings, which Fortran pads with blanks and C ends with a zero.

use std::{ptr, slice};

use super::Reference;
use super::generated::{is_argv_null, is_argvs_null};
use crate::c;

pub struct Text(Vec<u8>);

impl Text {
    /// Blanks at the end never count, and those at the start only in names and messages.
    pub unsafe fn new(argument: Reference, len: usize, keeps_indent: bool) -> Self {
        // SAFETY: the caller's string.
        let text = if len == 0 { &[] } else { unsafe { slice::from_raw_parts(argument.cast::<u8>(), len) } };
        Self([if keeps_indent { text.trim_ascii_end() } else { text.trim_ascii() }, &[0]].concat())
    }

    pub fn pass(&mut self) -> *mut u8 {
        self.0.as_mut_ptr()
    }
}

/// Room for a string that C may set.
pub struct TextRoom {
    place: *mut u8,
    len: usize,
    /// It has no zero until C has set it.
    in_c: Vec<u8>,
}

/// No string that MPI returns is longer, in any ABI.
const LONGEST: usize = 8192;
const _: () = assert!(c::MAX_LIBRARY_VERSION_STRING as usize <= LONGEST);

impl TextRoom {
    pub unsafe fn new(argument: Reference, len: usize) -> Self {
        Self { place: argument.cast(), len, in_c: vec![b' '; LONGEST] }
    }

    pub fn pass(&mut self) -> *mut u8 {
        self.in_c.as_mut_ptr()
    }

    pub fn store(mut self) {
        let Some(end) = self.in_c.iter().position(|&byte| byte == 0) else { return };
        self.in_c.truncate(end);
        self.in_c.resize(self.len, b' ');
        // SAFETY: the caller's string, of that length.
        unsafe { self.place.copy_from_nonoverlapping(self.in_c.as_ptr(), self.len) }
    }
}

/// The room in a string, and then what it needs. Only C counts the terminator, and 0 means that there is no string.
pub struct TextLength(*mut i32, i32);

impl TextLength {
    pub unsafe fn new(argument: Reference) -> Self {
        // SAFETY: the caller's integer.
        let room = unsafe { argument.cast::<i32>().read() };
        Self(argument.cast(), room.saturating_add((room > 0).into()))
    }

    pub fn pass(&mut self) -> *mut i32 {
        &mut self.1
    }

    pub fn store(self) {
        // SAFETY: the caller's integer.
        unsafe { self.0.write(self.1 - i32::from(self.1 > 0)) }
    }
}

/// An array of pointers for C, which is null if it has none, and what they point at.
#[derive(Default)]
pub struct Texts {
    pointers: Vec<*mut u8>,
    _texts: Vec<Text>,
    _lists: Vec<Texts>,
}

impl Texts {
    fn of(mut texts: Vec<Text>) -> Self {
        let pointers = texts.iter_mut().map(Text::pass).chain([ptr::null_mut()]).collect();
        Self { pointers, _texts: texts, _lists: Vec::new() }
    }

    /// Strings of `len` characters, each `step` strings after the one before.
    unsafe fn each(first: Reference, len: usize, step: usize) -> impl Iterator<Item = Text> {
        // SAFETY: the caller takes no more than the array has.
        (0..).map(move |at| unsafe { Text::new(first.byte_add(at * step * len), len, false) })
    }

    /// Those before the first blank one.
    unsafe fn until_blank(first: Reference, len: usize, step: usize) -> Self {
        // SAFETY: the standard has the caller end the list so.
        Self::of(unsafe { Self::each(first, len, step) }.take_while(|text| text.0 != [0]).collect())
    }

    pub unsafe fn commands(count: i32, first: Reference, len: usize) -> Self {
        let count = if first.is_null() { 0 } else { count.max(0) as usize };
        // SAFETY: the caller's array of that many.
        Self::of(unsafe { Self::each(first, len, 1) }.take(count).collect())
    }

    pub unsafe fn arguments(first: Reference, len: usize) -> Self {
        if first.is_null() || is_argv_null(first) {
            Self::default()
        } else {
            // SAFETY: the caller's array.
            unsafe { Self::until_blank(first, len, 1) }
        }
    }

    /// The first dimension is that of the commands.
    pub unsafe fn arguments_of_each(count: i32, first: Reference, len: usize) -> Self {
        let count = if first.is_null() || is_argvs_null(first) { 0 } else { count.max(0) as usize };
        // SAFETY: the caller's array, with a row for each command.
        let row = |command| unsafe { Self::until_blank(first.byte_add(command * len), len, count) };
        let mut lists: Vec<_> = (0..count).map(row).collect();
        Self { pointers: lists.iter_mut().map(|list| list.pass().cast()).collect(), _texts: Vec::new(), _lists: lists }
    }

    pub fn pass(&mut self) -> *mut *mut u8 {
        if self.pointers.is_empty() { ptr::null_mut() } else { self.pointers.as_mut_ptr() }
    }
}
