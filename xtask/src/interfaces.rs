//! `make bench ARGS=interfaces`: what a short message costs through each ABI and binding, beside C in the standard ABI.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use tutti_job::Abi;

use crate::install::stage;
use crate::{Run, mpirun, source, work_directory};

/// The name, the wrapper, the file, and the macro that chooses the binding.
const BINDINGS: [(&str, &str, &str, &str); 4] = [
    ("C", "mpicc", "bench/latency.c", "-UMODULE"),
    ("mpif.h", "mpifort", "bench/latency.F90", "-UMODULE"),
    ("mpi", "mpifort", "bench/latency.F90", "-DMODULE=mpi"),
    ("mpi_f08", "mpifort", "bench/latency.F90", "-DMODULE=mpi_f08"),
];
const ROUNDS: usize = 21;
const GOAL: f64 = 1.1;

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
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
    let time = |program: &Path| -> Result<f64> { Ok(mpirun(&tutti, 2, 60).arg(program).read()?.trim().parse()?) };
    let mut worst = 0_f64;
    println!("{:18}{:>8}{:>8}", "8 bytes one way", "us", "ratio");
    for program in &programs {
        // Each run has the yardstick's next to it, since the machine's speed drifts.
        let pairs = (0..ROUNDS).map(|_| Ok((time(program)?, time(&programs[0])?))).collect::<Result<Vec<_>>>()?;
        let ratio = median(pairs.iter().map(|(own, yardstick)| own / yardstick).collect());
        let (name, own) = (
            program.file_name().unwrap_or_default().to_string_lossy(),
            median(pairs.iter().map(|pair| pair.0).collect()),
        );
        println!("{name:18}{own:8.3}{ratio:8.2}");
        worst = worst.max(ratio);
    }
    ensure!(worst <= GOAL, "an interface takes {worst:.2} times as long as C in the standard ABI");
    Ok(())
}
