//! Memory that other ranks read and write.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::{fmt, thread};

use tutti_engine::window::{self, Access, Change, LockKind, Memory, Space, Target};

use crate::comm::{checked_rank, signed};
use crate::data::{datatype_of, lend, lend_mut, packed_size, zeroed};
use crate::error::{Attempt, Problem};
use crate::op::kernel;
use crate::{Builtin, Comm, Data, Integer, Number, Result, Session};

/// An array of `T` on each rank, which every rank can reach during an [`Epoch`].
///
/// Another rank may write to it at any time, so there is never a reference to it: even its owner copies items in and out.
/// Ranks that race may see a mixture of each other's bits, which is still a valid `T`.
///
/// ```
/// use tutti_mpi::{Sum, Window};
///
/// let mut tickets = tutti_mpi::test(3, |world| {
///     let mut counter = Window::<u64>::new(world, 1)?;
///     Ok(counter.lock_shared(0, |epoch| epoch.fetch_and_op(1, Sum, 0, 0))?)
/// });
/// tickets.sort();
/// assert_eq!(tickets, [0, 1, 2]);
/// ```
///
/// Dropping it is collective, as `MPI_Win_free` is, so all ranks drop their windows in the same order. During a panic it is
/// leaked instead.
pub struct Window<T> {
    /// Its memory must stay until every member has finished with it.
    raw: ManuallyDrop<Box<window::Window>>,
    session: Session,
    of: PhantomData<T>,
}

/// Access to the windows of some ranks, each operation at the index `at` of one `rank`'s array.
///
/// What is written has arrived once the epoch has ended, or after [`Self::flush`]. Others depend on that end, so a panic in an
/// epoch ends the job. There is no access outside one:
///
/// ```compile_fail,E0521
/// fn escape(window: &mut tutti_mpi::Window<u8>) {
///     let mut kept = None;
///     window.fence(|epoch| Ok(kept = Some(epoch)));
/// }
/// ```
pub struct Epoch<'a, 'env, T> {
    window: &'a Window<T>,
    /// Invariant, as in [`crate::Start`].
    env: PhantomData<fn(&'env ()) -> &'env ()>,
}

impl<T: Data> Window<T> {
    /// Gives this rank `len` items, all zero. All ranks call it, and their lengths may differ.
    #[track_caller]
    pub fn new(comm: &Comm, len: usize) -> Result<Self> {
        const { assert!(size_of::<T>() > 0, "a window's items need a size") };
        let memory = Memory::Allocated(len.saturating_mul(size_of::<T>()).min(isize::MAX as usize));
        let space = comm.collective("Window::new", || Ok(Space::create(&comm.raw, memory, size_of::<T>())?))?;
        let raw = ManuallyDrop::new(Box::new(window::Window::new(space)));
        Ok(Self { raw, session: comm.session.clone(), of: PhantomData })
    }

    fn members(&self) -> &tutti_engine::Group {
        self.raw.space().comm().group()
    }

    fn own_rank(&self) -> usize {
        self.raw.space().comm().rank()
    }

    /// The items that `rank` has, if there is such a rank.
    pub fn len_of(&self, rank: usize) -> Option<usize> {
        (rank < self.members().size()).then(|| self.raw.space().size_of(rank) / size_of::<T>())
    }

    /// This rank's first item, for code that knows when no other rank touches it.
    pub fn as_mut_ptr(&self) -> *mut T {
        let part = self.raw.space().part_of(self.own_rank()).0.filter(|part| !part.is_empty());
        part.and_then(|part| part.contiguous()).map_or(std::ptr::dangling_mut(), <*mut u8>::cast)
    }

    #[inline(always)]
    fn target(&self, rank: usize, at: usize, count: usize) -> Attempt<Target<'static>> {
        #[cold]
        fn outside(rank: usize, at: usize, count: usize, len: usize) -> Problem {
            let range = at..at.saturating_add(count);
            Problem::invalid("the range", range, format_args!("within the {len} items that rank {rank} has"))
        }
        let len = self.raw.space().size_of(checked_rank(self.members(), "rank", rank)?) / size_of::<T>();
        if at > len || count > len - at {
            return Err(outside(rank, at, count, len));
        }
        let items = datatype_of::<T>().map(|datatype| (datatype, count));
        Ok(Target { rank, displacement: at as i64, bytes: count * packed_size::<T>(), items })
    }

    /// Fills `room` from this rank's own items, from `at`. It needs no epoch.
    #[track_caller]
    pub fn read(&self, room: &mut [T], at: usize) -> Result<()> {
        self.reach_own("Window::read", at, room.len(), Access::get(lend_mut(room)))
    }

    /// Copies `data` to this rank's own items, from `at`. It needs no epoch.
    #[track_caller]
    pub fn write(&mut self, data: &[T], at: usize) -> Result<()> {
        self.reach_own("Window::write", at, data.len(), Access::put(lend(data)))
    }

    /// A rank's own part is reached by loads and stores, so the access is over at once.
    #[track_caller]
    fn reach_own(&self, name: &'static str, at: usize, count: usize, access: Access) -> Result<()> {
        self.session.runtime.call(name, || {
            self.raw.space().synchronize();
            Ok(self.raw.space().access(self.target(self.own_rank(), at, count)?, access, false).map(drop)?)
        })
    }

    /// `close` completes every operation here, even if it fails, which is what lets `body` lend for `'env`.
    #[track_caller]
    fn epoch<'env, R>(
        &mut self,
        name: &'static str,
        open: impl FnOnce(&Self) -> Attempt<()>,
        body: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>,
        close: impl FnOnce(&window::Window) -> tutti_engine::Result<()>,
    ) -> Result<R> {
        let runtime = self.session.runtime;
        runtime.call(name, || open(self))?;
        let outcome = runtime.must_not_panic(" in an epoch", || body(&Epoch { window: self, env: PhantomData }));
        let closed = runtime.call(name, || Ok(close(&self.raw)?));
        outcome.and_then(|result| closed.map(|()| result))
    }

    /// An epoch of all ranks, which all call: `body` between two calls of `MPI_Win_fence`.
    #[track_caller]
    pub fn fence<'env, R>(&mut self, body: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>) -> Result<R> {
        self.epoch("Window::fence", |this| Ok(this.raw.fence(false)?), body, |raw| raw.fence(true))
    }

    /// An epoch in which nobody else has access to `rank`, which takes no part.
    #[track_caller]
    pub fn lock<'env, R>(&mut self, rank: usize, body: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>) -> Result<R> {
        self.epoch("Window::lock", |this| this.take_lock(rank, LockKind::Exclusive), body, |raw| raw.unlock(rank))
    }

    /// As [`Self::lock`], but others may hold a shared lock meanwhile.
    #[track_caller]
    pub fn lock_shared<'env, R>(
        &mut self,
        rank: usize,
        body: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.epoch("Window::lock_shared", |this| this.take_lock(rank, LockKind::Shared), body, |raw| raw.unlock(rank))
    }

    fn take_lock(&self, rank: usize, kind: LockKind) -> Attempt<()> {
        Ok(self.raw.lock(checked_rank(self.members(), "rank", rank)?, kind, false)?)
    }

    /// An epoch with a shared lock of every rank.
    #[track_caller]
    pub fn lock_all<'env, R>(&mut self, body: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>) -> Result<R> {
        self.epoch("Window::lock_all", |this| Ok(this.raw.lock_all(false)?), body, |raw| raw.unlock_all())
    }

    /// An epoch among neighbours, in which `origins` have access to this rank, and this rank to `targets`. It ends when they
    /// have ended theirs: `MPI_Win_post` and `MPI_Win_start`, then `MPI_Win_complete` and `MPI_Win_wait`.
    #[track_caller]
    pub fn among<'env, R>(
        &mut self,
        origins: &[usize],
        targets: &[usize],
        body: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let open = |this: &Self| {
            let [origins, targets] =
                [origins, targets].map(|ranks| this.members().include(ranks.iter().copied().map(signed)));
            let targets = targets?;
            this.raw.post(&origins?, false)?;
            Ok(this.raw.start(&targets, false)?)
        };
        self.epoch("Window::among", open, body, |raw| raw.complete().and(raw.wait(true)).map(drop))
    }
}

impl<T> Drop for Window<T> {
    fn drop(&mut self) {
        let close = || Ok(self.raw.space().close()?);
        if !thread::panicking() && self.session.runtime.call("the drop of a window", close).is_ok() {
            // SAFETY: nothing uses it after this, here or on another rank.
            unsafe { ManuallyDrop::drop(&mut self.raw) };
        }
    }
}

impl<T> fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window").finish_non_exhaustive()
    }
}

impl<'env, T: Data> Epoch<'_, 'env, T> {
    /// If it `waits`, the engine has finished with the buffers when this returns, and otherwise when the epoch ends.
    #[inline(always)]
    #[track_caller]
    fn access(
        &self,
        name: &'static str,
        (rank, at, count): (usize, usize, usize),
        access: Access,
        waits: bool,
    ) -> Result<()> {
        let Window { raw, session, .. } = self.window;
        session.runtime.call(name, || {
            let request = raw.access(self.window.target(rank, at, count)?, access, waits)?;
            if request != tutti_engine::Request::DONE {
                session.engine.finish(request).into_result()?;
            }
            Ok(())
        })
    }

    /// Writes `data` there.
    #[inline]
    #[track_caller]
    pub fn put(&self, data: &[T], rank: usize, at: usize) -> Result<()> {
        self.access("Epoch::put", (rank, at, data.len()), Access::put(lend(data)), true)
    }

    /// Fills `room` from there, and waits for that.
    #[inline]
    #[track_caller]
    pub fn get(&self, room: &mut [T], rank: usize, at: usize) -> Result<()> {
        self.access("Epoch::get", (rank, at, room.len()), Access::get(lend_mut(room)), true)
    }

    /// Fills `room` by the end of the epoch, until which it is borrowed. Over a network, many of these take one round trip.
    ///
    /// ```compile_fail,E0503
    /// fn too_early(window: &mut tutti_mpi::Window<u8>, room: &mut [u8; 1]) -> tutti_mpi::Result<u8> {
    ///     window.fence(move |epoch| {
    ///         let room = room;
    ///         epoch.get_later(room, 0, 0)?;
    ///         Ok(room[0])
    ///     })
    /// }
    /// ```
    #[track_caller]
    pub fn get_later(&self, room: &'env mut [T], rank: usize, at: usize) -> Result<()> {
        self.access("Epoch::get_later", (rank, at, room.len()), Access::get(lend_mut(room)), false)
    }

    /// Waits until all that this epoch has written has arrived.
    #[track_caller]
    pub fn flush(&self) -> Result<()> {
        self.window.session.runtime.call("Epoch::flush", || Ok(self.window.raw.space().flush_everyone(true)?))
    }
}

/// These are atomic for each item, beside each other.
impl<T: Number> Epoch<'_, '_, T> {
    /// Combines each item there with that of `data`.
    #[inline]
    #[track_caller]
    pub fn accumulate<O: Builtin<T>>(&self, data: &[T], _op: O, rank: usize, at: usize) -> Result<()> {
        let (change, atomic) = (Change::Reduce(O::OP, kernel::<T, O>()), Some(T::NAME));
        self.access(
            "Epoch::accumulate",
            (rank, at, data.len()),
            Access { change, atomic, ..Access::put(lend(data)) },
            true,
        )
    }

    #[inline(always)]
    #[track_caller]
    fn fetch(&self, name: &'static str, change: Change, operand: &[T], rank: usize, at: usize) -> Result<T> {
        let mut before = [zeroed()];
        let access = Access { change, atomic: Some(T::NAME), operand: lend(operand), result: lend_mut(&mut before) };
        self.access(name, (rank, at, 1), access, true).map(|()| before[0])
    }

    /// The item there.
    #[inline]
    #[track_caller]
    pub fn load(&self, rank: usize, at: usize) -> Result<T> {
        self.fetch("Epoch::load", Change::Nothing, &[], rank, at)
    }

    /// Replaces the item there with `value`, and returns what it was.
    #[inline]
    #[track_caller]
    pub fn swap(&self, value: T, rank: usize, at: usize) -> Result<T> {
        self.fetch("Epoch::swap", Change::Replace, &[value], rank, at)
    }

    /// Combines the item there with `value`, and returns what it was.
    #[inline]
    #[track_caller]
    pub fn fetch_and_op<O: Builtin<T>>(&self, value: T, _op: O, rank: usize, at: usize) -> Result<T> {
        self.fetch("Epoch::fetch_and_op", Change::Reduce(O::OP, kernel::<T, O>()), &[value], rank, at)
    }

    /// Replaces the item there with `new` if it is `expected`, and returns what it was.
    #[inline]
    #[track_caller]
    pub fn compare_and_swap(&self, expected: T, new: T, rank: usize, at: usize) -> Result<T>
    where
        T: Integer,
    {
        self.fetch("Epoch::compare_and_swap", Change::ReplaceIfEqual, &[new, expected], rank, at)
    }
}

impl<T> fmt::Debug for Epoch<'_, '_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Epoch").finish_non_exhaustive()
    }
}
