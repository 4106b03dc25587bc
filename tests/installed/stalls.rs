//! Deadlocks and mismatched collectives are explained, and slow jobs are left alone.

use std::fs;
use std::process::{Command, Stdio};

use tutti_job::Abi;
use xtask::{Ended, Finish, Run};

use crate::hosts::with_agent;
use crate::{TUTTI, Workshop, assert_fails, eventually, lines};

fn tangle() -> Workshop {
    let workshop = Workshop::new();
    workshop.compile("tests/helpers/tangle.c", Abi::DEFAULT, &["-g"]);
    workshop
}

/// Runs the modes side by side, since they mostly sleep. One that starts with "far" has a host for each rank.
fn run_each<const N: usize>(ranks: usize, modes: [&str; N]) -> [Ended; N] {
    let workshop = tangle();
    let jobs = modes.map(|mode| {
        let mut mpirun = workshop.mpirun(ranks);
        if mode.starts_with("far ") {
            let hosts: Vec<_> = (0..ranks).map(|host| format!("h{host}")).collect();
            with_agent(&workshop, &mut mpirun).args(["-H", &hosts.join(",")]);
        }
        mpirun.arg("./tangle").args(mode.trim_start_matches("far ").split(' '));
        mpirun
    });
    std::thread::scope(|scope| {
        jobs.map(|mut job| scope.spawn(move || job.finish().unwrap())).map(|job| job.join().unwrap())
    })
}

#[test]
fn a_deadlock_ends_the_job_and_says_who_waits_for_whom() {
    let [tag, far_tag, sends, far_sends, absent, lock] =
        run_each(3, ["tag", "far tag", "long_sends", "far long_sends", "absent", "lock"]);
    for ended in [tag, far_tag] {
        let need = "rank 2 waits for a message from rank 1 with tag 5 on halo, but rank 1 sent tag 7";
        assert_fails(
            &ended,
            1,
            &["mpirun: deadlock", "ranks 0-2: in MPI_Recv at ", "tangle.c:7 in take", need, "0 -> 2 -> 1 -> 0"],
        );
    }
    for ended in [sends, far_sends] {
        assert_fails(&ended, 1, &["rank 0 waits for rank 1 to receive 4194304 bytes with tag 3 on MPI_COMM_WORLD"]);
    }
    assert_fails(
        &absent,
        1,
        &["rank 1: in MPI_Probe", "from rank 0 with any tag", "ranks 0, 2: in MPI_Barrier", "its part on halo"],
    );
    assert_fails(&lock, 1, &["rank 1: in MPI_Win_lock"]);
}

#[test]
fn a_program_with_no_launcher_finds_its_own_deadlock() {
    let ended =
        Command::new("timeout").args(["-k", "5", "60"]).arg(tangle().path("tangle")).arg("tag").finish().unwrap();
    assert_fails(&ended, 1, &["tutti: deadlock", "with tag 5 on halo, but rank 0 sent tag 7"]);
}

#[test]
fn collectives_that_disagree_are_reported_with_both_sides() {
    let cases = [
        ("kind", ["MPI_Barrier", "MPI_Allreduce of 4-byte integers by MPI_SUM"]),
        ("op", ["by MPI_MAX", "by MPI_SUM"]),
        ("far type", ["of 4-byte reals", "of 4-byte integers"]),
        ("long_roots", ["MPI_Bcast with root 0", "MPI_Bcast with root 1"]),
        ("roots", ["MPI_Bcast with root 0", "MPI_Bcast with root 1"]),
        ("roots_and_on", ["MPI_Bcast with root 0", "MPI_Bcast with root 1"]),
        ("none", ["rank 0 sent 4 bytes in MPI_Bcast with root 0", "expected none"]),
    ];
    for (ended, (_, [one, other])) in run_each(2, cases.map(|case| case.0)).iter().zip(cases) {
        assert_fails(ended, 40, &["on halo", "do not match", one, other]);
    }
    let [more, less] = run_each(2, ["more", "less"]);
    assert_fails(&more, 15, &["rank 0 sent 256 bytes where this rank expected 32"]);
    assert_fails(&less, 40, &["rank 0 sent 32 bytes where this rank expected 256"]);
}

#[test]
fn a_job_that_is_only_slow_is_left_alone() {
    let [likely, rest @ ..] =
        run_each(3, ["thread 14", "computing", "far computing", "stopped", "far stopped", "accept", "thread 4"]);
    rest.into_iter().for_each(|ended| assert_eq!(lines(ended), ["ok"]));
    // A busy machine may not get as far as the warning.
    assert!(likely.status == 0 && likely.errors.matches("deadlock").count() <= 1, "{likely}");
    assert!(likely.errors.is_empty() || likely.errors.starts_with("mpirun: likely deadlock"), "{likely}");
}

#[test]
fn a_running_job_says_what_its_ranks_are_doing() {
    let workshop = tangle();
    let mut mpirun = Command::new(TUTTI.program("mpirun"));
    with_agent(&workshop, &mut mpirun).args(["--timeout", "120", "-H", "a:2,b:2", "./tangle", "busy_and_waiting"]);
    let mut job = mpirun.current_dir(&workshop.0).stdout(Stdio::null()).spawn().unwrap();
    let (id, tutti) = (job.id().to_string(), || Command::new(TUTTI.program("tutti")));
    eventually(|| {
        let status = tutti().args(["status", &id]).finish().unwrap().output;
        status.contains("rank 0: computing") && status.contains("ranks 1-3: in MPI_Barrier at ")
    });
    let listed = tutti().arg("ps").read().unwrap();
    let line = listed.lines().find(|line| line.split_whitespace().next() == Some(&id)).unwrap();
    assert!(line.split_whitespace().nth(1) == Some("4") && line.ends_with("./tangle busy_and_waiting"), "{listed}");
    fs::write(workshop.path("finish"), "").unwrap();
    assert!(job.wait().unwrap().success());
    assert_fails(&tutti().args(["status", &id]).finish().unwrap(), 1, &["you have no job"]);
}

#[test]
fn a_job_that_is_out_of_time_says_where_it_was() {
    let workshop = tangle();
    let mut mpirun = workshop.mpirun(2);
    let ended = mpirun.args(["--timeout", "6", "./tangle", "tag"]).env("TUTTI_DEADLOCK", "report").finish().unwrap();
    assert_fails(&ended, 110, &["time limit of 6 s\n  ranks 0-1: in MPI_Recv"]);
}
