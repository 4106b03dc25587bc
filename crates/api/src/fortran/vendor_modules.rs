//! The data that gfortran emits for the vendors' modules, which binaries may import from their libraries.

use crate::Api;
use crate::exports::Export;

impl Api {
    /// A named constant of a derived type has a symbol.
    pub(crate) fn handles_in_module(&self, module: &str) -> Vec<(String, Export)> {
        let handles = self.fortran_constants().into_iter().filter(|constant| constant.is_handle());
        let symbol = |name: &str| format!("__{module}_MOD_{}", name.to_lowercase());
        handles.map(|handle| (symbol(&handle.name), Export::Data(format!(".long {}", handle.value)))).collect()
    }

    /// For each type: its default value, its function for copying, and the table by which a polymorphic variable knows it.
    pub(crate) fn types_in_module(&self, module: &str) -> Vec<(String, Export)> {
        let handles = self.handle_types().into_iter().map(|name| (name, 4, "handle"));
        let describe = |(name, size, noun): (&str, usize, &str)| {
            let name = format!("{module}_Mpi{}", name["MPI".len()..].to_lowercase());
            let [default, copy, table] =
                ["def_init", "copy", "vtab"].map(|part| format!("__{module}_MOD___{part}_{name}"));
            // This is how gfortran numbers a type.
            let hash =
                name.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(65599).wrapping_add(byte.into())) % 100_000_000;
            let fields = Export::Data(format!(".quad {hash}, {size}, 0, {default}, {copy}, 0, 0"));
            [
                (default, Export::Zeros(size)),
                (copy, Export::Function(format!("tutti_fortran_assign_{noun}"))),
                (table, fields),
            ]
        };
        handles.chain([("MPI_Status", self.size_of_status(), "status")]).flat_map(describe).collect()
    }
}
