//! Writes calls as they come, in the JSON trace format that Perfetto and Chrome open.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::time::SystemTime;

use serde_json::json;
use tutti_job::record::Span;

pub struct Timeline {
    /// The first failure is kept for the end, so that it doesn't end the job.
    file: io::Result<BufWriter<File>>,
    /// In nanoseconds since 1970.
    start: u64,
    named: HashSet<u32>,
}

impl Timeline {
    pub fn new(file: File) -> Self {
        let start = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let mut file = BufWriter::new(file);
        let file = write!(file, "[{}", json!({ "ph": "M", "name": "tutti", "pid": 0, "args": {} })).map(|()| file);
        Self { file, start, named: HashSet::new() }
    }

    pub fn add(&mut self, rank: u32, host: &str, names: &[String], spans: &[Span]) {
        // Perfetto keeps process 0 for the kernel.
        let (process, start) = (rank + 1, self.start);
        let name = json!({ "ph": "M", "name": "process_name", "pid": process, "args": { "name": format!("rank {rank} on {host}") } });
        let event = |span: &Span| {
            json!({
                "ph": "X", "name": names.get(usize::from(span.function)), "pid": process, "tid": span.thread,
                "ts": span.start.saturating_sub(start) as f64 / 1e3, "dur": span.time as f64 / 1e3,
                "args": { "bytes": span.bytes },
            })
        };
        let mut events = self.named.insert(rank).then_some(name).into_iter().chain(spans.iter().map(event));
        if let Ok(file) = &mut self.file
            && let Err(error) = events.try_for_each(|event| write!(file, ",\n{event}"))
        {
            self.file = Err(error);
        }
    }

    pub fn finish(self) -> io::Result<()> {
        let mut file = self.file?;
        writeln!(file, "]").and_then(|()| file.flush())
    }
}
