//! `make bench`: times `bench/cases.c` under Tutti and four other MPIs, taking turns, in one run.

mod contender;
pub mod instructions;
mod suites;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;
use std::{fs, iter};

use anyhow::{Context, Result, bail, ensure};
use tutti_job::Abi;

use self::contender::Contender;
use crate::install::stage;
use crate::{Bed, Finish, Run, source, work_directory};

/// A case this much slower than the fastest peer is beyond the noise.
const NOISE: f64 = 0.9;
/// The case that times a whole empty job.
const START: &str = "start";

/// Prints the time of a command as that case's, without the time that it takes to get onto a test host.
const TIMED: &str = r#"began=${EPOCHREALTIME/./}; "$@" && echo start $((${EPOCHREALTIME/./} - began))"#;
/// The test hosts share this machine's cores, and must not both choose the first.
const PINNED: &str = "exec taskset -c $(($(hostname | tr -dc 0-9) - 1)) \"$@\"\n";

/// Infinite if there are none.
pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures.get(figures.len() / 2).copied().unwrap_or(f64::INFINITY)
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

/// A line of `bench/groups.txt`.
struct Group<'a> {
    name: &'a str,
    goal: f64,
    ranks: usize,
    threads: bool,
    /// Whether its two ranks are on two test hosts, over TCP.
    is_apart: bool,
    /// Whether it starts further jobs, for which the peers use the network. It runs on one test host.
    spawns: bool,
    cases: Vec<&'a str>,
}

impl Group<'_> {
    fn needs_bed(&self) -> bool {
        self.is_apart || self.spawns
    }
}

fn groups() -> Result<Vec<Group<'static>>> {
    let table = fs::read_to_string(source("bench/groups.txt"))?.leak();
    let rows =
        table.split("\n\n").filter(|row| !row.starts_with('#')).map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.map(|words| match &words[..] {
        [name, goal, ranks, level, cases @ ..] => Ok(Group {
            name,
            goal: goal.parse()?,
            ranks: ranks.parse()?,
            threads: *level == "multiple",
            is_apart: *level == "hosts",
            spawns: *level == "spawning",
            cases: cases.into(),
        }),
        _ => bail!("in groups.txt: {words:?}"),
    })
    .collect()
}

impl Contender {
    fn program(&self) -> Result<PathBuf> {
        Ok(work_directory("bench")?.join(self.name))
    }

    fn compile(&self) -> Result<()> {
        let mut mpicc = Command::new(self.installation.program("mpicc"));
        mpicc
            .args([&self.compiler_flag, "-O2", "-pthread"])
            .arg(source("bench/cases.c"))
            .arg("-o")
            .arg(self.program()?);
        mpicc.envs(self.variables.clone()).run()
    }

    fn flags_for(&self, group: &Group) -> Option<&'static str> {
        match group {
            Group { spawns: true, .. } => self.flags[3],
            Group { is_apart: true, .. } => self.flags[2],
            _ => self.flags_on_one_host(group.ranks),
        }
    }

    /// The figure of each case that it finished.
    fn measure(&self, group: &Group, bed: Option<&Bed>) -> Result<Vec<(String, f64)>> {
        let (is_start, mpirun) = (group.cases == [START], self.installation.program("mpirun"));
        // A start takes a few milliseconds, so it is timed with nothing in front of the launcher.
        let mut job = bed.map_or_else(
            || Command::new(if is_start { mpirun.as_path() } else { "timeout".as_ref() }),
            |bed| bed.on("host1", 120),
        );
        match (bed, is_start) {
            (None, true) => &mut job,
            (None, false) => job.args(["-k", "5", "120"]).arg(&mpirun),
            (Some(_), _) => job.args(is_start.then_some(["bash", "-c", TIMED, "bash"]).iter().flatten()).arg(&mpirun),
        };
        job.args(self.flags_for(group).unwrap_or("").split_whitespace()).args(["-n", &group.ranks.to_string()]);
        if group.is_apart && !is_start {
            let pinned = work_directory("bench")?.join("pinned");
            std::fs::write(&pinned, PINNED)?;
            job.arg("sh").arg(pinned);
        }
        job.arg(self.program()?).args(group.cases.iter().filter(|&&case| case != START));
        job.env_remove("LD_LIBRARY_PATH")
            .envs(self.variables.clone())
            .envs(group.threads.then_some(("CASES_THREADS", "1")));
        let (began, ended) = (Instant::now(), job.finish()?);
        let whole = (is_start && bed.is_none() && ended.status == 0)
            .then(|| (START.into(), 1e6 * began.elapsed().as_secs_f64()));
        let row =
            |line: &str| line.split_once(' ').and_then(|(case, figure)| Some((case.into(), figure.parse().ok()?)));
        Ok(ended.output.lines().filter_map(row).chain(whole).collect())
    }
}

/// Prints a group's table, and returns for each case the best peer's figure over ours. Ours comes last.
fn run_group(group: &Group, contenders: &[Contender], rounds: usize) -> Result<Vec<f64>> {
    let running: Vec<_> = contenders.iter().filter(|contender| contender.flags_for(group).is_some()).collect();
    let bed = group.needs_bed().then(|| Bed::up(2, false)).transpose()?;
    let mut samples = HashMap::<_, Vec<f64>>::new();
    for contender in iter::repeat_n(&running, rounds).flatten() {
        for (case, figure) in contender.measure(group, bed.as_ref())? {
            samples.entry((contender.name, case)).or_default().push(figure);
        }
    }
    let names: String = running.iter().map(|contender| format!("{:>12}", contender.name)).collect();
    println!("\n{:28}{names}   ratio", format!("{}, {} ranks", group.name, group.ranks));
    let ratio = |case: &&str| {
        let figures = |contender: &&Contender| samples.remove(&(contender.name, case.to_string())).unwrap_or_default();
        let medians: Vec<_> = running.iter().map(figures).map(median).collect();
        let (ours, peers) = medians.split_last().context("nothing ran")?;
        let best = peers.iter().copied().fold(f64::INFINITY, f64::min);
        ensure!(best.is_finite(), "no peer ran {case}");
        println!(
            "{case:28}{}{:8.2}",
            medians.iter().map(|figure| format!("{figure:12.3}")).collect::<String>(),
            best / ours
        );
        Ok(best / ours)
    };
    group.cases.iter().map(ratio).collect()
}

/// `words` are names of groups, cases such as `allreduce:3000`, or outside programs such as `osu` and `IMB-RMA`, and
/// `--rounds=`, `--abi=` and, but for groups, `--ranks=`.
pub fn run(words: &[&str]) -> Result<()> {
    let option =
        |name: &str| words.iter().find_map(|word| word.strip_prefix("--")?.strip_prefix(name)?.strip_prefix('='));
    let number = |name, default| {
        option(name).map_or(Ok(default), str::parse).with_context(|| format!("--{name} must be a number"))
    };
    let abi =
        option("abi").map_or(Some(Abi::DEFAULT), Abi::named).context("--abi must be standard, mpich or openmpi")?;
    let (cases, names): (Vec<&str>, Vec<_>) =
        words.iter().filter(|word| !word.starts_with("--")).partition(|word| word.contains(':'));
    if !names.is_empty()
        && names.iter().all(|name| ["osu", "imb"].iter().any(|suite| name.to_lowercase().starts_with(suite)))
    {
        return suites::run(&names, number("ranks", 2)?, number("rounds", 3)?);
    }
    let mut groups = groups()?;
    if let Some(unknown) = names.iter().find(|&&name| groups.iter().all(|group| group.name != name)) {
        bail!("{unknown} is not a group in bench/groups.txt");
    }
    groups.retain(|group| names.contains(&group.name) || names.len() + cases.len() == 0 && !group.needs_bed());
    if !cases.is_empty() {
        groups.push(Group {
            name: "cases",
            goal: 1.0,
            ranks: number("ranks", 2)?,
            threads: false,
            is_apart: false,
            spawns: false,
            cases,
        });
    }

    let contenders = Contender::all(stage(&[abi])?, abi)?;
    contenders.iter().try_for_each(Contender::compile)?;
    let (mut summary, mut short) = (String::new(), Vec::new());
    for group in &groups {
        let ratios = run_group(group, &contenders, number("rounds", 5)?)?;
        let mean = geometric_mean(&ratios);
        let worst = ratios.into_iter().fold(f64::INFINITY, f64::min);
        summary += &format!("{:10} {mean:6.2}x of {}x, worst case {worst:.2}x\n", group.name, group.goal);
        short.extend((mean < group.goal || worst < NOISE).then_some(group.name));
    }
    println!("\n{summary}");
    ensure!(short.is_empty(), "these groups fall short: {}", short.join(", "));
    Ok(())
}
