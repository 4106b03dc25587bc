//! Whether a type's runs ascend, found from its plan without spelling them out.

use crate::Datatype;
use crate::plan::{Plan, Run, Steps};

/// How the runs of a type follow each other. Later values are less orderly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sequence {
    /// Each starts after the one before has ended.
    Ascending,
    /// None starts before the one before does.
    Overlapping,
    Disordered,
}

/// Where some runs start, where the last of them starts and ends, and how they follow each other.
#[derive(Clone, Copy)]
struct Outline {
    first: isize,
    last: isize,
    end: isize,
    sequence: Sequence,
}

impl Outline {
    fn of(plan: &Plan) -> Self {
        let of_run = |run: &Run| Self {
            first: run.offset,
            last: run.offset,
            end: run.offset + run.len as isize,
            sequence: Sequence::Ascending,
        };
        let joined = match &plan.steps {
            Steps::Runs(runs) => runs.iter().map(of_run).reduce(Self::then),
            Steps::Sequence(sections) => sections.iter().map(|section| Self::of(&section.plan)).reduce(Self::then),
            Steps::Repeat { offset, stride, each } => {
                Some(Self::of(each).shifted(*offset).repeated(plan.size / each.size, *stride))
            }
        };
        joined.unwrap_or(Self { first: 0, last: 0, end: 0, sequence: Sequence::Ascending })
    }

    fn shifted(self, by: isize) -> Self {
        let [first, last, end] = [self.first, self.last, self.end].map(|at| at.wrapping_add(by));
        Self { first, last, end, ..self }
    }

    fn then(self, next: Self) -> Self {
        let seam = match next.first {
            start if start >= self.end => Sequence::Ascending,
            start if start >= self.last => Sequence::Overlapping,
            _ => Sequence::Disordered,
        };
        Self { first: self.first, sequence: seam.max(self.sequence).max(next.sequence), ..next }
    }

    /// All the seams are alike, so one stands for them.
    fn repeated(self, count: usize, stride: isize) -> Self {
        let sequence = if count > 1 { self.then(self.shifted(stride)).sequence } else { self.sequence };
        Self { first: self.first, sequence, ..self.shifted(stride.wrapping_mul(count as isize - 1)) }
    }
}

impl Datatype {
    /// How the runs follow each other in arrays of each of these lengths.
    pub fn sequences<const N: usize>(&self, counts: [usize; N]) -> [Sequence; N] {
        let outline = Outline::of(self.plan());
        counts.map(|count| outline.repeated(count, self.extent()).sequence)
    }
}
