//! The symbols of MPI that a file imports and exports.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use object::elf::{EM_AARCH64, R_AARCH64_COPY, R_X86_64_COPY};
use object::read::elf::{ElfFile64, FileHeader};
use object::{LittleEndian, Object, ObjectSymbol, ReadCache, RelocationFlags, RelocationTarget};

/// How the names start, in lower case: the standard's, the vendors' internals, Fortran's modules and the C++ binding.
const STARTS: [&str; 17] = [
    "mpi_",
    "pmpi_",
    "mpix_",
    "pmpix_",
    "mpio_",
    "ompi_",
    "opal_",
    "mpir_",
    "mpii_",
    "mpid",
    "mpl_",
    "__mpi_",
    "__pmpi_",
    "_zn3mpi",
    "_znk3mpi",
    "_ztin3mpi",
    "_ztvn3mpi",
];

/// A C++ namespace `mpi` is not the binding's `MPI`.
fn is_of_mpi(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    STARTS.iter().any(|start| lower.starts_with(start)) && (!name.starts_with("_Z") || name.contains("3MPI"))
}

#[derive(Default)]
pub struct Symbols {
    /// Each with whether it is weak.
    pub imports: Vec<(String, bool)>,
    pub exports: HashSet<String>,
}

fn with_elf<T>(path: &Path, read: impl FnOnce(ElfFile64<'_, LittleEndian, &ReadCache<File>>) -> T) -> Result<T> {
    let parse = || anyhow::Ok(read(ElfFile64::parse(&ReadCache::new(File::open(path)?))?));
    parse().with_context(|| format!("can't read {}", path.display()))
}

impl Symbols {
    pub fn of(path: &Path) -> Result<Self> {
        // The kernel's own library has no file.
        if !path.is_absolute() && !path.exists() {
            return Ok(Self::default());
        }
        with_elf(path, |file| {
            // An executable defines the data that it imports, and has the loader copy that in.
            let r_type =
                if file.elf_header().e_machine(LittleEndian) == EM_AARCH64 { R_AARCH64_COPY } else { R_X86_64_COPY };
            let relocations = file.dynamic_relocations().into_iter().flatten().map(|relocation| relocation.1);
            let copies = relocations.filter(|relocation| relocation.flags() == RelocationFlags::Elf { r_type });
            let copied: Vec<_> = copies.map(|relocation| relocation.target()).collect();
            let mut symbols = Self::default();
            for symbol in file.dynamic_symbols() {
                let Some(name) = symbol.name().ok().filter(|name| is_of_mpi(name)) else { continue };
                if symbol.is_undefined() || copied.contains(&RelocationTarget::Symbol(symbol.index())) {
                    symbols.imports.push((name.into(), symbol.is_weak() && symbol.is_undefined()));
                } else {
                    symbols.exports.insert(name.into());
                }
            }
            symbols
        })
    }
}

/// A stripped file hides it.
pub fn has_its_own_mpi(path: &Path) -> bool {
    let defines =
        with_elf(path, |file| file.symbols().any(|symbol| symbol.is_definition() && symbol.name() == Ok("PMPI_Init")));
    defines.unwrap_or(false)
}
