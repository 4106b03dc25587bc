//! The sessions model (MPI 5.0, section 11.3). Opening and closing a session involves no other process.

use tutti_engine::Group;
use tutti_engine::process::PROCESS_SETS;

use super::environment::THREAD_LEVELS;
use super::groups::give_group;
use super::prelude::*;

pub(super) fn process_set(name: &[u8]) -> Result<Group> {
    process::engine()?
        .process_set(name)
        .ok_or_else(|| Error::invalid(c::ERR_ARG, "pset_name", quoted(name), PROCESS_SETS.join(" or ")))
}

pub fn session_init(hints: Hints, errhandler: Named<Handle>, session: Out) -> Result<()> {
    let scope = Scope::new(Errhandler::for_new::<Session>(errhandler)?);
    let level = Info::hint(hints, "thread_level").unwrap_or("MPI_THREAD_MULTIPLE".into());
    if THREAD_LEVELS.iter().all(|known| known.1 != level) {
        return Err(Error::invalid(
            c::ERR_ARG,
            "the hint thread_level",
            format_args!("{level:?}"),
            "the name of an MPI_THREAD constant",
        ));
    }
    process::count_session(1)?;
    give(
        Session {
            hints: [("thread_level", level), (MEMORY_KINDS_KEY, memory_kinds(hints))].into_iter().collect(),
            scope,
        },
        session,
    )
}

pub fn session_finalize(session: Out) -> Result<()> {
    check::object::<Session>(session.named())?.scope.attachment.flush()?;
    process::engine()?.flush();
    free::<Session>(session)?;
    process::count_session(-1)
}

pub fn session_get_info(session: &Session, info: Out) -> Result<()> {
    give(session.hints.clone(), info)
}

pub fn session_get_num_psets(_: &Session, _: Hints, count: Out) -> Result<()> {
    count.answer(PROCESS_SETS.len())
}

pub fn session_get_nth_pset(_: &Session, _: Hints, index: usize, length: Out, name: TextOut) -> Result<()> {
    if check::natural(Named("pset_len", length.get()))? > 0 {
        name.required()?;
    }
    let missing = || {
        Error::invalid(
            c::ERR_ARG,
            "n",
            index,
            format_args!("below the number of sets, which is {}", PROCESS_SETS.len()),
        )
    };
    name.set_sized(PROCESS_SETS.get(index).ok_or_else(missing)?, length);
    Ok(())
}

pub fn session_get_pset_info(_: &Session, name: &[u8], info: Out) -> Result<()> {
    give([("mpi_size", process_set(name)?.size().to_string())].into_iter().collect::<Info>(), info)
}

pub fn group_from_session_pset(session: &Entry<Session>, name: &[u8], group: Out) -> Result<()> {
    give_group(process_set(name)?, &Some(session.hold()), group)
}
