//! Frames over libfabric. Each is one message between registered slots, and puts and copies are RMA operations.

#[allow(unsafe_code)]
mod declared;
#[allow(unsafe_code)]
mod endpoint;
mod messages;
#[allow(unsafe_code)]
mod slots;

use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};

use tutti_datatype::Buffer;

pub use self::declared::assumptions;
use self::declared::{FI_READ, FI_REMOTE_READ, FI_REMOTE_WRITE, FI_WRITE};
use self::endpoint::{Endpoint, Region, Started};
use self::messages::{Arrivals, Prefix, WINDOW};
use self::slots::{SLOTS, Slots};
use crate::card::{Card, FabricAddress, Key};
use crate::network::{CardReader, Notices, Origin};
use crate::{COPIED, Direction, Frame, HashMap, Header, Landing, MAX_PAYLOAD, Needs, Network, PUT_DONE, Peer};

/// The most operations under way to one peer, so that one which is busy elsewhere can't hold every slot.
const PER_PEER: u32 = 16;
const MOST_COPIES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Providers {
    Rdma,
    /// One with RDMA if there is one, and otherwise libfabric's first choice.
    Any,
}

enum Operation {
    Receive {
        slot: usize,
    },
    Send {
        to: Peer,
        slot: usize,
        is_frame: bool,
    },
    /// `then` goes to the peer or, if it is a notice, to this process.
    Copy {
        to: Peer,
        then: Header,
        _region: Region,
    },
}

enum Route {
    /// Its card has been asked for.
    Unknown,
    Open(Destination),
    /// It has another provider, or none.
    OutOfReach,
}

struct Destination {
    handle: u64,
    key: Key,
    host: String,
    next_number: u32,
    credited: u32,
    under_way: u32,
}

pub(crate) struct Fabric {
    origin: Origin,
    key: Key,
    has_fallback: bool,
    endpoint: Endpoint<Operation>,
    address: Vec<u8>,
    slots: Slots,
    card_slot: Sender<(Peer, Card)>,
    cards: Receiver<(Peer, Card)>,
    routes: HashMap<Peer, Route>,
    arrivals: Arrivals,
    ended: Vec<(Operation, io::Result<usize>)>,
    notices: Notices,
    /// A provider that caches registrations may give two the same key.
    landings: HashMap<Landing, Vec<Region>>,
    windows: HashMap<u64, Region>,
    /// Those under way.
    frames: usize,
    copies: usize,
    /// Puts whose data has landed, and whose frame has yet to be sent.
    landed: Vec<(Peer, Header)>,
    /// This process may exit, and so may its peers, whose going then fails operations harmlessly.
    is_parting: bool,
}

impl Fabric {
    pub(crate) fn open(origin: &Origin, key: Key, providers: Providers, has_fallback: bool) -> io::Result<Self> {
        let mut endpoint = Endpoint::open(providers, SLOTS + MOST_COPIES)?;
        origin.job.at_exit(endpoint.closer());
        let slots = Slots::new(&mut endpoint)?;
        let (routes, arrivals, ended, notices, landings, windows, landed) = Default::default();
        let (card_slot, cards) = channel();
        let mut fabric = Self {
            origin: origin.clone(),
            key,
            has_fallback,
            address: endpoint.address()?,
            endpoint,
            slots,
            card_slot,
            cards,
            routes,
            arrivals,
            ended,
            notices,
            landings,
            windows,
            frames: 0,
            copies: 0,
            landed,
            is_parting: false,
        };
        fabric.post_receives().map(|()| fabric)
    }

    pub(crate) fn address(&self) -> FabricAddress {
        FabricAddress { provider: self.endpoint.provider.clone(), address: self.address.clone() }
    }

    pub(crate) fn card_reader(&self) -> CardReader {
        let (cards, doorbell) = (self.card_slot.clone(), self.origin.directory.doorbell.clone());
        Box::new(move |peer, card| {
            let _ = cards.send((peer, card));
            doorbell.ring();
        })
    }

    fn post_receives(&mut self) -> io::Result<()> {
        while let Some(&slot) = self.slots.unposted.last() {
            match self.endpoint.receive(&self.slots.room(slot), &self.slots.region, Operation::Receive { slot })? {
                Ok(()) => self.slots.unposted.pop(),
                Err(_) => break,
            };
        }
        Ok(())
    }

    /// Asks for the peer's card if need be.
    fn destination(&mut self, peer: Peer) -> Option<&mut Destination> {
        let ask = || {
            self.origin.look_up(peer);
            Route::Unknown
        };
        match self.routes.entry(peer).or_insert_with(ask) {
            Route::Open(destination) => Some(destination),
            _ => None,
        }
    }

    fn on_card(&mut self, peer: Peer, Card { key, host, fabric, .. }: Card) -> io::Result<()> {
        let Some(route @ Route::Unknown) = self.routes.get_mut(&peer) else { return Ok(()) };
        *route = match fabric.filter(|theirs| theirs.provider == self.endpoint.provider) {
            Some(theirs) => {
                let handle = self.endpoint.insert(&theirs.address)?;
                Route::Open(Destination { handle, key, host, next_number: 0, credited: 0, under_way: 0 })
            }
            None if self.has_fallback => Route::OutOfReach,
            None => {
                let ours = &self.endpoint.provider;
                return Err(io::Error::other(format!(
                    "rank {peer} on {host} lacks the provider {ours}; set FI_PROVIDER"
                )));
            }
        };
        Ok(())
    }

    fn fail(&mut self, peer: Peer, error: &io::Error) {
        let host = self.destination(peer).map_or(String::new(), |destination| destination.host.clone());
        self.origin.directory.lose(peer, format!("can't reach rank {peer} on {host}: {error}"), false);
    }

    /// Says whether it has started.
    fn count(&mut self, to: Peer, started: Started<Operation>) -> bool {
        let has_started = started.inspect_err(|error| self.fail(to, error)).is_ok_and(|started| started.is_ok());
        self.destination(to).expect("it was sent to").under_way += u32::from(has_started);
        has_started
    }

    /// Sends a frame, or with none a credit.
    fn try_post(&mut self, to: Peer, number: u32, frame: Option<(Header, &Buffer)>) -> bool {
        let (from, slot) = (self.origin.job.rank as Peer, self.slots.free.last().copied());
        let (Some(slot), Some(&mut Destination { handle, key, under_way: ..PER_PEER, .. })) =
            (slot, self.destination(to))
        else {
            return false;
        };
        let message = Prefix { from, number }.write(&key, frame, &self.slots.room(slot));
        let operation = Operation::Send { to, slot, is_frame: frame.is_some() };
        let started = self.endpoint.send(handle, &message, &self.slots.region, operation);
        // A peer that wants no more credit may have exited.
        let has_started = (frame.is_some() || started.is_ok()) && self.count(to, started);
        self.slots.free.pop_if(|_| has_started);
        has_started
    }

    /// Says whether it has started, unless `own` can't be registered.
    fn start_copy(
        &mut self,
        to: Peer,
        landing: Landing,
        own: &Buffer,
        direction: Direction,
        then: Header,
    ) -> io::Result<bool> {
        let has_room = self.copies < MOST_COPIES;
        let Some(&mut Destination { handle, under_way: ..PER_PEER, .. }) = self.destination(to).filter(|_| has_room)
        else {
            return Ok(false);
        };
        let access = if direction == Direction::Outward { FI_WRITE } else { FI_READ };
        let region = self.endpoint.register(own, access)?;
        let operation = |_region| Operation::Copy { to, then, _region };
        let started = self.endpoint.copy(handle, own, region, landing, direction, operation);
        let has_started = self.count(to, started);
        (self.copies, self.is_parting) = (self.copies + usize::from(has_started), false);
        Ok(has_started)
    }

    fn progress(&mut self) -> io::Result<()> {
        while let Ok((peer, card)) = self.cards.try_recv() {
            self.on_card(peer, card)?;
        }
        self.post_receives()?;
        let mut ended = std::mem::take(&mut self.ended);
        self.endpoint.poll(&mut ended)?;
        for (operation, outcome) in ended.drain(..) {
            let (to, matters) = match operation {
                Operation::Receive { slot } => {
                    // Later frames would wait for ever for one that was lost.
                    self.on_message(slot, if self.is_parting { outcome.unwrap_or(0) } else { outcome? });
                    continue;
                }
                Operation::Send { to, slot, is_frame } => {
                    self.slots.free.push(slot);
                    self.frames -= usize::from(is_frame);
                    (to, is_frame)
                }
                Operation::Copy { to, then, .. } => {
                    self.copies -= 1;
                    match outcome {
                        Ok(_) if then.kind == COPIED => self.notices.push(to, COPIED, then.words),
                        Ok(_) => self.landed.push((to, then)),
                        Err(_) => {}
                    }
                    (to, true)
                }
            };
            self.destination(to).expect("it was sent to").under_way -= 1;
            outcome.err().filter(|_| matters && !self.is_parting).inspect(|error| self.fail(to, error));
        }
        self.ended = ended;
        for peer in std::mem::take(&mut self.arrivals.creditors) {
            if !self.try_post(peer, self.arrivals.credit_for(peer), None) {
                self.arrivals.creditors.push(peer);
            }
        }
        while let Some(&(to, then)) = self.landed.last()
            && self.try_send(to, then, &Buffer::EMPTY, false)
        {
            self.landed.pop();
            self.notices.push(to, PUT_DONE, then.words);
        }
        Ok(())
    }

    fn on_message(&mut self, slot: usize, len: usize) {
        let message = self.slots.received(slot, len);
        match Prefix::of(message, &self.key, self.origin.job.size()) {
            Some(prefix) if messages::is_credit(message) => self.on_credit(prefix),
            Some(prefix) if self.arrivals.add(prefix, slot, message) => return,
            _ => {}
        }
        self.slots.unposted.push(slot);
    }

    /// Credits may overtake each other too.
    fn on_credit(&mut self, Prefix { from, number }: Prefix) {
        if let Some(destination) = self.destination(from)
            && number.wrapping_sub(destination.credited) <= WINDOW
        {
            destination.credited = number;
        }
    }

    fn first(&self) -> Option<Frame> {
        self.notices.peek().or_else(|| self.arrivals.peek(|slot, len| self.slots.received(slot, len)))
    }
}

impl Network for Fabric {
    fn try_send(&mut self, to: Peer, header: Header, payload: &Buffer, _: bool) -> bool {
        let Some(&mut Destination { next_number, credited, .. }) = self.destination(to) else { return false };
        let has_started =
            next_number.wrapping_sub(credited) < WINDOW && self.try_post(to, next_number, Some((header, payload)));
        if has_started {
            self.destination(to).expect("it was sent to").next_number = next_number.wrapping_add(1);
            (self.frames, self.is_parting) = (self.frames + 1, false);
        }
        has_started
    }

    fn peek(&mut self) -> Option<Frame> {
        self.first().or_else(|| {
            self.progress()
                .unwrap_or_else(|error| (self.origin.directory.fail)(format!("libfabric has failed: {error}")));
            self.first()
        })
    }

    fn release(&mut self, frame: Frame) {
        if !self.notices.release(frame) {
            self.slots.unposted.extend(self.arrivals.release());
        }
    }

    fn reaches(&self, peer: Peer) -> bool {
        self.origin.directory.is_of_this_job(peer) && !matches!(self.routes.get(&peer), Some(Route::OutOfReach))
    }

    fn longest_payload(&self, _: Peer) -> Option<usize> {
        Some(MAX_PAYLOAD)
    }

    /// Where memory can't be registered, as past `ulimit -l`, the data comes in frames.
    fn expose(&mut self, from: Peer, room: &Buffer) -> Option<Landing> {
        self.destination(from)?;
        room.contiguous().filter(|_| room.len() <= self.endpoint.longest_copy)?;
        let region = self.endpoint.register(room, FI_REMOTE_WRITE).ok()?;
        let landing = region.landing;
        self.landings.entry(landing).or_default().push(region);
        Some(landing)
    }

    fn withdraw(&mut self, _: Peer, landing: Landing) {
        if self.landings.get_mut(&landing).is_some_and(|regions| regions.pop().is_some() && regions.is_empty()) {
            self.landings.remove(&landing);
        }
    }

    fn try_put(&mut self, to: Peer, landing: Landing, data: &Buffer, then: Header) -> bool {
        self.start_copy(to, landing, data, Direction::Outward, then)
            .inspect_err(|error| self.fail(to, error))
            .unwrap_or(false)
    }

    fn open_region(&mut self, name: u64, memory: &Buffer) -> Option<Landing> {
        memory.contiguous()?;
        let region = self.endpoint.register(memory, FI_REMOTE_READ | FI_REMOTE_WRITE).ok()?;
        Some(self.windows.entry(name).insert_entry(region).get().landing)
    }

    fn close_region(&mut self, name: u64) {
        self.windows.remove(&name);
    }

    fn try_copy(
        &mut self,
        peer: Peer,
        landing: Landing,
        own: &Buffer,
        direction: Direction,
        token: u32,
    ) -> Option<bool> {
        if own.len() > self.endpoint.longest_copy {
            return Some(false);
        }
        let notice = Header { kind: COPIED, words: [token.into(), 0, 0] };
        self.start_copy(peer, landing, own, direction, notice)
            .map_or(Some(false), |has_started| has_started.then_some(true))
    }

    /// Many providers move data only while they are polled.
    fn needs(&self) -> Needs {
        if self.copies + self.landings.len() > 0 { Needs::Attention } else { Needs::Glances }
    }

    fn try_part(&mut self) -> bool {
        self.is_parting = true;
        self.frames + self.copies == 0
    }
}
