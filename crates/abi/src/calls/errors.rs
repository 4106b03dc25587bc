//! Error handlers, and the classes, codes and strings that a program adds (MPI 5.0, sections 9.3 to 9.5).

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::prelude::*;
use crate::boundary::ErrorFunction;
use crate::raise::{class_name, invoke, latest_message};

fn create_errhandler<T: Scoped>(language: Language, function: Address, errhandler: Out) -> Result<()> {
    give(Errhandler::User { function: ErrorFunction::new(language, function)?, made_for: T::KIND }, errhandler)
}

pub fn comm_create_errhandler(language: Language, function: Address, errhandler: Out) -> Result<()> {
    create_errhandler::<CommObject>(language, function, errhandler)
}

pub fn session_create_errhandler(language: Language, function: Address, errhandler: Out) -> Result<()> {
    create_errhandler::<Session>(language, function, errhandler)
}

pub fn win_create_errhandler(language: Language, function: Address, errhandler: Out) -> Result<()> {
    create_errhandler::<WindowObject>(language, function, errhandler)
}

pub fn file_create_errhandler(language: Language, function: Address, errhandler: Out) -> Result<()> {
    create_errhandler::<FileObject>(language, function, errhandler)
}

pub fn set_errhandler<T: Scoped>(holder: &Entry<T>, errhandler: &Entry<Errhandler>) -> Result<()> {
    holder.scope().choose_errhandler(errhandler.hold_for::<T>()?);
    Ok(())
}

/// mpi4py calls this on the result of `MPIX_Comm_ishrink` before it waits.
pub fn comm_set_errhandler(comm: Named<Handle>, errhandler: &Entry<Errhandler>) -> Result<()> {
    if CommObject::choose_if_promised(comm.1, errhandler)? {
        return Ok(());
    }
    set_errhandler(check::comm(comm)?, errhandler)
}

pub fn get_errhandler(holder: &Entry<impl Scoped>, errhandler: Out) -> Result<()> {
    errhandler.answer(holder.scope().errhandler().share())
}

pub fn call_errhandler(holder: &Entry<impl Scoped>, code: i64) -> Result<()> {
    call_handler_of(holder.scope(), holder.handle(), code)
}

pub(super) fn call_handler_of(scope: &Scope, holder: Handle, code: i64) -> Result<()> {
    let message = format!("{}: the program called its error handler with {}", process::who(), describe_code(code));
    invoke(&scope.errhandler(), holder, code, &message);
    Ok(())
}

pub fn errhandler_free(errhandler: Out) -> Result<()> {
    // The calls that get a handler return predefined ones too, and programs must free whatever they return.
    match check::object::<Errhandler>(errhandler.named())?.is_predefined() {
        true => errhandler.answer(c::ERRHANDLER_NULL),
        false => free::<Errhandler>(errhandler),
    }
}

/// A class, which is its own code, or a code of some class.
struct UserCode {
    class: i64,
    text: Option<Vec<u8>>,
}

static USER_CODES: Mutex<BTreeMap<i64, UserCode>> = Mutex::new(BTreeMap::new());

pub(super) fn last_used_code() -> i64 {
    USER_CODES.lock().iter().rfind(|(code, user)| user.class == **code).map_or(c::ERR_LASTCODE, |(code, _)| *code)
}

/// How messages name a class or a code.
pub fn describe_code(code: i64) -> String {
    if let Some(name) = class_name(code) {
        return name.into();
    }
    match USER_CODES.lock().get(&code).and_then(|user| user.text.as_deref()) {
        Some(text) => format!("error {code} ({})", String::from_utf8_lossy(text)),
        None => format!("error {code}"),
    }
}

fn unknown(name: &str, code: i64, expected: &str) -> Error {
    Error::invalid(c::ERR_ARG, name, code, expected)
}

fn add_code(class: Option<i64>, out: Out) -> Result<()> {
    let mut codes = USER_CODES.lock();
    if let Some(class) =
        class.filter(|class| class_name(*class).is_none() && codes.get(class).is_none_or(|user| user.class != *class))
    {
        return Err(unknown("errorclass", class, "an error class"));
    }
    let code = codes.last_key_value().map_or(c::ERR_LASTCODE, |(last, _)| *last) + 1;
    codes.insert(code, UserCode { class: class.unwrap_or(code), text: None });
    out.answer(code)
}

pub fn add_error_class(class: Out) -> Result<()> {
    add_code(None, class)
}

pub fn add_error_code(class: i64, code: Out) -> Result<()> {
    add_code(Some(class), code)
}

fn replace_text(code: i64, text: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
    let mut codes = USER_CODES.lock();
    let user =
        codes.get_mut(&code).ok_or_else(|| unknown("errorcode", code, "a class or code that the program added"))?;
    Ok(std::mem::replace(&mut user.text, text.map(Vec::from)))
}

pub fn add_error_string(code: i64, text: &[u8]) -> Result<()> {
    if text.len() as i64 >= c::MAX_ERROR_STRING {
        return Err(Error::invalid(c::ERR_ARG, "the length of string", text.len(), "below MPI_MAX_ERROR_STRING"));
    }
    replace_text(code, Some(text)).map(drop)
}

pub fn remove_error_string(code: i64) -> Result<()> {
    replace_text(code, None)?.map(drop).ok_or_else(|| unknown("errorcode", code, "a code that has a string"))
}

fn remove(code: i64, is_class: bool, name: &str, expected: &str) -> Result<()> {
    let mut codes = USER_CODES.lock();
    let is_bare = codes.get(&code).is_some_and(|user| (user.class == code) == is_class && user.text.is_none());
    if !is_bare || codes.iter().any(|(other, user)| *other != code && user.class == code) {
        return Err(unknown(name, code, expected));
    }
    codes.remove(&code);
    Ok(())
}

pub fn remove_error_class(class: i64) -> Result<()> {
    remove(class, true, "errorclass", "a class that the program added, whose string and codes it has removed")
}

pub fn remove_error_code(code: i64) -> Result<()> {
    remove(code, false, "errorcode", "a code that the program added, whose string it has removed")
}

pub fn error_class(code: i64, class: Out) -> Result<()> {
    let found =
        if class_name(code).is_some() { Some(code) } else { USER_CODES.lock().get(&code).map(|user| user.class) };
    class.answer(found.ok_or_else(|| unknown("errorcode", code, "an error code"))?)
}

pub fn error_string(code: i64, text: TextOut, length: Out) -> Result<()> {
    let found = match class_name(code) {
        Some(name) => Some(latest_message(code).unwrap_or(name.into()).into_bytes()),
        None => USER_CODES.lock().get(&code).map(|user| user.text.clone().unwrap_or_default()),
    };
    length.answer(text.set(found.ok_or_else(|| unknown("errorcode", code, "an error code"))?, c::MAX_ERROR_STRING))
}
