//! Messages from one rank to another.

use tutti_datatype::Buffer;
use tutti_engine::{Mode, Partner};

use crate::comm::checked_rank;
use crate::data::{lend, lend_mut, packed_size, zeroed};
use crate::error::{Attempt, Problem};
use crate::request::Cancels;
use crate::{Comm, Data, ErrorKind, Request, Result, Start};

/// Stands for any source, or for any tag.
#[derive(Clone, Copy, Debug)]
pub struct Any;

/// Whom a receive is from: a rank, [`Any`], or an `Option` of a rank.
///
/// As a source or a destination, `None` is the null process, such as lies beyond the edge of a [`Grid`](crate::Grid). The
/// call then does nothing.
#[derive(Clone, Copy, Debug)]
pub struct Source(Option<Option<usize>>);

impl From<usize> for Source {
    #[inline(always)]
    fn from(rank: usize) -> Self {
        Self(Some(Some(rank)))
    }
}

impl From<Option<usize>> for Source {
    #[inline(always)]
    fn from(rank: Option<usize>) -> Self {
        Self(Some(rank))
    }
}

impl From<Any> for Source {
    #[inline(always)]
    fn from(_: Any) -> Self {
        Self(None)
    }
}

/// What a receive accepts as a tag: a number below 2³¹, or [`Any`].
#[derive(Clone, Copy, Debug)]
pub struct Tag(Option<u32>);

impl From<u32> for Tag {
    #[inline(always)]
    fn from(tag: u32) -> Self {
        Self(Some(tag))
    }
}

impl From<Any> for Tag {
    #[inline(always)]
    fn from(_: Any) -> Self {
        Self(None)
    }
}

/// What a receive or a probe found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender's rank, unless it was the null process.
    pub source: Option<usize>,
    /// The message's tag.
    pub tag: u32,
    /// The items in the message, which may be fewer than the buffer holds.
    pub count: usize,
}

impl Status {
    #[inline(always)]
    fn of<T: Data>(tutti_engine::Status { source, tag, bytes, .. }: tutti_engine::Status) -> Attempt<Self> {
        #[cold]
        fn ragged(source: u32, bytes: usize, name: &str, size: usize) -> Problem {
            let text =
                format_args!("rank {source} sent {bytes} bytes, but each {name} has {size}; use the sender's type");
            Problem::new(ErrorKind::Mismatch, text)
        }
        match source {
            tutti_engine::Status::NOBODY => Ok(Self::default()),
            _ if bytes.is_multiple_of(packed_size::<T>()) => {
                Ok(Self { source: Some(source as usize), tag, count: bytes / packed_size::<T>() })
            }
            _ => Err(ragged(source, bytes, std::any::type_name::<T>(), packed_size::<T>())),
        }
    }
}

#[inline(always)]
pub(crate) fn checked_tag(tag: u32) -> Attempt<u32> {
    if tag <= i32::MAX as u32 { Ok(tag) } else { Err(Problem::invalid("tag", tag, "below 2^31")) }
}

impl Comm {
    #[inline(always)]
    fn partner(&self, name: &str, rank: Option<usize>) -> Attempt<Partner> {
        let Some(rank) = rank else { return Ok(Partner::Nobody) };
        Ok(Partner::Rank(checked_rank(self.raw.peers(), name, rank)? as u32))
    }

    #[inline(always)]
    fn destination(&self, to: Option<usize>, tag: u32) -> Attempt<(Partner, u32)> {
        Ok((self.partner("to", to)?, checked_tag(tag)?))
    }

    #[inline(always)]
    fn origin(&self, Source(from): Source, Tag(tag): Tag) -> Attempt<(Partner, Option<u32>)> {
        let from = if let Some(rank) = from { self.partner("from", rank)? } else { Partner::Any };
        Ok((from, tag.map(checked_tag).transpose()?))
    }

    /// This and the next few have the engine's fast paths, so a program gets one copy of each, whatever its types.
    #[inline(never)]
    fn send_packed(&self, data: Buffer, to: Partner, tag: u32) -> tutti_engine::Result<()> {
        self.raw.send(&data, to, tag, Mode::Standard)
    }

    #[inline(never)]
    fn recv_packed(&self, room: Buffer, from: Partner, tag: Option<u32>) -> tutti_engine::Result<tutti_engine::Status> {
        self.raw.recv(room, from, tag).into_result()
    }

    #[inline(never)]
    fn start_send_packed(&self, data: Buffer, (to, tag): (Partner, u32), mode: Mode) -> tutti_engine::Request {
        self.raw.start_send(&data, to, tag, mode)
    }

    #[inline(never)]
    fn start_recv_packed(&self, room: Buffer, (from, tag): (Partner, Option<u32>)) -> tutti_engine::Request {
        self.raw.start_recv(room, from, tag)
    }

    /// Sends `data`, and returns once that may change. A long message waits for its receive.
    ///
    /// ```
    /// use tutti_mpi::Any;
    ///
    /// tutti_mpi::test(2, |world| {
    ///     if world.rank() == 0 {
    ///         world.send(&[1.5, 2.5], 1, 7)?;
    ///     } else {
    ///         let mut room = [0.0; 8];
    ///         let status = world.recv(&mut room, Any, Any)?;
    ///         assert_eq!((status.source, status.tag, &room[..status.count]), (Some(0), 7, &[1.5, 2.5][..]));
    ///     }
    ///     Ok(())
    /// });
    /// ```
    #[inline]
    #[track_caller]
    pub fn send<T: Data>(&self, data: &[T], to: impl Into<Option<usize>>, tag: u32) -> Result<()> {
        let to = to.into();
        self.session.runtime.call(
            "Comm::send",
            #[inline(always)]
            || {
                let (to, tag) = self.destination(to, tag)?;
                Ok(self.send_packed(lend(data), to, tag)?)
            },
        )
    }

    /// Receives a message into the start of `room`.
    #[inline]
    #[track_caller]
    pub fn recv<T: Data>(&self, room: &mut [T], from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Status> {
        let (from, tag) = (from.into(), tag.into());
        self.session.runtime.call(
            "Comm::recv",
            #[inline(always)]
            || {
                let (from, tag) = self.origin(from, tag)?;
                Status::of::<T>(self.recv_packed(lend_mut(room), from, tag)?)
            },
        )
    }

    /// Receives a message of any length.
    #[track_caller]
    pub fn recv_vec<T: Data>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<(Vec<T>, Status)> {
        let (from, tag, engine) = (from.into(), tag.into(), self.session.engine);
        self.session.runtime.call("Comm::recv_vec", || {
            let (from, tag) = self.origin(from, tag)?;
            let message = self.raw.matched_probe(from, tag, true)?.expect("it waits for one");
            let mut items = vec![zeroed(); message.status.bytes.div_ceil(packed_size::<T>())];
            let status = engine.finish(message.start_recv(engine, lend_mut(&mut items))).into_result()?;
            Ok((items, Status::of::<T>(status)?))
        })
    }

    /// Sends and receives at once, with one `tag`, so that ranks in a ring don't wait for each other.
    #[inline]
    #[track_caller]
    pub fn send_recv<T: Data>(
        &self,
        data: &[T],
        to: impl Into<Option<usize>>,
        room: &mut [T],
        from: impl Into<Source>,
        tag: u32,
    ) -> Result<Status> {
        #[inline(never)]
        fn exchange(
            comm: &Comm,
            data: Buffer,
            to: (Partner, u32),
            room: Buffer,
            from: Partner,
        ) -> tutti_engine::Outcome {
            comm.raw.exchange(&data, to, room, (from, Some(to.1)))
        }
        let (to, from) = (to.into(), from.into());
        self.session.runtime.call("Comm::send_recv", || {
            let (to, (from, _)) = (self.destination(to, tag)?, self.origin(from, Any.into())?);
            Status::of::<T>(exchange(self, lend(data), to, lend_mut(room), from).into_result()?)
        })
    }

    /// Waits until a message has come, and describes it without receiving it. The count is in bytes.
    #[track_caller]
    pub fn probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Status> {
        Ok(self.look("Comm::probe", from.into(), tag.into(), true)?.expect("it waits for one"))
    }

    /// As [`Self::probe`], but it doesn't wait.
    #[track_caller]
    pub fn try_probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Status>> {
        self.look("Comm::try_probe", from.into(), tag.into(), false)
    }

    #[track_caller]
    fn look(&self, name: &'static str, from: Source, tag: Tag, block: bool) -> Result<Option<Status>> {
        self.session.runtime.call(name, || {
            let (from, tag) = self.origin(from, tag)?;
            self.raw.probe(from, tag, block)?.map(Status::of::<u8>).transpose()
        })
    }
}

impl<'env> Start<'_, 'env, Comm> {
    /// Starts [`Comm::send`]. The request gives `data` back.
    #[track_caller]
    pub fn send<T: Data, B: AsRef<[T]> + 'env>(
        &self,
        data: B,
        to: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<Request<B>> {
        self.send_in(Mode::Standard, "Start::send", data, to.into(), tag)
    }

    /// The same, but the request completes only once a receive has matched it: `MPI_Issend`.
    #[track_caller]
    pub fn send_synchronous<T: Data, B: AsRef<[T]> + 'env>(
        &self,
        data: B,
        to: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<Request<B>> {
        self.send_in(Mode::Synchronous, "Start::send_synchronous", data, to.into(), tag)
    }

    #[track_caller]
    fn send_in<T: Data, B: AsRef<[T]> + 'env>(
        &self,
        mode: Mode,
        name: &'static str,
        data: B,
        to: Option<usize>,
        tag: u32,
    ) -> Result<Request<B>> {
        let comm = self.on;
        self.session.runtime.call(name, || {
            self.begin(data, |data| {
                Ok(comm.start_send_packed(lend((*data).as_ref()), comm.destination(to, tag)?, mode))
            })
        })
    }

    /// Starts [`Comm::recv`]. The request gives `room` back, with the status.
    #[track_caller]
    pub fn recv<T: Data, B: AsMut<[T]> + 'env>(
        &self,
        room: B,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Request<(B, Status)>> {
        let (comm, from, tag) = (self.on, from.into(), tag.into());
        self.session.runtime.call("Start::recv", || {
            let request = self.begin((room, Status::default()), |(room, _)| {
                Ok(comm.start_recv_packed(lend_mut(room.as_mut()), comm.origin(from, tag)?))
            })?;
            Ok(request
                .concluding(Cancels::OnDrop, |(_, status), found| Status::of::<T>(found).map(|found| *status = found)))
        })
    }
}
