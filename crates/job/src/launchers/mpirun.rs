//! Our own launcher. The roster says all else, so a rank connects to it only to exchange cards.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, OnceLock};

use super::{Deliver, Launcher};
use crate::Installation;
use crate::system::spawn_helper;
use crate::wire::{self, CardMessage};

#[derive(Debug)]
pub(crate) struct Mpirun {
    pub process: u32,
    pub job: u64,
    pub host: usize,
    pub rank: u32,
    pub stream: OnceLock<Mutex<UnixStream>>,
}

impl Mpirun {
    fn say(&self, message: CardMessage) -> io::Result<()> {
        let mut bytes = Vec::new();
        wire::encode(&message, &mut bytes);
        self.stream.wait().lock().expect("writing doesn't panic").write_all(&bytes)
    }
}

impl Launcher for Mpirun {
    fn publish(&self, card: &[u8], deliver: Deliver) -> io::Result<()> {
        let stream = wire::of_this_user(UnixStream::connect_addr(&wire::local_address(self.job, self.host)?)?)?;
        let answers = stream.try_clone()?;
        self.stream.get_or_init(|| stream.into());
        self.say(CardMessage::Card(self.rank, card.into()))?;
        // If the launcher goes, so does this process.
        spawn_helper("tutti-cards", move || drop(listen(answers, &deliver)))
    }

    fn look_up(&self, rank: u32) -> io::Result<()> {
        self.say(CardMessage::Wanted(rank))
    }

    fn installation(&self) -> Option<Installation> {
        std::fs::read_link(format!("/proc/{}/exe", self.process)).map(Installation::around).ok()
    }

    fn adopts_offspring(&self) -> bool {
        true
    }

    fn keeps_vigil(&self) -> bool {
        true
    }

    fn holds_memory(&self) -> bool {
        true
    }
}

fn listen(mut answers: UnixStream, deliver: &Deliver) -> io::Result<()> {
    let (mut unread, mut chunk) = (Vec::new(), [0; 4096]);
    while let len @ 1.. = answers.read(&mut chunk)? {
        unread.extend(&chunk[..len]);
        let mut rest = &unread[..];
        while let Some(CardMessage::Card(rank, card)) = wire::decode(&mut rest)? {
            deliver(rank, Ok(card));
        }
        unread.drain(..unread.len() - rest.len());
    }
    Ok(())
}
