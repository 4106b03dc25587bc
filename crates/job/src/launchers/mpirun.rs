//! Our own launcher. The roster says all else, so a rank connects to it only to exchange cards.

use std::io;
use std::sync::{Mutex, OnceLock};

use super::{Deliver, Launcher};
use crate::Installation;
use crate::system::spawn_helper;
use crate::wire::{self, CardMessage, Line};

#[derive(Debug)]
pub(crate) struct Mpirun {
    pub process: u32,
    pub job: u64,
    pub host: usize,
    pub rank: u32,
    pub line: OnceLock<Mutex<Line>>,
}

impl Mpirun {
    fn say(&self, message: CardMessage) -> io::Result<()> {
        self.line.wait().lock().expect("writing doesn't panic").say(&message)
    }
}

impl Launcher for Mpirun {
    fn publish(&self, card: &[u8], deliver: Deliver) -> io::Result<()> {
        let stream = wire::call(self.job, self.host)?;
        let mut answers = Line::new(stream.try_clone()?);
        self.line.get_or_init(|| Line::new(stream).into());
        self.say(CardMessage::Card(self.rank, card.into()))?;
        // If the launcher goes, so does this process.
        spawn_helper("tutti-cards", move || {
            while let Ok(CardMessage::Card(rank, card)) = answers.hear() {
                deliver(rank, Ok(card));
            }
        })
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
