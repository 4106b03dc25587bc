//! The MPIs that are timed.

use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, iter};

use anyhow::Result;
use tutti_job::topology::usable_cores;
use tutti_job::{Abi, Installation};

use super::groups::Setting;
use crate::install::stage;
use crate::packages;

const SPAWNING_OPEN_MPI: &str = "--allow-run-as-root --oversubscribe --mca btl self,sm,tcp --mca btl_tcp_if_include lo";
const OPEN_MPI_ON_ONE_HOST: Option<&str> = Some("--allow-run-as-root --oversubscribe");

pub const OURS: &str = "tutti";

/// An MPI, set up as its makers advise for one host.
pub struct Contender {
    pub name: &'static str,
    pub installation: Installation,
    /// Tutti has the others too.
    pub abi: Abi,
    /// The launcher's flags with a core for each rank, without, on two hosts, and for spawning. With none, it sits those groups out:
    /// an MPI that never yields its core is a thousand times slower without.
    flags: [Option<&'static str>; 4],
    pub variables: Vec<(&'static str, OsString)>,
}

impl Contender {
    fn peer(
        name: &'static str,
        (prefix, abi): (PathBuf, Abi),
        flags: [Option<&'static str>; 4],
        set: &[(&'static str, &str)],
    ) -> Result<Self> {
        let path = env::join_paths(
            iter::once(prefix.join("bin")).chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())),
        )?;
        let places =
            [("PATH", path), ("LD_LIBRARY_PATH", prefix.join("lib").into()), ("I_MPI_ROOT", prefix.clone().into())];
        let variables = set
            .iter()
            .chain(&[("OMPI_CC", "cc"), ("MPICH_CC", "cc"), ("OMPI_FC", "gfortran"), ("MPICH_FC", "gfortran")])
            .map(|&(name, value)| (name, value.into()))
            .chain(places);
        Ok(Self { name, installation: Installation { prefix }, abi, flags, variables: variables.collect() })
    }

    pub fn tutti(abis: &[Abi]) -> Result<Self> {
        let flags = [Some(""), Some(""), Some("--bind-to none -H host1,host2"), Some("")];
        Ok(Self { name: OURS, installation: stage(abis)?, abi: Abi::Mpich, flags, variables: Vec::new() })
    }

    /// Debian's programs were built for this one, and some can't load Open MPI 5.
    pub fn debian_open_mpi() -> Result<Self> {
        let flags = [OPEN_MPI_ON_ONE_HOST, OPEN_MPI_ON_ONE_HOST, None, None];
        let set = [("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,vader"), ("OMPI_MCA_oob_tcp_if_include", "lo")];
        Self::peer("openmpi4", ("/usr".into(), Abi::OpenMpi), flags, &set)
    }

    /// Tutti, with those ABIs, comes last.
    pub fn all(abis: &[Abi]) -> Result<Vec<Self>> {
        let (bound, yielding) = (Some("-bind-to core"), Some("-genv I_MPI_THREAD_YIELD 2 -genv I_MPI_SPIN_COUNT 1"));
        let apart = Some("--allow-run-as-root --bind-to none --mca btl self,tcp -H host1,host2");
        let open_mpi = [OPEN_MPI_ON_ONE_HOST, OPEN_MPI_ON_ONE_HOST, apart, Some(SPAWNING_OPEN_MPI)];
        let set = [("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,sm")];
        let [mpich, mvapich, intel] = [packages::mpich()?, packages::mvapich()?, packages::intel_mpi()?];
        Ok(vec![
            Self::peer("openmpi", (packages::open_mpi()?, Abi::OpenMpi), open_mpi, &set)?,
            Self::peer("mpich", (mpich, Abi::Mpich), [bound, None, Some("-hosts host1,host2"), Some("")], &[])?,
            Self::peer("mvapich", (mvapich, Abi::Mpich), [bound, None, None, Some("")], &[])?,
            Self::peer("impi", (intel, Abi::Mpich), [Some(""), yielding, None, None], &[("I_MPI_FABRICS", "shm")])?,
            Self::tutti(abis)?,
        ])
    }

    pub fn flags(&self, setting: Setting, ranks: usize) -> Option<&'static str> {
        match setting {
            Setting::Plain | Setting::Threads => self.flags[usize::from(ranks > usable_cores())],
            Setting::Hosts => self.flags[2],
            Setting::Spawning => self.flags[3],
        }
    }

    /// What to preload, since a packaged binary looks for a library in its own package first.
    pub fn library(&self, abi: Abi) -> PathBuf {
        let (soname, libraries) = (abi.sonames()[0], self.installation.libraries());
        let of_debian = libraries.join(format!("{}-linux-gnu", env::consts::ARCH)).join(soname);
        if of_debian.exists() { of_debian } else { libraries.join(soname) }
    }
}
