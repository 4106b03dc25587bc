//! Whole messages on a connected socket, which may be the program's own and so in any mode. Both calls block.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};

/// A closed socket is an error, never a signal.
pub fn send_all(socket: impl AsFd, bytes: &[u8]) -> io::Result<()> {
    pump(&socket, bytes.len(), PollFlags::OUT, None, |at| {
        net::send(&socket, &bytes[at..], SendFlags::NOSIGNAL | SendFlags::DONTWAIT)
    })
}

pub fn receive_exactly(socket: impl AsFd, len: usize, deadline: Option<Instant>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    pump(&socket, len, PollFlags::IN, deadline, |at| Ok(net::recv(&socket, &mut bytes[at..], RecvFlags::DONTWAIT)?.0))?;
    Ok(bytes)
}

/// Repeats `step` until it has moved `len` bytes, waiting for `readiness` in between.
fn pump(
    socket: &impl AsFd,
    len: usize,
    readiness: PollFlags,
    deadline: Option<Instant>,
    mut step: impl FnMut(usize) -> rustix::io::Result<usize>,
) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        match step(done) {
            Ok(0) => {
                return Err(io::Error::new(ErrorKind::UnexpectedEof, "the other end has closed the connection"));
            }
            Ok(moved) => done += moved,
            Err(Errno::AGAIN | Errno::INTR) => {
                let left =
                    deadline.and_then(|deadline| deadline.saturating_duration_since(Instant::now()).try_into().ok());
                if poll(&mut [PollFd::new(socket, readiness)], left.as_ref()) == Ok(0) {
                    return Err(ErrorKind::TimedOut.into());
                }
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
