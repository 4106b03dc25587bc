//! What a `rung.toml` says. docs/ladder.md describes its keys.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use regex_lite::RegexBuilder;
use serde::{Deserialize, Deserializer, de};
use tutti_job::Abi;

use crate::{packages, source};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rung {
    /// That of its directory.
    #[serde(skip)]
    pub name: String,
    pub builds: Vec<Build>,
    pub jobs: Vec<Job>,
    /// A longer one, for `make bench`.
    pub timed: Option<Job>,
}

/// One way to come by the program.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Build {
    #[serde(deserialize_with = "abis")]
    pub abis: Vec<Abi>,
    #[serde(deserialize_with = "abis")]
    pub quick: Vec<Abi>,
    label: Option<String>,
    debian: Vec<String>,
    conda: Vec<String>,
    pypi: Vec<String>,
    pub setup: String,
    pub prepare: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub run: String,
    expect: BTreeMap<String, usize>,
    #[serde(default = "two_ranks")]
    pub ranks: Vec<usize>,
    #[serde(default)]
    each: BTreeMap<String, Vec<String>>,
    pub hosts: Option<usize>,
}

fn abis<'de, D: Deserializer<'de>>(names: D) -> Result<Vec<Abi>, D::Error> {
    let named = |name: &String| Abi::named(name).ok_or_else(|| de::Error::custom(format!("{name} is not an ABI")));
    Vec::deserialize(names)?.iter().map(named).collect()
}

fn two_ranks() -> Vec<usize> {
    vec![2]
}

impl Rung {
    pub fn all() -> Result<Vec<Self>> {
        let mut rungs = Vec::new();
        for entry in fs::read_dir(source("tests/ladder"))? {
            let directory = entry?;
            let file = directory.path().join("rung.toml");
            let read = || -> Result<Self> { Ok(toml::from_str(&fs::read_to_string(&file)?)?) };
            let rung = read().with_context(|| format!("can't read {}", file.display()))?;
            rungs.push(Self { name: directory.file_name().to_string_lossy().into(), ..rung });
        }
        rungs.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(rungs)
    }

    pub fn inputs(&self) -> PathBuf {
        source("tests/ladder").join(&self.name)
    }
}

fn for_abi(packages: &[String], abi: Abi) -> Vec<String> {
    packages.iter().map(|package| package.replace("$ABI", abi.name())).collect()
}

impl Build {
    pub fn label(&self) -> &str {
        match (&self.label, &self.conda[..], &self.pypi[..]) {
            (Some(label), ..) => label,
            (None, [_, ..], _) => "conda-forge",
            (None, [], [_, ..]) => "PyPI",
            (None, [], []) => "Debian",
        }
    }

    pub fn debian_packages(&self, abi: Abi) -> Vec<String> {
        for_abi(&self.debian, abi)
    }

    /// Installs what comes from conda-forge or PyPI, in an environment that is named after its packages.
    pub fn prefix(&self, abi: Abi) -> Result<PathBuf> {
        let name = |packages: &[String]| {
            let all = packages.join(" ");
            let words = all.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
            format!("ladder/{}", words.collect::<Vec<_>>().join("-"))
        };
        match (&for_abi(&self.conda, abi)[..], &self.pypi[..]) {
            (conda @ [_, ..], _) => packages::conda(&name(conda), conda),
            ([], pypi @ [_, ..]) => packages::python(&name(pypi), pypi),
            ([], []) => Ok("/usr".into()),
        }
    }
}

impl Job {
    /// Every way to give each variable of `each` one of its values.
    pub fn assignments(&self) -> Vec<Vec<(&str, &str)>> {
        self.each.iter().fold(vec![Vec::new()], |earlier, (name, values)| {
            let extended = |before: &Vec<_>, value| [&before[..], &[(name.as_str(), value)]].concat();
            earlier.iter().flat_map(|before| values.iter().map(move |value| extended(before, value.as_str()))).collect()
        })
    }

    /// What is wrong with its output. A program that got another launcher's library runs as several jobs of one rank,
    /// and prints everything several times over. So each pattern is counted.
    pub fn complaints(&self, output: &str, ranks: usize) -> Result<Vec<String>> {
        let mut complaints = Vec::new();
        for (pattern, &expected) in &self.expect {
            let pattern = pattern.replace("$RANKS", &ranks.to_string());
            let found = RegexBuilder::new(&pattern).multi_line(true).build()?.find_iter(output).count();
            complaints.extend((found != expected).then(|| format!("`{pattern}` came {found} times, not {expected}")));
        }
        Ok(complaints)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(keys: &str) -> Job {
        toml::from_str(&format!("run = ''\n{keys}")).unwrap()
    }

    #[test]
    fn every_rung_is_well_formed_and_expects_something() {
        for rung in Rung::all().unwrap() {
            assert!(rung.builds.iter().all(|build| build.quick.iter().all(|abi| build.abis.contains(abi))));
            let complaints: Vec<_> = rung.jobs.iter().flat_map(|job| job.complaints("", 2).unwrap()).collect();
            assert!(!complaints.is_empty(), "{} passes with no output", rung.name);
        }
    }

    #[test]
    fn two_jobs_of_one_rank_are_not_a_job_of_two() {
        let job = job("expect = { '^OK ranks $RANKS$' = 1, '^done' = 1 }");
        assert_eq!(job.complaints("OK ranks 2\ndone\n", 2).unwrap(), [""; 0]);
        assert_eq!(job.complaints("OK ranks 1\ndone\nOK ranks 1\ndone\n", 2).unwrap().len(), 2);
    }

    #[test]
    fn each_value_meets_each_other() {
        let job = job("expect = {}\neach = { A = ['1', '2'], B = ['x', 'y'] }");
        let expected = [["1", "x"], ["1", "y"], ["2", "x"], ["2", "y"]].map(|[a, b]| [("A", a), ("B", b)]);
        assert_eq!(job.assignments(), expected);
    }
}
