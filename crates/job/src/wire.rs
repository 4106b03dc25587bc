//! The messages that `mpirun`, its daemons and its ranks exchange, as bytes on a stream.

use std::fmt::Display;
use std::io::{self, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::socket::send_all;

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

/// Messages to and from another process. Both ways block, and a signal that is handled fails a wait.
#[derive(Debug)]
pub struct Line {
    stream: UnixStream,
    unread: Vec<u8>,
}

impl Line {
    pub fn new(stream: UnixStream) -> Self {
        Self { stream, unread: Vec::new() }
    }

    pub fn say(&self, message: &impl Serialize) -> io::Result<()> {
        let mut bytes = Vec::new();
        encode(message, &mut bytes);
        send_all(&self.stream, &bytes)
    }

    pub fn hear<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            let mut rest = &self.unread[..];
            if let Some(message) = decode(&mut rest)? {
                self.unread.drain(..self.unread.len() - rest.len());
                return Ok(message);
            }
            let mut chunk = [0; 4096];
            match self.stream.read(&mut chunk)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                len => self.unread.extend(&chunk[..len]),
            }
        }
    }

    pub fn into_stream(self) -> UnixStream {
        self.stream
    }
}

/// The local socket of some `part` of a job, such as a host. It is not a file, so it vanishes with its last holder.
pub fn local_address(job: u64, part: impl Display) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("{}{job:016x}-{part}", users_prefix()))
}

/// Takes the local socket of that `part` of a job. Accepting never blocks.
pub fn listen(job: u64, part: impl Display) -> io::Result<UnixListener> {
    let listener = UnixListener::bind_addr(&local_address(job, part)?)?;
    listener.set_nonblocking(true).map(|()| listener)
}

/// Connects to the local socket of that `part` of a job, if this user holds it.
pub fn call(job: u64, part: impl Display) -> io::Result<UnixStream> {
    of_this_user(UnixStream::connect_addr(&local_address(job, part)?)?)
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
