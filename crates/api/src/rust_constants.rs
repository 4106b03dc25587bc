//! Writes the table of constants as Rust.

use crate::kinds::{Class, Kind};
use crate::{Api, Constant, Value};

impl Api {
    pub fn rust_constants(&self) -> String {
        let (mut definitions, mut datatypes, mut classes) = (String::new(), String::new(), String::new());
        let (mut objects, mut declarations) = (Vec::new(), String::new());
        for constant @ &Constant { name, c_type, value, .. } in self.all_constants() {
            let class = Kind::of_c_type(c_type).map(|kind| kind.class);
            let (rust_type, value) = match (value, class) {
                (Value::Variable | Value::Function(_), _) => continue,
                (Value::Object(object, number), _) => {
                    let kind = self.constants.iter().filter(|other| other.name.ends_with("_NULL"));
                    let kind = kind.take_while(|null| null.c_type != c_type).count();
                    let handle = format!("Handle::predefined({kind}, {number})");
                    let entry = format!("({handle}, &raw const {object})");
                    if !objects.contains(&entry) {
                        declarations += &format!("static {object}: u8;\n");
                        objects.push(entry);
                    }
                    ("Handle", handle)
                }
                (Value::Number(number), Some(Class::Handle | Class::WideHandle)) => {
                    ("Handle", format!("Handle({number}_i64 as u32 as u64)"))
                }
                (Value::Number(number), Some(Class::Integer)) => ("i64", number.into()),
                (Value::Number(number), _) => ("usize", format!("{number}_isize as usize")),
            };
            let entry = format!("(\"{}\", {value}),", constant.c_name());
            if c_type == "MPI_Datatype" && name != "DATATYPE_NULL" {
                datatypes += &entry;
                continue;
            }
            if name.contains("ERR_") || name == "SUCCESS" {
                classes += &entry;
            }
            definitions += &format!("pub const {name}: {rust_type} = {value};\n");
        }
        format!(
            "{definitions}pub const DATATYPES: &[(&str, Handle)] = &[{datatypes}];\n\
             pub const ERROR_CLASSES: &[(&str, i64)] = &[{classes}];\n\
             unsafe extern \"C\" {{\n{declarations}}}\n\
             pub const OBJECTS: &[(Handle, *const u8)] = &[{}];\n",
            objects.join(",\n")
        )
    }
}
