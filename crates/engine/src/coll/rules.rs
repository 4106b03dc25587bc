//! Rules for choosing algorithms, and the file in which users give their own.

use std::fmt;
use std::fs::File;
use std::io::Read;

use tutti_job::settings::{ALGORITHMS, Setting, Settings, Values};
use tutti_job::suggestion;

use super::choice::{Algorithm, Call, Division, Kind, Reach, Shape};

/// Far more than a rule for each call, size and length that `tutti tune` measures.
const LONGEST_FILE: u64 = 64 << 10;

pub const ANY: usize = usize::MAX;

/// Use `algorithm` with up to `size` members and `bytes`, if it applies, and the members' `reach` is as given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub algorithm: Algorithm,
    pub size: usize,
    pub bytes: usize,
    pub reach: Option<Reach>,
}

impl Rule {
    #[inline(always)]
    pub(super) fn fits(&self, call: Call, shape: Shape) -> bool {
        shape.size <= self.size
            && call.bytes <= self.bytes
            && self.reach.is_none_or(|reach| reach == shape.reach)
            && call.allows(self.algorithm, shape.split)
    }
}

const REACHES: [(&str, Option<Reach>); 4] =
    [("any", None), ("host", Some(Reach::Host)), ("crowded", Some(Reach::CrowdedHost)), ("hosts", Some(Reach::Hosts))];
const LIMITS: Values = Values::Bytes(u64::MAX);

/// The columns of a line after the first.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reach = REACHES.iter().find(|known| known.1 == self.reach).map_or("", |known| known.0);
        let [size, bytes] = [(self.size, self.size.to_string()), (self.bytes, LIMITS.show(self.bytes as u64))]
            .map(|(limit, text)| if limit == ANY { "any".into() } else { text });
        write!(f, "{reach:8} {size:6} {bytes:6} {}", self.algorithm.name())
    }
}

/// The user's rules, each with its line.
#[derive(Debug, Default)]
pub struct Rules(pub(super) Vec<(usize, Kind, Rule)>);

impl Rules {
    pub const COLUMNS: &str = "# call         where    ranks  bytes  algorithm";

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Reads the file that `TUTTI_RULES` names, if any. The error is a sentence for the user.
    pub fn read(settings: &Settings) -> Result<Self, String> {
        let (path, mut text) = (settings.show(Setting::Rules), String::new());
        if path.is_empty() {
            return Ok(Self::default());
        }
        let read = File::open(&path).and_then(|file| file.take(LONGEST_FILE + 1).read_to_string(&mut text));
        match read.map_err(|error| format!("can't read {path}, which TUTTI_RULES names: {error}"))? as u64 {
            ..=LONGEST_FILE => Self::parse(&text).map_err(|problem| format!("{path}, {problem}")),
            _ => Err(format!("{path}, which TUTTI_RULES names, is longer than {LONGEST_FILE} bytes")),
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let lines = tutti_job::meaningful_lines(text);
        let rule = |(number, line)| {
            parse_line(line)
                .map(|(kind, rule)| (number, kind, rule))
                .map_err(|problem| format!("line {number}: {problem}"))
        };
        lines.map(rule).collect::<Result<_, _>>().map(Self)
    }
}

/// The value of the word among `known`.
pub fn pick<T: Copy>(what: &str, word: &str, known: &[(&str, T)]) -> Result<T, String> {
    known.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|found| found.1).ok_or_else(|| {
        let names: Vec<_> = known.iter().map(|known| known.0).collect();
        format!("the {what} is {word:?}, but must be one of {}{}", names.join(", "), suggestion(word, names.clone()))
    })
}

fn parse_line(line: &str) -> Result<(Kind, Rule), String> {
    let [call, reach, size, bytes, algorithm] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err("a rule has five words: the call, where, the most ranks, the most bytes and the algorithm".into());
    };
    let limit = |word: &str| match LIMITS.parse(word) {
        Some(limit) => Ok(limit as usize),
        None if word.eq_ignore_ascii_case("any") => Ok(ANY),
        None => Err(format!("a limit is {word:?}, but must be a number such as 64 or 8K, or any")),
    };
    let (kind, split) = (pick("call", call, &Kind::NAMES)?, Some(Division::IDEAL));
    let exists = |&(_, algorithm): &(&str, Algorithm)| Call { kind, bytes: 0, regular: true }.allows(algorithm, split);
    let algorithms: Vec<_> = ALGORITHMS[1..].iter().copied().zip(Algorithm::ALL).filter(exists).collect();
    let (reach, algorithm) = (pick("place", reach, &REACHES)?, pick("algorithm", algorithm, &algorithms)?);
    Ok((kind, Rule { algorithm, size: limit(size)?, bytes: limit(bytes)?, reach }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_reads_back_as_written_however_the_file_was_saved() {
        let rule = Rule { algorithm: Algorithm::Halving, size: 2048, bytes: 8 << 10, reach: Some(Reach::Hosts) };
        let text = format!("{}\n\nallreduce {rule} # measured\n", Rules::COLUMNS);
        for text in [text.clone(), format!("\u{feff}{}", text.to_uppercase().replace(' ', "\t").replace('\n', "\r\n"))]
        {
            assert_eq!(Rules::parse(&text).unwrap().0, [(3, Kind::Allreduce, rule)]);
        }
    }

    #[test]
    fn whatever_is_made_of_a_garbled_file_reads_back_as_written() {
        let sound = "# ours\nallreduce hosts 2048 8K halving\nbcast any any 100 tree # short\n";
        for (_, kind, rule) in
            tutti_job::fuzz::assert_robust(sound, |text| Ok(Rules::parse(text)?.0)).into_iter().flatten()
        {
            let call = Kind::NAMES.iter().find(|known| known.1 == kind).unwrap().0;
            assert_eq!(Rules::parse(&format!("{call} {rule}")).unwrap().0, [(1, kind, rule)]);
        }
    }

    #[test]
    fn mistakes_name_the_line_and_the_word() {
        for (text, expected) in [
            ("\nalreduce any 4 8 tree", "line 2: the call is \"alreduce\""),
            ("bcast any 4 8 halving", "must be one of direct, tree, split, leaders, lanes"),
            ("bcast any -4 8 tree", "a limit is \"-4\""),
            ("bcast tree", "five words"),
        ] {
            let message = Rules::parse(text).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}
