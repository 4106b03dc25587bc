//! Files that give each rank its host: rankfiles, which give its cores too, and the lists of `--map-by seq`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use tutti_job::{MAX_RANKS, meaningful_lines};

use super::hosts::{Hosts, check_length};
use super::placement::Cores;
use super::read_text;

#[derive(Clone, Debug, PartialEq)]
pub enum Host {
    Named(String),
    /// By its place among the hosts that were given otherwise.
    Nth(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pin {
    pub host: Host,
    pub cores: Option<Cores>,
}

/// From a hostfile's line, or such as `+n2`.
fn host(entry: &str) -> Result<Host> {
    Ok(match entry.strip_prefix("+n") {
        Some(number) => Host::Nth(number.parse().ok().with_context(|| format!("{entry:?} must be such as +n0"))?),
        None => Host::Named(Hosts::entry(entry)?.0),
    })
}

pub fn read(path: &Path) -> Result<Vec<Pin>> {
    pins(&read_text("rankfile", path)?).with_context(|| path.display().to_string())
}

fn pins(text: &str) -> Result<Vec<Pin>> {
    let mut pins = BTreeMap::new();
    for (number, line) in meaningful_lines(text) {
        let (rank, pin) = pin(&line.split_inclusive([' ', '\t', '=']).map(super::hosts::fold_case).collect::<String>())
            .with_context(|| format!("line {number}"))?;
        ensure!(pins.insert(rank, pin).is_none(), "line {number}: an earlier line has rank {rank} too");
    }
    match (0..pins.len().max(1)).find(|rank| !pins.contains_key(rank)) {
        Some(missing) => bail!("no line has rank {missing}"),
        None => Ok(pins.into_values().collect()),
    }
}

fn pin(line: &str) -> Result<(usize, Pin)> {
    check_length(line)?;
    let spaced = line.replace('=', " = ");
    let (rank, name, cores) = match spaced.split_whitespace().collect::<Vec<_>>()[..] {
        ["rank", rank, "=", name] => (rank, name, None),
        ["rank", rank, "=", name, "slot" | "slots", "=", ref cores @ ..] => {
            // Spaces may stand beside punctuation, but must not join two numbers into one.
            let is_joined =
                |pair: &[&str]| pair[0].ends_with(char::is_numeric) && pair[1].starts_with(char::is_numeric);
            ensure!(!cores.windows(2).any(is_joined), "put commas between the cores");
            (rank, name, Some(cores.concat().parse()?))
        }
        _ => bail!("it must be such as `rank 0=node1 slot=0-3`"),
    };
    let number = rank.parse().ok().filter(|&rank| rank < MAX_RANKS);
    Ok((number.with_context(|| format!("{rank:?} is not a rank"))?, Pin { host: host(name)?, cores }))
}

/// Each line of a hostfile is one rank's.
pub fn read_sequence(path: &Path) -> Result<Vec<Pin>> {
    let pin = |(number, line): (usize, &str)| {
        let host = host(line).with_context(|| format!("{}: line {number}", path.display()))?;
        Ok(Pin { host, cores: None })
    };
    let pins = meaningful_lines(&read_text("hostfile", path)?).map(pin).collect::<Result<Vec<_>>>()?;
    ensure!(!pins.is_empty(), "{}: it names no host", path.display());
    Ok(pins)
}

#[cfg(test)]
mod tests {
    use tutti_job::fuzz::assert_robust;
    use tutti_job::topology::{Level, Topology};

    use super::*;

    #[test]
    fn a_rankfile_reads_alike_however_it_was_saved() {
        let clean = "# ours\nrank 1=+n2 slot=1:0-2\n\nrank 0=a slot=0,3 # first\nrank 2=ME@b\n";
        let pin = |host, cores: &str| Pin { host, cores: cores.parse().ok() };
        let expected =
            [pin(Host::Named("a".into()), "0,3"), pin(Host::Nth(2), "1:0-2"), pin(Host::Named("ME@b".into()), "")];
        let saved =
            clean.to_uppercase().replace(' ', "\t").replace('=', " = ").replace(',', ", ").replace('\n', " \r\n");
        for text in [clean, &format!("\u{feff}{saved}"), &clean.replace('\n', "\r")] {
            assert_eq!(pins(text).unwrap(), expected);
        }
    }

    #[test]
    fn a_garbled_rankfile_is_refused_or_names_cores_that_can_be_looked_for() {
        let sound = "rank 1=+n2 slot=1:0-2\nrank 0=a slot=0,3;s1:* # first\nrank 2=me@b\n";
        // A user's name keeps its case.
        let fold = |pin: Pin| match pin.host {
            Host::Named(name) => Pin { host: Host::Named(name.to_lowercase()), ..pin },
            Host::Nth(_) => pin,
        };
        let parse =
            |text: &str| Ok(Vec::from_iter(pins(text).map_err(|error| format!("{error:#}"))?.into_iter().map(fold)));
        let (taken, host) = (assert_robust(sound, parse), Topology::described([2, 1, 1, 3, 2]));
        for cores in taken.into_iter().flatten().filter_map(|pin| pin.cores) {
            assert!(cores.processors(&host, Level::Core).iter().flatten().all(|&processor| processor < 12));
        }
    }

    #[test]
    fn mistakes_name_the_line() {
        for (text, expected) in [
            ("rank 0=a\nrank 0=b", "line 2: an earlier line has rank 0 too"),
            ("rank 0=a\nrank 2=b", "no line has rank 1"),
            (&"1,".repeat(9000), "line 1: it has 18000 bytes"),
            ("", "no line has rank 0"),
            ("a slots=2", "line 1: it must be such as"),
            ("rank 0=-oProxyCommand slot=0", "can't be the name of a host"),
            ("rank 0=a slot=3-1", "\"3-1\" is not"),
            ("rank 0=a slot=1 2", "put commas"),
        ] {
            let message = format!("{:#}", pins(text).unwrap_err());
            assert!(message.contains(expected), "{message}");
        }
    }
}
