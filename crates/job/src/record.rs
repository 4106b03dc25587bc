//! What a rank tells `mpirun --profile`, `--trace` and `--check`.

use std::io::{self, Read};
use std::net::Shutdown;

use serde::{Deserialize, Serialize};

use crate::Job;
use crate::stall::Site;
use crate::wire::{self, CardMessage, Line};

/// `mpirun` sets it to one of the two words below.
pub const VARIABLE: &str = "TUTTI_RECORD";
pub const TOTALS: &str = "totals";
pub const TIMELINE: &str = "timeline";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    /// Each span's function is an index into the names.
    Timeline(Vec<String>, Vec<Span>),
    /// All so far. It replaces any earlier one.
    Totals(Totals),
    Finding(Finding),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mistake {
    Types,
    Overlap,
    Changed,
    Leak,
}

/// A function, and where the program called it.
pub type Call = (String, Option<Site>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub mistake: Mistake,
    pub call: Call,
    pub text: String,
    /// A second call that has a part in it.
    pub other: Option<Call>,
}

impl Finding {
    pub fn describe(&self, who: &str) -> String {
        let (heading, relation, advice) = match self.mistake {
            Mistake::Types => ("types differ", "", "Use the same datatypes, in the same order, on both sides."),
            Mistake::Overlap => {
                ("buffers overlap", "That call is", "Give each its own memory, or let one complete first.")
            }
            Mistake::Changed => {
                ("a buffer changed in flight", "It completed in", "Leave it alone until then, or send a copy.")
            }
            Mistake::Leak => ("a handle leaked", "", "Free it, or wait for it, before finalizing."),
        };
        let show = |(name, site): &Call| site.as_ref().map_or(name.clone(), |site| format!("{name} at {site}"));
        let other = self.other.as_ref().map_or(String::new(), |other| format!("  {relation} {}.\n", show(other)));
        format!("check: {heading}, for {who}\n  In {}, {}.\n{other}  {advice}", show(&self.call), self.text)
    }
}

/// One call. Here and below, times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub function: u16,
    pub thread: u32,
    /// Since 1970, by the host's clock.
    pub start: u64,
    pub time: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub calls: u64,
    pub time: u64,
    pub bytes: u64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        *self = Self {
            calls: self.calls + more.calls,
            time: self.time + more.time,
            bytes: self.bytes.saturating_add(more.bytes),
        };
    }
}

/// The messages that a rank has sent, those within collective calls included.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    /// By the receiver's rank in the job.
    pub bytes: std::collections::BTreeMap<u32, u64>,
    /// How many there were of each size, by the number of bits in the size.
    pub sizes: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    /// Since the rank started MPI.
    pub elapsed: u64,
    pub functions: Vec<(String, Usage)>,
    pub traffic: Traffic,
    /// Calls past the most that a timeline has.
    pub untraced: u64,
}

impl Record {
    /// Returns once the launcher has it, so that it is ahead of the news of the rank's end.
    pub fn send(self, job: &Job) -> io::Result<()> {
        let line = Line::new(wire::call(job.roster.id(), job.roster.host())?);
        line.say(&CardMessage::Record(job.rank as u32, self))?;
        let mut stream = line.into_stream();
        stream.shutdown(Shutdown::Write)?;
        stream.read_to_end(&mut Vec::new()).map(drop)
    }
}
