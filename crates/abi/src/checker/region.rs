//! A block of the program's memory that a call uses.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::sync::Arc;

use tutti_datatype::{Buffer, Datatype, Signature, Stride};

use crate::boundary::{Parts, with_room};
use crate::observer::Memory;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    Written,
}

#[derive(Clone)]
pub struct Region {
    /// The argument's.
    pub name: &'static str,
    pub usage: Use,
    /// The addresses from its lowest byte to its highest.
    pub span: Range<isize>,
    buffer: Buffer,
    /// An empty block need not have one.
    datatype: Option<Arc<Datatype>>,
}

pub fn span_of(buffer: &Buffer) -> Range<isize> {
    Stride::span_of(&buffer.strides()).unwrap_or_default()
}

impl Region {
    /// The first `count` blocks of an argument, if it is valid.
    pub fn all(memory: Memory, count: usize, usage: Use) -> Option<Vec<Self>> {
        let blocks = match memory {
            Memory::Items(items) => items.blocks(count),
            Memory::Varying(varying) => varying.blocks(count),
        };
        let region = |(member, buffer): (usize, Buffer)| {
            let typed = match memory {
                Memory::Items(items) => Some(items.typed),
                Memory::Varying(varying) => varying.typed_for(member).ok(),
            }?;
            let datatype = typed.object().ok().map(|object| object.datatype.clone());
            Some(Self { name: typed.name(), usage, span: span_of(&buffer), buffer, datatype })
        };
        blocks.ok().and_then(|blocks| (0..count).map(|member| blocks.get(member)).enumerate().map(region).collect())
    }

    pub fn signature(&self) -> Signature {
        self.signature_of_start(self.buffer.len())
    }

    pub fn signature_of_start(&self, bytes: usize) -> Signature {
        self.datatype.as_ref().map_or(Signature::EMPTY, |datatype| datatype.signature(bytes))
    }

    pub fn hash_data(&self, hasher: &mut DefaultHasher) {
        const PIECE: usize = 16 << 10;
        let mut piece = vec![0; self.buffer.len().min(PIECE)];
        for at in (0..self.buffer.len()).step_by(PIECE) {
            piece.truncate(self.buffer.len() - at);
            with_room(&mut piece, |room| self.buffer.read(at, room));
            hasher.write(&piece);
        }
    }

    /// Where each run of bytes starts and ends, in ascending order.
    fn runs(&self) -> Vec<(isize, isize)> {
        let runs = |stride: Stride| stride.offsets().map(move |start| (start, start + stride.len as isize));
        let mut runs: Vec<_> = self.buffer.strides().into_iter().flat_map(runs).collect();
        runs.sort_unstable();
        runs
    }

    /// The address of a byte that both have.
    pub fn shared_byte(&self, other: &Self) -> Option<isize> {
        (self.span.start < other.span.end && other.span.start < self.span.end).then_some(())?;
        let [mut own, mut others] = [self, other].map(|region| region.runs().into_iter().peekable());
        loop {
            match (*own.peek()?, *others.peek()?) {
                (left, right) if left.1 <= right.0 => own.next(),
                (left, right) if right.1 <= left.0 => others.next(),
                (left, right) => return Some(left.0.max(right.0)),
            };
        }
    }
}
