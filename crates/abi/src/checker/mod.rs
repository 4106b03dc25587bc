//! `mpirun --check`: looks for mistakes that cost too much to look for in every run. It reports them, and the call goes on.
//!
//! Arguments that are not valid are left for the call itself to refuse.

mod collectives;
mod findings;
mod flights;
mod leaks;
mod region;

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tutti_datatype::{Buffer, Signature};
use tutti_engine::{Engine, Inspector, Request, Status};
use tutti_job::record::Mistake;
use tutti_job::settings::Setting;

pub use self::collectives::await_comparisons;
use self::flights::{Flight, Flights};
pub use self::leaks::{note_given, note_released};
use self::region::{Region, Use};
use crate::boundary::{Named, Trail};
use crate::handles::{Handle, Object};
use crate::objects::{RichRequest, plain_request};
use crate::observer::Arguments;
use crate::{c, objects, process};

static IS_ON: AtomicBool = AtomicBool::new(false);
/// The engine's lock may be held when this is taken, and so must never be taken under it.
static FLIGHTS: LazyLock<Mutex<Flights>> = LazyLock::new(Mutex::default);

thread_local! {
    /// Those of the messages that this thread's call is about to send, the last first.
    static LABELS: RefCell<Vec<Signature>> = const { RefCell::new(Vec::new()) };
}

struct Signatures;

impl Inspector for Signatures {
    fn label(&self) -> Option<Vec<u8>> {
        LABELS.try_with(|labels| labels.borrow_mut().pop()).ok()?.map(|signature| signature.encode())
    }

    fn on_match(&self, label: &[u8], message: Status, room: &Buffer) {
        let Some(sent) = Signature::decode(label).filter(|sent| sent.bytes() <= room.len()) else { return };
        if let Some((flight, expected)) = FLIGHTS.lock().receiver_at_odds(room, &sent) {
            let Status { source, tag, .. } = message;
            let text = format!("rank {source} sent {sent} with tag {tag}, but this receive is for {expected}");
            findings::add(Mistake::Types, &flight.trail, text, None);
        }
    }
}

/// Says whether the user has asked for checks.
pub fn start(engine: &'static Engine) -> bool {
    if process::settings().is_ok_and(|settings| settings.get(Setting::Check) != 0) {
        engine.set_inspector(&Signatures);
        IS_ON.store(true, Relaxed);
    }
    is_on()
}

fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// For when the process has finished with MPI.
pub fn conclude() {
    if is_on() {
        await_comparisons();
        let unfinished = FLIGHTS.lock().take_unfinished();
        leaks::report(unfinished.iter().map(|flight| &flight.trail));
        findings::send();
    }
}

pub fn check(arguments: &Arguments, call: &dyn Fn() -> i32) -> i32 {
    if !is_on() {
        return call();
    }
    let handles = arguments.requests.iter().flat_map(|array| (0..array.len()).map(|index| array.handle(index).1));
    let known = FLIGHTS.lock().of_requests(handles.chain(arguments.request));
    let code = match arguments.served_by {
        "start" | "startall" => start_persistent(&known, call),
        _ if known.is_empty() => begin(arguments, call),
        _ => complete(arguments.served_by, &known, call),
    };
    collectives::review_comparisons();
    findings::send();
    code
}

/// The operation under way that `request` stands for, and whether it has completed.
fn operation(request: Handle) -> Option<(Request, bool)> {
    process::engine().ok()?.with_requests(|all| {
        let operation = objects::operation(Named("", request), all).ok()??;
        Some((operation, all.peek(operation).is_some()))
    })
}

/// Makes a call that sets the `flights` going.
fn launch<'a>(flights: impl DoubleEndedIterator<Item = &'a Arc<Flight>> + Clone, call: &dyn Fn() -> i32) -> i32 {
    flights.clone().for_each(|flight| FLIGHTS.lock().take_off(flight));
    // The call may end the job.
    findings::send();
    LABELS.try_with(|labels| labels.replace(flights.rev().filter_map(|flight| flight.label).collect())).ok();
    let code = call();
    LABELS.try_with(RefCell::take).ok();
    code
}

fn begin(arguments: &Arguments, call: &dyn Fn() -> i32) -> i32 {
    let collective = collectives::Plan::of(arguments);
    let regions = collective.as_ref().map_or_else(|| regions(arguments), |plan| plan.regions());
    if regions.is_empty() && collective.is_none() && arguments.new_request.is_none() {
        return call();
    }
    let is_send = arguments.dest.is_some_and(|dest| dest != c::PROC_NULL);
    let label = regions.first().filter(|_| is_send).map(Region::signature);
    let flight = Arc::new(Flight::new(Trail::here(), regions, label, arguments.new_request.is_some()));
    collective.inspect(|plan| plan.compare_types(&flight.trail, arguments.new_request.is_none()));

    let code = if arguments.is_persistent { call() } else { launch([&flight].into_iter(), call) };
    let request = arguments.new_request.filter(|_| code == 0).map(|request| request.handle());
    // All requests that succeeded at once have the same handle.
    match request.filter(|&request| plain_request(request) != Some(Request::DONE)) {
        Some(request) => FLIGHTS.lock().assign(request, flight),
        None => FLIGHTS.lock().land(&flight, false),
    }
    code
}

/// The memory that a call which is not a collective uses. What it sends comes first.
fn regions(arguments: &Arguments) -> Vec<Region> {
    // The program goes on filling a partitioned buffer, and with MPI_NO_OP an accumulate's origin need not exist.
    let is_exempt = ["psend_init", "precv_init", "get_accumulate", "rget_accumulate"].contains(&arguments.served_by);
    let [sends, receives] = [arguments.dest, arguments.source].map(|rank| rank != Some(c::PROC_NULL) && !is_exempt);
    let written = match (receives, arguments.read) {
        (true, _) => arguments.written.map(|memory| (memory, Use::Written)),
        (false, None) if sends && arguments.dest.is_some() => arguments.written.map(|memory| (memory, Use::Read)),
        (false, _) => None,
    };
    let read = arguments.read.filter(|_| sends).map(|memory| (memory, Use::Read));
    let found = read.into_iter().chain(written).map(|(memory, usage)| Region::all(memory, 1, usage));
    found.collect::<Option<Vec<_>>>().unwrap_or_default().into_iter().flatten().collect()
}

fn start_persistent(known: &[(Handle, Arc<Flight>)], call: &dyn Fn() -> i32) -> i32 {
    let idle: Vec<_> = known.iter().filter(|(request, _)| operation(*request).is_none()).collect();
    let code = launch(idle.iter().map(|(_, flight)| flight), call);
    for (request, flight) in idle {
        if operation(*request).is_none_or(|(operation, _)| operation == Request::DONE) {
            FLIGHTS.lock().land(flight, false);
        }
    }
    code
}

/// Makes a call that may complete or free some of the `known` requests.
fn complete(served_by: &str, known: &[(Handle, Arc<Flight>)], call: &dyn Fn() -> i32) -> i32 {
    let code = call();
    for (request, flight) in known {
        let operation = operation(*request);
        if operation.is_none_or(|(_, is_complete)| is_complete && served_by.starts_with("request_get_status")) {
            // The memory of a request that is merely freed may be gone already.
            FLIGHTS.lock().land(flight, served_by != "request_free");
        }
        if operation.is_none() && RichRequest::find(*request).is_none() {
            FLIGHTS.lock().forget(*request, flight);
        }
    }
    code
}
