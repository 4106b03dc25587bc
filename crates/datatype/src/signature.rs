//! Type signatures (MPI 5.0, section 3.3.1): which values a message holds, whatever their places in memory.

use std::fmt;

use crate::datatype::Map;
use crate::{Datatype, Form, Predefined};

/// Odd, so that its powers never vanish.
const BASE: u64 = 0x9e37_79b9_7f4a_7c15;
/// Of the runs that are kept, the last only shows that there are more.
const RUNS: usize = 4;
const MORE: u64 = 0xff;

/// A sequence of named types, in constant space. It is the same however the sequence was put together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    bytes: u64,
    /// The values as the digits of a number in [`BASE`], and `BASE` to the power of how many there are.
    hash: u64,
    scale: u64,
    /// The first runs of like values, each a count above the byte that has the type. Absent ones are 0.
    runs: [u64; RUNS],
}

impl Signature {
    pub const EMPTY: Self = Self { bytes: 0, hash: 0, scale: 1, runs: [0; RUNS] };
    pub const ENCODED_BYTES: usize = 8 * (3 + RUNS);

    fn of_value(name: Predefined) -> Self {
        let runs = std::array::from_fn(|index| if index == 0 { 1 << 8 | name as u64 } else { 0 });
        Self { bytes: name.size() as u64, hash: name as u64 + 1, scale: BASE, runs }
    }

    fn then(self, next: Self) -> Self {
        let (mut runs, mut len) = (self.runs, self.named_runs().count());
        for run in next.runs.into_iter().take_while(|&run| run != 0) {
            match len {
                RUNS => break,
                1.. if runs[len - 1] as u8 == run as u8 => runs[len - 1] = runs[len - 1].wrapping_add(run & !0xff),
                _ => (runs[len], len) = (run, len + 1),
            }
        }
        runs[RUNS - 1] = if len == RUNS { MORE } else { 0 };
        let hash = self.hash.wrapping_mul(next.scale).wrapping_add(next.hash);
        Self { bytes: self.bytes + next.bytes, hash, scale: self.scale.wrapping_mul(next.scale), runs }
    }

    fn repeated(self, count: usize) -> Self {
        let double =
            |half: Self, bit: u32| half.then(half).then(if count >> bit & 1 == 1 { self } else { Self::EMPTY });
        (0..usize::BITS - count.leading_zeros()).rev().fold(Self::EMPTY, double)
    }

    fn named_runs(&self) -> impl Iterator<Item = (u64, Option<Predefined>)> {
        let runs = self.runs.into_iter().take_while(|&run| run != 0);
        runs.map(|run| (run >> 8, Predefined::ALL.get(usize::from(run as u8)).copied()))
    }

    pub fn bytes(&self) -> usize {
        self.bytes as usize
    }

    /// Whether one may be received as the other. Packed data matches anything.
    pub fn matches(&self, other: &Self) -> bool {
        let is_packed = |side: &Self| side.named_runs().any(|run| run.1 == Some(Predefined::Packed));
        (self.bytes, self.hash) == (other.bytes, other.hash) || is_packed(self) || is_packed(other)
    }

    pub fn encode(&self) -> Vec<u8> {
        [self.bytes, self.hash, self.scale].iter().chain(&self.runs).flat_map(|word| word.to_le_bytes()).collect()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let words: &[[u8; 8]; 3 + RUNS] = bytes.as_chunks().0.try_into().ok()?;
        let [bytes, hash, scale, runs @ ..] = words.map(u64::from_le_bytes);
        Some(Self { bytes, hash, scale, runs })
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |(count, name): (u64, Option<Predefined>)| match name {
            Some(name) => format!("{count} {}", name.name()),
            None => "and so on".into(),
        };
        f.write_str(&self.named_runs().map(show).collect::<Vec<_>>().join(", "))
    }
}

impl Datatype {
    /// That of the values which hold the first `bytes` of a packed stream of this type. The last may be cut short.
    pub fn signature(&self, bytes: usize) -> Signature {
        if bytes == 0 || self.size() == 0 {
            return Signature::EMPTY;
        }
        if let Some(name) = self.basis().filter(|name| !matches!(name.form(), Form::Pair(..))) {
            return Signature::of_value(name).repeated(bytes.div_ceil(name.size()));
        }
        let Map::Parts(parts) = &self.map else { unreachable!("a value is its own basis") };
        let start_of_item = |mut left: usize| {
            parts.iter().fold(Signature::EMPTY, |before, part| {
                let taken = left.min(part.count * part.of.size());
                left -= taken;
                before.then(part.of.signature(taken))
            })
        };
        let (items, rest) = (bytes / self.size(), bytes % self.size());
        start_of_item(self.size() * items.min(1)).repeated(items).then(start_of_item(rest))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;
    use crate::Predefined::{Double, Float, Int, Packed, TwoInt};

    /// A type, and the values of one item spelt out.
    fn types() -> impl Strategy<Value = (Arc<Datatype>, Vec<Predefined>)> {
        let named = prop::sample::select(vec![Int, Float, Double, TwoInt]).prop_map(|name| {
            (Datatype::predefined(name).clone(), if name == TwoInt { vec![Int; 2] } else { vec![name] })
        });
        named.prop_recursive(3, 12, 3, |inner| {
            prop::collection::vec((1..4_usize, inner), 1..4).prop_map(|parts| {
                let made = Datatype::structure(parts.iter().map(|(count, of)| (*count, 0, &of.0))).unwrap();
                (made, parts.iter().flat_map(|(count, of)| of.1.repeat(*count)).collect())
            })
        })
    }

    fn spelt(values: &[Predefined]) -> Signature {
        values.iter().fold(Signature::EMPTY, |before, &name| before.then(Signature::of_value(name)))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(8), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_signature_depends_on_the_values_alone((datatype, item) in types(), len in 1..200_usize, at in 0..200_usize) {
            let mut values: Vec<_> = item.iter().copied().cycle().take(len).collect();
            let signature = datatype.signature(values.iter().map(|name| name.size()).sum());
            prop_assert_eq!(Signature::decode(&signature.encode()), Some(spelt(&values)));
            values[at % len] = if values[at % len] == Int { Float } else { Int };
            prop_assert!(!signature.matches(&spelt(&values)));
        }
    }

    #[test]
    fn the_first_runs_are_shown_and_packed_data_matches_anything() {
        assert_eq!(spelt(&[Int, Int, Double]).to_string(), "2 MPI_INT, 1 MPI_DOUBLE");
        assert_eq!(spelt(&[Int, Float]).repeated(9).to_string(), "1 MPI_INT, 1 MPI_FLOAT, 1 MPI_INT, and so on");
        assert!(spelt(&[Packed; 3]).matches(&spelt(&[Double])));
    }
}
