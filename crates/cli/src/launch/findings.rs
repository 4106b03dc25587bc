//! What `mpirun --check` has found. A mistake that many ranks make in one place is shown once.

use std::collections::BTreeSet;

use tutti_job::record::{Call, Finding, Mistake};

/// Past this many, a report is only counted.
const MOST_SHOWN: usize = 100;

/// For the end of a report of a deadlock.
pub const NO_BUFFERING: &str = "  With --check, a send waits for its receive and a collective call for all its members, as the \
    standard allows.\n  If this job finishes without --check, it works only thanks to buffering.";

#[derive(Default)]
pub struct Findings(BTreeSet<(Mistake, Call)>);

impl Findings {
    pub fn hear(&mut self, rank: u32, host: &str, finding: Finding) {
        if self.0.insert((finding.mistake, finding.call.clone())) && self.0.len() <= MOST_SHOWN {
            crate::complain("mpirun", finding.describe(&format!("rank {rank} on {host}")));
        }
    }

    pub fn summary(&self) -> Option<String> {
        let count = self.0.len();
        let shown = if count > MOST_SHOWN { format!(", of which {MOST_SHOWN} are shown") } else { String::new() };
        (count > 0).then(|| format!("--check found {count} mistake{}{shown}", if count == 1 { "" } else { "s" }))
    }
}
