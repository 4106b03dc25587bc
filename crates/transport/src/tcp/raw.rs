//! Buffers as the slices that a socket takes, and the questions to a socket that have no safe wrapper.

use std::net::TcpStream;
use std::os::fd::AsRawFd;

use tutti_datatype::Buffer;

pub fn bytes_of(contiguous: &Buffer) -> &[u8] {
    match contiguous.contiguous().filter(|_| !contiguous.is_empty()) {
        // SAFETY: the program leaves a send's buffer alone until the send completes.
        Some(start) => unsafe { std::slice::from_raw_parts(start, contiguous.len()) },
        None => &[],
    }
}

pub fn room_of(contiguous: &mut Buffer) -> &mut [u8] {
    match contiguous.contiguous().filter(|_| !contiguous.is_empty()) {
        // SAFETY: the program leaves a receive's buffer alone until the receive completes.
        Some(start) => unsafe { std::slice::from_raw_parts_mut(start, contiguous.len()) },
        None => &mut [],
    }
}

/// The bytes that were written and that the peer's kernel has yet to acknowledge.
pub fn unacknowledged(socket: &TcpStream) -> libc::c_int {
    let mut waiting = 0;
    // SAFETY: this request writes one int.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut waiting) };
    waiting
}

pub fn info(socket: &TcpStream) -> libc::tcp_info {
    // SAFETY: zeroes are valid, and the kernel writes no more than the length that it is given.
    unsafe {
        let (mut info, mut len) = (std::mem::zeroed::<libc::tcp_info>(), size_of::<libc::tcp_info>() as u32);
        libc::getsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &mut len);
        info
    }
}
