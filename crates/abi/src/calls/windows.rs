//! Making, describing and synchronising windows (MPI 5.0, sections 12.2 and 12.5).

use tutti_datatype::Buffer;
use tutti_engine::window::{LockKind, Memory, Space, Window};

use super::groups::give_group;
use super::prelude::*;
use crate::boundary::Value;
use crate::raise::Blame;

pub(super) type Win = Entry<WindowObject>;

const SPREAD_KEY: &str = "alloc_shared_noncontig";
/// The standard's hints and their defaults. The first three may be changed later. All are kept and reported.
const HINTS: [(&str, &str); 7] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("mpi_accumulate_granularity", "0"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
    (SPREAD_KEY, "false"),
];

fn keep_hints(kept: &Info, keys: &[(&str, &str)], hints: Hints) {
    for &(key, default) in keys {
        let is_valid = |value: &String| default != "false" || value == "true" || value == "false";
        Info::hint(hints, key).filter(is_valid).into_iter().for_each(|value| kept.set(key, value));
    }
}

fn size_of_window(size: i64) -> Result<usize> {
    usize::try_from(size).map_err(|_| Error::invalid(c::ERR_SIZE, "size", size, "at least 0"))
}

/// Returns the base. If `memory` or `unit` is wrong, the other members still hear from this one.
fn create(comm: &Comm, memory: Result<Memory>, flavor: i64, unit: i64, hints: Hints, out: Out) -> Result<usize> {
    out.set(c::WIN_NULL);
    let wrong_unit = || Error::invalid(c::ERR_DISP, "disp_unit", unit, "at least 1");
    let memory = memory.and_then(|memory| if unit > 0 { Ok(memory) } else { Err(wrong_unit()) }).inspect_err(|_| {
        let empty = match flavor {
            c::WIN_FLAVOR_CREATE => Memory::Own(Buffer::EMPTY),
            c::WIN_FLAVOR_ALLOCATE => Memory::Allocated(0),
            _ => Memory::Shared { size: 0, spread: true },
        };
        Space::refuse(comm, empty);
    })?;
    let space = Space::create(comm, memory, unit as usize)?;
    let own = space.part_of(comm.rank()).0;
    let (base, size) = own.map_or((0, 0), |own| (own.address().map_or(0, |base| base as usize), own.len() as isize));
    let kept = HINTS.into_iter().collect();
    keep_hints(&kept, &HINTS, hints);
    let window = WindowObject {
        window: Window::new(space),
        session: comm.session.clone(),
        hints: kept,
        base,
        size,
        unit: unit.narrow(),
        flavor: flavor as i32,
        model: c::WIN_UNIFIED as i32,
        labels: Labels::default(),
        scope: Scope::new(Errhandler::fatal()),
    };
    out.set(WindowObject::table().insert(|handle| {
        window.space().comm().set_owner(Blame::Window(handle).owner());
        window
    })?);
    Ok(base)
}

pub fn win_create(base: Address, size: i64, unit: i64, hints: Hints, comm: &Comm, out: Out) -> Result<()> {
    let memory = size_of_window(size).and_then(|size| base.bytes(size).map_err(|error| error.with_class(c::ERR_BASE)));
    create(comm, memory.map(Memory::Own), c::WIN_FLAVOR_CREATE, unit, hints, out).map(drop)
}

pub fn win_allocate(size: i64, unit: i64, hints: Hints, comm: &Comm, base: Out, out: Out) -> Result<()> {
    base.answer(create(comm, size_of_window(size).map(Memory::Allocated), c::WIN_FLAVOR_ALLOCATE, unit, hints, out)?)
}

pub fn win_allocate_shared(size: i64, unit: i64, hints: Hints, comm: &Comm, base: Out, out: Out) -> Result<()> {
    let spread = Info::hint(hints, SPREAD_KEY).is_some_and(|value| value == "true");
    base.answer(create(
        comm,
        size_of_window(size).map(|size| Memory::Shared { size, spread }),
        c::WIN_FLAVOR_SHARED,
        unit,
        hints,
        out,
    )?)
}

pub fn win_create_dynamic(hints: Hints, comm: &Comm, out: Out) -> Result<()> {
    create(comm, Ok(Memory::Dynamic), c::WIN_FLAVOR_DYNAMIC, 1, hints, out).map(drop)
}

pub fn win_attach(win: &Win, base: Address, size: i64) -> Result<()> {
    Ok(win.space().attach(base.value() as isize, base.bytes(size_of_window(size)?)?)?)
}

pub fn win_detach(win: &Win, base: Address) -> Result<()> {
    Ok(win.space().detach(base.value() as isize)?)
}

/// A window whose last operations have failed is freed all the same. Its handler hears of that first.
pub fn win_free(handle: Out) -> Result<()> {
    let win = check::object::<WindowObject>(handle.named())?;
    win.require_idle()?;
    win.labels.delete_all(win.handle())?;
    let (closed, kept) = (win.space().close(), win.hold());
    free::<WindowObject>(handle)?;
    closed.map_err(|error| Error::from(error).blaming(Blame::Freed(kept)))
}

/// A part that this process can't load from has no size.
pub fn win_shared_query(win: &Win, rank: i64, size: Out, unit: Out, base: Out) -> Result<()> {
    let (space, members) = (win.space(), win.space().comm().group());
    if let Memory::Dynamic = space.memory() {
        return Err(Error::new(
            c::ERR_RMA_FLAVOR,
            "a dynamic window has no memory to share; see MPI_Win_allocate_shared",
        ));
    }
    let has_bytes = |&rank: &usize| space.size_of(rank) > 0;
    let rank = if rank == c::PROC_NULL {
        (0..members.size()).find(has_bytes).unwrap_or(0)
    } else {
        members.check_rank("rank", rank)?
    };
    let (part, part_unit) = space.part_of(rank);
    let part = part.filter(|part| !part.is_on_device());
    size.set(part.as_ref().map_or(0, |part| part.len()));
    unit.set(part_unit);
    base.answer(part.and_then(|part| part.contiguous()).map_or(0, |base| base as usize))
}

pub fn win_get_group(win: &Win, group: Out) -> Result<()> {
    give_group(win.space().comm().group().clone(), &win.session, group)
}

pub fn win_set_info(win: &Win, hints: Hints) -> Result<()> {
    keep_hints(&win.hints, &HINTS[..3], hints);
    Ok(())
}

pub fn win_get_info(win: &Win, info: Out) -> Result<()> {
    let used = win.hints.clone();
    used.set_memory_kinds(&win.session);
    give(used, info)
}

pub fn win_get_attr(language: Language, win: &Win, keyval: i64, value: Out, flag: Out) -> Result<()> {
    /// C is given an integer's address.
    fn seen_from(language: Language, integer: &impl Value) -> usize {
        if language == Language::C { std::ptr::from_ref(integer).addr() } else { integer.wide() as usize }
    }
    value.set(match keyval {
        c::WIN_BASE => win.base,
        c::WIN_SIZE => seen_from(language, &win.size),
        c::WIN_DISP_UNIT => seen_from(language, &win.unit),
        c::WIN_CREATE_FLAVOR => seen_from(language, &win.flavor),
        c::WIN_MODEL => seen_from(language, &win.model),
        _ => return super::get_attr(language, win, keyval, value, flag),
    });
    flag.answer(true)
}

/// Says whether the assertions include `MPI_MODE_NOCHECK`.
#[inline(always)]
fn is_trusted(assertions: i64) -> Result<bool> {
    if assertions & !(c::MODE_NOCHECK | c::MODE_NOSTORE | c::MODE_NOPUT | c::MODE_NOPRECEDE | c::MODE_NOSUCCEED) != 0 {
        return Err(Error::invalid(c::ERR_ASSERT, "assert", assertions, "0, or MPI_MODE constants joined with |"));
    }
    Ok(assertions & c::MODE_NOCHECK != 0)
}

/// Does `work` for a rank that is not the null process.
#[inline(always)]
fn for_rank(win: &Win, rank: i64, work: impl FnOnce(usize) -> tutti_engine::Result<()>) -> Result<()> {
    if rank == c::PROC_NULL { Ok(()) } else { Ok(work(win.space().comm().peers().check_rank("rank", rank)?)?) }
}

pub fn win_fence(assertions: i64, win: &Win) -> Result<()> {
    is_trusted(assertions)?;
    Ok(win.fence(assertions & c::MODE_NOSUCCEED != 0)?)
}

pub fn win_post(group: &GroupObject, assertions: i64, win: &Win) -> Result<()> {
    Ok(win.post(group, is_trusted(assertions)?)?)
}

pub fn win_start(group: &GroupObject, assertions: i64, win: &Win) -> Result<()> {
    Ok(win.start(group, is_trusted(assertions)?)?)
}

pub fn win_complete(win: &Win) -> Result<()> {
    Ok(win.complete()?)
}

pub fn win_wait(win: &Win) -> Result<()> {
    Ok(win.wait(true).map(drop)?)
}

pub fn win_test(win: &Win, flag: Out) -> Result<()> {
    flag.answer(win.wait(false)?)
}

pub fn win_lock(kind: i64, rank: i64, assertions: i64, win: &Win) -> Result<()> {
    let kind = match kind {
        c::LOCK_SHARED => LockKind::Shared,
        c::LOCK_EXCLUSIVE => LockKind::Exclusive,
        _ => return Err(Error::invalid(c::ERR_LOCKTYPE, "lock_type", kind, "MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE")),
    };
    let trusted = is_trusted(assertions)?;
    for_rank(win, rank, |rank| win.lock(rank, kind, trusted))
}

pub fn win_unlock(rank: i64, win: &Win) -> Result<()> {
    for_rank(win, rank, |rank| win.unlock(rank))
}

pub fn win_lock_all(assertions: i64, win: &Win) -> Result<()> {
    Ok(win.lock_all(is_trusted(assertions)?)?)
}

pub fn win_unlock_all(win: &Win) -> Result<()> {
    Ok(win.unlock_all()?)
}

#[inline(always)]
pub fn win_flush(rank: i64, win: &Win) -> Result<()> {
    for_rank(
        win,
        rank,
        #[inline(always)]
        |rank| win.flush(rank, true),
    )
}

pub fn win_flush_local(rank: i64, win: &Win) -> Result<()> {
    for_rank(win, rank, |rank| win.flush(rank, false))
}

pub fn win_flush_all(win: &Win) -> Result<()> {
    Ok(win.flush_everyone(true)?)
}

pub fn win_flush_local_all(win: &Win) -> Result<()> {
    Ok(win.flush_everyone(false)?)
}

pub fn win_sync(win: &Win) -> Result<()> {
    win.space().synchronize();
    Ok(())
}
