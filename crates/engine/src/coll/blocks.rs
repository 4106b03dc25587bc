use tutti_datatype::Buffer;

use super::Confirmed;

/// A piece of data for each member.
#[derive(Clone, Debug)]
pub enum Blocks {
    /// Consecutive pieces of `each` bytes. Those at the end of `all` may be shorter, or empty.
    Even {
        all: Buffer,
        each: usize,
    },
    Listed(Vec<Buffer>),
    /// The same piece for everyone.
    Same(Buffer),
}

impl Blocks {
    /// What a member passes when it has no part in that side of a call.
    pub const NONE: Self = Self::Same(Buffer::EMPTY);

    /// `all` in `count` nearly equal pieces, each a whole number of `unit`s.
    pub(crate) fn split(all: Buffer, count: usize, unit: usize) -> Self {
        Self::Even { each: (all.len() / unit).div_ceil(count) * unit, all }
    }

    /// `all` in consecutive pieces of those lengths.
    pub fn cut(all: &Buffer, lengths: impl IntoIterator<Item = usize>) -> Self {
        let piece = |at: &mut usize, len| Some(all.slice(std::mem::replace(at, *at + len), len));
        Self::Listed(lengths.into_iter().scan(0, piece).collect())
    }

    pub(crate) fn as_even(&self) -> Option<(&Buffer, usize)> {
        if let Self::Even { all, each } = self { Some((all, *each)) } else { None }
    }

    #[inline(always)]
    pub fn get(&self, member: usize) -> Buffer {
        match self {
            Self::Even { all, each } => {
                let start = all.len().min(member * each);
                all.slice(start, (all.len() - start).min(*each))
            }
            Self::Listed(blocks) => blocks[member].clone(),
            Self::Same(block) => block.clone(),
        }
    }

    #[inline(always)]
    pub(crate) fn is_listed(&self) -> bool {
        matches!(self, Self::Listed(_))
    }

    pub(crate) fn confirm(&self) -> Confirmed {
        match self {
            Self::Even { all, .. } | Self::Same(all) => all.confirm(),
            Self::Listed(blocks) => blocks.iter().map(Buffer::confirm).fold(Ok(()), Result::and),
        }
    }

    /// The bytes of the blocks of `members`.
    pub(crate) fn bytes(&self, members: impl Iterator<Item = usize>) -> usize {
        members.map(|member| self.get(member).len()).sum()
    }

    /// Copies the blocks of `members` one after another into `packed`.
    pub(crate) fn pack(&self, members: impl Iterator<Item = usize>, packed: &Buffer) {
        members.map(|member| self.get(member)).fold(0, |at, block| {
            packed.write(at, &block);
            at + block.len()
        });
    }

    pub(crate) fn unpack(&self, members: impl Iterator<Item = usize>, packed: &Buffer) {
        members.map(|member| self.get(member)).fold(0, |at, block| {
            packed.read(at, &block);
            at + block.len()
        });
    }
}
