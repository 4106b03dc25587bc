//! `mpirun --profile` and `--trace`.

use std::fs;

use tutti_job::Abi;
use xtask::Finish;

use crate::hosts::with_agent;
use crate::{Workshop, assert_fails};

#[test]
fn a_profile_and_a_trace_have_every_ranks_calls_from_every_host() {
    let workshop = Workshop::new();
    workshop.compile("tests/helpers/uneven.c", Abi::OpenMpi, &[]);
    let mut mpirun = workshop.mpirun(4);
    with_agent(&workshop, &mut mpirun).args(["-H", "a:2,b:2", "--profile", "--trace-file", "calls.json"]);
    let ended = mpirun.args(["./uneven", "<script>&"]).finish().unwrap();
    assert_fails(&ended, 0, &["on 4 ranks", "rank 1 spent the most time", "The page is tutti-profile.html"]);
    let row = ended.errors.lines().find(|line| line.contains("MPI_Sendrecv")).unwrap();
    assert_eq!(row.split_whitespace().collect::<Vec<_>>()[1..4], ["40", "156", "KiB"]);

    let page = fs::read_to_string(workshop.path("tutti-profile.html")).unwrap();
    assert!(page.contains("uneven &lt;script&gt;&amp;") && !page.contains("<script"));
    assert!(page.contains("rank 3 to rank 0: 39.1 KiB") && !page.contains("rank 0 to rank 3"));
    assert!(page.contains("<td>from 2.00 KiB</td><td>40</td>"));

    let events: Vec<serde_json::Value> =
        serde_json::from_slice(&fs::read(workshop.path("calls.json")).unwrap()).unwrap();
    let exchanges: Vec<_> =
        events.iter().filter(|event| event["name"] == "MPI_Sendrecv" && event["pid"] == 3).collect();
    assert!(exchanges.len() == 10 && exchanges.iter().all(|event| event["args"]["bytes"] == 4000));
    assert!(exchanges[9]["ts"].as_f64().unwrap() - exchanges[0]["ts"].as_f64().unwrap() >= 400e3);
    assert!(events.iter().any(|event| event["args"]["name"] == "rank 2 on b"));
}

#[test]
fn a_file_that_cannot_be_written_stops_the_job_before_it_starts() {
    let workshop = Workshop::new();
    let ended = workshop.mpirun(1).args(["--profile-file", "no/such.html", "touch", "ran"]).finish().unwrap();
    assert_fails(&ended, 1, &["can't write no/such.html"]);
    assert!(!workshop.path("ran").exists());
    assert_fails(
        &workshop.mpirun(2).args(["--profile", "true"]).finish().unwrap(),
        0,
        &["2 of 2 ranks never finalized"],
    );
}
