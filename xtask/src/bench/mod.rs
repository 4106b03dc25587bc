//! `make bench`: times Tutti and four other MPIs, taking turns, in one run.

mod cases;
mod comparison;
mod contender;
mod groups;
mod instructions;
mod interfaces;
mod programs;
mod steady;
mod suites;
mod wide;

use anyhow::{Context, Result, bail};
use tutti_job::Abi;

use self::groups::Group;

/// A case this much slower than the fastest peer is beyond the noise.
const NOISE: f64 = 0.9;

/// Infinite if there are none.
pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures.get(figures.len() / 2).copied().unwrap_or(f64::INFINITY)
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

/// With no words, it is all the groups that need no test host.
fn choose_groups<'a>(words: &[&'a str], ranks: usize) -> Result<Vec<Group<'a>>> {
    let ((cases, names), mut groups): ((Vec<&str>, Vec<_>), _) =
        (words.iter().partition(|word| word.contains(':')), Group::all()?);
    if let Some(unknown) = names.iter().find(|&&name| groups.iter().all(|group| group.name != name)) {
        bail!("{unknown} is not a group in bench/groups.txt");
    }
    groups.retain(|group| names.contains(&group.name) || words.is_empty() && !group.needs_bed());
    groups.extend((!cases.is_empty()).then(|| Group::of(cases, ranks)));
    Ok(groups)
}

/// docs/performance.md describes the `words`.
pub fn run(words: &[&str]) -> Result<()> {
    let option =
        |name: &str| words.iter().find_map(|word| word.strip_prefix("--")?.strip_prefix(name)?.strip_prefix('='));
    let number = |name| option(name).map(str::parse).transpose().with_context(|| format!("--{name} must be a number"));
    let (ranks, rounds): (Option<usize>, _) = (number("ranks")?, number("rounds")?.unwrap_or(3));
    let ranks_or = |usual: &[usize]| ranks.map_or(usual.into(), |ranks| vec![ranks]);
    let abi =
        option("abi").map_or(Some(Abi::DEFAULT), Abi::named).context("--abi must be standard, mpich or openmpi")?;
    let is_suite = |name: &&str| ["osu", "imb"].iter().any(|suite| name.to_lowercase().starts_with(suite));
    let outcome = match &words.iter().copied().filter(|word| !word.starts_with("--")).collect::<Vec<_>>()[..] {
        ["instructions"] => return instructions::run(),
        ["interfaces"] => interfaces::run(),
        ["wide"] => wide::run(&ranks_or(&wide::RANKS), rounds),
        ["programs", names @ ..] => programs::run(names, &ranks_or(&programs::RANKS), rounds),
        names @ [_, ..] if names.iter().all(is_suite) => suites::run(names, ranks.unwrap_or(2), rounds),
        words => groups::run(&choose_groups(words, ranks.unwrap_or(2))?, abi, rounds),
    };
    println!("A cache line usually took {:.3} µs from core to core.", steady::usual_distance());
    outcome
}
