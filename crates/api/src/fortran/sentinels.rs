//! Fortran's special arguments, such as `MPI_IN_PLACE`. Each is a variable that the library knows by its address.

use crate::exports::Export;
use crate::{Abi, Api};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Element {
    Integer,
    Character,
    Status,
}

/// The name, the type, the rank in `mpi_f08`, and MPICH's common block, whose members are in this order.
const SENTINELS: [(&str, Element, usize, &str); 10] = [
    ("BOTTOM", Element::Integer, 0, "mpipriv1"),
    ("IN_PLACE", Element::Integer, 0, "mpipriv1"),
    ("STATUS_IGNORE", Element::Status, 0, "mpipriv1"),
    ("STATUSES_IGNORE", Element::Status, 1, "mpipriv2"),
    ("ERRCODES_IGNORE", Element::Integer, 1, "mpipriv2"),
    ("ARGVS_NULL", Element::Character, 2, "mpiprivc"),
    ("ARGV_NULL", Element::Character, 1, "mpiprivc"),
    ("UNWEIGHTED", Element::Integer, 1, "mpifcmb5"),
    ("WEIGHTS_EMPTY", Element::Integer, 1, "mpifcmb9"),
    ("BUFFER_AUTOMATIC", Element::Integer, 0, "mpifcmba"),
];

struct Sentinel {
    name: &'static str,
    element: Element,
    rank: usize,
    size: usize,
    block: String,
    offset: usize,
    /// The symbol of the variable in `mpi_f08`, which only in MPICH is another than the block.
    in_f08: String,
}

fn dimensions<'a>(extents: impl Iterator<Item = &'a str>) -> String {
    let list = extents.collect::<Vec<_>>().join(",");
    if list.is_empty() { list } else { format!("({list})") }
}

impl Api {
    fn sentinels(&self) -> Vec<Sentinel> {
        let mut all: Vec<Sentinel> = Vec::new();
        for (name, element, rank, mpichs_block) in SENTINELS {
            let (lower, is_mpich) = (name.to_lowercase(), self.abi == Abi::Mpich);
            let block = if is_mpich { mpichs_block.into() } else { format!("mpi_fortran_{lower}") };
            let in_f08 = match (name, element) {
                _ if !is_mpich => format!("{block}_"),
                (_, Element::Status) => format!("MPIR_F08_MPI_{name}_OBJ"),
                ("BOTTOM" | "IN_PLACE", _) => format!("MPIR_F08_MPI_{name}"),
                _ => format!("__mpi_f08_link_constants_MOD_mpi_{lower}"),
            };
            let size = match element {
                Element::Integer => 4,
                Element::Character => 1,
                Element::Status => self.size_of_status(),
            };
            let offset = all.iter().filter(|earlier| earlier.block == block).map(|earlier| earlier.size).sum();
            all.push(Sentinel { name, element, rank, size, block, offset, in_f08 });
        }
        all
    }

    /// A later export of a name replaces an earlier one, so a block ends up with room for all its members.
    pub(super) fn sentinel_exports(&self) -> Vec<(String, Export)> {
        let mut exports = Vec::new();
        for Sentinel { name, element, size, block, offset, in_f08, .. } in self.sentinels() {
            if element == Element::Status && self.abi != Abi::Standard {
                exports.push((format!("MPI_F_{name}"), Export::Data(format!(".quad {block}_ + {offset}"))));
                exports.push((format!("MPI_F08_{name}"), Export::Data(format!(".quad {in_f08}"))));
            }
            exports.extend([(in_f08, Export::Zeros(size)), (format!("{block}_"), Export::Zeros(offset + size))]);
        }
        exports
    }

    /// For each, a function that says whether an argument is it.
    pub(super) fn rust_sentinels(&self) -> String {
        let function = |Sentinel { name, block, offset, in_f08, .. }| {
            format!(
                "#[inline(always)]\npub fn is_{}(argument: *mut c_void) -> bool {{\n\
                 unsafe extern \"C\" {{ #[link_name = \"{block}_\"] static BLOCK: u8; \
                 #[link_name = \"{in_f08}\"] static IN_F08: u8; }}\n\
                 argument as usize == &raw const BLOCK as usize + {offset} || argument as usize == &raw const IN_F08 as usize\n}}\n",
                name.to_lowercase()
            )
        };
        self.sentinels().into_iter().map(function).collect()
    }

    /// The statements for `mpif.h` and `mpi`.
    pub(super) fn sentinels_in_common(&self) -> Vec<String> {
        let declare = |Sentinel { name, element, rank, block, .. }| {
            let first = (element == Element::Status).then_some("MPI_STATUS_SIZE");
            let shape = dimensions(first.into_iter().chain(std::iter::repeat_n("1", rank)));
            let of_type = if element == Element::Character { "character" } else { "integer" };
            [format!("{of_type} MPI_{name}{shape}"), format!("common /{block}/ MPI_{name}")]
        };
        self.sentinels().into_iter().flat_map(declare).collect()
    }

    pub(super) fn sentinels_in_f08(&self) -> Vec<String> {
        let declare = |Sentinel { name, element, rank, in_f08, .. }| {
            let of_type = match element {
                Element::Integer => "integer(c_int)",
                Element::Character => "character",
                Element::Status => "type(MPI_Status)",
            };
            format!("{of_type}, bind(C, name=\"{in_f08}\") :: MPI_{name}{}", dimensions(std::iter::repeat_n("1", rank)))
        };
        self.sentinels().into_iter().map(declare).collect()
    }
}
