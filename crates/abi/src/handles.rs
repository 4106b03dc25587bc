//! The tables that turn handles into objects. A freed or garbled handle finds nothing, and so is an error, not a crash.
//!
//! A handle made at run time has 32 bits in every ABI: 2 of prefix, 6 of generation and 24 of index.

use std::fmt;
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::{
    AtomicPtr, AtomicU32, Ordering::AcqRel, Ordering::Acquire, Ordering::Relaxed, Ordering::Release,
};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::{c, checker};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(pub u64);

const INDEX_BITS: u32 = 24;
const GENERATION_BITS: u32 = tutti_engine::Request::GENERATION_BITS;
/// No predefined handle of any ABI has this prefix.
pub const PREFIX: u64 = 0b11;

impl Handle {
    pub const MAX_INDEX: u32 = (1 << INDEX_BITS) - 1;

    #[inline(always)]
    pub const fn compose(prefix: u64, generation: u8, index: u32) -> Self {
        let generation = generation as u64 % (1 << GENERATION_BITS);
        Self((prefix << GENERATION_BITS | generation) << INDEX_BITS | index as u64)
    }

    #[inline(always)]
    pub fn prefix(self) -> u64 {
        self.0 >> (INDEX_BITS + GENERATION_BITS)
    }

    #[inline(always)]
    pub fn generation(self) -> u8 {
        (self.0 >> INDEX_BITS) as u8 % (1 << GENERATION_BITS)
    }

    #[inline(always)]
    pub fn index(self) -> u32 {
        self.0 as u32 & Self::MAX_INDEX
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// What messages and tables need to know of a kind of object.
pub struct Kind {
    pub noun: &'static str,
    pub class: i64,
    pub null: (Handle, &'static str),
    pub prefix: u64,
}

pub trait Object: Sized + Send + Sync + 'static {
    const KIND: Kind;

    fn table() -> &'static Table<Self>;

    fn predefined(_: Handle) -> Option<&'static Entry<Self>> {
        None
    }

    /// The object, for the duration of the call that was given `handle`. The standard forbids freeing it meanwhile.
    #[inline(always)]
    fn find<'call>(handle: Handle) -> Option<&'call Entry<Self>> {
        if handle.prefix() != Self::KIND.prefix {
            return Self::predefined(handle);
        }
        // SAFETY: a slot holds null or a live entry, which clears the slot as it is dropped.
        unsafe { Self::table().slot(handle.index())?.load(Acquire).as_ref() }.filter(|entry| entry.handle == handle)
    }

    /// Why `handle`, the argument `name`, names no object.
    #[cold]
    #[inline(never)]
    fn not_found(name: &str, handle: Handle) -> Error {
        let Kind { noun, class, null: (null, null_name), .. } = Self::KIND;
        if handle == null {
            return Error::invalid(class, name, null_name, noun);
        }
        Error::new(class, format_args!("{name} is {handle}, which is not {noun}; it may have been freed, or never set"))
    }

    /// Gives the object to the program.
    fn register(self) -> Result<Handle> {
        Self::table().insert(|_| self)
    }
}

/// An object with its handle. The handle stays valid while the program or a [`Held`] keeps it.
pub struct Entry<T: Object> {
    handle: Handle,
    /// How many of the strong references are the program's.
    owned: AtomicU32,
    value: T,
}

pub type Held<T> = Arc<Entry<T>>;

impl<T: Object> Entry<T> {
    pub fn predefined(handle: Handle, value: T) -> Held<T> {
        Arc::new(Self { handle, owned: 0.into(), value })
    }

    #[inline(always)]
    pub fn handle(&self) -> Handle {
        self.handle
    }

    pub fn is_predefined(&self) -> bool {
        self.handle.prefix() != T::KIND.prefix
    }

    pub fn hold(&self) -> Held<T> {
        // SAFETY: every entry is made in an `Arc`, and this one is alive.
        unsafe {
            Arc::increment_strong_count(self);
            Arc::from_raw(self)
        }
    }

    /// Gives the program another reference, which it must free.
    pub fn share(&self) -> Handle {
        if !self.is_predefined() {
            std::mem::forget(self.hold());
            self.owned.fetch_add(1, Relaxed);
            checker::note_given(&T::KIND, self.handle);
        }
        self.handle
    }

    pub fn is_last_owned(&self) -> bool {
        self.owned.load(Relaxed) == 1
    }

    /// Takes back one of the program's references, given as the argument `name`.
    pub fn release(&self, name: &str) -> Result<Held<T>> {
        match self.owned.fetch_update(AcqRel, Relaxed, |owned| owned.checked_sub(1)) {
            Ok(_) => {
                checker::note_released(&T::KIND, self.handle);
                // SAFETY: each owned reference is a strong one that was leaked.
                Ok(unsafe { Arc::from_raw(self) })
            }
            Err(_) if self.is_predefined() => Err(Error::new(
                T::KIND.class,
                format_args!("{name} is {}, which is predefined and can't be freed", self.handle),
            )),
            Err(_) => Err(T::not_found(name, self.handle)),
        }
    }
}

impl<T: Object> Deref for Entry<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Object> Drop for Entry<T> {
    fn drop(&mut self) {
        if !self.is_predefined() {
            T::table().vacate(self.handle);
        }
    }
}

#[cold]
pub fn too_many(noun: &str) -> Error {
    let most = Handle::MAX_INDEX;
    Error::new(c::ERR_NO_MEM, format_args!("there is no handle left for {noun}, with {most} in use; look for a leak"))
}

const FIRST_CHUNK: u32 = 64;

/// Reading takes no lock: slots live in chunks of doubling size that never move.
pub struct Table<T: Object> {
    chunks: [OnceLock<Chunk<T>>; (INDEX_BITS - FIRST_CHUNK.ilog2() + 1) as usize],
    spare: Mutex<Spare>,
}

type Chunk<T> = Box<[AtomicPtr<Entry<T>>]>;

struct Spare {
    /// Already in their next generation.
    freed: Vec<Handle>,
    unused: u32,
}

#[inline(always)]
fn locate(index: u32) -> (usize, usize) {
    let chunk = (index / FIRST_CHUNK + 1).ilog2();
    (chunk as usize, (index + FIRST_CHUNK - (FIRST_CHUNK << chunk)) as usize)
}

impl<T: Object> Table<T> {
    pub const fn new() -> Self {
        Self { chunks: [const { OnceLock::new() }; _], spare: Mutex::new(Spare { freed: Vec::new(), unused: 0 }) }
    }

    #[inline(always)]
    fn slot(&self, index: u32) -> Option<&AtomicPtr<Entry<T>>> {
        let (chunk, at) = locate(index);
        self.chunks[chunk].get()?.get(at)
    }

    /// Gives the program the object that `make` makes for its handle.
    pub fn insert(&self, make: impl FnOnce(Handle) -> T) -> Result<Handle> {
        self.reserve().inspect(|&handle| self.fill(handle, make(handle)))
    }

    pub fn fill(&self, reserved: Handle, value: T) {
        let entry = Arc::into_raw(Arc::new(Entry { handle: reserved, owned: 1.into(), value }));
        self.slot(reserved.index()).expect("a reserved slot").store(entry.cast_mut(), Release);
    }

    /// A handle that names nothing until it is filled.
    pub fn reserve(&self) -> Result<Handle> {
        self.find_slot().inspect(|&handle| checker::note_given(&T::KIND, handle))
    }

    fn find_slot(&self) -> Result<Handle> {
        let mut spare = self.spare.lock();
        if let Some(handle) = spare.freed.pop() {
            return Ok(handle);
        }
        if spare.unused > Handle::MAX_INDEX {
            return Err(too_many(T::KIND.noun));
        }
        let (index, (chunk, _)) = (spare.unused, locate(spare.unused));
        self.chunks[chunk].get_or_init(|| (0..FIRST_CHUNK << chunk).map(|_| AtomicPtr::default()).collect());
        spare.unused += 1;
        // Kinds start at different generations, so a handle of one is seldom mistaken for another's.
        Ok(Handle::compose(T::KIND.prefix, T::KIND.class as u8, index))
    }

    /// `look` must not make or free an object of this kind.
    pub fn find_map<R>(&self, look: impl FnMut(&Entry<T>) -> Option<R>) -> Option<R> {
        let spare = self.spare.lock();
        // SAFETY: an entry that is being dropped stays whole until it has vacated its slot, which takes this lock.
        (0..spare.unused).filter_map(|index| unsafe { self.slot(index)?.load(Acquire).as_ref() }).find_map(look)
    }

    fn vacate(&self, handle: Handle) {
        self.slot(handle.index()).expect("a reserved slot").store(ptr::null_mut(), Relaxed);
        self.spare.lock().freed.push(Handle::compose(handle.prefix(), handle.generation() + 1, handle.index()));
    }
}

/// Inside an `impl Object`, defines its kind and its table.
macro_rules! object_kind {
    ($type:ty, $noun:literal, $class:ident, $null:expr $(, $prefix:expr)?) => {
        const KIND: $crate::handles::Kind = $crate::handles::Kind {
            noun: $noun,
            class: $crate::c::$class,
            null: $null,
            prefix: [$($prefix,)? $crate::handles::PREFIX][0],
        };

        #[inline(always)]
        fn table() -> &'static $crate::handles::Table<Self> {
            static TABLE: $crate::handles::Table<$type> = $crate::handles::Table::new();
            &TABLE
        }
    };
}
pub(crate) use object_kind;
