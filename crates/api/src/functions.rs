//! Reads the function table, whose syntax its first lines describe.

use crate::kinds::Kind;
use crate::{Abi, rows};

/// One C function.
#[derive(Clone, Debug)]
pub struct Symbol {
    /// Without its prefix.
    pub name: String,
    pub section: &'static str,
    pub is_extension: bool,
    pub(crate) is_removed: bool,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) variadic: bool,
    /// What it returns, if that is not an error code.
    pub(crate) returns: Option<&'static Kind>,
    pub(crate) large: bool,
    pub(crate) form: Option<Form>,
    pub(crate) told_width: bool,
    pub(crate) told_language: bool,
    pub(crate) served_by: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

impl Form {
    /// Those that follow the row's own.
    pub fn added_parameters(self) -> &'static [&'static str] {
        match self {
            Self::Blocking => &[],
            Self::Nonblocking => &["request: out request"],
            Self::Persistent => &["info: hints", "request: out request"],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Value,
    Raw,
    /// A pointer to what is only read.
    In,
    Out,
    InOut,
}

#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub name: String,
    pub kind: &'static Kind,
    pub mode: Mode,
    pub nullable: bool,
    pub is_array: bool,
    /// The parameters that it is checked with, or an array's length.
    pub partners: Vec<String>,
    /// The name of a callback's type.
    pub callback: String,
}

impl Parameter {
    fn parse(text: &str) -> Option<Self> {
        let (name, spec) = text.split_once(": ").unwrap_or((text, text));
        let (first, rest) = spec.split_once(' ').unwrap_or_default();
        let (mode, spec) = match first.trim_end_matches('?') {
            "raw" => (Mode::Raw, rest),
            "in" | "const" => (Mode::In, rest),
            "out" => (Mode::Out, rest),
            "inout" => (Mode::InOut, rest),
            _ if spec.starts_with('[') || spec == "string" => (Mode::In, spec),
            _ => (Mode::Value, spec),
        };
        let mut words =
            spec.split(['[', ']', '(', ')', ';', ',', ' ']).filter(|word| !word.is_empty()).map(String::from);
        let kind = Kind::named(&words.next()?)?;
        let callback = if kind.name.ends_with("fn") { words.next()? } else { String::new() };
        let (nullable, is_array) = (first.ends_with('?'), spec.starts_with('['));
        Some(Self { name: name.into(), kind, mode, nullable, is_array, partners: words.collect(), callback })
    }
}

/// Splits at the commas that are outside parentheses.
fn split_parameters(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let is_separator = move |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == ',' && depth == 0
    };
    list.split(is_separator).map(str::trim).filter(|text| !text.is_empty())
}

/// Every symbol that one line of the table stands for.
fn expand(line: &str, section: &'static str, note: &str) -> Option<Vec<Symbol>> {
    let (name, rest) = line.split_once('(')?;
    let (list, flags) = rest.rsplit_once(')')?;
    let flags: Vec<_> = flags.split_whitespace().collect();
    let plain = Symbol {
        name: name.into(),
        section,
        is_extension: note == "extension",
        is_removed: note == "removed",
        parameters: split_parameters(list)
            .filter(|&text| text != "...")
            .map(Parameter::parse)
            .collect::<Option<_>>()?,
        variadic: list.ends_with("..."),
        returns: if let ["->", kind, ..] = flags[..] { Some(Kind::named(kind)?) } else { None },
        large: false,
        form: flags.contains(&"+forms").then_some(Form::Blocking),
        told_width: flags.contains(&"+width"),
        told_language: flags.contains(&"+language"),
        served_by: flags.iter().find_map(|flag| flag.strip_prefix('=')).unwrap_or(name).to_lowercase(),
    };
    let twin = |name, form: Form| {
        let added = form.added_parameters().iter().filter_map(|text| Parameter::parse(text));
        let parameters = plain.parameters.iter().cloned().chain(added);
        Symbol { name, form: Some(form), parameters: parameters.collect(), ..plain.clone() }
    };
    let mut symbols = vec![plain.clone()];
    if plain.form.is_some() {
        symbols.push(twin(format!("I{}", name.to_lowercase()), Form::Nonblocking));
        symbols.push(twin(format!("{name}_init"), Form::Persistent));
    }
    if flags.contains(&"+c") {
        let large = |symbol: &Symbol| Symbol { name: format!("{}_c", symbol.name), large: true, ..symbol.clone() };
        symbols.extend(symbols.iter().map(large).collect::<Vec<_>>());
    }
    Some(symbols)
}

pub(crate) fn read(abi: Abi) -> Vec<Symbol> {
    let (mut symbols, mut section, mut note) = (Vec::new(), "", "");
    let mut rows = rows(include_str!("../table/functions.txt")).peekable();
    while let Some(row) = rows.next() {
        if let Some(heading) = row.strip_prefix('[').and_then(|row| row.strip_suffix(']')) {
            (section, note) = heading.split_once(": ").unwrap_or((heading, ""));
            continue;
        }
        let mut line = row.to_string();
        while let Some(more) = rows.next_if(|row| row.starts_with(' ')) {
            line = format!("{line} {}", more.trim_start());
        }
        if note != "vendors" || abi != Abi::Standard {
            symbols.extend(expand(&line, section, note).unwrap_or_else(|| panic!("in functions.txt: {line}")));
        }
    }
    symbols
}

impl Symbol {
    pub fn c_name(&self) -> String {
        format!("MPI{}_{}", if self.is_extension { "X" } else { "" }, self.name)
    }

    /// The C type of one value of `parameter`, without the pointer or array that its mode adds.
    pub(crate) fn c_type(&self, parameter: &Parameter) -> String {
        let kind = parameter.kind;
        match kind.name {
            "large_fn" if self.large => format!("MPI_{}_c *", parameter.callback),
            "fn" | "large_fn" => format!("MPI_{} *", parameter.callback),
            _ => if self.large { kind.large_c_type } else { kind.c_type }.into(),
        }
    }
}
