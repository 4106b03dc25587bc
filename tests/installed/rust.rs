//! Rust programs as processes, alone and beside ranks in other languages.

use std::process::Command;

use tutti_job::Abi;
use xtask::conformance::mpi4py;
use xtask::{Finish, source};

use crate::{TUTTI, Workshop, assert_fails, lines};

const ORBITS: &str = env!("CARGO_BIN_EXE_orbits");
const POLYGLOT: &str = env!("CARGO_BIN_EXE_polyglot");

#[test]
fn the_example_gives_the_same_answer_on_any_number_of_ranks() {
    let workshop = Workshop::new();
    let energies =
        |mut job: Command| lines(job.args([ORBITS, "101"]).finish().unwrap())[0].split_once(": ").unwrap().1.to_owned();
    let alone = energies(Command::new("env"));
    assert!(alone.ends_with(": ok"), "{alone}");
    assert_eq!(energies(workshop.mpirun(4)), alone);
}

#[test]
fn rust_and_c_share_a_job_and_spawn_each_other() {
    let workshop = Workshop::new();
    let c = workshop.compile("tests/helpers/polyglot.c", Abi::OpenMpi, &[]).into_os_string().into_string().unwrap();
    for (transport, first, second, child, ranks_in_c) in
        [("auto", POLYGLOT, &*c, &*c, 3), ("tcp", &c, POLYGLOT, POLYGLOT, 2)]
    {
        let mut job = workshop.mpirun(2);
        job.env("TUTTI_TRANSPORT", transport).args([first, child, ":", "-n", "1", second, child]);
        assert_eq!(lines(job.finish().unwrap()), [vec!["C"; ranks_in_c], vec!["Rust"; 5 - ranks_in_c]].concat());
    }
}

#[test]
#[ignore = "needs Python, and installs mpi4py"]
fn rust_c_and_python_share_a_job() {
    let (workshop, python) = (Workshop::new(), mpi4py::wheel().unwrap().join("bin/python"));
    let c = workshop.compile("tests/helpers/polyglot.c", Abi::DEFAULT, &[]);
    let mut job = workshop.mpirun(2);
    job.args([POLYGLOT, POLYGLOT, ":", "-n", "1"]).arg(c).args([POLYGLOT, ":", "-n", "1"]);
    job.arg(python).args(["-m", "mpi4py"]).arg(source("tests/helpers/polyglot.py")).arg(POLYGLOT);
    assert_eq!(lines(job.finish().unwrap()), ["C", "Python", "Rust", "Rust", "Rust", "Rust"]);
}

#[test]
fn with_no_launcher_a_spawn_uses_the_commands_on_the_path() {
    let workshop = Workshop::new();
    let alone = |path| {
        let mut program = Command::new(POLYGLOT);
        program.arg(POLYGLOT).env("PATH", path).current_dir(workshop.path("")).finish().unwrap()
    };
    assert_eq!(lines(alone(TUTTI.program(""))), ["Rust"; 3]);
    assert_fails(&alone(workshop.path("")), 1, &["Comm::spawn at ", "can't run \"tutti\""]);
}

#[test]
fn one_ranks_error_ends_the_job_and_a_deadlock_names_the_calls() {
    let workshop = Workshop::new();
    let beside = |other: &[&str]| workshop.mpirun(1).args([ORBITS, "8", ":", "-n", "1"]).args(other).finish().unwrap();
    assert_fails(&beside(&[ORBITS, "many"]), 1, &["tutti: rank 1 on ", "invalid digit"]);
    let words = ["deadlock", "rank 0: in Request::wait at ", "orbits.rs:", "from rank 1 with tag 0 on the world"];
    assert_fails(&beside(&[POLYGLOT]), 1, &words);
}

#[test]
fn the_c_library_in_the_same_process_and_checking_are_refused() {
    let library = TUTTI.libraries().join(Abi::DEFAULT.sonames()[0]);
    assert_fails(
        &Command::new(ORBITS).env("LD_PRELOAD", library).finish().unwrap(),
        1,
        &["as well as the crate tutti-mpi"],
    );
    assert_fails(&Workshop::new().mpirun(1).args(["--check", ORBITS]).finish().unwrap(), 1, &["can't be checked"]);
}
