//! Which MPI libraries a job loaded, in the dynamic loader's own words. Nothing is put into the job to find out.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

/// How the names of the vendors' libraries begin, and ours.
const MPI_LIBRARIES: [&str; 3] = ["libmpi", "libopen-pal", "libopen-rte"];

/// Holds the loader's report on each process.
pub struct Watch(TempDir);

impl Watch {
    /// Watches all that `command` starts, on any host that sees `directory`.
    pub fn over(command: &mut Command, directory: &Path) -> Result<Self> {
        let reports = TempDir::new_in(directory)?;
        command.env("LD_DEBUG", "files").env("LD_DEBUG_OUTPUT", reports.path().join("process"));
        Ok(Self(reports))
    }

    pub fn loads(self) -> Result<Loads> {
        let mut text = String::new();
        for report in fs::read_dir(&self.0)? {
            text += &String::from_utf8_lossy(&fs::read(report?.path())?);
        }
        Loads::read(&text).0.iter().map(|path| Ok(path.canonicalize()?)).collect::<Result<_>>().map(Loads)
    }
}

/// Each MPI library, once for each process that loaded it.
pub struct Loads(Vec<PathBuf>);

impl Loads {
    fn read(report: &str) -> Self {
        let paths = report.lines().filter_map(|line| Some(line.split_once("calling init: ")?.1));
        let is_mpi =
            |path: &&str| MPI_LIBRARIES.iter().any(|start| path.rsplit('/').take(1).all(|f| f.starts_with(start)));
        Self(paths.filter(is_mpi).map(PathBuf::from).collect())
    }

    /// What is wrong, unless each rank loaded `ours` and nothing loaded an MPI library from another directory.
    pub fn complaints(&self, ours: &Path, ranks: usize) -> Vec<String> {
        let foreign = self.0.iter().filter(|path| path.parent() != ours.parent());
        let mut complaints: Vec<_> = foreign.map(|path| format!("{} was loaded", path.display())).collect();
        complaints.sort();
        complaints.dedup();
        let count = self.0.iter().filter(|path| *path == ours).count();
        complaints.extend((count != ranks).then(|| format!("{count} of {ranks} ranks loaded {}", ours.display())));
        complaints
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaints(libraries: &[&str]) -> Vec<String> {
        let report: String = libraries.iter().map(|path| format!("    71:\tcalling init: {path}\n")).collect();
        Loads::read(&report).complaints(Path::new("/t/libmpi.so.12"), 2)
    }

    #[test]
    fn each_rank_must_load_our_library_and_none_a_vendors() {
        let ours = "/t/libmpi.so.12";
        assert_eq!(complaints(&[ours, "/t/libmpifort.so.12", "/libmpi/libfftw3_mpi.so.3", ours]), [""; 0]);
        assert_eq!(complaints(&[ours]), ["1 of 2 ranks loaded /t/libmpi.so.12"]);
        assert_eq!(complaints(&[ours, "/v/libmpifort.so.12", ours]), ["/v/libmpifort.so.12 was loaded"]);
    }
}
