//! The queues of posted receives and of unexpected messages, in the standard's order (MPI 5.0, section 3.5).
//!
//! Most programs match at or near the head, so entries start in a plain queue. When a search would have to go deeper
//! than [`SCAN`], the whole queue moves into hash tables. Each entry moves at most once, so every operation takes
//! amortised constant time, and everything in the tables is older than everything in the queue.

mod chains;

use std::collections::VecDeque;

use self::chains::Chains;
use crate::envelope::{Envelope, Pattern};

const SCAN: usize = 24;

/// An entry in the tables, with its place in the order of arrival.
#[derive(Clone, Copy, Debug)]
struct Filed<K> {
    key: K,
    order: u64,
}

#[derive(Debug)]
struct Queue<K> {
    recent: VecDeque<(K, u32)>,
    /// By id.
    filed: Vec<Option<Filed<K>>>,
    filed_count: usize,
    next_order: u64,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        Self { recent: VecDeque::new(), filed: Vec::new(), filed_count: 0, next_order: 0 }
    }
}

impl<K: Copy> Queue<K> {
    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.filed_count == 0
    }

    #[inline]
    fn scan(&self, fits: impl Fn(&K) -> bool) -> Option<usize> {
        self.recent.iter().take(SCAN).position(|(key, _)| fits(key))
    }

    fn file_all(&mut self, mut index: impl FnMut(K, u32)) {
        for (key, id) in self.recent.drain(..) {
            if self.filed.len() <= id as usize {
                self.filed.resize(id as usize + 1, None);
            }
            self.filed[id as usize] = Some(Filed { key, order: self.next_order });
            (self.next_order, self.filed_count) = (self.next_order + 1, self.filed_count + 1);
            index(key, id);
        }
    }

    fn unfile(&mut self, id: u32) -> Option<K> {
        let filed = self.filed.get_mut(id as usize)?.take()?;
        self.filed_count -= 1;
        Some(filed.key)
    }

    fn order(&self, id: u32) -> Option<u64> {
        self.filed[id as usize].map(|filed| filed.order)
    }

    fn remove_recent(&mut self, id: u32) -> bool {
        self.recent.iter().position(|entry| entry.1 == id).and_then(|at| self.recent.remove(at)).is_some()
    }
}

/// Receives that wait for a message. Each is filed under its own pattern, and a message looks under up to four.
#[derive(Debug, Default)]
pub struct Posted {
    queue: Queue<Pattern>,
    chains: Chains,
    filed_by_shape: [usize; Pattern::SHAPES],
}

impl Posted {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, id: u32) {
        self.queue.recent.push_back((pattern, id));
    }

    /// Removes the oldest receive that accepts `envelope`.
    #[inline(always)]
    pub fn take(&mut self, envelope: Envelope) -> Option<u32> {
        match self.queue.recent.front() {
            Some((pattern, _)) if self.queue.filed_count == 0 && pattern.accepts(envelope) => {
                self.queue.recent.pop_front().map(|(_, id)| id)
            }
            _ if self.queue.is_empty() => None,
            _ => self.search(envelope.rebuilt()),
        }
    }

    #[inline(never)]
    fn search(&mut self, envelope: Envelope) -> Option<u32> {
        let mut oldest = None;
        for shape in 0..Pattern::SHAPES {
            if self.filed_by_shape[shape] > 0
                && let Some(id) = self.chains.first(&envelope.widen(shape))
                && oldest.is_none_or(|other| self.queue.order(id) < self.queue.order(other))
            {
                oldest = Some(id);
            }
        }
        if let Some(id) = oldest {
            self.remove(id);
            return Some(id);
        }
        if let Some(at) = self.queue.scan(|pattern| pattern.accepts(envelope)) {
            return self.queue.recent.remove(at).map(|(_, id)| id);
        }
        if self.queue.recent.len() <= SCAN {
            return None;
        }
        self.file_all();
        self.search(envelope)
    }

    fn file_all(&mut self) {
        self.queue.file_all(|pattern, id| {
            self.filed_by_shape[pattern.shape()] += 1;
            self.chains.push(pattern, id);
        });
    }

    pub fn all(&self) -> Vec<(Pattern, u32)> {
        let filed = self.queue.filed.iter().zip(0..).filter_map(|(filed, id)| Some((filed.as_ref()?.key, id)));
        filed.chain(self.queue.recent.iter().copied()).collect()
    }

    /// Withdraws a receive, and says whether it was still waiting.
    pub fn remove(&mut self, id: u32) -> bool {
        if let Some(pattern) = self.queue.unfile(id) {
            self.filed_by_shape[pattern.shape()] -= 1;
            self.chains.remove(id);
            return true;
        }
        if self.queue.recent.len() <= SCAN {
            return self.queue.remove_recent(id);
        }
        self.file_all();
        self.remove(id)
    }
}

/// Messages that wait for a receive. Each is filed under every shape of pattern that has been asked for.
#[derive(Debug, Default)]
pub struct Unexpected {
    queue: Queue<Envelope>,
    chains: [Chains; Pattern::SHAPES],
    indexed: [bool; Pattern::SHAPES],
}

impl Unexpected {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    #[inline]
    pub fn push(&mut self, envelope: Envelope, id: u32) {
        self.queue.recent.push_back((envelope, id));
    }

    /// The oldest message that `pattern` accepts.
    #[inline(always)]
    pub fn find(&mut self, pattern: &Pattern) -> Option<u32> {
        if self.is_empty() { None } else { self.search(&pattern.rebuilt()) }
    }

    #[inline(never)]
    fn search(&mut self, pattern: &Pattern) -> Option<u32> {
        if self.queue.filed_count > 0 {
            self.index(pattern.shape());
            if let Some(id) = self.chains[pattern.shape()].first(pattern) {
                return Some(id);
            }
        }
        if let Some(at) = self.queue.scan(|&envelope| pattern.accepts(envelope)) {
            return Some(self.queue.recent[at].1);
        }
        if self.queue.recent.len() <= SCAN {
            return None;
        }
        self.queue.file_all(|envelope, id| {
            for shape in (0..Pattern::SHAPES).filter(|&shape| self.indexed[shape]) {
                self.chains[shape].push(envelope.widen(shape), id);
            }
        });
        self.search(pattern)
    }

    /// At most `most` messages, found in as many steps.
    pub fn some(&self, most: usize) -> impl Iterator<Item = (Envelope, u32)> {
        let filed = self.queue.filed.iter().zip(0..).take(if self.queue.filed_count > 0 { most } else { 0 });
        filed
            .filter_map(|(filed, id)| Some((filed.as_ref()?.key, id)))
            .chain(self.queue.recent.iter().copied())
            .take(most)
    }

    /// Starts filing messages under `shape`, beginning with those already filed.
    fn index(&mut self, shape: usize) {
        if !std::mem::replace(&mut self.indexed[shape], true) {
            let mut filed: Vec<_> =
                (0..).zip(&self.queue.filed).filter_map(|(id, filed)| Some((id, (*filed)?))).collect();
            filed.sort_unstable_by_key(|(_, filed)| filed.order);
            filed.into_iter().for_each(|(id, filed)| self.chains[shape].push(filed.key.widen(shape), id));
        }
    }

    /// Withdraws a message, and says whether it was still waiting.
    #[inline]
    pub fn remove(&mut self, id: u32) -> bool {
        if self.queue.unfile(id).is_none() {
            return self.queue.remove_recent(id);
        }
        for shape in (0..Pattern::SHAPES).filter(|&shape| self.indexed[shape]) {
            self.chains[shape].remove(id);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::envelope::Context;

    /// Runs the queues beside plain lists that are searched from the front.
    #[test]
    fn both_queues_agree_with_a_linear_search() {
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
            let (mut receives, mut messages) = (Vec::<(Pattern, u32)>::new(), Vec::<(Envelope, u32)>::new());
            for id in 0..3000 {
                let (context, source, tag) = (Context::new(1, random.u64(..2)), random.u32(..4), random.u32(..30));
                // The tide turns, so that each queue in turn grows long and drains.
                if random.u32(..10) < if id / 300 % 2 == 0 { 2 } else { 8 } {
                    let envelope = Envelope::new(context, source, tag);
                    let expected = receives.iter().position(|(pattern, _)| pattern.accepts(envelope));
                    assert_eq!(posted.take(envelope), expected.map(|at| receives.remove(at).1));
                    if expected.is_none() {
                        unexpected.push(envelope, id);
                        messages.push((envelope, id));
                    }
                } else {
                    let mut maybe = |value| (random.u64(..seed + 2) > 0).then_some(value);
                    let pattern = Pattern::new(context, maybe(source), maybe(tag));
                    let expected = messages.iter().position(|&(envelope, _)| pattern.accepts(envelope));
                    let found = unexpected.find(&pattern);
                    assert_eq!(found, expected.map(|at| messages.remove(at).1));
                    match found {
                        Some(found) => assert!(unexpected.remove(found) && !unexpected.remove(found)),
                        None => {
                            posted.push(pattern, id);
                            receives.push((pattern, id));
                        }
                    }
                }
                if !receives.is_empty() && random.u32(..50) == 0 {
                    let (_, cancelled) = receives.remove(random.usize(..receives.len()));
                    assert!(posted.remove(cancelled) && !posted.remove(cancelled));
                }
            }
        }
    }
}
