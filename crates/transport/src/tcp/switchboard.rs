//! The helper thread. It makes and takes connections, writes what the program left behind, wakes a sleeping program and
//! notices silent hosts. So a message gets through whether or not its sender calls MPI again.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Read};
use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::net::{self, AddressFamily, SendFlags, SocketFlags, SocketType, sockopt};
use tutti_job::system::random_bytes;

use super::handshake::{Handshake, READY, Step};
use super::interfaces::{self, Interface};
use super::link::Shared;
use crate::card::{Card, Key};
use crate::{HashMap, Name, Peer};

/// How long an address gets before the peer's next one is tried as well.
const STAGGER: Duration = Duration::from_millis(100);
/// The most connections that have proved nothing yet. When there are that many, the oldest makes room after a moment.
const STRANGERS: usize = 64;
const STRANGERS_TURN: Duration = Duration::from_millis(100);
/// The pace of the loop while there are callers to admit or calls to make, and otherwise.
const BUSY_TICK: Duration = Duration::from_millis(10);
const IDLE_TICK: Duration = Duration::from_secs(1);

/// The keys of events. Those from `FIRST_ATTEMPT` up are attempts'.
const NEWS: u64 = 0;
const TIMER: u64 = 1;
const CALLERS: u64 = 2;
pub const READABLE: u64 = 3;
const FIRST_ATTEMPT: u64 = 4;

/// A connection whose handshake is under way.
struct Attempt {
    socket: TcpStream,
    handshake: Handshake,
    /// What a caller says once it is connected.
    hello: Option<Vec<u8>>,
    heard: Vec<u8>,
    /// Absent for one that was accepted.
    called: Option<SocketAddr>,
    began: Instant,
}

/// The attempts to reach one peer, at each of its addresses in turn.
struct Call {
    card: Card,
    tried: usize,
    next: Instant,
    /// For how long nothing has accepted a connection. A process that is stopped, as in a debugger, still does.
    unanswered: Duration,
    attempts: BTreeMap<SocketAddr, u64>,
    problem: io::Error,
    refusals: BTreeSet<SocketAddr>,
}

pub struct Switchboard {
    shared: Arc<Shared>,
    key: Key,
    interfaces: Vec<Interface>,
    listeners: Vec<TcpListener>,
    has_callers: bool,
    attempts: HashMap<u64, Attempt>,
    /// The attempts that have proved nothing yet, in order of age.
    strangers: BTreeSet<u64>,
    next_attempt: u64,
    calls: HashMap<Peer, Call>,
    /// By the host's name.
    worked: HashMap<String, IpAddr>,
}

impl Switchboard {
    pub fn new(
        shared: Arc<Shared>,
        key: Key,
        interfaces: Vec<Interface>,
        listeners: Vec<TcpListener>,
    ) -> io::Result<Self> {
        let edges = EventFlags::IN | EventFlags::ET;
        epoll::add(&shared.events, &shared.news, EventData::new_u64(NEWS), edges)?;
        epoll::add(&shared.events, &shared.timer, EventData::new_u64(TIMER), edges)?;
        epoll::add(&shared.events, &shared.readable, EventData::new_u64(READABLE), EventFlags::ONESHOT)?;
        for listener in &listeners {
            epoll::add(&shared.events, listener, EventData::new_u64(CALLERS), edges)?;
        }
        let (attempts, strangers, calls, worked) = Default::default();
        let (has_callers, next_attempt) = (false, FIRST_ATTEMPT);
        Ok(Self { shared, key, interfaces, listeners, has_callers, attempts, strangers, next_attempt, calls, worked })
    }

    fn me(&self) -> Name {
        self.shared.origin.directory.name_of(self.shared.origin.job.rank as Peer)
    }

    pub fn run(mut self) {
        let (mut events, mut before, mut checked) = ([MaybeUninit::uninit(); 64], Instant::now(), Instant::now());
        loop {
            let tick = if self.has_callers || !self.calls.is_empty() { BUSY_TICK } else { IDLE_TICK };
            let ready = epoll::wait(&self.shared.events, &mut events, tick.try_into().ok().as_ref());
            for key in ready.iter().flat_map(|ready| ready.0.iter()).map(|event| event.data.u64()) {
                match key {
                    NEWS => self.on_cards(),
                    TIMER => self.shared.flush_all(true),
                    CALLERS => self.has_callers = true,
                    READABLE => self.shared.origin.directory.doorbell.ring(),
                    attempt => self.on_ready(attempt),
                }
            }
            self.admit();
            // Time during which this process was stopped is not held against its peers.
            let now = Instant::now();
            if now - before >= BUSY_TICK {
                let passed = (now - std::mem::replace(&mut before, now)).min(STAGGER);
                std::mem::take(&mut self.calls).into_iter().for_each(|(peer, call)| self.pursue(peer, call, passed));
            }
            if let Some(limit) = self.shared.host_timeout().filter(|&limit| now - checked > limit / 8) {
                self.check_links(limit);
                checked = now;
            }
        }
    }

    fn check_links(&self, limit: Duration) {
        let links = self.shared.links.lock().clone();
        for (peer, link) in links.into_iter().filter(|(_, link)| link.is_unanswered_for(limit)) {
            self.shared.origin.directory.lose(peer, link.silence(limit), false);
        }
    }

    fn on_cards(&mut self) {
        let cards = std::mem::take(&mut *self.shared.cards.lock());
        for (peer, mut card) in cards {
            let is_wanted = self.shared.links.lock().get(&peer).is_some_and(|link| link.socket().is_none());
            if is_wanted && !self.calls.contains_key(&peer) {
                interfaces::sort_for_calling(&mut card.sockets, &self.interfaces, self.worked.get(&card.host).copied());
                let (attempts, unanswered, problem) = (BTreeMap::new(), Duration::ZERO, ErrorKind::TimedOut.into());
                let call = Call {
                    card,
                    tried: 0,
                    next: Instant::now(),
                    unanswered,
                    attempts,
                    problem,
                    refusals: BTreeSet::new(),
                };
                self.pursue(peer, call, Duration::ZERO);
            }
        }
    }

    /// Moves a call on, `passed` after the last time.
    fn pursue(&mut self, peer: Peer, mut call: Call, passed: Duration) {
        if !self.shared.links.lock().contains_key(&peer) {
            return call.attempts.values().for_each(|attempt| drop(self.remove(*attempt)));
        }
        let is_answered = call.attempts.values().any(|attempt| self.attempts[attempt].hello.is_none());
        call.unanswered += if is_answered { Duration::ZERO } else { passed };
        // No launcher tells of another job's end, so there a refusal at every address must.
        let is_refused = self.shared.is_for_other_jobs && call.refusals.len() == call.card.sockets.len();
        if call.card.sockets.is_empty()
            || is_refused
            || self.shared.host_timeout().is_some_and(|limit| call.unanswered > limit)
        {
            call.attempts.values().for_each(|attempt| drop(self.remove(*attempt)));
            let (directory, Card { host, sockets, .. }) = (&self.shared.origin.directory, &call.card);
            let (who, problem) = (directory.describe(peer), &call.problem);
            let problem = format!(
                "can't reach {who} on {host} at any of {sockets:?}: {problem}; check the firewall and TUTTI_INTERFACES"
            );
            return directory.lose(peer, problem, false);
        }
        if Instant::now() >= call.next {
            let address = call.card.sockets[call.tried % call.card.sockets.len()];
            (call.tried, call.next) = (call.tried + 1, Instant::now() + STAGGER);
            if !call.attempts.contains_key(&address) {
                match self.dial(peer, &call.card, address) {
                    Ok(attempt) => drop(call.attempts.insert(address, attempt)),
                    Err(error) => call.fail(address, error),
                }
            }
        }
        self.calls.insert(peer, call);
    }

    fn dial(&mut self, peer: Peer, card: &Card, address: SocketAddr) -> io::Result<u64> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
        if let Some(error) =
            net::connect(&socket, &address).err().filter(|&error| error != rustix::io::Errno::INPROGRESS)
        {
            return Err(error.into());
        }
        let (handshake, hello) = Handshake::caller(
            self.me(),
            self.shared.origin.directory.name_of(peer),
            card.host.clone(),
            card.key,
            random_bytes()?,
        );
        self.begin(socket.into(), handshake, Some((address, hello)))
    }

    /// Drops the oldest stranger, if it has had its turn.
    fn make_room(&mut self) -> bool {
        let oldest = self.strangers.first().filter(|key| self.attempts[key].began.elapsed() >= STRANGERS_TURN);
        oldest.copied().and_then(|key| self.remove(key)).is_some()
    }

    fn admit(&mut self) {
        while self.has_callers && (self.strangers.len() < STRANGERS || self.make_room()) {
            let is_idle =
                |result: &io::Result<_>| result.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
            match self.listeners.iter().map(TcpListener::accept).find(|result| !is_idle(result)) {
                Some(Ok((socket, _))) => {
                    // A caller that is dropped here tries again.
                    let handshake = random_bytes().map(|nonce| Handshake::listener(self.me(), self.key, nonce));
                    let _ = socket.set_nonblocking(true).and_then(|()| self.begin(socket, handshake?, None));
                }
                Some(Err(error)) => return self.on_refusal(error),
                None => self.has_callers = false,
            }
        }
    }

    /// A stranger may be taking the last descriptor. If none is, the job's own connections need more than there are.
    fn on_refusal(&mut self, error: io::Error) {
        if error.raw_os_error() == Some(libc::EMFILE) && !self.make_room() && self.strangers.is_empty() {
            (self.shared.origin.directory.fail)(format!("can't accept a connection: {error}; raise `ulimit -Hn`"));
        }
    }

    fn begin(
        &mut self,
        socket: TcpStream,
        handshake: Handshake,
        call: Option<(SocketAddr, Vec<u8>)>,
    ) -> io::Result<u64> {
        socket.set_nodelay(true)?;
        if let Some(limit) = self.shared.host_timeout() {
            let seconds = |part: u64| Duration::from_secs((limit.as_secs() / part).clamp(1, 30_000));
            sockopt::set_socket_keepalive(&socket, true)?;
            sockopt::set_tcp_keepidle(&socket, seconds(2))?;
            sockopt::set_tcp_keepintvl(&socket, seconds(6))?;
            sockopt::set_tcp_keepcnt(&socket, 3)?;
        }
        let (key, (called, hello)) = (self.next_attempt, call.unzip());
        let edges = EventFlags::IN | EventFlags::OUT | EventFlags::ET;
        epoll::add(&self.shared.events, &socket, EventData::new_u64(key), edges)?;
        self.attempts
            .insert(key, Attempt { socket, handshake, hello, heard: Vec::new(), called, began: Instant::now() });
        self.strangers.extend(called.is_none().then_some(key));
        self.next_attempt += 1;
        Ok(key)
    }

    /// Closing alone would leave the socket in the epoll while a forked child holds a copy.
    fn remove(&mut self, key: u64) -> Option<Attempt> {
        self.strangers.remove(&key);
        self.attempts.remove(&key).inspect(|attempt| _ = epoll::delete(&self.shared.events, &attempt.socket))
    }

    fn on_ready(&mut self, key: u64) {
        let Some(attempt) = self.attempts.get_mut(&key) else { return };
        let outcome = attempt.advance();
        if !attempt.handshake.is_stranger() {
            self.strangers.remove(&key);
        }
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            return;
        }
        let Attempt { socket, handshake: Handshake { peer, host, .. }, called, .. } =
            self.remove(key).expect("it exists");
        let (chooses, directory) = (self.me() < peer, &self.shared.origin.directory);
        let Some((peer, _lease)) = directory.lease_named(peer).filter(|found| self.shared.reaches(found.0)) else {
            return;
        };
        match outcome.and_then(|()| self.adopt(peer, chooses, socket, host.clone())) {
            Ok(()) => {
                self.worked.extend(called.map(|address| (host, address.ip())));
                let others = self.calls.remove(&peer).into_iter().flat_map(|call| call.attempts.into_values());
                // If the peer chooses, it has closed the others itself.
                others.for_each(|other| drop(self.remove(other)));
            }
            Err(error) => called.zip(self.calls.get_mut(&peer)).map_or((), |(address, call)| call.fail(address, error)),
        }
    }

    fn adopt(&self, peer: Peer, chooses: bool, socket: TcpStream, host: String) -> io::Result<()> {
        if self.shared.links.lock().get(&peer).is_none_or(|link| link.socket().is_none()) {
            if chooses {
                net::send(&socket, &[READY], SendFlags::NOSIGNAL)?;
            }
            let link = self.shared.link(peer);
            let socket = &link.connection.get_or_init(|| (socket, host)).0;
            if let Err(error) =
                epoll::add(&self.shared.readable, socket, EventData::new_u64(peer.into()), EventFlags::IN)
            {
                (self.shared.origin.directory.fail)(format!("can't watch the connection to {}: {error}", link.name()));
            }
            self.shared.flush_later(&link);
            self.shared.flush_all(false);
            self.shared.origin.directory.doorbell.ring();
        }
        Ok(())
    }
}

impl Call {
    /// In the first round, the next address needn't wait its turn.
    fn fail(&mut self, address: SocketAddr, error: io::Error) {
        self.attempts.remove(&address);
        self.refusals.extend((error.kind() == ErrorKind::ConnectionRefused).then_some(address));
        self.problem = error;
        if self.tried < self.card.sockets.len() {
            self.next = Instant::now();
        }
    }
}

impl Attempt {
    /// Goes as far as it can. It reads nothing beyond the handshake, and a new socket has room for all that it says.
    fn advance(&mut self) -> io::Result<()> {
        if let Some(hello) = &self.hello {
            net::send(&self.socket, hello, SendFlags::NOSIGNAL)?;
            self.hello = None;
        }
        let stranger = || io::Error::other("something else answered there");
        loop {
            let missing = self.handshake.expects() - self.heard.len();
            if (&self.socket).take(missing as u64).read_to_end(&mut self.heard)? < missing {
                return Err(stranger());
            }
            match self.handshake.hear(&std::mem::take(&mut self.heard)) {
                Step::Say(bytes) => drop(net::send(&self.socket, &bytes, SendFlags::NOSIGNAL)?),
                Step::Done => return Ok(()),
                Step::Refuse => return Err(stranger()),
            }
        }
    }
}
