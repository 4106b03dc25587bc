//! `tutti doctor`: whether Tutti can serve a program, and what this machine offers.

#[allow(unsafe_code)]
mod machine;
mod symbols;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};
use tutti_job::{Abi, Installation};

use self::symbols::Symbols;
use crate::answer;
use crate::loader::elf::{self, Binary, Needed};
use crate::loader::{Redirect, Surroundings, is_unserved};

/// A label, and what there is to say.
type Row = (&'static str, String);

/// The status is 1 unless the program is served in full.
pub fn run(program: Option<&OsString>) -> Result<u8> {
    let (mut text, mut is_served) = (String::new(), true);
    if let Some(program) = program {
        let (path, mut rows) = (Surroundings::default().find(program)?, Vec::new());
        is_served = examine(&path, &mut rows).with_context(|| format!("can't examine {}", path.display()))?;
        section(&mut text, &path.to_string_lossy(), rows)?;
        text.push('\n');
    }
    section(&mut text, "This machine", machine::rows().into())?;
    answer(text).map(|_| u8::from(!is_served))
}

fn section(text: &mut String, title: &str, rows: Vec<Row>) -> std::fmt::Result {
    writeln!(text, "{title}")?;
    rows.iter().try_for_each(|(label, facts)| writeln!(text, "  {label:15}{facts}"))
}

fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// Says whether it is served.
fn examine(program: &Path, rows: &mut Vec<Row>) -> Result<bool> {
    let installation = Installation::of_this_program()?;
    let all = match Binary::read(program) {
        Some(_) => elf::trace(program, &Surroundings::default().redirection(&[program.into()], Redirect::Always)?)?,
        None => Vec::new(),
    };
    let abi_serving = |needed: &Needed| needed.abi_in(&installation);
    let (ours, others): (Vec<_>, Vec<_>) = all.iter().partition(|needed| abi_serving(needed).is_some());
    let abis: Vec<_> =
        Abi::ALL.into_iter().filter(|&abi| ours.iter().any(|needed| abi_serving(needed) == Some(abi))).collect();
    if abis.is_empty() {
        rows.push(("Built for", why_not_served(program, &others)));
        return Ok(false);
    }

    let files: Vec<_> =
        [program].into_iter().chain(others.iter().filter_map(|needed| needed.path.as_deref())).collect();
    let mut asked = BTreeMap::<_, Vec<_>>::new();
    for file in &files {
        let names = Binary::read(file).into_iter().flat_map(|binary| binary.needed);
        let names = names.filter_map(|name| Some(Path::new(&name).file_name()?.to_owned()));
        names.for_each(|name| asked.entry(name).or_default().push(file_name(file)));
    }
    let unaided = elf::trace(program, &[])?;
    for &abi in &abis {
        rows.push(("Built for", format!("the {} ABI", abi.name())));
        for needed in ours.iter().filter(|needed| abi_serving(needed) == Some(abi)) {
            let Some(askers) = asked.get(&needed.name) else { continue };
            let more = if askers.len() > 1 { format!(" and {} more", askers.len() - 1) } else { String::new() };
            let own = match unaided.iter().find(|own| own.name == needed.name) {
                Some(own) if abi_serving(own).is_some() => "is Tutti's already".into(),
                Some(Needed { path: Some(path), .. }) => format!("replaces {}", path.display()),
                _ => "is found only under mpirun or `tutti exec`".into(),
            };
            rows.push(("", format!("{}, for {}{more}, {own}", needed.name.display(), askers[0])));
        }
    }
    let mut faults = Vec::from_iter((abis.len() > 1).then(|| ("Mixed ABIs", "all of a program must use one".into())));
    let lost = others.iter().filter(|needed| needed.path.is_none());
    faults.extend(lost.map(|needed| ("Not found", needed.name.to_string_lossy().into())));
    let our_files = ours.iter().filter_map(|needed| needed.path.as_deref());
    rows.push(check_imports(&files, our_files, &mut faults)?);
    let is_served = faults.is_empty();
    rows.extend(faults);
    Ok(is_served)
}

fn why_not_served(program: &Path, libraries: &[&Needed]) -> String {
    if let Some(needed) = libraries.iter().find(|needed| is_unserved(&needed.name)) {
        format!("{}, an MPI that Tutti can't stand in for; build it again with mpicc", needed.name.display())
    } else if symbols::has_its_own_mpi(program) {
        "an MPI that is linked into it, which Tutti can't replace; build it again with mpicc".into()
    } else {
        "no MPI that it shows; if it runs or loads one later, as a script or Python does, ask about that file".into()
    }
}

/// Adds a fault for each import that must exist and doesn't, and returns the summary.
fn check_imports<'a>(files: &[&Path], ours: impl Iterator<Item = &'a Path>, faults: &mut Vec<Row>) -> Result<Row> {
    let [theirs, ours] =
        [files.to_vec(), ours.collect()].map(|files| files.into_iter().map(Symbols::of).collect::<Result<Vec<_>>>());
    let (theirs, ours) = (theirs?, ours?);
    let is_among = |files: &[Symbols], name: &String| files.iter().any(|file| file.exports.contains(name));
    // For each import, a file that can't do without it.
    let mut imports = BTreeMap::<_, Option<_>>::new();
    for (file, symbols) in files.iter().zip(&theirs) {
        for (name, is_weak) in
            symbols.imports.iter().filter(|import| is_among(&ours, &import.0) || !is_among(&theirs, &import.0))
        {
            let dependant = imports.entry(name).or_default();
            *dependant = dependant.or((!is_weak).then_some(file));
        }
    }
    let all = imports.len();
    imports.retain(|name, _| !is_among(&ours, name));
    let missing = imports.iter().filter_map(|(name, file)| Some(format!("{name}, for {}", file_name((*file)?))));
    faults.extend(missing.map(|facts| ("Not served", facts)));
    let summary = match (imports.len(), imports.values().flatten().count()) {
        (0, _) => format!("all {all} are served"),
        (optional, 0) => format!("{} are served, and it can do without the other {optional}", all - optional),
        (_, missing) => format!("{missing} of {all} are not served"),
    };
    Ok(("MPI imports", summary))
}
