//! The one memory file that a job's processes on a host share: a roster, room for the transport, then segments.
//!
//! It has no name, so it doesn't depend on `/dev/shm` and vanishes with the last process that holds it.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};
use std::sync::{Arc, Mutex, OnceLock};

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::io::Errno;

use crate::memory::LARGEST_PAGE;
use crate::segment::Spares;
use crate::topology::Locality;
use crate::{HostMap, Mapping};

/// The most processes of one job on one host.
pub const MAX_LOCAL_RANKS: usize = 16384;

/// The words before the ranks' own. `FORMAT` changes whenever anything in the shared file is laid out anew.
const FORMAT: u64 = u64::from_le_bytes(*b"tutti\0\0\x04");
const FORMAT_WORD: usize = 0;
const ID_WORD: usize = 1;
const PLAN_BYTES_WORD: usize = 2;
const CORES_WORD: usize = 3;
const FIRST_FAILURE_WORD: usize = 4;
const JOINED_WORD: usize = 5;
/// Where the last segment ends.
const END_WORD: usize = 6;
const EXITS_WORD: usize = 7;
const HEADER_WORDS: usize = 8;
const WORDS_PER_RANK: usize = RankWord::Balance as usize + 1;
const WORDS_BYTES: usize = (8 * (HEADER_WORDS + WORDS_PER_RANK * MAX_LOCAL_RANKS)).next_multiple_of(LARGEST_PAGE);
/// After the words comes this host's number and the job's [`HostMap`]. It has room for the least regular of maps.
const EXITS_START: usize = WORDS_BYTES + 16 * crate::MAX_RANKS;
/// Then, in a job that tolerates faults, four bytes for each rank that has exited.
const NOTICES_START: usize = EXITS_START + 4 * crate::MAX_RANKS;
/// Then room for each local rank to say what it is waiting for.
pub(crate) const NOTICE_BYTES: usize = 1024;
const ROSTER_BYTES: usize = NOTICES_START + NOTICE_BYTES * MAX_LOCAL_RANKS;

/// The last three are described in [`crate::stall`].
#[derive(Clone, Copy)]
pub(crate) enum RankWord {
    Stage,
    Locality,
    Notice,
    Looks,
    Balance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Exit {
    pub rank: u32,
    /// Otherwise it had finished with MPI.
    pub has_failed: bool,
}

/// How far a rank has come, which tells the launcher what its exit means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Stage {
    /// It has not used MPI.
    Absent,
    /// It has used MPI, but not the world model, and has nothing open.
    Idle,
    InSession,
    InWorld,
    Finalized,
    /// It ended the job on purpose, and has said why.
    Aborted,
}

/// A rank's place in it is its local rank.
#[derive(Debug)]
pub struct Roster {
    file: File,
    words: Mapping,
    hosts: HostMap,
    host: usize,
    ranks: Box<[u32]>,
    transport_area: OnceLock<Arc<Mapping>>,
    pub(crate) spares: Mutex<Spares>,
}

impl Roster {
    /// Makes the file for the ranks of job `id` that are on `host`, and share `cores` usable cores there.
    pub fn create(id: u64, hosts: HostMap, host: usize, cores: usize) -> io::Result<Self> {
        let file = File::from(rustix::fs::memfd_create(c"tutti", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        file.set_len(ROSTER_BYTES as u64)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK)?;
        let plan = postcard::to_stdvec(&(host, &hosts)).map_err(io::Error::other)?;
        file.write_all_at(&plan, WORDS_BYTES as u64)?;
        let roster = Self::map(file, host, hosts)?;
        let header = [(FORMAT_WORD, FORMAT), (ID_WORD, id), (PLAN_BYTES_WORD, plan.len() as u64)];
        for (word, value) in header.into_iter().chain([(CORES_WORD, cores as u64)]) {
            roster.word(word).store(value, Relaxed);
        }
        Ok(roster)
    }

    /// Opens `file` if it is the roster of the job `id`.
    pub(crate) fn open(file: File, id: u64) -> io::Result<Self> {
        let mut start = [[0; 8]; 3];
        file.read_exact_at(start.as_flattened_mut(), 0)?;
        let start = start.map(u64::from_ne_bytes);
        if (start[FORMAT_WORD], start[ID_WORD]) != (FORMAT, id) {
            return Err(io::Error::other("it belongs to another job or another version of Tutti"));
        }
        let mut plan = vec![0; start[PLAN_BYTES_WORD] as usize];
        file.read_exact_at(&mut plan, WORDS_BYTES as u64)?;
        let (host, hosts) = postcard::from_bytes(&plan).map_err(io::Error::other)?;
        Self::map(file, host, hosts)
    }

    /// Opens the roster of the job `id` that another of this user's processes holds.
    pub fn of_process(process: u32, descriptor: u32, id: u64) -> io::Result<Self> {
        Self::open(File::options().read(true).write(true).open(format!("/proc/{process}/fd/{descriptor}"))?, id)
    }

    fn map(file: File, host: usize, hosts: HostMap) -> io::Result<Self> {
        let (words, ranks) = (Mapping::of_file(file.as_fd(), 0, WORDS_BYTES)?, hosts.ranks_on(host).collect());
        Ok(Self { file, words, hosts, host, ranks, transport_area: OnceLock::new(), spares: Mutex::default() })
    }

    #[allow(unsafe_code)]
    fn word(&self, index: usize) -> &AtomicU64 {
        assert!(index < WORDS_BYTES / 8);
        // SAFETY: within the mapping and aligned, and every process uses these words atomically.
        unsafe { AtomicU64::from_ptr(self.words.base().cast::<u64>().add(index)) }
    }

    pub(crate) fn rank_word(&self, local_rank: usize, which: RankWord) -> &AtomicU64 {
        self.word(HEADER_WORDS + WORDS_PER_RANK * local_rank + which as usize)
    }

    pub(crate) fn write_notice(&self, local_rank: usize, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, (NOTICES_START + NOTICE_BYTES * local_rank) as u64)
    }

    pub(crate) fn read_notice(&self, local_rank: usize) -> io::Result<[u8; NOTICE_BYTES]> {
        let mut bytes = [0; _];
        self.file.read_exact_at(&mut bytes, (NOTICES_START + NOTICE_BYTES * local_rank) as u64).map(|()| bytes)
    }

    /// A number that no other running job has. It is the same on all hosts.
    pub fn id(&self) -> u64 {
        self.word(ID_WORD).load(Relaxed)
    }

    pub fn hosts(&self) -> &HostMap {
        &self.hosts
    }

    /// This host's number.
    pub fn host(&self) -> usize {
        self.host
    }

    /// The ranks on this host, in order.
    pub fn ranks(&self) -> &[u32] {
        &self.ranks
    }

    pub fn local_rank_of(&self, rank: usize) -> Option<usize> {
        self.ranks.binary_search(&rank.try_into().ok()?).ok()
    }

    /// The cores that the job may use, after affinity and quota.
    pub fn cores(&self) -> usize {
        self.word(CORES_WORD).load(Relaxed) as usize
    }

    pub fn stage(&self, local_rank: usize) -> Stage {
        use Stage::*;
        let stages = [Absent, Idle, InSession, InWorld, Finalized, Aborted];
        let word = self.rank_word(local_rank, RankWord::Stage).load(Acquire);
        stages.into_iter().find(|&stage| stage as u64 == word).unwrap_or(Absent)
    }

    pub fn set_stage(&self, local_rank: usize, stage: Stage) {
        self.rank_word(local_rank, RankWord::Stage).store(stage as u64, Release);
    }

    /// Our launcher records this before the rank starts. Under others the rank does, as it joins.
    pub fn locality(&self, local_rank: usize) -> Option<Locality> {
        Locality::from_word(self.rank_word(local_rank, RankWord::Locality).load(Acquire))
    }

    pub fn set_locality(&self, local_rank: usize, locality: Locality) {
        self.rank_word(local_rank, RankWord::Locality).store(locality.to_word(), Release);
    }

    /// Takes the place of `local_rank`, unless some process already has.
    pub(crate) fn claim(&self, local_rank: usize) -> bool {
        let stage = self.rank_word(local_rank, RankWord::Stage);
        let is_first = stage.compare_exchange(Stage::Absent as u64, Stage::Idle as u64, Relaxed, Relaxed).is_ok();
        self.word(JOINED_WORD).fetch_add(is_first.into(), Relaxed);
        is_first
    }

    /// Whether every rank on this host has used MPI.
    pub fn have_all_joined(&self) -> bool {
        self.word(JOINED_WORD).load(Relaxed) as usize == self.ranks.len()
    }

    /// True for the first caller on this host only, so that a failure common to all ranks is reported once.
    pub fn claim_failure(&self) -> bool {
        self.word(FIRST_FAILURE_WORD).swap(1, Relaxed) == 0
    }

    /// Only the launcher calls this, and tells every host of the same exits in the same order.
    pub fn record_exit(&self, Exit { rank, has_failed }: Exit) -> io::Result<()> {
        let (count, entry) = (self.word(EXITS_WORD).load(Relaxed), rank << 1 | u32::from(has_failed));
        self.file.write_all_at(&entry.to_ne_bytes(), EXITS_START as u64 + 4 * count)?;
        self.word(EXITS_WORD).store(count + 1, Release);
        Ok(())
    }

    /// Those after the first `seen`.
    #[inline]
    pub fn exits(&self, seen: usize) -> Vec<Exit> {
        let mut entries = vec![[0; 4]; self.word(EXITS_WORD).load(Acquire) as usize - seen];
        let read = self.file.read_exact_at(entries.as_flattened_mut(), (EXITS_START + 4 * seen) as u64);
        read.expect("the file is memory, and can't shrink");
        entries
            .into_iter()
            .map(u32::from_ne_bytes)
            .map(|entry| Exit { rank: entry >> 1, has_failed: entry & 1 != 0 })
            .collect()
    }

    /// Maps the `len` bytes after the roster. Every process asks for the same length.
    pub fn map_transport_area(&self, len: usize) -> io::Result<Arc<Mapping>> {
        if let Some(area) = self.transport_area.get() {
            return Ok(area.clone());
        }
        self.word(END_WORD).fetch_max((ROSTER_BYTES + len).next_multiple_of(LARGEST_PAGE) as u64, Relaxed);
        self.grow_to(ROSTER_BYTES + len)?;
        let area = Mapping::of_file(self.file.as_fd(), ROSTER_BYTES, len)?;
        Ok(self.transport_area.get_or_init(|| area.into()).clone())
    }

    fn grow_to(&self, len: usize) -> io::Result<()> {
        match rustix::fs::ftruncate(&self.file, len as u64) {
            // The seal refuses to shrink the file, which is then long enough.
            Ok(()) | Err(Errno::PERM) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// The offset of `len` zeroes that nobody else uses. The transport's area comes first.
    pub(crate) fn reserve(&self, len: usize) -> io::Result<usize> {
        let offset = self.word(END_WORD).fetch_add(len as u64, Relaxed) as usize;
        self.grow_to(offset + len).map(|()| offset)
    }

    /// The descriptor that the ranks must inherit.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// The variables that give a process its place in the job, for [`crate::Job::join`] to read.
    pub fn environment(&self, rank: usize, app_number: usize) -> [(&'static str, String); 3] {
        let job = format!("{}:{}:{}:{app_number}", self.id(), std::process::id(), self.file.as_raw_fd());
        [(JOB_VARIABLE, job), (RANK_VARIABLE, rank.to_string()), (SIZE_VARIABLE, self.hosts.size().to_string())]
    }
}

pub(crate) const JOB_VARIABLE: &str = "TUTTI_JOB";
pub(crate) const RANK_VARIABLE: &str = "TUTTI_RANK";
pub(crate) const SIZE_VARIABLE: &str = "TUTTI_SIZE";
