//! Operations that are under way.
//!
//! The engine uses a buffer until its operation completes, whatever becomes of the request. So the buffer is moved to the
//! heap, and leaves only after that. Forgetting a request leaks the buffer, which is harmless unless it is a borrow. Only
//! a scope takes borrows, and it doesn't return until every operation in its ledger has completed.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, thread};

use parking_lot::Mutex;
use tutti_engine::{Outcome, Requests};

use crate::error::Attempt;
use crate::{Comm, Result, Session};

/// A future asks to be polled again this often before it sleeps, which spares a short wait the cost of a second thread.
const EAGER_POLLS: u32 = 256;

/// A scope's operations whose outcomes have not been taken, by index. It is locked after the engine.
type Ledger = Mutex<BTreeMap<u32, tutti_engine::Request>>;

/// Starts operations on a [`Comm`] or a [`File`](crate::File) without waiting for them.
///
/// Each method is like the blocking one of that name, but takes its buffers by value, and its [`Request`] gives them back.
/// A buffer is anything that can be seen as a slice and lives for `'env`. From [`Comm::start`] it must be owned, as a `Vec`,
/// an array or an `Arc<[T]>` is. In a [`Comm::scope`] it may be borrowed too.
pub struct Start<'a, 'env, On = Comm> {
    pub(crate) on: &'a On,
    pub(crate) session: &'a Session,
    ledger: Option<Arc<Ledger>>,
    /// Invariant, or it could be shortened to admit a borrow that ends before the scope does.
    env: PhantomData<fn(&'env ()) -> &'env ()>,
}

impl Comm {
    /// For operations that own their buffers. Their requests can be kept anywhere, and awaited.
    ///
    /// ```
    /// tutti_mpi::test(2, |world| {
    ///     let other = 1 - world.rank();
    ///     let receive = world.start().recv(vec![0; 3], other, 0)?;
    ///     world.send(&[world.rank(); 3], other, 0)?;
    ///     let (received, _status) = receive.wait()?;
    ///     assert_eq!(received, [other; 3]);
    ///     Ok(())
    /// });
    /// ```
    ///
    /// A request might be forgotten, so this takes no borrow:
    ///
    /// ```compile_fail,E0597
    /// fn escape(world: &tutti_mpi::Comm) {
    ///     let mut room = [0u8; 8];
    ///     std::mem::forget(world.start().recv(&mut room, 0, 0));
    /// }
    /// ```
    pub fn start(&self) -> Start<'_, 'static> {
        Start::owning(self, &self.session)
    }

    /// For operations that borrow their buffers. It returns only once all that `body` started have completed.
    ///
    /// ```
    /// tutti_mpi::test(3, |world| {
    ///     let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
    ///     let mut cells = [0, world.rank()];
    ///     let (halo, own) = cells.split_at_mut(1);
    ///     world.scope(|start| {
    ///         let (receive, send) = (start.recv(halo, previous, 0)?, start.send(&*own, next, 0)?);
    ///         send.wait().and(receive.wait())
    ///     })?;
    ///     assert_eq!(cells, [previous, world.rank()]);
    ///     Ok(())
    /// });
    /// ```
    ///
    /// A buffer stays borrowed until then, even if its request is forgotten:
    ///
    /// ```compile_fail,E0506
    /// fn alias(world: &tutti_mpi::Comm, mut data: [u8; 8]) -> tutti_mpi::Result<()> {
    ///     let data = &mut data;
    ///     world.scope(move |start| {
    ///         let data = data;
    ///         std::mem::forget(start.send(&*data, 0, 0));
    ///         data[0] = 1;
    ///         Ok(())
    ///     })
    /// }
    /// ```
    ///
    /// And it must outlive the scope:
    ///
    /// ```compile_fail,E0597
    /// fn dangle(world: &tutti_mpi::Comm) -> tutti_mpi::Result<()> {
    ///     world.scope(|start| {
    ///         let mut room = [0u8; 8];
    ///         start.recv(&mut room, 0, 0).map(std::mem::forget)
    ///     })
    /// }
    /// ```
    ///
    /// If `body` panics, its receives are withdrawn. If any operation is still under way then, the job ends.
    #[track_caller]
    pub fn scope<'env, R>(&self, body: impl FnOnce(&Start<'_, 'env>) -> Result<R>) -> Result<R> {
        Start::scope(self, &self.session, body)
    }
}

impl<'a, On> Start<'a, 'static, On> {
    pub(crate) fn owning(on: &'a On, session: &'a Session) -> Self {
        Self { on, session, ledger: None, env: PhantomData }
    }
}

impl<'a, 'env, On> Start<'a, 'env, On> {
    #[track_caller]
    pub(crate) fn scope<R>(on: &'a On, session: &'a Session, body: impl FnOnce(&Self) -> R) -> R {
        let (ledger, Session { runtime, engine, .. }) = (Arc::<Ledger>::default(), session);
        let start = Self { on, session, ledger: Some(ledger.clone()), env: PhantomData };
        let outcome = catch_unwind(AssertUnwindSafe(|| body(&start)));
        let are_complete = |requests: &mut Requests| {
            let mut ledger = ledger.lock();
            while let Some(first) = ledger.first_entry() {
                requests.peek(*first.get())?;
                first.remove();
            }
            Some(())
        };
        let ended = runtime.enter("scope", || engine.progress(outcome.is_ok(), are_complete));
        outcome.unwrap_or_else(|panic| match ended {
            Some(()) => resume_unwind(panic),
            None => runtime.end_in_panic(" with operations under way", &*panic),
        })
    }

    /// `start` may lend the engine what `held` has, and anything else that lives for `'env`, unless it fails.
    pub(crate) fn begin<R: 'env>(
        &self,
        held: R,
        start: impl FnOnce(&mut R) -> Attempt<tutti_engine::Request>,
    ) -> Attempt<Request<R>> {
        let mut held = NonNull::from(Box::leak(Box::new(held)));
        // SAFETY: nothing else refers to it yet, and after a failure nothing does any more.
        let raw = start(unsafe { held.as_mut() }).inspect_err(|_| drop(unsafe { Box::from_raw(held.as_ptr()) }))?;
        let ledger = self.ledger.clone().filter(|_| raw != tutti_engine::Request::DONE);
        ledger.as_ref().map(|ledger| ledger.lock().insert(raw.index, raw));
        let (session, conclude) = (self.session.clone(), |_: &mut R, _| Ok(()));
        Ok(Request {
            raw,
            held: Some(held),
            conclude,
            cancels: Cancels::Never,
            ledger,
            session,
            polls: 0,
            owns: PhantomData,
        })
    }
}

impl<On: fmt::Debug> fmt::Debug for Start<'_, '_, On> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Start").field(self.on).finish()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cancels {
    OnDrop,
    Never,
}

/// An operation that is under way, and has its buffers, `R`, until it completes. [`Self::wait`] for it, or `.await` it on
/// any executor.
///
/// Dropping it withdraws a receive that no message has matched. Anything else it waits for, and ignores the result.
#[must_use = "dropping a request withdraws a receive, and waits for anything else"]
pub struct Request<R> {
    raw: tutti_engine::Request,
    /// Present until the outcome is taken, after which `raw` names nothing. A box would claim to be the only pointer.
    held: Option<NonNull<R>>,
    conclude: fn(&mut R, tutti_engine::Status) -> Attempt<()>,
    cancels: Cancels,
    ledger: Option<Arc<Ledger>>,
    session: Session,
    polls: u32,
    owns: PhantomData<Box<R>>,
}

// SAFETY: it owns its `R` as a box would.
unsafe impl<R: Send> Send for Request<R> {}
// SAFETY: a shared reference gives no way to reach the `R`.
unsafe impl<R> Sync for Request<R> {}

impl<R> Request<R> {
    /// `conclude` adds to the buffers what the operation found.
    pub(crate) fn concluding(
        mut self,
        cancels: Cancels,
        conclude: fn(&mut R, tutti_engine::Status) -> Attempt<()>,
    ) -> Self {
        (self.cancels, self.conclude) = (cancels, conclude);
        self
    }

    fn unfinished(&self) -> tutti_engine::Request {
        assert!(self.held.is_some(), "a request was used after it had been awaited to its end");
        self.raw
    }

    /// Ends the operation if it has completed, or with `block` once it has.
    fn take(&mut self, block: bool) -> Option<(R, Outcome)> {
        let (raw, ledger) = (self.unfinished(), &self.ledger);
        // The entry goes under the engine's lock, before another operation can be given its index.
        let outcome = self.session.engine.progress(block, |requests| {
            requests.take(raw).inspect(|_| _ = ledger.as_ref().map(|ledger| ledger.lock().remove(&raw.index)))
        })?;
        // SAFETY: it came from a box, and the engine has finished with it.
        Some((*unsafe { Box::from_raw(self.held.take()?.as_ptr()) }, outcome))
    }

    fn result(&self, (mut held, outcome): (R, Outcome)) -> Attempt<R> {
        (self.conclude)(&mut held, outcome.into_result()?).map(|()| held)
    }

    /// Waits until the operation has completed, and gives back its buffers.
    #[track_caller]
    pub fn wait(mut self) -> Result<R> {
        self.unfinished();
        self.session.runtime.call("Request::wait", || {
            let taken = self.take(true).expect("it has waited");
            self.result(taken)
        })
    }

    /// Makes progress, and says whether [`Self::wait`] would return at once.
    #[track_caller]
    pub fn is_done(&self) -> bool {
        let (raw, Session { runtime, engine, .. }) = (self.unfinished(), &self.session);
        runtime.enter("Request::is_done", || engine.test(|requests| requests.peek(raw).map(drop)).is_some())
    }

    /// Withdraws a send or a receive that has not been matched, and gives nothing. Otherwise it is like [`Self::wait`].
    #[track_caller]
    pub fn cancel(mut self) -> Result<Option<R>> {
        let raw = self.unfinished();
        self.session.runtime.call("Request::cancel", || {
            self.session.engine.cancel(raw);
            let taken = self.take(true).expect("it has waited");
            (!taken.1.status.cancelled).then(|| self.result(taken)).transpose()
        })
    }

    /// Waits until one of the `requests` has completed, and removes it. Gives its index and its buffers, or nothing if there
    /// is no request. The others keep their order.
    #[track_caller]
    pub fn wait_any(requests: &mut Vec<Self>) -> Result<Option<(usize, R)>> {
        let Some(&Session { runtime, engine, .. }) = requests.first().map(|first| &first.session) else {
            return Ok(None);
        };
        assert!(
            requests.iter().all(|request| std::ptr::eq(request.session.engine, engine)),
            "two ranks' requests are mixed"
        );
        let (raws, mut seen): (Vec<_>, _) = (requests.iter().map(Self::unfinished).collect(), None);
        let first_done = |all: &mut Requests| {
            (seen.replace(all.completions()) != Some(all.completions())).then_some(())?;
            raws.iter().position(|&raw| all.peek(raw).is_some())
        };
        let index = runtime.enter("Request::wait_any", || engine.wait(first_done));
        requests.remove(index).wait().map(|held| Some((index, held)))
    }
}

impl<R> Future for Request<R> {
    type Output = Result<R>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<R>> {
        let this = self.get_mut();
        let (raw, &Session { runtime, engine, .. }) = (this.unfinished(), &this.session);
        let taken = runtime.call("an awaited request", || this.take(false).map(|taken| this.result(taken)).transpose());
        if let Some(result) = taken.transpose() {
            return Poll::Ready(result);
        }
        if this.polls < EAGER_POLLS {
            this.polls += 1;
            context.waker().wake_by_ref();
        } else {
            runtime.wakers.park(runtime, engine, raw, context.waker());
        }
        Poll::Pending
    }
}

impl<R> Drop for Request<R> {
    /// During a panic the other ranks may never do their part, so what has not completed is leaked.
    fn drop(&mut self) {
        if self.held.is_some() {
            self.session.runtime.enter("the drop of a request", || {
                if self.cancels == Cancels::OnDrop {
                    self.session.engine.cancel(self.raw);
                }
                self.take(!thread::panicking())
            });
        }
    }
}

impl<R> fmt::Debug for Request<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}
