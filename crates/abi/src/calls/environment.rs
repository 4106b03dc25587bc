//! The world model, and inquiries about the library and the machine (MPI 5.0, chapters 9, 11 and 20).

use std::sync::OnceLock;

use rustix::thread::{Pid, gettid};
use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};
use tutti_job::topology::{Level, Topology};

use super::buffered::PROCESS_BUFFER;
use super::communicators::resource_name;
use super::prelude::*;
use crate::process::Phase;
use crate::raise::{self, Blame};
use crate::{abi, boundary};

/// Tutti is safe for threads at every level, so it reports the one that was asked for.
pub(super) const THREAD_LEVELS: [(i64, &str); 4] = [
    (c::THREAD_SINGLE, "MPI_THREAD_SINGLE"),
    (c::THREAD_FUNNELED, "MPI_THREAD_FUNNELED"),
    (c::THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"),
    (c::THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"),
];

/// The thread that initialized the world model, and its level.
static MAIN_THREAD: OnceLock<(Pid, i64)> = OnceLock::new();

pub(super) fn thread_level(required: i64) -> Result<i64> {
    choose("required", required, &THREAD_LEVELS.map(|level| (level.0, level.1, level.0)))
}

pub fn init(argc: Out, argv: Address) -> Result<()> {
    init_thread(argc, argv, c::THREAD_SINGLE, Out::IGNORED)
}

pub fn init_thread(_: Out, _: Address, required: i64, provided: Out) -> Result<()> {
    let level = thread_level(required)?;
    let engine = process::begin_world()?;
    MAIN_THREAD.get_or_init(|| (gettid(), level));
    CommObject::open_world(tutti_engine::Comm::world(engine), tutti_engine::Comm::alone(engine));
    super::spawn::meet_parent(check::comm(Named("", c::COMM_WORLD))?)?;
    provided.answer(level)
}

pub fn finalize() -> Result<()> {
    let [alone, world] = [c::COMM_SELF, c::COMM_WORLD].map(|handle| check::comm(Named("", handle)));
    let (alone, world) = (alone?, world?);
    for comm in [alone, world] {
        comm.labels.delete_all(comm.handle())?;
        comm.scope().attachment.flush()?;
    }
    PROCESS_BUFFER.flush()?;
    crate::checker::await_comparisons();
    world.engine().flush();
    world.converge()?;
    // A call that has failed here may have left others' messages, and the program knows of that already.
    if let Some((name, disagreement)) = world.engine().find_leftover().filter(|_| !raise::has_raised()) {
        let place = name.map_or(String::new(), |name| format!("on {name}, "));
        raise::raise(
            "MPI_Finalize",
            Blame::Comm(c::COMM_WORLD),
            Error::new(c::ERR_NOT_SAME, format_args!("{place}{disagreement}")),
        );
    }
    CommObject::close_world();
    process::end_world()
}

pub fn initialized(flag: Out) -> Result<()> {
    flag.answer(process::phase() != Phase::Before)
}

pub fn finalized(flag: Out) -> Result<()> {
    flag.answer(process::phase() == Phase::After)
}

pub fn main_thread_level() -> Option<i64> {
    MAIN_THREAD.get().map(|main| main.1)
}

pub fn query_thread(provided: Out) -> Result<()> {
    process::engine()?;
    provided.answer(main_thread_level().unwrap_or(c::THREAD_MULTIPLE))
}

pub fn is_thread_main(flag: Out) -> Result<()> {
    flag.answer(MAIN_THREAD.get().ok_or_else(process::not_running)?.0 == gettid())
}

/// Ends the whole job, whichever communicator is named.
pub fn abort(_: Named<Handle>, code: i64) -> Result<()> {
    process::abort(code, &format!("{} called MPI_Abort with code {code}", process::who()))
}

pub fn get_version(version: Out, subversion: Out) -> Result<()> {
    version.set(c::VERSION);
    subversion.answer(c::SUBVERSION)
}

pub fn get_library_version(version: TextOut, length: Out) -> Result<()> {
    let text =
        format!("Tutti {} (MPI {}.{}, {} ABI)", env!("CARGO_PKG_VERSION"), c::VERSION, c::SUBVERSION, abi::ABI.name());
    length.answer(version.set(text, c::MAX_LIBRARY_VERSION_STRING))
}

pub fn get_processor_name(name: TextOut, length: Out) -> Result<()> {
    length.answer(name.set(tutti_job::host_name(), c::MAX_PROCESSOR_NAME))
}

/// Says for each level of the hardware whether this process stays within one instance of it.
pub fn get_hw_resource_info(info: Out) -> Result<()> {
    let topology = Topology::of_this_process();
    give(
        Level::ALL
            .into_iter()
            .map(|level| (resource_name(level), topology.confined_to(level).is_some().to_string()))
            .collect::<Info>(),
        info,
    )
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + 1e-9 * time.tv_nsec as f64
}

pub fn wtime() -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

pub fn wtick() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}

pub fn alloc_mem(size: i64, hints: Hints, base: Out) -> Result<()> {
    let size = check::natural(Named("size", size))?;
    let asked = Info::hint(hints, "mpi_minimum_memory_alignment").and_then(|text| text.parse::<usize>().ok());
    let memory = boundary::allocate(size, asked.filter(|bytes| bytes.is_power_of_two()).unwrap_or(0).max(64));
    base.answer(memory.ok_or_else(|| Error::new(c::ERR_NO_MEM, format_args!("there is no room for {size} bytes")))?)
}

pub fn free_mem(base: Address) -> Result<()> {
    base.free();
    Ok(())
}

pub fn query_cuda_support() -> i32 {
    tutti_datatype::device::is_available().into()
}

pub fn no_accelerator() -> i32 {
    0
}

pub fn abi_get_version(major: Out, minor: Out) -> Result<()> {
    major.set(abi::VERSION[0]);
    minor.answer(abi::VERSION[1])
}

pub fn abi_get_info(info: Out) -> Result<()> {
    give(["aint", "count", "offset"].into_iter().map(|name| (format!("mpi_{name}_size"), "8")).collect::<Info>(), info)
}

/// Tutti's Fortran datatypes are gfortran's defaults, from the start.
pub fn abi_get_fortran_info(info: Out) -> Result<()> {
    let sizes = [("logical", "4"), ("integer", "4"), ("real", "4"), ("double_precision", "8")];
    let families = [
        ("logical", &[1, 2, 4, 8, 16][..]),
        ("integer", &[1, 2, 4, 8, 16]),
        ("real", &[2, 4, 8, 16]),
        ("complex", &[4, 8, 16, 32]),
    ];
    let optional =
        families.into_iter().flat_map(|(family, sizes)| sizes.iter().map(move |size| format!("{family}{size}")));
    let optional = optional.chain(["double_complex".into()]).map(|name| (format!("mpi_{name}_supported"), "true"));
    give(
        sizes.into_iter().map(|(name, size)| (format!("mpi_{name}_size"), size)).chain(optional).collect::<Info>(),
        info,
    )
}

fn fortran_is_fixed() -> Error {
    Error::new(c::ERR_ABI, "the Fortran properties are already set; MPI_Abi_get_fortran_info gives them")
}

pub fn abi_set_fortran_info(_: &Info) -> Result<()> {
    Err(fortran_is_fixed())
}

pub fn abi_get_fortran_booleans(size: i64, true_value: Address, false_value: Address, is_set: Out) -> Result<()> {
    if ![1, 2, 4, 8, 16].contains(&size) {
        return Err(Error::invalid(c::ERR_ARG, "logical_size", size, "1, 2, 4, 8 or 16"));
    }
    for (place, value) in [(true_value, 1u128), (false_value, 0)] {
        place.bytes(size as usize)?.write_bytes(0, &value.to_le_bytes()[..size as usize]);
    }
    is_set.answer(true)
}

pub fn abi_set_fortran_booleans(_: i64, _: Address, _: Address) -> Result<()> {
    Err(fortran_is_fixed())
}
