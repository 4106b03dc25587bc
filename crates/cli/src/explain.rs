//! `tutti explain`.

use std::fmt::Write;

use anyhow::{Context, Error, Result, bail, ensure};
use tutti_engine::Group;
use tutti_engine::coll::rules::Rules;
use tutti_engine::coll::{Algorithm, Call, Circle, Hierarchy, Kind, Places, Reach, Reason, Roles};
use tutti_job::settings::{Setting, Settings, Values};
use tutti_job::topology::{Level, Topology};
use tutti_job::{HostMap, MAX_LOCAL_RANKS, MAX_RANKS};

use crate::pick;

const USAGE: &str = "\
Usage: tutti explain CALL [BYTES] [OPTION]...

  CALL is such as bcast or alltoallv. BYTES is the length of the vector, or of one rank's block.

  --hosts N          The number of hosts. The default is 1.
  --ranks N          The ranks on each. The default is one for each core.
  --shape PxNxCxK    Packages, NUMA nodes in each, caches in each of those and cores in each. The default is this host.
  --round-robin      Consecutive ranks are on different hosts.
  --non-commutative  The reduction doesn't commute.
";

struct Question {
    name: String,
    call: Call,
    hosts: usize,
    ranks: Option<usize>,
    topology: Topology,
    is_round_robin: bool,
}

impl Question {
    fn read(words: &[&str]) -> Result<Self> {
        let mut words = words.iter().copied().peekable();
        let name = words.next().with_context(|| format!("name a call\n\n{USAGE}"))?.to_ascii_lowercase();
        let name = name.trim_start_matches("mpi_").trim_end_matches("_block");
        let plain = name.trim_end_matches(['v', 'w']);
        let kind = pick("call", plain, &Kind::NAMES)?;
        let length = |word| {
            Values::Bytes(1 << 60).parse(word).with_context(|| format!("{word:?} is not a length such as 8 or 64K"))
        };
        let bytes = words.next_if(|word| !word.starts_with('-')).map_or(Ok(8), length)? as usize;
        let call = match kind {
            Kind::Gather | Kind::Alltoall if plain != name => Call { kind, bytes: 0, regular: false },
            _ => Call { kind, bytes: if kind == Kind::Barrier { 0 } else { bytes }, regular: true },
        };
        let topology = Topology::of_this_process();
        let mut question = Self { name: name.into(), call, hosts: 1, ranks: None, topology, is_round_robin: false };
        while let Some(option) = words.next() {
            let count = |word: &str, most| {
                let count = word.parse().ok().filter(|count| (1..=most).contains(count));
                count.with_context(|| format!("{option} has {word:?}, where it needs a number from 1 to {most}"))
            };
            match option {
                "--hosts" => question.hosts = count(words.next().unwrap_or(""), MAX_RANKS)?,
                "--ranks" => question.ranks = Some(count(words.next().unwrap_or(""), MAX_LOCAL_RANKS)?),
                "--shape" => {
                    let counts = words
                        .next()
                        .unwrap_or("")
                        .split('x')
                        .map(|word| count(word, 1024))
                        .collect::<Result<Vec<_>>>()?;
                    let [packages, nodes, caches, cores] = counts[..] else {
                        bail!("--shape must be such as 2x1x12x8")
                    };
                    ensure!(
                        counts.iter().product::<usize>() <= MAX_LOCAL_RANKS,
                        "--shape has more than {MAX_LOCAL_RANKS} cores"
                    );
                    question.topology = Topology::described([packages, nodes, caches, cores, 1]);
                }
                "--round-robin" => question.is_round_robin = true,
                "--non-commutative" => question.call.regular &= !kind.reduces(),
                _ => bail!("{option:?} is not an option\n\n{USAGE}"),
            }
        }
        Ok(question)
    }
}

pub fn report(words: &[&str]) -> Result<String> {
    let Question { name, call, hosts, ranks, topology, is_round_robin } = Question::read(words)?;
    let settings = Settings::read(std::env::vars_os()).map_err(Error::msg)?;
    let each = ranks.unwrap_or(topology.count(Level::Core));
    ensure!(hosts * each <= MAX_RANKS, "a job has at most {MAX_RANKS} ranks");
    let map =
        if is_round_robin { (0..hosts * each).map(|rank| rank % hosts).collect() } else { HostMap::even(hosts, each) };
    let (localities, is_crowded) = (topology.localities(each), each > topology.count(Level::Thread));
    let locality = |rank: u32| localities[rank as usize / if is_round_robin { hosts } else { 1 }];
    let places = Places {
        host_of: &|rank| map.host_of(rank as usize),
        locality_of: (!is_crowded).then_some(&locality),
        is_crowded,
    };
    let world = Group::span(0, map.size());
    let mut teller = Teller { text: String::new(), rules: Rules::read(&settings).map_err(Error::msg)?, settings };
    teller.tell(0, &name, call, Hierarchy::new(&world, 0, &places).circle(&world, 0))?;
    Ok(teller.text)
}

struct Teller {
    text: String,
    settings: Settings,
    rules: Rules,
}

impl Teller {
    /// As rank 0 sees it.
    fn tell(&mut self, depth: usize, name: &str, call: Call, circle: Circle<'_>) -> Result<()> {
        let (divided, circle, indent) = (circle.layer(), circle.for_call(call, &self.settings), "    ".repeat(depth));
        let (shape, forced) = (circle.shape(), self.settings.show(Setting::Algorithm));
        let (algorithm, reason) = call.choose(shape, &self.settings, &self.rules);
        let place = match (divided, shape.reach) {
            (Some(layer), _) => format!("in {} parts, by {}", layer.parts(), layer.level.map_or("host", Level::name)),
            (None, Reach::Hosts) => "with one on each host".into(),
            (None, Reach::Host) => "on one host".into(),
            (None, Reach::CrowdedHost) => "on one host with too few cores".into(),
        };
        writeln!(self.text, "{indent}{name} among {} ranks {place}: {}", shape.size, algorithm.name())?;
        let rule = match reason {
            Reason::Setting => format!("TUTTI_ALGORITHM is {forced}"),
            Reason::Line(line) => format!("line {line} of {} fits", self.settings.show(Setting::Rules)),
            Reason::BuiltIn(rule) => format!(
                "the first built-in rule that fits is `{}`",
                rule.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
            ),
        };
        let obstacle = match divided {
            Some(_) if call.ignores_placement(&self.settings) => "; TUTTI_REPRODUCIBLE rules out the hierarchy",
            Some(_) if forced == "flat" => "; TUTTI_ALGORITHM rules out the hierarchy",
            Some(_) if call.kind != Kind::Scan && !call.allows(Algorithm::Leaders, shape.split) => {
                "; the hierarchy would reorder operands that don't commute"
            }
            _ => "",
        };
        writeln!(self.text, "{indent}  because {rule}{obstacle}")?;
        if algorithm == Algorithm::Leaders {
            let Roles { part, leaders, .. } = Roles::new(circle, 0);
            for (between_parts, step) in call.steps_through_leaders(shape.size, part.shape().size) {
                let name = Kind::NAMES
                    .iter()
                    .find(|known| known.1 == step.kind && step.kind != call.kind)
                    .map_or(name, |known| known.0);
                self.tell(depth + 1, name, step, leaders.filter(|_| between_parts).unwrap_or(part))?;
            }
        }
        Ok(())
    }
}
