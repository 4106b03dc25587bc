//! `make bench ARGS=instructions`: counts the instructions of short calls with callgrind, and fails if any has grown.

use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tutti_job::{Abi, meaningful_lines};

use super::median;
use crate::install::stage;
use crate::{Run, mpirun, source, work_directory};

/// For what the compiler's version may change.
const SLACK: f64 = 1.03;
/// A rank that slept would cost its peer a system call to wake it.
const NEVER_SLEEP: (&str, &str) = ("TUTTI_SLEEP_AFTER", "100000000");

pub fn run() -> Result<()> {
    let (tutti, directory) = (stage(&[Abi::DEFAULT])?, work_directory("bench")?);
    let (program, counts) = (directory.join("instructions"), directory.join("counts"));
    Command::new(tutti.program("mpicc"))
        .arg("-O2")
        .arg(source("bench/instructions.c"))
        .arg("-o")
        .arg(&program)
        .run()?;
    let (table, mut grown) = (fs::read_to_string(source("bench/instructions.txt"))?, Vec::new());
    println!("{:14}{:>14}{:>10}", "8 bytes", "instructions", "recorded");
    for (number, line) in meaningful_lines(&table) {
        let (case, recorded) = line.split_once(' ').with_context(|| format!("in line {number} of instructions.txt"))?;
        let recorded: f64 = recorded.trim().parse()?;
        let mut job = mpirun(&tutti, 1, 120);
        job.arg(&program).args([case, ":", "valgrind", "-q", "--tool=callgrind", "--toggle-collect=counted"]);
        job.args(["--dump-after=counted", "--combine-dumps=yes", "--callgrind-out-file=counts"])
            .arg(&program)
            .arg(case);
        job.envs([NEVER_SLEEP]).current_dir(&directory).run()?;
        let dumps = fs::read_to_string(&counts)?;
        let count = median(dumps.lines().filter_map(|line| line.strip_prefix("totals: ")?.parse().ok()).collect());
        println!("{case:14}{count:14}{recorded:10}");
        grown.extend((count == 0.0 || count > recorded * SLACK).then_some(case));
    }
    ensure!(env::consts::ARCH == "x86_64", "the recorded counts are for x86-64");
    ensure!(grown.is_empty(), "these have grown past bench/instructions.txt: {}", grown.join(", "));
    Ok(())
}
