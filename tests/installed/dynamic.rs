//! Jobs that spawn, connect, and lose processes.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tutti_job::Abi;
use xtask::{Ended, Finish};

use crate::{TUTTI, Workshop, assert_fails, eventually, lines};

const TOLERANT: [&str; 2] = ["--with-ft", "ulfm"];

/// For a job in which some ranks die, and which the launcher therefore comments on.
#[track_caller]
pub fn assert_survives(ended: &Ended, context: &str) {
    let is_expected = |line: &str| line.starts_with("mpirun: ") && line.ends_with("the other ranks go on");
    assert!(
        ended.status == 0 && ended.output.ends_with("ok\n") && ended.errors.lines().all(is_expected),
        "{context}: {ended}"
    );
}

#[test]
fn a_program_with_no_launcher_spawns_and_nothing_grows() {
    let workshop = Workshop::new();
    let lineage = workshop.compile("tests/helpers/lineage.c", Abi::DEFAULT, &[]);
    for transport in ["auto", "tcp"] {
        let mut alone = Command::new("timeout");
        alone.args(["-k", "5", "120"]).arg(&lineage).args(["rounds", "400"]).env("TUTTI_TRANSPORT", transport);
        alone.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
        assert_eq!(lines(alone.finish().unwrap()), ["ok"]);
    }
}

#[test]
fn a_death_ends_connected_jobs_and_no_others() {
    let workshop = Workshop::new();
    let lineage = workshop.compile("tests/helpers/lineage.c", Abi::DEFAULT, &[]);
    let run = |how| workshop.mpirun(1).arg(&lineage).arg(how).finish().unwrap();
    let told = "rank 0 of a connected job has ended without finalizing";
    assert_fails(&run("child-dies"), 16, &[told, "in a spawned job, rank 0", "signal 9"]);
    assert_fails(&run("parent-dies"), 137, &[told]);
    for (how, status) in [("child-dies-free", 0), ("parent-dies-free", 137)] {
        let ended = run(how);
        assert!((ended.status, &*ended.output) == (status, "ok\n") && !ended.errors.contains(told), "{ended}");
    }
}

#[test]
fn spawned_jobs_end_with_the_launcher() {
    let workshop = Workshop::new();
    let lineage = workshop.compile("tests/helpers/lineage.c", Abi::DEFAULT, &[]);
    for signal in [Signal::TERM, Signal::KILL] {
        let mut mpirun = Command::new(TUTTI.program("mpirun"));
        mpirun.args(["-n", "1", "--timeout", "60"]).arg(&lineage).arg("both-wait-free");
        let mut mpirun = mpirun.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut output = BufReader::new(mpirun.stdout.take().unwrap()).lines();
        let processes = [(); 2].map(|()| output.next().unwrap().unwrap());
        kill_process(Pid::from_child(&mpirun), signal).unwrap();
        mpirun.wait().unwrap();
        let is_running = |id| std::fs::read_link(format!("/proc/{id}/exe")).is_ok();
        eventually(|| !processes.iter().any(is_running));
    }
}

#[test]
fn separate_jobs_meet_by_name_whatever_their_abis() {
    let workshops = [Workshop::new(), Workshop::new()];
    let [server, client] =
        [(0, Abi::Standard, 3, "server"), (1, Abi::Mpich, 2, "client")].map(|(index, abi, ranks, role)| {
            let (program, mut job) =
                (workshops[index].compile("tests/helpers/rendezvous.c", abi, &[]), workshops[index].mpirun(ranks));
            job.arg(program).arg(role).env("TUTTI_NAMES", workshops[0].path("names"));
            std::thread::spawn(move || job.finish().unwrap())
        });
    assert_eq!(
        [server, client].map(|job| lines(job.join().unwrap())),
        [["5 ranks on 1 hosts"], ["5 ranks on 1 hosts"]]
    );
    assert_eq!(std::fs::read_dir(workshops[0].path("names")).unwrap().count(), 0);
}

#[test]
fn each_call_says_what_ulfm_asks_after_a_death() {
    for (abi, transport) in [(Abi::Standard, "auto"), (Abi::Mpich, "tcp")] {
        let workshop = Workshop::new();
        let program = workshop.compile("tests/helpers/aftermath.c", abi, &[]);
        assert_survives(
            &workshop.mpirun(4).args(TOLERANT).arg(program).env("TUTTI_TRANSPORT", transport).finish().unwrap(),
            transport,
        );
    }
}

#[test]
fn joining_two_jobs_ends_on_both_sides_when_a_member_dies() {
    let workshop = Workshop::new();
    let liaison = workshop.compile("tests/helpers/liaison.c", Abi::DEFAULT, &[]);
    for seed in 0..48 {
        let (mut job, transport) = (workshop.mpirun(3), if seed % 5 < 2 { "tcp" } else { "auto" });
        job.args(TOLERANT).arg(&liaison).arg(seed.to_string()).env("TUTTI_TRANSPORT", transport);
        assert_survives(&job.finish().unwrap(), &format!("seed {seed} over {transport}"));
    }
}

#[test]
fn the_example_replaces_a_lost_rank() {
    let workshop = Workshop::new();
    let example = workshop.compile("examples/survive.c", Abi::DEFAULT, &["-lm"]);
    let ended = workshop.mpirun(4).args(TOLERANT).arg(&example).finish().unwrap();
    assert_survives(&ended, "tolerant");
    assert_eq!(ended.output, "3.1415926536 on 4 ranks: ok\n");
    assert_fails(&workshop.mpirun(4).arg(&example).finish().unwrap(), 137, &["rank 1"]);
    assert_fails(
        &workshop.mpirun(2).args(TOLERANT).args(["sh", "-c", "exit 3"]).finish().unwrap(),
        3,
        &["no rank has survived"],
    );
}

#[test]
fn ranks_killed_at_random_moments_cause_no_hang_and_no_wrong_answer() {
    let workshop = Workshop::new();
    let ordeal = workshop.compile("tests/helpers/ordeal.c", Abi::DEFAULT, &[]);
    for seed in 0..500 {
        let (mut job, transport) = (workshop.mpirun(3 + seed % 5), if seed % 7 < 2 { "tcp" } else { "auto" });
        let ended =
            job.args(TOLERANT).arg(&ordeal).arg(seed.to_string()).env("TUTTI_TRANSPORT", transport).finish().unwrap();
        assert!(!ended.errors.is_empty(), "nobody died");
        assert_survives(&ended, &format!("seed {seed} over {transport}"));
    }
}
