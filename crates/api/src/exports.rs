//! Writes what the linker needs: the exported objects, the further names of functions, and the list of both.

use std::collections::BTreeMap;

use crate::{Api, Value, rows};

#[derive(Clone, Debug)]
pub(crate) enum Export {
    /// Another name for the function of this name.
    Function(String),
    /// An object of this many bytes, all zeros.
    Zeros(usize),
    /// An object that these directives of the assembler lay out.
    Data(String),
}

/// Executables copy Open MPI's objects when they load, so each must have the size that it has there.
fn size_of_object(c_type: &str) -> usize {
    match c_type {
        "MPI_Request" | "MPI_Info" | "MPI_Group" | "MPI_Message" => 256,
        "MPI_Errhandler" => 1024,
        "MPI_File" => 1536,
        "MPI_Op" => 2048,
        _ => 512,
    }
}

/// Every name that a pattern stands for, with the choices that gave it.
fn expand(pattern: &str) -> Vec<(String, Vec<&str>)> {
    let Some((before, rest)) = pattern.rsplit_once('{') else { return vec![(pattern.into(), Vec::new())] };
    let (choices, after) = rest.split_once('}').unwrap_or_else(|| panic!("in exports.txt: {pattern}"));
    let extend = |(start, earlier): (String, Vec<_>)| {
        choices.split(',').map(move |choice| (format!("{start}{choice}{after}"), [&earlier[..], &[choice]].concat()))
    };
    expand(before).into_iter().flat_map(extend).collect()
}

impl Api {
    fn exports(&self) -> BTreeMap<String, Export> {
        let mut exports = BTreeMap::new();
        exports.extend(self.fortran_exports());
        for name in self.all_symbols().map(|symbol| symbol.c_name()) {
            exports.insert(name.clone(), Export::Function(format!("P{name}")));
        }
        for constant in &self.constants {
            if let Value::Object(name, _) = constant.value {
                exports.insert(name.into(), Export::Zeros(size_of_object(constant.c_type)));
            }
        }
        let mut applies = false;
        for row in rows(include_str!("../table/exports.txt")) {
            let Some((pattern, meaning)) = row.split_once(" = ") else {
                applies = row.split(['[', ' ', ']']).any(|name| name == self.abi.name());
                continue;
            };
            for (name, choices) in expand(pattern).into_iter().filter(|_| applies) {
                let repeat = |text: String, (number, choice): (u8, &str)| text.replace(&format!("${number}"), choice);
                let meaning = (1..).zip(choices).fold(meaning.into(), repeat);
                exports.extend(match meaning.split(' ').collect::<Vec<_>>()[..] {
                    ["handles"] => self.handles_in_module(&name),
                    ["types"] => self.types_in_module(&name),
                    [function] => vec![(name, Export::Function(function.into()))],
                    [size, "bytes"] if let Ok(size) = size.parse() => vec![(name, Export::Zeros(size))],
                    _ => panic!("in exports.txt: {row}"),
                });
            }
        }
        exports
    }

    /// Gives functions their further names, and hides all that is not the interface.
    pub fn linker_script(&self) -> String {
        let (mut aliases, mut names) = (String::new(), String::new());
        for (name, export) in self.exports() {
            names += &format!("{name};\n");
            if let Export::Function(function) = export {
                aliases += &format!("{name} = {function};\n");
            }
        }
        format!("{aliases}VERSION {{ {{ global: MPI_*; PMPI_*; PMPIX_*;\n{names}local: *; }}; }}\n")
    }

    /// Defines the exported objects. Rust can't give one an alignment that is not a factor of its size.
    pub fn assembly(&self) -> String {
        let define = |(name, export)| {
            let (section, contents) = match export {
                Export::Function(_) => return String::new(),
                Export::Zeros(size) => (".bss", format!(".zero {size}")),
                Export::Data(contents) => (".data", contents),
            };
            format!(
                ".pushsection {section}\n.globl {name}\n.type {name}, STT_OBJECT\n.balign 32\n\
                 {name}:\n{contents}\n.size {name}, . - {name}\n.popsection\n"
            )
        };
        self.exports().into_iter().map(define).collect()
    }
}
