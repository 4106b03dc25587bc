//! What a program or a library needs, found out without running any of it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use object::elf::{DT_NEEDED, DT_RPATH, FileHeader64, PT_TLS};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{LittleEndian as Endian, ReadCache};
use tutti_job::{Abi, Installation};

pub struct Binary {
    /// The libraries that it names itself.
    pub needed: Vec<OsString>,
    pub has_rpath: bool,
    /// The size of its thread-local storage.
    pub tls: u64,
    interpreter: Option<PathBuf>,
}

impl Binary {
    /// Nothing, unless it is a dynamic 64-bit ELF file.
    pub fn read(path: &Path) -> Option<Self> {
        let file = &ReadCache::new(File::open(path).ok()?);
        let header = FileHeader64::<Endian>::parse(file).ok()?;
        let (segments, sections) = (header.program_headers(Endian, file).ok()?, header.sections(Endian, file).ok()?);
        let (entries, strings) = sections.dynamic(Endian, file).ok()??;
        let strings = sections.strings(Endian, file, strings).ok()?;
        let tagged = |tag| entries.iter().filter(move |entry| entry.tag32(Endian) == Some(tag));
        let interpreter = segments.iter().find_map(|segment| segment.interpreter(Endian, file).ok()?);
        Some(Self {
            needed: tagged(DT_NEEDED)
                .filter_map(|entry| strings.get(entry.val32(Endian)?).ok())
                .map(|name| OsStr::from_bytes(name).into())
                .collect(),
            has_rpath: tagged(DT_RPATH).next().is_some(),
            tls: segments.iter().find(|segment| segment.p_type(Endian) == PT_TLS).map_or(0, |tls| tls.p_memsz(Endian)),
            interpreter: interpreter.map(|path| OsStr::from_bytes(path).into()),
        })
    }
}

/// A library that a file needs, itself or through others.
pub struct Needed {
    /// As it was asked for, without any directory.
    pub name: OsString,
    pub path: Option<PathBuf>,
}

impl Needed {
    /// That of the library of ours that it leads to, if it does. Other libraries may share our directory.
    pub fn abi_in(&self, installation: &Installation) -> Option<Abi> {
        let path = self.path.as_deref()?;
        let abi = super::abi_of(path.file_name()?)?;
        (path.parent()?.canonicalize().ok()? == installation.libraries().canonicalize().ok()?).then_some(abi)
    }
}

/// Asks the loader, as `ldd` does. It is our own loader, since the one that a file names could be any program.
pub fn trace(file: &Path, variables: &[(OsString, OsString)]) -> Result<Vec<Needed>> {
    let loader = Binary::read("/proc/self/exe".as_ref()).and_then(|own| own.interpreter);
    let mut command = Command::new(loader.context("can't find the dynamic loader")?);
    // `$ORIGIN` is where a program really is.
    command.arg(file.canonicalize()?).env_remove("LD_AUDIT").envs(variables.iter().cloned());
    let listing = command.env("LD_TRACE_LOADED_OBJECTS", "1").output().context("can't run the dynamic loader")?;
    anyhow::ensure!(listing.status.success(), "{}", String::from_utf8_lossy(&listing.stderr).trim());
    // A line is `NAME => PATH (ADDRESS)`, `NAME => not found` or `PATH (ADDRESS)`.
    let needed = |line: &str| {
        let (line, is_found) = line.rsplit_once(" (0x").map_or((line, false), |halves| (halves.0, true));
        let (name, path) = line.split_once(" => ").unwrap_or((line, line));
        Some(Needed { name: Path::new(name).file_name()?.into(), path: is_found.then(|| path.into()) })
    };
    Ok(String::from_utf8_lossy(&listing.stdout).lines().filter_map(|line| needed(line.strip_prefix('\t')?)).collect())
}
