//! What `mpirun` and its daemons say to each other. Orders go down the tree, and reports come up.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tutti_job::record::Record;
use tutti_job::spawn::App;
use tutti_job::stall::{Activity, News};
use tutti_job::wire::CardMessage;
use tutti_job::{Exit, HostMap, Stage};

use super::agent::Agent;
use super::offspring::Pool;
use super::placement::{Capacity, Cores, Placement};
use super::routing::Routing;
use super::stdio::Terminals;
use crate::loader::Redirect;

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Grow(Branch),
    Order(Order),
    Report(Report),
    Card(CardMessage),
    /// Some of a standard stream, by its number. No more follows until it has been taken. None is its end.
    Data(usize, Vec<u8>),
    /// Whether the stream still has a reader.
    Taken(usize, bool),
    Heartbeat,
}

/// A daemon's own host, and then those that it must start daemons on, each with its number in the job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Branch {
    pub hosts: Vec<(usize, String)>,
    pub agent: Agent,
    /// Whether the root starts every daemon itself.
    pub is_flat: bool,
    pub placement: Placement,
    /// In seconds, or 0 for ever.
    pub patience: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    Launch(Box<Launch>),
    /// With `true`, it is for the spawned jobs too.
    Signal(i32, bool),
    /// In a job that tolerates faults, the ranks are to be told of this.
    Exit(Exit),
    /// From now on, say if a rank is in the world model.
    RollCall,
    /// Begin this survey for a deadlock.
    Survey(u32),
    /// Say what the ranks are doing, for the count of this number.
    Count(u32),
    /// All ranks have ended. With `true`, what they left running in the background may go on.
    Finish(bool),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub id: u64,
    pub hosts: HostMap,
    /// For the jobs that it spawns.
    pub pool: Pool,
    /// Each has its count of ranks.
    pub apps: Vec<App>,
    /// By rank, for those that a rankfile has.
    pub cores: Vec<Option<Cores>>,
    /// What the options set for every rank.
    pub variables: Vec<(OsString, OsString)>,
    /// The launcher's own, for other hosts.
    pub environment: Vec<(OsString, OsString)>,
    pub directory: Option<PathBuf>,
    pub terminals: Terminals,
    pub routing: Routing,
    pub redirect: Redirect,
    /// As the setting has it.
    pub universe: usize,
    pub reports_bindings: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Ready {
        host: usize,
        capacity: Capacity,
    },
    /// The status is as `wait` gives it.
    Ended {
        rank: usize,
        status: i32,
        stage: Stage,
    },
    InWorld {
        rank: usize,
    },
    Vigil {
        host: usize,
        news: News,
    },
    Record(u32, Record),
    Count(u32, Vec<(u32, Activity)>),
    /// By how many the spawned jobs that are running have grown.
    Offspring {
        host: usize,
        change: isize,
    },
    /// Nothing more will be heard of these hosts. The status is for the job.
    Lost {
        hosts: Vec<usize>,
        status: u8,
        message: String,
    },
}
