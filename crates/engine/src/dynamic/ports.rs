//! The leaders that talk on a socket.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use tutti_job::spawn::{App, Whereabouts};
use tutti_job::system::without_signals;
use tutti_transport::{Port, Stream};

use super::Cause;
use super::bridge::Talk;
use crate::{Comm, Engine, Result};

impl Engine {
    /// Runs `work`, which blocks, on another thread, and makes progress meanwhile.
    fn offload<T: Send + Sync>(&'static self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        let (outcome, _errand) = (OnceLock::new(), self.errand());
        std::thread::scope(|scope| {
            let run = || {
                outcome.get_or_init(work);
                self.wake_other_threads();
            };
            without_signals(|| std::thread::Builder::new().spawn_scoped(scope, run))?;
            self.wait(|_| outcome.get().map(drop));
            io::Result::Ok(())
        })?;
        outcome.into_inner().expect("the thread has set it")
    }

    fn talk_on(&'static self, stream: Stream, first: bool, cause: Cause) -> Talk<'static> {
        let failed = move |error| cause.error(format_args!("the talk with the other side has failed: {error}"));
        Box::new(move |own| self.offload(|| stream.swap(own, first)).map_err(failed))
    }

    pub fn open_port(&self) -> io::Result<Port> {
        Port::open(self.doorbell(), Some(self.settings()))
    }
}

/// What is given for the root is used there only. If that is an error, all members get it.
impl Comm {
    pub fn accept(
        &self,
        root: usize,
        port: impl FnOnce() -> Result<(std::sync::Arc<Port>, Option<Duration>)>,
    ) -> Result<Self> {
        self.bridge(root, || {
            let ((port, patience), start, _errand) = (port()?, Instant::now(), self.engine.errand());
            let outcome = |_: &mut _| match port.try_accept() {
                Some(caller) => Some(Ok(caller)),
                None if port.is_closed() => Some(Err(Cause::Port.error("another thread has closed the port"))),
                None => patience.filter(|&patience| start.elapsed() > patience).map(|patience| {
                    Err(Cause::Port.error(format_args!("nobody has called the port in {} s", patience.as_secs_f64())))
                }),
            };
            Ok(self.engine.talk_on(self.engine.wait(outcome)?, false, Cause::Port))
        })
    }

    pub fn connect(&self, root: usize, port: impl FnOnce() -> Result<(Vec<u8>, Option<Duration>)>) -> Result<Self> {
        self.bridge(root, || {
            let (name, patience) = port()?;
            let stream = self.engine.offload(|| Stream::call(&name, patience)).map_err(|error| {
                let name = String::from_utf8_lossy(&name);
                Cause::Port.error(format_args!(
                    "can't connect to {name:?}: {error}; check that the port is open, and that its owner accepts"
                ))
            })?;
            Ok(self.engine.talk_on(stream, true, Cause::Port))
        })
    }

    /// The world of a spawned job calls this first.
    pub fn meet_parent(&self) -> Result<Option<Self>> {
        self.engine.job().parent_port().map(|port| self.connect(0, || Ok((port.into(), None)))).transpose()
    }

    /// `MPI_Comm_join`. Nothing is left unread on the socket.
    pub fn join(engine: &'static Engine, socket: OwnedFd) -> Result<Self> {
        Self::alone(engine).bridge(0, || Ok(engine.talk_on(socket.into(), true, Cause::Other)))
    }

    /// The new job calls a port that nobody else knows of.
    pub fn spawn(&self, root: usize, apps: impl FnOnce() -> Result<Vec<(App, Whereabouts)>>) -> Result<Self> {
        let (engine, failed) = (self.engine, |problem: &dyn std::fmt::Display| {
            Cause::Spawn.error(format_args!("can't start the new job: {problem}"))
        });
        self.bridge(root, || {
            let (apps, port, _errand) = (apps()?, OnceLock::new(), engine.errand());
            let open_port = |has_other_hosts: bool| {
                let opened = Port::open(engine.doorbell(), has_other_hosts.then(|| engine.settings()))?;
                Ok(port.get_or_init(|| opened).name.clone())
            };
            let unborn = engine.offload(|| engine.job().spawn(apps, open_port, || engine.wake_other_threads()));
            let (unborn, port) = (unborn.map_err(|error| failed(&error))?, port.wait());
            let caller = engine.wait(|_| port.try_accept().map(Ok).or_else(|| Some(Err(failed(unborn.obituary()?)))));
            Ok(engine.talk_on(caller?, false, Cause::Spawn))
        })
    }
}
