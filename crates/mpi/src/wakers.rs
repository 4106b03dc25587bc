//! Makes progress for requests that are awaited, so that an executor may sleep. It knows of no executor.

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tutti_engine::{Engine, Request, Requests};
use tutti_job::system::without_signals;

use crate::runtime::Runtime;

/// How long the thread stays when nothing is awaited.
const LINGER: Duration = Duration::from_millis(100);

pub(crate) struct Wakers {
    /// It is taken after the engine's lock. A waker is the program's code, so none is used or dropped under either.
    state: Mutex<State>,
    arrived: Condvar,
}

struct State {
    /// By the request's index. One that has been dropped stays until the next look, and costs a needless wake at worst.
    parked: BTreeMap<u32, (Request, Waker)>,
    /// The engine's count of completions at the last look, unless a request has come since.
    seen: Option<u64>,
    has_thread: bool,
}

impl Wakers {
    pub const fn new() -> Self {
        Self {
            state: Mutex::new(State { parked: BTreeMap::new(), seen: None, has_thread: false }),
            arrived: Condvar::new(),
        }
    }

    /// Has `waker` woken once `request` has completed.
    pub fn park(&'static self, runtime: &'static Runtime, engine: &'static Engine, request: Request, waker: &Waker) {
        let (entry, mut state) = ((request, waker.clone()), self.state.lock());
        let _replaced = state.parked.insert(request.index, entry);
        // With no name, it counts as one of the program's threads. So a wait here proves no deadlock, as it must not: the
        // executor may have other work.
        let serve = move || runtime.enter("an awaited request", || self.serve(engine));
        let has_thread = state.has_thread || without_signals(|| std::thread::Builder::new().spawn(serve)).is_ok();
        (state.seen, state.has_thread) = (None, has_thread);
        drop(state);
        self.arrived.notify_one();
        engine.wake_other_threads();
        if !has_thread {
            waker.wake_by_ref();
        }
    }

    fn serve(&self, engine: &Engine) {
        loop {
            engine.wait(|requests| self.take_due(requests)).into_iter().for_each(Waker::wake);
            if self.state.lock().parked.is_empty() {
                engine.withdraw_helper();
            }
            let mut state = self.state.lock();
            self.arrived.wait_while_for(&mut state, |state| state.parked.is_empty(), LINGER);
            state.has_thread = !state.parked.is_empty();
            if !state.has_thread {
                return;
            }
        }
    }

    fn take_due(&self, requests: &Requests) -> Option<Vec<Waker>> {
        let (mut state, completions) = (self.state.lock(), requests.completions());
        (state.seen.replace(completions) != Some(completions)).then_some(())?;
        let is_due = |_: &_, (request, _): &mut _| !requests.is_valid(*request) || requests.peek(*request).is_some();
        let due: Vec<_> = state.parked.extract_if(.., is_due).map(|(_, (_, waker))| waker).collect();
        (!due.is_empty()).then_some(due)
    }
}
