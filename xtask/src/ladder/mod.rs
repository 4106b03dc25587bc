//! `make ladder`: programs that were packaged for other MPIs, run unchanged under Tutti. The rungs are in
//! `tests/ladder`.

mod loads;
mod rung;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fmt, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tutti_job::{Abi, Installation};

use self::loads::Watch;
pub use self::rung::Rung;
use self::rung::{Build, Job};
use crate::install::stage;
use crate::job::limited;
use crate::tally::Tally;
use crate::{Bed, Finish, packages, work_directory};

/// In seconds.
const JOB_LIMIT: u32 = 300;
const PREPARATION_LIMIT: u32 = 1200;

/// What Open MPI 4 and 5 need in order to run as root, on few cores, and with no network.
const OPEN_MPI_SETTINGS: [(&str, &str); 7] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
];

/// A rung in one ABI, from one source.
pub struct Case<'a> {
    pub rung: &'a Rung,
    build: &'a Build,
    pub abi: Abi,
}

impl<'a> Case<'a> {
    pub fn all(rungs: &'a [Rung], only_quick: bool) -> Vec<Self> {
        let mut cases = Vec::new();
        for (rung, build) in rungs.iter().flat_map(|rung| rung.builds.iter().map(move |build| (rung, build))) {
            let abis = if only_quick { &build.quick } else { &build.abis };
            cases.extend(abis.iter().map(|&abi| Self { rung, build, abi }));
        }
        cases
    }

    pub fn debian_packages(&self) -> Vec<String> {
        self.build.debian_packages(self.abi)
    }
}

impl fmt::Display for Case<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}, {}", self.rung.name, self.abi.name(), self.build.label())
    }
}

/// Each of `words` is `RUNG`, `RUNG:ABI` or `:ABI`, or else `quick` or `control`. With no choice, all rungs run.
pub fn run(words: &[&str]) -> Result<()> {
    let rungs = Rung::all()?;
    let cases = choose(&rungs, words)?;
    packages::debian(cases.iter().flat_map(Case::debian_packages))?;
    let (tutti, is_control) = (stage(&Abi::ALL)?, words.contains(&"control"));
    let mut tally = Tally::new("ladder", "");
    let mut passes: BTreeMap<&str, BTreeMap<&str, bool>> = BTreeMap::new();
    for case in cases {
        let (area, failures) = (case.to_string(), tally.failures());
        eprintln!("running {area}");
        // A package that is not to be had fails its own rung only.
        if let Err(error) = Attempt::prepare(&case, (!is_control).then_some(&tutti))
            .and_then(|attempt| attempt.run(&area, &mut tally, &tutti))
        {
            tally.judge(&area, "preparing", false, &format!("{error:#}"))?;
        }
        *passes.entry(case.abi.name()).or_default().entry(&case.rung.name).or_insert(true) &=
            tally.failures() == failures;
    }
    let passed = tally.conclude();
    for (abi, rungs) in passes {
        println!("{abi}: {} of {} rungs passed", rungs.values().filter(|&&passed| passed).count(), rungs.len());
    }
    ensure!(passed, "some rungs did not pass");
    Ok(())
}

fn choose<'a>(rungs: &'a [Rung], words: &[&str]) -> Result<Vec<Case<'a>>> {
    let mut cases = Case::all(rungs, words.contains(&"quick"));
    cases.retain(|case| !words.contains(&"control") || case.abi == Abi::OpenMpi);
    let is_named = |case: &Case, choice: &str| {
        let (rung, abi) = choice.split_once(':').unwrap_or((choice, ""));
        ["", &case.rung.name].contains(&rung) && ["", case.abi.name()].contains(&abi)
    };
    let choices: Vec<_> = words.iter().filter(|word| !["quick", "control"].contains(word)).collect();
    for choice in &choices {
        let names = rungs.iter().map(|rung| &*rung.name).collect::<Vec<_>>().join(", ");
        ensure!(cases.iter().any(|case| is_named(case, choice)), "{choice} chooses nothing; the rungs are {names}");
    }
    cases.retain(|case| choices.is_empty() || choices.iter().any(|choice| is_named(case, choice)));
    Ok(cases)
}

pub struct Attempt<'a> {
    case: &'a Case<'a>,
    /// Without it this is a control, which runs under the MPI that the program was packaged for. That shows that the
    /// expected output is right, and that the wrong library is noticed.
    tutti: Option<&'a Installation>,
    prefix: PathBuf,
    /// It starts with the rung's files, and the test hosts can see it.
    directory: TempDir,
}

impl<'a> Attempt<'a> {
    pub fn prepare(case: &'a Case, tutti: Option<&'a Installation>) -> Result<Self> {
        let (prefix, directory) = (case.build.prefix(case.abi)?, TempDir::new_in(work_directory("ladder")?)?);
        for input in fs::read_dir(case.rung.inputs())? {
            let input = input?;
            fs::copy(input.path(), directory.path().join(input.file_name()))?;
        }
        let attempt = Self { case, tutti, prefix, directory };
        let prepared = attempt.shell(limited(PREPARATION_LIMIT), &case.build.prepare)?.finish()?;
        ensure!(prepared.status == 0, "{prepared}");
        Ok(attempt)
    }

    fn is_control(&self) -> bool {
        self.tutti.is_none()
    }

    fn run(&self, area: &str, tally: &mut Tally, tutti: &Installation) -> Result<()> {
        for (number, job) in
            (1..).zip(&self.case.rung.jobs).filter(|(_, job)| !self.is_control() || job.hosts.is_none())
        {
            let bed = job.hosts.map(|hosts| Bed::up(hosts, false)).transpose()?;
            for variables in job.assignments() {
                for &ranks in &job.ranks {
                    let limit = bed.as_ref().map_or_else(|| limited(JOB_LIMIT), |bed| bed.on("host1", JOB_LIMIT));
                    let mut shell = self.shell(limit, &job.run)?;
                    let (complaints, output) = self.examine(shell.envs(variables.clone()), job, ranks, tutti)?;
                    let values: String = variables.iter().map(|(_, value)| format!("{value} ")).collect();
                    let report = format!("{}\n{output}\n{}\n", job.run, complaints.join("\n"));
                    tally.judge(area, &format!("job {number} {values}on {ranks}"), complaints.is_empty(), &report)?;
                }
            }
        }
        Ok(())
    }

    /// Has `limit` run a script as a user would, who has put Tutti first in the path.
    pub fn shell(&self, mut limit: Command, script: &str) -> Result<Command> {
        let first = self.tutti.map_or(&self.prefix, |tutti| &tutti.prefix);
        let rest = env::var_os("PATH").context("PATH is not set")?;
        limit.args(["sh", "-ec", &format!("{}\n{script}", self.case.build.setup)]);
        limit.env("PATH", env::join_paths([first.join("bin")].into_iter().chain(env::split_paths(&rest)))?);
        limit.env("ABI", self.case.abi.name()).env("PREFIX", &self.prefix).env("OMP_NUM_THREADS", "1");
        limit.env("LIB", format!("/usr/lib/{}-linux-gnu", env::consts::ARCH));
        limit.envs(OPEN_MPI_SETTINGS.into_iter().filter(|_| self.is_control()));
        limit.current_dir(&self.directory).stdin(Stdio::null());
        Ok(limit)
    }

    /// Runs one job, and gives what was wrong with it and all that it printed.
    fn examine(
        &self,
        shell: &mut Command,
        job: &Job,
        ranks: usize,
        tutti: &Installation,
    ) -> Result<(Vec<String>, String)> {
        let watch = Watch::over(shell, self.directory.path())?;
        let ended = shell.env("RANKS", ranks.to_string()).finish()?;
        let output = ended.to_string();
        let mut complaints = job.complaints(&output, ranks)?;
        complaints.extend((ended.status != 0).then(|| "it did not exit with 0".into()));
        let soname = self.case.abi.sonames()[0];
        let of_loads = watch.loads()?.complaints(&tutti.libraries().canonicalize()?.join(soname), ranks);
        match self.is_control() {
            true => complaints.extend(of_loads.is_empty().then(|| "Open MPI was taken for Tutti".into())),
            false => complaints.extend(of_loads),
        }
        Ok((complaints, output))
    }
}
