//! Open MPI's parameters. Wherever one is given, it becomes a variable, as it does there.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use tutti_job::meaningful_lines;
use tutti_job::settings::restrictions::{MCA_PREFIX, RESTRICTIONS};

use super::table::{Flag, PARAMETER_PREFIXES, VARIABLES};
use super::words::{Given, Part, shell_words};
use crate::launch::read_text;

/// Under the home directory.
const USERS_FILE: &str = ".openmpi/mca-params.conf";

pub fn is_on(value: &str) -> Result<bool> {
    match &*value.trim().to_ascii_lowercase() {
        "1" | "t" | "true" | "yes" | "y" | "on" | "enabled" => Ok(true),
        "0" | "f" | "false" | "no" | "n" | "off" | "disabled" => Ok(false),
        _ => bail!("it must be 1 or 0"),
    }
}

/// The variables that a name in [`VARIABLES`] stands for.
fn spellings(name: &str) -> Vec<String> {
    let prefixes = if name.starts_with(char::is_lowercase) { &PARAMETER_PREFIXES[..] } else { &[""] };
    prefixes.iter().map(|prefix| format!("{prefix}{name}")).collect()
}

fn has_effect(variable: &OsStr) -> bool {
    let restrictions = RESTRICTIONS.iter().flat_map(|restriction| restriction.1).map(|name| name.to_string());
    crate::usage::names(VARIABLES).flat_map(spellings).chain(restrictions).any(|name| variable == &*name)
}

/// The variables to add to the environment. The command line outranks the environment, and that outranks files.
#[derive(Default)]
pub struct Parameters {
    filed: IndexMap<OsString, OsString>,
    given: IndexMap<OsString, OsString>,
}

impl Parameters {
    /// Those in the user's own file.
    pub fn of_the_user() -> Result<Self> {
        let (mut parameters, file) = (Self::default(), env::home_dir().map(|home| home.join(USERS_FILE)));
        file.filter(|file| file.exists()).map_or(Ok(()), |file| parameters.add_file(&file)).map(|()| parameters)
    }

    /// Takes in an option, if it is about parameters.
    pub fn add(&mut self, Given { flag, values, origin }: &Given) -> Result<()> {
        match (flag, &values[..]) {
            (Flag::Parameter(prefix), [name, value]) => {
                let variable = variable(prefix, name).context(origin.clone())?;
                let earlier = self.given.insert(variable.clone(), value.clone()).filter(|earlier| earlier != value);
                match earlier.filter(|_| has_effect(&variable)) {
                    Some(earlier) => {
                        bail!("{origin} {} is both {earlier:?} and {value:?}; give it once", name.display())
                    }
                    None => Ok(()),
                }
            }
            (Flag::ParameterFiles, [files]) => {
                let mut files = files.as_bytes().split(|&byte| byte == b',');
                files.try_for_each(|file| self.add_file(OsStr::from_bytes(file).as_ref()))
            }
            _ => Ok(()),
        }
    }

    /// A line is `NAME = VALUE`, or has `--mca` and `-x` as a command line does.
    fn add_file(&mut self, path: &Path) -> Result<()> {
        for (number, line) in meaningful_lines(&read_text("file of parameters", path)?) {
            let place = format!("{}, line {number}: ", path.display());
            if let Some((name, value)) = line.split_once('=').filter(|_| !line.starts_with('-')) {
                self.filed.insert(format!("{MCA_PREFIX}{}", name.trim()).into(), value.trim().trim_matches('"').into());
                continue;
            }
            let Part { options, words } = Part::read(&shell_words(line, &place)?, &place)?;
            ensure!(words.is_empty(), "{place}it must be NAME = VALUE, or have only --mca and -x");
            for Given { flag, values, origin } in options {
                match (flag, &values[..]) {
                    (Flag::Parameter(prefix), [name, value]) => {
                        self.filed.insert(variable(prefix, name).context(origin)?, value.clone());
                    }
                    (Flag::Export, [word]) => self.given.extend(super::exported(word).context(origin)?),
                    _ => bail!("{origin}, but only --mca and -x may stand there"),
                }
            }
        }
        Ok(())
    }

    /// The values that a variable has, each with the precedence of its source.
    fn values(&self, name: &str) -> impl Iterator<Item = (usize, OsString)> + use<> {
        let name = OsStr::new(name);
        let values = [self.given.get(name).cloned(), env::var_os(name), self.filed.get(name).cloned()];
        values
            .into_iter()
            .enumerate()
            .filter_map(|(rank, value)| Some((rank, value.filter(|value| !value.is_empty())?)))
    }

    /// The options that variables stand for.
    pub fn options(&self) -> Result<Vec<Given>> {
        let mut options = Vec::new();
        for entry in VARIABLES {
            let names = entry.names.iter().flat_map(|name| spellings(name));
            let found = names.flat_map(|name| self.values(&name).map(move |(rank, value)| (rank, name.clone(), value)));
            let Some((_, name, value)) = found.min_by_key(|found| found.0) else { continue };
            if !entry.values.is_empty() {
                options.push(Given::new(entry, &name, vec![value])?);
            } else if is_on(&value.to_string_lossy()).with_context(|| format!("{name} is {value:?}"))? {
                options.push(Given::new(entry, &name, Vec::new())?);
            }
        }
        Ok(options)
    }

    pub fn variables(self) -> Vec<(OsString, OsString)> {
        self.filed.into_iter().filter(|variable| env::var_os(&variable.0).is_none()).chain(self.given).collect()
    }
}

fn variable(prefix: &str, name: &OsStr) -> Result<OsString> {
    let is_sound = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.".contains(byte);
    ensure!(!name.is_empty() && name.as_bytes().iter().all(is_sound), "{name:?} can't be the name of a parameter");
    Ok(OsString::from_iter([prefix.as_ref(), name]))
}
