//! `make bench ARGS=wide`: sizes and rank counts that nothing was tuned to, through every interface.

use std::iter;

use anyhow::{Result, ensure};
use tutti_job::Abi;

use super::cases::{Cases, Interface};
use super::comparison::Comparison;
use super::contender::Contender;
use super::groups::{Group, Setting};

pub const RANKS: [usize; 4] = [2, 3, 6, 16];

/// Every interface has these. The sizes fall just past the protocol's thresholds.
const CASES: [&str; 5] = ["pingpong", "shift", "bcast", "allreduce", "alltoall"];
const SIZES: [usize; 4] = [41, 1001, 16_411, 300_007];

const INTERFACES: [Interface; 7] = [
    Interface::C(Abi::Standard),
    Interface::C(Abi::Mpich),
    Interface::C(Abi::OpenMpi),
    Interface::Rust,
    Interface::Fortran(Abi::Standard, "mpi_f08"),
    Interface::Python("buffers"),
    Interface::Python("objects"),
];

pub fn run(ranks: &[usize], rounds: usize) -> Result<()> {
    let contenders = Contender::all(&Abi::ALL)?;
    let (tutti, peers) = contenders.split_last().expect("there are five");
    let cases: Vec<_> = CASES.iter().flat_map(|case| SIZES.map(|bytes| format!("{case}:{bytes}"))).collect();
    let on = |ranks| Group::of(cases.iter().map(String::as_str).collect(), ranks);
    let over_tcp = ranks.contains(&2).then(|| Group { setting: Setting::Hosts, ..on(2) });
    let mut comparison = Comparison::default();
    // The peers run once for all the interfaces that are held against the same program of theirs.
    for alike in INTERFACES.chunk_by(|a, b| a.for_peers() == b.for_peers()) {
        let theirs = peers.iter().map(|peer| Ok((Cases::build(peer, alike[0].for_peers())?, alike)));
        let ours = alike.chunks(1).map(|one| Ok((Cases::build(tutti, one[0])?, one)));
        let programs = theirs.chain(ours).collect::<Result<Vec<_>>>()?;
        let over_tcp = over_tcp.clone().filter(|_| matches!(alike[0], Interface::C(_)));
        for group in ranks.iter().copied().map(on).chain(over_tcp) {
            let bed = group.bed()?;
            let place = if bed.is_some() { "TCP".into() } else { format!("{} ranks", group.ranks) };
            eprintln!("running {} on {place}", alike[0].name());
            for (cases, interfaces) in iter::repeat_n(&programs, rounds).flatten() {
                for (case, figure) in cases.measure(&group, bed.as_ref())? {
                    let Some((name, bytes)) = case.split_once(':') else { continue };
                    for interface in *interfaces {
                        let row = (format!("{}, {place}: {name}", interface.name()), bytes.parse()?);
                        comparison.add(row, cases.contender.name, figure);
                    }
                }
            }
        }
    }
    let ratios = comparison.report("wide")?;
    let places = ranks.iter().map(|ranks| format!(" {ranks} ranks")).chain([" TCP".into()]);
    let parts = INTERFACES.iter().map(|interface| interface.name()).chain(places);
    let short = parts.filter(|part| !ratios.hold(part.trim(), 1.0, |row| row.0.contains(part))).count();
    ensure!(short == 0, "some cases are slower than a peer");
    Ok(())
}
