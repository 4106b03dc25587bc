//! `mpirun --profile` and `--trace`: gathers the ranks' records, and makes a table, a page and a timeline of them.

mod page;
mod summary;
mod timeline;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tutti_job::record::{self, Record, Totals};

use self::summary::Summary;
use self::timeline::Timeline;

/// The files that the user has asked for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wishes {
    pub page: Option<PathBuf>,
    pub timeline: Option<PathBuf>,
}

impl Wishes {
    /// For the ranks' environment.
    pub fn variable(&self) -> Option<(&'static str, &'static str)> {
        let word =
            if self.timeline.is_some() { Some(record::TIMELINE) } else { self.page.as_ref().map(|_| record::TOTALS) };
        word.map(|word| (record::VARIABLE, word))
    }
}

pub struct Profile {
    page: Option<(PathBuf, File)>,
    timeline: Option<(PathBuf, Timeline)>,
    ranks: BTreeMap<u32, Totals>,
}

fn cannot_write(path: &Path) -> String {
    format!("can't write {}", path.display())
}

impl Profile {
    /// The files are made now, so that a wrong path doesn't cost a whole run.
    pub fn new(wishes: Wishes) -> Result<Self> {
        let create = |path: PathBuf| File::create(&path).with_context(|| cannot_write(&path)).map(|file| (path, file));
        let timeline = wishes.timeline.map(create).transpose()?.map(|(path, file)| (path, Timeline::new(file)));
        Ok(Self { page: wishes.page.map(create).transpose()?, timeline, ranks: BTreeMap::new() })
    }

    pub fn hear(&mut self, rank: u32, host: &str, record: Record) {
        match (record, &mut self.timeline) {
            (Record::Totals(totals), _) => _ = self.ranks.insert(rank, totals),
            (Record::Timeline(names, spans), Some((_, timeline))) => timeline.add(rank, host, &names, &spans),
            (Record::Timeline(..), None) | (Record::Finding(_), _) => {}
        }
    }

    /// `size` is the job's.
    pub fn finish(self, command: &str, size: usize) -> Result<()> {
        if let Some((path, timeline)) = self.timeline {
            timeline.finish().with_context(|| cannot_write(&path))?;
            let cut = match self.ranks.values().map(|totals| totals.untraced).sum() {
                0_u64 => String::new(),
                calls => format!(", less {calls} calls past each rank's first million"),
            };
            crate::complain("mpirun", format_args!("the trace is in {}{cut}", path.display()));
        }
        if let Some((path, mut file)) = self.page {
            let summary = Summary::new(&self.ranks, size);
            file.write_all(page::write(&summary, command).as_bytes()).with_context(|| cannot_write(&path))?;
            crate::complain("mpirun", format_args!("{}The page is {}", summary.text(), path.display()));
        }
        Ok(())
    }
}
