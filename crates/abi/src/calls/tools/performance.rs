//! Performance variables: the engine's counters.

use parking_lot::Mutex;
use tutti_datatype::Predefined;
use tutti_engine::Counters;

use super::*;
use crate::abi;
use crate::handles::{Held, object_kind};

pub(super) struct Variable {
    name: &'static str,
    /// A counter can be started, stopped, written and reset. A level always shows the present.
    class: i64,
    about: &'static str,
    read: fn(&Counters) -> u64,
}

macro_rules! variables {
    ($($field:ident $class:ident $about:literal,)*) => {
        &[$(Variable { name: stringify!($field), class: c::$class, about: $about, read: |counters| counters.$field }),*]
    };
}

pub(super) const VARIABLES: &[Variable] = variables! {
    unexpected_messages T_PVAR_CLASS_COUNTER "Messages that were copied aside because their receive came late.",
    unexpected_bytes T_PVAR_CLASS_LEVEL "The memory that such messages take now.",
    long_sends T_PVAR_CLASS_COUNTER "Sends that took more than one frame.",
    pauses T_PVAR_CLASS_COUNTER "Times that a sender was made to wait because TUTTI_UNEXPECTED_BUDGET was spent.",
    sleeps T_PVAR_CLASS_COUNTER "Times that a waiting thread went to sleep.",
    incomplete_requests T_PVAR_CLASS_LEVEL "Operations under way, the steps of collectives included.",
    gpu_ipc_receives T_PVAR_CLASS_COUNTER "Messages that were read straight from another process's GPU memory.",
};

impl Variable {
    fn is_level(&self) -> bool {
        self.class == c::T_PVAR_CLASS_LEVEL
    }

    fn now(&self) -> u64 {
        (self.read)(&process::engine().map(|engine| engine.counters()).unwrap_or_default())
    }
}

#[derive(Default)]
struct ToolSession(Mutex<Vec<Held<Meter>>>);

impl Object for ToolSession {
    object_kind!(
        ToolSession,
        "a tool's session",
        T_ERR_INVALID_SESSION,
        (c::T_PVAR_SESSION_NULL, "MPI_T_PVAR_SESSION_NULL")
    );
}

struct Meter {
    variable: &'static Variable,
    reading: Mutex<Reading>,
}

#[derive(Default)]
struct Reading {
    total: u64,
    /// While it runs: the variable's value when `total` was last brought up to date.
    since: Option<u64>,
}

impl Object for Meter {
    object_kind!(
        Meter,
        "a performance variable",
        T_ERR_INVALID_HANDLE,
        (c::T_PVAR_HANDLE_NULL, "MPI_T_PVAR_HANDLE_NULL")
    );
}

impl Meter {
    /// Brings a counter's total up to date and lets `change` at it, with the variable's value.
    fn update<T>(&self, change: impl FnOnce(&mut Reading, u64) -> T) -> T {
        let (mut reading, now) = (self.reading.lock(), self.variable.now());
        reading.total =
            reading.total.wrapping_add(reading.since.as_mut().map_or(0, |since| now - std::mem::replace(since, now)));
        change(&mut reading, now)
    }
}

pub fn t_pvar_get_num(count: Out) -> Result<()> {
    count_of(VARIABLES, count)
}

pub fn t_pvar_get_index(name: &[u8], class: i64, index: Out) -> Result<()> {
    index_of(VARIABLES, |variable| variable.name.as_bytes() == name && variable.class == class, index)
}

pub fn t_pvar_get_info(
    index: i64,
    name: TextOut,
    name_length: Out,
    verbosity: Out,
    class: Out,
    datatype: Out,
    enumeration: Out,
    about: TextOut,
    about_length: Out,
    bind: Out,
    read_only: Out,
    continuous: Out,
    atomic: Out,
) -> Result<()> {
    let variable = pick(VARIABLES, index)?;
    name.set_sized(variable.name, name_length);
    about.set_sized(variable.about, about_length);
    verbosity.set(c::T_VERBOSITY_TUNER_BASIC);
    class.set(variable.class);
    datatype.set(TypeObject::handle_of(Predefined::UnsignedLongLong));
    enumeration.set(c::T_ENUM_NULL);
    bind.set(c::T_BIND_NO_OBJECT);
    read_only.set(variable.is_level());
    continuous.set(variable.is_level());
    atomic.answer(!variable.is_level())
}

pub fn t_pvar_session_create(session: Out) -> Result<()> {
    require_init().and_then(|()| give(ToolSession::default(), session))
}

pub fn t_pvar_session_free(session: Out) -> Result<()> {
    find::<ToolSession>(session.named())?.0.lock().drain(..).try_for_each(|meter| meter.release("").map(drop))?;
    free::<ToolSession>(session)
}

pub fn t_pvar_handle_alloc(
    session: Named<Handle>,
    index: i64,
    _object: Address,
    handle: Out,
    count: Out,
) -> Result<()> {
    let session = find::<ToolSession>(session)?;
    give(Meter { variable: pick(VARIABLES, index)?, reading: Mutex::default() }, handle)?;
    session.0.lock().push(find::<Meter>(handle.named())?.hold());
    count.answer(1)
}

/// The session's meter that `handle` names.
fn meter(session: Named<Handle>, handle: Handle) -> Result<Held<Meter>> {
    let meters = find::<ToolSession>(session)?.0.lock();
    meters.iter().find(|meter| meter.handle() == handle).cloned().ok_or_else(|| refuse(c::T_ERR_INVALID_HANDLE))
}

pub fn t_pvar_handle_free(session: Named<Handle>, handle: Out) -> Result<()> {
    meter(session, handle.handle())?;
    find::<ToolSession>(session)?.0.lock().retain(|meter| meter.handle() != handle.handle());
    free::<Meter>(handle)
}

/// As [`meter`], for what a level refuses with `refusal`.
fn counter(session: Named<Handle>, handle: Named<Handle>, refusal: i64) -> Result<Held<Meter>> {
    Some(meter(session, handle.1)?).filter(|meter| !meter.variable.is_level()).ok_or_else(|| refuse(refusal))
}

/// Changes one counter, or all of the session's.
fn change(session: Named<Handle>, handle: Named<Handle>, refusal: i64, change: fn(&mut Reading, u64)) -> Result<()> {
    if handle.1 != abi::T_PVAR_ALL_HANDLES {
        return counter(session, handle, refusal).map(|meter| meter.update(change));
    }
    let meters = find::<ToolSession>(session)?.0.lock();
    meters.iter().filter(|meter| !meter.variable.is_level()).for_each(|meter| meter.update(change));
    Ok(())
}

pub fn t_pvar_start(session: Named<Handle>, handle: Named<Handle>) -> Result<()> {
    change(session, handle, c::T_ERR_PVAR_NO_STARTSTOP, |reading, now| reading.since = Some(now))
}

pub fn t_pvar_stop(session: Named<Handle>, handle: Named<Handle>) -> Result<()> {
    change(session, handle, c::T_ERR_PVAR_NO_STARTSTOP, |reading, _| reading.since = None)
}

pub fn t_pvar_reset(session: Named<Handle>, handle: Named<Handle>) -> Result<()> {
    change(session, handle, c::T_ERR_PVAR_NO_WRITE, |reading, _| reading.total = 0)
}

pub fn t_pvar_read(session: Named<Handle>, handle: Named<Handle>, value: Address) -> Result<()> {
    let meter = meter(session, handle.1)?;
    let found = meter.update(|reading, now| if meter.variable.is_level() { now } else { reading.total });
    value.bytes(8).map(|value| value.write_bytes(0, &found.to_ne_bytes()))
}

pub fn t_pvar_readreset(session: Named<Handle>, handle: Named<Handle>, value: Address) -> Result<()> {
    let (meter, value) = (counter(session, handle, c::T_ERR_PVAR_NO_WRITE)?, value.bytes(8)?);
    value.write_bytes(0, &meter.update(|reading, _| std::mem::take(&mut reading.total)).to_ne_bytes());
    Ok(())
}

pub fn t_pvar_write(session: Named<Handle>, handle: Named<Handle>, value: Address) -> Result<()> {
    let (meter, value) = (counter(session, handle, c::T_ERR_PVAR_NO_WRITE)?, value.bytes(8)?);
    meter.update(|reading, _| reading.total = u64::from_ne_bytes(value.read_array(0)));
    Ok(())
}
