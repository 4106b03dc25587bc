use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Acquire, Ordering::Release};
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;
use tutti_engine::{Comm, Group};

use super::{Errhandler, Info, Labelled, Labels, Scope, Scoped};
use crate::c;
use crate::error::Result;
use crate::handles::{Entry, Handle, Held, Object, object_kind};
use crate::raise::Blame;

pub struct CommObject {
    pub comm: Arc<Comm>,
    pub session: Option<Held<Session>>,
    /// The hints that the program has set, of those that are kept.
    pub hints: Mutex<Option<Box<Info>>>,
    pub labels: Labels,
    scope: Scope,
}

/// `MPI_COMM_WORLD` and `MPI_COMM_SELF`, which are valid only while the world model is open.
static PREDEFINED: OnceLock<[Held<CommObject>; 2]> = OnceLock::new();
static WORLD_IS_OPEN: AtomicBool = AtomicBool::new(false);

/// The communicators that have yet to be made, by handle, each with the error handler that the program has chosen.
/// They are kept out of the table, so that finding a communicator needs no test for them.
static PROMISED: Mutex<BTreeMap<u64, Option<Held<Errhandler>>>> = Mutex::new(BTreeMap::new());

impl CommObject {
    pub fn new(comm: Comm, errhandler: Held<Errhandler>, session: Option<Held<Session>>) -> Self {
        Self {
            comm: Arc::new(comm),
            session,
            hints: Mutex::default(),
            labels: Labels::default(),
            scope: Scope::new(errhandler),
        }
    }

    /// A communicator made from this one, whose error handler and session it inherits.
    pub fn derive(&self, comm: Comm) -> Self {
        Self::new(comm, self.scope.errhandler(), self.session.clone())
    }

    /// Puts it under its handle, which the engine keeps so that a request's error finds its way back.
    pub fn install(self) -> Result<Handle> {
        Self::table().reserve().inspect(|&handle| self.install_at(handle))
    }

    fn install_at(self, reserved: Handle) {
        self.comm.set_owner(Blame::Comm(reserved).owner());
        Self::table().fill(reserved, self);
    }

    /// A handle that can only take an error handler until it is given to [`Self::fulfil`].
    pub fn promise() -> Result<Handle> {
        Self::table().reserve().inspect(|handle| _ = PROMISED.lock().insert(handle.0, None))
    }

    /// Says whether `handle` is only promised so far, and if so keeps `errhandler` for it.
    pub fn choose_if_promised(handle: Handle, errhandler: &Entry<Errhandler>) -> Result<bool> {
        let mut promised = PROMISED.lock();
        let Some(choice) = promised.get_mut(&handle.0) else { return Ok(false) };
        *choice = Some(errhandler.hold_for::<Self>()?);
        Ok(true)
    }

    pub fn fulfil(self, handle: Handle) {
        // Held throughout, so that another thread finds the handle either promised or installed.
        let mut promised = PROMISED.lock();
        if let Some(choice) = promised.remove(&handle.0).flatten() {
            self.scope.choose_errhandler(choice);
        }
        self.install_at(handle);
    }

    pub fn open_world(world: Comm, alone: Comm) {
        let comms = [(world, c::COMM_WORLD, "MPI_COMM_WORLD"), (alone, c::COMM_SELF, "MPI_COMM_SELF")];
        PREDEFINED.get_or_init(|| {
            comms.map(|(comm, handle, name)| {
                comm.set_owner(Blame::Comm(handle).owner());
                Entry::predefined(
                    handle,
                    Self { labels: Labels::named(name), ..Self::new(comm, Errhandler::initial(), None) },
                )
            })
        });
        WORLD_IS_OPEN.store(true, Release);
    }

    pub fn close_world() {
        WORLD_IS_OPEN.store(false, Release);
    }
}

impl Deref for CommObject {
    type Target = Comm;

    #[inline(always)]
    fn deref(&self) -> &Comm {
        &self.comm
    }
}

impl Object for CommObject {
    object_kind!(CommObject, "a communicator", ERR_COMM, (c::COMM_NULL, "MPI_COMM_NULL"));

    #[inline(always)]
    fn predefined(handle: Handle) -> Option<&'static Entry<Self>> {
        let index = [c::COMM_WORLD, c::COMM_SELF].iter().position(|&predefined| predefined == handle)?;
        PREDEFINED.get().filter(|_| WORLD_IS_OPEN.load(Acquire)).map(|comms| &*comms[index])
    }
}

impl Labelled for CommObject {
    fn labels(&self) -> &Labels {
        &self.labels
    }
}

impl Scoped for CommObject {
    fn scope(&self) -> &Scope {
        &self.scope
    }
}

pub struct GroupObject {
    pub group: Group,
    /// The session that it derives from, unless it is of the world model.
    pub session: Option<Held<Session>>,
}

impl Deref for GroupObject {
    type Target = Group;

    fn deref(&self) -> &Group {
        &self.group
    }
}

impl Object for GroupObject {
    object_kind!(GroupObject, "a group", ERR_GROUP, (c::GROUP_NULL, "MPI_GROUP_NULL"));

    fn predefined(handle: Handle) -> Option<&'static Entry<Self>> {
        static EMPTY: LazyLock<Held<GroupObject>> =
            LazyLock::new(|| Entry::predefined(c::GROUP_EMPTY, GroupObject { group: Group::EMPTY, session: None }));
        (handle == c::GROUP_EMPTY).then(|| &**EMPTY)
    }
}

pub struct Session {
    pub hints: Info,
    pub scope: Scope,
}

impl Object for Session {
    object_kind!(Session, "a session", ERR_SESSION, (c::SESSION_NULL, "MPI_SESSION_NULL"));
}

impl Scoped for Session {
    fn scope(&self) -> &Scope {
        &self.scope
    }
}
