//! PMI-1, which Hydra and `srun --mpi=pmi2` speak: lines of `key=value` words on an inherited socket.
//!
//! A card can be read only after a barrier. A helper thread waits for that, so a process doesn't until it needs a card.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use rustix::net::sockopt::{Timeout, set_socket_timeout};

use super::{Deliver, Introduction, Launcher};
use crate::HostMap;
use crate::socket::send_all;
use crate::system::spawn_helper;

/// Twice the longest key and value together.
const LONGEST_LINE: u64 = 4096;
/// For the first answer, and the last. The others may wait for ranks that are slow to start.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug)]
struct Pmi {
    socket: File,
    answers: Mutex<BufReader<File>>,
    space: String,
    rank: usize,
    wanted: OnceLock<Sender<u32>>,
}

struct Answer(String);

impl Answer {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    fn need(&self, key: &str) -> io::Result<&str> {
        self.get(key).ok_or_else(|| self.unexpected())
    }

    fn unexpected(&self) -> io::Error {
        io::Error::other(format!("it answered {:?}", self.0.trim_end()))
    }
}

pub(crate) fn introduce(socket: File, rank: usize, size: usize) -> io::Result<Introduction> {
    let answers = Mutex::new(BufReader::new(socket.try_clone()?));
    let mut pmi = Pmi { socket, answers, space: String::new(), rank, wanted: OnceLock::new() };
    set_socket_timeout(&pmi.socket, Timeout::Recv, Some(PATIENCE))?;
    pmi.ask("init pmi_version=1 pmi_subversion=1", "response_to_init")?;
    set_socket_timeout(&pmi.socket, Timeout::Recv, None)?;
    pmi.space = pmi.ask("get_my_kvsname", "my_kvsname")?.need("kvsname")?.into();
    let app_number = pmi.ask("get_appnum", "appnum")?.need("appnum")?.parse().ok();
    let mapping = pmi.get("PMI_process_mapping")?;
    let hosts = HostMap::from_pmi(mapping.need("value")?, size).ok_or_else(|| mapping.unexpected())?;
    let job_name = pmi.space.clone().into();
    Ok(Introduction { job_name, rank, hosts, app_number, launcher: Box::leak(Box::new(Client(Box::leak(pmi.into())))) })
}

impl Pmi {
    fn say(&self, command: &str) -> io::Result<()> {
        send_all(&self.socket, format!("cmd={command}\n").as_bytes())
    }

    fn ask(&self, command: &str, expected: &str) -> io::Result<Answer> {
        let mut answers = self.answers.lock().expect("asking doesn't panic");
        self.say(command)?;
        hear(&mut answers, expected)
    }

    fn get(&self, key: &str) -> io::Result<Answer> {
        self.ask(&format!("get kvsname={} key={key}", self.space), "get_result")
    }

    fn card_of(&self, rank: u32) -> io::Result<Vec<u8>> {
        hex::decode(self.get(&format!("tutti-{rank}"))?.need("value")?).map_err(io::Error::other)
    }

    fn serve(&self, wanted: Receiver<u32>, deliver: Deliver) {
        let barrier = hear(&mut self.answers.lock().expect("asking doesn't panic"), "barrier_out");
        for rank in wanted {
            let passed = barrier.as_ref().map_err(|error| io::Error::other(error.to_string()));
            deliver(rank, passed.and_then(|_| self.card_of(rank)));
        }
    }
}

/// Launchers leave out `rc` where it is 0.
fn hear(answers: &mut BufReader<File>, expected: &str) -> io::Result<Answer> {
    let mut answer = Answer(String::new());
    answers.take(LONGEST_LINE).read_line(&mut answer.0)?;
    if answer.get("cmd") != Some(expected) || answer.get("rc").is_some_and(|code| code != "0") {
        return Err(answer.unexpected());
    }
    Ok(answer)
}

#[derive(Debug)]
struct Client(&'static Pmi);

impl Launcher for Client {
    fn publish(&self, card: &[u8], deliver: Deliver) -> io::Result<()> {
        let (pmi, (sender, wanted)) = (self.0, channel());
        pmi.ask(
            &format!("put kvsname={} key=tutti-{} value={}", pmi.space, pmi.rank, hex::encode(card)),
            "put_result",
        )?;
        pmi.say("barrier_in")?;
        pmi.wanted.get_or_init(|| sender);
        spawn_helper("tutti-cards", move || pmi.serve(wanted, deliver))
    }

    fn look_up(&self, rank: u32) -> io::Result<()> {
        self.0.wanted.wait().send(rank).map_err(io::Error::other)
    }

    fn abort(&self, status: u8) {
        super::await_reading_of_output();
        let _ = self.0.say(&format!("abort exitcode={status}"));
    }

    /// The helper may still be waiting for the barrier, if some rank never uses MPI.
    fn leave(&self) {
        let answers = self.0.answers.try_lock();
        let _ = set_socket_timeout(&self.0.socket, Timeout::Recv, Some(PATIENCE));
        if let (Ok(()), Ok(mut answers)) = (self.0.say("finalize"), answers) {
            let _ = hear(&mut answers, "finalize_ack");
        }
    }
}
