//! Spawned jobs. Each has a launcher of its own, which a rank has started. The launcher of that rank is its elder: it
//! waits for the job, passes on the user's signals, and takes it along if it is killed.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags};
use rustix::net::sockopt::socket_peercred;
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{sched_getaffinity, sched_setaffinity};
use serde::{Deserialize, Serialize};
use tutti_job::spawn::{News, PARENT_VARIABLE, Request};
use tutti_job::wire::{self, Line};

use super::hosts::{Hosts, Slots};
use super::link::Link;
use super::messages::Launch;
use super::options::Plan;

/// The hosts that a job was given, each with the ranks that it has there.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pool(pub Vec<(String, Slots, usize)>);

impl Pool {
    pub fn hosts(&self) -> Hosts {
        Hosts(self.0.iter().map(|(name, slots, _)| (name.clone(), *slots)).collect())
    }

    pub fn taken_on(&self, host: &str) -> usize {
        self.0.iter().find(|entry| entry.0 == host).map_or(0, |entry| entry.2)
    }
}

/// The part of a job whose local socket the launchers spawned on `host` call.
fn socket(host: usize) -> String {
    format!("{host}-offspring")
}

/// The elder's side.
#[derive(Default)]
pub struct Offspring {
    listener: Option<UnixListener>,
    pool: Pool,
    /// A launcher's link stays open for as long as it lives.
    launchers: Vec<(Pid, Link)>,
}

impl Offspring {
    pub fn listen(&mut self, launch: &Launch, host: usize) -> io::Result<()> {
        (self.pool, self.listener) = (launch.pool.clone(), Some(wire::listen(launch.id, socket(host))?));
        Ok(())
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let newcomers = self.listener.iter().map(|listener| PollFd::new(listener, PollFlags::IN));
        newcomers.chain(self.launchers.iter().flat_map(|(_, link)| link.interests()))
    }

    /// Returns by how many they have grown.
    pub fn attend(&mut self) -> io::Result<isize> {
        let before = self.launchers.len() as isize;
        if let Some(Ok(stream)) = self.listener.as_ref().map(|listener| wire::of_this_user(listener.accept()?.0)) {
            let (process, mut link) = (socket_peercred(&stream)?.pid, Link::new(stream.into(), None)?);
            link.send(&self.pool);
            self.launchers.push((process, link));
        }
        self.launchers.retain_mut(|(_, link)| link.exchange());
        Ok(self.launchers.len() as isize - before)
    }

    pub fn signal(&self, signal: Signal) {
        self.launchers.iter().for_each(|(process, _)| _ = kill_process(*process, signal));
    }
}

/// The spawned job's side.
pub struct Spawner {
    line: Line,
    /// Closes when the elder has gone.
    pub elder: Option<UnixStream>,
    pub pool: Pool,
}

impl Spawner {
    /// Tells the spawning process why there is no job. Says whether it was still listening.
    pub fn tell(&self, problem: String) -> bool {
        self.line.say(&News::Failed(problem)).is_ok()
    }

    pub fn new() -> io::Result<Self> {
        Ok(Self {
            line: Line::new(io::stdin().as_fd().try_clone_to_owned()?.into()),
            elder: None,
            pool: Pool::default(),
        })
    }

    pub fn plan(&mut self) -> Result<Plan> {
        let Request { apps, elder } = self.line.hear().context("only MPI_Comm_spawn runs `tutti spawn`")?;
        // A sandbox may hide the elder's socket, and the job is right without it.
        if let Some(Ok(stream)) = elder.map(|(job, host)| wire::call(job, socket(host))) {
            // This process has the spawning rank's binding, but the new job may use all that the old one could.
            let _ =
                sched_getaffinity(Some(socket_peercred(&stream)?.pid)).and_then(|all| sched_setaffinity(None, &all));
            let mut line = Line::new(stream);
            (self.pool, self.elder) = (line.hear()?, Some(line.into_stream()));
        }
        let mut plan = Plan::default();
        plan.placement.bind_to("none")?;
        for (app, whereabouts) in apps {
            let (mut listed, mut filed) = (Hosts::default(), Hosts::default());
            whereabouts
                .list
                .iter()
                .try_for_each(|list| listed.add_list(list).with_context(|| format!("the hint host is {list:?}")))?;
            whereabouts.file.iter().try_for_each(|file| filed.add_file(file))?;
            plan.apps.push(app);
            plan.hosts.push((listed, filed));
        }
        Ok(plan)
    }

    /// Has the spawning process open a port, and passes that on to the ranks.
    pub fn introduce(&mut self, launch: &mut Launch, has_other_hosts: bool) -> io::Result<()> {
        self.line.say(&News::Placed { has_other_hosts })?;
        launch
            .variables
            .push((PARENT_VARIABLE.into(), format!("{}:{}", launch.id, self.line.hear::<String>()?).into()));
        Ok(())
    }
}
