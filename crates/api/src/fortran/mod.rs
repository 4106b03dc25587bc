//! MPI's Fortran routines (MPI 5.0, chapter 19), worked out from its C functions.

mod constants;
mod entry_points;
mod modules;
mod sentinels;
mod vendor_modules;

pub use modules::Compiler;

use crate::exports::Export;
use crate::functions::{Mode, Parameter};
use crate::kinds::Class;
use crate::{Abi, Api, Symbol};

/// A C function, as Fortran sees it.
#[derive(Clone, Copy)]
struct Routine<'a>(&'a Symbol);

/// What a parameter is in Fortran.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// With the name of its kind, unless that is the default.
    Integer(Option<&'static str>),
    Logical,
    Handle,
    Status,
    Text,
    /// An array of strings.
    Texts,
    /// For each command, an array of strings.
    TextTable,
    Ranges,
    Buffer(Shape),
    /// An integer that stands where C has a pointer: an attribute, or a callback's state.
    Word,
    /// The address of memory that MPI has allocated.
    Allocation,
    /// The address of a buffer that was attached, which only `mpi_f08` returns.
    Detached,
    Callback,
}

/// What a routine makes of an array section with gaps.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// It is used as if it had none.
    Any,
    Contiguous,
    /// Only its address matters.
    Unused,
}

/// One of the ways in which a routine is called.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Binding {
    /// It is that of `mpi_f08`, and not that of `mpif.h` and `mpi`.
    is_f08: bool,
    buffers: Buffers,
}

/// What a routine is given for a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Buffers {
    /// For a section with gaps, that of a copy which lasts only as long as the call.
    Address,
    /// gfortran's own descriptor. For a section of one component of a derived type, it describes such a copy.
    Gfortran,
    /// The descriptor of `ISO_Fortran_binding.h`, through an interface with `bind(C)`.
    Interoperable,
}

impl<'a> Routine<'a> {
    fn of(symbol: &'a Symbol) -> Option<Self> {
        let is_for_c = ["Conversions for Fortran", "Handle conversions", "Accelerators"].contains(&symbol.section);
        (!is_for_c && !symbol.name.starts_with("T_")).then_some(Self(symbol))
    }

    /// MPI-1 had default integers where there are now addresses.
    fn is_from_mpi_1(self) -> bool {
        self.0.is_removed || ["Attr_", "Keyval_"].iter().any(|start| self.0.name.starts_with(start))
    }

    fn is_large(self) -> bool {
        self.0.name.ends_with("_c")
    }

    fn has_error_code(self) -> bool {
        self.0.returns.is_none() && !self.0.variadic
    }

    /// `None` for the program's arguments, which Fortran doesn't pass.
    fn role(self, parameter: &Parameter) -> Option<Role> {
        let (kind, name) = (parameter.kind, &*parameter.name);
        Some(match (kind.class, kind.name, name) {
            (.., "argc" | "argv") if self.0.section != "Dynamic processes" => return None,
            (_, "bool", _) | (.., "logical_true" | "logical_false") => Role::Logical,
            (Class::Integer | Class::Double, ..) => Role::Integer(self.integer_kind(&self.0.c_type(parameter))),
            (Class::Handle | Class::WideHandle, ..) => Role::Handle,
            (Class::Status, ..) => Role::Status,
            (_, "string" | "late_string", _) => Role::Text,
            (_, "strings", _) => Role::Texts,
            (_, "string_lists", _) => Role::TextTable,
            (_, "triples", _) => Role::Ranges,
            (_, "fn" | "large_fn", _) => Role::Callback,
            (.., "attribute_val" | "extra_state") => Role::Word,
            (.., "baseptr") => Role::Allocation,
            (.., "buffer_addr") => Role::Detached,
            (_, "pointer", "base" | "buffer") => Role::Buffer(Shape::Contiguous),
            (_, "pointer", "location" | "buf") => Role::Buffer(Shape::Unused),
            _ => Role::Buffer(Shape::Any),
        })
    }

    fn integer_kind(self, c_type: &str) -> Option<&'static str> {
        match c_type {
            "MPI_Aint" if !self.is_from_mpi_1() => Some("MPI_ADDRESS_KIND"),
            "MPI_Count" => Some("MPI_COUNT_KIND"),
            "MPI_Offset" => Some("MPI_OFFSET_KIND"),
            _ => None,
        }
    }

    fn parameters(self) -> impl Iterator<Item = (&'a Parameter, Role)> {
        self.0.parameters.iter().filter_map(move |parameter| Some((parameter, self.role(parameter)?)))
    }

    fn has(self, role: Role) -> bool {
        self.parameters().any(|other| other.1 == role)
    }

    fn has_buffer(self) -> bool {
        self.parameters().any(|(_, role)| matches!(role, Role::Buffer(_)))
    }

    /// Whether a copy of a buffer, which a compiler drops when the call returns, won't do.
    fn keeps_buffer(self) -> bool {
        let starts = |parameter: &Parameter| parameter.kind.name == "request" && parameter.mode == Mode::Out;
        let outlasts = self.0.parameters.iter().any(starts)
            || self.0.section.starts_with("One-sided")
            || self.0.name.contains("_begin");
        self.has_buffer() && outlasts || [Shape::Contiguous, Shape::Unused].iter().any(|&s| self.has(Role::Buffer(s)))
    }

    fn bindings(self) -> impl Iterator<Item = Binding> {
        let exists = move |&Binding { is_f08, buffers }: &Binding| {
            let is_left_out = if is_f08 { self.is_from_mpi_1() } else { self.is_large() };
            let takes_them = match buffers {
                Buffers::Address => true,
                Buffers::Gfortran if is_f08 => self.has_buffer(),
                _ => self.keeps_buffer(),
            };
            takes_them && !is_left_out
        };
        let both = |buffers| [false, true].map(|is_f08| Binding { is_f08, buffers });
        [Buffers::Address, Buffers::Gfortran, Buffers::Interoperable].into_iter().flat_map(both).filter(exists)
    }

    /// The name of the procedure (MPI 5.0, section 19.1.5).
    fn specific_name(self, binding: Binding) -> String {
        let suffix = match (binding.is_f08, binding.buffers != Buffers::Address) {
            (false, false) => "",
            (false, true) => "_fts",
            (true, false) => "_f08",
            (true, true) => "_f08ts",
        };
        self.0.c_name() + suffix
    }

    /// The Rust function that serves `binding`. Most serve `mpi_f08` too, whose types are laid out as integers.
    fn entry_point(self, binding: Binding) -> String {
        let is_f08 = binding.is_f08 && self.has(Role::Detached);
        format!("fortran_{}_{}", binding.buffers as u8, self.specific_name(Binding { is_f08, ..binding }))
    }

    /// Every symbol by which binaries call `binding`.
    fn linker_names(self, binding: Binding, abi: Abi) -> Vec<String> {
        let name = self.specific_name(binding);
        if binding.buffers == Buffers::Interoperable {
            return vec![format!("P{name}"), name];
        }
        let name = name.to_lowercase();
        let mut names = vec![format!("{name}_")];
        if !binding.is_f08 && self.has(Role::Allocation) {
            names.push(format!("{name}_cptr_"));
        }
        let is_mpichs_f08 = abi == Abi::Mpich && binding.is_f08;
        if is_mpichs_f08 && self.is_large() {
            // As MPICH 4.0 spelt it.
            names.push(format!("{}_large_", name.replace("_c_f08", "_f08")));
        }
        let twins = |name: &String| {
            let mpichs = is_mpichs_f08.then(|| format!("p{}", name.replacen('_', "r_", 1)));
            [Some(name.clone()), Some(format!("p{name}")), mpichs]
        };
        names.iter().flat_map(twins).flatten().collect()
    }
}

impl Api {
    fn routines(&self) -> impl Iterator<Item = Routine<'_>> {
        self.all_symbols().filter_map(Routine::of)
    }

    pub(crate) fn fortran_exports(&self) -> Vec<(String, Export)> {
        let mut exports = self.sentinel_exports();
        for routine in self.routines() {
            for binding in routine.bindings() {
                let names = routine.linker_names(binding, self.abi).into_iter();
                exports.extend(names.map(|name| (name, Export::Function(routine.entry_point(binding)))));
            }
        }
        exports
    }
}
