//! Writes the modules `mpi` and `mpi_f08`. They hold only declarations: every procedure is in the library.

use super::constants::callbacks;
use super::{Binding, Buffers, Role, Routine};
use crate::Api;
use crate::functions::{Mode, Parameter};
use crate::kinds::Class;

/// Whom the modules are for. That decides how buffers are passed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compiler {
    Gfortran,
    /// One before version 12, whose `bind(C)` mishandles descriptors.
    OldGfortran,
    Other,
}

impl Compiler {
    /// Routines that can do with a copy keep the names that tools wrap.
    fn binding(self, routine: Routine, is_f08: bool) -> Binding {
        let buffers = match self {
            Self::Gfortran if routine.keeps_buffer() => Buffers::Interoperable,
            Self::Gfortran | Self::OldGfortran if routine.keeps_buffer() || is_f08 && routine.has_buffer() => {
                Buffers::Gfortran
            }
            _ => Buffers::Address,
        };
        Binding { is_f08, buffers }
    }
}

/// The types that `MPI_Sizeof` takes, each with the library's name for it.
const SIZED_TYPES: [(&str, &str); 12] = [
    ("character(len=*)", "character"),
    ("logical", "logical"),
    ("integer(1)", "int8"),
    ("integer(2)", "int16"),
    ("integer(4)", "int32"),
    ("integer(8)", "int64"),
    ("real(4)", "real32"),
    ("real(8)", "real64"),
    ("complex(4)", "complex32"),
    ("complex(8)", "complex64"),
    ("real(16)", "real128"),
    ("complex(16)", "complex128"),
];

fn lines(statements: impl IntoIterator<Item = String>) -> String {
    statements.into_iter().map(|statement| statement + "\n").collect()
}

/// Joins `items` with commas, within Fortran's limits on the length and the number of lines.
fn list(items: &[String]) -> String {
    let mut lines = vec![String::new()];
    for item in items {
        match lines.last_mut() {
            Some(line) if line.is_empty() => line.clone_from(item),
            Some(line) if line.len() + item.len() < 80 => *line += &format!(", {item}"),
            _ => lines.push(item.clone()),
        }
    }
    lines.join(", &\n")
}

fn integer(kind: Option<&str>) -> String {
    kind.map_or("integer".into(), |kind| format!("integer({kind})"))
}

impl Routine<'_> {
    pub(super) fn result_type(self) -> Option<String> {
        let kind = self.0.returns?;
        Some(if kind.class == Class::Double {
            "double precision".into()
        } else {
            integer(self.integer_kind(kind.c_type))
        })
    }

    fn declaration(self, parameter: &Parameter, role: Role, Binding { is_f08, buffers }: Binding) -> String {
        let name = &parameter.name;
        let array = if parameter.is_array { "(*)" } else { "" };
        // Unless it is a target, gfortran takes it that no later call can touch it, and keeps it in registers.
        let kept = if self.keeps_buffer() { ", target" } else { "" };
        let (of_type, shape) = match role {
            Role::Integer(kind) => (integer(kind), array),
            Role::Logical => ("logical".into(), array),
            Role::Handle | Role::Status if is_f08 => (format!("type({})", parameter.kind.c_type), array),
            Role::Handle => ("integer".into(), array),
            Role::Status => ("integer".into(), if parameter.is_array { "(MPI_STATUS_SIZE, *)" } else { "(*)" }),
            Role::Text => ("character(len=*)".into(), ""),
            Role::Texts => ("character(len=*)".into(), "(*)"),
            Role::TextTable => ("character(len=*)".into(), "(count, *)"),
            Role::Ranges => ("integer".into(), "(3, *)"),
            Role::Allocation | Role::Detached if is_f08 => ("type(c_ptr)".into(), ""),
            Role::Word | Role::Allocation => (integer(self.integer_kind("MPI_Aint")), ""),
            Role::Callback if is_f08 => {
                return format!("procedure({}) :: {name}", self.0.c_type(parameter).trim_end_matches(" *"));
            }
            Role::Callback => return format!("external {name}"),
            Role::Buffer(_) if buffers != Buffers::Address => {
                let intent = if parameter.mode == Mode::In { ", intent(in)" } else { "" };
                return format!("type(*){intent}{kept}{} :: {name}(..)", kept.replace("target", "asynchronous"));
            }
            Role::Buffer(_) | Role::Detached => {
                let unchecked = format!("ATTRIBUTES NO_ARG_CHECK :: {name}");
                return format!(
                    "!GCC$ {unchecked}\n!DEC$ {unchecked}\n!DIR$ IGNORE_TKR {name}\ntype(*){kept} :: {name}(*)"
                );
            }
        };
        // The library may write these after the call, or hand them to a callback that does.
        let is_kept = matches!(&*self.0.name, "Grequest_start" | "Comm_iagree") && role != Role::Handle;
        let intent = match parameter.mode {
            _ if is_kept => ", target",
            _ if self.0.name == "Cancel" => ", intent(in)",
            Mode::Value
                if name.starts_with("logical_") && self.0.name.starts_with("Abi_get") && role == Role::Logical =>
            {
                ""
            }
            Mode::Value | Mode::Raw | Mode::In => ", intent(in)",
            // These may be special constants, or be left as they are.
            _ if parameter.is_array || matches!(role, Role::Status | Role::Text | Role::Word) => "",
            Mode::Out => ", intent(out)",
            Mode::InOut => ", intent(inout)",
        };
        format!("{of_type}{intent} :: {name}{shape}")
    }

    /// Declares the procedure of this `name`, and its twin for profiling.
    fn interface(self, name: &str, binding: Binding) -> String {
        let mut names: Vec<_> = self.parameters().map(|(parameter, _)| parameter.name.clone()).collect();
        let mut body = lines(self.parameters().map(|(parameter, role)| self.declaration(parameter, role, binding)));
        if self.has_error_code() {
            names.push("ierror".into());
            body += &format!("integer, {}intent(out) :: ierror\n", if binding.is_f08 { "optional, " } else { "" });
        }
        body.extend(self.result_type().map(|of_type| format!("{of_type} :: {name}\n")));
        let (keyword, names) = (if self.0.returns.is_some() { "function" } else { "subroutine" }, list(&names));
        let [own, twins] = match binding.buffers {
            Buffers::Interoperable => {
                [format!(" &\nbind(C, name=\"{name}\")"), format!(", bind(C, name=\"P{name}\") &\n")]
            }
            _ => Default::default(),
        };
        format!(
            "interface\n{keyword} {name}({names}){own}\nimport\n{body}end {keyword}\nend interface\n\
             procedure({name}){twins} :: P{name}\n"
        )
    }

    /// What tells two procedures of one generic name apart. All of MPI's named kinds have the same size.
    fn signature(self) -> Vec<bool> {
        self.parameters().map(|(_, role)| matches!(role, Role::Integer(Some(_)))).collect()
    }
}

fn generic(name: &str, specifics: &[String]) -> String {
    let block = |prefix| {
        let specifics: Vec<_> = specifics.iter().map(|specific| format!("{prefix}{specific}")).collect();
        format!("interface {prefix}{name}\nprocedure {}\nend interface\n", specifics.join(", "))
    };
    block("") + &block("P")
}

impl Api {
    /// The source of the modules.
    pub fn fortran_modules(&self, compiler: Compiler) -> String {
        let is_gfortran = compiler != Compiler::Other;
        let parts = [
            ("TYPES", self.types_and_operators()),
            ("SIZEOF", sizeof(is_gfortran)),
            ("HOLDERS_CALLBACKS", holders_callbacks()),
            ("SUBARRAYS", format!(".{is_gfortran}.")),
            ("INTEGERS", self.constant_definitions(false, false)),
            ("HANDLES", self.constant_definitions(true, false) + &lines(self.sentinels_in_common())),
            ("F08_HANDLES", self.constant_definitions(true, true) + &lines(self.sentinels_in_f08())),
        ];
        let parts = parts.into_iter().chain(self.integer_procedures(compiler)).chain(self.f08_procedures(compiler));
        let fill = |text: String, (name, part): (&str, String)| text.replace(&format!("@{name}@"), part.trim_end());
        parts.fold(include_str!("../../table/modules.f90").into(), fill)
    }

    fn constant_definitions(&self, handles: bool, is_f08: bool) -> String {
        let chosen = self.fortran_constants().into_iter().filter(|constant| constant.is_handle() == handles);
        lines(chosen.map(|constant| match (&constant.name, constant.c_type, constant.value) {
            (name, c_type, value) if is_f08 => format!("type({c_type}), parameter :: {name} = {c_type}({value})"),
            (name, _, value) => format!("{}, parameter :: {name} = {value}", constant.integer_type()),
        }))
    }

    fn types_and_operators(&self) -> String {
        let (before, size) = (self.integer("F_SOURCE"), self.integer("F_STATUS_SIZE"));
        let hidden =
            |name, count| if count > 0 { format!("integer(c_int), private :: {name}({count})\n") } else { "".into() };
        let (before, after) = (hidden("before", before), hidden("after", size - before - 3));
        let mut text = format!(
            "type, bind(C) :: MPI_Status\n{before}integer(c_int) :: MPI_SOURCE, MPI_TAG, MPI_ERROR\n{after}end type\n"
        );
        for handle in self.handle_types() {
            text += &format!("type, bind(C) :: {handle}\ninteger(c_int) :: MPI_VAL\nend type\n");
            for (operator, word) in [("==", "eq"), ("/=", "ne")] {
                text += &format!(
                    "interface operator({operator})\nelemental logical function {handle}_{word}(left, right)\nimport\n\
                     type({handle}), intent(in) :: left, right\nend function\nend interface\nprivate {handle}_{word}\n"
                );
            }
        }
        text
    }

    /// As C names them.
    pub(crate) fn handle_types(&self) -> Vec<&'static str> {
        let nulls = self.fortran_constants().into_iter().filter(|constant| constant.name.ends_with("_NULL"));
        nulls.filter(|constant| constant.is_handle()).map(|constant| constant.c_type).collect()
    }

    /// The routines of `mpi` are not generic, since that would forbid passing an array's element for an array.
    fn integer_procedures(&self, compiler: Compiler) -> [(&'static str, String); 2] {
        // The list of renames may not be empty.
        let (mut text, mut renames) = (String::new(), vec!["MPI_Comm => MPI_Comm".to_string()]);
        for routine in self.routines().filter(|routine| !routine.is_large()) {
            let binding = compiler.binding(routine, false);
            let (name, specific) = (routine.0.c_name(), routine.specific_name(binding));
            let interface = routine.interface(&specific, binding);
            if routine.has(Role::Allocation) {
                let twin = format!("{name}_cptr");
                let declaration = "integer(MPI_ADDRESS_KIND), intent(out) :: baseptr";
                text += &routine.interface(&twin, binding).replace(declaration, "type(c_ptr), intent(out) :: baseptr");
                text += &(interface + &generic(&name, &[specific, twin]));
                continue;
            }
            text += &interface;
            if specific != name {
                renames.extend(["", "P"].map(|prefix| format!("{prefix}{name} => {prefix}{specific}")));
            }
        }
        text += &lines(callbacks().into_iter().map(|(name, _)| format!("external {name}")));
        [("PROCEDURES", text), ("RENAMES", list(&renames))]
    }

    fn f08_procedures(&self, compiler: Compiler) -> [(&'static str, String); 2] {
        let (mut text, mut renames) = (String::new(), Vec::new());
        for routine in self.routines().filter(|routine| !routine.is_from_mpi_1() && !routine.is_large()) {
            let (name, binding) = (routine.0.c_name(), compiler.binding(routine, true));
            let mut specifics = vec![routine.specific_name(binding)];
            text += &routine.interface(&specifics[0], binding);
            if let Some(large) = self.routines().find(|other| other.0.name.strip_suffix("_c") == Some(&routine.0.name))
            {
                let specific = large.specific_name(binding);
                text += &large.interface(&specific, binding);
                if large.signature() != routine.signature() {
                    specifics.push(specific);
                } else if large.has(Role::Callback) {
                    text += &generic(&large.0.c_name(), &[specific]);
                }
            }
            text += &generic(&name, &specifics);
        }
        let large = ("MPI_CONVERSION_FN_NULL_C".into(), Some("MPI_Datarep_conversion_function_c".into()));
        for (name, interface) in callbacks().into_iter().chain([large]) {
            if let Some(interface) = interface {
                text += &format!("procedure({interface}) :: {name}_f08\n");
                renames.push(format!("{name} => {name}_f08"));
            }
        }
        [("F08_PROCEDURES", text), ("F08_RENAMES", list(&renames))]
    }
}

/// Not every compiler has the last two types.
fn sizeof(is_gfortran: bool) -> String {
    let specific = |(of_type, word): &(&str, &str)| {
        format!(
            "subroutine MPI_Sizeof_{word}_scalar(x, size, ierror)\n{of_type}, intent(in) :: x(..)\n\
             integer, intent(out) :: size\ninteger, optional, intent(out) :: ierror\nend subroutine\n"
        )
    };
    SIZED_TYPES[..SIZED_TYPES.len() - if is_gfortran { 0 } else { 2 }].iter().map(specific).collect()
}

/// The interfaces of error handlers and of attributes' callbacks, which differ only in the object that they are for.
fn holders_callbacks() -> String {
    let handler = |holder| {
        format!(
            "subroutine MPI_{holder}_errhandler_function(object, error_code)\nimport\n\
             type(MPI_{holder}) :: object\ninteger :: error_code\nend subroutine\n"
        )
    };
    let attributes = |(holder, of_type)| {
        let shared = format!("import\ntype(MPI_{of_type}) :: object\ninteger :: keyval, ierror");
        format!(
            "subroutine MPI_{holder}_copy_attr_function(object, keyval, extra_state, value_in, value_out, flag, ierror)\n\
             {shared}\ninteger(MPI_ADDRESS_KIND) :: extra_state, value_in, value_out\nlogical :: flag\nend subroutine\n\
             subroutine MPI_{holder}_delete_attr_function(object, keyval, attribute_val, extra_state, ierror)\n\
             {shared}\ninteger(MPI_ADDRESS_KIND) :: attribute_val, extra_state\nend subroutine\n"
        )
    };
    ["Comm", "File", "Session", "Win"].map(handler).concat()
        + &[("Comm", "Comm"), ("Type", "Datatype"), ("Win", "Win")].map(attributes).concat()
}
