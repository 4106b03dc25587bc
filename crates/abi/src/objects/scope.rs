//! What communicators, sessions, windows and files have: an error handler, and perhaps a buffer for sends.

use std::sync::LazyLock;

use parking_lot::Mutex;
use tutti_job::settings::Setting;

use super::Attachment;
use crate::boundary::{ErrorFunction, Named, check};
use crate::error::{Error, Result};
use crate::handles::{Entry, Handle, Held, Kind, Object, object_kind};
use crate::{c, process};

pub enum Errhandler {
    /// `MPI_ERRORS_ABORT` too: aborting any communicator ends the job.
    Fatal,
    Return,
    User {
        function: ErrorFunction,
        made_for: Kind,
    },
}

impl Errhandler {
    pub fn hold_predefined(handle: Handle) -> Held<Self> {
        Self::predefined(handle).expect("predefined").hold()
    }

    pub fn fatal() -> Held<Self> {
        Self::hold_predefined(c::ERRORS_ARE_FATAL)
    }

    /// What applies before the program has chosen anything.
    pub fn initial() -> Held<Self> {
        let chosen = process::settings().map_or(0, |settings| settings.get(Setting::InitialErrhandler));
        Self::hold_predefined([c::ERRORS_ARE_FATAL, c::ERRORS_ABORT, c::ERRORS_RETURN][chosen as usize])
    }

    /// The handler that a constructor was given for its `T`. Without one, errors are fatal.
    pub fn for_new<T: Object>(errhandler: Named<Handle>) -> Result<Held<Self>> {
        if errhandler.1 == c::ERRHANDLER_NULL {
            Ok(Self::fatal())
        } else {
            check::object::<Self>(errhandler)?.hold_for::<T>()
        }
    }

    /// What its function is given when there is no object yet.
    pub fn null_object(&self) -> Handle {
        if let Self::User { made_for, .. } = self { made_for.null.0 } else { c::COMM_NULL }
    }
}

impl Entry<Errhandler> {
    /// The handler, if it may be set on a `T`.
    pub fn hold_for<T: Object>(&self) -> Result<Held<Errhandler>> {
        match &**self {
            Errhandler::User { made_for, .. } if made_for.noun != T::KIND.noun => Err(Error::invalid(
                c::ERR_ERRHANDLER,
                "errhandler",
                format_args!("for {}", made_for.noun),
                format_args!("for {}", T::KIND.noun),
            )),
            _ => Ok(self.hold()),
        }
    }
}

impl Object for Errhandler {
    object_kind!(Errhandler, "an error handler", ERR_ERRHANDLER, (c::ERRHANDLER_NULL, "MPI_ERRHANDLER_NULL"));

    fn predefined(handle: Handle) -> Option<&'static Entry<Self>> {
        static ALL: LazyLock<[Held<Errhandler>; 3]> = LazyLock::new(|| {
            use Errhandler::*;
            [(c::ERRORS_ARE_FATAL, Fatal), (c::ERRORS_ABORT, Fatal), (c::ERRORS_RETURN, Return)]
                .map(|(handle, handler)| Entry::predefined(handle, handler))
        });
        ALL.iter().find(|entry| entry.handle() == handle).map(|entry| &**entry)
    }
}

pub trait Scoped: Object {
    fn scope(&self) -> &Scope;
}

pub struct Scope {
    /// With whether the program set it, rather than its being inherited.
    errhandler: Mutex<(Held<Errhandler>, bool)>,
    pub attachment: Attachment,
}

impl Scope {
    pub fn new(errhandler: Held<Errhandler>) -> Self {
        Self { errhandler: Mutex::new((errhandler, false)), attachment: Attachment::new() }
    }

    pub fn errhandler(&self) -> Held<Errhandler> {
        self.errhandler.lock().0.clone()
    }

    pub fn has_chosen_errhandler(&self) -> bool {
        self.errhandler.lock().1
    }

    pub fn choose_errhandler(&self, errhandler: Held<Errhandler>) {
        *self.errhandler.lock() = (errhandler, true);
    }
}
