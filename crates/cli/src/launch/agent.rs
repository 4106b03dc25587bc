//! Starts a daemon on another host, through ssh or `srun`. Its standard input and output are the link to it.
//!
//! The command line has only the host and the daemon's path. All that the user gave travels as data, past no shell.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use tutti_job::Installation;
use tutti_job::settings::{Setting, Settings};

use super::link::Link;
use super::messages::{Branch, Message};
use super::neighbor::Neighbor;
use super::os;

/// A daemon's first words. Whatever comes before them is from the user's shell, and is passed on.
pub const GREETING: &str = concat!("\0Tutti ", env!("CARGO_PKG_VERSION"), " daemon\n");
/// With no terminal to ask on, ssh must fail instead of waiting for a password.
const SSH_OPTIONS: &str = "-x -T -o BatchMode=yes -o ConnectTimeout=10";
const SRUN: &str = "srun --nodes=1 --ntasks=1 --ntasks-per-node=1 --overlap --whole --mpi=none --quiet";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Agent {
    /// A command that takes a host, then a line for its shell.
    Shell(String),
    Srun,
}

/// What the options say of how to reach other hosts.
#[derive(Debug, Default)]
pub struct Access {
    /// The ways to use, or after `^` not to, as Open MPI or Hydra names them.
    pub method: Option<String>,
    pub command: Option<String>,
    pub arguments: String,
    pub is_flat: bool,
}

impl Access {
    pub fn agent(&self, settings: &Settings, is_in_allocation: bool, is_needed: bool) -> Result<Agent> {
        let (own, method) = (settings.show(Setting::Ssh), self.method.as_deref().unwrap_or("^"));
        if !own.is_empty() {
            return Ok(Agent::Shell(own));
        }
        let allows =
            |names: &[&str]| method.split([',', '^']).any(|way| names.contains(&way)) != method.starts_with('^');
        if is_in_allocation && allows(&["slurm"]) {
            return Ok(Agent::Srun);
        }
        ensure!(
            allows(&["ssh", "rsh"]) || !is_needed,
            "the launcher is {method:?}, but other hosts are reached by ssh, or in an allocation by slurm"
        );
        // Open MPI takes alternatives, and ssh takes the first value that it is given for an option.
        let command =
            self.command.iter().flat_map(|list| list.split(':')).map(str::trim).find(|first| !first.is_empty());
        let (command, options) =
            command.filter(|&command| command != "ssh").map_or(("ssh", SSH_OPTIONS), |command| (command, ""));
        Ok(Agent::Shell([command, &self.arguments, options].join(" ")))
    }
}

impl Agent {
    /// The variable that has the launchers of spawned jobs do alike, unless they would anyway.
    pub fn for_offspring(&self) -> Option<(OsString, OsString)> {
        let is_usual =
            self.words().skip(1).eq(SSH_OPTIONS.split(' ')) && std::env::var_os("SLURM_JOB_NODELIST").is_none();
        match self {
            Self::Shell(command) if !is_usual => Some((Setting::Ssh.declaration().variable.into(), command.into())),
            _ => None,
        }
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        if let Self::Shell(command) = self { command } else { SRUN }.split_whitespace()
    }

    fn name(&self) -> &str {
        self.words().next().unwrap_or_default()
    }

    fn command(&self, host: &str) -> Result<Command> {
        let (daemon, mut command) = (Installation::of_this_program()?.program("tutti"), Command::new(self.name()));
        command.args(self.words().skip(1));
        match self {
            Self::Shell(_) => {
                let path = daemon.to_str().context("Tutti's path is not UTF-8")?.replace('\'', r"'\''");
                command.args([host, &format!("exec '{path}' daemon")])
            }
            Self::Srun => command
                .arg(format!("--nodelist={host}"))
                .arg("--export=ALL")
                .arg(daemon)
                .arg("daemon")
                .env_remove("SLURM_CPU_BIND"),
        };
        Ok(command)
    }
}

/// The daemon at the top of a branch.
pub struct Child {
    pub neighbor: Neighbor,
    pub branch: Branch,
    /// The agent's, until it has been reaped.
    pub process: Option<Pid>,
    has_greeted: bool,
}

impl Child {
    pub fn start(branch: Branch) -> Result<Self> {
        let (host, agent) = (&branch.hosts[0].1, &branch.agent);
        let started = os::detach(agent.command(host)?.stdin(Stdio::piped()).stdout(Stdio::piped())).spawn();
        let mut started = started.with_context(|| format!("can't run {} to reach {host}", agent.name()))?;
        let (input, output) = started.stdout.take().zip(started.stdin.take()).expect("both are piped");
        let mut link = Link::new(input.into(), Some(output.into()))?;
        link.send(&Message::Grow(branch.clone()));
        Ok(Self { neighbor: Neighbor::new(link), branch, process: Some(Pid::from_child(&started)), has_greeted: false })
    }

    pub fn has(&self, host: usize) -> bool {
        self.branch.hosts.binary_search_by_key(&host, |entry| entry.0).is_ok()
    }

    pub fn messages(&mut self) -> io::Result<Vec<Message>> {
        while !self.has_greeted {
            let unread = &mut self.neighbor.link.unread;
            let Some(end) = unread.iter().position(|&byte| byte == b'\n') else { return Ok(Vec::new()) };
            let line: Vec<_> = unread.drain(..=end).collect();
            self.has_greeted = line.ends_with(GREETING.as_bytes());
            let _ = io::stderr().write_all(line.strip_suffix(GREETING.as_bytes()).unwrap_or(&line));
        }
        self.neighbor.messages()
    }

    /// What to tell the user, now that it has `gone`.
    pub fn obituary(&self, gone: &str) -> String {
        let (host, agent) = (&self.branch.hosts[0].1, self.branch.agent.name());
        if self.has_greeted {
            return format!("the host {host} {gone}: it is down or cut off, or Tutti's daemon there was killed");
        }
        format!(
            "can't start on the host {host}: {agent} {gone}; check that {agent} reaches it with no password, and that \
             it has this version of Tutti at the same path"
        )
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.process.inspect(|&process| _ = kill_process(process, Signal::TERM));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allocation_means_srun_unless_that_is_ruled_out() {
        let command = |method: Option<&str>, is_in_allocation| {
            let access = Access { method: method.map(Into::into), arguments: "-p 22".into(), ..Access::default() };
            let agent = access.agent(&Settings::default(), is_in_allocation, true);
            agent.map_or("refused".into(), |agent| agent.words().take(2).collect::<Vec<_>>().join(" "))
        };
        for (method, inside, outside) in [
            (None, "srun --nodes=1", "ssh -p"),
            (Some("rsh"), "ssh -p", "ssh -p"),
            (Some("^tm,slurm"), "ssh -p", "ssh -p"),
            (Some("slurm"), "srun --nodes=1", "refused"),
            (Some("isolated"), "refused", "refused"),
        ] {
            assert_eq!([true, false].map(|is_inside| command(method, is_inside)), [inside, outside], "{method:?}");
        }
    }
}
