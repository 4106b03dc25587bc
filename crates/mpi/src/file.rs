//! Files that many ranks have open together.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, thread};

use tutti_datatype::{Buffer, Datatype, Predefined, Slab};
use tutti_engine::file::{self, Company, Direction, Mode, Order, Payload, Place, View};

use crate::data::{lend, lend_mut, packed_size};
use crate::error::{Attempt, Problem};
use crate::request::Cancels;
use crate::{Comm, Data, ErrorKind, Request, Result, Session, Start};

/// A file that all the ranks of a communicator have open.
///
/// Offsets are in bytes of the rank's view, which is the whole file until [`Self::view_block`]. Items are stored as they are
/// sent, without padding. The methods that take `&mut self` are collective, and fail on all ranks if they fail on one.
///
/// ```
/// let path = std::env::temp_dir().join(format!("ranks-{}", std::process::id()));
/// let name = path.clone();
/// tutti_mpi::test(3, move |world| {
///     let mut file = tutti_mpi::File::create(world, &name)?;
///     file.write_at_all(&[b'a' + world.rank() as u8; 2], 2 * world.rank() as u64)?;
///     Ok(file.close()?)
/// });
/// assert_eq!(std::fs::read(&path)?, b"aabbcc");
/// # std::fs::remove_file(path)?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// Dropping it closes it too, which is collective, but only [`Self::close`] reports an error. A panic doesn't wait for that.
pub struct File {
    raw: Arc<file::File>,
    is_open: bool,
    session: Session,
}

fn order(direction: Direction, data: Buffer, place: Place, company: Company) -> Order {
    Order { direction, place, company, payload: Payload::Native(data) }
}

impl File {
    /// Opens it for reading. This and the next two are collective.
    #[track_caller]
    pub fn open(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        Self::open_in(comm, "File::open", path.as_ref(), Mode { read: true, ..Mode::default() })
    }

    /// Opens it for reading and writing, and creates it if need be.
    #[track_caller]
    pub fn edit(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        Self::open_in(
            comm,
            "File::edit",
            path.as_ref(),
            Mode { read: true, write: true, create: true, ..Mode::default() },
        )
    }

    /// As [`Self::edit`], and empties it.
    #[track_caller]
    pub fn create(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        let mut file = Self::edit(comm, path)?;
        file.set_size(0).map(|()| file)
    }

    #[track_caller]
    fn open_in(comm: &Comm, name: &'static str, path: &Path, mode: Mode) -> Result<Self> {
        let raw = comm.collective(name, || Ok(file::File::open(&comm.raw, path, mode, 0o666, Default::default())?))?;
        Ok(Self { raw: Arc::new(raw), is_open: true, session: comm.session.clone() })
    }

    #[track_caller]
    fn call<T>(&self, name: &'static str, work: impl FnOnce(&file::File) -> tutti_engine::Result<T>) -> Result<T> {
        self.session.runtime.call(name, || Ok(work(&self.raw)?))
    }

    /// Its length in bytes.
    #[track_caller]
    pub fn size(&self) -> Result<u64> {
        self.call("File::size", file::File::size)
    }

    /// Cuts it to `size` bytes, or extends it with zeroes.
    #[track_caller]
    pub fn set_size(&mut self, size: u64) -> Result<()> {
        self.call("File::set_size", |file| file.set_size(size, false))
    }

    /// Has this rank see only its block of an array of `T` that starts `offset` bytes into the file, and whose last axis
    /// varies fastest. Each of the `axes` has the array's length, and the block's range. With none, it sees all from `offset`.
    #[track_caller]
    pub fn view_block<T: Data>(&mut self, offset: u64, axes: &[(usize, Range<usize>)]) -> Result<()> {
        self.session.runtime.call("File::view_block", || {
            let view = block(offset, axes, packed_size::<T>()).inspect_err(|_| self.raw.refuse())?;
            Ok(self.raw.set_view(view, Default::default())?)
        })
    }

    #[track_caller]
    fn read<T: Data>(&self, name: &'static str, room: &mut [T], offset: u64, company: Company) -> Result<usize> {
        let order = order(Direction::Read, lend_mut(room), Place::At(offset), company);
        self.call(name, |file| Ok(file.transfer(order)? / packed_size::<T>()))
    }

    #[track_caller]
    fn write(&self, name: &'static str, data: Buffer, place: Place, company: Company) -> Result<()> {
        self.call(name, |file| file.transfer(order(Direction::Write, data, place, company)).map(drop))
    }

    /// Fills `room` from `offset`. Returns the whole items that it got, which are fewer only at the end of the file.
    #[track_caller]
    pub fn read_at<T: Data>(&self, room: &mut [T], offset: u64) -> Result<usize> {
        self.read("File::read_at", room, offset, Company::Alone)
    }

    /// As [`Self::read_at`], by all ranks together, which is far quicker where their parts interleave.
    #[track_caller]
    pub fn read_at_all<T: Data>(&mut self, room: &mut [T], offset: u64) -> Result<usize> {
        self.read("File::read_at_all", room, offset, Company::Together)
    }

    /// Writes all of `data` at `offset`.
    #[track_caller]
    pub fn write_at<T: Data>(&self, data: &[T], offset: u64) -> Result<()> {
        self.write("File::write_at", lend(data), Place::At(offset), Company::Alone)
    }

    /// As [`Self::write_at`], by all ranks together.
    #[track_caller]
    pub fn write_at_all<T: Data>(&mut self, data: &[T], offset: u64) -> Result<()> {
        self.write("File::write_at_all", lend(data), Place::At(offset), Company::Together)
    }

    /// Writes every rank's `data` in the order of the ranks, after that of the last such call. All have the same view.
    #[track_caller]
    pub fn write_ordered<T: Data>(&mut self, data: &[T]) -> Result<()> {
        self.write("File::write_ordered", lend(data), Place::SharedPointer, Company::Together)
    }

    /// Waits until what every rank has written is stored, and can be read by the others.
    #[track_caller]
    pub fn sync(&mut self) -> Result<()> {
        self.call("File::sync", file::File::sync)
    }

    /// Closes it, with all other ranks, once what was started on it has completed.
    #[track_caller]
    pub fn close(mut self) -> Result<()> {
        self.is_open = false;
        self.call("File::close", file::File::close)
    }

    /// As [`Comm::start`].
    pub fn start(&self) -> Start<'_, 'static, Self> {
        Start::owning(self, &self.session)
    }

    /// As [`Comm::scope`].
    #[track_caller]
    pub fn scope<'env, R>(&self, body: impl FnOnce(&Start<'_, 'env, Self>) -> Result<R>) -> Result<R> {
        Start::scope(self, &self.session, body)
    }
}

fn block(offset: u64, axes: &[(usize, Range<usize>)], item: usize) -> Attempt<View> {
    if offset > i64::MAX as u64 {
        return Err(Problem::invalid("offset", offset, "below 2^63"));
    }
    let slab = |(axis, (size, range)): (usize, &(usize, Range<usize>))| match range.start <= range.end {
        true if range.end <= *size && *size > 0 => Ok(Slab { size: *size, length: range.len(), start: range.start }),
        _ => Err(Problem::invalid(
            format_args!("axes[{axis}]"),
            (size, range),
            "a length above 0, and a range within it",
        )),
    };
    let (slabs, byte) =
        (axes.iter().enumerate().map(slab).collect::<Attempt<Vec<_>>>()?, Datatype::predefined(Predefined::Byte));
    let tile =
        Datatype::contiguous(item, byte).and_then(|item| Datatype::subarray(&slabs, tutti_datatype::Order::C, &item));
    Ok(View::new(offset, byte, tile.map_err(|error| Problem::new(ErrorKind::Argument, error))?, true)?)
}

impl Drop for File {
    fn drop(&mut self) {
        if self.is_open && !thread::panicking() {
            _ = self.call("the drop of a file", file::File::close);
        } else if self.is_open {
            // Other ranks may still use the memory of its shared pointer.
            std::mem::forget(self.raw.clone());
        }
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File").finish_non_exhaustive()
    }
}

impl<'env> Start<'_, 'env, File> {
    /// Starts [`File::read_at`], on a thread of the file's. The request gives `room` back, with the items that it got.
    #[track_caller]
    pub fn read_at<T: Data, B: AsMut<[T]> + 'env>(&self, room: B, offset: u64) -> Result<Request<(B, usize)>> {
        self.session.runtime.call("Start::read_at", || {
            let request =
                self.begin((room, 0), |(room, _)| self.transfer(Direction::Read, lend_mut(room.as_mut()), offset))?;
            Ok(request.concluding(Cancels::Never, |(_, count), status| {
                *count = status.bytes / packed_size::<T>();
                Ok(())
            }))
        })
    }

    /// Starts [`File::write_at`] in the same way.
    #[track_caller]
    pub fn write_at<T: Data, B: AsRef<[T]> + 'env>(&self, data: B, offset: u64) -> Result<Request<B>> {
        let start = |data: &mut B| self.transfer(Direction::Write, lend((*data).as_ref()), offset);
        self.session.runtime.call("Start::write_at", || self.begin(data, start))
    }

    fn transfer(&self, direction: Direction, data: Buffer, offset: u64) -> Attempt<tutti_engine::Request> {
        Ok(self.on.raw.start_transfer(order(direction, data, Place::At(offset), Company::Alone))?)
    }
}
