//! Handles that the program has been given and has not freed.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tutti_job::record::Mistake;

use super::findings;
use crate::boundary::Trail;
use crate::c;
use crate::handles::{Handle, Kind};

/// By their error classes. The other kinds may be freed after finalizing.
const WATCHED: [i64; 7] = [c::ERR_COMM, c::ERR_FILE, c::ERR_GROUP, c::ERR_OP, c::ERR_REQUEST, c::ERR_TYPE, c::ERR_WIN];

/// By noun and handle: where each of the program's references came from.
static GIVEN: Mutex<BTreeMap<(&str, u64), Vec<Trail>>> = Mutex::new(BTreeMap::new());

#[inline(never)]
pub fn note_given(kind: &Kind, handle: Handle) {
    if super::is_on() && WATCHED.contains(&kind.class) {
        let trail = Trail::here();
        GIVEN.lock().entry((kind.noun, handle.0)).or_default().push(trail);
    }
}

#[inline(never)]
pub fn note_released(kind: &Kind, handle: Handle) {
    if !super::is_on() {
        return;
    }
    let (key, mut given) = ((kind.noun, handle.0), GIVEN.lock());
    if given.get_mut(&key).is_some_and(|trails| trails.pop().is_some() && trails.is_empty()) {
        given.remove(&key);
    }
}

/// `unfinished` are the requests that were neither completed nor freed.
pub fn report<'a>(unfinished: impl Iterator<Item = &'a Trail>) {
    let (given, mut counts) = (std::mem::take(&mut *GIVEN.lock()), BTreeMap::<_, usize>::new());
    for ((noun, _), trails) in &given {
        trails.iter().for_each(|trail| *counts.entry((trail, *noun, "freed")).or_default() += 1);
    }
    unfinished.for_each(|trail| *counts.entry((trail, "a request", "waited for")).or_default() += 1);
    // A spawned job needn't free its parent, and these types can't be freed.
    let is_exempt = |call: String| call.starts_with("MPI_Init") || call.starts_with("MPI_Type_create_f90");
    for ((trail, noun, omission), count) in counts {
        if !is_exempt(trail.call().0) {
            let times = if count == 1 { String::new() } else { format!(", {count} times") };
            findings::add(Mistake::Leak, trail, format!("it gave {noun} that was never {omission}{times}"), None);
        }
    }
}
