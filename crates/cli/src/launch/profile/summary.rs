//! Adds up the ranks' totals.

use std::collections::BTreeMap;

use tutti_job::record::{Totals, Usage};

/// The functions that the table on the terminal has.
const MOST_ROWS: usize = 12;

pub const COLUMNS: [&str; 7] = ["Function", "Calls", "Bytes", "Mean time", "Of the run", "Most time", "On rank"];

/// One thing's time on each rank that has reported. Times are in nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Spread {
    sum: u64,
    /// This and the next have the rank too.
    least: (u64, u32),
    most: (u64, u32),
}

pub struct Summary<'a> {
    pub ranks: &'a BTreeMap<u32, Totals>,
    pub size: usize,
    /// The costliest first.
    functions: Vec<(&'a str, Usage, Spread)>,
    elapsed: Spread,
    in_mpi: Spread,
    outside: Spread,
}

pub fn time_in_mpi(totals: &Totals) -> u64 {
    totals.functions.iter().map(|(_, usage)| usage.time).sum()
}

/// With three digits or so, in the largest of `units` that leaves at least 1.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= step && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = if unit == 0 || value >= 100.0 {
        0
    } else if value >= 10.0 {
        1
    } else {
        2
    };
    format!("{value:.decimals$} {}", units[unit])
}

pub fn time(nanoseconds: u64) -> String {
    scaled(nanoseconds as f64, 1e3, &["ns", "us", "ms", "s"])
}

pub fn bytes(bytes: u64) -> String {
    scaled(bytes as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
}

impl<'a> Summary<'a> {
    pub fn new(ranks: &'a BTreeMap<u32, Totals>, size: usize) -> Self {
        let spread = |time: &dyn Fn(&Totals) -> u64| {
            let times = || ranks.iter().map(|(&rank, totals)| (time(totals), rank));
            let sum = times().map(|(time, _)| time).sum();
            Spread { sum, least: times().min().unwrap_or_default(), most: times().max().unwrap_or_default() }
        };
        let mut by_name = BTreeMap::<_, (Usage, Spread)>::new();
        for (&rank, totals) in ranks {
            for (name, usage) in &totals.functions {
                let (all, spread) = by_name.entry(&**name).or_default();
                *all += *usage;
                (spread.sum, spread.most) = (all.time, spread.most.max((usage.time, rank)));
            }
        }
        let mut functions: Vec<_> = by_name.into_iter().map(|(name, (usage, spread))| (name, usage, spread)).collect();
        functions.sort_by_key(|(_, usage, _)| std::cmp::Reverse(usage.time));
        Self {
            ranks,
            size,
            functions,
            elapsed: spread(&|totals| totals.elapsed),
            in_mpi: spread(&time_in_mpi),
            outside: spread(&|totals| totals.elapsed.saturating_sub(time_in_mpi(totals))),
        }
    }

    fn mean(&self, spread: &Spread) -> u64 {
        spread.sum / self.ranks.len().max(1) as u64
    }

    fn share(&self, spread: &Spread) -> String {
        format!("{:.1}%", 100.0 * spread.sum as f64 / self.elapsed.sum.max(1) as f64)
    }

    /// Sentences on the whole job.
    pub fn findings(&self) -> Vec<String> {
        let (heard, Spread { least, most, .. }) = (self.ranks.len(), self.outside);
        let missing = (heard < self.size)
            .then(|| format!("{} of {} ranks never finalized MPI, and are left out.", self.size - heard, self.size));
        let whole = format!(
            "The run took {} on {heard} ranks, {} of it in MPI.",
            time(self.elapsed.most.0),
            self.share(&self.in_mpi)
        );
        let imbalance = format!(
            "Outside MPI, rank {} spent the most time, {}, which is {:.2} times the mean; rank {} spent the least, {}.",
            most.1,
            time(most.0),
            most.0 as f64 / self.mean(&self.outside).max(1) as f64,
            least.1,
            time(least.0)
        );
        [missing, (heard > 0).then_some(whole), (heard > 1).then_some(imbalance)].into_iter().flatten().collect()
    }

    /// Under [`COLUMNS`].
    pub fn rows(&self) -> impl Iterator<Item = [String; COLUMNS.len()]> {
        self.functions.iter().map(|(name, usage, spread)| {
            let (mean, (most, rank)) = (time(self.mean(spread)), spread.most);
            [
                (*name).into(),
                usage.calls.to_string(),
                bytes(usage.bytes),
                mean,
                self.share(spread),
                time(most),
                rank.to_string(),
            ]
        })
    }

    pub fn text(&self) -> String {
        let width =
            self.functions.iter().take(MOST_ROWS).map(|function| function.0.len()).fold(COLUMNS[0].len(), usize::max);
        let line = |[name, figures @ ..]: [String; COLUMNS.len()]| {
            format!("  {name:width$}{}\n", figures.map(|figure| format!("{figure:>12}")).concat())
        };
        let table: String =
            [COLUMNS.map(String::from)].into_iter().chain(self.rows().take(MOST_ROWS)).map(line).collect();
        format!("profile\n{}\n{table}", self.findings().join("\n"))
    }
}
