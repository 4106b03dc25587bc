//! How a process finds its place in a job.

use std::sync::{Arc, OnceLock};
use std::{env, fmt, io};

use crate::launchers::in_process::InProcess;
use crate::launchers::mpirun::Mpirun;
use crate::launchers::{Introduction, pmi, pmix};
use crate::roster::{JOB_VARIABLE, RANK_VARIABLE, SIZE_VARIABLE};
use crate::spawn::PARENT_VARIABLE;
use crate::topology::{self, Locality, Topology};
use crate::{HostMap, Launcher, MAX_LOCAL_RANKS, MAX_RANKS, Roster, Stage, meeting, system};

/// One process's view of its job.
#[derive(Clone, Debug)]
pub struct Job {
    pub rank: usize,
    /// Its place in the roster.
    pub local_rank: usize,
    /// Which of the programs on the launcher's command line this is.
    pub app_number: Option<usize>,
    pub launcher: &'static dyn Launcher,
    pub roster: Arc<Roster>,
}

#[derive(Debug)]
pub enum JoinError {
    /// Going by this variable, a launcher that offers neither PMIx nor PMI-1 started several processes.
    MuteLauncher(&'static str),
    /// The protocol, and what went wrong.
    Launcher(&'static str, io::Error),
    Garbled(String),
    /// An earlier program has already been this rank.
    Spent(usize),
    Memory(io::Error),
}

/// The variables in which other launchers give the number of processes. Some only give the rank, or a port.
const FOREIGN_SIZES: [(&str, u64); 5] =
    [("OMPI_COMM_WORLD_SIZE", 1), ("PMI_SIZE", 1), ("SLURM_STEP_NUM_TASKS", 1), ("PMIX_RANK", 0), ("PMI_ID", 0)];

/// That of the job that this process has joined under another launcher.
static GUEST_SIZE: OnceLock<u64> = OnceLock::new();

impl Job {
    /// Takes the place that the environment describes, or makes a job of one.
    pub fn join() -> Result<Self, JoinError> {
        let several = |&(name, alone): &(&str, u64)| number_in(name).is_some_and(|number| number > alone);
        if let Ok(job) = env::var(JOB_VARIABLE) {
            Self::under_mpirun(job)
        } else if let [Some(socket), Some(rank), Some(size)] = ["PMI_FD", "PMI_RANK", "PMI_SIZE"].map(number_in) {
            let introduce = |socket| pmi::introduce(socket, rank as usize, MAX_RANKS.min(size as usize));
            Self::as_guest("PMI-1", system::inherited_for_good(socket).and_then(introduce))
        } else if env::var_os("PMIX_NAMESPACE").is_some() {
            Self::as_guest("PMIx", pmix::introduce())
        } else if let Some((name, _)) = FOREIGN_SIZES.into_iter().find(several) {
            Err(JoinError::MuteLauncher(name))
        } else {
            Self::alone()
        }
    }

    fn under_mpirun(job: String) -> Result<Self, JoinError> {
        let fields: Option<Vec<u64>> = job.split(':').map(|field| field.parse().ok()).collect();
        let (Some(&[id, launcher, descriptor, app_number]), Some(rank)) = (fields.as_deref(), number_in(RANK_VARIABLE))
        else {
            return Err(JoinError::Garbled(job));
        };
        let roster = system::inherited(descriptor)
            .and_then(|file| Roster::open(file, id))
            // A wrapper script may have closed the descriptor, but the launcher still holds it.
            .or_else(|_| Roster::of_process(launcher as u32, descriptor as u32, id))
            .map_err(JoinError::Memory)?;
        let rank = rank as usize;
        let local_rank = roster.local_rank_of(rank).ok_or(JoinError::Garbled(job))?;
        if roster.claim(local_rank) {
            let (process, host) = (launcher as u32, roster.host());
            let mpirun = Mpirun { process, job: id, host, rank: rank as u32, line: OnceLock::new() };
            let (app_number, launcher) = (Some(app_number as usize), Box::leak(Box::new(mpirun)));
            return Ok(Self { rank, local_rank, app_number, launcher, roster: roster.into() });
        }
        match roster.stage(local_rank) {
            Stage::Finalized | Stage::Idle if roster.hosts().size() > 1 => Err(JoinError::Spent(rank)),
            // The rank is running, so this is a program that it started.
            _ => Self::alone(),
        }
    }

    fn as_guest(protocol: &'static str, introduction: io::Result<Introduction>) -> Result<Self, JoinError> {
        let Introduction { job_name, rank, hosts, app_number, launcher } =
            introduction.map_err(|error| JoinError::Launcher(protocol, error))?;
        let refuse = |text: String| Err(JoinError::Launcher(protocol, io::Error::other(text)));
        if rank >= hosts.size() {
            return refuse(format!("it makes this process rank {rank} of {}", hosts.size()));
        }
        let (id, host) = (siphasher::sip::SipHasher13::new().hash(&job_name), hosts.host_of(rank));
        let locals = hosts.ranks_on(host).count();
        if locals > MAX_LOCAL_RANKS {
            return refuse(format!("it puts {locals} ranks on this host, which can run at most {MAX_LOCAL_RANKS}"));
        }
        let local_rank = hosts.ranks_on(host).take_while(|&other| other < rank as u32).count();
        let create = || Roster::create(id, hosts, host, topology::cores_of_guests(locals));
        let roster = meeting::meet(id, host, local_rank, create).map_err(JoinError::Memory)?;
        let job = Self { rank, local_rank, app_number, launcher, roster: roster.ok_or(JoinError::Spent(rank))? };
        job.roster.set_locality(local_rank, Topology::of_this_process().locality(|_| true));
        GUEST_SIZE.get_or_init(|| job.size() as u64);
        job.at_exit(|| launcher.leave());
        Ok(job)
    }

    /// The size of the job that this process was started in, without joining it.
    pub fn expected_size() -> u64 {
        let joined = GUEST_SIZE.get().copied();
        joined
            .or_else(|| [SIZE_VARIABLE, "PMI_SIZE", "SLURM_STEP_NUM_TASKS"].into_iter().find_map(number_in))
            .unwrap_or(1)
    }

    fn alone() -> Result<Self, JoinError> {
        let mut jobs = Self::in_process(&HostMap::even(1, 1), 1, |_| Locality::default()).map_err(JoinError::Memory)?;
        Ok(jobs.remove(0))
    }

    /// Every rank of a new job, for running them all in this process. Each host has `cores`, and `locality` says where a
    /// rank is on its host.
    pub fn in_process(hosts: &HostMap, cores: usize, locality: impl Fn(usize) -> Locality) -> io::Result<Vec<Self>> {
        let (id, board) = (u64::from_ne_bytes(system::random_bytes()?), Arc::default());
        let (mut jobs, mut host) = (Vec::new(), 0);
        while jobs.len() < hosts.size() {
            let roster = Arc::new(Roster::create(id, hosts.clone(), host, cores)?);
            for (local_rank, &rank) in roster.ranks().iter().enumerate() {
                roster.claim(local_rank);
                roster.set_locality(local_rank, locality(rank as usize));
                let launcher = Box::leak(Box::new(InProcess { rank, board: Arc::clone(&board) }));
                jobs.push(Self { rank: rank as usize, local_rank, app_number: None, launcher, roster: roster.clone() });
            }
            host += 1;
        }
        jobs.sort_by_key(|job| job.rank);
        Ok(jobs)
    }

    pub fn size(&self) -> usize {
        self.roster.hosts().size()
    }

    /// Whether another launcher than Tutti's started it.
    pub fn is_guest(&self) -> bool {
        GUEST_SIZE.get().is_some()
    }

    /// The port at which the job that has spawned this one waits for it.
    pub fn parent_port(&self) -> Option<String> {
        Some(env::var(PARENT_VARIABLE).ok()?.strip_prefix(&format!("{}:", self.roster.id()))?.into())
    }

    pub fn is_on_one_host(&self) -> bool {
        self.roster.ranks().len() == self.size()
    }

    /// Whether this host's ranks outnumber its cores. They all give the same answer.
    pub fn is_crowded(&self) -> bool {
        self.roster.ranks().len() > self.roster.cores()
    }

    pub fn set_stage(&self, stage: Stage) {
        self.roster.set_stage(self.local_rank, stage);
        if stage != Stage::Aborted {
            crate::farewell::take_if_due();
        }
    }
}

fn number_in(variable: &str) -> Option<u64> {
    env::var(variable).ok()?.parse().ok()
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const OTHERWISE: &str = "use Tutti's mpirun, `srun --mpi=pmix` or `srun --mpi=pmi2`";
        match self {
            Self::MuteLauncher(variable) => write!(
                f,
                "{variable} shows that another launcher started this process, but it offers neither PMIx nor PMI-1; \
                 {OTHERWISE}"
            ),
            Self::Launcher(protocol, error) => {
                write!(f, "can't talk {protocol} to the launcher that started this process: {error}; {OTHERWISE}")
            }
            Self::Garbled(job) => {
                write!(f, "{JOB_VARIABLE}={job:?} and {RANK_VARIABLE} are not as mpirun set them; leave them unchanged")
            }
            Self::Spent(rank) => {
                write!(
                    f,
                    "an earlier program has already run as rank {rank} of this job; use one mpirun for each program"
                )
            }
            Self::Memory(error) => write!(f, "can't reach the job's shared memory: {error}"),
        }
    }
}

impl std::error::Error for JoinError {}
