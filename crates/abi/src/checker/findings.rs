//! Takes what has been found to the user, once for each kind of mistake and each way of reaching it.

use std::collections::BTreeSet;
use std::io::Write;

use parking_lot::Mutex;
use tutti_job::record::{Finding, Mistake, Record};

use crate::boundary::Trail;
use crate::process;

struct Unsent {
    mistake: Mistake,
    trail: Trail,
    text: String,
    other: Option<Trail>,
}

static SEEN: Mutex<BTreeSet<(Mistake, Trail)>> = Mutex::new(BTreeSet::new());
static UNSENT: Mutex<Vec<Unsent>> = Mutex::new(Vec::new());

/// `other` is a second call that has a part in it. This never waits, so it may be called under any lock.
pub fn add(mistake: Mistake, trail: &Trail, text: String, other: Option<&Trail>) {
    if SEEN.lock().insert((mistake, trail.clone())) {
        UNSENT.lock().push(Unsent { mistake, trail: trail.clone(), text, other: other.cloned() });
    }
}

pub fn send() {
    let unsent = std::mem::take(&mut *UNSENT.lock());
    for Unsent { mistake, trail, text, other } in unsent {
        let finding = Finding { mistake, call: trail.call(), text, other: other.as_ref().map(Trail::call) };
        let job = process::engine().ok().map(|engine| engine.job()).filter(|job| job.launcher.keeps_vigil());
        if job.is_none_or(|job| Record::Finding(finding.clone()).send(job).is_err()) {
            let _ = std::io::stderr().write_all(format!("tutti: {}\n", finding.describe(&process::who())).as_bytes());
        }
    }
}
