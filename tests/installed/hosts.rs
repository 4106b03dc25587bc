//! Jobs on several hosts that are all this one: `TUTTI_SSH` names a script that starts the daemon here.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tutti_job::Abi;
use xtask::{Finish, Run};

use crate::{TUTTI, Workshop, assert_fails, lines};

/// As a login would, it starts from a bare environment and another directory, and its shell may be talkative.
pub const AGENT: &str =
    "case $1 in bad) exit 255;; loud) echo Welcome;; esac; cd /; exec env -i AT=$1 PATH=$PATH sh -c \"$2\"";

pub fn with_agent<'a>(workshop: &Workshop, mpirun: &'a mut Command) -> &'a mut Command {
    fs::write(workshop.path("agent"), AGENT).unwrap();
    mpirun.env("TUTTI_SSH", format!("sh {}", workshop.path("agent").display())).env("TUTTI_INTERFACES", "lo")
}

fn mpirun(workshop: &Workshop, ranks: usize, hosts: &str) -> Command {
    let mut mpirun = workshop.mpirun(ranks);
    with_agent(workshop, &mut mpirun).args(["-H", hosts]);
    mpirun
}

#[test]
fn a_tree_of_daemons_carries_a_job_its_cards_and_its_input() {
    let (workshop, hosts) = (Workshop::new(), (0..70).map(|host| format!("h{host}")).collect::<Vec<_>>().join(","));
    workshop.compile("examples/poisson.c", Abi::DEFAULT, &["-lm"]);
    let solved = mpirun(&workshop, 75, &hosts).args(["./poisson", "30"]).finish().unwrap();
    assert!(
        solved.status == 0 && solved.output.contains("15 x 5 ranks") && solved.output.ends_with(": ok\n"),
        "{solved}"
    );
    fs::write(workshop.path("input"), "line\n".repeat(100_000)).unwrap();
    let mut job = mpirun(&workshop, 70, &hosts);
    job.args(["sh", "-c", "echo $AT $TUTTI_RANK $(wc -l)"]).stdin(File::open(workshop.path("input")).unwrap());
    let mut expected: Vec<_> =
        (0..70).map(|rank| format!("h{rank} {rank} {}", if rank == 0 { 100_000 } else { 0 })).collect();
    expected.sort();
    assert_eq!(lines(job.finish().unwrap()), expected);
}

#[test]
fn arguments_and_variables_arrive_exactly_as_given() {
    let (workshop, text) = (Workshop::new(), std::ffi::OsStr::from_bytes(b"a b; $(exit) 'c' \"d\"\n\\ * \xff"));
    let script = "printf %s \"$0|$1|$KEPT|$SET\" >got";
    let set = [b"SET=", text.as_bytes()].concat();
    let mut job = mpirun(&workshop, 1, "far");
    job.arg("-x")
        .arg(std::ffi::OsStr::from_bytes(&set))
        .args(["sh", "-c", script, ""])
        .arg(text)
        .env("KEPT", text)
        .run()
        .unwrap();
    assert_eq!(
        fs::read(workshop.path("got")).unwrap(),
        [&b""[..], text.as_bytes(), text.as_bytes(), text.as_bytes()].join(&b'|')
    );
}

#[test]
fn other_hosts_lines_stay_whole_and_a_closed_pipe_reaches_them() {
    let workshop = Workshop::new();
    let script = "piece=$(printf %050000d 0 | tr 0 $TUTTI_RANK); for i in $(seq 20); do printf $piece; printf $piece; echo; done";
    let all = lines(mpirun(&workshop, 4, "localhost,a,b:2").args(["sh", "-c", script]).finish().unwrap());
    assert!(all == (0..80).map(|index| (index / 20).to_string().repeat(100_000)).collect::<Vec<_>>());
    let mut launcher =
        mpirun(&workshop, 2, "a,b").arg("yes").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    drop(launcher.stdout.take());
    assert_eq!(launcher.wait().unwrap().code(), Some(128 + Signal::PIPE.as_raw()));
}

#[test]
fn failures_on_other_hosts_are_named() {
    let workshop = Workshop::new();
    workshop.compile("tests/helpers/fate.c", Abi::DEFAULT, &[]);
    let run = |hosts, how| mpirun(&workshop, 4, hosts).args(["./fate", how]).finish().unwrap();
    assert_fails(&run("a:2,b,c", "kill"), 137, &["rank 2 on b was killed by signal 9"]);
    assert_fails(&run("a:2,b,c", "abort"), 42, &["called MPI_Abort"]);
    assert_fails(&run("a:2,b,c", "absent"), 1, &["rank 2 exited without calling MPI_Init"]);
    assert_fails(&run("a:2,bad,c", "late"), 1, &["can't start on the host bad"]);
    let late = run("a:2,loud,c,bad", "late");
    assert_fails(&late, 7, &["Welcome", "rank 2 on loud exited with status 7"]);
    assert_eq!(late.output, "finished\n".repeat(3));
}

#[test]
fn a_stalled_reader_and_a_suspended_job_are_not_taken_for_lost_hosts() {
    let (workshop, mut job) = (Workshop::new(), Command::new(TUTTI.program("mpirun")));
    with_agent(&workshop, &mut job).args(["-H", "a", "seq", "500000"]).env("TUTTI_HOST_TIMEOUT", "2");
    let mut launcher = job.stdout(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(launcher.stdout.take().unwrap()).lines();
    assert_eq!(said.next().unwrap().unwrap(), "1");
    for signal in [Signal::TSTP, Signal::CONT] {
        kill_process(Pid::from_child(&launcher), signal).unwrap();
        std::thread::sleep(std::time::Duration::from_secs(5));
    }
    assert_eq!((said.count(), launcher.wait().unwrap().code()), (499_999, Some(0)));
}

#[test]
fn tune_writes_rules_that_explain_and_jobs_obey() {
    let workshop = Workshop::new();
    let tuned = mpirun(&workshop, 3, "a:2,b").arg(TUTTI.program("tutti")).args(["tune", "rules"]).finish().unwrap();
    assert!(tuned.status == 0 && tuned.output.contains("TUTTI_RULES="), "{tuned}");
    let explain = |words: &str, rules: &str| {
        let mut tutti = Command::new(TUTTI.program("tutti"));
        tutti.arg("explain").args(words.split(' ')).args(["--shape", "2x1x12x8"]).env("TUTTI_RULES", rules);
        tutti.current_dir(&workshop.0).finish().unwrap()
    };
    assert_eq!(explain("bcast", "rules").status, 0);
    fs::write(workshop.path("mine"), "\nbcast hosts 64 1M direct\n").unwrap();
    for (words, rules, expected) in [
        ("allreduce 1M --hosts 4", "", "allreduce among 768 ranks in 4 parts, by host: leaders"),
        ("allreduce 1M --hosts 4", "", "    reduce among 192 ranks in 2 parts, by Package: lanes"),
        ("reduce --hosts 4 --round-robin --non-commutative", "", "would reorder operands that don't commute"),
        ("bcast --hosts 4", "mine", "4 ranks with one on each host: direct\n      because line 2 of mine fits"),
    ] {
        let told = explain(words, rules);
        assert!(told.output.contains(expected), "{told}");
    }
    fs::write(workshop.path("mine"), "bcast hosts 64 1M drect").unwrap();
    let refused = workshop.mpirun(1).arg("true").env("TUTTI_RULES", "mine").finish().unwrap();
    assert_fails(&refused, 1, &["mine, line 1", "did you mean direct?"]);
}
