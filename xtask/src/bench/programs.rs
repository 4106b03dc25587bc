//! `make bench ARGS=programs`: whole programs from start to finish, under each MPI that their binaries can load.
//!
//! They are the rungs of the ladder that have a `timed` job.

use std::iter;
use std::time::Instant;

use anyhow::{Result, ensure};
use tutti_job::Abi;

use super::comparison::Comparison;
use super::contender::{Contender, OURS};
use super::groups::Setting;
use super::steady::steadily;
use crate::ladder::{Attempt, Case, Rung};
use crate::{Finish, limited, packages};

pub const RANKS: [usize; 2] = [2, 8];
/// In seconds.
const LIMIT: u32 = 300;

/// Stands in for the `mpirun -n N` of a rung's script.
const MPIRUN: &str = r#"mpirun() { shift 2; "$LAUNCHER" $FLAGS -n $RANKS env LD_PRELOAD="$LIBRARY" "$@"; }"#;

/// Each of `names` is a rung's. With none, all run.
pub fn run(names: &[&str], ranks: &[usize], rounds: usize) -> Result<()> {
    let mut rungs = Rung::all()?;
    rungs.retain(|rung| rung.timed.is_some() && (names.is_empty() || names.contains(&&*rung.name)));
    let cases = Case::all(&rungs, false);
    packages::debian(cases.iter().flat_map(Case::debian_packages))?;
    let (mut contenders, mut comparison) = (Contender::all(&Abi::ALL)?, Comparison::default());
    contenders.insert(0, Contender::debian_open_mpi()?);
    for case in &cases {
        let (attempt, Some(job)) = (Attempt::prepare(case, None)?, &case.rung.timed) else { continue };
        eprintln!("running {case}");
        let able = contenders.iter().filter(|contender| contender.name == OURS || contender.abi == case.abi);
        for (&ranks, contender) in
            iter::repeat_n(ranks, rounds).flatten().flat_map(|ranks| iter::repeat(ranks).zip(able.clone()))
        {
            let Some(flags) = contender.flags(Setting::Plain, ranks) else { continue };
            let mut shell = attempt.shell(limited(LIMIT), &format!("{MPIRUN}\n{}", job.run))?;
            shell.envs(contender.variables.iter().filter(|(name, _)| *name != "LD_LIBRARY_PATH").cloned());
            shell.env("LAUNCHER", contender.installation.program("mpirun")).env("FLAGS", flags);
            shell.env("LIBRARY", contender.library(case.abi)).env("RANKS", ranks.to_string());
            let (began, ended, finished) = steadily(|| Ok((Instant::now(), shell.finish()?, Instant::now())))?;
            if ended.status == 0 && job.complaints(&ended.to_string(), ranks)?.is_empty() {
                comparison.add((case.to_string(), ranks as u64), contender.name, (finished - began).as_secs_f64());
            } else {
                eprintln!("  on {ranks} ranks it failed under {}, with status {}", contender.name, ended.status);
            }
        }
    }
    let ratios = comparison.report("programs")?;
    let hold = |&&ranks: &&usize| ratios.hold(&format!("{ranks} ranks"), 1.0, |row| row.1 == ranks as u64);
    ensure!(ranks.iter().filter(hold).count() == ranks.len(), "some programs are slower than under a peer");
    Ok(())
}
