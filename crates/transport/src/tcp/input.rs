//! Finds the frames in the bytes from one peer. Whatever those are, it writes only to its buffer and to landings.

use std::io::{self, IoSliceMut};

use tutti_datatype::Buffer;

use super::raw::room_of;
use super::{LONGEST_PAYLOAD, PART, PIECE};
use crate::frame::{self, Frame, HEADER_BYTES};
use crate::{HashMap, Peer, RESERVED_KINDS};

/// How much is read at once, unless a frame needs more.
const READ_BYTES: usize = 64 << 10;
const BUFFER_BYTES: usize = LONGEST_PAYLOAD + frame::LONGEST_HEAD + READ_BYTES;

/// Only a link with part of a frame in hand holds a buffer.
pub type Pool = Vec<Box<[u8]>>;

#[derive(Debug, PartialEq, Eq)]
pub enum Reading {
    Nothing,
    Frames,
    /// Some of a put.
    Landed,
    Ended,
}

pub struct Input {
    from: Peer,
    buffer: Box<[u8]>,
    start: usize,
    end: usize,
    pub landings: HashMap<u64, Buffer>,
    /// Where the next bytes go, while a piece of a put is arriving.
    piece: Buffer,
    /// The last frame said that the peer may exit.
    pub has_parted: bool,
}

impl Input {
    pub fn new(from: Peer) -> Self {
        let (buffer, landings) = Default::default();
        Self { from, buffer, start: 0, end: 0, landings, piece: Buffer::EMPTY, has_parted: false }
    }

    fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Reads once. Call it only when [`Self::peek`] has no frame.
    pub fn fill(
        &mut self,
        pool: &mut Pool,
        read: impl FnOnce(&mut [IoSliceMut<'_>]) -> io::Result<usize>,
    ) -> io::Result<Reading> {
        if self.buffer.is_empty() {
            self.buffer = pool.pop().unwrap_or_else(|| vec![0; BUFFER_BYTES].into());
        }
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        // While a put is expected, reading stops at each header, so that a piece goes straight to its landing.
        let frame = frame::label_in(self.unread()).map_or(0, |label| frame::span(frame::payload_len(label)));
        let limit = frame + if self.landings.is_empty() { READ_BYTES } else { HEADER_BYTES };
        let len = match read(&mut [room_of(&mut self.piece), &mut self.buffer[self.end..limit]].map(IoSliceMut::new)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(Reading::Nothing),
            read => read?,
        };
        let landed = len.min(self.piece.len());
        (self.piece, self.end) = (self.piece.slice(landed, self.piece.len() - landed), self.end + len - landed);
        Ok(match (len, landed) {
            (0, _) => Reading::Ended,
            (_, 0) => Reading::Frames,
            _ => Reading::Landed,
        })
    }

    /// Acts on the transport's own frames, and returns the first other one, if all of it has come.
    pub fn peek(&mut self, pool: &mut Pool) -> io::Result<Option<Frame>> {
        let garbled = |what| Err(io::Error::new(io::ErrorKind::InvalidData, format!("it sent {what}")));
        loop {
            if !self.piece.is_empty() {
                let len = self.piece.len().min(self.unread().len());
                self.piece.write_bytes(0, &self.unread()[..len]);
                (self.piece, self.start) = (self.piece.slice(len, self.piece.len() - len), self.start + len);
            }
            if frame::label_in(self.unread()).is_some_and(|label| frame::payload_len(label) > LONGEST_PAYLOAD) {
                return garbled("a frame that is too long");
            }
            let Some(frame) = Frame::parse(self.unread(), self.from) else { break };
            let (kind, [landing, at, len]) = (frame.header().kind, frame.header().words);
            self.has_parted = kind == PART;
            match kind {
                ..RESERVED_KINDS => return Ok(Some(frame)),
                PART => {}
                PIECE => match self.landings.get(&landing) {
                    Some(room) if at.checked_add(len).is_some_and(|end| end <= room.len() as u64) => {
                        self.piece = room.slice(at as usize, len as usize);
                    }
                    _ => return garbled("data that nothing asked for"),
                },
                _ => return garbled("a frame of an unknown kind"),
            }
            self.release(frame);
        }
        if self.start == self.end && !self.buffer.is_empty() {
            (self.start, self.end) = (0, 0);
            pool.push(std::mem::take(&mut self.buffer));
        }
        Ok(None)
    }

    pub fn release(&mut self, frame: Frame) {
        self.start += frame::span(frame.payload().len());
    }
}
