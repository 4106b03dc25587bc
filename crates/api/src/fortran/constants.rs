//! MPI's constants in Fortran, and `mpif.h`, which has little else.

use crate::kinds::{Class, Kind};
use crate::{Abi, Api, Value};

/// The predefined callbacks, each with the name of its interface in `mpi_f08`, if it is there.
pub(super) fn callbacks() -> Vec<(String, Option<String>)> {
    let mut all = vec![("MPI_CONVERSION_FN_NULL".into(), Some("MPI_Datarep_conversion_function".into()))];
    for holder in ["", "Comm_", "Type_", "Win_"] {
        for (name, action) in [("DUP", "copy"), ("NULL_COPY", "copy"), ("NULL_DELETE", "delete")] {
            let interface = (!holder.is_empty()).then(|| format!("MPI_{holder}{action}_attr_function"));
            all.push((format!("MPI_{}{name}_FN", holder.to_uppercase()), interface));
        }
    }
    all
}

pub struct FortranConstant {
    pub name: String,
    /// `int`, `MPI_Offset` or the type of a handle.
    pub c_type: &'static str,
    pub value: i32,
}

impl FortranConstant {
    pub fn is_handle(&self) -> bool {
        !["int", "MPI_Offset"].contains(&self.c_type)
    }

    pub(super) fn integer_type(&self) -> &'static str {
        if self.c_type == "MPI_Offset" { "integer(8)" } else { "integer" }
    }
}

fn number(text: &str) -> i32 {
    let parsed = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| i64::from_str_radix(digits, 16));
    parsed.unwrap_or_else(|_| panic!("in constants.txt: {text}")) as i32
}

impl Api {
    pub(super) fn integer(&self, name: &str) -> i32 {
        match self.constants.iter().find(|constant| constant.name == name).map(|constant| constant.value) {
            Some(Value::Number(text)) => number(text),
            _ => panic!("{name} is not a number"),
        }
    }

    pub(crate) fn size_of_status(&self) -> usize {
        4 * self.integer("F_STATUS_SIZE") as usize
    }

    pub fn fortran_constants(&self) -> Vec<FortranConstant> {
        let kinds = [("ADDRESS", 8), ("COUNT", 8), ("OFFSET", 8), ("INTEGER", 4)];
        let kind = |(name, value)| FortranConstant { name: format!("MPI_{name}_KIND"), c_type: "int", value };
        let mut all = Vec::from(kinds.map(kind));
        for constant in self.all_constants().filter(|constant| !constant.name.starts_with("T_")) {
            let (name, c_type) = (constant.name, constant.c_type);
            let class = Kind::of_c_type(c_type).map(|kind| kind.class);
            let value = match (constant.value, class) {
                (Value::Object(_, value), _) => value as i32,
                (Value::Number(text), Some(Class::Integer | Class::Handle | Class::WideHandle)) => number(text),
                _ => continue,
            };
            let is_mpichs_keyval = self.abi == Abi::Mpich && c_type == "int" && value >= 1 << 30;
            let (name, value) = match name {
                "F_STATUS_SIZE" => ("MPI_STATUS_SIZE".into(), value),
                _ if let Some(field) = name.strip_prefix("F_") => (format!("MPI_{field}"), value + 1),
                // Strings have no terminator.
                _ if name.starts_with("MAX_") => (constant.c_name(), value - 1),
                _ => (constant.c_name(), value + i32::from(is_mpichs_keyval)),
            };
            all.push(FortranConstant { name, c_type, value });
        }
        all
    }

    /// The text of `mpif.h`, which is valid in fixed form and in free form.
    pub fn fortran_header(&self) -> String {
        let mut statements = Vec::new();
        let mut define = |of_type: &str, name: &str, value: &str| {
            statements.extend([format!("{of_type} {name}"), format!("parameter ({name}={value})")]);
        };
        for constant in self.fortran_constants() {
            define(constant.integer_type(), &constant.name, &constant.value.to_string());
        }
        define("logical", "MPI_SUBARRAYS_SUPPORTED", ".false.");
        define("logical", "MPI_ASYNC_PROTECTS_NONBLOCKING", ".false.");
        statements.extend(self.sentinels_in_common());
        statements.extend(callbacks().into_iter().map(|(name, _)| format!("external {name}")));
        for routine in self.routines() {
            if let Some(of_type) = routine.result_type() {
                let names = format!("{0}, P{0}", routine.0.c_name());
                statements.extend([format!("{of_type} {names}"), format!("external {names}")]);
            }
        }
        let body: String = statements.iter().map(|statement| format!("      {statement}\n")).collect();
        format!("! MPI 5.0 in the {} ABI. Generated from Tutti's tables.\n{body}", self.abi.name())
    }
}
