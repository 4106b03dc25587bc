//! Fortran: the self-checking programs in `tests/fortran`, the modules, and what crosses to and from C.

use std::fs;
use std::process::Command;

use tutti_job::Abi;
use xtask::{Finish, Run, source};

use crate::{TUTTI, Workshop, assert_fails, lines};

fn mpifort(workshop: &Workshop, abi: Abi) -> Command {
    let mut mpifort = Command::new(TUTTI.program("mpifort"));
    mpifort.arg(format!("--abi={}", abi.name())).args(["-O2", "-w", "-ffree-line-length-none"]);
    mpifort.env("XDG_CACHE_HOME", workshop.path("cache")).current_dir(&workshop.0);
    mpifort
}

#[track_caller]
fn passes(workshop: &Workshop, mpifort: &mut Command, file: &str) {
    mpifort.arg(source("tests/fortran").join(file)).run().unwrap();
    assert_eq!(lines(workshop.mpirun(3).arg("./a.out").finish().unwrap()), ["ok"], "{file}");
}

#[test]
fn each_binding_works_in_each_abi() {
    for abi in Abi::ALL {
        let workshop = Workshop::new();
        for file in ["legacy.f", "integers.F90", "modern.F90", "sections.F90"] {
            passes(&workshop, &mut mpifort(&workshop, abi), file);
        }
        let mut mpicc = Command::new(TUTTI.program("mpicc"));
        mpicc.args([&format!("--abi={}", abi.name()), "-c"]).arg(source("tests/fortran/mixed.c"));
        mpicc.current_dir(&workshop.0).run().unwrap();
        // A tool made for Open MPI wraps Fortran's names itself.
        let sends_seen = format!("-DSENDS_SEEN_BY_C={}", u8::from(abi != Abi::OpenMpi));
        passes(&workshop, mpifort(&workshop, abi).args(["mixed.o", &sends_seen]), "mixed.F90");
    }
}

/// The compilers here are gfortran under other names, which shows that each kind of module works, and no more.
#[test]
fn each_compiler_gets_modules_of_its_own() {
    let workshop = Workshop::new();
    for (version, file) in [("GNU Fortran (GCC) 11.4.1", "sections.F90"), ("Another Fortran 1.0", "modern.F90")] {
        let script = format!("[ \"$1\" = --version ] && echo '{version}' || exec gfortran \"$@\"\n");
        fs::write(workshop.path("compiler"), script).unwrap();
        let mut mpifort = mpifort(&workshop, Abi::DEFAULT);
        passes(
            &workshop,
            mpifort.env("TUTTI_FC", format!("sh {}", workshop.path("compiler").display())).arg("-DONLY_PLAIN_SECTIONS"),
            file,
        );
    }
}

#[test]
fn wrong_arguments_do_not_compile() {
    let workshop = Workshop::new();
    for (module, call, complaint) in [
        ("mpi", "MPI_Barrier(MPI_COMM_WORLD)", "ierror"),
        ("mpi", "MPI_Alloc_mem(8, MPI_INFO_NULL, n, n)", "mpi_alloc_mem"),
        ("mpi_f08", "MPI_Send(n, 1, MPI_COMM_WORLD, 0, 0, MPI_INTEGER)", "mpi_send"),
    ] {
        fs::write(workshop.path("wrong.f90"), format!("use {module}\ncall {call}\nend\n")).unwrap();
        assert_fails(&mpifort(&workshop, Abi::DEFAULT).arg("wrong.f90").finish().unwrap(), 1, &[complaint]);
    }
    let ended = mpifort(&workshop, Abi::DEFAULT).arg("wrong.f90").env("XDG_CACHE_HOME", "/dev/null").finish().unwrap();
    assert_fails(&ended, 1, &["can't build the Fortran modules in \"/dev/null/tutti", "XDG_CACHE_HOME"]);
}
