//! `make bench ARGS=interfaces`: what a short message costs through each ABI and binding, beside C in the standard ABI.

use anyhow::{Context, Result, ensure};
use tutti_job::Abi;

use super::cases::{Cases, Interface};
use super::contender::Contender;
use super::groups::Group;
use super::median;

const ROUNDS: usize = 21;
const GOAL: f64 = 1.1;
/// Rust is to be no slower than C. This allows for the noise.
const RUST_GOAL: f64 = 1.02;

pub fn run() -> Result<()> {
    let tutti = Contender::tutti(&Abi::ALL)?;
    let of_abi = |abi| {
        let fortran = [Interface::HEADER, "mpi", "mpi_f08"].map(|binding| Interface::Fortran(abi, binding));
        [Interface::C(abi)].into_iter().chain(fortran).map(|interface| (interface, "pingpong:8", GOAL))
    };
    let of_rust = ["pingpong:8", "allreduce:8"].map(|case| (Interface::Rust, case, RUST_GOAL));
    let (yardstick, mut misses) = (Cases::build(&tutti, Interface::C(Abi::Standard))?, Vec::new());
    println!("{:34}{:>8}{:>8}", "", "us", "ratio");
    for (interface, case, goal) in Abi::ALL.into_iter().flat_map(of_abi).chain(of_rust) {
        let (own, group) = (Cases::build(&tutti, interface)?, Group::of(vec![case], 2));
        let time = |cases: &Cases| anyhow::Ok(cases.measure(&group, None)?.first().context("the job failed")?.1);
        // Each run has the yardstick's next to it, since the machine's speed drifts.
        let pairs = (0..ROUNDS).map(|_| Ok((time(&own)?, time(&yardstick)?))).collect::<Result<Vec<_>>>()?;
        let (name, ratio) = (interface.name(), median(pairs.iter().map(|(own, yardstick)| own / yardstick).collect()));
        println!("{name:20}{case:14}{:8.3}{ratio:8.2}", median(pairs.iter().map(|pair| pair.0).collect()));
        misses.extend((ratio > goal).then(|| format!("{name} takes {ratio:.2}")));
    }
    ensure!(misses.is_empty(), "beside C in the standard ABI, {} times as long", misses.join(", and "));
    Ok(())
}
