//! Puts, gets and accumulates (MPI 5.0, section 12.3). Each is given a place for its request, which may be ignored.

use tutti_datatype::{Buffer, Form, Kernel, Op, Predefined};
use tutti_engine::window::{Access, Change, Target, WindowFault};
use tutti_engine::{Request, Scratch};

use super::prelude::*;
use super::windows::Win;
use crate::boundary::{Items, Typed};

/// A call's arguments about the target.
#[derive(Clone, Copy)]
struct There {
    rank: i64,
    displacement: i64,
    count: usize,
    datatype: Named<Handle>,
}

impl There {
    /// `access` is given the bytes that are there.
    #[inline(always)]
    fn start(self, win: &Win, request: Out, access: impl FnOnce(usize) -> Result<Access>) -> Result<()> {
        let started = if self.rank == c::PROC_NULL {
            Request::DONE
        } else {
            let rank = win.space().comm().peers().check_rank("target_rank", self.rank)?;
            let mut target = Target { rank, displacement: self.displacement, bytes: 0, items: None };
            match quick_named_type(self.datatype.1) {
                Some((_, size)) => target.bytes = self.count.saturating_mul(size).min(isize::MAX as usize),
                None if self.count == 0 => {}
                None => {
                    let datatype = &*check::object::<TypeObject>(self.datatype)?.datatype;
                    (target.bytes, target.items) = (datatype.bytes_in(self.count)?, Some((datatype, self.count)));
                }
            }
            win.access(target, access(target.bytes)?, !request.is_ignored())?
        };
        if request.is_ignored() { Ok(()) } else { give_request(started, request) }
    }
}

/// The start of `room`, for the `bytes` that are fetched.
#[inline(always)]
fn room_for(bytes: usize, room: Buffer) -> Result<Buffer> {
    if bytes > room.len() {
        return Err(tutti_engine::Error::from(WindowFault::TooLong { bytes, room: room.len() }).into());
    }
    Ok(if bytes == room.len() { room } else { room.slice(0, bytes) })
}

#[inline(always)]
pub fn rput(
    data: Items,
    rank: i64,
    displacement: i64,
    count: usize,
    datatype: Named<Handle>,
    win: &Win,
    request: Out,
) -> Result<()> {
    There { rank, displacement, count, datatype }.start(
        win,
        request,
        #[inline(always)]
        |_| Ok(Access::put(data.buffer()?)),
    )
}

#[inline(always)]
pub fn put(data: Items, rank: i64, displacement: i64, count: usize, datatype: Named<Handle>, win: &Win) -> Result<()> {
    rput(data, rank, displacement, count, datatype, win, Out::IGNORED)
}

#[inline(always)]
pub fn rget(
    room: Items,
    rank: i64,
    displacement: i64,
    count: usize,
    datatype: Named<Handle>,
    win: &Win,
    request: Out,
) -> Result<()> {
    There { rank, displacement, count, datatype }.start(
        win,
        request,
        #[inline(always)]
        |bytes| Ok(Access::get(room_for(bytes, room.buffer()?)?)),
    )
}

#[inline(always)]
pub fn get(room: Items, rank: i64, displacement: i64, count: usize, datatype: Named<Handle>, win: &Win) -> Result<()> {
    rget(room, rank, displacement, count, datatype, win, Out::IGNORED)
}

/// The named type that a datatype's values all have.
#[inline(always)]
fn basis_of(datatype: Named<Handle>) -> Result<Predefined> {
    #[inline(never)]
    fn look_up(name: &'static str, handle: Handle) -> Result<Predefined> {
        let basis = check::object::<TypeObject>(Named(name, handle))?.datatype.basis();
        basis.ok_or_else(|| Error::invalid(c::ERR_TYPE, name, "a mixture of types", "built from one named type"))
    }
    quick_named_type(datatype.1).map_or_else(|| look_up(datatype.0, datatype.1), |(name, _)| Ok(name))
}

/// Names that stand for the same C type, such as `MPI_LONG` and `MPI_INT64_T`, pass.
fn require_alike(origin: Predefined, target: Predefined) -> Result<()> {
    if origin.form() == target.form() {
        return Ok(());
    }
    let [value, expected] = [origin, target].map(|basis| format!("built from {}", basis.name()));
    Err(Error::invalid(c::ERR_TYPE, "origin_datatype", value, format_args!("{expected}, as target_datatype is")))
}

#[inline(always)]
fn change_for(op: Named<Handle>, basis: Predefined) -> Result<Change> {
    #[cold]
    fn unsuitable(name: &'static str, op: Handle, basis: Predefined) -> Error {
        match check::object::<OpObject>(Named(name, op)).map(|op| &**op) {
            Ok(OpObject::Predefined(op, _)) => {
                Error::new(c::ERR_OP, format_args!("{op} can't combine {}; choose another", basis.name()))
            }
            Ok(_) => Error::invalid(c::ERR_OP, name, "from MPI_Op_create", "predefined in a one-sided call"),
            Err(error) => error,
        }
    }
    let reduce = |op: Op| Some(Change::Reduce(op, Kernel::select(op, basis)?));
    match op.1 {
        c::REPLACE => Ok(Change::Replace),
        c::NO_OP => Ok(Change::Nothing),
        handle => predefined_op(handle).and_then(reduce).ok_or_else(|| unsuitable(op.0, op.1, basis)),
    }
}

/// `data` is ignored if the operation needs none. It may be where the result goes.
#[inline(always)]
fn accumulate_there(
    there: There,
    op: Named<Handle>,
    data: Items,
    result: Option<Buffer>,
    win: &Win,
    request: Out,
) -> Result<()> {
    let mut copy = None;
    there.start(
        win,
        request,
        #[inline(always)]
        |bytes| {
            let mut operand = if op.1 == c::NO_OP { Buffer::EMPTY } else { data.buffer()? };
            if bytes == 0 {
                return Ok(Access::put(operand));
            }
            let (basis, result) =
                (basis_of(there.datatype)?, result.map_or(Ok(Buffer::EMPTY), |room| room_for(bytes, room))?);
            let given = data.typed.named_datatype();
            if given.1 != there.datatype.1 && !operand.is_empty() {
                require_alike(basis_of(given)?, basis)?;
            }
            if operand.starts_with(&result) {
                let view = copy.insert(Scratch::copy_of(&operand)).view();
                std::mem::replace(&mut operand, view).confirm()?;
            }
            Ok(Access { change: change_for(op, basis)?, atomic: Some(basis), operand, result })
        },
    )
}

#[inline(always)]
pub fn raccumulate(
    data: Items,
    rank: i64,
    displacement: i64,
    count: usize,
    datatype: Named<Handle>,
    op: Named<Handle>,
    win: &Win,
    request: Out,
) -> Result<()> {
    accumulate_there(There { rank, displacement, count, datatype }, op, data, None, win, request)
}

#[inline(always)]
pub fn accumulate(
    data: Items,
    rank: i64,
    displacement: i64,
    count: usize,
    datatype: Named<Handle>,
    op: Named<Handle>,
    win: &Win,
) -> Result<()> {
    raccumulate(data, rank, displacement, count, datatype, op, win, Out::IGNORED)
}

pub fn rget_accumulate(
    data: Items,
    room: Buffer,
    rank: i64,
    displacement: i64,
    count: usize,
    datatype: Named<Handle>,
    op: Named<Handle>,
    win: &Win,
    request: Out,
) -> Result<()> {
    accumulate_there(There { rank, displacement, count, datatype }, op, data, Some(room), win, request)
}

pub fn get_accumulate(
    data: Items,
    room: Buffer,
    rank: i64,
    displacement: i64,
    count: usize,
    datatype: Named<Handle>,
    op: Named<Handle>,
    win: &Win,
) -> Result<()> {
    rget_accumulate(data, room, rank, displacement, count, datatype, op, win, Out::IGNORED)
}

#[inline(always)]
pub fn fetch_and_op(
    value: Typed,
    room: Typed,
    rank: i64,
    displacement: i64,
    op: Named<Handle>,
    win: &Win,
) -> Result<()> {
    let (there, room) = (
        There { rank, displacement, count: 1, datatype: room.named_datatype() },
        room.items(usize::from(rank != c::PROC_NULL))?,
    );
    accumulate_there(there, op, value.one(), Some(room), win, Out::IGNORED)
}

pub fn compare_and_swap(
    value: Typed,
    expected: Typed,
    room: Typed,
    rank: i64,
    displacement: i64,
    win: &Win,
) -> Result<()> {
    let (datatype, mut both) = (room.named_datatype(), [0; 32]);
    let is_exact =
        |(name, _): &(Predefined, usize)| matches!(name.form(), Form::Integer(_) | Form::Logical(_) | Form::Byte);
    let Some((basis, size)) = quick_named_type(datatype.1).filter(is_exact) else {
        let name = room.object()?.name().map_or("a derived type", Predefined::name);
        return Err(Error::invalid(c::ERR_TYPE, datatype.0, name, "a named integer, logical or byte type"));
    };
    crate::boundary::with_room(&mut both[..2 * size], |both| {
        There { rank, displacement, count: 1, datatype }.start(win, Out::IGNORED, |_| {
            for (at, item) in [(0, value.items(1)?), (size, expected.items(1)?)] {
                both.write(at, &item);
                item.confirm()?;
            }
            Ok(Access {
                change: Change::ReplaceIfEqual,
                atomic: Some(basis),
                operand: both.clone(),
                result: room.items(1)?,
            })
        })
    })
}
