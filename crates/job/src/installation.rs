use std::path::PathBuf;
use std::{env, fs, io};

use crate::Abi;

/// Where things lie under a prefix. No file records the prefix, so an installation can be moved.
#[derive(Clone, Debug)]
pub struct Installation {
    pub prefix: PathBuf,
}

impl Installation {
    /// The one that the running program is part of.
    pub fn of_this_program() -> io::Result<Self> {
        env::current_exe().map(Self::around)
    }

    /// The one that this code was loaded from.
    pub fn of_this_library() -> io::Result<Self> {
        crate::system::own_file().map(Self::around)
    }

    pub(crate) fn around(mut prefix: PathBuf) -> Self {
        prefix.pop();
        prefix.pop();
        Self { prefix }
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.prefix.join("bin").join(name)
    }

    pub fn libraries(&self) -> PathBuf {
        self.prefix.join("lib")
    }

    /// The directory of that ABI's `mpi.h`.
    pub fn headers(&self, abi: Abi) -> PathBuf {
        let include = self.prefix.join("include");
        if abi == self.default_abi() { include } else { include.join("tutti").join(abi.name()) }
    }

    /// The file that `-lmpi` finds, and what it says where `abi` is the default. Linkers follow such a script, but
    /// dlopen refuses it, so mpi4py's wheel goes on to an ABI that it has a module for.
    pub fn default_script(&self, abi: Abi) -> (PathBuf, String) {
        (self.libraries().join("libmpi.so"), format!("INPUT(-l{})\n", abi.link_name()))
    }

    /// That of `include/mpi.h`, `-lmpi` and the wrappers. The script is the only record of it.
    pub fn default_abi(&self) -> Abi {
        let script = fs::read_to_string(self.default_script(Abi::DEFAULT).0).unwrap_or_default();
        Abi::ALL.into_iter().find(|&abi| script == self.default_script(abi).1).unwrap_or(Abi::DEFAULT)
    }

    /// The library for `LD_AUDIT`.
    pub fn redirector(&self) -> PathBuf {
        self.libraries().join("libtutti_redirect.so")
    }
}
