//! Splits a command line or an appfile into programs, each with its options.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use tutti_job::{numbered_lines, suggestion};

use super::table::{Flag, OPTIONS};
use crate::launch::read_text;
use crate::usage::{self, Entry, undashed};

const MOST_PROGRAMS: usize = 1 << 16;

/// An option, or a variable that stands for one.
#[derive(Clone, Debug)]
pub struct Given {
    pub flag: Flag,
    pub values: Vec<OsString>,
    /// What the user wrote and where, for messages.
    pub origin: String,
}

/// What stands between two colons.
#[derive(Debug, Default)]
pub struct Part {
    pub options: Vec<Given>,
    /// The program, then its arguments.
    pub words: Vec<OsString>,
}

impl Given {
    pub fn new(entry: &Entry<Flag>, name: &str, values: Vec<OsString>) -> Result<Self> {
        let origin = match &values[..] {
            [value] => format!("{name} is {value:?}"),
            _ => name.into(),
        };
        let filled = |text: &str| match values.first() {
            Some(value) => OsString::from(text.replace(entry.values, &value.to_string_lossy())),
            None => text.into(),
        };
        match entry.meaning {
            Flag::Refused => bail!("{name}: {}", entry.help),
            Flag::Modifies(text) => Ok(Self { flag: entry.meaning, values: vec![filled(text)], origin }),
            Flag::Means(line) => {
                let words = shlex::split(line).expect("the table's quotes are closed");
                let meant = usage::find(OPTIONS, &words[0]).expect("the table has what it refers to");
                Ok(Self { flag: meant.meaning, values: words[1..].iter().map(|word| filled(word)).collect(), origin })
            }
            flag => Ok(Self { flag, values, origin }),
        }
    }
}

pub fn split_assignment(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or(word), parts.next())
}

/// The option's name, and a value that is attached to it, as in `--np=4` or `-n4`.
fn split_option(word: &OsStr) -> (String, Option<OsString>) {
    let (name, attached) = split_assignment(word);
    let name = name.to_string_lossy();
    match name.split_at(name.trim_end_matches(|letter: char| letter.is_ascii_digit()).len()) {
        (short, count) if ["n", "np", "N"].contains(&undashed(short)) && !count.is_empty() && attached.is_none() => {
            (short.into(), Some(count.into()))
        }
        _ => (name.into(), attached.map(Into::into)),
    }
}

impl Part {
    /// `place` goes before an option's name in messages.
    pub fn read(words: &[OsString], place: &str) -> Result<Self> {
        let (mut options, mut words) = (Vec::new(), words.iter().peekable());
        while let Some(word) = words.next_if(|word| word.as_bytes().starts_with(b"-")).filter(|&word| word != "--") {
            let (name, attached) = split_option(word);
            let Some(entry) = usage::find(OPTIONS, &name) else {
                // Dashes would make all short names look alike.
                let hint = suggestion(undashed(&name), usage::names(OPTIONS).map(undashed));
                let hint = hint.replace("mean ", &format!("mean {}", &name[..name.len() - undashed(&name).len()]));
                bail!("{place}{name} is not one of the options that `mpirun --help all` lists{hint}");
            };
            let (mut values, wanted) = (Vec::from_iter(attached), entry.values.split_whitespace().count());
            ensure!(values.len() <= wanted || entry.meaning == Flag::Refused, "{place}{name} takes no value");
            while values.len() < wanted {
                match values.first().map(|first| split_assignment(first)) {
                    Some((variable, Some(value))) if matches!(entry.meaning, Flag::SetForAll | Flag::SetForApp) => {
                        values = vec![variable.into(), value.into()];
                    }
                    _ => {
                        let missing = || format!("{place}{name} must be followed by {}", entry.values);
                        values.push(words.next().with_context(missing)?.clone());
                    }
                }
            }
            options.push(Given::new(entry, &format!("{place}{name}"), values)?);
        }
        Ok(Self { options, words: words.cloned().collect() })
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.options.iter().any(|given| given.flag == flag)
    }
}

pub fn parts(words: &[OsString], place: &str) -> Result<Vec<Part>> {
    words.split(|word| word == ":").map(|words| Part::read(words, place)).collect()
}

/// Splits a line as a shell would, with nothing expanded.
pub fn shell_words(line: &str, place: &str) -> Result<Vec<OsString>> {
    let words =
        shlex::split(line).with_context(|| format!("{place}a quote is not closed, or a backslash ends the line"))?;
    Ok(words.into_iter().map(Into::into).collect())
}

/// Each line is a command line. Options with no program belong to the next one.
pub fn appfile(path: &Path) -> Result<Vec<Part>> {
    let (text, mut all, mut waiting) = (read_text("appfile", path)?, Vec::new(), Vec::new());
    // A `#` within a word is the program's, so comments are left to the shell's rules.
    for (number, line) in numbered_lines(&text) {
        let place = format!("{}, line {number}: ", path.display());
        for Part { options, words } in parts(&shell_words(line.trim(), &place)?, &place)? {
            let is_nested = |given: &Given| matches!(given.flag, Flag::Appfile | Flag::Help | Flag::Version);
            if let Some(given) = options.iter().find(|given| is_nested(given)) {
                bail!("{}, which only the command line may have", given.origin);
            }
            waiting.extend(options);
            if !words.is_empty() {
                all.push(Part { options: std::mem::take(&mut waiting), words });
            }
        }
        ensure!(all.len() <= MOST_PROGRAMS, "{place}an appfile may have at most {MOST_PROGRAMS} programs");
    }
    ensure!(!all.is_empty() && waiting.is_empty(), "the appfile {} must end with a program", path.display());
    Ok(all)
}
