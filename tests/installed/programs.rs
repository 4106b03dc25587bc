//! Runs the self-checking programs in `tests/programs`, in every ABI and over every transport.
//!
//! A program's first line lists its runs, as in `// runs: 2; 3 late`: the ranks, then any arguments. It passes by
//! printing "ok" and nothing else.

use std::fs;

use tutti_job::Abi;
use xtask::{Finish, source};

use crate::Workshop;

pub fn run_all(abi: Abi, variables: &[(&str, &str)]) {
    run_some(&[""], abi, variables);
}

/// Those whose names start with one of the `areas`.
pub fn run_some(areas: &[&str], abi: Abi, variables: &[(&str, &str)]) {
    let (built, mut failures, mut runs) = (Workshop::new(), Vec::new(), 0);
    let is_chosen =
        |entry: &fs::DirEntry| areas.iter().any(|area| entry.file_name().to_string_lossy().starts_with(area));
    for entry in fs::read_dir(source("tests/programs")).unwrap().map(Result::unwrap).filter(is_chosen) {
        let path = entry.path();
        let (program, text) = (built.compile(path.to_str().unwrap(), abi, &[]), fs::read_to_string(&path).unwrap());
        for run in
            text.lines().next().and_then(|line| line.strip_prefix("// runs:")).expect("a list of runs").split(';')
        {
            let (mut words, place) = (run.split_whitespace(), Workshop::new());
            let ended = place
                .mpirun(words.next().unwrap().parse().unwrap())
                .arg(&program)
                .args(words)
                .envs(variables.to_vec())
                .finish()
                .unwrap();
            runs += 1;
            if (ended.status, &*ended.output, &*ended.errors) != (0, "ok\n", "") {
                failures.push(format!("{} on{run}: {ended}", path.display()));
            }
        }
    }
    assert!(runs > 0 && failures.is_empty(), "{variables:?}: {}", failures.join("\n"));
}

#[test]
fn in_the_standard_abi() {
    run_all(Abi::Standard, &[]);
}

#[test]
fn in_mpichs_abi() {
    run_all(Abi::Mpich, &[]);
}

#[test]
fn in_open_mpis_abi() {
    run_all(Abi::OpenMpi, &[]);
}

#[test]
fn over_tcp() {
    run_all(Abi::DEFAULT, &[("TUTTI_TRANSPORT", "tcp")]);
}

#[test]
fn the_demo_solves_its_problem_on_any_grid_of_ranks() {
    let workshop = Workshop::new();
    let solver = workshop.compile("examples/poisson.c", Abi::DEFAULT, &["-lm"]);
    for ranks in [1, 4, 7] {
        let ended = workshop.mpirun(ranks).arg(&solver).arg("40").finish().unwrap();
        assert!(ended.status == 0 && ended.output.ends_with(": ok\n"), "{ended}");
    }
}
