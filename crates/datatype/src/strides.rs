//! Where a range of packed bytes lies, spelt out so that it can be sent to another process or applied to a file.

use std::ops::{ControlFlow, Range};

use crate::Datatype;
use crate::plan::{Plan, Steps};

/// `count` runs of `len` bytes, the first at `offset` and each `step` after the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stride {
    pub offset: isize,
    pub len: usize,
    pub step: isize,
    pub count: usize,
}

impl Stride {
    pub const ENCODED_BYTES: usize = 32;

    pub fn run(offset: isize, len: usize) -> Self {
        Self { offset, len, step: 0, count: 1 }
    }

    pub fn bytes(&self) -> usize {
        self.len * self.count
    }

    pub fn offsets(self) -> impl Iterator<Item = isize> {
        (0..self.count as isize).map(move |index| self.offset + index * self.step)
    }

    /// From its lowest byte to its highest, unless it is empty or they are out of any range.
    pub fn span(&self) -> Option<Range<isize>> {
        isize::try_from(self.len.checked_mul(self.count)?).ok().filter(|&bytes| bytes > 0)?;
        let last = self.offset.checked_add(self.step.checked_mul(self.count as isize - 1)?)?;
        Some(self.offset.min(last)..self.offset.max(last).checked_add_unsigned(self.len)?)
    }

    /// The span of all that have one.
    pub fn span_of<'a>(strides: impl IntoIterator<Item = &'a Self>) -> Option<Range<isize>> {
        strides.into_iter().filter_map(Self::span).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    /// What ascending `strides` have within `bounds`.
    pub fn clip(strides: &[Self], bounds: Range<isize>) -> Vec<Self> {
        let mut inside = Vec::new();
        let cut = |offset: isize, len: usize| {
            let part = offset.max(bounds.start)..bounds.end.min(offset + len as isize);
            Self::run(part.start, part.len())
        };
        for &stride @ Self { offset, len, step, count } in strides {
            // The number of runs that start before `at`.
            let before =
                |at: isize| (at.saturating_sub(offset).max(0) as usize).div_ceil(step.max(1) as usize).min(count);
            let start_of = |index: usize| offset + index as isize * step;
            let (first, end) = (before(bounds.start + 1 - len as isize), before(bounds.end));
            if first < end {
                inside.push(cut(start_of(first), len));
            }
            if first + 1 < end {
                inside.push(Self { offset: start_of(first + 1), count: end - first - 2, ..stride });
                inside.push(cut(start_of(end - 1), len));
            }
        }
        inside.retain(|stride| stride.bytes() > 0);
        inside
    }

    pub fn encode(strides: &[Self]) -> Vec<u8> {
        let words = |stride: &Self| [stride.offset as u64, stride.len as u64, stride.step as u64, stride.count as u64];
        strides
            .iter()
            .map(|stride| words(stride).map(u64::to_le_bytes))
            .collect::<Vec<_>>()
            .into_flattened()
            .into_flattened()
    }

    pub fn decode(bytes: &[u8]) -> Vec<Self> {
        let stride = |words: &[[u8; 8]; 4]| {
            let [offset, len, step, count] = words.map(usize::from_le_bytes);
            Self { offset: offset as isize, len, step: step as isize, count }
        };
        bytes.as_chunks().0.as_chunks().0.iter().map(stride).collect()
    }
}

type Visit<'a> = &'a mut dyn FnMut(Stride) -> ControlFlow<()>;

/// Visits the part of `plan`, placed at `base`, that has the packed bytes in `range`, which is not empty.
fn walk(plan: &Plan, base: isize, range: Range<usize>, visit: Visit) -> ControlFlow<()> {
    let within = |at: usize, len: usize| range.start.saturating_sub(at)..len.min(range.end - at);
    match &plan.steps {
        Steps::Runs(runs) => {
            let runs = &runs[runs.partition_point(|run| run.at <= range.start) - 1..];
            runs.iter().take_while(|run| run.at < range.end).try_for_each(|run| {
                let part = within(run.at, run.len);
                visit(Stride::run(base.wrapping_add(run.offset) + part.start as isize, part.len()))
            })
        }
        Steps::Sequence(sections) => {
            let sections = &sections[sections.partition_point(|section| section.at <= range.start) - 1..];
            let mut sections = sections.iter().take_while(|section| section.at < range.end);
            sections.try_for_each(|section| walk(&section.plan, base, within(section.at, section.plan.size), visit))
        }
        Steps::Repeat { offset, stride, each } => {
            let place = |item: usize| base.wrapping_add(*offset).wrapping_add(stride.wrapping_mul(item as isize));
            let (mut item, whole_end) = (range.start / each.size, range.end / each.size);
            while item * each.size < range.end {
                let part = within(item * each.size, each.size);
                item += match each.single_run().filter(|_| part.len() == each.size) {
                    Some(run) => {
                        let (offset, count) = (place(item).wrapping_add(run.offset), whole_end - item);
                        visit(match count == 1 || *stride == run.len as isize {
                            true => Stride::run(offset, count * run.len),
                            false => Stride { offset, len: run.len, step: *stride, count },
                        })?;
                        count
                    }
                    None => walk(each, place(item), part, visit).map_continue(|()| 1)?,
                };
            }
            ControlFlow::Continue(())
        }
    }
}

/// These are about an array of items that starts at 0. Those that take packed bytes need a committed type, and a
/// [`Self::span`] that covers them.
impl Datatype {
    /// From the lowest byte of `count` items to the highest, if that can be counted.
    #[inline]
    pub fn span(&self, count: usize) -> Option<Range<isize>> {
        let items = Stride { offset: self.true_lower_bound(), len: 1, step: self.extent(), count }.span()?;
        Some(items.start..items.end.checked_add(self.true_extent() - 1)?)
    }

    fn array(&self) -> &Plan {
        &self.compiled().expect("the type is committed").array
    }

    pub fn offset_of(&self, packed: usize) -> isize {
        let mut offset = 0;
        let _ = walk(self.array(), 0, packed..packed + 1, &mut |stride| {
            offset = stride.offset;
            ControlFlow::Break(())
        });
        offset
    }

    /// Where the `packed` bytes lie, counting from `base`, or as many of them as the `most` strides cover.
    pub fn strides(&self, base: isize, packed: Range<usize>, most: usize) -> Vec<Stride> {
        strides_of(self.array(), base, packed, most)
    }
}

pub(crate) fn strides_of(plan: &Plan, base: isize, packed: Range<usize>, most: usize) -> Vec<Stride> {
    let mut strides: Vec<Stride> = Vec::new();
    if !packed.is_empty() {
        let _ = walk(plan, base, packed, &mut |next| {
            let is_full = strides.len() == most;
            match strides.last_mut() {
                Some(last) if last.count + next.count == 2 && last.offset + last.len as isize == next.offset => {
                    last.len += next.len;
                }
                _ if is_full => return ControlFlow::Break(()),
                _ => strides.push(next),
            }
            ControlFlow::Continue(())
        });
    }
    strides
}
