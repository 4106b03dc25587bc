//! Says what ranks are doing, with like ranks grouped, so that a report on any job fits on a screen or two.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use super::{Hope, Site, Wait};
use crate::Stage;

const MOST_GROUPS: usize = 12;
/// Of each group, the ranks whose needs are shown.
const MOST_DETAILS: usize = 3;
/// Of a list of ranks, or a chain of them.
const MOST_ITEMS: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Activity {
    Waiting(Wait),
    Running(Stage),
    Ended,
}

impl fmt::Display for Site {
    /// With binutils and debug information it is a source line, and otherwise an offset in a file.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut addr2line = Command::new("addr2line");
        addr2line.arg("-Cfe").arg(&self.file).arg(format!("{:#x}", self.address)).stdin(Stdio::null());
        let answer =
            String::from_utf8_lossy(&addr2line.output().map_or(Vec::new(), |output| output.stdout)).into_owned();
        let (function, line) = answer.split_once('\n').unwrap_or_default();
        let line = line.split(" (discriminator").next().unwrap_or_default().trim_end();
        if line.rsplit(':').next().is_some_and(|number| number.parse().is_ok_and(|number: u32| number > 0)) {
            return write!(f, "{line} in {function}");
        }
        write!(f, "{}+{:#x}", self.file.display(), self.address)
    }
}

/// As in "ranks 0-3, 8". They ascend.
fn name(ranks: &[u32]) -> String {
    let span = |run: &[u32]| if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() };
    let mut runs = ranks.chunk_by(|a, b| a + 1 == *b);
    let shown: Vec<_> = runs.by_ref().take(MOST_ITEMS).map(span).collect();
    let others = match runs.flatten().count() {
        0 => String::new(),
        others => format!(" and {others} more"),
    };
    format!("rank{} {}{others}", if ranks.len() == 1 { "" } else { "s" }, shown.join(", "))
}

/// A line for each group of ranks, and lines under it for what some of them need.
pub fn census(mut ranks: Vec<(u32, Activity)>) -> String {
    ranks.sort_by_key(|(rank, _)| *rank);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (rank, activity) in &ranks {
        let (doing, site, needs) = match activity {
            Activity::Waiting(wait) => (format!("in {}", wait.call), wait.site.as_ref(), &wait.needs[..]),
            Activity::Ended => ("ended".into(), None, &[][..]),
            Activity::Running(Stage::Absent) => ("running, and yet to start MPI".into(), None, &[][..]),
            Activity::Running(Stage::InWorld | Stage::InSession) => {
                ("computing, or in short calls".into(), None, &[][..])
            }
            Activity::Running(_) => ("running, and done with MPI".into(), None, &[][..]),
        };
        groups.entry((doing, site)).or_default().push((*rank, needs));
    }
    // The odd ones out are likeliest to be at fault.
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, members)| (members.len(), members[0].0));
    let left_out = groups.len().saturating_sub(MOST_GROUPS);
    let mut text = String::new();
    for ((doing, site), members) in groups.into_iter().take(MOST_GROUPS) {
        let site = site.map_or(String::new(), |site| format!(" at {site}"));
        text += &format!("  {}: {doing}{site}\n", name(&members.iter().map(|member| member.0).collect::<Vec<_>>()));
        let mut alike = indexmap::IndexMap::<_, Vec<_>>::new();
        members
            .iter()
            .filter(|member| !member.1.is_empty())
            .for_each(|(rank, needs)| alike.entry(needs).or_default().push(*rank));
        for (needs, ranks) in alike.iter().take(MOST_DETAILS) {
            let verb = if ranks.len() == 1 { "waits" } else { "wait" };
            text.extend(needs.iter().map(|need| format!("    {} {verb} for {need}\n", name(ranks))));
        }
        if alike.len() > MOST_DETAILS {
            text += &format!("    and so on, for {} more\n", alike.values().skip(MOST_DETAILS).flatten().count());
        }
    }
    if left_out > 0 {
        text += &format!("  and {left_out} more groups\n");
    }
    // Names come from the program, and must not steer the terminal.
    text.replace(|character: char| character.is_control() && character != '\n', "?")
}

pub(super) fn deadlock(waits: &[(u32, Wait)], hope: Hope) -> String {
    let heading = match hope {
        Hope::None => "deadlock: every rank is waiting, and nothing is on its way",
        _ => "likely deadlock: every rank is waiting, and nothing is on its way, but idle threads may yet call MPI",
    };
    let ranks = waits.iter().map(|(rank, wait)| (*rank, Activity::Waiting(wait.clone()))).collect();
    format!("{heading}\n{}{}", census(ranks), cause(waits).unwrap_or_default()).trim_end().into()
}

/// Follows the waits from the lowest rank, to a circle or to a rank that has ended.
fn cause(waits: &[(u32, Wait)]) -> Option<String> {
    let awaited: HashMap<_, _> = waits.iter().map(|(rank, wait)| (*rank, wait.awaited)).collect();
    let mut path = indexmap::IndexSet::new();
    let mut rank = *awaited.iter().filter(|(_, next)| next.is_some()).min()?.0;
    while path.insert(rank) {
        let next = awaited[&rank]?;
        if !awaited.contains_key(&next) {
            return Some(format!("  Rank {rank} waits for rank {next}, which has ended."));
        }
        rank = next;
    }
    let circle = &path[path.get_index_of(&rank)?..];
    let mut steps: Vec<_> = circle.iter().take(MOST_ITEMS).map(u32::to_string).collect();
    steps.extend((circle.len() > MOST_ITEMS).then(|| format!("({} more)", circle.len() - MOST_ITEMS)));
    Some(format!("  These ranks wait in a circle: {} -> {rank}", steps.join(" -> ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_report_on_a_large_job_is_short_and_starts_with_the_odd_rank() {
        let size = 100_000;
        let wait = |rank: u32| {
            let (call, next) = (if rank == 77 { "MPI_Probe" } else { "MPI_Send" }, (rank + 1) % size);
            let needs = vec![format!("rank {next} on \x1b[2J")];
            (rank, Wait { call: call.into(), site: None, needs, awaited: Some(next), hope: Hope::None })
        };
        let report = deadlock(&(0..size).map(wait).collect::<Vec<_>>(), Hope::None);
        let expected = "  rank 77: in MPI_Probe
    rank 77 waits for rank 78 on ?[2J
  ranks 0-76, 78-99999: in MPI_Send
    rank 0 waits for rank 1 on ?[2J
    rank 1 waits for rank 2 on ?[2J
    rank 2 waits for rank 3 on ?[2J
    and so on, for 99996 more
  These ranks wait in a circle: 0 -> 1 -> 2 -> 3 -> 4 -> 5 -> 6 -> 7 -> (99992 more) -> 0";
        assert_eq!(report.split_once('\n').unwrap().1, expected);
    }
}
