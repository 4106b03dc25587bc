//! Times the program's calls for `mpirun --profile` and `--trace`.

use std::cell::Cell;
use std::io::Write;
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use tutti_engine::Engine;
use tutti_job::record::{self, Record, Span, Totals, Usage};

use crate::entry_points::FUNCTIONS;
use crate::observer::{Arguments, Memory};
use crate::process;

/// A rank's timeline ends after this many calls, which make about 100 MB of trace.
const MOST_SPANS: u64 = 1_000_000;
const SPANS_AT_ONCE: usize = 16 << 10;

static RECORDER: OnceLock<Recorder> = OnceLock::new();

thread_local! {
    /// A call that a callback makes counts towards the call that ran the callback.
    static IS_IN_CALL: Cell<bool> = const { Cell::new(false) };
    static THREAD: u32 = rustix::thread::gettid().as_raw_nonzero().get() as u32;
}

struct Recorder {
    engine: &'static Engine,
    start: Instant,
    /// The same moment, since 1970.
    epoch: Duration,
    has_timeline: bool,
    ledger: Mutex<Ledger>,
}

struct Ledger {
    /// By index in [`FUNCTIONS`].
    usage: Vec<Usage>,
    calls: u64,
    unsent: Vec<Span>,
}

/// Says whether `mpirun` has asked for it.
pub fn start(engine: &'static Engine) -> bool {
    let Some(wanted) = std::env::var_os(record::VARIABLE).filter(|_| engine.job().launcher.keeps_vigil()) else {
        return false;
    };
    engine.count_traffic();
    RECORDER.get_or_init(|| Recorder {
        engine,
        start: Instant::now(),
        epoch: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        has_timeline: wanted == record::TIMELINE,
        ledger: Mutex::new(Ledger { usage: vec![Usage::default(); FUNCTIONS.len()], calls: 0, unsent: Vec::new() }),
    });
    true
}

/// The size of the first buffer whose count and datatype matter on every rank, if there is one.
fn bytes(arguments: &Arguments) -> Option<u64> {
    let read = arguments.read.filter(|_| !arguments.served_by.contains("scatter"));
    [read, arguments.written].into_iter().find_map(|memory| match memory {
        Some(Memory::Items(items)) if !items.typed.is_in_place() => {
            (items.count().ok()? as u64).checked_mul(items.typed.datatype().ok()?.size() as u64)
        }
        _ => None,
    })
}

/// Makes `call`. One that has no buffer is put down for the bytes that it sends.
pub fn record(function: u16, arguments: &Arguments, call: &dyn Fn() -> i32) -> i32 {
    let Some(recorder) = RECORDER.get().filter(|_| !IS_IN_CALL.replace(true)) else { return call() };
    let sent = || recorder.engine.counters().bytes_sent;
    let bytes = bytes(arguments);
    let (before, start) = (bytes.is_none().then(sent), Instant::now());
    let code = call();
    let (time, bytes) =
        (start.elapsed().as_nanos() as u64, before.map(|before| sent() - before).or(bytes).unwrap_or(0));
    IS_IN_CALL.set(false);

    let mut ledger = recorder.ledger.lock();
    ledger.usage[usize::from(function)] += Usage { calls: 1, time, bytes };
    ledger.calls += 1;
    if recorder.has_timeline && ledger.calls <= MOST_SPANS {
        let start = (recorder.epoch + (start - recorder.start)).as_nanos() as u64;
        ledger.unsent.push(Span { function, thread: THREAD.with(|&thread| thread), start, time, bytes });
    }
    let is_last = ["MPI_Finalize", "MPI_Session_finalize"].contains(&FUNCTIONS[usize::from(function)]);
    if ledger.unsent.len() == SPANS_AT_ONCE || is_last && !ledger.unsent.is_empty() {
        recorder.send(Record::Timeline(
            FUNCTIONS.iter().map(|&name| name.into()).collect(),
            std::mem::take(&mut ledger.unsent),
        ));
    }
    if is_last {
        let used = FUNCTIONS.iter().zip(&ledger.usage).filter(|(_, usage)| usage.calls > 0);
        recorder.send(Record::Totals(Totals {
            elapsed: recorder.start.elapsed().as_nanos() as u64,
            functions: used.map(|(&name, &usage)| (name.into(), usage)).collect(),
            traffic: recorder.engine.traffic(),
            untraced: if recorder.has_timeline { ledger.calls.saturating_sub(MOST_SPANS) } else { 0 },
        }));
    }
    code
}

impl Recorder {
    fn send(&self, record: Record) {
        if let Err(error) = record.send(self.engine.job()) {
            let _ = writeln!(std::io::stderr(), "tutti: {}: can't give mpirun the profile: {error}", process::who());
        }
    }
}
