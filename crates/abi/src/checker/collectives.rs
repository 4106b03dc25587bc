//! Which of a collective call's arguments matter on this rank, and whether the members agree on their types.
//!
//! The members swap signatures in an exchange of their own. Before a blocking call, that also makes each wait for all,
//! as the standard lets any collective do.

use parking_lot::Mutex;
use tutti_datatype::Signature;
use tutti_engine::coll::{Alltoall, Blocks, Collective, NeighborExchange, Root};
use tutti_engine::{Request, Scratch};
use tutti_job::record::Mistake;

use super::findings;
use super::region::{Region, Use};
use crate::boundary::{Named, Parts, Trail, check};
use crate::handles::Entry;
use crate::objects::CommObject;
use crate::observer::{Arguments, Memory};
use crate::process;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    FromRoot,
    ToRoot,
    AmongAll,
    AmongNeighbors,
}

/// Whether an argument has one block for all partners, or one for each.
const ONE: bool = false;
const EACH: bool = true;

/// With the form of what is sent, and of what is received.
fn flow_of(served_by: &str) -> Option<(Flow, bool, bool)> {
    Some(match served_by {
        "bcast" => (Flow::FromRoot, ONE, ONE),
        "scatter" | "scatterv" => (Flow::FromRoot, EACH, ONE),
        "reduce" => (Flow::ToRoot, ONE, ONE),
        "gather" | "gatherv" => (Flow::ToRoot, ONE, EACH),
        "barrier" | "allreduce" | "scan" | "exscan" | "reduce_scatter" => (Flow::AmongAll, ONE, ONE),
        "reduce_scatter_block" => (Flow::AmongAll, EACH, ONE),
        "allgather" => (Flow::AmongAll, ONE, EACH),
        "alltoall" => (Flow::AmongAll, EACH, EACH),
        "neighbor_allgather" => (Flow::AmongNeighbors, ONE, EACH),
        "neighbor_alltoall" => (Flow::AmongNeighbors, EACH, EACH),
        _ => return None,
    })
}

pub struct Plan<'call> {
    comm: &'call Entry<CommObject>,
    flow: Flow,
    root: Option<Root>,
    /// How many partners there are to send to, and to receive from.
    partners: [usize; 2],
    sent: Vec<Region>,
    received: Vec<Region>,
    is_in_place: bool,
}

impl Plan<'_> {
    pub fn of(arguments: &Arguments) -> Option<Self> {
        let (flow, sends_each, receives_each) = flow_of(arguments.served_by)?;
        let comm = check::comm(Named("", arguments.comm?)).ok()?;
        let root = arguments.root.map(|root| check::root(Named("", root), comm)).transpose().ok()?;
        let partners = match flow {
            Flow::AmongNeighbors => NeighborExchange::on(comm).map(|all| [all.destinations(), all.sources()]).ok()?,
            _ => [comm.peers().size(); 2],
        };
        let is_root = root == Some(if comm.is_inter() { Root::ThisProcess } else { Root::Rank(comm.rank()) });
        let is_member = matches!(root, Some(Root::Rank(_)));
        let is_bcast = arguments.served_by == "bcast";
        let (sends, receives) = match flow {
            Flow::FromRoot => (is_root, is_member && !(is_root && is_bcast)),
            Flow::ToRoot => (is_member, is_root),
            _ => (true, arguments.served_by != "exscan" || comm.rank() > 0),
        };
        let blocks = |memory: Option<Memory>, count, usage| {
            memory.and_then(|memory| Region::all(memory, count, usage)).unwrap_or_default()
        };
        let count = |has_each, partners| if has_each { partners } else { 1 };
        // On an intercommunicator, this call's input has a block for each member of its own group.
        let destinations = if arguments.served_by == "reduce_scatter_block" { comm.size() } else { partners[0] };
        let read = if is_bcast { arguments.written } else { arguments.read };
        let is_in_place = match read {
            Some(Memory::Items(items)) => items.is_in_place(),
            Some(Memory::Varying(varying)) => varying.is_in_place(),
            None => false,
        };
        let received = blocks(arguments.written.filter(|_| receives), count(receives_each, partners[1]), Use::Written);
        let sent = match &received[..] {
            _ if !is_in_place => blocks(read.filter(|_| sends), count(sends_each, destinations), Use::Read),
            [_, _, ..] if !sends_each => received.get(comm.rank()).into_iter().cloned().collect(),
            all => all.to_vec(),
        };
        Some(Self { comm, flow, root, partners, sent, received, is_in_place })
    }

    pub fn regions(&self) -> Vec<Region> {
        self.sent.iter().filter(|_| !self.is_in_place).chain(&self.received).cloned().collect()
    }

    /// For each of `count` partners, where only the root is one if there is a `root`.
    fn signatures(blocks: &[Region], count: usize, root: Option<Root>) -> Vec<Signature> {
        let all: Vec<_> = blocks.iter().map(Region::signature).collect();
        let of_partner = |partner| all.get(if all.len() == 1 { 0 } else { partner }).copied();
        let is_partner = |partner| root.is_none_or(|root| root == Root::Rank(partner));
        (0..count)
            .map(|partner| of_partner(partner).filter(|_| is_partner(partner)).unwrap_or(Signature::EMPTY))
            .collect()
    }

    pub fn compare_types(&self, trail: &Trail, blocks: bool) {
        // Another job may not be checking, and after a failure an extra call would change who learns of it.
        if self.comm.is_mixed() || self.comm.engine().tolerates_faults() {
            return;
        }
        let root_if = |flow| self.root.filter(|_| self.flow == flow);
        let own = Self::signatures(&self.sent, self.partners[0], root_if(Flow::ToRoot));
        let expected = Self::signatures(&self.received, self.partners[1], root_if(Flow::FromRoot));
        let scratch =
            |all: &[Signature]| Scratch::of_bytes(&all.iter().flat_map(Signature::encode).collect::<Vec<_>>());
        // A neighbour that doesn't exist leaves what is expected of it in place.
        let (own, theirs) = (scratch(&own), scratch(&expected));
        let [send, recv] = [&own, &theirs].map(|all| Blocks::Even { all: all.view(), each: Signature::ENCODED_BYTES });
        let (request, partner) = match NeighborExchange::on(self.comm) {
            Ok(mut exchange) if self.flow == Flow::AmongNeighbors => {
                (exchange.send, exchange.recv) = (send, recv);
                (self.swap(exchange, blocks), "neighbour")
            }
            _ => (self.swap(Alltoall { send: Some(send), recv }, blocks), "rank"),
        };
        COMPARISONS.lock().push(Comparison { request, trail: trail.clone(), partner, expected, theirs, _own: own });
        review_comparisons();
    }

    fn swap(&self, exchange: impl Collective, blocks: bool) -> Request {
        if blocks { (self.comm.run(&exchange).ok(), Request::DONE).1 } else { self.comm.comm.start(exchange) }
    }
}

struct Comparison {
    request: Request,
    trail: Trail,
    /// What a place in the list stands for.
    partner: &'static str,
    expected: Vec<Signature>,
    theirs: Scratch,
    _own: Scratch,
}

static COMPARISONS: Mutex<Vec<Comparison>> = Mutex::new(Vec::new());

impl Comparison {
    fn judge(self) {
        let theirs = self.theirs.view().to_vec();
        let theirs = theirs.chunks(Signature::ENCODED_BYTES).filter_map(Signature::decode);
        // Lengths that differ are the call's own error.
        let differ = |(_, (sent, expected)): &(usize, (Signature, &Signature))| {
            sent.bytes() == expected.bytes() && !sent.matches(expected)
        };
        if let Some((index, (sent, expected))) = theirs.zip(&self.expected).enumerate().find(differ) {
            let text = format!("{} {index} gave {sent}, but this rank expected {expected}", self.partner);
            findings::add(Mistake::Types, &self.trail, text, None);
        }
    }
}

/// Judges those whose exchange has ended.
pub fn review_comparisons() {
    let (Ok(engine), mut all) = (process::engine(), COMPARISONS.lock()) else { return };
    if !all.is_empty() {
        let has_ended = |one: &mut Comparison| engine.with_requests(|requests| requests.take(one.request).is_some());
        all.extract_if(.., has_ended).for_each(Comparison::judge);
    }
}

/// Other members may need this process for their part in an exchange.
pub fn await_comparisons() {
    let all = std::mem::take(&mut *COMPARISONS.lock());
    for comparison in all {
        process::engine().map(|engine| engine.finish(comparison.request)).ok();
        comparison.judge();
    }
}
