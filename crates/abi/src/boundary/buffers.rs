//! Arguments that describe typed memory. They are checked when used, since many matter on some ranks only.

use tutti_datatype::{Buffer, Datatype, device};
use tutti_engine::coll::Blocks;

use super::sections::{self, Place};
use super::{Named, Unsized, check};
use crate::c;
use crate::error::{Error, Result};
use crate::handles::{Entry, Handle};
use crate::objects::{TypeObject, quick_named_type};

/// Nothing is mapped in the first page, or just below 0. MPI's special addresses and the stand-ins for sections lie there.
#[inline(always)]
fn is_real(address: usize) -> bool {
    address.wrapping_add(sections::ROOM) >= sections::ROOM + 4096
}

/// The size of a named type whose arrays have no gaps. Such types need no object looked up.
#[inline(always)]
fn dense_size(datatype: Handle) -> Option<usize> {
    quick_named_type(datatype).map(|(_, size)| size)
}

/// A view of `bytes` for the duration of `work`, which must not keep it.
#[inline(always)]
pub fn with_room<T>(bytes: &mut [u8], work: impl FnOnce(&Buffer) -> T) -> T {
    // SAFETY: as described above.
    work(&unsafe { Buffer::from_bytes(bytes.as_mut_ptr(), bytes.len()) })
}

/// An address and a datatype.
#[derive(Clone, Copy)]
pub struct Typed {
    pub(super) base: Named<*mut u8>,
    pub(super) datatype: Named<Handle>,
}

impl Typed {
    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        self.base.1 as usize == c::IN_PLACE
    }

    pub fn datatype<'call>(self) -> Result<&'call Datatype> {
        Ok(&self.object()?.datatype)
    }

    pub fn object<'call>(self) -> Result<&'call Entry<TypeObject>> {
        check::object(self.datatype)
    }

    pub fn name(self) -> &'static str {
        self.base.0
    }

    #[inline(always)]
    pub fn named_datatype(self) -> Named<Handle> {
        self.datatype
    }

    #[inline(always)]
    pub fn one(self) -> Items {
        Items { typed: self, count: Named("", 1) }
    }

    /// For a callback, which can make nothing of an array section.
    pub fn address(self) -> Result<usize> {
        match Place::at(self.base.1 as usize) {
            None => Ok(self.base.1 as usize),
            Some(_) => Err(Error::invalid(c::ERR_BUFFER, self.base.0, "an array section with gaps", "contiguous")),
        }
    }

    /// `count` is what the standard says that the memory holds.
    #[inline(always)]
    pub fn items(self, count: usize) -> Result<Buffer> {
        match dense_size(self.datatype.1) {
            Some(size) if count < 1 << 57 && is_real(self.base.1 as usize) && !device::may_be_in_use() => {
                // SAFETY: the caller's memory.
                Ok(unsafe { Buffer::from_bytes(self.base.1, count * size) })
            }
            // Unwrapping and wrapping keeps the other arm's result out of memory.
            _ => Ok(described(self.base.0, self.base.1, self.datatype.0, self.datatype.1, count)?),
        }
    }

    /// The same memory, `bytes` further on.
    #[inline(always)]
    fn offset(self, bytes: isize) -> Self {
        Self { base: Named(self.base.0, self.base.1.wrapping_offset(bytes)), ..self }
    }
}

/// Takes its arguments one by one, so that the fast path need not gather them in memory.
#[inline(never)]
fn described(name: &str, base: *mut u8, type_name: &'static str, datatype: Handle, count: usize) -> Result<Buffer> {
    // MPICH allows this, so programs do it.
    if count == 0 && datatype == c::DATATYPE_NULL {
        return Ok(Buffer::EMPTY);
    }
    let datatype = &check::object::<TypeObject>(Named(type_name, datatype))?.datatype;
    if let Some(place) = Place::at(base as usize) {
        return place.items(name, count, datatype);
    }
    // SAFETY: the caller's memory.
    let buffer = unsafe { Buffer::from_items(base, count, datatype) }?;
    if buffer.is_empty()
        || is_real((base as usize).wrapping_add_signed(datatype.true_lower_bound())) && base as usize != c::IN_PLACE
    {
        return Ok(buffer);
    }
    let value = match base as usize {
        0 => "NULL".into(),
        c::IN_PLACE => "MPI_IN_PLACE".into(),
        address => format!("{address:#x}"),
    };
    Err(Error::invalid(c::ERR_BUFFER, name, value, format_args!("the address of {} bytes here", buffer.len())))
}

/// An address, a count and a datatype.
#[derive(Clone, Copy)]
pub struct Items {
    pub typed: Typed,
    pub(super) count: Named<i64>,
}

impl Items {
    #[inline(always)]
    pub fn count(self) -> Result<usize> {
        check::count(self.count)
    }

    #[inline(always)]
    pub fn buffer(self) -> Result<Buffer> {
        self.typed.items(self.count()?)
    }

    /// The memory as `times` the count.
    #[inline(always)]
    pub fn repeated(self, times: usize) -> Result<Buffer> {
        self.typed.items(self.count()?.saturating_mul(times))
    }
}

/// An argument that has a block for each member of a call.
pub trait Parts: Copy {
    fn is_in_place(self) -> bool;
    fn blocks(self, members: usize) -> Result<Blocks>;
}

impl Parts for Items {
    #[inline(always)]
    fn is_in_place(self) -> bool {
        self.typed.is_in_place()
    }

    #[inline(always)]
    fn blocks(self, members: usize) -> Result<Blocks> {
        let all = self.repeated(members)?;
        Ok(Blocks::Even { each: all.len().checked_div(members).unwrap_or(0), all })
    }
}

/// Blocks with a count and a displacement each.
#[derive(Clone, Copy)]
pub struct Varying {
    pub(super) typed: Typed,
    pub(super) counts: Unsized,
    pub(super) displacements: Unsized,
    /// If present, each block has its own type, and the displacements are in bytes.
    pub(super) datatypes: Option<Unsized>,
}

impl Varying {
    /// The start of the memory, with the datatype of one member's block.
    #[inline(always)]
    pub fn typed_for(self, member: usize) -> Result<Typed> {
        let Some(datatypes) = self.datatypes else { return Ok(self.typed) };
        Ok(Typed { datatype: datatypes.take(member + 1)?.handle(member), ..self.typed })
    }
}

impl Parts for Varying {
    #[inline(always)]
    fn is_in_place(self) -> bool {
        self.typed.is_in_place()
    }

    #[inline]
    fn blocks(self, members: usize) -> Result<Blocks> {
        let (counts, displacements) = (self.counts.take(members)?, self.displacements.take(members)?);
        let unit = match (self.datatypes, dense_size(self.typed.datatype.1)) {
            (Some(_), _) => 1,
            (None, Some(size)) => size as isize,
            (None, None) => self.typed.datatype()?.extent(),
        };
        let mut blocks = Vec::with_capacity(members);
        for member in 0..members {
            let count = counts.natural(member, c::ERR_COUNT)?;
            let typed = self.typed_for(member)?;
            let offset = (displacements.get(member) as isize).wrapping_mul(unit);
            // A misplaced `MPI_IN_PLACE` is reported as it was given.
            let typed = if self.is_in_place() { typed } else { typed.offset(offset) };
            blocks.push(if count == 0 { Buffer::EMPTY } else { typed.items(count)? });
        }
        Ok(Blocks::Listed(blocks))
    }
}
