//! Files for pkg-config. Each finds the prefix from where it lies, so an installation can be moved.

use tutti_job::{Abi, Installation};

use crate::wrapper;

/// The names that build systems ask for, by the name of the ABI that they then expect. The first row's is the default.
const PACKAGES: [(&str, &[&str]); 3] = [
    ("", &["tutti", "mpi", "mpi-c", "mpi-cxx", "mpi-fort"]),
    ("openmpi", &["ompi", "ompi-c", "ompi-cxx", "ompi-fort", "ompi-f77", "ompi-f90"]),
    ("mpich", &["mpich"]),
];

/// Each package's name and text.
pub fn files() -> impl Iterator<Item = (&'static str, String)> {
    let installation = Installation { prefix: "${prefix}".into() };
    PACKAGES.into_iter().flat_map(move |(abi, names)| {
        let abi = Abi::named(abi).unwrap_or(Abi::DEFAULT);
        let (headers, libraries) = (installation.headers(abi), installation.libraries());
        let flags = wrapper::link_flags("${libdir}".as_ref(), abi).join(" ".as_ref());
        let text = format!(
            "prefix=${{pcfiledir}}/../..\nincludedir={}\nlibdir={}\n\n\
             Name: Tutti\nDescription: MPI, in the {} ABI\nVersion: {}\nCflags: -I${{includedir}}\nLibs: {}\n",
            headers.display(),
            libraries.display(),
            abi.name(),
            env!("CARGO_PKG_VERSION"),
            flags.display(),
        );
        names.iter().map(move |&name| (name, text.clone()))
    })
}
