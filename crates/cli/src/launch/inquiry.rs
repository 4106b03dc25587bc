//! Answers the question of what a running job's ranks are doing, and asks it for `tutti ps` and `tutti status`.
//!
//! `mpirun` listens on a local socket. It writes a caller one line about the job at once, and the rest when every host
//! has answered.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tutti_job::stall::{Activity, census};
use tutti_job::wire;

use super::messages::Launch;

/// For hosts to answer, and for either end of the socket.
const PATIENCE: Duration = Duration::from_secs(2);
const SOCKET: &str = "status";
const LONGEST_COMMAND: usize = 100;

/// A job runs even if it can't be asked.
pub fn listen(job: u64) -> Option<UnixListener> {
    wire::listen(job, SOCKET).ok()
}

/// The root's side.
pub struct Inquiries {
    pub command: String,
    size: usize,
    start: Instant,
    callers: Vec<UnixStream>,
    /// The number of the latest count.
    count: u32,
    /// Absent once that has ended.
    counting_since: Option<Instant>,
    ranks: Vec<(u32, Activity)>,
}

impl Inquiries {
    pub fn new(launch: &Launch) -> Self {
        let words: Vec<_> =
            launch.apps.iter().take(1).flat_map(|app| &app.words).map(|word| word.to_string_lossy()).collect();
        let command = words.join(" ").replace(char::is_control, "?").chars().take(LONGEST_COMMAND).collect();
        let (size, start) = (launch.hosts.size(), Instant::now());
        Self { command, size, start, callers: Vec::new(), count: 0, counting_since: None, ranks: Vec::new() }
    }

    /// Gives the number of the count that the hosts must be asked for, unless one is under way.
    pub fn begin(&mut self, caller: Option<UnixStream>) -> Option<u32> {
        if let Some(mut caller) = caller.and_then(|caller| wire::of_this_user(caller).ok()) {
            let seconds = self.start.elapsed().as_secs();
            let time = format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
            let line = format!("{:>8} {:>7} {time:>9}  {}\n", std::process::id(), self.size, self.command);
            if caller.set_write_timeout(Some(PATIENCE)).and_then(|()| caller.write_all(line.as_bytes())).is_ok() {
                self.callers.push(caller);
            }
        }
        self.counting_since.is_none().then(|| {
            (self.count, self.counting_since) = (self.count.wrapping_add(1), Some(Instant::now()));
            self.count
        })
    }

    pub fn hear(&mut self, count: u32, ranks: Vec<(u32, Activity)>) {
        if count == self.count && self.counting_since.is_some() {
            self.ranks.extend(ranks);
        }
    }

    /// Once the count has ended, tells the callers, and gives what it told them.
    pub fn conclude(&mut self) -> Option<String> {
        let unheard = self.size.saturating_sub(self.ranks.len());
        self.counting_since.take_if(|start| unheard == 0 || start.elapsed() > PATIENCE)?;
        let mut text = census(std::mem::take(&mut self.ranks));
        text.extend((unheard > 0).then(|| format!("  the hosts of {unheard} more ranks have not answered\n")));
        self.callers.drain(..).for_each(|mut caller| _ = caller.write_all(text.as_bytes()));
        Some(text)
    }
}

const HEADING: &str = "     JOB   RANKS      TIME  COMMAND\n";

/// Each of the user's jobs whose `mpirun` is on this host and answers: its line, and the rest of what it will say.
fn jobs() -> Result<Vec<(String, BufReader<UnixStream>)>> {
    let sockets = fs::read("/proc/net/unix").context("can't list this host's sockets")?;
    let call = |name: &str| {
        let stream =
            wire::of_this_user(UnixStream::connect_addr(&SocketAddr::from_abstract_name(name).ok()?).ok()?).ok()?;
        stream.set_read_timeout(Some(5 * PATIENCE)).ok()?;
        let (mut line, mut rest) = (String::new(), BufReader::new(stream));
        (rest.read_line(&mut line).ok()? > 0).then_some((line, rest))
    };
    let sockets = String::from_utf8_lossy(&sockets);
    let names = sockets.lines().filter_map(|line| Some(line.rsplit_once(" @")?.1));
    let names: std::collections::BTreeSet<_> = names.filter(|name| wire::is_local_address(name, SOCKET)).collect();
    let mut jobs: Vec<_> = names.into_iter().filter_map(call).collect();
    jobs.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(jobs)
}

pub fn list() -> Result<String> {
    Ok(jobs()?.iter().fold(HEADING.into(), |text, (line, _)| text + line))
}

/// With no `job`, there must be just one.
pub fn status(job: Option<&str>) -> Result<String> {
    let mut jobs = jobs()?;
    jobs.retain(|(line, _)| job.is_none_or(|job| line.split_whitespace().next() == Some(job)));
    match (&mut jobs[..], job) {
        ([(line, rest)], _) => {
            let mut text = format!("{HEADING}{line}\n");
            rest.read_to_string(&mut text).context("the job's mpirun has stopped answering")?;
            Ok(text)
        }
        ([], Some(job)) => bail!("you have no job {job:?} whose mpirun is on this host; `tutti ps` lists those"),
        ([], None) => bail!("you have no job whose mpirun is on this host"),
        _ => bail!("you have several jobs; name one, as in `tutti status JOB`\n{}", list()?.trim_end()),
    }
}
