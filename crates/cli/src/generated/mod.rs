//! `tutti generate PREFIX DIR`: writes in `DIR` the files of that installation that follow from this program's tables.

mod completion;
mod manual;
mod pkg_config;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use tutti_job::Installation;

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
    Bytes(Vec<u8>),
    Link(String),
}

/// A path under the prefix, and what is there.
type File = (String, Content);

fn files(installation: &Installation) -> Result<Vec<File>> {
    let mut files = Vec::from(NAMES.map(|(name, _)| (format!("bin/{name}"), Content::Link("tutti".into()))));
    for (face, sections) in faces().iter().zip(manual::sections()) {
        let (page, first) = (manual::page(face, &sections), face.names[0]);
        for (directory, ending, text) in
            [("man/man1", ".1", page), ("bash-completion/completions", "", completion::bash(face))]
        {
            let path = |name| format!("share/{directory}/{name}{ending}");
            files.push((path(first), Content::Bytes(text.into())));
            files.extend(face.names[1..].iter().map(|name| (path(name), Content::Link(format!("{first}{ending}")))));
        }
        files.push((format!("share/zsh/site-functions/_tutti_{first}"), Content::Bytes(completion::zsh(face).into())));
    }
    files.extend(pkg_config::files(installation)?);
    Ok(files)
}

/// Prints their paths.
pub fn write(prefix: &Path, directory: &Path) -> Result<u8> {
    let mut listing = String::new();
    for (name, content) in files(&Installation { prefix: prefix.into() })? {
        let path = directory.join(&name);
        let written = fs::create_dir_all(path.parent().unwrap_or(directory)).and_then(|()| match content {
            Content::Bytes(bytes) => fs::write(&path, bytes),
            Content::Link(target) => symlink(target, &path),
        });
        written.with_context(|| format!("can't write {}", path.display()))?;
        listing += &format!("{name}\n");
    }
    crate::answer(listing)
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
