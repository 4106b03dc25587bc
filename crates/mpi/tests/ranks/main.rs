//! The interface as a program meets it, on ranks that the test helper runs.

#![forbid(unsafe_code)]

mod collectives;
mod communicators;
mod failures;
mod files;
mod messages;
mod requests;
mod windows;

use std::fmt::Debug;

use tutti_mpi::{Comm, Data, ErrorKind, Result};

/// Longer than what is sent without waiting for the receiver.
const LONG: usize = 1 << 18;

/// It has padding, and Rust reorders its fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Data)]
struct Sample {
    kind: u8,
    value: f64,
    place: [i16; 2],
}

fn sample(number: usize) -> Sample {
    Sample { kind: number as u8, value: number as f64 / 2.0, place: [number as i16, -1] }
}

/// The next rank round a ring, and the one before.
fn ring(comm: &Comm) -> (usize, usize) {
    ((comm.rank() + 1) % comm.size(), (comm.rank() + comm.size() - 1) % comm.size())
}

#[track_caller]
fn assert_refused(result: Result<impl Debug>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
}
