//! The README's chart. Its figures are read from `docs/performance.md`, so that they stand in one place.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::source;

/// What each group of `bench/groups.txt` is about. One that is missing here goes by its name.
const SUBJECTS: [(&str, &str); 20] = [
    ("start", "Starting 2 ranks"),
    ("start32", "Starting 32 ranks"),
    ("short", "Short messages"),
    ("long", "Long messages"),
    ("match", "Matching 4,096 receives"),
    ("types", "Derived datatypes"),
    ("coll", "Common collectives"),
    ("comm", "New communicators"),
    ("threads", "MPI_THREAD_MULTIPLE"),
    ("crowded", "8 ranks on 2 cores"),
    ("vector", "Vector collectives"),
    ("prefix", "Scans and reduce-scatter"),
    ("patterns", "Wildcard, neighbour, partitioned"),
    ("together", "Two threads sending at once"),
    ("rma", "One-sided calls"),
    ("windows", "Gets, locks and new windows"),
    ("own", "Windows on the program's memory"),
    ("io", "Interleaved file writes"),
    ("files", "File reads, subarray writes"),
    ("spawn", "Spawning"),
];

const WIDTH: usize = 720;
const TOP: usize = 62;
const ROW: usize = 19;
/// Where the subjects end, and where a ratio of 1 lies.
const SUBJECTS_END: f64 = 250.0;
const LEVEL: f64 = 290.0;
const DECADE: f64 = 195.0;

/// Each group's subject and ratio, from the table of the section "One host".
fn ratios(page: &str) -> Result<Vec<(&str, f64)>> {
    let table = page.lines().skip_while(|line| !line.starts_with("| Group | Ratio |")).skip(2);
    let read = |row| {
        let mut cells = str::split(row, '|').skip(1);
        let group = cells.next()?.split('`').nth(1)?;
        let subject = SUBJECTS.iter().find(|known| known.0 == group).map_or(group, |known| known.1);
        Some((subject, cells.next()?.trim_matches([' ', '*']).parse().ok()?))
    };
    let rows = table.take_while(|line| line.starts_with('|'));
    rows.map(|row| read(row).with_context(|| format!("docs/performance.md has no group and ratio in {row}"))).collect()
}

/// `docs/speed.svg`.
pub fn draw() -> Result<String> {
    let page = fs::read_to_string(source("docs/performance.md"))?;
    let mut ratios = ratios(&page)?;
    ensure!(!ratios.is_empty(), "docs/performance.md has no table of groups and their ratios");
    ratios.sort_by(|a, b| b.1.total_cmp(&a.1));

    let text =
        |x: f64, y: usize, style: &str, words: &str| format!("<text x='{x:.0}' y='{y}' {style}>{words}</text>\n");
    let (place, bottom) = (|ratio: f64| LEVEL + DECADE * ratio.log10(), TOP + ROW * ratios.len());
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{}' font-family='sans-serif' font-size='12' \
         fill='#1f2328'>\n<rect width='100%' height='100%' fill='white'/>\n",
        bottom + 32
    );
    svg += &text(16.0, 26, "font-size='15' font-weight='bold'", "Tutti's speed over that of the fastest other MPI");
    let method = "Beside Open MPI, MPICH, MVAPICH and Intel MPI on two cores. Geometric means, on a logarithmic scale.";
    svg += &text(16.0, 45, "fill='#59636e'", method);
    svg += &format!("<path d='M{LEVEL} {}V{bottom}H{}' fill='none' stroke='#59636e'/>\n", TOP - 4, place(100.0));
    for (ratio, label) in [(1.0, "level"), (10.0, "10×"), (100.0, "100×")] {
        svg += &format!("<path d='M{} {bottom}v4' stroke='#59636e'/>\n", place(ratio));
        svg += &text(place(ratio), bottom + 17, "text-anchor='middle' fill='#59636e'", label);
    }
    for (&(subject, ratio), y) in ratios.iter().zip((TOP..).step_by(ROW)) {
        let (end, colour) = (place(ratio), if ratio < 1.0 { "#c2570c" } else { "#2a6fb0" });
        svg += &text(SUBJECTS_END, y + 11, "text-anchor='end'", subject);
        svg += &format!("<path d='M{LEVEL} {y}H{end:.0}v13H{LEVEL}z' fill='{colour}'/>\n");
        svg += &text(end.max(LEVEL) + 5.0, y + 11, "", &format!("{ratio}×"));
    }
    Ok(svg + "</svg>\n")
}
