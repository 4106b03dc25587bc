//! `make soak`: `tests/programs/soak.c` for a long time, on this host and on three test hosts at once.

use std::process::Command;

use anyhow::Result;
use tutti_job::Abi;

use crate::install::stage;
use crate::{Bed, Run, mpirun, source, work_directory};

pub fn run(seconds: u32, seed: &str) -> Result<()> {
    let (tutti, directory) = (stage(&[Abi::DEFAULT])?, work_directory("soak")?);
    let program = directory.join("soak");
    Command::new(tutti.program("mpicc"))
        .arg("-O2")
        .arg(source("tests/programs/soak.c"))
        .arg("-o")
        .arg(&program)
        .run()?;
    let (bed, limit) = (Bed::up(3, false)?, seconds + 120);
    let mut far = bed.on("host1", limit);
    far.arg(tutti.program("mpirun")).args(["-H", "host1:2,host2,host3:2"]);
    std::thread::scope(|scope| {
        let jobs = [("one-host", mpirun(&tutti, 4, limit)), ("three-hosts", far)].map(|(name, mut job)| {
            let program = &program;
            scope.spawn(move || {
                job.current_dir(work_directory(&format!("soak/{name}"))?)
                    .args(["-prepend-pattern", &format!("{name}: ")]);
                job.arg(program).args([&format!("{seconds}s"), seed]).run()
            })
        });
        jobs.into_iter().try_for_each(|job| job.join().expect("running a command doesn't panic"))
    })
}
