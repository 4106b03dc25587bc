//! The profile as one HTML page, which has no script and loads nothing.

use std::collections::BTreeMap;

use super::summary::{COLUMNS, Summary, bytes, time, time_in_mpi};

/// Beyond this many ranks, a cell or a bar stands for several.
const MOST_CELLS: usize = 128;

fn escape(text: &str) -> String {
    html_escape::encode_safe(text).into()
}

pub fn write(summary: &Summary, command: &str) -> String {
    let row = |tag: &str, cells: [String; COLUMNS.len()]| {
        format!("<tr>{}</tr>\n", cells.map(|cell| format!("<{tag}>{}</{tag}>", escape(&cell))).concat())
    };
    let table =
        row("th", COLUMNS.map(String::from)) + &summary.rows().map(|cells| row("td", cells)).collect::<String>();
    let findings: String = summary.findings().iter().map(|finding| format!("<p>{}</p>\n", escape(finding))).collect();
    let bins = Bins { each: summary.size.div_ceil(MOST_CELLS), size: summary.size };
    format!(
        include_str!("page.html"),
        command = escape(command),
        findings = findings,
        table = table,
        ranks = ranks(summary, bins),
        matrix = matrix(summary, bins),
        sizes = sizes(summary),
    )
}

/// Runs of neighbouring ranks.
#[derive(Clone, Copy)]
struct Bins {
    each: usize,
    size: usize,
}

impl Bins {
    fn count(self) -> usize {
        self.size.div_ceil(self.each)
    }

    fn name(self, bin: usize) -> String {
        match (bin * self.each, self.size.min((bin + 1) * self.each) - 1) {
            (first, last) if first == last => format!("rank {first}"),
            (first, last) => format!("ranks {first}-{last}"),
        }
    }

    fn axis(self, class: &str) -> String {
        format!("<div class=\"{class}\"><span>rank 0</span><span>rank {}</span></div>", self.size - 1)
    }
}

fn ranks(summary: &Summary, bins: Bins) -> String {
    // By bin: how many ranks, their time in MPI, and their whole time.
    let mut sums = vec![[0; 3]; bins.count()];
    for (&rank, totals) in summary.ranks {
        let sum = &mut sums[rank as usize / bins.each];
        *sum = [sum[0] + 1, sum[1] + time_in_mpi(totals), sum[2] + totals.elapsed];
    }
    let means: Vec<_> =
        sums.iter().map(|&[ranks, inside, whole]| [inside, whole].map(|time| time / ranks.max(1))).collect();
    let top = means.iter().flatten().copied().fold(1, u64::max);
    let bar = |(bin, &[inside, whole]): (usize, &[u64; 2])| {
        let [inner, outer] = [inside, whole].map(|time| 100.0 * time as f64 / top as f64);
        let part = |class, height: f64| {
            format!(
                "<rect class=\"{class}\" x=\"{bin}.1\" y=\"{:.2}\" width=\"0.8\" height=\"{height:.2}\"/>",
                100.0 - height
            )
        };
        let title = format!("{}: {} of {} in MPI", bins.name(bin), time(inside), time(whole));
        format!("<g><title>{title}</title>{}{}</g>\n", part("rest", outer), part("mpi", inner))
    };
    let (bars, width): (String, _) = (means.iter().enumerate().map(bar).collect(), bins.count());
    format!(
        "<p class=\"note\">The dark part is in MPI. The top is {}.</p>\
         <svg class=\"bars\" viewBox=\"0 0 {width} 100\" preserveAspectRatio=\"none\">{bars}</svg>{}",
        time(top),
        bins.axis("axis")
    )
}

fn matrix(summary: &Summary, bins: Bins) -> String {
    let mut cells = BTreeMap::<_, u64>::new();
    for (&from, totals) in summary.ranks {
        // Processes of other jobs have higher numbers.
        for (&to, &sent) in totals.traffic.bytes.range(..summary.size as u32).filter(|(_, sent)| **sent > 0) {
            *cells.entry((from as usize / bins.each, to as usize / bins.each)).or_default() += sent;
        }
    }
    let (most, width) = (cells.values().copied().max().unwrap_or(0), bins.count());
    let cell = |(&(from, to), &sent): (&(usize, usize), &u64)| {
        let shade = 0.1 + 0.9 * (sent as f64 / most as f64).sqrt();
        let title = format!("{} to {}: {}", bins.name(from), bins.name(to), bytes(sent));
        format!(
            "<rect x=\"{to}\" y=\"{from}\" width=\"1\" height=\"1\" opacity=\"{shade:.2}\"><title>{title}</title></rect>\n"
        )
    };
    format!(
        "<p class=\"note\">Senders run down, and receivers across. The darkest cell is {}.</p><div class=\"matrix\">{}\
         <svg class=\"mpi\" viewBox=\"0 0 {width} {width}\" shape-rendering=\"crispEdges\">{}</svg><span></span>{}</div>",
        bytes(most),
        bins.axis("axis down"),
        cells.iter().map(cell).collect::<String>(),
        bins.axis("axis")
    )
}

fn sizes(summary: &Summary) -> String {
    let mut counts = BTreeMap::<_, u64>::new();
    for (bits, &count) in summary.ranks.values().flat_map(|totals| totals.traffic.sizes.iter().enumerate()) {
        *counts.entry(bits).or_default() += count;
    }
    counts.retain(|_, count| *count > 0);
    let most = counts.values().copied().max().unwrap_or(0);
    let row = |(&bits, &count): (&usize, &u64)| {
        let label = if bits == 0 { "empty".into() } else { format!("from {}", bytes(1 << (bits - 1))) };
        let width = 100.0 * count as f64 / most as f64;
        format!(
            "<tr><td>{label}</td><td>{count}</td><td class=\"wide\"><div style=\"width:{width:.1}%\"></div></td></tr>\n"
        )
    };
    counts.iter().map(row).collect()
}
