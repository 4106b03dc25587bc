//! `tutti daemon`: `mpirun`'s stand-in on another host. When it loses its parent, it ends, and its ranks with it.

use std::io::{self, Write};
use std::os::fd::AsFd;

use anyhow::{Context, Result, bail};
use rustix::event::poll;

use super::agent::GREETING;
use super::link::Link;
use super::messages::{Branch, Launch, Message, Order, Report};
use super::neighbor::Neighbor;
use super::node::{Event, Node};
use super::placement::Machine;
use super::stdio::Input;
use super::{os, status_for};

/// These describe a host or a login, so each host keeps its own. A `*` stands for any ending.
const HOSTS_OWN: [&str; 10] = [
    "HOSTNAME",
    "SSH_*",
    "XDG_RUNTIME_DIR",
    "SLURMD_NODENAME",
    "SLURM_NODEID",
    "SLURM_CPUS_ON_NODE",
    "SLURM_TOPOLOGY_ADDR",
    "SLURM_GPUS_ON_NODE",
    "SLURM_STEP_GPUS",
    "*_VISIBLE_DEVICES",
];

pub fn run() -> Result<u8> {
    io::stdout().write_all(GREETING.as_bytes())?;
    let mut link =
        Link::new(io::stdin().as_fd().try_clone_to_owned()?, Some(io::stdout().as_fd().try_clone_to_owned()?))?;
    let mut branch = await_branch(&mut link)?;
    let (host, name) = branch.hosts.remove(0);
    let machine = Machine::survey(&branch.placement).with_context(|| format!("on {name}"))?;
    link.send(&Message::Report(Report::Ready { host, capacity: branch.placement.capacity(&machine) }));
    let mut node =
        Node::grow(Some(host), machine, branch, Some(Neighbor::new(link))).with_context(|| format!("on {name}"))?;
    if let Err(error) = serve(&mut node) {
        let (hosts, status, message) = (node.hosts(), status_for(&error), format!("on the host {name}: {error:#}"));
        parent(&mut node).link.send(&Message::Report(Report::Lost { hosts, status, message }));
    }
    Ok(0)
}

/// Leaves whatever follows it in the link.
fn await_branch(link: &mut Link) -> Result<Branch> {
    loop {
        poll(&mut link.interests().collect::<Vec<_>>(), None)?;
        let is_there = link.exchange();
        match link.message()? {
            Some(Message::Grow(branch)) => return Ok(branch),
            None if is_there => {}
            _ => bail!("only mpirun starts a daemon"),
        }
    }
}

fn parent(node: &mut Node) -> &mut Neighbor {
    node.parent.as_mut().expect("a daemon has a parent")
}

fn serve(node: &mut Node) -> Result<()> {
    let mut is_finishing = false;
    loop {
        if is_finishing && !node.has_children() {
            node.output.iter_mut().for_each(|output| output.expect_end());
            if parent(node).is_drained() {
                return Ok(());
            }
        }
        match node.next(None)? {
            Some(Event::Order(Order::Launch(order))) => launch(node, order)?,
            Some(Event::Order(order)) => {
                is_finishing |= matches!(order, Order::Finish(_));
                node.obey(order);
            }
            Some(Event::Report(report)) => parent(node).link.send(&Message::Report(report)),
            Some(Event::Signal(signal)) => node.signal_own_ranks(signal),
            Some(Event::Orphaned) => return Ok(()),
            Some(Event::Inquiry(_)) | None => {}
        }
    }
}

fn launch(node: &mut Node, launch: Box<Launch>) -> Result<()> {
    let is_hosts_own = |name: &std::ffi::OsStr| {
        let (name, has_own) = (name.to_string_lossy(), std::env::var_os(name).is_some());
        has_own
            && HOSTS_OWN.iter().any(|pattern| {
                pattern
                    .split_once('*')
                    .map_or(*pattern == name, |(start, end)| name.starts_with(start) && name.ends_with(end))
            })
    };
    os::adopt_variables(launch.environment.iter().filter(|variable| !is_hosts_own(&variable.0)).cloned().collect());
    let is_needed =
        launch.apps.iter().any(|app| app.directory.as_ref().is_none_or(|directory| directory.is_relative()));
    if let Some(directory) = &launch.directory
        && let Err(error) = std::env::set_current_dir(directory)
        && is_needed
    {
        bail!(
            "can't enter mpirun's directory, {}: {error}; give one that all hosts have with -wdir",
            directory.display()
        );
    }
    let (input, [(output, output_end), (errors, errors_end)]) =
        (parent(node).receive_stream(0)?, [io::pipe()?, io::pipe()?]);
    parent(node).send_stream(1, output.into());
    parent(node).send_stream(2, errors.into());
    node.launch(launch, Input::Pipe(input), [output_end.into(), errors_end.into()])
}
