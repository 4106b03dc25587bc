use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail};
use tutti_job::Abi;
use xtask::install::{dist, install, stage};
use xtask::{Run, bench, chart, conformance, ladder, source, work_directory};

fn main() -> ExitCode {
    run().map_or_else(|error| (eprintln!("error: {error:#}"), ExitCode::FAILURE).1, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["stage"] => stage(&Abi::ALL).map(drop),
        ["stage", name] if let Some(abi) = Abi::named(name) => stage(&[abi]).map(drop),
        ["install", prefix] if !prefix.is_empty() => install(Path::new(prefix), &Abi::ALL, Abi::DEFAULT).map(drop),
        ["install", prefix, default] if let Some(abi) = Abi::named(default) => {
            install(Path::new(prefix), &Abi::ALL, abi).map(drop)
        }
        ["dist"] => dist().map(|archive| println!("{}", archive.display())),
        ["gpu-test"] => xtask::gpu::run(),
        ["demo"] => demo(),
        ["bench", words @ ..] => bench::run(words),
        ["conformance", suites @ ..] => conformance::run(suites),
        ["ladder", rungs @ ..] => ladder::run(rungs),
        ["soak"] => xtask::soak::run(20 * 60, "1"),
        ["soak", seconds, seed] => xtask::soak::run(seconds.parse()?, seed),
        ["docs"] => docs(),
        _ => bail!(
            "usage: cargo xtask stage [ABI] | install PREFIX [DEFAULT_ABI] | dist | demo | bench [CASE]... \
             | conformance [SUITE]... | ladder [quick] [control] [RUNG[:ABI]]... | soak [SECONDS SEED] | gpu-test | docs"
        ),
    }
}

fn docs() -> Result<()> {
    fs::write(source("docs/coverage.md"), tutti_api::coverage_page())?;
    Ok(fs::write(source("docs/speed.svg"), chart::draw()?)?)
}

fn demo() -> Result<()> {
    let (tutti, solver) = (stage(&[Abi::DEFAULT])?, work_directory("demo")?.join("poisson"));
    Command::new(tutti.program("mpicc"))
        .arg("-O2")
        .arg(source("examples/poisson.c"))
        .arg("-lm")
        .arg("-o")
        .arg(&solver)
        .run()?;
    Command::new(tutti.program("mpirun")).args(["-n", "4"]).arg(solver).run()
}
