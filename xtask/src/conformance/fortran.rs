//! Holds our Fortran against each vendor's: their libraries' symbols, their `mpif.h`, and our test programs as they
//! compile them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tutti_api::Api;
use tutti_job::{Abi, Installation};

use super::Tally;
use crate::{Finish, Run, mpirun, packages, source, work_directory};

/// The area, the ABI, and the macro that keeps our programs from using what that version lacks.
const VENDORS: [(&str, Abi, &str); 4] = [
    ("debian openmpi 4.1", Abi::OpenMpi, "-DBEFORE_MPI_4"),
    ("debian mpich 4", Abi::Mpich, "-DMPI_4"),
    ("conda openmpi 5", Abi::OpenMpi, "-DNO_LARGE_COUNTS"),
    ("conda mpich 5", Abi::Mpich, "-DNO_SYNC_REG"),
];

/// Parts of the names of the vendors' own extensions, and of what only their own libraries call.
const PRIVATE: &str = "mpix stream delete_error _2complex _2double_complex pmpi_ineighbor_alltoallv_init \
    c_interface iso_c_binding c2f f2c f082c assign mpirinit _f90_";

struct Vendor {
    mpifort: PathBuf,
    compiler: PathBuf,
}

impl Vendor {
    fn install(area: &str, abi: Abi) -> Result<Self> {
        if area.starts_with("debian") {
            packages::debian([format!("lib{}-dev", abi.name())])?;
            return Ok(Self { mpifort: format!("mpifort.{}", abi.name()).into(), compiler: "gfortran".into() });
        }
        let prefix = if abi == Abi::Mpich { packages::mpich() } else { packages::open_mpi() }?;
        let compiler = packages::conda("gfortran", &["gfortran>=15"])?.join("bin/gfortran");
        Ok(Self { mpifort: prefix.join("bin/mpifort"), compiler })
    }

    /// Builds `file` as `program`, which needs every library that the wrapper names.
    fn build(&self, file: &Path, flag: &str, program: &Path) -> Result<()> {
        let mut mpifort = Command::new(&self.mpifort);
        mpifort.envs(["OMPI_FC", "MPICH_FC"].map(|variable| (variable, &self.compiler)));
        mpifort.args([
            "-O0",
            "-w",
            "-DONLY_PLAIN_SECTIONS",
            "-fallow-argument-mismatch",
            "-ffree-line-length-none",
            "-Wl,--no-as-needed",
            flag,
        ]);
        // conda's MPICH doesn't record where its libraries are.
        if self.mpifort.is_absolute() {
            mpifort.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(self.mpifort.with_file_name("../lib"));
        }
        mpifort.arg(file).arg("-o").arg(program).current_dir(program.with_file_name("")).run()
    }
}

pub fn run(tutti: &Installation, tally: &mut Tally) -> Result<()> {
    for (area, abi, flag) in VENDORS {
        if !tally.wants(area) {
            continue;
        }
        let (vendor, place) = (Vendor::install(area, abi)?, tempfile::tempdir_in(work_directory("conformance")?)?);
        let program = place.path().join("program");

        // Open MPI's modules take no array sections.
        let files = ["legacy.f", "integers.F90", "modern.F90", "sections.F90"];
        for file in &files[..if abi == Abi::Mpich { 4 } else { 3 }] {
            vendor.build(&source("tests/fortran").join(file), flag, &program)?;
            let ended = mpirun(tutti, 3, 60).arg(&program).current_dir(&place).finish()?;
            tally.judge(
                &format!("{area} programs"),
                file,
                ended.status == 0 && ended.output == "ok\n",
                &ended.to_string(),
            )?;
        }

        let ours = exports(&tutti.libraries().join(abi.sonames()[0]))?;
        let loaded = Command::new("ldd").arg(&program).read()?;
        for library in loaded.split_whitespace().filter(|word| word.starts_with('/') && word.contains("/libmpi")) {
            for name in exports(library.as_ref())?.into_iter().filter(|name| is_for_gfortran(name)) {
                tally.judge(&format!("{area} symbols"), &name, ours.contains(&name), library)?;
            }
        }

        // A name that their header lacks is an implicit real, and a datatype that they lack is null.
        let constants = Api::new(abi).fortran_constants();
        let null = constants
            .iter()
            .find(|constant| constant.name == "MPI_DATATYPE_NULL")
            .map_or(0, |null| null.value)
            .to_string();
        let print = |name: &String| format!("call show({name})\n");
        let prints: String = constants.iter().map(|constant| print(&constant.name)).collect();
        let file = place.path().join("constants.f90");
        fs::write(&file, format!("implicit real (m)\ninclude 'mpif.h'\n{prints}{SHOW}"))?;
        vendor.build(&file, flag, &program)?;
        for (constant, theirs) in constants.iter().zip(Command::new(&program).read()?.lines().map(str::trim)) {
            let is_absent = theirs == "absent"
                || constant.c_type == "MPI_Datatype" && theirs == null && !constant.name.ends_with("NULL");
            if !is_absent && !constant.name.ends_with("VERSION") {
                let both = format!("ours: {}\ntheirs: {theirs}\n", constant.value);
                tally.judge(
                    &format!("{area} constants"),
                    &constant.name,
                    theirs == constant.value.to_string(),
                    &both,
                )?;
            }
        }
    }
    Ok(())
}

const SHOW: &str = "contains
subroutine show(value)
class(*) :: value
select type (value)
type is (integer(4)); print *, value
type is (integer(8)); print *, value
class default; print *, 'absent'
end select
end subroutine
end
";

fn exports(library: &Path) -> Result<BTreeSet<String>> {
    let listing = Command::new("nm").args(["--dynamic", "--defined-only", "--just-symbols"]).arg(library).read()?;
    Ok(listing.lines().map(String::from).collect())
}

/// Whether a program that gfortran compiled could import it.
fn is_for_gfortran(name: &str) -> bool {
    let is_external = name.trim_start_matches('p').starts_with("mpi") && name.ends_with('_') && !name.ends_with("__");
    (is_external || name.starts_with("__mpi") || name.starts_with("MPIR_F08"))
        && !PRIVATE.split(' ').any(|part| name.contains(part))
}
