//! Jobs that start other jobs.

use std::process::Command;

use tutti_engine::dynamic::Cause;
use tutti_job::MAX_RANKS;
use tutti_job::spawn::App;

use crate::comm::checked_rank;
use crate::runtime::Runtime;
use crate::{Comm, Result};

/// The intercommunicator to the job that spawned this one, if any did. There is none outside [`run`](crate::run).
pub fn parent() -> Option<Comm> {
    Runtime::current().parent.lock().clone()
}

fn describe(command: &Command, ranks: usize) -> tutti_engine::Result<App> {
    if !(1..=MAX_RANKS).contains(&ranks) {
        return Err(Cause::Spawn.error(format_args!("ranks is {ranks}, but must be from 1 to {MAX_RANKS}")));
    }
    let variables = command.get_envs().map(|(name, value)| {
        let removal = || Cause::Spawn.error(format_args!("the command removes {name:?}, but can only set variables"));
        Ok((name.into(), value.ok_or_else(removal)?.into()))
    });
    Ok(App {
        ranks: Some(ranks),
        directory: command.get_current_dir().map(Into::into),
        words: [command.get_program()].into_iter().chain(command.get_args()).map(Into::into).collect(),
        variables: variables.collect::<tutti_engine::Result<_>>()?,
        ..App::default()
    })
}

impl Comm {
    /// Starts a job of `ranks` processes, in any language, and returns an intercommunicator to it. They find that with
    /// [`parent`]. Only the `root`'s `ranks` and `command` count, and of that the program, arguments, variables and directory.
    ///
    /// It needs Tutti's commands: those of the job's `mpirun`, or else `tutti` on the path.
    ///
    /// ```no_run
    /// # use tutti_mpi::Root;
    /// tutti_mpi::run(|world| {
    ///     let workers = world.spawn(std::process::Command::new("./worker").arg("--fast"), 4, 0)?;
    ///     workers.broadcast(&mut [1e-9], if world.rank() == 0 { Root::ThisRank } else { Root::ThisSide })?;
    ///     Ok(workers.disconnect()?)
    /// });
    /// ```
    #[track_caller]
    pub fn spawn(&self, command: &Command, ranks: usize, root: usize) -> Result<Self> {
        self.derive("Comm::spawn", || {
            self.raw.require_intra()?;
            let root = checked_rank(self.raw.group(), "root", root)?;
            // C's ranks first learn from the root which processes they get error codes for.
            self.raw.share_bytes(&vec![1; ranks.min(MAX_RANKS)], root)?;
            Ok(self.raw.spawn(root, || Ok(vec![(describe(command, ranks)?, Default::default())]))?)
        })
    }

    /// Waits for all ranks on both sides, after which either job may fail without ending the other.
    #[track_caller]
    pub fn disconnect(self) -> Result<()> {
        self.collective("Comm::disconnect", || Ok(self.raw.disconnect()?))
    }
}
