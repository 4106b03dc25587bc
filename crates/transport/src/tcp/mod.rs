//! Frames over TCP, with one connection for each pair that talks, made at first need.
//!
//! The program's own thread reads and writes the sockets. A short frame is written at once, unless it is one of a burst:
//! then it is held until the program next looks for frames, or for some microseconds, and many leave in one write.

pub(crate) mod handshake;
mod input;
pub(crate) mod interfaces;
mod link;
mod output;
#[allow(unsafe_code)]
mod raw;
mod switchboard;
#[cfg(test)]
mod tests;

use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::event::{Timespec, epoll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tutti_datatype::Buffer;
use tutti_job::settings::Setting;
use tutti_job::system::spawn_helper;

use self::input::{Input, Pool, Reading};
use self::link::{Link, Shared};
use self::switchboard::Switchboard;
use crate::card::Key;
use crate::network::{CardReader, Notices, Origin};
use crate::{Frame, HashMap, Header, Landing, MOVED, Needs, Network, PUT_DONE, Peer, RESERVED_KINDS};

/// The words are a landing, an offset and a length, and that many bytes follow.
const PIECE: u8 = RESERVED_KINDS;
/// Unless another frame follows, the end of this connection is no failure.
const PART: u8 = RESERVED_KINDS + 1;

const LONGEST_PAYLOAD: usize = 128 << 10;
/// Sends are refused while this much waits for a link.
const MOST_HELD: usize = 256 << 10;
/// A burst is written each time that it has grown to this.
const BURST_BYTES: usize = 32 << 10;
/// A burst begins after this many writes with no look for frames, and goes on while frames follow this closely.
const WRITES_BEFORE_BURST: u32 = 2;
const BURST_GAP: Duration = Duration::from_micros(5);
/// What the program is taken to need of the limit on open files.
const OWN_DESCRIPTORS: u64 = 512;

/// The part of a link that only the holder of the transport uses.
struct End {
    link: Arc<Link>,
    input: Input,
    /// The writes since look number `look`, and when the last frame was sent.
    writes: u32,
    look: u64,
    sent: Instant,
}

pub struct Tcp {
    shared: Arc<Shared>,
    sockets: Vec<SocketAddr>,
    ends: HashMap<Peer, End>,
    pool: Pool,
    notices: Notices,
    /// The peer whose input may have a frame, and those whose sockets are still to be read.
    current: Option<Peer>,
    readable: Vec<Peer>,
    /// The peers with puts under way, and how far their output had come.
    putting: Vec<(Peer, u64)>,
    looks: u64,
    landings: u64,
}

impl Tcp {
    pub(crate) fn open(origin: &Origin, key: Key, is_for_other_jobs: bool) -> io::Result<Self> {
        let limit = getrlimit(Resource::Nofile);
        if limit.current.is_some_and(|current| current < origin.job.size() as u64 + OWN_DESCRIPTORS) {
            setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
        }
        let (all, allowed) = (interfaces::of_this_host()?, origin.settings.show(Setting::Interfaces));
        let mut addresses =
            interfaces::to_listen_on(&all, &allowed, origin.job.is_on_one_host() && !is_for_other_jobs)?;
        if is_for_other_jobs && allowed.is_empty() {
            addresses.insert(0, Ipv4Addr::LOCALHOST.into());
        }
        let listeners = interfaces::listen(addresses)?;
        let sockets = listeners.iter().map(TcpListener::local_addr).collect::<io::Result<_>>()?;
        let shared = Arc::new(Shared::new(origin.clone(), is_for_other_jobs)?);
        let switchboard = Switchboard::new(shared.clone(), key, all, listeners)?;
        spawn_helper("tutti-tcp", || switchboard.run())?;
        let (ends, pool, notices, readable, putting) = Default::default();
        Ok(Self { shared, sockets, ends, pool, notices, current: None, readable, putting, looks: 0, landings: 0 })
    }

    pub(crate) fn sockets(&self) -> Vec<SocketAddr> {
        self.sockets.clone()
    }

    pub(crate) fn card_reader(&self) -> CardReader {
        let shared = self.shared.clone();
        Box::new(move |peer, card| shared.deliver(peer, card))
    }

    /// Starts connecting, if this is the first that is heard of `peer`.
    fn end<'a>(ends: &'a mut HashMap<Peer, End>, shared: &Shared, peer: Peer) -> &'a mut End {
        ends.entry(peer).or_insert_with(|| {
            let link = shared.link(peer);
            if link.socket().is_none() {
                shared.look_up(peer);
            }
            End { link, input: Input::new(peer), writes: 0, look: 0, sent: Instant::now() }
        })
    }

    fn peek_current(&mut self) -> Option<Frame> {
        let peer = self.current?;
        let end = self.ends.get_mut(&peer)?;
        let had_parted = end.input.has_parted;
        let found = end.input.peek(&mut self.pool);
        if let Some(socket) = end.link.socket().filter(|_| end.input.has_parted && !had_parted) {
            // The peer waits for this, and would otherwise get it 40 ms late.
            let _ = rustix::net::sockopt::set_tcp_quickack(socket, true);
        }
        let found = found.unwrap_or_else(|error| {
            self.on_end(peer, Some(error));
            None
        });
        self.current = found.map(|_| peer);
        found
    }

    fn read(&mut self, peer: Peer) {
        let End { link, input, .. } = Self::end(&mut self.ends, &self.shared, peer);
        let Some(mut socket) = link.socket() else { return };
        let reading = input.fill(&mut self.pool, |parts| match parts {
            [landing, buffer] if landing.is_empty() => socket.read(buffer),
            _ => socket.read_vectored(parts),
        });
        self.current = Some(peer);
        match reading {
            Ok(Reading::Landed) => self.notices.push(peer, MOVED, [0; 3]),
            Ok(Reading::Frames | Reading::Nothing) => {}
            Ok(Reading::Ended) => self.on_end(peer, None),
            Err(error) => self.on_end(peer, Some(error)),
        }
    }

    fn on_end(&mut self, peer: Peer, error: Option<io::Error>) {
        let (End { link, input, .. }, origin) = (&self.ends[&peer], &self.shared.origin);
        link.socket().inspect(|socket| _ = epoll::delete(&self.shared.readable, socket));
        if link.has_ended.swap(true, Relaxed) {
            return;
        }
        if input.has_parted {
            if self.shared.is_for_other_jobs {
                origin.directory.on_exit(peer, None);
            }
            return;
        }
        use io::ErrorKind::*;
        let (problem, has_vanished) = match (error, self.shared.host_timeout()) {
            (Some(error), Some(limit)) if matches!(error.kind(), TimedOut | HostUnreachable | NetworkUnreachable) => {
                (link.silence(limit), false)
            }
            (Some(error), _) if error.kind() != ConnectionReset => {
                (format!("the connection to {} failed: {error}", link.name()), false)
            }
            _ => (format!("{} has ended without finalizing", link.name()), true),
        };
        origin.directory.lose(peer, problem, has_vanished);
    }

    fn follow_puts(&mut self) {
        self.putting.retain_mut(|(peer, writes)| {
            let mut output = self.ends[peer].link.output.lock();
            if std::mem::replace(writes, output.writes) != output.writes {
                self.notices.push(*peer, MOVED, [0; 3]);
            }
            output.done.drain(..).for_each(|words| self.notices.push(*peer, PUT_DONE, words));
            output.has_puts()
        });
    }
}

impl Network for Tcp {
    fn try_send(&mut self, to: Peer, header: Header, payload: &Buffer, more: bool) -> bool {
        let end = Self::end(&mut self.ends, &self.shared, to);
        let mut output = end.link.output.lock();
        if output.held() >= MOST_HELD {
            return false;
        }
        if std::mem::replace(&mut end.look, self.looks) != self.looks {
            end.writes = 0;
        }
        let is_burst = end.writes >= WRITES_BEFORE_BURST && end.sent.elapsed() < BURST_GAP;
        if (more || is_burst) && output.held() + payload.len() < BURST_BYTES {
            output.hold(header, payload);
            if more {
                return true;
            }
        } else {
            output.send(header, payload, end.link.sink());
            end.writes += 1;
        }
        if end.writes >= WRITES_BEFORE_BURST {
            end.sent = Instant::now();
        }
        if !output.is_empty() {
            drop(output);
            self.shared.flush_later(&end.link);
        }
        true
    }

    fn peek(&mut self) -> Option<Frame> {
        if let Some(frame) = self.notices.peek().or_else(|| self.peek_current()) {
            return Some(frame);
        }
        self.push();
        self.follow_puts();
        if self.readable.is_empty() {
            let mut events = [MaybeUninit::uninit(); 64];
            if let Ok((ready, _)) = epoll::wait(&self.shared.readable, &mut events, Some(&Timespec::default())) {
                self.readable.extend(ready.iter().map(|event| event.data.u64() as Peer));
            }
        }
        while let Some(peer) = self.readable.pop() {
            self.read(peer);
            if let Some(frame) = self.peek_current() {
                return Some(frame);
            }
        }
        self.notices.peek()
    }

    fn release(&mut self, frame: Frame) {
        if !self.notices.release(frame) {
            self.ends.get_mut(&frame.from()).expect("it came from there").input.release(frame);
        }
    }

    fn reaches(&self, peer: Peer) -> bool {
        self.shared.reaches(peer)
    }

    fn forget(&mut self, peer: Peer) {
        self.ends.remove(&peer);
        self.current.take_if(|current| *current == peer);
        self.readable.retain(|&other| other != peer);
        self.putting.retain(|&(other, _)| other != peer);
        if let Some(link) = self.shared.links.lock().remove(&peer) {
            link.has_ended.store(true, Relaxed);
            link.socket().inspect(|socket| _ = epoll::delete(&self.shared.readable, socket));
            *link.output.lock() = output::Output::new();
        }
    }

    fn longest_payload(&self, _: Peer) -> Option<usize> {
        Some(LONGEST_PAYLOAD)
    }

    fn expose(&mut self, from: Peer, room: &Buffer) -> Option<Landing> {
        self.landings += 1;
        Self::end(&mut self.ends, &self.shared, from).input.landings.insert(self.landings, room.clone());
        Some([self.landings, 0])
    }

    fn withdraw(&mut self, from: Peer, landing: Landing) {
        self.ends.get_mut(&from).map(|end| end.input.landings.remove(&landing[0]));
    }

    fn try_put(&mut self, to: Peer, landing: Landing, data: &Buffer, then: Header) -> bool {
        let link = &Self::end(&mut self.ends, &self.shared, to).link;
        let mut output = link.output.lock();
        output.put(landing, data.clone(), then);
        output.flush(link.sink());
        if !output.is_empty() {
            drop(output);
            self.shared.flush_later(link);
        }
        if self.putting.iter().all(|&(peer, _)| peer != to) {
            self.putting.push((to, 0));
        }
        true
    }

    fn push(&mut self) {
        self.looks += 1;
        self.shared.flush_all(false);
    }

    fn arm(&mut self) {
        let (key, once) = (epoll::EventData::new_u64(switchboard::READABLE), epoll::EventFlags::ONESHOT);
        epoll::modify(&self.shared.events, &self.shared.readable, key, epoll::EventFlags::IN | once)
            .expect("it was added");
    }

    fn needs(&self) -> Needs {
        if self.putting.is_empty() { Needs::Nothing } else { Needs::Glances }
    }

    fn try_part(&mut self) -> bool {
        let links: Vec<_> = self.shared.links.lock().values().cloned().collect();
        let is_settled = |link: &Arc<Link>| {
            if link.output.lock().part() {
                link.output.lock().flush(link.sink());
                self.shared.flush_later(link);
            }
            link.has_ended.load(Relaxed) || link.output.lock().is_empty() && link.is_acknowledged()
        };
        links.iter().filter(|link| !is_settled(link)).count() == 0
    }
}
