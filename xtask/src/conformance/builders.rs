//! Build systems find Tutti, and other tools read the files that it installs for them.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use tutti_job::{Abi, Installation};

use super::Tally;
use crate::{Ended, Finish, Run, mpirun, packages, source};

const TOOLS: &str = "tools";
const LANGUAGES: &str = "c cpp fortran";

/// Each has its area, its name, a script that builds programs out of `tests/builders`, and those programs.
const BUILDS: [(&str, &str, &str, &str); 6] = [
    (TOOLS, "CMake", "cmake -G Ninja . && ninja && ctest --no-tests=error", LANGUAGES),
    // Meson 1.0 asks pkg-config for Open MPI first, and this machine may have that.
    (
        TOOLS,
        "Meson by the wrappers",
        "PKG_CONFIG_LIBDIR=/none meson setup out && ninja -C out && cp -t . out/c out/cpp out/fortran",
        LANGUAGES,
    ),
    (
        TOOLS,
        "Meson by pkg-config",
        "PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig meson setup out && ninja -C out && cp -t . out/c out/cpp out/fortran",
        LANGUAGES,
    ),
    (TOOLS, "autoconf", "aclocal && autoconf && ./configure && make", LANGUAGES),
    (
        "newest Meson",
        "Meson",
        "$NEWEST/bin/meson setup out && ninja -C out && cp -t . out/c out/cpp out/fortran",
        LANGUAGES,
    ),
    (
        "rsmpi",
        "rsmpi",
        "cargo init -q --name hello --vcs none crate && cp hello.rs crate/src/main.rs && cd crate && cargo add -q mpi@0.8 \
         && cargo build -q --target-dir out && cp out/debug/hello ..",
        "hello",
    ),
];

/// A line, and the arguments once zsh has completed it.
const COMPLETIONS: [(&str, &str); 5] = [
    ("mpirun -n 2 -x A=b --hostf", "-n 2 -x A=b --hostfile"),
    ("mpiexec --bind-to=no", "--bind-to=none"),
    ("mpirun --hostfile meson.b", "--hostfile meson.build"),
    ("mpif90 hello.f90 --abi=o", "hello.f90 --abi=openmpi"),
    ("tutti doc", "doctor"),
];

/// A directory with the sources, and a shell that has Tutti first on its path.
struct Project<'a> {
    tutti: &'a Installation,
    directory: tempfile::TempDir,
}

impl<'a> Project<'a> {
    fn new(tutti: &'a Installation) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        Command::new("cp").arg("-rT").arg(source("tests/builders")).arg(directory.path()).run()?;
        for name in ["hello.c", "hello.cpp"] {
            fs::copy(source("tests/helpers/hello.c"), directory.path().join(name))?;
        }
        Ok(Self { tutti, directory })
    }

    fn shell(&self, script: &str) -> Result<Command> {
        let (mut shell, path) = (Command::new("timeout"), env::var_os("PATH").unwrap_or_default());
        shell
            .args(["-k", "5", "900", "sh", "-c", script])
            .current_dir(&self.directory)
            .env("PREFIX", &self.tutti.prefix);
        shell.env("PATH", env::join_paths([self.tutti.prefix.join("bin")].into_iter().chain(env::split_paths(&path)))?);
        Ok(shell)
    }

    /// Whether it was `built`, and runs as a job. `mpirun` would also serve a program that was linked with another
    /// MPI, so the doctor is asked which it was.
    fn check(&self, built: &Ended, program: &str, abi: Option<Abi>) -> Result<(bool, String)> {
        let program = Path::new(".").join(program);
        let told = self.shell("tutti doctor $0")?.arg(&program).finish()?;
        let job = mpirun(self.tutti, 2, 60).arg(program).current_dir(&self.directory).finish()?;
        let is_ours = told.status == 0
            && !told.output.contains("replaces")
            && abi.is_none_or(|abi| told.output.contains(&format!("the {} ABI", abi.name())));
        let has_run = job.status == 0 && ["0 of 2", "1 of 2"].iter().all(|line| job.output.contains(line));
        Ok((built.status == 0 && is_ours && has_run, format!("{built}\n{told}\n{job}")))
    }
}

pub fn run(tutti: &Installation, tally: &mut Tally) -> Result<()> {
    for (area, name, script, programs) in BUILDS {
        if tally.wants(area) {
            let project = Project::new(tutti)?;
            let newest = script.contains("$NEWEST").then(|| packages::python("meson", &["meson"])).transpose()?;
            let built = project.shell(script)?.envs(newest.map(|prefix| ("NEWEST", prefix))).finish()?;
            for program in programs.split(' ') {
                let (passed, log) = project.check(&built, program, None)?;
                tally.judge(area, &format!("{name}: {program}"), passed, &log)?;
            }
        }
    }
    if tally.wants(TOOLS) {
        check_moved_packages(tutti, tally)?;
        check_manuals_and_completion(tutti, tally)?;
    }
    Ok(())
}

fn check_moved_packages(tutti: &Installation, tally: &mut Tally) -> Result<()> {
    let mut project = Project::new(tutti)?;
    let moved = Installation { prefix: project.directory.path().join("moved") };
    project.shell("cp -a $PREFIX moved")?.run()?;
    project.tutti = &moved;
    for (package, abi, compile) in [
        ("mpi-c", Abi::DEFAULT, "cc hello.c"),
        ("mpi-fort", Abi::DEFAULT, "gfortran hello.f90"),
        ("ompi-cxx", Abi::OpenMpi, "c++ hello.cpp"),
        ("mpich", Abi::Mpich, "cc hello.c"),
    ] {
        let script = format!(
            "{compile} -o {package} $(PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig pkg-config --cflags --libs {package})"
        );
        let (passed, log) = project.check(&project.shell(&script)?.finish()?, package, Some(abi))?;
        tally.judge(TOOLS, &format!("pkg-config: {package}"), passed, &log)?;
    }
    Ok(())
}

fn check_manuals_and_completion(tutti: &Installation, tally: &mut Tally) -> Result<()> {
    let project = Project::new(tutti)?;
    // man looks beside each directory of PATH.
    for (page, words) in [("mpiexec", "--tag-output"), ("mpif90", "TUTTI_FC"), ("tutti", "TUTTI_REDIRECT")] {
        let shown = project.shell("man --warnings=w $0")?.arg(page).env_remove("MANPATH").finish()?;
        let passed = shown.errors.is_empty() && shown.output.contains(words) && shown.output.contains("Tutti");
        tally.judge(TOOLS, &format!("man {page}"), passed, &shown.to_string())?;
    }
    for (line, expected) in COMPLETIONS {
        let completed =
            project.shell("timeout 60 zsh complete.zsh $PREFIX/share/zsh/site-functions \"$0\"")?.arg(line).finish()?;
        tally.judge(TOOLS, &format!("zsh: {line}"), completed.output.trim() == expected, &completed.to_string())?;
    }
    Ok(())
}
