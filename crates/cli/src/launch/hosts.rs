//! Reads lists of hosts: `--host`, hostfiles in Open MPI's and Hydra's syntax, and Slurm's allocation.

use std::env;
use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use tutti_job::{MAX_LOCAL_RANKS, meaningful_lines, suggestion};

use super::read_text;

const MOST_HOSTS: usize = 1 << 20;
/// Of a hostfile or a rankfile. It holds a list of 3,000 cores.
const LONGEST_LINE: usize = 16 << 10;

pub fn check_length(line: &str) -> Result<()> {
    ensure!(line.len() <= LONGEST_LINE, "it has {} bytes, but may have {LONGEST_LINE}", line.len());
    Ok(())
}

/// In lower case, but for the user in `user@host`, whose case matters.
pub fn fold_case(word: &str) -> String {
    let (user, host) = word.split_at(word.rfind('@').unwrap_or(0));
    [user, &host.to_ascii_lowercase()].concat()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Slots {
    /// Absent where the user gave none.
    pub count: Option<usize>,
    pub most: Option<usize>,
}

impl Slots {
    /// Each mention of a host adds its slots, or one.
    pub fn join(&mut self, again: Self) {
        *self =
            Self { count: Some(self.count.unwrap_or(1) + again.count.unwrap_or(1)), most: again.most.or(self.most) };
    }
}

/// In the order of first mention. Names have their [case folded](fold_case), unless they are Slurm's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hosts(pub IndexMap<String, Slots>);

impl Hosts {
    /// Adds the hosts of a list such as `a:4,b`.
    pub fn add_list(&mut self, list: &str) -> Result<()> {
        ensure!(list.contains(|letter: char| letter != ',' && !letter.is_whitespace()), "the list of hosts is empty");
        list.split(',').filter(|entry| !entry.trim().is_empty()).try_for_each(|entry| self.add_entry(entry))
    }

    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        self.add_lines(&read_text("hostfile", path)?).with_context(|| path.display().to_string())
    }

    fn add_lines(&mut self, text: &str) -> Result<()> {
        ensure!(meaningful_lines(text).next().is_some(), "it names no host");
        meaningful_lines(text)
            .try_for_each(|(number, line)| self.add_entry(line).with_context(|| format!("line {number}")))
    }

    fn add_entry(&mut self, entry: &str) -> Result<()> {
        let (name, slots) = Self::entry(entry)?;
        self.0.entry(name).and_modify(|earlier| earlier.join(slots)).or_insert(slots);
        ensure!(self.0.len() <= MOST_HOSTS, "there are more than {MOST_HOSTS} hosts");
        Ok(())
    }

    /// The host that one line names.
    pub fn entry(entry: &str) -> Result<(String, Slots)> {
        check_length(entry)?;
        let spaced = entry.replace('=', " = ");
        let mut words = spaced.split_whitespace();
        let first = words.next().unwrap_or_default();
        let (name, count) = match first.rsplit_once(':') {
            Some((name, count)) if first.parse::<IpAddr>().is_err() => (name, Some(slot_count(count)?)),
            _ => (first, None),
        };
        let (mut name, mut slots) = (fold_case(name.trim_matches(['[', ']'])), Slots { count, most: None });
        while let Some(key) = &words.next().map(str::to_ascii_lowercase) {
            let (Some("="), Some(value)) = (words.next(), words.next()) else {
                bail!("{key:?} follows the host, where only such as slots=4 may; give one host on each line");
            };
            match &*key.replace('-', "_") {
                "slots" | "cpu" | "count" => slots.count = Some(slot_count(value)?),
                "max_slots" | "slots_max" => slots.most = Some(slot_count(value)?),
                "user" | "username" => name = format!("{value}@{name}"),
                _ => {
                    bail!("{key:?} is not slots, max_slots or user{}", suggestion(key, ["slots", "max_slots", "user"]))
                }
            }
        }
        let is_sound = |letter: char| letter.is_ascii_alphanumeric() || "._-:@%".contains(letter);
        ensure!(
            (1..=255).contains(&name.len()) && !name.starts_with('-') && name.chars().all(is_sound),
            "{name:?} can't be the name of a host"
        );
        slots.count = slots.count.or(slots.most);
        Ok((name, slots))
    }

    /// The allocation that this process is in, if any.
    pub fn of_slurm() -> Result<Option<Self>> {
        let [Ok(names), Ok(counts)] = ["SLURM_JOB_NODELIST", "SLURM_TASKS_PER_NODE"].map(env::var) else {
            return Ok(None);
        };
        let garbled = || format!("can't read SLURM_JOB_NODELIST={names:?} with SLURM_TASKS_PER_NODE={counts:?}");
        Self::from_slurm(&names, &counts).map(Some).with_context(garbled)
    }

    /// From such as `n[01-03,7],gpu1` and `4(x4),2`. Hosts beyond the counts have no tasks.
    fn from_slurm(list: &str, counts: &str) -> Option<Self> {
        let run = |run: &str| {
            let (count, times) = run.strip_suffix(')').map_or(Some((run, "1")), |run| run.split_once("(x"))?;
            Some(std::iter::repeat_n(count.parse::<usize>().ok()?, times.parse().ok()?))
        };
        let counts = counts.split(',').map(run).collect::<Option<Vec<_>>>()?.into_iter().flatten();
        let (mut names, mut depth) = (Vec::new(), 0);
        let is_separator = |letter| {
            depth += i32::from(letter == '[') - i32::from(letter == ']');
            letter == ',' && depth == 0
        };
        for pattern in list.split(is_separator) {
            names.extend(expand(pattern, MOST_HOSTS - names.len())?);
        }
        Some(Self(names.into_iter().zip(counts.map(|count| Slots { count: Some(count), most: None })).collect()))
    }
}

fn slot_count(text: &str) -> Result<usize> {
    let count = text.parse().ok().filter(|&count| count <= MAX_LOCAL_RANKS);
    count.with_context(|| format!("the slots are {text:?}, but must be a number up to {MAX_LOCAL_RANKS}"))
}

/// The names, up to `most`, that one of Slurm's patterns stands for. A number keeps its leading zeroes.
fn expand(pattern: &str, most: usize) -> Option<Vec<String>> {
    let mut pieces = pattern.split('[');
    let mut names = vec![pieces.next().filter(|_| most > 0)?.to_string()];
    for piece in pieces {
        let ((ranges, suffix), mut longer) = (piece.split_once(']')?, Vec::new());
        for (name, range) in names.iter().flat_map(|name| ranges.split(',').map(move |range| (name, range))) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            for number in first.parse::<u64>().ok()?..=last.parse().ok()? {
                (longer.len() < most)
                    .then(|| longer.push(format!("{name}{number:0width$}{suffix}", width = first.len())))?;
            }
        }
        names = longer;
    }
    Some(names)
}

/// Whether `name` is this machine, as far as can be told without asking a name server.
pub fn is_this_host(name: &str) -> bool {
    let (own, slurms, name) = (tutti_job::host_name().to_ascii_lowercase(), name, &*name.to_ascii_lowercase());
    let is_longer = |long: &str, short: &str| long.strip_prefix(short).is_some_and(|domain| domain.starts_with('.'));
    match name.parse::<IpAddr>() {
        Ok(address) => address.is_loopback(),
        Err(_) if name == "localhost" || env::var("SLURMD_NODENAME").is_ok_and(|own| own == slurms) => true,
        Err(_) => name == own || is_longer(name, &own) || is_longer(&own, name),
    }
}

#[cfg(test)]
mod tests {
    use tutti_job::fuzz::{assert_robust, garbled};

    use super::*;

    fn shown(hosts: &Hosts) -> String {
        let entry =
            |(name, slots): (&String, &Slots)| format!("{name}/{}", slots.count.map_or("?".into(), |n| n.to_string()));
        hosts.0.iter().map(entry).collect::<Vec<_>>().join(" ")
    }

    fn file(text: &str) -> Result<String> {
        let mut hosts = Hosts::default();
        hosts.add_lines(text).map(|()| shown(&hosts))
    }

    #[test]
    fn both_syntaxes_read_alike_however_the_file_was_saved() {
        let clean =
            "# ours\na slots=2 max_slots=4\nb:3 # spare\n\nc\nd\nd\nfd00::1\n[fd00::2]:2\ne slots = 5 user=me\n";
        let expected = "a/2 b/3 c/? d/2 fd00::1/? fd00::2/2 me@e/5";
        assert_eq!(file(clean).unwrap(), expected);
        let saved = format!("\u{feff}{}", clean.to_uppercase().replace(' ', " \t").replace('\n', " \r\n").trim_end());
        assert_eq!(file(&saved).unwrap(), expected.replace("me@", "ME@"));
        assert_eq!(file("JDoe@Far:2").unwrap(), "JDoe@far/2");
        assert_eq!(file(&clean.replace('\n', "\r")).unwrap(), expected);
    }

    #[test]
    fn mistakes_name_the_line() {
        for (text, expected) in [
            ("a\nb slot=2", "line 2: \"slot\" is not slots, max_slots or user; did you mean slots?"),
            ("a slots=two", "line 1: the slots are \"two\""),
            ("a b", "one host on each line"),
            ("-oProxyCommand", "can't be the name of a host"),
            ("a;b", "can't be the name of a host"),
            (&"a".repeat(20_000), "line 1: it has 20000 bytes, but may have 16384"),
            ("# none", "it names no host"),
        ] {
            let message = format!("{:#}", file(text).unwrap_err());
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn no_garbled_file_or_allocation_gives_a_name_that_could_be_taken_for_a_command() {
        let sound = "# ours\na slots=2 max_slots=4\nb:3\nb\n[fd00::2]:2\ne.example slots = 5 user=me\n";
        let parse = |text: &str| {
            let mut hosts = Hosts::default();
            hosts.add_lines(text).map_err(|error| format!("{error:#}"))?;
            // A user's name keeps its case.
            Ok(Hosts(hosts.0.into_iter().map(|(name, slots)| (name.to_lowercase(), slots)).collect()))
        };
        for name in assert_robust(sound, parse).iter().flat_map(|hosts| hosts.0.keys()) {
            assert!(!name.starts_with('-') && !name.contains([' ', ';', '$', '\'', '\x1b']), "{name}");
        }
        for (list, counts) in garbled("n[08-10,7],r[1-2]c[0-1]x").zip(garbled("4(x3),2,1(x5)")).take(300) {
            assert!(Hosts::from_slurm(&list, &counts).is_none_or(|hosts| hosts.0.len() <= MOST_HOSTS));
        }
    }

    #[test]
    fn slurms_patterns_expand() {
        let hosts = Hosts::from_slurm("n[08-10,7],r[1-2]c[0-1]x,gpu", "4(x3),2,1(x5)").unwrap();
        assert_eq!(shown(&hosts), "n08/4 n09/4 n10/4 n7/2 r1c0x/1 r1c1x/1 r2c0x/1 r2c1x/1 gpu/1");
        assert_eq!(Hosts::from_slurm("n[1-", "1"), None);
        assert_eq!(Hosts::from_slurm("n[0-99999999999]", "1"), None);
    }
}
