//! The bytes of a file that one process sees, as a stream (MPI 5.0, section 15.3).

use std::ops::Range;
use std::sync::Arc;

use tutti_datatype::{Datatype, Predefined, Sequence, Stride};

use super::FileFault;
use crate::Result;

/// Its types are as they lie in the file, whatever their representation.
#[derive(Debug)]
pub struct View {
    displacement: isize,
    /// The bytes in an etype, which is the unit of positions.
    pub(super) etype: usize,
    filetype: Arc<Datatype>,
    /// Whether the stream only ever moves on in the file.
    pub(super) is_ascending: bool,
}

impl Default for View {
    fn default() -> Self {
        Self { displacement: 0, etype: 1, filetype: Datatype::predefined(Predefined::Byte).clone(), is_ascending: true }
    }
}

impl View {
    pub fn new(displacement: u64, etype: &Datatype, filetype: Arc<Datatype>, is_writable: bool) -> Result<Self> {
        let [within, throughout] = filetype.sequences([1, 2]);
        let problem = if etype.size() == 0 {
            "etype holds no data; give the type of one item in the file"
        } else if !filetype.size().is_multiple_of(etype.size()) {
            "filetype does not hold a whole number of etypes; build it from etype"
        } else if filetype.true_lower_bound() < 0 || filetype.extent() < 0 {
            "filetype reaches before its own start; its displacements and its extent must not be negative"
        } else if within == Sequence::Disordered {
            "filetype goes backwards; list its blocks in the order in which they are in the file"
        } else if within == Sequence::Overlapping && is_writable {
            "filetype has blocks that overlap, which needs MPI_MODE_RDONLY"
        } else {
            filetype.commit();
            let (displacement, is_ascending) = (displacement as isize, throughout == Sequence::Ascending);
            return Ok(Self { displacement, etype: etype.size(), filetype, is_ascending });
        };
        Err(FileFault::View(problem).into())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.filetype.size() == 0
    }

    /// The part of the stream that has `len` bytes from `position`, if a file could have it.
    pub(super) fn range(&self, position: u64, len: usize) -> Result<Range<usize>> {
        let find = || {
            let start = (position as usize).checked_mul(self.etype)?;
            let end = start.checked_add(len).filter(|&end| end < isize::MAX as usize)?;
            if len > 0 {
                self.filetype.span(end.div_ceil(self.filetype.size().max(1)))?.end.checked_add(self.displacement)?;
            }
            Some(start..end)
        };
        find().filter(|_| len == 0 || !self.is_empty()).ok_or_else(|| FileFault::Position(position.into()).into())
    }

    /// Where the etype at `position` starts in the file.
    pub fn byte_offset(&self, position: u64) -> Result<u64> {
        Ok(if self.is_empty() { self.displacement as u64 } else { self.offset_of(self.range(position, 1)?.start) })
    }

    pub(super) fn offset_of(&self, at: usize) -> u64 {
        (self.displacement + self.filetype.offset_of(at)) as u64
    }

    pub(super) fn strides(&self, range: Range<usize>, most: usize) -> Vec<Stride> {
        self.filetype.strides(self.displacement, range, most)
    }

    /// Where in `range` the stream reaches `offset` in the file.
    pub(super) fn reaching(&self, offset: u64, mut range: Range<usize>) -> usize {
        if range.is_empty() || self.offset_of(range.end - 1) < offset {
            return range.end;
        }
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            range = if self.offset_of(middle) < offset { middle + 1..range.end } else { range.start..middle };
        }
        range.start
    }

    /// The position after the last etype that starts in a file of `size` bytes.
    pub(super) fn end(&self, size: u64) -> u64 {
        let first = self.displacement.saturating_add(self.filetype.true_lower_bound()) as u64;
        let tiles = size.saturating_sub(first).checked_div(self.filetype.extent() as u64).unwrap_or(0) as usize + 1;
        self.reaching(size, 0..tiles.saturating_mul(self.filetype.size())).div_ceil(self.etype) as u64
    }
}
