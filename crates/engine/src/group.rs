//! Ordered sets of processes (MPI 5.0, section 7.3).

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use tutti_transport::{Directory, Lease, Peer};

use crate::{Fault, HashMap, Result};

/// A group whose members are evenly spaced takes constant memory, however large it is.
#[derive(Clone, Debug)]
pub struct Group {
    size: u32,
    first: Peer,
    /// Wraps, for members in descending order.
    stride: u32,
    listed: Option<Arc<Listed>>,
    /// For the members of other jobs, since a program may keep a group for longer than any communicator with them.
    lease: Lease,
}

#[derive(Debug)]
struct Listed {
    members: Box<[Peer]>,
    ranks: OnceLock<HashMap<Peer, u32>>,
}

/// How two groups, or two communicators, compare. Later values are less alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Identical,
    /// Different communicators with identical groups.
    Congruent,
    /// The same members in another order.
    Similar,
    Unequal,
}

impl FromIterator<Peer> for Group {
    fn from_iter<I: IntoIterator<Item = Peer>>(members: I) -> Self {
        let (mut members, mut group) = (members.into_iter(), Self::EMPTY);
        while let Some(member) = members.next() {
            match group.size {
                0 => group.first = member,
                1 => group.stride = member.wrapping_sub(group.first),
                size if member != group.spaced(size) => {
                    let members: Box<[_]> = group.members().chain([member]).chain(members).collect();
                    let (size, listed) = (members.len() as u32, Listed { members, ranks: OnceLock::new() });
                    return Self { size, listed: Some(Arc::new(listed)), ..Self::EMPTY };
                }
                _ => {}
            }
            group.size += 1;
        }
        group
    }
}

/// Equal groups have equal fields, since a group is listed only if it can't be spaced.
impl Hash for Group {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl Group {
    pub const EMPTY: Self = Self { size: 0, first: 0, stride: 1, listed: None, lease: Lease::NONE };

    /// The `size` processes from `first`.
    pub fn span(first: usize, size: usize) -> Self {
        Self { size: size as u32, first: first as Peer, ..Self::EMPTY }
    }

    pub(crate) fn leased(self, directory: &Directory) -> Self {
        Self { lease: directory.lease(self.members()), ..self }
    }

    /// This group, whose members all come from `parents`, with its share of their leases.
    pub(crate) fn descended_from<const N: usize>(self, parents: [&Self; N]) -> Self {
        let leases = parents.map(|parent| &parent.lease);
        Self { lease: Lease::part_of(&leases, |range| self.members().any(|member| range.contains(&member))), ..self }
    }

    fn key(&self) -> (u32, Peer, u32, Option<&[Peer]>) {
        (self.size, self.first, self.stride, self.listed.as_ref().map(|listed| &*listed.members))
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size as usize
    }

    #[inline(always)]
    fn spaced(&self, rank: u32) -> Peer {
        self.first.wrapping_add(rank.wrapping_mul(self.stride))
    }

    /// The process that has `rank`.
    #[inline(always)]
    pub fn member(&self, rank: usize) -> Peer {
        debug_assert!(rank < self.size());
        self.listed.as_ref().map_or(self.spaced(rank as u32), |listed| listed.members[rank])
    }

    pub fn members(&self) -> impl Iterator<Item = Peer> {
        (0..self.size()).map(|rank| self.member(rank))
    }

    pub fn rank_of(&self, process: Peer) -> Option<usize> {
        let Some(listed) = &self.listed else {
            let (distance, stride) = (i64::from(process) - i64::from(self.first), i64::from(self.stride as i32));
            let rank = distance / stride;
            return (distance % stride == 0 && (0..self.size.into()).contains(&rank)).then_some(rank as usize);
        };
        let ranks = listed.ranks.get_or_init(|| listed.members.iter().copied().zip(0..).collect());
        ranks.get(&process).map(|&rank| rank as usize)
    }

    pub fn contains(&self, process: Peer) -> bool {
        self.rank_of(process).is_some()
    }

    /// `value` as a rank of this group. `name` is what the error calls it.
    #[inline(always)]
    pub fn check_rank(&self, name: &'static str, value: i64) -> Result<usize> {
        if (value as u64) < self.size.into() {
            Ok(value as usize)
        } else {
            Fault::Rank { name, value, size: self.size() }.err()
        }
    }

    /// Whether every member's number is below `end`.
    pub(crate) fn is_below(&self, end: usize) -> bool {
        let highest = match &self.listed {
            Some(listed) => listed.members.iter().copied().max(),
            None => self.size.checked_sub(1).map(|last| self.first.max(self.spaced(last))),
        };
        highest.is_none_or(|highest| (highest as usize) < end)
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.members().all(|member| other.contains(member))
    }

    pub fn compare(&self, other: &Self) -> Likeness {
        match self.key() == other.key() {
            true => Likeness::Identical,
            false if self.size == other.size && self.is_within(other) => Likeness::Similar,
            false => Likeness::Unequal,
        }
    }

    /// The members with `ranks`, in that order. It stops at the first bad rank, so `ranks` may be endless.
    pub fn include(&self, ranks: impl IntoIterator<Item = i64>) -> Result<Self> {
        let mut seen = HashMap::default();
        let member = |value| {
            let rank = self.check_rank("a listed rank", value)?;
            seen.insert(rank, ()).map_or(Ok(self.member(rank)), |()| Fault::RepeatedRank(rank).err())
        };
        Ok(ranks.into_iter().map(member).collect::<Result<Self>>()?.descended_from([self]))
    }

    pub fn union(&self, other: &Self) -> Self {
        self.members()
            .chain(other.members().filter(|&member| !self.contains(member)))
            .collect::<Self>()
            .descended_from([self, other])
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.members().filter(|&member| other.contains(member)).collect::<Self>().descended_from([self])
    }

    pub fn difference(&self, other: &Self) -> Self {
        self.members().filter(|&member| !other.contains(member)).collect::<Self>().descended_from([self])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_behave_as_their_lists_do() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut list: Vec<Peer> = (0..12).filter(|_| random.u8(..3) == 0).collect();
            random.shuffle(&mut list);
            let group: Group = list.iter().copied().collect();
            assert_eq!(group.members().collect::<Vec<_>>(), list);
            for process in 0..14 {
                assert_eq!(group.rank_of(process), list.iter().position(|&member| member == process));
            }
            let sorted = Group::span(0, 12).intersection(&group);
            assert_eq!(group.compare(&sorted), if list.is_sorted() { Likeness::Identical } else { Likeness::Similar });
        }
    }

    #[test]
    fn evenly_spaced_members_are_not_listed() {
        let descending: Group = (0..100_000).rev().step_by(3).collect();
        assert!(descending.listed.is_none());
        assert_eq!(descending.rank_of(99_993), Some(2));
    }
}
