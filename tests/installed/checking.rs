//! `mpirun --check` finds each kind of mistake, and none in correct programs.

use tutti_job::Abi;
use xtask::{Ended, Finish};

use crate::hosts::with_agent;
use crate::{Workshop, assert_fails, lines};

fn mistakes(abi: Abi) -> impl Fn(&[&str], &str) -> Ended {
    let workshop = Workshop::new();
    workshop.compile("tests/helpers/mistakes.c", abi, &["-g", "-O0"]);
    move |options, mode| {
        with_agent(&workshop, &mut workshop.mpirun(2)).args(options).args(["./mistakes", mode]).finish().unwrap()
    }
}

#[test]
fn each_mistake_is_reported_once_with_its_source_line_on_one_host_or_two() {
    let cases: [(&str, &[&str]); 9] = [
        (
            "types",
            &[
                "for rank 1",
                "mistakes.c:23 in main, rank 0 sent 3 MPI_INT with tag 5, but this receive is for 3 MPI_FLOAT",
            ],
        ),
        (
            "struct",
            &["In MPI_Mrecv", "sent 1 MPI_DOUBLE, 1 MPI_INT, 1 MPI_DOUBLE, and so on", "is for 1 MPI_INT, 1 MPI_D"],
        ),
        ("persistent_types", &["In MPI_Recv_init", "sent 1 MPI_UNSIGNED"]),
        ("bcast", &["In MPI_Bcast", "rank 0 gave 2 MPI_INT, but this rank expected 1 MPI_DOUBLE"]),
        ("igatherv", &["for rank 0", "In MPI_Igatherv", "rank 1 gave 1 MPI_FLOAT"]),
        ("changed", &["changed in flight", "In MPI_Isend at ", "It completed in MPI_Wait at "]),
        ("changed_input", &["changed in flight", "In MPI_Allreduce_init"]),
        ("overlap", &["In MPI_Send at ", "another call is still receiving into", "That call is MPI_Irecv at "]),
        ("blocks", &["In MPI_Allgatherv", "recvbuf overlaps recvbuf"]),
    ];
    for (abi, options) in [(Abi::Standard, &["--check"][..]), (Abi::OpenMpi, &["--check", "-H", "a,b"])] {
        let run = mistakes(abi);
        for (mode, words) in cases {
            let ended = run(options, mode);
            assert_fails(&ended, 1, words);
            assert!(ended.output == "ok\n" && ended.errors.ends_with("--check found 1 mistake\n"), "{ended}");
        }
        let leaks = [
            "a communicator that was never freed, 2 times",
            "In MPI_Type_contiguous",
            "never waited for",
            "3 mistakes",
        ];
        assert_fails(&run(options, "leaks"), 1, &leaks);
        assert_eq!(lines(run(options, "none")), ["ok"]);
    }
}

#[test]
fn a_program_that_needs_buffering_is_told_so() {
    let run = mistakes(Abi::Mpich);
    for (mode, words) in [("buffered", "ranks 0-1: in MPI_Send at "), ("hasty_root", "rank 0: in MPI_Bcast at ")] {
        assert_eq!(lines(run(&[], mode)), ["ok"]);
        assert_fails(&run(&["--check"], mode), 1, &["deadlock", words, "works only thanks to buffering"]);
    }
}

#[test]
fn a_mix_of_every_kind_of_call_raises_no_false_alarm() {
    let workshop = Workshop::new();
    let soak = workshop.compile("tests/programs/soak.c", Abi::DEFAULT, &[]);
    assert_eq!(lines(workshop.mpirun(3).arg("--check").arg(soak).arg("300").finish().unwrap()), ["ok"]);
}
