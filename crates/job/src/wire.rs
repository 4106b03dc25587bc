//! The messages that `mpirun`, its daemons and its ranks exchange, as bytes on a stream.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Far above the longest real message, which holds a command line, an environment and the names of all hosts.
const LONGEST: usize = 64 << 20;

/// A card is what a rank's peers need in order to reach it. The launcher never looks inside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CardMessage {
    /// Asks for this rank's card, as soon as there is one.
    Wanted(u32),
    Card(u32, Vec<u8>),
    /// From this rank, for the user.
    Record(u32, crate::record::Record),
}

/// Appends a length, the message and a newline. `srun` passes nothing on until it has seen a newline.
pub fn encode(message: &impl Serialize, stream: &mut Vec<u8>) {
    let body = postcard::to_stdvec(message).expect("our messages are plain data");
    stream.extend((body.len() as u32).to_le_bytes().iter().chain(&body).chain(b"\n"));
}

/// Takes the first message off `stream`, if all of it is there.
pub fn decode<T: DeserializeOwned>(stream: &mut &[u8]) -> io::Result<Option<T>> {
    let Some((&len, rest)) = stream.split_first_chunk() else { return Ok(None) };
    let len = u32::from_le_bytes(len) as usize;
    if len > LONGEST {
        return Err(io::Error::other(format!("a message claims to have {len} bytes")));
    }
    let Some((body, [_, rest @ ..])) = rest.split_at_checked(len) else { return Ok(None) };
    *stream = rest;
    postcard::from_bytes(body).map(Some).map_err(io::Error::other)
}

/// The local socket of some `part` of a job, such as a host. It is not a file, so it vanishes with its last holder.
pub fn local_address(job: u64, part: impl std::fmt::Display) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("{}{job:016x}-{part}", users_prefix()))
}

/// Whether `name` is that of this `part` of some job of this user's.
pub fn is_local_address(name: &str, part: &str) -> bool {
    name.starts_with(&users_prefix()) && name.rsplit('-').next() == Some(part)
}

fn users_prefix() -> String {
    format!("tutti-{}-", rustix::process::geteuid().as_raw())
}

/// Any user can connect to an abstract socket, or take its name, so both ends check the other.
pub fn of_this_user(stream: UnixStream) -> io::Result<UnixStream> {
    let other = rustix::net::sockopt::socket_peercred(&stream)?.uid;
    if other != rustix::process::geteuid() {
        return Err(io::Error::other(format!("the job's local socket is held by user {}", other.as_raw())));
    }
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_taken_only_once_it_is_whole() {
        let (message, mut bytes) = (CardMessage::Card(7, vec![b'\n'; 300]), Vec::new());
        encode(&message, &mut bytes);
        assert!((0..bytes.len()).all(|len| decode::<CardMessage>(&mut &bytes[..len]).unwrap().is_none()));
        let mut stream = &bytes[..];
        assert_eq!((decode(&mut stream).unwrap(), stream.len()), (Some(message), 0));
        assert!(decode::<CardMessage>(&mut &b"Welcome"[..]).is_err());
    }
}
