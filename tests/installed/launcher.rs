use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use tutti_job::Abi;
use tutti_job::topology::Topology;
use xtask::Finish;

use crate::{TUTTI, Workshop, assert_fails, eventually, lines};

/// A launcher with nothing in front of it, to send signals to.
fn bare_mpirun(workshop: &Workshop, arguments: &[&str]) -> Command {
    // A test that was started in the background inherits an ignored SIGINT.
    let mut mpirun = Command::new("env");
    mpirun.arg("--default-signal").arg(TUTTI.program("mpiexec"));
    mpirun.args(arguments).current_dir(&workshop.0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    mpirun
}

fn send(launcher: &Child, signal: Signal) {
    kill_process(Pid::from_child(launcher), signal).unwrap();
}

/// The names of the files that are numbers.
pub fn process_ids(workshop: &Workshop) -> Vec<u32> {
    fs::read_dir(&workshop.0).unwrap().filter_map(|entry| entry.unwrap().file_name().to_str()?.parse().ok()).collect()
}

pub fn state_of(process: u32) -> Option<char> {
    fs::read_to_string(format!("/proc/{process}/stat")).ok()?.rsplit(") ").next()?.chars().next()
}

#[test]
fn several_programs_form_one_job() {
    let workshop = Workshop::new();
    workshop.compile("tests/helpers/hello.c", Abi::DEFAULT, &[]);
    let ended = workshop.mpirun(1).args(["hello", ":", "-np", "2", "./hello"]).finish().unwrap();
    assert_eq!(lines(ended), ["0 of 3 in app 0", "1 of 3 in app 1", "2 of 3 in app 1"]);
}

#[test]
fn ranks_get_their_variables_directory_and_arguments_as_they_were_given() {
    let (workshop, text) = (Workshop::new(), "a b; $(exit) 'c' \"d\"");
    fs::create_dir(workshop.path("inner")).unwrap();
    let script = ["sh", "-c", "echo \"$TUTTI_RANK|$SET|$KEPT|$0|$(basename \"$(pwd -P)\")\"", text];
    let ended = workshop
        .mpirun(1)
        .args(["-x", "SET=x=y", "-x", "KEPT", "-wdir", "inner"])
        .args(script)
        .env("KEPT", "k")
        .finish();
    assert_eq!(lines(ended.unwrap()), [format!("0|x=y|k|{text}|inner")]);
}

#[test]
fn input_goes_to_rank_0_only() {
    let workshop = Workshop::new();
    fs::write(workshop.path("input"), "line\n".repeat(1_500_000)).unwrap();
    let mut mpirun = workshop.mpirun(2);
    mpirun
        .args(["sh", "-c", "sleep 0.3; echo $TUTTI_RANK $(wc -l)"])
        .stdin(File::open(workshop.path("input")).unwrap());
    assert_eq!(lines(mpirun.finish().unwrap()), ["0 1500000", "1 0"]);
}

#[test]
fn lines_written_in_pieces_stay_whole_and_an_unfinished_one_is_kept() {
    let script =
        "piece=$(printf %05000d 0 | tr 0 $TUTTI_RANK); for i in $(seq 50); do printf $piece; printf $piece; echo; done";
    let all = lines(Workshop::new().script(6, script));
    assert_eq!(all, (0..300).map(|index| (index / 50).to_string().repeat(10_000)).collect::<Vec<_>>());
    assert_eq!(Workshop::new().script(1, "head -c 9000000 /dev/zero").output.len(), 9_000_000);
}

#[test]
fn on_a_terminal_a_prompt_shows_and_typing_reaches_rank_0() {
    let (workshop, flags) = (Workshop::new(), OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC);
    let mut terminal = File::from(pty::openpt(flags).unwrap());
    pty::unlockpt(&terminal).unwrap();
    let line = || pty::ioctl_tiocgptpeer(&terminal, flags).unwrap();
    let script = "test -t 1 && printf 'size? ' && read size && exit $size";
    let mut launcher =
        workshop.mpirun(1).args(["sh", "-c", script]).stdin(line()).stdout(line()).stderr(line()).spawn().unwrap();
    let mut prompt = [0; 6];
    terminal.read_exact(&mut prompt).unwrap();
    assert_eq!(&prompt, b"size? ");
    terminal.write_all(b"9\n").unwrap();
    assert_eq!(launcher.wait().unwrap().code(), Some(9));
}

#[test]
fn output_that_cannot_be_stored_fails_the_job_and_a_closed_pipe_ends_it() {
    let workshop = Workshop::new();
    let full = workshop.mpirun(2).args(["echo", "result"]).stdout(File::create("/dev/full").unwrap()).finish().unwrap();
    assert_fails(&full, 1, &["output is lost", "No space left"]);
    let mut launcher = workshop.mpirun(2).arg("yes").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    drop(launcher.stdout.take());
    assert_eq!(launcher.wait().unwrap().code(), Some(128 + Signal::PIPE.as_raw()));
}

#[test]
fn ranks_share_out_the_processors_unless_told_not_to() {
    let (workshop, topology) = (Workshop::new(), Topology::of_this_process());
    let count = |options: &[&str]| {
        let script = "echo $TUTTI_RANK $(env -u OMP_NUM_THREADS nproc)";
        lines(workshop.mpirun(2).args(options).args(["sh", "-c", script]).finish().unwrap())
    };
    let (shares, all) = (topology.share_out(2), topology.share_out(1)[0].len());
    assert_eq!(count(&[]), [0, 1].map(|rank| format!("{rank} {}", shares[rank].len())));
    assert_eq!(count(&["--bind-to", "none"]), [0, 1].map(|rank| format!("{rank} {all}")));
}

#[test]
fn a_failing_rank_ends_the_job_and_is_named() {
    let workshop = Workshop::new();
    let fate = workshop.compile("tests/helpers/fate.c", Abi::DEFAULT, &[]);
    for (how, status, words) in [
        ("kill", 137, "was killed by signal 9"),
        ("segv", 139, "was killed by signal 11 (Segmentation fault)"),
        ("exit", 1, "exited with status 0 without calling MPI_Finalize"),
        ("abort", 42, "called MPI_Abort with code 42"),
        ("absent", 1, "exited without calling MPI_Init"),
        ("truncate", 15, "MPI_Sendrecv on MPI_COMM_SELF: MPI_ERR_TRUNCATE: rank 0 sent 8 bytes with tag 5"),
    ] {
        let ended = workshop.mpirun(4).arg(&fate).arg(how).finish().unwrap();
        assert_fails(&ended, status, &["rank 2 ", words]);
        assert_eq!((ended.errors.lines().count(), &*ended.output), (1, ""), "{ended}");
    }
    assert_fails(&workshop.mpirun(4).arg(&fate).arg("untidy").finish().unwrap(), 0, &["without calling MPI_Finalize"]);
    let after_finalize = workshop.mpirun(4).arg(&fate).arg("late").finish().unwrap();
    assert_fails(&after_finalize, 7, &["rank 2 ", "exited with status 7"]);
    assert_eq!(after_finalize.output, "finished\n".repeat(3));
}

#[test]
fn a_time_limit_ends_even_ranks_that_ignore_being_asked() {
    let ended = Workshop::new().mpirun(2).args(["--timeout", "1", "sh", "-c", "trap '' TERM; sleep 100"]).finish();
    assert_fails(&ended.unwrap(), 110, &["time limit of 1 s"]);
}

#[test]
fn a_job_that_cannot_start_says_why() {
    let workshop = Workshop::new();
    fs::write(workshop.path("data"), "").unwrap();
    let run = |arguments: &[&str]| workshop.mpirun(2).args(arguments).finish().unwrap();
    assert_fails(&run(&["./nothing"]), 127, &["can't find the program \"./nothing\""]);
    assert_fails(&run(&["./data"]), 126, &["data as rank ", "Permission denied"]);
    assert_fails(&run(&["-wdir", "nowhere", "true"]), 1, &["-wdir is \"nowhere\""]);
    assert_fails(&run(&["-x", "TUTTI_EAGER_LIMT=1", "true"]), 1, &["did you mean TUTTI_EAGER_LIMIT?"]);
}

#[test]
fn many_ranks_start_under_a_low_limit_on_open_files() {
    let workshop = Workshop::new();
    workshop.compile("tests/helpers/hello.c", Abi::DEFAULT, &[]);
    let run = |limit: &str| {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("ulimit {limit} && timeout -k 5 120 \"$0\" -n 200 ./hello")])
            .arg(TUTTI.program("mpirun"));
        shell.current_dir(&workshop.0).finish().unwrap()
    };
    assert_eq!(lines(run("-Sn 64")).len(), 200);
    assert_fails(&run("-n 64"), 1, &["the limit is 64; raise `ulimit -Hn`"]);
}

#[test]
fn signals_reach_every_rank_and_a_rank_that_catches_one_may_finish() {
    let workshop = Workshop::new();
    let script = "trap 'echo usr1' USR1; trap 'echo term; exit 0' TERM; echo ready; while :; do sleep 0.05; done 2>&-";
    let mut launcher = bare_mpirun(&workshop, &["-n", "2", "sh", "-c", script]).spawn().unwrap();
    let mut said = BufReader::new(launcher.stdout.take().unwrap()).lines().map(Result::unwrap);
    for (signal, word) in [(None, "ready"), (Some(Signal::USR1), "usr1"), (Some(Signal::TERM), "term")] {
        signal.inspect(|&signal| send(&launcher, signal));
        assert_eq!(said.by_ref().take(2).collect::<Vec<_>>(), [word; 2]);
    }
    assert!(launcher.wait().unwrap().success());
}

#[test]
fn however_the_launcher_is_ended_nothing_of_the_job_remains() {
    for signal in [Signal::INT, Signal::KILL] {
        let workshop = Workshop::new();
        workshop.compile("tests/helpers/fate.c", Abi::DEFAULT, &[]);
        // The MPI programs are the launcher's grandchildren.
        let launcher = bare_mpirun(&workshop, &["-n", "3", "sh", "-c", "./fate wait; true"]).spawn().unwrap();
        eventually(|| process_ids(&workshop).len() == 3);
        let processes = process_ids(&workshop);
        send(&launcher, signal);
        let ended = launcher.wait_with_output().unwrap();
        assert_eq!(ended.status.code(), (signal == Signal::INT).then_some(130));
        eventually(|| processes.iter().all(|&process| state_of(process).is_none_or(|state| state == 'Z')));
    }
}

#[test]
fn waiting_ranks_sleep_and_stop_with_the_launcher() {
    let workshop = Workshop::new();
    workshop.compile("tests/helpers/fate.c", Abi::DEFAULT, &[]);
    let mut launcher = bare_mpirun(&workshop, &["-n", "2", "./fate", "wait"]).spawn().unwrap();
    let all_are = |state| eventually(|| process_ids(&workshop).into_iter().map(state_of).eq([Some(state); 2]));
    all_are('S');
    send(&launcher, Signal::TSTP);
    all_are('T');
    eventually(|| state_of(launcher.id()) == Some('T'));
    send(&launcher, Signal::CONT);
    all_are('S');
    send(&launcher, Signal::TERM);
    assert_eq!(launcher.wait().unwrap().code(), Some(143));
}
