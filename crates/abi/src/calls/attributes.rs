use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use tutti_job::settings::Setting;

use super::errors::last_used_code;
use super::prelude::*;
use crate::boundary::{Attribute, AttributeFunctions};

fn create_keyval<T: Labelled>(
    language: Language,
    copy: Address,
    delete: Address,
    keyval: Out,
    state: Address,
) -> Result<()> {
    give(Keyval { functions: AttributeFunctions::new(language, copy, delete, state), made_for: T::KIND.noun }, keyval)
}

pub fn comm_create_keyval(
    language: Language,
    copy: Address,
    delete: Address,
    keyval: Out,
    state: Address,
) -> Result<()> {
    create_keyval::<CommObject>(language, copy, delete, keyval, state)
}

pub fn type_create_keyval(
    language: Language,
    copy: Address,
    delete: Address,
    keyval: Out,
    state: Address,
) -> Result<()> {
    create_keyval::<TypeObject>(language, copy, delete, keyval, state)
}

pub fn win_create_keyval(
    language: Language,
    copy: Address,
    delete: Address,
    keyval: Out,
    state: Address,
) -> Result<()> {
    create_keyval::<WindowObject>(language, copy, delete, keyval, state)
}

/// A keyval that the program made for a `T`.
fn keyval_for<'call, T: Labelled>(keyval: i64) -> Result<&'call Entry<Keyval>> {
    let entry = check::object::<Keyval>(Named("the keyval", Handle((keyval as u32).into())))?;
    if entry.made_for != T::KIND.noun {
        return Err(Error::invalid(
            c::ERR_KEYVAL,
            "the keyval",
            format_args!("for {}", entry.made_for),
            format_args!("for {}", T::KIND.noun),
        ));
    }
    Ok(entry)
}

/// While attributes keep a keyval valid it may be freed again, as a delete callback that frees its keyval does.
fn free_keyval<T: Labelled>(keyval: Out) -> Result<()> {
    let _ = keyval_for::<T>(keyval.get())?.release(keyval.name);
    keyval.answer(c::KEYVAL_INVALID)
}

pub fn comm_free_keyval(keyval: Out) -> Result<()> {
    free_keyval::<CommObject>(keyval)
}

pub fn type_free_keyval(keyval: Out) -> Result<()> {
    free_keyval::<TypeObject>(keyval)
}

pub fn win_free_keyval(keyval: Out) -> Result<()> {
    free_keyval::<WindowObject>(keyval)
}

pub fn set_attr<T: Labelled>(language: Language, object: &Entry<T>, keyval: i64, value: Address) -> Result<()> {
    object.labels().set(object.handle(), keyval_for::<T>(keyval)?, Attribute::new(language, value.value()))
}

pub fn delete_attr<T: Labelled>(object: &Entry<T>, keyval: i64) -> Result<()> {
    object.labels().delete(object.handle(), &keyval_for::<T>(keyval)?.hold())
}

pub fn get_attr<T: Labelled>(language: Language, object: &Entry<T>, keyval: i64, value: Out, flag: Out) -> Result<()> {
    flag.answer(
        object.labels().get(keyval_for::<T>(keyval)?).inspect(|found| value.set(found.seen_from(language))).is_some(),
    )
}

/// Every communicator answers for the predefined attributes, whose values in C are the addresses of integers.
pub fn comm_get_attr(language: Language, comm: &Comm, keyval: i64, value: Out, flag: Out) -> Result<()> {
    static INTEGERS: [AtomicI32; 8] = [const { AtomicI32::new(0) }; _];
    let job = comm.engine().job();
    let (place, number) = match keyval {
        c::TAG_UB => (0, check::TAG_UB.into()),
        c::HOST => (1, c::PROC_NULL),
        c::IO => (2, c::ANY_SOURCE),
        c::WTIME_IS_GLOBAL => (3, 0),
        c::LASTUSEDCODE => (4, last_used_code()),
        c::UNIVERSE_SIZE => match comm.engine().settings().get(Setting::UniverseSize) as usize {
            0 => (5, job.size().max(job.roster.cores()) as i64),
            chosen => (5, job.size().max(chosen) as i64),
        },
        c::APPNUM if let Some(app_number) = job.app_number => (6, app_number as i64),
        c::APPNUM => return flag.answer(false),
        #[cfg(feature = "openmpi")]
        c::FT => (7, comm.engine().settings().get(Setting::FaultTolerance) as i64),
        _ => return get_attr(language, comm, keyval, value, flag),
    };
    INTEGERS[place].store(number as i32, Relaxed);
    value.set(if language == Language::C { INTEGERS[place].as_ptr() as i64 } else { number });
    flag.answer(true)
}

pub fn set_name(object: &Entry<impl Labelled>, name: &[u8]) -> Result<()> {
    object.labels().set_name(name[..name.len().min(c::MAX_OBJECT_NAME as usize - 1)].trim_ascii_end());
    Ok(())
}

/// Since MPI 4.1, a null handle has a name too.
fn get_name<T: Labelled>(object: Named<Handle>, name: TextOut, length: Out) -> Result<()> {
    let (null, null_name) = T::KIND.null;
    let text = if object.1 == null { null_name.into() } else { check::object::<T>(object)?.labels().name() };
    length.answer(name.set(text, c::MAX_OBJECT_NAME))
}

pub fn comm_get_name(comm: Named<Handle>, name: TextOut, length: Out) -> Result<()> {
    get_name::<CommObject>(comm, name, length)
}

pub fn win_get_name(win: Named<Handle>, name: TextOut, length: Out) -> Result<()> {
    get_name::<WindowObject>(win, name, length)
}

pub fn type_get_name(datatype: Named<Handle>, name: TextOut, length: Out) -> Result<()> {
    get_name::<TypeObject>(datatype, name, length)
}
