//! The bytes on their way to one peer.

use std::collections::VecDeque;
use std::io::{self, IoSlice};

use tutti_datatype::Buffer;

use super::raw::bytes_of;
use super::{PART, PIECE};
use crate::frame::{self, Frame};
use crate::{Header, Landing};

/// A put travels in pieces of this much, between which frames may pass it. Each fits one offloaded segment: writes
/// of 256 KiB or more took nearly twice as long.
const PIECE_BYTES: usize = 63 << 10;
/// A payload this short is cheaper to copy than to list separately.
const COPIED_BYTES: usize = 1024;
/// What an idle link keeps of its buffers.
const KEPT_BYTES: usize = 64 << 10;

/// Writes some of the bytes without blocking, and says how many.
pub trait Sink: FnMut(&[IoSlice<'_>]) -> io::Result<usize> {}
impl<F: FnMut(&[IoSlice<'_>]) -> io::Result<usize>> Sink for F {}

struct Put {
    landing: Landing,
    data: Buffer,
    /// How much has become pieces.
    at: usize,
    then: Header,
}

/// On the wire, `before` comes first, then `piece`, then `after`.
pub struct Output {
    before: Vec<u8>,
    written: usize,
    piece: Buffer,
    after: Vec<u8>,
    puts: VecDeque<Put>,
    /// The header words of the puts that have left.
    pub done: Vec<[u64; 3]>,
    /// Grows whenever anything is written.
    pub writes: u64,
    /// The last frame said that this process may exit.
    has_parted: bool,
}

impl Output {
    pub fn new() -> Self {
        let (before, after, puts, done) = Default::default();
        Self { before, written: 0, piece: Buffer::EMPTY, after, puts, done, writes: 0, has_parted: false }
    }

    /// The bytes that have been copied and wait.
    pub fn held(&self) -> usize {
        self.before.len() - self.written + self.after.len()
    }

    pub fn is_empty(&self) -> bool {
        self.held() == 0 && self.puts.is_empty()
    }

    pub fn has_puts(&self) -> bool {
        !self.puts.is_empty()
    }

    pub fn hold(&mut self, header: Header, payload: &Buffer) {
        self.has_parted = header.kind == PART;
        Frame::encode(header, payload, if self.piece.is_empty() { &mut self.before } else { &mut self.after });
    }

    /// Says whether there was anything new to say.
    pub fn part(&mut self) -> bool {
        let is_news = !self.has_parted;
        if is_news {
            self.hold(Header { kind: PART, words: [0; 3] }, &Buffer::EMPTY);
        }
        is_news
    }

    /// Sends a frame after all that waits. Only the part of a long payload that `sink` doesn't take is copied.
    pub fn send(&mut self, header: Header, payload: &Buffer, mut sink: impl Sink) {
        if payload.len() <= COPIED_BYTES || payload.contiguous().is_none() || self.has_puts() {
            self.hold(header, payload);
            return self.flush(sink);
        }
        self.has_parted = false;
        self.before.extend_from_slice(&frame::head(header, payload.len())[..frame::payload_offset(payload.len())]);
        self.piece = payload.clone();
        self.flush(&mut sink);
        std::mem::replace(&mut self.piece, Buffer::EMPTY).append_to(&mut self.before);
    }

    pub fn put(&mut self, landing: Landing, data: Buffer, then: Header) {
        self.puts.push_back(Put { landing, data, at: 0, then });
    }

    /// Writes until all is out or `sink` is full. If it is broken, all is dropped: reading finds out why.
    pub fn flush(&mut self, mut sink: impl Sink) {
        while self.refill() {
            let parts = [&self.before[self.written..], bytes_of(&self.piece), &self.after].map(IoSlice::new);
            let offered = parts.iter().map(|part| part.len()).sum();
            let taken = match sink(&parts) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                written => written.unwrap_or(offered),
            };
            self.advance(taken);
            if taken < offered {
                break;
            }
        }
    }

    /// Starts the next piece if none is under way, and says whether there is anything to write.
    fn refill(&mut self) -> bool {
        if self.piece.is_empty()
            && let Some(Put { landing, data, at, then }) = self.puts.front_mut()
        {
            let (len, then) = (PIECE_BYTES.min(data.len() - *at), *then);
            let header = Header { kind: PIECE, words: [landing[0], *at as u64, len as u64] };
            Frame::encode(header, &Buffer::EMPTY, &mut self.before);
            (self.piece, *at) = (data.slice(*at, len), *at + len);
            if *at == data.len() {
                self.hold(then, &Buffer::EMPTY);
            }
        }
        self.held() + self.piece.len() > 0
    }

    fn advance(&mut self, taken: usize) {
        self.writes += 1;
        let of_before = taken.min(self.before.len() - self.written);
        let of_piece = (taken - of_before).min(self.piece.len());
        self.written += of_before;
        self.piece = self.piece.slice(of_piece, self.piece.len() - of_piece);
        if self.written == self.before.len() && self.piece.is_empty() {
            self.before.clear();
            self.before.shrink_to(KEPT_BYTES);
            self.before.append(&mut self.after);
            self.written = taken - of_before - of_piece;
            self.done.extend(self.puts.pop_front_if(|put| put.at == put.data.len()).map(|put| put.then.words));
        }
        if self.written > self.before.len() / 2 {
            self.before.drain(..std::mem::take(&mut self.written));
        }
    }
}
