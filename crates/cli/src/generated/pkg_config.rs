//! Files for pkg-config. Each finds the prefix from where it lies, so an installation can be moved.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use tutti_job::{Abi, Installation};

use super::{Content, File};
use crate::modules;
use crate::wrapper::{Language, link_flags};

pub fn files(installation: &Installation) -> Result<Vec<File>> {
    // The names that build systems ask for, with the ABI that they then expect: those for C and C++, and for Fortran.
    let names: [(Abi, &[&str], &[&str]); 3] = [
        (installation.default_abi(), &["tutti", "mpi", "mpi-c", "mpi-cxx"], &["mpi-fort"]),
        (Abi::OpenMpi, &["ompi", "ompi-c", "ompi-cxx"], &["ompi-fort", "ompi-f77", "ompi-f90"]),
        (Abi::Mpich, &["mpich"], &[]),
    ];
    let mut files = Vec::new();
    for (abi, names, fortran_names) in names {
        files.extend(packages(installation, abi, names, Default::default()));
        if !fortran_names.is_empty()
            && let Some(flags) = add_modules(abi, &mut files)?
        {
            files.extend(packages(installation, abi, fortran_names, flags));
        }
    }
    Ok(files)
}

fn joined(flags: &[OsString]) -> String {
    flags.iter().map(|flag| format!("{} ", flag.display())).collect()
}

/// They have the `first` flags, for compiling and for linking, before those for C.
fn packages(installation: &Installation, abi: Abi, names: &[&str], first: [String; 2]) -> impl Iterator<Item = File> {
    let [compile, link] = first;
    let [headers, libraries] = [installation.headers(abi), installation.libraries()]
        .map(|path| Path::new("${prefix}").join(path.strip_prefix(&installation.prefix).expect("it is installed")));
    let text = format!(
        "prefix=${{pcfiledir}}/../..\nincludedir={}\nlibdir={}\n\nName: Tutti\nDescription: MPI, in the {} ABI\n\
         Version: {}\nCflags: {compile}-I${{includedir}}\nLibs: {link}{}\n",
        headers.display(),
        libraries.display(),
        abi.name(),
        env!("CARGO_PKG_VERSION"),
        joined(&link_flags("${libdir}".as_ref(), abi)).trim_end(),
    );
    names.iter().map(move |name| (format!("lib/pkgconfig/{name}.pc"), Content::Bytes(text.clone().into())))
}

/// pkg-config can't have modules built at first use, so the usual compiler's are installed, if this machine has it.
/// Returns the flags for them.
fn add_modules(abi: Abi, files: &mut Vec<File>) -> Result<Option<[String; 2]>> {
    let compiler = Language::Fortran.default_compiler();
    let Ok(modules) = modules::for_compiler(&[compiler.into()], abi) else { return Ok(None) };
    let built = modules.compile_flags.iter().find_map(|flag| flag.to_str()?.strip_prefix("-I"));
    let (built, place) = (built.context("the modules have no directory")?, format!("tutti/{compiler}/{}", abi.name()));
    for entry in fs::read_dir(built)? {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        if path.extension().is_some_and(|extension| extension == "mod" || extension == "a") {
            files.push((format!("lib/{place}/{}", name.display()), Content::Bytes(fs::read(path)?)));
        }
    }
    let moved = |flags| joined(flags).replace(built, &format!("${{libdir}}/{place}"));
    Ok(Some([moved(&modules.compile_flags), moved(&modules.link_flags)]))
}
