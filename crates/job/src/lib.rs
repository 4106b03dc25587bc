//! Who is in a job and where, and the settings it runs with. Nothing here knows of messages.
//!
//! A process takes its place with [`Job::join`], which waits for no other rank. The ranks on one host share a
//! [`Roster`], and learn how to reach the others through their [`Launcher`].

#![deny(unsafe_code)]

mod abi;
mod farewell;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod hosts;
mod installation;
mod join;
mod launchers;
mod meeting;
#[allow(unsafe_code)]
mod memory;
mod names;
#[allow(unsafe_code)]
mod other_process;
pub mod record;
mod roster;
#[allow(unsafe_code)]
mod segment;
pub mod settings;
pub mod socket;
pub mod spawn;
pub mod stall;
#[allow(unsafe_code)]
pub mod system;
pub mod topology;
pub mod wire;

pub use abi::Abi;
pub use hosts::{HostMap, MAX_RANKS};
pub use installation::Installation;
pub use join::{Job, JoinError};
pub use launchers::pmix::declared as pmix;
pub use launchers::{Deliver, Launcher, MAX_CARD};
pub use memory::Mapping;
pub use names::Names;
pub use other_process::{Invitation, OtherProcess, Ticket};
pub use roster::{Exit, MAX_LOCAL_RANKS, Roster, Stage};
pub use segment::Segment;

/// This machine's name, as messages and `MPI_Get_processor_name` give it.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The end of a message about a wrong `word`: the candidate most like it, or nothing if none is like it at all.
pub fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let likeness = |candidate: &str| {
        strsim::normalized_damerau_levenshtein(&word.to_ascii_lowercase(), &candidate.to_ascii_lowercase())
    };
    // A word of twice the length can't be like it, and comparing takes memory for every pair of letters.
    let nearest = candidates
        .into_iter()
        .filter(|candidate| word.len() <= 2 * candidate.len())
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    nearest.filter(|best| likeness(best) >= 0.5).map_or(String::new(), |best| format!("; did you mean {best}?"))
}

/// The lines of a user's file, however it was saved, with their numbers.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')))
}

/// Those that say something, without their `#` comments.
pub fn meaningful_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = numbered_lines(text).map(|(number, line)| (number, line.split('#').next().unwrap_or("").trim()));
    lines.filter(|(_, line)| !line.is_empty())
}
