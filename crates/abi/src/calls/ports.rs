//! Ports, and the names that stand for them (MPI 5.0, sections 11.9 and 11.10).

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tutti_engine::dynamic::{Cause, Port};
use tutti_job::Names;
use tutti_job::settings::Setting;

use super::communicators::{give_comm, give_derived};
use super::prelude::*;

static PORTS: Mutex<BTreeMap<Vec<u8>, Arc<Port>>> = Mutex::new(BTreeMap::new());
/// The services and ports that this process has published, which end with it.
static PUBLISHED: Mutex<Vec<(Vec<u8>, Vec<u8>)>> = Mutex::new(Vec::new());

fn not_open(name: &[u8]) -> tutti_engine::Error {
    Cause::Port.error(format_args!("port_name is {}, which is not a port that this process has open", quoted(name)))
}

pub fn open_port(_: Hints, name: TextOut) -> Result<()> {
    let port = process::engine()?
        .open_port()
        .map_err(|error| Error::new(c::ERR_PORT, format_args!("can't open a port: {error}")))?;
    name.set(&port.name, c::MAX_PORT_NAME);
    PORTS.lock().insert(port.name.clone().into(), port.into());
    Ok(())
}

pub fn close_port(name: &[u8]) -> Result<()> {
    Ok(PORTS.lock().remove(name.trim_ascii()).ok_or_else(|| not_open(name)).map(|port| port.close())?)
}

/// The root's port and its hint `timeout`, which is in seconds.
fn roots_arguments(name: Address, hints: Named<Handle>) -> tutti_engine::Result<(Vec<u8>, Option<Duration>)> {
    let read = || {
        let seconds = Info::hint(check::hints(hints)?, "timeout").and_then(|text| text.parse().ok());
        Ok((name.string()?, seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())))
    };
    read().map_err(|error: Error| Cause::Port.error(error.0.text))
}

pub fn comm_accept(name: Address, hints: Named<Handle>, root: i64, comm: &Comm, out: Out) -> Result<()> {
    out.set(c::COMM_NULL);
    let port = || {
        let (name, patience) = roots_arguments(name, hints)?;
        Ok((PORTS.lock().get(name.trim_ascii()).cloned().ok_or_else(|| not_open(&name))?, patience))
    };
    give_derived(comm, Some(comm.accept(check::local_root(root, comm)?, port)?), None, out)
}

pub fn comm_connect(name: Address, hints: Named<Handle>, root: i64, comm: &Comm, out: Out) -> Result<()> {
    out.set(c::COMM_NULL);
    let usual = comm.engine().settings().time_limit(Setting::ConnectTimeout);
    let port = || roots_arguments(name, hints).map(|(name, patience)| (name, patience.or(usual)));
    give_derived(comm, Some(comm.connect(check::local_root(root, comm)?, port)?), None, out)
}

pub fn comm_join(socket: i64, out: Out) -> Result<()> {
    out.set(c::COMM_NULL);
    let copy = crate::boundary::duplicate(socket as i32)
        .map_err(|_| Error::invalid(c::ERR_ARG, "fd", socket, "a connected socket"))?;
    let errhandler = CommObject::find(c::COMM_SELF).map_or_else(Errhandler::fatal, |alone| alone.scope().errhandler());
    give_comm(Some(CommObject::new(tutti_engine::Comm::join(process::engine()?, copy)?, errhandler, None)), None, out)
}

fn with_names<T>(class: i64, work: impl FnOnce(Names) -> io::Result<T>) -> Result<T> {
    Names::open(process::settings()?).and_then(work).map_err(|error| Error::new(class, error))
}

pub fn publish_name(service: &[u8], _: Hints, port: &[u8]) -> Result<()> {
    if port.len() >= c::MAX_PORT_NAME as usize {
        return Err(Error::invalid(c::ERR_PORT, "the length of port_name", port.len(), "below MPI_MAX_PORT_NAME"));
    }
    with_names(c::ERR_SERVICE, |names| names.publish(service, port))?;
    PUBLISHED.lock().push((service.into(), port.into()));
    Ok(())
}

pub fn unpublish_name(service: &[u8], _: Hints, port: &[u8]) -> Result<()> {
    PUBLISHED.lock().retain(|published| (&*published.0, &*published.1) != (service, port));
    if with_names(c::ERR_SERVICE, |names| names.unpublish(service, port))? {
        return Ok(());
    }
    Err(Error::invalid(c::ERR_SERVICE, "service_name", quoted(service), "published with that port"))
}

pub fn lookup_name(service: &[u8], _: Hints, port: TextOut) -> Result<()> {
    let unknown = || {
        Error::invalid(
            c::ERR_NAME,
            "service_name",
            quoted(service),
            "published, on a host that shares this one's home directory",
        )
    };
    port.set(with_names(c::ERR_NAME, |names| names.look_up(service))?.ok_or_else(unknown)?, c::MAX_PORT_NAME);
    Ok(())
}

/// For a process that has finished with MPI.
pub fn close_ports() {
    for (service, port) in std::mem::take(&mut *PUBLISHED.lock()) {
        // Another job may have taken the name over.
        let _ = with_names(c::ERR_SERVICE, |names| names.unpublish(&service, &port));
    }
    PORTS.lock().clear();
}
