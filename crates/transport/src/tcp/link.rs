//! What the program's threads share with the helper thread: the links, and the means of waking each other.

use std::io::{self, IoSlice};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, epoll, eventfd};
use rustix::net::{SendAncillaryBuffer, SendFlags};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use tutti_job::settings::Setting;

use super::output::{Output, Sink};
use super::raw;
use crate::card::Card;
use crate::network::Origin;
use crate::{Contact, HashMap, Lease, Peer};

/// The longest that frames are held back in the hope of more, if the program makes no further call.
const HOLD: Duration = Duration::from_micros(50);
/// How often the helper tries again to write to a full socket.
const RETRY: Duration = Duration::from_millis(1);

pub struct Link {
    /// Such as "rank 3".
    who: String,
    _lease: Lease,
    /// With the name of the peer's host.
    pub connection: OnceLock<(TcpStream, String)>,
    pub output: Mutex<Output>,
    is_listed: AtomicBool,
    pub has_ended: AtomicBool,
}

impl Link {
    pub fn socket(&self) -> Option<&TcpStream> {
        self.connection.get().map(|connection| &connection.0)
    }

    pub fn sink(&self) -> impl Sink {
        |parts: &[IoSlice<'_>]| {
            let socket = self.socket().ok_or(io::ErrorKind::WouldBlock)?;
            Ok(match parts {
                [only, rest @ ..] if rest.iter().all(|part| part.is_empty()) => {
                    rustix::net::send(socket, only, SendFlags::NOSIGNAL)?
                }
                _ => rustix::net::sendmsg(socket, parts, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL)?,
            })
        }
    }

    /// Such as "rank 3 on node7".
    pub fn name(&self) -> String {
        format!("{} on {}", self.who, self.connection.get().map_or("its host", |connection| &connection.1))
    }

    /// Whether the peer's kernel has all that was written, after which this process may exit and lose nothing.
    pub fn is_acknowledged(&self) -> bool {
        self.socket().is_some_and(|socket| raw::unacknowledged(socket) == 0)
    }

    /// Whether the peer's kernel has ignored what was sent for this long. Keepalive covers only an idle connection, and
    /// `TCP_USER_TIMEOUT` would also end one whose peer is merely too busy to read.
    pub fn is_unanswered_for(&self, limit: Duration) -> bool {
        let Some(socket) = self.socket().filter(|_| !self.has_ended.load(Relaxed)) else { return false };
        let info = raw::info(socket);
        info.tcpi_retransmits.max(info.tcpi_probes) >= 2 && u128::from(info.tcpi_last_ack_recv) >= limit.as_millis()
    }

    /// The sentence for a peer that has been silent for `limit`.
    pub fn silence(&self, limit: Duration) -> String {
        let (name, seconds) = (self.name(), limit.as_secs());
        format!("{name} has not answered for {seconds} s: its host is down or cut off (see TUTTI_HOST_TIMEOUT)")
    }
}

pub struct Shared {
    pub origin: Origin,
    pub is_for_other_jobs: bool,
    pub links: Mutex<HashMap<Peer, Arc<Link>>>,
    /// The connected links with bytes to write. While there are any, the timer runs.
    unflushed: Mutex<Vec<Arc<Link>>>,
    pub timer: OwnedFd,
    /// The epoll of the links' sockets, by peer, and the helper's epoll.
    pub readable: OwnedFd,
    pub events: OwnedFd,
    /// For the helper, which `news` wakes.
    pub cards: Mutex<Vec<(Peer, Card)>>,
    pub news: OwnedFd,
}

impl Shared {
    pub fn new(origin: Origin, is_for_other_jobs: bool) -> io::Result<Self> {
        let (links, unflushed, cards) = Default::default();
        let timer_flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        Ok(Self {
            origin,
            is_for_other_jobs,
            links,
            unflushed,
            timer: rustix::time::timerfd_create(TimerfdClockId::Monotonic, timer_flags)?,
            readable: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            events: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            cards,
            news: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
        })
    }

    pub fn host_timeout(&self) -> Option<Duration> {
        self.origin.settings.time_limit(Setting::HostTimeout)
    }

    pub fn reaches(&self, peer: Peer) -> bool {
        self.origin.directory.is_of_this_job(peer) != self.is_for_other_jobs
    }

    pub fn look_up(&self, peer: Peer) {
        if !self.is_for_other_jobs {
            return self.origin.look_up(peer);
        }
        let directory = &self.origin.directory;
        let Some(Contact { machine, card: Some(mut card), .. }) = directory.contact(peer) else {
            return directory.lose(peer, format!("{} is not connected any more", directory.describe(peer)), false);
        };
        if card.sockets.first().is_some_and(|first| first.ip().is_loopback()) {
            card.sockets.retain(|socket| socket.ip().is_loopback() == (machine == tutti_job::system::machine()));
        }
        self.deliver(peer, card);
    }

    pub fn deliver(&self, peer: Peer, card: Card) {
        self.cards.lock().push((peer, card));
        let _ = rustix::io::write(&self.news, &1u64.to_ne_bytes());
    }

    pub fn link(&self, peer: Peer) -> Arc<Link> {
        let new = || {
            let (connection, is_listed, has_ended) = Default::default();
            Arc::new(Link {
                who: self.origin.directory.describe(peer),
                _lease: self.origin.directory.lease([peer].into_iter()),
                connection,
                output: Output::new().into(),
                is_listed,
                has_ended,
            })
        };
        self.links.lock().entry(peer).or_insert_with(new).clone()
    }

    /// Sees to it that what the link holds is written soon. One that isn't connected yet is flushed when it is.
    pub fn flush_later(&self, link: &Arc<Link>) {
        let mut unflushed = self.unflushed.lock();
        if link.socket().is_some() && !link.is_listed.swap(true, Relaxed) {
            unflushed.push(link.clone());
            if unflushed.len() == 1 {
                self.set_timer(HOLD);
            }
        }
    }

    pub fn flush_all(&self, is_timed: bool) {
        let mut unflushed = self.unflushed.lock();
        if unflushed.is_empty() {
            return;
        }
        unflushed.retain(|link| {
            let mut output = link.output.lock();
            output.flush(link.sink());
            link.is_listed.store(!output.is_empty(), Relaxed);
            !output.is_empty()
        });
        match (unflushed.is_empty(), is_timed) {
            (true, false) => self.set_timer(Duration::ZERO),
            (false, true) => self.set_timer(RETRY),
            _ => {}
        }
    }

    /// A delay of zero stops it.
    fn set_timer(&self, delay: Duration) {
        let it_value = Timespec { tv_sec: 0, tv_nsec: delay.subsec_nanos().into() };
        let value = Itimerspec { it_interval: Timespec::default(), it_value };
        rustix::time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &value).expect("the timer is ours");
    }
}
