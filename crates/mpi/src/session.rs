//! The two ways to take part in a job: the world model, and sessions.

use std::fmt;
use std::sync::Arc;

use tutti_engine::Engine;
use tutti_engine::process::PROCESS_SETS;

use crate::error::{Attempt, Problem};
use crate::runtime::Runtime;
use crate::{Comm, Error, Group, Result};

/// What the closure of [`run`] or [`test`](crate::test) may fail with, so that `?` works on any error.
pub type AnyError = Box<dyn std::error::Error>;

/// Joins the job, gives `body` the communicator of all its ranks, and waits for them to finish too. It stands for
/// `MPI_Init` and `MPI_Finalize`, so a process calls it once. With no launcher, the job is this process alone.
///
/// If `body` returns an error or panics, the whole job ends with that message, since the other ranks would wait for ever.
///
/// ```
/// tutti_mpi::run(|world| {
///     println!("rank {} of {}", world.rank(), world.size());
///     Ok(())
/// });
/// ```
#[track_caller]
pub fn run<R>(body: impl FnOnce(&Comm) -> Result<R, AnyError>) -> R {
    let runtime = Runtime::current();
    let fail = |error: &dyn fmt::Display| -> ! { runtime.end_job(1, &error.to_string()) };
    let world = runtime.call("run", || begin_world(runtime)).unwrap_or_else(|error| fail(&error));
    let result = runtime.must_not_panic("", || body(&world)).unwrap_or_else(|error| match error.is::<Error>() {
        true => fail(&error),
        false => fail(&format_args!("{}: {error}", runtime.process.who())),
    });
    runtime.call("the end of run", || end_world(&world)).unwrap_or_else(|error| fail(&error));
    result
}

fn begin_world(runtime: &'static Runtime) -> Attempt<Comm> {
    let again = || "it has been called before; call it once, or use a Session".to_string();
    let engine = runtime.process.begin_world(runtime)?.ok_or_else(again)?;
    let world = Session { runtime, engine, _open: None }.adopt(tutti_engine::Comm::world(engine));
    let parent = runtime.enter("parent", || world.raw.meet_parent().map(|parent| Some(world.session.adopt(parent?))));
    *runtime.parent.lock() = parent?;
    Ok(world)
}

fn end_world(world: &Comm) -> Attempt<()> {
    let Session { runtime, engine, .. } = world.session;
    engine.flush();
    world.raw.converge()?;
    // A call that has failed here may have left others' messages, and the program knows of that already.
    if let Some((name, disagreement)) = engine.find_leftover().filter(|_| runtime.last_error.lock().is_none()) {
        return Err(format!("{}{disagreement}", name.map_or(String::new(), |name| format!("on {name}, "))).into());
    }
    Ok(runtime.process.end_world(runtime).map(drop)?)
}

/// A way into the job for a library, or for a `main` that can't be a closure. Opening and closing one involves no other
/// rank, and there may be any number. It closes when it and everything made from it have been dropped.
///
/// ```
/// # tutti_mpi::test(2, |_| {
/// let everyone = tutti_mpi::Session::open()?.group("mpi://WORLD")?.comm("org.example.solver")?;
/// everyone.barrier()?;
/// # Ok(()) });
/// ```
#[derive(Clone)]
pub struct Session {
    pub(crate) runtime: &'static Runtime,
    pub(crate) engine: &'static Engine,
    /// Absent in the world model.
    _open: Option<Arc<Open>>,
}

struct Open(&'static Runtime);

impl Drop for Open {
    fn drop(&mut self) {
        let Self(runtime) = *self;
        runtime.enter("the drop of a session", || {
            runtime.process.engine().inspect(|engine| engine.flush());
            runtime.process.count_session(runtime, -1).expect("the engine has started");
        });
    }
}

impl Session {
    /// The names that [`Self::group`] takes.
    pub const PROCESS_SETS: &[&str] = &PROCESS_SETS;

    /// `MPI_Session_init`. In a [`test`](crate::test), call it on the rank's own thread.
    #[track_caller]
    pub fn open() -> Result<Self> {
        let runtime = Runtime::current();
        let engine = runtime.call("Session::open", || Ok(runtime.process.count_session(runtime, 1)?))?;
        Ok(Self { runtime, engine, _open: Some(Arc::new(Open(runtime))) })
    }

    /// The processes of the set with that `name`.
    #[track_caller]
    pub fn group(&self, name: &str) -> Result<Group> {
        self.runtime.call("Session::group", || {
            let unknown = || Problem::invalid("name", name, PROCESS_SETS.join(" or "));
            Ok(Group { raw: self.engine.process_set(name.as_bytes()).ok_or_else(unknown)?, session: self.clone() })
        })
    }

    pub(crate) fn adopt(&self, comm: tutti_engine::Comm) -> Comm {
        let raw = Arc::new(comm);
        self.runtime.register(&raw);
        Comm { raw, is_in_collective: Arc::default(), session: self.clone() }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
