//! Writes the Rust of the entry point for each C symbol.
//!
//! An entry point checks each argument as its kind says, passes the results to a function in `calls`, and hands any
//! error to the right error handler.

use crate::functions::{Form, Mode, Parameter};
use crate::kinds::{Check, Class};
use crate::{Api, Symbol};

impl Api {
    pub fn rust_entry_points(&self) -> String {
        let names: String = self.all_symbols().map(|symbol| format!("\"{}\",", symbol.c_name())).collect();
        let functions: String =
            self.all_symbols().enumerate().map(|(index, symbol)| EntryPoint { symbol }.write(index)).collect();
        format!("pub static FUNCTIONS: &[&str] = &[{names}];\n{functions}")
    }
}

pub(crate) struct EntryPoint<'a> {
    pub symbol: &'a Symbol,
}

/// Parameters get a prefix, since some have names that Rust keeps for itself.
fn variable(name: &str) -> String {
    format!("c_{name}")
}

pub(crate) fn rust_type(class: Class, c_type: &str) -> &'static str {
    match (class, c_type) {
        (Class::Integer, "MPI_Aint" | "MPI_Count" | "MPI_Offset") => "i64",
        (Class::Integer, _) => "i32",
        (Class::Handle, _) => "CHandle",
        (Class::WideHandle, _) => "usize",
        (Class::Pointer, _) => "*mut c_void",
        (Class::Status, _) => "CStatus",
        (Class::Double, _) => "f64",
    }
}

impl EntryPoint<'_> {
    /// The parameters and the result.
    pub fn signature(&self) -> String {
        let declare = |parameter: &Parameter| format!("{}: {}", variable(&parameter.name), self.rust_type(parameter));
        let list = self.symbol.parameters.iter().map(declare).collect::<Vec<_>>().join(", ");
        format!("({list}) -> {}", self.symbol.returns.map_or("i32", |kind| rust_type(kind.class, kind.c_type)))
    }

    /// `index` is its place among the functions.
    fn write(&self, index: usize) -> String {
        let (name, Symbol { parameters, returns, served_by, .. }) = (self.symbol.c_name(), self.symbol);
        let arguments: String = parameters.iter().map(|parameter| variable(&parameter.name) + " as _,").collect();
        let mut body = match returns {
            Some(_) if served_by != "same_handle" => format!("calls::{served_by}({arguments}) as _"),
            Some(kind) if kind.class == Class::Integer => format!("Handle::from_c({arguments}).to_fortran()"),
            Some(kind) => format!("Handle::from_fortran({}, {arguments}).to_c() as _", kind.null()),
            None => {
                let (work, blame) = (self.work(), self.blame());
                format!(
                    "match attempt(#[inline(always)] || {{ {work} }}) {{ Ok(()) => 0, Err(error) => raise(\"{name}\", {blame}, error) }}"
                )
            }
        };
        let (signature, mut told) = (self.signature(), String::new());
        if self.symbol.told_language {
            told = format!(
                "pub unsafe fn told_{name}(language: Language, {} {{ unsafe {{ {body} }} }}\n",
                &signature[1..]
            );
            body = format!("told_{name}(Language::C, {arguments})");
        }
        if self.is_observed() {
            told += &format!(
                "#[cold]\n#[inline(never)]\nunsafe fn observed_{name}{} {{ unsafe {{ (!observer::is_passing()).then(|| \
                 observer::observe({index}, &{}, &|| P{name}({arguments}))) }} }}\n",
                signature.replace("-> i32", "-> Option<i32>"),
                self.observed_arguments(),
            );
            body = format!(
                "if observer::is_on() && let Some(code) = observed_{name}({arguments}) {{ return code; }}\n{body}"
            );
        }
        // Fortran's entry points call these, and are not to have copies.
        format!(
            "{told}#[unsafe(no_mangle)]\n#[inline(never)]\npub unsafe extern \"C\" fn P{name}{signature} {{ unsafe {{ {body} }} }}\n"
        )
    }

    /// Calls that never wait and move no data would only cloud a profile, and have nothing to check.
    fn is_observed(&self) -> bool {
        let Symbol { section, name, returns, .. } = self.symbol;
        let is_local = ["Statuses", "Datatypes", "Groups", "Attributes", "Errors", "Info objects", "Tools"]
            .contains(section)
            || *section == "Environment" && name != "Finalize"
            || section.starts_with("Conversions")
            || self.symbol.is_removed
            || ["_rank", "_size", "_name"].iter().any(|end| name.ends_with(end) && name.starts_with("Comm_"));
        returns.is_none() && !is_local
    }

    /// The abi crate's `Arguments`.
    fn observed_arguments(&self) -> String {
        let Symbol { name, served_by, parameters, .. } = self.symbol;
        let field = |parameter: &Parameter| {
            let (kind, value) = (parameter.kind.name, variable(&parameter.name));
            let memory = if parameter.mode == Mode::In { "read" } else { "written" };
            let valid =
                || format!("(|| Ok::<_, Error>({}))().ok()", self.checked(parameter).replace("::data(", "::items("));
            Some(match (kind, parameter.mode) {
                ("comm", Mode::Value) if parameter.name == "comm" => {
                    format!("comm: Some({}.1),", self.named(parameter))
                }
                ("dest" | "source" | "root", _) => format!("{kind}: Some({value} as i64),"),
                ("data" | "items", _) => format!("{memory}: {}.map(Memory::Items),", valid()),
                ("blocks" | "typed_blocks", _) => format!("{memory}: {}.map(Memory::Varying),", valid()),
                ("request", _) if parameter.is_array => format!("requests: {},", valid()),
                ("request", Mode::Out) => format!("new_request: Some(Out::new(\"\", {value})),"),
                ("request", Mode::InOut) => format!("request: Some(Out::new(\"\", {value}).handle()),"),
                ("request", _) => format!("request: Some({}.1),", self.named(parameter)),
                _ => return None,
            })
        };
        let (fields, is_persistent) = (parameters.iter().filter_map(field).collect::<String>(), name.contains("_init"));
        format!(
            "Arguments {{ served_by: \"{served_by}\", is_persistent: {is_persistent}, {fields} ..Arguments::default() }}"
        )
    }

    fn rust_type(&self, parameter: &Parameter) -> String {
        let value = rust_type(parameter.kind.class, &self.symbol.c_type(parameter));
        let is_value = matches!(parameter.mode, Mode::Value | Mode::Raw) || parameter.kind.class == Class::Pointer;
        if is_value { value.into() } else { format!("*mut {value}") }
    }

    fn work(&self) -> String {
        let symbol = self.symbol;
        let is_partner = |name: &String| symbol.parameters.iter().any(|other| other.partners.contains(name));
        let passed: Vec<_> = symbol.parameters.iter().filter(|parameter| !is_partner(&parameter.name)).collect();
        // Communicators come first, since ranks are checked against them.
        let (comms, others): (Vec<&Parameter>, Vec<_>) =
            passed.iter().partition(|parameter| parameter.kind.name == "comm");
        let check = |parameter: &Parameter| format!("let v_{} = {};\n", parameter.name, self.checked(parameter));
        let checks: String = comms.into_iter().chain(others).map(check).collect();

        let own = passed.len() - symbol.form.map_or(0, |form| form.added_parameters().len());
        let width = if symbol.told_width { format!("{},", symbol.large) } else { String::new() };
        let arguments: String = passed[..own].iter().map(|parameter| format!("v_{},", parameter.name)).collect();
        let language = if symbol.told_language { "language," } else { "" };
        let call = format!("calls::{}({language}{width}{arguments})", symbol.served_by);
        checks
            + &match symbol.form {
                None => call,
                Some(Form::Blocking) => format!("calls::run_collective(v_comm, &{call}?)"),
                Some(Form::Nonblocking) => format!("calls::start_collective(v_comm, {call}?, v_request)"),
                Some(Form::Persistent) => format!("calls::plan_collective(v_comm, {call}?, v_request)"),
            }
    }

    /// The parameter's value, unchecked, with its name for error messages.
    fn named(&self, parameter: &Parameter) -> String {
        let (name, value) = (&parameter.name, variable(&parameter.name));
        match parameter.kind.class {
            _ if parameter.is_array => format!("Unsized::new(\"{name}\", {value})"),
            Class::Integer => format!("Named(\"{name}\", {value} as i64)"),
            _ if parameter.kind.name == "comm" => format!("Named(\"{name}\", Handle::of_comm({value} as u64))"),
            Class::Handle | Class::WideHandle => format!("Named(\"{name}\", Handle::from_c({value} as u64))"),
            _ => format!("Named(\"{name}\", {value})"),
        }
    }

    fn checked(&self, parameter: &Parameter) -> String {
        let (name, value, named) = (&parameter.name, variable(&parameter.name), self.named(parameter));
        let find =
            |name: &String| self.symbol.parameters.iter().find(|other| other.name == *name).expect("a partner exists");
        let partners: String = parameter.partners.iter().map(|name| format!(", {}", self.named(find(name)))).collect();
        let required = if parameter.nullable { "" } else { ".required()?" };
        match (parameter.mode, parameter.kind.class, parameter.kind.check) {
            (Mode::Out, Class::Status, _) if parameter.is_array => {
                let count = variable(&self.symbol.parameters[0].name);
                format!("StatusOut::several(Named(\"{name}\", {value}), {count})?")
            }
            (Mode::Out, Class::Status, _) => format!("StatusOut::new({named})?"),
            (_, Class::Status, _) => format!("check::status({named})?"),
            _ if parameter.is_array => match parameter.partners.first().map(find) {
                Some(length) => format!("{named}.take({})?", self.length(length)),
                None => named,
            },
            (Mode::Out, ..) if parameter.kind.name == "string" => {
                format!("TextOut::new(\"{name}\", {value}){required}")
            }
            (Mode::Out, Class::Pointer, _) => format!("Out::new(\"{name}\", {value}.cast::<usize>()){required}"),
            (Mode::Out | Mode::InOut, ..) => format!("Out::new(\"{name}\", {value}){required}"),
            (Mode::Raw, ..) | (_, Class::Handle | Class::WideHandle, Check::Nothing) => named,
            (_, Class::Pointer, Check::Nothing) => format!("Address::new({named})"),
            (_, _, Check::Nothing) => format!("{value} as i64"),
            (_, _, Check::By(check)) => format!("check::{check}({named}{partners})?"),
            (_, _, Check::OnComm(check)) => format!("check::{check}({named}, v_comm)?"),
        }
    }

    fn length(&self, length: &Parameter) -> String {
        let check = if let Check::By(check) = length.kind.check { check } else { "natural" };
        format!("check::{check}({})?", self.named(length))
    }

    /// Whose error handler hears of a failure.
    fn blame(&self) -> String {
        let holder = |kind| {
            let parameters = &self.symbol.parameters;
            let found = parameters.iter().find(|p| p.kind.name == kind && p.mode != Mode::Out && !p.is_array)?;
            let value = variable(&found.name);
            Some(match found.mode {
                Mode::InOut => format!("Out::new(\"\", {value}).handle()"),
                _ => format!("Handle::from_c({value} as u64)"),
            })
        };
        let is_constructor = || self.symbol.parameters.iter().any(|parameter| parameter.mode == Mode::Out);
        match self.symbol.name.split('_').next() {
            Some("T") => "Blame::Tool".into(),
            Some("File" | "Register") => format!("Blame::File({})", holder("file").unwrap_or("c::FILE_NULL".into())),
            _ => None
                .or_else(|| Some(format!("Blame::Comm({})", holder("comm")?)))
                .or_else(|| Some(format!("Blame::Window({})", holder("win")?)))
                .or_else(|| Some(format!("Blame::Session({})", holder("session")?)))
                .or_else(|| Some(format!("Blame::Handler({})", holder("errhandler").filter(|_| is_constructor())?)))
                .unwrap_or("Blame::Process".into()),
        }
    }
}
