//! Handles in Open MPI's ABI.
//!
//! A predefined handle is a small number in Fortran. In C it is the address of an exported object, which may lie
//! anywhere, since executables copy those that they use. Addresses are looked up and never followed, so that garbage
//! is an error here too. Any other handle has its top bit set, and is extended with it in C: no address looks like that.

use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::c;
use crate::handles::Handle;

const PREDEFINED: u64 = 0x4000_0000;
const NUMBER_BITS: u32 = 7;
/// Those that tell predefined handles apart: the kind, then the number in Fortran.
const CODE_BITS: u32 = 4 + NUMBER_BITS;

/// By code.
struct Addresses([*const u8; 1 << CODE_BITS]);

// SAFETY: they are never followed.
unsafe impl Sync for Addresses {}

static ADDRESSES: Addresses = {
    let (mut addresses, mut at) = ([std::ptr::null(); _], 0);
    while at < c::OBJECTS.len() {
        addresses[(c::OBJECTS[at].0.0 - PREDEFINED) as usize] = c::OBJECTS[at].1;
        at += 1;
    }
    Addresses(addresses)
};

/// A hash table with linear probing, of each address followed by its code. It is filled at the first miss.
static CODES: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];

/// No object is smaller than 256 bytes, so neighbours don't collide.
#[inline(always)]
fn slot(address: u64, probe: usize) -> &'static AtomicU64 {
    &CODES[((address >> 8) as usize + probe) % CODES.len()]
}

#[inline(always)]
fn handle_in(entry: u64, address: u64) -> Option<Handle> {
    (entry >> CODE_BITS == address).then_some(Handle(PREDEFINED | (entry % (1 << CODE_BITS))))
}

#[cold]
#[inline(never)]
fn search(address: u64) -> Handle {
    static FILLED: Once = Once::new();
    let slots = |address| (0..).map(move |probe| slot(address, probe));
    FILLED.call_once(|| {
        for &(Handle(handle), object) in c::OBJECTS {
            let vacant = slots(object as u64).find(|slot| slot.load(Relaxed) == 0).expect("there is room");
            vacant.store((object as u64) << CODE_BITS | (handle - PREDEFINED), Relaxed);
        }
    });
    let mut entries = slots(address).map(|slot| slot.load(Relaxed)).take_while(|&entry| entry != 0);
    entries.find_map(|entry| handle_in(entry, address)).unwrap_or(Handle(address))
}

impl Handle {
    pub const fn predefined(kind: u64, number: u64) -> Self {
        Self(PREDEFINED | kind << NUMBER_BITS | number)
    }

    #[inline(always)]
    fn is_predefined(self) -> bool {
        self.0 >> CODE_BITS == PREDEFINED >> CODE_BITS
    }

    #[inline(always)]
    pub fn from_c(value: u64) -> Self {
        if value as i64 <= 0 {
            return Self((value as u32).into());
        }
        handle_in(slot(value, 0).load(Relaxed), value).unwrap_or_else(|| search(value))
    }

    /// The same, where it is most often `MPI_COMM_WORLD`.
    #[inline(always)]
    pub fn of_comm(value: u64) -> Self {
        if value == c::COMM_WORLD.to_c() { c::COMM_WORLD } else { Self::from_c(value) }
    }

    #[inline(always)]
    pub fn to_c(self) -> u64 {
        if self.is_predefined() { ADDRESSES.0[(self.0 - PREDEFINED) as usize] as u64 } else { self.0 as i32 as u64 }
    }

    /// A form that [`Self::from_c`] takes without looking it up. It must never reach the program.
    #[inline(always)]
    pub fn to_own_c(self) -> u64 {
        self.0 | u64::MAX << 32
    }

    /// `null` is the null handle of the kind that is meant.
    #[inline(always)]
    pub fn from_fortran(null: Self, value: i32) -> Self {
        let value = u64::from(value as u32);
        Self(if value >> NUMBER_BITS == 0 { null.0 >> NUMBER_BITS << NUMBER_BITS | value } else { value })
    }

    /// Open MPI has -1 for what is no handle.
    #[inline(always)]
    pub fn to_fortran(self) -> i32 {
        match self.0 as i32 {
            _ if self.is_predefined() => (self.0 % (1 << NUMBER_BITS)) as i32,
            value => value.min(-1),
        }
    }
}
