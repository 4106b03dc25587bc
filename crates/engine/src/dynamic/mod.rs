//! Intercommunicators between groups that have only their leaders in common (MPI 5.0, sections 7.6.2 and 11.8 to 11.10).
//!
//! `MPI_Intercomm_create`, connect, accept, join and spawn differ only in how the two leaders talk.

mod bridge;
mod ports;

use std::fmt;

use serde::{Deserialize, Serialize};
pub use tutti_transport::Port;

use crate::{Error, Fault};

/// Why two groups can't be joined. It travels, so that all their members fail alike.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub cause: Cause,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Port,
    Spawn,
    Groups,
    ProcessFailure,
    Revoked,
    Other,
}

impl Cause {
    pub fn error(self, text: impl fmt::Display) -> Error {
        Fault::Refused(Refusal { cause: self, text: text.to_string() }).into()
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let cause = match *error {
            Fault::Refused(refusal) => return refusal,
            Fault::Failed(_) => Cause::ProcessFailure,
            Fault::Revoked => Cause::Revoked,
            _ => Cause::Other,
        };
        Self { cause, text: error.to_string() }
    }
}
