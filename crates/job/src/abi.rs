/// A binary interface that programs are built for. The launcher, the wrappers and the build all go by these facts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// MPI 5.0's own.
    Standard,
    /// That of MPICH, Intel MPI and MVAPICH.
    Mpich,
    /// That of Open MPI 4.1 and 5.
    OpenMpi,
}

impl Abi {
    pub const ALL: [Self; 3] = [Self::Standard, Self::Mpich, Self::OpenMpi];
    /// An installation's default, unless it was made with another.
    pub const DEFAULT: Self = Self::Standard;

    /// Whether this process has loaded its library.
    pub fn is_loaded(self) -> bool {
        crate::system::has_loaded(self.sonames()[0])
    }

    /// As `mpicc --abi=` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::Mpich => "mpich",
            Self::OpenMpi => "openmpi",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|abi| abi.name().eq_ignore_ascii_case(name))
    }

    /// What follows `-l` to link with it.
    pub fn link_name(self) -> &'static str {
        match self {
            Self::Standard => "mpi_abi",
            Self::Mpich => "mpich",
            Self::OpenMpi => "openmpi",
        }
    }

    /// The names that binaries load it by. The first is the library; the rest are empty ones that depend on it.
    pub const fn sonames(self) -> &'static [&'static str] {
        match self {
            Self::Standard => &["libmpi_abi.so.1"],
            Self::Mpich => &[
                "libmpi.so.12",
                "libmpich.so.12",
                "libmpi.so.0",
                "libmpifort.so.12",
                "libmpichfort.so.12",
                "libmpicxx.so.12",
                "libmpichcxx.so.12",
            ],
            Self::OpenMpi => &[
                "libmpi.so.40",
                "libmpi_mpifh.so.40",
                "libmpi_usempi_ignore_tkr.so.40",
                "libmpi_usempif08.so.40",
                "libmpi_cxx.so.40",
            ],
        }
    }
}
