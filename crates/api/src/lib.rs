//! The tables of MPI's functions and constants, and all that is generated from them: the headers, the Fortran modules,
//! the entry points with their argument checks, the lists of exported symbols and the coverage page.
//!
//! The tables are part of the source, so a malformed line is a panic that names it.

#![forbid(unsafe_code)]

mod constants;
mod coverage;
mod entry_points;
mod exports;
mod fortran;
mod functions;
mod header;
mod kinds;
mod rust_constants;

pub use constants::{Constant, Value};
pub use coverage::coverage_page;
pub use fortran::Compiler;
pub use functions::Symbol;
pub use header::callbacks;
pub use tutti_job::Abi;

/// What one ABI has of the tables.
pub struct Api {
    pub abi: Abi,
    pub constants: Vec<Constant>,
    /// Each function in each of its forms and widths.
    pub symbols: Vec<Symbol>,
    /// What `mpi.h` lacks, but old Fortran sources use and every other MPI still links.
    for_fortran_only: (Vec<Constant>, Vec<Symbol>),
}

impl Api {
    pub fn new(abi: Abi) -> Self {
        let (old_constants, constants) =
            constants::read(abi).into_iter().partition(|constant| constant.is_for_fortran_only);
        let (old_symbols, symbols) =
            functions::read(abi).into_iter().partition(|symbol| symbol.is_removed && abi == Abi::Standard);
        Self { abi, constants, symbols, for_fortran_only: (old_constants, old_symbols) }
    }

    fn all_constants(&self) -> impl Iterator<Item = &Constant> {
        self.constants.iter().chain(&self.for_fortran_only.0)
    }

    fn all_symbols(&self) -> impl Iterator<Item = &Symbol> {
        self.symbols.iter().chain(&self.for_fortran_only.1)
    }
}

/// A table's lines, without comments and blank lines.
fn rows(table: &'static str) -> impl Iterator<Item = &'static str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}
