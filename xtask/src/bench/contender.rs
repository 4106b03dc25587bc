//! The MPIs that are timed.

use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, iter};

use anyhow::Result;
use tutti_job::topology::usable_cores;
use tutti_job::{Abi, Installation};

use crate::packages;

const SPAWNING_OPEN_MPI: &str = "--allow-run-as-root --oversubscribe --mca btl self,sm,tcp --mca btl_tcp_if_include lo";

/// An MPI, set up as its makers advise for one host.
pub struct Contender {
    pub name: &'static str,
    pub installation: Installation,
    pub compiler_flag: String,
    /// The launcher's flags with a core for each rank, without, on two hosts, and for spawning. With none, it sits those groups out:
    /// an MPI that never yields its core is a thousand times slower without.
    pub flags: [Option<&'static str>; 4],
    pub variables: Vec<(&'static str, OsString)>,
}

impl Contender {
    fn peer(
        name: &'static str,
        prefix: PathBuf,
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
            .chain(&[("OMPI_CC", "cc"), ("MPICH_CC", "cc")])
            .map(|&(name, value)| (name, value.into()))
            .chain(places);
        Ok(Self {
            name,
            installation: Installation { prefix },
            compiler_flag: "-O2".into(),
            flags,
            variables: variables.collect(),
        })
    }

    /// Tutti, in that ABI, comes last.
    pub fn all(tutti: Installation, abi: Abi) -> Result<Vec<Self>> {
        let (bound, open_mpi) = (Some("-bind-to core"), Some("--allow-run-as-root --oversubscribe"));
        let yielding = Some("-genv I_MPI_THREAD_YIELD 2 -genv I_MPI_SPIN_COUNT 1");
        Ok(vec![
            Self::peer(
                "openmpi",
                packages::open_mpi()?,
                [
                    open_mpi,
                    open_mpi,
                    Some("--allow-run-as-root --bind-to none --mca btl self,tcp -H host1,host2"),
                    Some(SPAWNING_OPEN_MPI),
                ],
                &[("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,sm")],
            )?,
            Self::peer("mpich", packages::mpich()?, [bound, None, Some("-hosts host1,host2"), Some("")], &[])?,
            Self::peer("mvapich", packages::mvapich()?, [bound, None, None, Some("")], &[])?,
            Self::peer("impi", packages::intel_mpi()?, [Some(""), yielding, None, None], &[("I_MPI_FABRICS", "shm")])?,
            Self {
                name: "tutti",
                installation: tutti,
                compiler_flag: format!("--abi={}", abi.name()),
                flags: [Some(""), Some(""), Some("--bind-to none -H host1,host2"), Some("")],
                variables: Vec::new(),
            },
        ])
    }

    pub fn flags_on_one_host(&self, ranks: usize) -> Option<&'static str> {
        self.flags[usize::from(ranks > usable_cores())]
    }
}
