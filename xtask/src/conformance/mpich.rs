//! MPICH's test suite, with its own build and its lists of tests. Tutti's wrappers compile it for the standard ABI. The
//! vendors' wrappers compile its Fortran too, which then stands for all the binaries that they have made.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tutti_job::topology::usable_cores;
use tutti_job::{Abi, Installation};

use super::{Tally, Verdict};
use crate::packages::{self, cached, debian_source};
use crate::{Finish, Run, mpirun, work_directory};

/// In seconds, for a test that gives no limit.
const TIME_LIMIT: u32 = 90;
const FORTRAN_AREAS: [&str; 3] = ["f77", "f90", "f08"];

/// Debian has version 4 of each MPI, and conda-forge version 5.
pub enum Vendor {
    Debian(Abi),
    Conda(Abi),
}

/// Whose wrappers compile the tests.
struct Wrappers {
    prefix: PathBuf,
    /// What follows their usual names.
    suffix: String,
}

struct Suite<'a> {
    tutti: &'a Installation,
    wrappers: Wrappers,
    source: PathBuf,
    build: PathBuf,
}

pub fn run(tutti: &Installation, tally: &mut Tally) -> Result<()> {
    Suite::new(tutti, Wrappers { prefix: tutti.prefix.clone(), suffix: String::new() }, tally)?.run(tally)
}

pub fn run_for(vendor: Vendor, tutti: &Installation, tally: &mut Tally) -> Result<()> {
    let wrappers = match vendor {
        Vendor::Debian(abi) => {
            packages::debian([format!("lib{}-dev", abi.name()), "gfortran".into()])?;
            Wrappers { prefix: "/usr".into(), suffix: format!(".{}", abi.name()) }
        }
        Vendor::Conda(abi) => {
            let packages = [&format!("{}=5", abi.name()), "gcc", "gfortran"];
            Wrappers {
                prefix: packages::conda(&format!("{}-compilers", abi.name()), &packages)?,
                suffix: String::new(),
            }
        }
    };
    Suite::new(tutti, wrappers, tally)?.run(tally)
}

impl Wrappers {
    fn named(&self, name: &str) -> PathBuf {
        self.prefix.join(format!("bin/{name}{}", self.suffix))
    }

    /// One that may call a wrapper. conda's look for their compilers in the path.
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let (mut command, mut path) = (Command::new(program.as_ref()), OsString::from(self.prefix.join("bin")));
        path.extend([":".into(), env::var_os("PATH").unwrap_or_default()]);
        command.env("PATH", path);
        command
    }
}

fn is_fortran(area: &str) -> bool {
    area.split('/').any(|part| FORTRAN_AREAS.contains(&part))
}

impl<'a> Suite<'a> {
    fn new(tutti: &'a Installation, wrappers: Wrappers, tally: &Tally) -> Result<Self> {
        let source = cached("mpich-source", |into| debian_source("mpich", "trixie", into))?.join("test/mpi");
        Ok(Self { tutti, wrappers, source, build: work_directory(&format!("conformance/{}", tally.suite))? })
    }

    fn is_ours(&self) -> bool {
        self.wrappers.prefix == self.tutti.prefix
    }

    fn run(&self, tally: &mut Tally) -> Result<()> {
        if !self.has_all_of_fortran() {
            let mut configure = self.wrappers.command(self.source.join("configure"));
            configure.args(["--enable-strictmpi", "--disable-cxx", "--disable-shared"]);
            configure.args(["CFLAGS=-O0 -w", "FFLAGS=-O0", "FCFLAGS=-O0"]).arg("--with-mpi").arg("MPIEXEC=false");
            for (variable, wrapper) in [("MPICC", "mpicc"), ("MPIF77", "mpifort"), ("MPIFC", "mpifort")] {
                configure.env(variable, self.wrappers.named(wrapper));
            }
            // It would leave out spawning if the MPICH that it finds in the path could not spawn.
            configure.env("MPICHVERSION", "/bin/true").env("MPICXX", "false").current_dir(&self.build).read()?;
            ensure!(self.has_all_of_fortran(), "some Fortran is left out; see {}/config.log", self.build.display());
        }
        self.make("util").arg("clean").read()?;
        for library in ["dtpools", "util"] {
            self.make(library).read()?;
        }
        self.run_directory("", tally)
    }

    /// configure quietly leaves out the areas for which a trial program doesn't build.
    fn has_all_of_fortran(&self) -> bool {
        let lists = |area, entry| self.list(area).lines().any(|line| line == entry);
        FORTRAN_AREAS.into_iter().all(|area| lists("", area) && (lists(area, "profile") || !self.is_ours()))
    }

    fn make(&self, directory: &str) -> Command {
        let mut make = self.wrappers.command("make");
        make.args(["-s", "-k", &format!("-j{}", usable_cores()), "-C"]).arg(self.build.join(directory));
        make
    }

    /// A list names either directories or tests. Those that configure doesn't rewrite stay with the source.
    fn list(&self, area: &str) -> String {
        let read = |name| {
            [&self.build, &self.source].into_iter().find_map(|root| fs::read_to_string(root.join(area).join(name)).ok())
        };
        ["testlist", "testlist.dtp"].into_iter().filter_map(read).map(|list| list + "\n").collect()
    }

    fn run_directory(&self, area: &str, tally: &mut Tally) -> Result<()> {
        let list = self.list(area);
        let lines =
            list.lines().map(|line| line.split('#').next().unwrap_or("").split_whitespace().collect::<Vec<_>>());
        let (directories, tests): (Vec<_>, Vec<_>) =
            lines.filter(|words| !words.is_empty()).partition(|words| self.source.join(area).join(words[0]).is_dir());
        for words in directories {
            self.run_directory(format!("{area}/{}", words[0]).trim_start_matches('/'), tally)?;
        }
        if tests.is_empty() || !tally.wants(area) || !(self.is_ours() || is_fortran(area)) {
            return Ok(());
        }
        let whole_area = area.split('/').find_map(|part| tally.exemption(part));
        if whole_area.is_none() {
            eprintln!("building and running {area}");
            // make doesn't know that Fortran depends on the modules and on mpif.h.
            if is_fortran(area) {
                self.make(area).arg("clean").read()?;
            }
            // A program that doesn't compile is reported as its test's failure.
            self.make(area).output()?;
        }
        for words in tests {
            match whole_area.or_else(|| tally.exemption(&format!("{area}/{}", words[0]))) {
                Some(verdict) => tally.add(area, verdict, 1),
                None => self.run_test(area, &words, tally)?,
            }
        }
        Ok(())
    }

    /// For its errors, or because the suite's build leaves out some C tests of what was once an extension.
    fn build_alone(&self, area: &str, program: &str) -> Command {
        if is_fortran(area) {
            let mut make = self.make(area);
            make.arg(program);
            return make;
        }
        let mut mpicc = Command::new(self.wrappers.named("mpicc"));
        mpicc.args([&self.source, &self.build].map(|root| format!("-I{}/include", root.display())));
        mpicc.arg(self.source.join(area).join(format!("{program}.c")));
        mpicc.arg(self.build.join("util/.libs/libmtest_single.a")).args(["-lm", "-o", program]);
        mpicc.current_dir(self.build.join(area));
        mpicc
    }

    /// `words` are the program, its ranks, and options of the form `key=value`.
    fn run_test(&self, area: &str, words: &[&str], tally: &mut Tally) -> Result<()> {
        let values = |key| words.iter().filter_map(move |word| word.strip_prefix(key)?.strip_prefix('='));
        // These are the suite's marks for extensions, for what MPICH itself fails, and for tests that need a GPU.
        if values("strict").any(|value| value.eq_ignore_ascii_case("false"))
            || values("xfail").chain(values("gpu")).next().is_some()
        {
            tally.add(area, Verdict::Skipped, 1);
            return Ok(());
        }
        let directory = self.build.join(area);
        if !directory.join(words[0]).exists() {
            let built = self.build_alone(area, words[0]).finish()?;
            match (built.status, self.is_ours()) {
                (0, _) => {}
                (_, true) => return tally.judge(area, words[0], false, &built.errors),
                // What a vendor can't compile is in none of its binaries.
                (_, false) => {
                    tally.add(area, Verdict::Skipped, 1);
                    return Ok(());
                }
            }
        }
        let ranks =
            words.get(1).map_or(Ok(2), |word| word.parse()).with_context(|| format!("in {area}'s list: {words:?}"))?;
        let limit = values("timeLimit").find_map(|limit| limit.parse::<u32>().ok());
        let mut job = mpirun(self.tutti, ranks, limit.map_or(TIME_LIMIT, |limit| limit + 5));
        job.envs(limit.map(|limit| ("MPIEXEC_TIMEOUT", limit.to_string())));
        job.arg(format!("./{}", words[0])).args(values("arg")).current_dir(directory);
        job.env("TUTTI_NAMES", self.build.join("names"));
        // Without room in the universe, the tests of spawning pass by doing nothing.
        job.env("TUTTI_UNIVERSE_SIZE", "64").env("TUTTI_CONNECT_TIMEOUT", "20");
        job.envs(values("env").filter_map(|assignment| assignment.split_once('=')));
        let ended = job.finish()?;
        let says_so = ended.output.lines().any(|line| line.trim().eq_ignore_ascii_case("no errors"));
        let passed = match values("resultTest").next() {
            Some("TestStatusNoErrors") => says_so && !ended.timed_out(),
            Some("TestErrFatal" | "TestStatus") => ended.status != 0 && !ended.timed_out(),
            _ => ended.status == 0 && says_so && ended.output.lines().count() == 1 && ended.errors.is_empty(),
        };
        tally.judge(area, &words.join(" "), passed, &ended.to_string())
    }
}
