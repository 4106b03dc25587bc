//! Writes the Rust of the entry point for each Fortran procedure: it converts the arguments, calls the C function, and
//! converts back. The conversions themselves are in the abi crate's `fortran`.

use std::collections::BTreeSet;

use super::{Binding, Buffers, Role, Routine, Shape};
use crate::entry_points::{EntryPoint, rust_type};
use crate::functions::{Mode, Parameter};
use crate::{Abi, Api};

/// How one argument gets to C: what is done before the call, what is passed, and what is done after.
#[derive(Default)]
struct Passage {
    before: String,
    passed: String,
    after: String,
}

impl Passage {
    fn direct(passed: String) -> Self {
        Self { passed, ..Self::default() }
    }

    /// Through a variable that has the methods `pass` and, if it is an output, `store`.
    fn staged(parameter: &Parameter, made: String) -> Self {
        let name = &parameter.name;
        let is_output = matches!(parameter.mode, Mode::Out | Mode::InOut);
        Self {
            before: format!("let mut c_{name} = {made};\n"),
            passed: format!("c_{name}.pass()"),
            after: if is_output { format!("c_{name}.store();\n") } else { String::new() },
        }
    }
}

impl Api {
    pub fn rust_fortran_entry_points(&self) -> String {
        let (mut text, mut written) = (self.rust_sentinels(), BTreeSet::new());
        for routine in self.routines() {
            let (name, signature) = (routine.0.c_name(), EntryPoint { symbol: routine.0 }.signature());
            text += &format!("unsafe extern \"C\" {{ fn {name}{signature}; }}\n");
            for binding in routine.bindings().filter(|&binding| written.insert(routine.entry_point(binding))) {
                text += &routine.write(binding, self.abi);
            }
        }
        text
    }
}

impl Binding {
    /// Tools made for Open MPI wrap its Fortran names, and would see each call twice. All others expect C's.
    fn skips_tools(self, abi: Abi) -> bool {
        abi == Abi::OpenMpi && self.buffers == Buffers::Address
    }
}

impl Routine<'_> {
    fn write(self, binding: Binding, abi: Abi) -> String {
        let mut list: String =
            self.parameters().map(|(parameter, _)| format!("f_{}: Reference,", parameter.name)).collect();
        if self.has_error_code() {
            list += "ierror: Option<&mut i32>,";
        }
        let texts = self.parameters().filter(|(_, role)| matches!(role, Role::Text | Role::Texts | Role::TextTable));
        list.extend(texts.map(|(parameter, _)| format!("len_{}: usize,", parameter.name)));

        let (mut before, mut passed, mut after) = (String::new(), String::new(), String::new());
        for parameter in &self.0.parameters {
            let absent = || Passage::direct("0".into());
            let passage = self.role(parameter).map_or_else(absent, |role| self.passage(parameter, role, binding, abi));
            before += &passage.before;
            passed += &format!("{} as _,", passage.passed);
            after += &passage.after;
        }
        let name = self.0.c_name();
        let call = match self.0.told_language {
            true if self.is_from_mpi_1() => format!("entry_points::told_{name}(Language::OldFortran, {passed})"),
            true => format!("entry_points::told_{name}(Language::Fortran, {passed})"),
            false if binding.skips_tools(abi) => {
                format!("entry_points::P{name}({passed})")
            }
            false => format!("{name}({passed})"),
        };
        let (returns, end) = match self.0.returns {
            Some(kind) => (rust_type(kind.class, kind.c_type), "result"),
            None => ("()", if self.has_error_code() { "report(ierror, result)" } else { "" }),
        };
        format!(
            "#[unsafe(no_mangle)]\nunsafe extern \"C\" fn {}({list}) -> {returns} {{ unsafe {{\n\
             {before}let result = {call};\n{after}{end} }} }}\n",
            self.entry_point(binding)
        )
    }

    fn passage(self, parameter: &Parameter, role: Role, binding: Binding, abi: Abi) -> Passage {
        let (name, kind) = (&*parameter.name, parameter.kind);
        let (is_value, is_old) = (matches!(parameter.mode, Mode::Value | Mode::Raw), self.is_from_mpi_1());
        let staged = |made| Passage::staged(parameter, made);
        let direct = |function: &str| Passage::direct(format!("{function}(f_{name})"));
        let plain = || direct("");
        let descriptor = if binding.buffers == Buffers::Gfortran { "Gfortran" } else { "Interoperable" };
        match role {
            Role::Integer(_) if name.ends_with("keyval") && is_value && abi == Abi::Mpich => direct("mpichs_keyval"),
            Role::Integer(Some(_)) if is_value => direct("long"),
            Role::Integer(None) if is_value => direct("integer"),
            Role::Logical if is_value && kind.name == "bool" => direct("integer"),
            Role::Integer(None) if kind.name == "aint" => {
                staged(format!("Widened::new(f_{name}, {})", self.length(parameter, binding)))
            }
            Role::Integer(_) if name.ends_with("weights") => direct("weights"),
            Role::Integer(_) if name.ends_with("errcodes") => direct("error_codes"),
            Role::Integer(_) if ["buflen", "pset_len"].contains(&name) => staged(format!("TextLength::new(f_{name})")),
            Role::Integer(_) if name == "index" && !parameter.is_array => {
                Passage { after: format!("count_from_one(f_{name}, 1);\n"), ..plain() }
            }
            Role::Integer(_) if name == "array_of_indices" => Passage {
                before: "f_outcount.cast::<i32>().write(0);\n".into(),
                after: format!("count_from_one(f_{name}, integer(f_outcount));\n"),
                ..plain()
            },
            Role::Integer(_) | Role::Logical | Role::Ranges | Role::Allocation => plain(),
            Role::Handle if is_value && binding.skips_tools(abi) => {
                Passage::direct(format!("handle({}, f_{name}).to_own_c()", kind.null()))
            }
            Role::Handle if is_value => Passage::direct(format!("handle({}, f_{name}).to_c()", kind.null())),
            Role::Handle if parameter.is_array => {
                staged(format!("Handles::new({}, f_{name}, || {})", kind.null(), self.length(parameter, binding)))
            }
            Role::Handle if parameter.mode == Mode::Out => staged(format!("OneHandle::unset(f_{name})")),
            Role::Handle => staged(format!("OneHandle::new({}, f_{name})", kind.null())),
            Role::Status => direct("status"),
            Role::Text if parameter.mode == Mode::Out => staged(format!("TextRoom::new(f_{name}, len_{name})")),
            Role::Text => {
                let keeps_indent = self.0.name.ends_with("set_name") || self.0.name == "Add_error_string";
                staged(format!("Text::new(f_{name}, len_{name}, {keeps_indent})"))
            }
            Role::Texts | Role::TextTable => {
                let shape = match (name, role) {
                    ("argv", _) => "arguments(",
                    (_, Role::Texts) => "commands(integer(f_count), ",
                    _ => "arguments_of_each(integer(f_count), ",
                };
                staged(format!("Texts::{shape}at_root(f_{name}, f_root, f_comm), len_{name})"))
            }
            Role::Buffer(_) if binding.buffers == Buffers::Address => direct("buffer"),
            Role::Buffer(Shape::Any) => staged(format!("Described::new::<{descriptor}>(f_{name})")),
            Role::Buffer(Shape::Unused) => direct("first_element"),
            Role::Buffer(Shape::Contiguous) => Passage {
                before: format!(
                    "if let Err(error) = require_contiguous::<{descriptor}>(\"{name}\", f_{name}) {{ return report(ierror, raise(\"{}\", Blame::Process, error)) }}\n",
                    self.0.c_name()
                ),
                ..direct("first_element")
            },
            // Both vendors hand a generalized request's callbacks the program's own variable, and programs rely on it.
            Role::Word if self.0.name == "Grequest_start" => plain(),
            Role::Word if is_value => direct(if is_old { "integer" } else { "long" }),
            Role::Word if is_old => staged(format!("Widened::new(f_{name}, 1)")),
            Role::Word => plain(),
            Role::Detached if binding.is_f08 => plain(),
            Role::Detached => Passage::direct("&mut 0_usize as *mut usize".into()),
            Role::Callback => direct("callback"),
        }
    }

    /// How many elements of an array the C function reads or writes.
    fn length(self, parameter: &Parameter, binding: Binding) -> String {
        let given = |name: &String| self.parameters().find(|(other, _)| other.name == *name);
        match (parameter.partners.first().and_then(given), &*parameter.name) {
            (Some((length, Role::Integer(Some(_)))), _) => format!("long(f_{})", length.name),
            (Some((length, _)), _) => format!("integer(f_{}).into()", length.name),
            (None, _) if !parameter.is_array => "1".into(),
            (None, "array_of_info") => "if is_root(f_root, f_comm) { integer(f_count).into() } else { 0 }".into(),
            (None, "sendtypes") if self.0.name.contains("eighbor") => "neighbors(f_comm).1".into(),
            (None, "recvtypes") if self.0.name.contains("eighbor") => "neighbors(f_comm).0".into(),
            (None, "sendtypes") if binding.buffers != Buffers::Address => {
                "if first_element(f_sendbuf) == c::IN_PLACE { 0 } else { peers(f_comm) }".into()
            }
            (None, "sendtypes") => "if is_in_place(f_sendbuf) { 0 } else { peers(f_comm) }".into(),
            (None, "recvtypes") => "peers(f_comm)".into(),
            (None, name) => panic!("the length of {name} in {} is unknown", self.0.name),
        }
    }
}
