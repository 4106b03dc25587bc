//! Files that Tutti writes are read by Open MPI, and the other way round.

use std::process::Command;

use anyhow::Result;
use tutti_job::Installation;

use super::Tally;
use crate::{Finish, Run, mpirun, packages, source};

pub fn run(tutti: &Installation, tally: &mut Tally) -> Result<()> {
    let (directory, open_mpi) = (tempfile::tempdir()?, Installation { prefix: packages::open_mpi()? });
    let both = [("tutti", tutti), ("openmpi", &open_mpi)];
    for (name, installation) in both {
        let mut mpicc = Command::new(installation.program("mpicc"));
        mpicc.arg(source("tests/helpers/portable_file.c")).args(["-o", name]);
        mpicc.env("OMPI_CC", "cc").current_dir(&directory).run()?;
    }
    for representation in ["native", "external32"] {
        for (action, (name, installation), owner) in [
            ("write", both[0], "tutti"),
            ("read", both[1], "tutti"),
            ("write", both[1], "openmpi"),
            ("read", both[0], "openmpi"),
        ] {
            let (mut job, file) = (mpirun(installation, 3, 60), format!("{owner}.{representation}"));
            job.args(["--allow-run-as-root", "--oversubscribe", &format!("./{name}"), action, &file, representation]);
            let ended =
                job.env("OMPI_MCA_btl", "self,sm").env("OMPI_MCA_pml", "ob1").current_dir(&directory).finish()?;
            let passed = ended.status == 0 && ended.output == "ok\n";
            tally.judge("Open MPI", &format!("{name} {action}s {file}"), passed, &ended.to_string())?;
        }
    }
    Ok(())
}
