//! `make bench ARGS="osu imb"`: other people's benchmarks, unmodified, over their whole ranges of size.
//!
//! Both are packaged for MPICH's ABI only, so Open MPI sits them out.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use tutti_job::Abi;

use super::comparison::{Comparison, Row};
use super::contender::Contender;
use super::groups::Setting;
use super::steady::steadily;
use crate::{Finish, limited, packages};

const SHORT_BYTES: u64 = 4096;
/// For rows up to that size, and above it.
const GOALS: [f64; 2] = [2.0, 1.25];

/// The first of these columns that a table has is its figure. Those that start with M are rates.
const COLUMNS: [&str; 7] = ["Pure", "Latency", "t_pure[usec]", "t_avg[usec]", "t[usec]", "Mbytes/sec", "MB/s"];

/// Each with its arguments.
fn programs() -> Result<Vec<(PathBuf, &'static str)>> {
    let (osu, mut all) = (packages::mvapich()?.join("libexec/osu-micro-benchmarks/mpi"), Vec::new());
    for area in ["pt2pt", "pt2pt/persistent", "collective", "one-sided"] {
        let files = fs::read_dir(osu.join(area))?.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
        // That program's threads race when it changes its number of repetitions, and then hang under most MPIs.
        let arguments = |file: &PathBuf| if file.ends_with("osu_latency_mt") { "-i 1000 -x 100" } else { "" };
        all.extend(files.map(|file| (file.clone(), arguments(&file))));
    }
    all.sort();
    let imb = packages::intel_mpi()?.join("bin");
    let imb_runs = [("MPI1", ""), ("NBC", ""), ("RMA", ""), ("P2P", "-iter 2000"), ("MT", "-thread_level multiple")];
    all.extend(imb_runs.map(|(name, arguments)| (imb.join(format!("IMB-{name}")), arguments)));
    Ok(all)
}

/// The figures in either suite's output, as microseconds: a rate gives those of one message.
fn read_tables(program: &str, output: &str) -> Vec<(Row, f64)> {
    let (mut title, mut column, mut has_sizes, mut rows) = (program.to_string(), None, false, Vec::new());
    for line in output.lines() {
        let words: Vec<_> = line.trim_start_matches('#').split_whitespace().collect();
        let numbers: Option<Vec<f64>> = words.iter().map(|word| word.parse().ok()).collect();
        match (&words[..], numbers, column) {
            (["Benchmarking", name], ..) => title = format!("{program} {name}"),
            (["MODE:", mode], ..) => title = format!("{title} {}", mode.to_lowercase()),
            ([_, ..], Some(numbers), Some((index, is_rate))) => {
                let (bytes, figure) = (if has_sizes { numbers[0] as u64 } else { 0 }, numbers.get(index));
                let cost = figure
                    .filter(|&&figure| figure > 0.0)
                    .map(|&figure| if is_rate { bytes as f64 / figure } else { figure });
                rows.extend(cost.map(|cost| ((title.clone(), bytes), cost)));
            }
            _ => {
                // In OSU's headings, two spaces part the columns.
                let gap = if program.starts_with("osu") { "  " } else { " " };
                let headings: Vec<_> = line.split(gap).map(str::trim).filter(|heading| !heading.is_empty()).collect();
                let find = |name: &str| {
                    Some((headings.iter().position(|heading| heading.contains(name))?, name.starts_with('M')))
                };
                if let Some(found) = COLUMNS.into_iter().find_map(find) {
                    (column, has_sizes) = (Some(found), ["# Size", "#bytes"].contains(&headings[0]));
                }
            }
        }
    }
    rows
}

/// Each of `names` is the start of some programs' names.
pub fn run(names: &[&str], ranks: usize, rounds: usize) -> Result<()> {
    let (contenders, mut comparison) = (Contender::all(&[Abi::Mpich])?, Comparison::default());
    let open_mp = packages::python("intel-openmp", &["intel-openmp"])?.join("lib/libiomp5.so");
    for (program, arguments) in programs()? {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        if !names.iter().any(|start| name.to_lowercase().starts_with(&start.to_lowercase())) {
            continue;
        }
        eprintln!("running {name}");
        for contender in std::iter::repeat_n(&contenders, rounds).flatten().filter(|one| one.abi == Abi::Mpich) {
            let Some(flags) = contender.flags(Setting::Plain, ranks) else { continue };
            let more = if name == "IMB-MT" { open_mp.display().to_string() } else { String::new() };
            let mut job = limited(60);
            job.arg(contender.installation.program("mpirun")).args(["-n", &ranks.to_string()]);
            job.args(flags.split_whitespace());
            job.args(["env", &format!("LD_PRELOAD={} {more}", contender.library(Abi::Mpich).display())]);
            job.arg(&program).args(arguments.split_whitespace());
            job.envs(contender.variables.clone()).env("OMP_NUM_THREADS", "1");
            let ended = steadily(|| job.finish())?;
            if ended.status != 0 {
                eprintln!("  under {}, it ended with status {}", contender.name, ended.status);
            }
            for (row, cost) in read_tables(&name, &ended.output) {
                comparison.add(row, contender.name, cost);
            }
        }
    }
    let ratios = comparison.report("suites")?;
    let short = ratios.hold("Up to 4 KiB", GOALS[0], |row| row.1 <= SHORT_BYTES);
    ensure!(ratios.hold("Above", GOALS[1], |row| row.1 > SHORT_BYTES) && short, "the suites fall short");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_table_gives_its_own_figure() {
        let read = |program, output| format!("{:?}", read_tables(program, output));
        let rate = "# OSU MPI Latency Test\n# Size      Bandwidth (MB/s)\n4    8.00\n";
        assert_eq!(read("osu_bw", rate), r#"[(("osu_bw", 4), 0.5)]"#);
        let overlap = "# Overall(us)   Compute(us)    Pure Comm.(us)   Overlap(%)\n  4.98   1.30   1.02   0.00\n";
        assert_eq!(read("osu_ibarrier", overlap), r#"[(("osu_ibarrier", 0), 1.02)]"#);
        let modes = "# Benchmarking Put \n#  MODE: AGGREGATE\n  #bytes #repetitions  t[usec] Mbytes/sec\n  0 9 0.00 0.0\n  4 9 0.5 8.0\n";
        assert_eq!(read("IMB-RMA", modes), r#"[(("IMB-RMA Put aggregate", 4), 0.5)]"#);
    }
}
