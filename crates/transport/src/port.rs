//! Where processes of two jobs first meet. A port's name has its addresses and a secret, so there is no name server.
//!
//! A helper thread has each caller prove that it knows the secret, and keeps it waiting until the program accepts it.

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{self, SocketFlags};
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;
use tutti_job::settings::{Setting, Settings};
use tutti_job::socket::{receive_exactly, send_all};
use tutti_job::system::{machine, random_bytes, spawn_helper};
use tutti_job::wire;

use crate::card::Key;
use crate::tcp::handshake::{Handshake, READY, Step};
use crate::tcp::interfaces;
use crate::{Doorbell, Name};

const PREFIX: &str = "tutti-";
/// The shortest `MPI_MAX_PORT_NAME` of any ABI, less the terminator.
const LONGEST_NAME: usize = 255;
/// How long one address gets to take the call, and either end to prove itself.
const TIME_TO_ANSWER: Duration = Duration::from_secs(1);
const TIME_TO_PROVE: Duration = Duration::from_secs(5);
/// The most callers that are proving themselves at once. More wait in the kernel.
const STRANGERS: usize = 64;
/// Above the contacts of the largest job that anyone connects.
const LONGEST_MESSAGE: u64 = 1 << 30;

/// In the handshake the lower name chooses the connection, and here that is accepting it.
const OWNER: Name = Name { job: 0, rank: 0 };
const CALLER: Name = Name { job: 0, rank: 1 };

#[derive(Serialize, Deserialize)]
struct Address {
    secret: Key,
    machine: u64,
    sockets: Vec<SocketAddr>,
}

impl Address {
    fn name(&self) -> String {
        let bytes = postcard::to_stdvec(self).expect("an address is plain data");
        format!("{PREFIX}{}{:08x}", hex::encode(&bytes), SipHasher13::new().hash(&bytes) as u32)
    }

    /// The check digits keep a garbled name from sending us to somebody else's address.
    fn parse(name: &[u8]) -> Option<Self> {
        let name = Some(name.trim_ascii()).filter(|name| name.len() <= LONGEST_NAME)?;
        let address: Self = postcard::from_bytes(&hex::decode(name.strip_prefix(PREFIX.as_bytes())?).ok()?).ok()?;
        (address.name().as_bytes() == name).then_some(address)
    }

    /// Anyone can list these, so it shows nothing of the secret.
    fn local(&self) -> io::Result<std::os::unix::net::SocketAddr> {
        wire::local_address(SipHasher13::new_with_key(&self.secret).hash(b"port"), "port")
    }
}

/// A connected socket. Everything here blocks.
pub struct Stream(OwnedFd);

impl From<OwnedFd> for Stream {
    fn from(socket: OwnedFd) -> Self {
        Self(socket)
    }
}

impl Stream {
    /// Swaps messages. Unless they are short, one end must go `first` and the other not.
    pub fn swap(&self, own: &[u8], first: bool) -> io::Result<Vec<u8>> {
        let say = || send_all(&self.0, &[&(own.len() as u64).to_le_bytes(), own].concat());
        let hear = || match u64::from_le_bytes(receive_exactly(&self.0, 8, None)?.as_chunks().0[0]) {
            len @ ..=LONGEST_MESSAGE => receive_exactly(&self.0, len as usize, None),
            _ => Err(io::Error::other("the other end is not a Tutti process making the same call")),
        };
        if first { say().and_then(|()| hear()) } else { hear().and_then(|theirs| say().map(|()| theirs)) }
    }

    /// Goes on for as long as the other end has proved nothing.
    fn prove(&self, mut handshake: Handshake) -> io::Result<()> {
        let deadline = Instant::now() + TIME_TO_PROVE;
        while !handshake.has_proof() {
            match handshake.hear(&receive_exactly(&self.0, handshake.expects(), Some(deadline))?) {
                Step::Say(bytes) => send_all(&self.0, &bytes)?,
                Step::Done => break,
                Step::Refuse => return Err(io::Error::other("something else answered there")),
            }
        }
        Ok(())
    }

    /// Calls the port with that `name`, and waits until its owner accepts, or for `patience`.
    pub fn call(name: &[u8], patience: Option<Duration>) -> io::Result<Self> {
        let deadline = patience.and_then(|patience| Instant::now().checked_add(patience));
        let mut address =
            Address::parse(name).ok_or_else(|| io::Error::other("it is not a name from MPI_Open_port"))?;
        let greet = |socket: OwnedFd| {
            let (handshake, hello) = Handshake::caller(CALLER, OWNER, String::new(), address.secret, random_bytes()?);
            let stream = Self(socket);
            send_all(&stream.0, &hello).and_then(|()| stream.prove(handshake)).map(|()| stream)
        };
        let stream = if address.machine == machine() {
            greet(wire::of_this_user(UnixStream::connect_addr(&address.local()?)?)?.into())?
        } else {
            interfaces::sort_for_calling(&mut address.sockets, &interfaces::of_this_host()?, None);
            let dial = |socket| {
                TcpStream::connect_timeout(socket, TIME_TO_ANSWER).inspect(|socket| _ = socket.set_nodelay(true))
            };
            let nowhere = Err(io::Error::other("its host has no network address"));
            address.sockets.iter().fold(nowhere, |found, socket| found.or_else(|_| greet(dial(socket)?.into())))?
        };
        receive_exactly(&stream.0, 1, deadline).map(|_| stream)
    }
}

struct Lobby {
    secret: Key,
    listeners: Vec<OwnedFd>,
    /// Nothing, once the port is closed.
    callers: Mutex<Option<VecDeque<Stream>>>,
    strangers: AtomicUsize,
    doorbell: Doorbell,
}

/// Dropping it closes it, and turns away those who wait.
pub struct Port {
    pub name: String,
    lobby: Arc<Lobby>,
}

impl Port {
    /// The doorbell rings for each caller. Without the `settings` for a network, only this host can call.
    pub fn open(doorbell: Doorbell, settings: Option<&Settings>) -> io::Result<Self> {
        let listen = |settings: &Settings| {
            let allowed = settings.show(Setting::Interfaces);
            interfaces::listen(interfaces::to_listen_on(&interfaces::of_this_host()?, &allowed, false)?)
        };
        let remote = settings.map_or(Ok(Vec::new()), listen)?;
        let sockets = remote.iter().map(|listener| listener.local_addr()).collect::<io::Result<Vec<_>>>()?;
        let mut address = Address { secret: random_bytes()?, machine: machine(), sockets };
        while address.name().len() > LONGEST_NAME {
            address.sockets.pop();
        }
        let local = UnixListener::bind_addr(&address.local()?)?;
        local.set_nonblocking(true)?;
        let listeners = remote.into_iter().map(OwnedFd::from).chain([local.into()]).collect();
        let callers = Mutex::new(Some(VecDeque::new()));
        let lobby = Arc::new(Lobby { secret: address.secret, listeners, callers, strangers: 0.into(), doorbell });
        let port = Self { name: address.name(), lobby: lobby.clone() };
        spawn_helper("tutti-port", move || lobby.admit()).map(|()| port)
    }

    /// The caller that has waited longest and is still there.
    pub fn try_accept(&self) -> Option<Stream> {
        let mut callers = self.lobby.callers.lock();
        std::iter::from_fn(|| callers.as_mut()?.pop_front()).find(|caller| send_all(&caller.0, &[READY]).is_ok())
    }

    pub fn is_closed(&self) -> bool {
        self.lobby.callers.lock().is_none()
    }

    pub fn close(&self) {
        self.lobby.callers.lock().take();
        // This ends the helper's wait.
        self.lobby.listeners.iter().for_each(|listener| _ = net::shutdown(listener, net::Shutdown::Both));
        self.lobby.doorbell.ring();
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.close();
    }
}

impl Lobby {
    fn admit(self: Arc<Self>) {
        while self.callers.lock().is_some() {
            let mut interests: Vec<_> =
                self.listeners.iter().map(|listener| PollFd::new(listener, PollFlags::IN)).collect();
            let _ = poll(&mut interests, None);
            let accept = |listener: &OwnedFd| net::accept_with(listener.as_fd(), SocketFlags::CLOEXEC).ok();
            match self.listeners.iter().filter(|_| self.strangers.load(Relaxed) < STRANGERS).find_map(accept) {
                Some(socket) => self.vet(socket),
                // There is no room, or no descriptor.
                None if self.callers.lock().is_some() => std::thread::sleep(Duration::from_millis(10)),
                None => {}
            }
        }
    }

    fn vet(self: &Arc<Self>, socket: OwnedFd) {
        let _ = net::sockopt::set_tcp_nodelay(&socket, true);
        let (lobby, stream) = (self.clone(), Stream(socket));
        self.strangers.fetch_add(1, Relaxed);
        let vet = move || {
            if random_bytes().and_then(|nonce| stream.prove(Handshake::listener(OWNER, lobby.secret, nonce))).is_ok()
                && let Some(callers) = &mut *lobby.callers.lock()
            {
                callers.push_back(stream);
                lobby.doorbell.ring();
            }
            lobby.strangers.fetch_sub(1, Relaxed);
        };
        if spawn_helper("tutti-caller", vet).is_err() {
            self.strangers.fetch_sub(1, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use tutti_job::{HostMap, Job};

    use super::*;
    use crate::Transport;

    #[test]
    fn no_garbled_name_stands_for_another_address() {
        let sockets = ["127.0.0.1:4000", "[::1]:4001"].map(|socket| socket.parse().unwrap()).into();
        let name = Address { secret: [7; _], machine: 1 << 60, sockets }.name();
        for text in tutti_job::fuzz::garbled(&name).take(50_000) {
            assert_eq!(Address::parse(text.as_bytes()).is_some(), text.trim_ascii() == name, "{text:?}");
        }
    }

    #[test]
    fn only_a_caller_with_the_secret_is_ever_accepted() {
        let job = &Job::in_process(&HostMap::even(1, 1), 1, |_| Default::default()).unwrap()[0];
        let doorbell = Transport::open(job, &Arc::default(), Arc::new(drop)).unwrap().doorbell();
        let port = Port::open(doorbell, None).unwrap();
        let address = Address::parse(port.name.as_bytes()).unwrap();

        let stranger = Stream(UnixStream::connect_addr(&address.local().unwrap()).unwrap().into());
        let (handshake, hello) = Handshake::caller(CALLER, OWNER, String::new(), [0; _], [0; _]);
        send_all(&stranger.0, &hello).unwrap();
        receive_exactly(&stranger.0, handshake.expects(), None).unwrap();
        send_all(&stranger.0, &[0; 80]).unwrap();
        assert!(receive_exactly(&stranger.0, 1, None).is_err() && port.try_accept().is_none());

        for at in 0..port.name.len() {
            let mut garbled = port.name.clone().into_bytes();
            garbled[at] = if garbled[at] == b'0' { b'1' } else { b'0' };
            assert!(Address::parse(&garbled).is_none());
        }
        std::thread::scope(|scope| {
            let caller =
                scope.spawn(|| Stream::call(format!(" {}\r\n", port.name).as_bytes(), None)?.swap(b"there", true));
            let accepted = std::iter::repeat_with(|| port.try_accept()).flatten().next().unwrap();
            assert_eq!(accepted.swap(b"back", false).unwrap(), b"there");
            assert_eq!(caller.join().unwrap().unwrap(), b"back");
        });
    }
}
