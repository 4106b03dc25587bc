use crate::{Abi, rows};

#[derive(Clone, Copy, Debug)]
pub struct Constant {
    /// Without `MPI_`.
    pub name: &'static str,
    pub c_type: &'static str,
    pub value: Value,
    pub(crate) is_for_fortran_only: bool,
}

impl Constant {
    pub fn c_name(&self) -> String {
        if self.name.starts_with("MPIX_") { self.name.into() } else { format!("MPI_{}", self.name) }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Value {
    /// As the table writes it, which is valid in C and in Rust.
    Number(&'static str),
    /// A variable of the constant's name that the library exports.
    Variable,
    /// The address of a function that the library exports.
    Function(&'static str),
    /// The address of an object that the library exports, and the handle's value in Fortran.
    Object(&'static str, u32),
}

pub(crate) fn read(abi: Abi) -> Vec<Constant> {
    let constant = |row: &'static str| {
        let fields: Vec<_> = row.split_whitespace().collect();
        assert_eq!(fields.len(), 2 + Abi::ALL.len(), "in constants.txt: {row}");
        let text = fields[2 + abi as usize];
        let value = match text.trim_matches(['(', ')']) {
            "-" => return None,
            "extern" => Value::Variable,
            text if let Some((name, number)) = text.split_once(':') => {
                Value::Object(name, number.parse().unwrap_or_else(|_| panic!("in constants.txt: {row}")))
            }
            name if name.starts_with(char::is_alphabetic) => Value::Function(name),
            number => Value::Number(number),
        };
        Some(Constant { name: fields[0], c_type: fields[1], value, is_for_fortran_only: text.starts_with('(') })
    };
    rows(include_str!("../table/constants.txt")).filter_map(constant).collect()
}
