//! `tutti generate`: the files of an installation that follow from this program's tables.

mod completion;
mod manual;
mod pkg_config;

use anyhow::{Context, Result};

use crate::launch::options::{self, table};
use crate::usage::Entry;
use crate::{COMMANDS, NAMES, Role, wrapper};

/// This program in one of its roles.
struct Face {
    /// The usual one first.
    names: Vec<&'static str>,
    summary: &'static str,
    synopsis: &'static str,
    options: Vec<Entry<()>>,
}

fn plain<T>(table: &[Entry<T>]) -> Vec<Entry<()>> {
    table.iter().map(|&Entry { names, values, help, .. }| Entry { meaning: (), names, values, help }).collect()
}

/// The launcher, the wrappers and `tutti`.
fn faces() -> [Face; 3] {
    let names =
        |launches| NAMES.iter().filter(|name| (name.1 == Role::Launcher) == launches).map(|name| name.0).collect();
    [
        Face {
            names: names(true),
            summary: "start an MPI job",
            synopsis: options::SYNOPSIS,
            options: plain(table::OPTIONS),
        },
        Face {
            names: names(false),
            summary: "compile and link MPI programs",
            synopsis: "[OPTION]... [COMPILER'S ARGUMENT]...",
            options: plain(&wrapper::OPTIONS),
        },
        Face {
            names: vec!["tutti"],
            summary: "inspect and tune Tutti, an MPI library",
            synopsis: "COMMAND",
            options: plain(&COMMANDS),
        },
    ]
}

enum Content {
    Text(String),
    Link(String),
}

/// Each with its path under the prefix.
fn files() -> Vec<(String, Content)> {
    let mut files = Vec::from(NAMES.map(|(name, _)| (format!("bin/{name}"), Content::Link("tutti".into()))));
    for (face, sections) in faces().iter().zip(manual::sections()) {
        let page = manual::page(face, &sections);
        for (directory, ending, text) in
            [("man/man1", ".1", page), ("bash-completion/completions", "", completion::bash(face))]
        {
            let (path, first) = (|name| format!("share/{directory}/{name}{ending}"), face.names[0]);
            files.push((path(first), Content::Text(text)));
            files.extend(face.names[1..].iter().map(|name| (path(name), Content::Link(format!("{first}{ending}")))));
        }
        files
            .push((format!("share/zsh/site-functions/_tutti_{}", face.names[0]), Content::Text(completion::zsh(face))));
    }
    files.extend(pkg_config::files().map(|(name, text)| (format!("lib/pkgconfig/{name}.pc"), Content::Text(text))));
    files
}

/// A line for each file: its path, and for a link its target.
pub fn list() -> String {
    let line = |(path, content)| match content {
        Content::Text(_) => format!("{path}\n"),
        Content::Link(target) => format!("{path} {target}\n"),
    };
    files().into_iter().map(line).collect()
}

pub fn text(path: &str) -> Result<String> {
    let text = files().into_iter().find_map(|file| match file {
        (own, Content::Text(text)) if own == path => Some(text),
        _ => None,
    });
    text.with_context(|| format!("{path} is not one of the files that `tutti generate` lists"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guide_has_every_option_and_variable() {
        let guide = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/migrating.md")).unwrap();
        let row = |entry: &Entry<()>| {
            let names: Vec<_> = entry.names.iter().map(|name| format!("`{name}`")).collect();
            format!("| {} | {} | {} |\n", names.join(", "), entry.values.replace('|', " or "), entry.help)
        };
        for table in [plain(table::OPTIONS), plain(table::VARIABLES), manual::restrictions()] {
            let rows = format!("|---|---|---|\n{}\n", table.iter().map(row).collect::<String>());
            assert!(guide.contains(&rows), "docs/migrating.md must have this table:\n{rows}");
        }
    }
}
