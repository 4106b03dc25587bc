//! What the options say of where ranks go. `mapping` then gives each rank its host, and `binding` its processors.

mod binding;
mod cores;
mod mapping;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tutti_job::topology::Level;

pub use self::binding::Machine;
pub use self::cores::Cores;
pub use self::mapping::{Candidate, Capacity};
use super::pick;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// Whether ranks are dealt to the hosts in turn, instead of filling each.
    by_host: bool,
    /// The hardware that ranks are dealt to within a host.
    level: Option<Level>,
    /// The ranks for each host, or for each instance of `level`.
    each: Option<usize>,
    /// Whether the hosts get that many again, until all ranks are placed.
    is_in_rounds: bool,
    cores_each: Option<usize>,
    /// Whether a hardware thread counts as a core.
    counts_threads: bool,
    /// The only ones to use on each host.
    cores: Option<Cores>,
    /// Of a host that has no count. The default is one for each core.
    default_slots: Option<DefaultSlots>,
    keeps_to_slots: bool,
    pub spares_this_host: bool,
    numbering: Option<Numbering>,
    binding: Binding,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum DefaultSlots {
    Count(usize),
    OneForEach(Level),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Numbering {
    /// A host's ranks are consecutive.
    Slot,
    /// So are those of each instance of the level.
    Fill,
    /// Consecutive ranks are on different hosts.
    Node,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Binding {
    #[default]
    Share,
    None,
    To(Level),
}

/// A kind of file that places every rank.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listing {
    Rankfile,
    Sequence,
}

#[derive(Clone, Copy)]
enum Mapping {
    Slot,
    Node,
    Level(Level),
    Listed(Listing),
}

#[derive(Clone, Copy)]
enum Modifier {
    CoresEach,
    Cores,
    Ordered,
    Span,
    Threads(bool),
    KeepToSlots(bool),
    NoLocal,
    Needless,
}

const LEVELS: [(&str, Level); 8] = [
    ("socket", Level::Package),
    ("package", Level::Package),
    ("numa", Level::NumaNode),
    ("l3cache", Level::L3Cache),
    ("l2cache", Level::Core),
    ("l1cache", Level::Core),
    ("core", Level::Core),
    ("hwthread", Level::Thread),
];

const MAPPINGS: [(&str, Mapping); 5] = [
    ("slot", Mapping::Slot),
    ("node", Mapping::Node),
    ("board", Mapping::Slot),
    ("rankfile", Mapping::Listed(Listing::Rankfile)),
    ("seq", Mapping::Listed(Listing::Sequence)),
];

const NUMBERINGS: [(&str, Numbering); 3] =
    [("slot", Numbering::Slot), ("fill", Numbering::Fill), ("node", Numbering::Node)];

const BINDINGS: [(&str, Binding); 7] = [
    ("share", Binding::Share),
    ("none", Binding::None),
    ("slot", Binding::Share),
    ("cpu-list", Binding::Share),
    ("board", Binding::None),
    ("machine", Binding::None),
    ("rr", Binding::To(Level::Thread)),
];

const MODIFIERS: [(&str, Modifier); 15] = [
    ("pe", Modifier::CoresEach),
    ("pe-list", Modifier::Cores),
    ("ordered", Modifier::Ordered),
    ("span", Modifier::Span),
    ("hwtcpus", Modifier::Threads(true)),
    ("corecpus", Modifier::Threads(false)),
    ("nooversubscribe", Modifier::KeepToSlots(true)),
    ("oversubscribe", Modifier::KeepToSlots(false)),
    ("nolocal", Modifier::NoLocal),
    ("inherit", Modifier::Needless),
    ("noinherit", Modifier::Needless),
    ("overload", Modifier::Needless),
    ("overload-allowed", Modifier::Needless),
    ("no-overload", Modifier::Needless),
    ("if-supported", Modifier::Needless),
];

/// What `word` stands for, among `others` and the levels.
fn pick_or_level<T: Copy>(what: &str, word: &str, others: &[(&str, T)], of: fn(Level) -> T) -> Result<T> {
    pick(what, word, &[others, &LEVELS.map(|(name, level)| (name, of(level)))].concat())
}

/// The words that an option takes, if it is one of these.
pub fn words_for(option: &str) -> Vec<&'static str> {
    let own = match option {
        "--map-by" => &MAPPINGS.map(|known| known.0)[..],
        "--rank-by" => &NUMBERINGS.map(|known| known.0),
        "--bind-to" => &BINDINGS.map(|known| known.0),
        _ => return Vec::new(),
    };
    [own, &LEVELS.map(|known| known.0)].concat()
}

fn positive(word: &str) -> Result<usize> {
    let count = word.parse::<u16>().ok().filter(|&number| number > 0);
    count.map(usize::from).with_context(|| format!("{word:?} is not a count"))
}

/// Each of these takes its `value` in lower case.
impl Placement {
    /// Says if a file is to place the ranks.
    pub fn map_by(&mut self, value: &str) -> Result<Option<Listing>> {
        let mut words = value.split(':').peekable();
        if words.next_if_eq(&"ppr").is_some() {
            self.each = Some(positive(words.next().unwrap_or_default())?);
            words.peek().context("it must be such as ppr:2:node")?;
        }
        let object = words.next_if(|word| !word.starts_with("pe-list=")).filter(|word| !word.is_empty());
        let mapping = pick_or_level("mapping", object.unwrap_or("slot"), &MAPPINGS, Mapping::Level)?;
        match mapping {
            Mapping::Slot | Mapping::Listed(_) => {}
            Mapping::Node => self.by_host = self.each.is_none(),
            Mapping::Level(level) => self.level = Some(level),
        }
        words.try_for_each(|word| self.qualify(self.level, word))?;
        Ok(if let Mapping::Listed(listing) = mapping { Some(listing) } else { None })
    }

    /// Takes modifiers with commas between them.
    pub fn modify(&mut self, value: &str) -> Result<()> {
        let modifiers = if value.starts_with("pe-list=") { vec![value] } else { value.split(',').collect() };
        for modifier in modifiers {
            let (name, value) = modifier.split_once('=').unwrap_or((modifier, ""));
            match pick("modifier", name, &MODIFIERS)? {
                Modifier::CoresEach => self.cores_each = Some(positive(value)?),
                Modifier::Cores => self.cores = Some(value.parse()?),
                Modifier::Ordered => self.cores_each = self.cores_each.or(Some(1)),
                Modifier::Span => (self.by_host, self.numbering) = (true, self.numbering.or(Some(Numbering::Slot))),
                Modifier::Threads(counts) => self.counts_threads = counts,
                Modifier::KeepToSlots(keeps) => self.keeps_to_slots = keeps,
                Modifier::NoLocal => self.spares_this_host = true,
                Modifier::Needless => {}
            }
        }
        Ok(())
    }

    pub fn deal_in_rounds(&mut self, value: &str) -> Result<()> {
        (self.each, self.is_in_rounds) = (Some(positive(value)?), true);
        Ok(())
    }

    pub fn rank_by(&mut self, value: &str) -> Result<()> {
        // Ranks go round the instances of a wide level unless they are to fill them.
        let of = |level| if level >= Level::Core { Numbering::Fill } else { Numbering::Slot };
        self.numbering = Some(pick_or_level("numbering", value, &NUMBERINGS, of)?);
        Ok(())
    }

    pub fn bind_to(&mut self, value: &str) -> Result<()> {
        let mut words = value.split(':');
        self.binding = pick_or_level("binding", words.next().unwrap_or_default(), &BINDINGS, Binding::To)?;
        let level = if let Binding::To(level) = self.binding { Some(level) } else { None };
        words.try_for_each(|word| self.qualify(level, word))
    }

    /// Takes what follows a `level`: modifiers, or Hydra's count of instances.
    fn qualify(&mut self, level: Option<Level>, word: &str) -> Result<()> {
        match positive(word) {
            Ok(1) => {}
            Ok(count) if level >= Some(Level::Core) => {
                (self.cores_each, self.counts_threads) = (Some(count), level == Some(Level::Thread));
            }
            Ok(_) => bail!("a rank can have several cores or hwthreads, but only one of anything else"),
            Err(_) => self.modify(word)?,
        }
        Ok(())
    }

    pub fn set_default_slots(&mut self, value: &str) -> Result<()> {
        self.default_slots = Some(match value.starts_with(char::is_numeric) {
            true => DefaultSlots::Count(positive(value)?),
            false => {
                let none = [("none", DefaultSlots::Count(1))];
                pick_or_level("unit", value.strip_suffix('s').unwrap_or(value), &none, DefaultSlots::OneForEach)?
            }
        });
        Ok(())
    }

    /// What counts as a core.
    fn unit(&self) -> Level {
        if self.counts_threads { Level::Thread } else { Level::Core }
    }
}

#[cfg(test)]
fn placement(map_by: &str, rank_by: &str, bind_to: &str) -> Placement {
    let mut placement = Placement::default();
    match map_by.strip_prefix("ppn ") {
        Some(count) => placement.deal_in_rounds(count).unwrap(),
        None => _ = placement.map_by(map_by).unwrap(),
    }
    placement.bind_to(bind_to).unwrap();
    rank_by.split_terminator(' ').for_each(|value| placement.rank_by(value).unwrap());
    placement
}
