//! `make bench ARGS=interfaces`: what a short message costs through each ABI and binding, beside C in the standard ABI.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use tutti_job::Abi;

use crate::bench::median;
use crate::install::stage;
use crate::{Run, mpirun, source, target, work_directory};

/// The name, the wrapper, the file, and the macro that chooses the binding.
const BINDINGS: [(&str, &str, &str, &str); 4] = [
    ("C", "mpicc", "bench/latency.c", "-UMODULE"),
    ("mpif.h", "mpifort", "bench/latency.F90", "-UMODULE"),
    ("mpi", "mpifort", "bench/latency.F90", "-DMODULE=mpi"),
    ("mpi_f08", "mpifort", "bench/latency.F90", "-DMODULE=mpi_f08"),
];
const ROUNDS: usize = 21;
const GOAL: f64 = 1.1;
/// Rust is to be no slower than C. This allows for the noise.
const RUST_GOAL: f64 = 1.02;

/// It is built as a user's crate would be, with no link-time optimization.
fn rust_program() -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(source("")).args([
        "build",
        "--locked",
        "--profile=user",
        "--package=tutti-tests",
        "--bin=latency",
    ]);
    cargo.run().map(|()| target("user/latency"))
}

pub fn run() -> Result<()> {
    let (tutti, directory, mut programs) = (stage(&Abi::ALL)?, work_directory("bench")?, Vec::new());
    for abi in Abi::ALL.map(Abi::name) {
        for (binding, wrapper, file, choice) in BINDINGS {
            let (program, mut compile) =
                (directory.join(format!("{abi} {binding}")), Command::new(tutti.program(wrapper)));
            compile.args([&format!("--abi={abi}"), "-O2", choice]).arg(source(file)).arg("-o").arg(&program).run()?;
            programs.push(program);
        }
    }
    let (rust, mut misses) = (rust_program()?, Vec::new());
    let mut compare = |name: &str, program: &Path, arguments: &[&str], goal: f64| -> Result<()> {
        let time = |program: &Path| -> Result<f64> {
            Ok(mpirun(&tutti, 2, 60).arg(program).args(arguments).read()?.trim().parse()?)
        };
        // Each run has the yardstick's next to it, since the machine's speed drifts.
        let pairs = (0..ROUNDS).map(|_| Ok((time(program)?, time(&programs[0])?))).collect::<Result<Vec<_>>>()?;
        let ratio = median(pairs.iter().map(|(own, yardstick)| own / yardstick).collect());
        println!("{name:20}{:8.3}{ratio:8.2}", median(pairs.iter().map(|pair| pair.0).collect()));
        misses.extend((ratio > goal).then(|| format!("{} takes {ratio:.2}", [&[name], arguments].concat().join(" "))));
        Ok(())
    };
    println!("{:20}{:>8}{:>8}", "8 bytes one way", "us", "ratio");
    for program in &programs {
        compare(&program.file_name().unwrap_or_default().to_string_lossy(), program, &[], GOAL)?;
    }
    compare("Rust", &rust, &[], RUST_GOAL)?;
    println!("\nAllreduce of 8 bytes");
    compare("standard C", &programs[0], &["allreduce"], GOAL)?;
    compare("Rust", &rust, &["allreduce"], RUST_GOAL)?;
    ensure!(misses.is_empty(), "beside C in the standard ABI, {} times as long", misses.join(", and "));
    Ok(())
}
