use std::path::PathBuf;
use std::{env, fs, io};

use tutti_api::{Abi, Api};

fn main() -> io::Result<()> {
    let is_chosen = |abi: &Abi| env::var_os(format!("CARGO_FEATURE_{}", abi.name().to_uppercase())).is_some();
    let api = Api::new(Abi::ALL.into_iter().find(is_chosen).unwrap_or(Abi::Standard));
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    println!("cargo::rerun-if-changed=build.rs");
    fs::write(out.join("constants.rs"), api.rust_constants())?;
    fs::write(out.join("data.s"), api.assembly())?;
    fs::write(out.join("fortran.rs"), api.rust_fortran_entry_points())?;
    fs::write(out.join("entry_points.rs"), api.rust_entry_points())
}
