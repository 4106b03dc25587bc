//! Writes `mpi.h`.

use crate::functions::{Mode, Parameter};
use crate::kinds::Class;
use crate::{Abi, Api, Constant, Symbol, Value, rows};

/// The enumerations that parameters have as their type. Their members come from the table of constants.
const ENUMS: [&str; 2] = ["MPI_T_cb_safety", "MPI_T_source_order"];

impl Api {
    pub fn header(&self) -> String {
        let (abi, version) = (self.abi.name(), env!("CARGO_PKG_VERSION"));
        let enums: String = ENUMS.map(|name| self.enumeration(name)).concat();
        let constants: String = self.constants.iter().filter(|c| !ENUMS.contains(&c.c_type)).map(definition).collect();
        let (types, callbacks) = (self.types(), callback_types());
        let prototypes =
            |prefix| self.symbols.iter().map(|symbol| self.prototype(symbol, prefix) + "\n").collect::<String>();
        let (public, profiling) = (prototypes(""), prototypes("P"));
        format!(
            "/* MPI 5.0 in the {abi} ABI, for Tutti {version}. Generated from Tutti's tables. */\n\
             #ifndef MPI_INCLUDED\n#define MPI_INCLUDED\n\n#include <stdint.h>\n\n#define TUTTI_VERSION \"{version}\"\n\n\
             #ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n\
             {types}\n{enums}\n{callbacks}\n{constants}\n{public}\n{profiling}\n\
             #ifdef __cplusplus\n}}\n#endif\n\n#endif\n"
        )
    }

    fn types(&self) -> &'static str {
        match self.abi {
            Abi::Standard => include_str!("../table/standard.h"),
            Abi::Mpich => concat!(include_str!("../table/mpich.h"), include_str!("../table/vendors.h")),
            Abi::OpenMpi => concat!(include_str!("../table/openmpi.h"), include_str!("../table/vendors.h")),
        }
    }

    fn enumeration(&self, name: &str) -> String {
        let member = |constant: &Constant| match constant.value {
            Value::Number(number) if constant.c_type == name => Some(format!("    MPI_{} = {number}", constant.name)),
            _ => None,
        };
        let members: Vec<_> = self.constants.iter().filter_map(member).collect();
        format!("typedef enum {name} {{\n{}\n}} {name};\n", members.join(",\n"))
    }

    pub fn prototype(&self, symbol: &Symbol, prefix: &str) -> String {
        let mut list: Vec<_> = symbol.parameters.iter().map(|parameter| self.declaration(symbol, parameter)).collect();
        list.extend(symbol.variadic.then(|| "...".into()));
        let list = if list.is_empty() { "void".into() } else { list.join(", ") };
        format!("{} {prefix}{}({list});", symbol.returns.map_or("int", |kind| kind.c_type), symbol.c_name())
    }

    fn declaration(&self, symbol: &Symbol, parameter: &Parameter) -> String {
        let (c_type, name) = (symbol.c_type(parameter), &parameter.name);
        let constant = if parameter.mode == Mode::In { "const " } else { "" };
        // Compilers warn when one of MPI's special addresses is passed for an array, so those are pointers.
        let takes_sentinel = parameter.kind.class == Class::Status || name.ends_with("weights");
        match parameter.mode {
            _ if parameter.kind.name == "triples" => format!("int {name}[][3]"),
            _ if parameter.kind.class == Class::Pointer => format!("{constant}{c_type}{name}"),
            Mode::Value | Mode::Raw => format!("{c_type} {name}"),
            _ if parameter.is_array && !takes_sentinel => format!("{constant}{c_type} {name}[]"),
            _ => format!("{constant}{c_type} *{name}"),
        }
    }
}

fn definition(constant: &Constant) -> String {
    let (name, c_type) = (constant.c_name(), constant.c_type);
    match constant.value {
        Value::Number(number) if c_type == "int" && !number.starts_with('-') => {
            format!("#define {name} {number}\n")
        }
        Value::Number(number) if c_type == "int" => format!("#define {name} ({number})\n"),
        Value::Number(value) => format!("#define {name} (({c_type}){value})\n"),
        Value::Function(function) => {
            format!("{} {function};\n#define {name} (({c_type}){function})\n", c_type.trim_end_matches('*'))
        }
        Value::Object(object, _) => {
            format!("extern struct ompi_predefined_t {object};\n#define {name} (({c_type})(void *)&{object})\n")
        }
        Value::Variable => format!("extern {c_type} const {name};\n"),
    }
}

/// The name and the declaration of each callback type.
pub fn callbacks() -> impl Iterator<Item = (&'static str, String)> {
    rows(include_str!("../table/callbacks.txt")).map(|row| match row.splitn(3, ' ').collect::<Vec<_>>()[..] {
        [name, returns, parameters] => (name, format!("typedef {returns} MPI_{name}{parameters};\n")),
        _ => panic!("in callbacks.txt: {row}"),
    })
}

fn callback_types() -> String {
    callbacks().map(|(_, declaration)| declaration).collect()
}
