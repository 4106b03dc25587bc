use tutti_job::topology::{Level, Topology};

use super::groups::{give_group, likeness};
use super::prelude::*;
use super::{Event, emit};

pub fn comm_rank(comm: &Comm, rank: Out) -> Result<()> {
    rank.answer(comm.rank())
}

pub fn comm_size(comm: &Comm, size: Out) -> Result<()> {
    size.answer(comm.size())
}

pub fn comm_remote_size(comm: &Comm, size: Out) -> Result<()> {
    size.answer(comm.remote_group()?.size())
}

pub fn comm_group(comm: &Comm, group: Out) -> Result<()> {
    give_group(comm.group().clone(), &comm.session, group)
}

pub fn comm_remote_group(comm: &Comm, group: Out) -> Result<()> {
    give_group(comm.remote_group()?.clone(), &comm.session, group)
}

pub fn comm_test_inter(comm: &Comm, flag: Out) -> Result<()> {
    flag.answer(comm.is_inter())
}

pub fn comm_compare(first: &Comm, second: &Comm, result: Out) -> Result<()> {
    result.answer(likeness(first.compare(second)))
}

/// The standard's assertions about a communicator. They are kept and reported, though Tutti needs none of them.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];
const HARDWARE_KEY: &str = "mpi_hw_resource_type";

/// The hints among `hints` that a communicator keeps.
fn kept_hints(hints: Hints) -> impl Iterator<Item = (&'static str, String)> {
    let kept = ASSERTIONS
        .into_iter()
        .chain(["mpi_assert_memory_alloc_kinds"])
        .filter_map(move |key| Some((key, Info::hint(hints, key)?)));
    kept.filter(|(key, value)| !ASSERTIONS.contains(key) || value == "true" || value == "false")
}

impl CommObject {
    fn add_hints<'a>(&self, hints: impl IntoIterator<Item = (&'a str, String)>) {
        hints.into_iter().for_each(|(key, value)| self.hints.lock().get_or_insert_default().set(key, value));
    }
}

pub fn comm_set_info(comm: &Comm, hints: Hints) -> Result<()> {
    comm.add_hints(kept_hints(hints));
    Ok(())
}

pub fn comm_get_info(comm: &Comm, info: Out) -> Result<()> {
    let used: Info = ASSERTIONS.into_iter().map(|key| (key, "false")).collect();
    used.set_memory_kinds(&comm.session);
    comm.hints.lock().iter().for_each(|set| used.entries().extend(set.entries().clone()));
    give(used, info)
}

/// Hands a new communicator to the program, or the null handle to a process that is not in it.
pub(super) fn give_comm(made: Option<CommObject>, hints: Hints, out: Out) -> Result<()> {
    let Some(comm) = made else { return out.answer(c::COMM_NULL) };
    if hints.is_some() {
        comm.add_hints(kept_hints(hints));
    }
    let size = comm.size();
    out.set(comm.install()?);
    emit(Event::CommCreated, size as i64);
    Ok(())
}

pub(super) fn give_derived(parent: &Comm, made: Option<tutti_engine::Comm>, hints: Hints, out: Out) -> Result<()> {
    give_comm(made.map(|comm| parent.derive(comm)), hints, out)
}

pub fn comm_dup(comm: &Comm, out: Out) -> Result<()> {
    comm_dup_with_info(comm, None, out)
}

pub fn comm_dup_with_info(comm: &Comm, hints: Hints, out: Out) -> Result<()> {
    // This comes first, so that a callback that fails leaves the parent in step with the other members.
    let mut copy = comm.derive(comm.dup());
    out.set(c::COMM_NULL);
    copy.labels = comm.labels.duplicate(comm.handle())?;
    give_comm(Some(copy), hints, out)
}

pub fn comm_idup(comm: &Comm, out: Out, request: Out) -> Result<()> {
    comm_idup_with_info(comm, None, out, request)
}

pub fn comm_idup_with_info(comm: &Comm, hints: Hints, out: Out, request: Out) -> Result<()> {
    comm_dup_with_info(comm, hints, out)?;
    give_request(tutti_engine::Request::DONE, request)
}

pub fn comm_split(comm: &Comm, color: i64, key: i64, out: Out) -> Result<()> {
    if color < 0 && color != c::UNDEFINED {
        return Err(Error::invalid(c::ERR_ARG, "color", color, "at least 0, or MPI_UNDEFINED"));
    }
    give_derived(comm, comm.split(u64::try_from(color).ok(), key as i32)?, None, out)
}

/// How hints and `MPI_Get_hw_resource_info` name a level of the hardware.
pub(super) fn resource_name(level: Level) -> String {
    format!("hwloc://{}", level.name())
}

/// The color of this process's instance of the hardware that `name` names, if it stays within one.
fn instance_of(name: &str) -> Option<u32> {
    let bare = name.strip_prefix("hwloc://").unwrap_or(name);
    if ["mpi_shared_memory", "machine"].iter().any(|whole| whole.eq_ignore_ascii_case(bare)) {
        return Some(0);
    }
    let level = Level::ALL.into_iter().find(|level| level.name().eq_ignore_ascii_case(bare))?;
    Topology::of_this_process().confined_to(level).map(|instance| instance as u32)
}

/// Splits at the widest level that really divides the members. All take every step, since all must call each split.
fn split_unguided(comm: &Comm, key: i32) -> Result<Option<(tutti_engine::Comm, String)>> {
    let Some(whole) = comm.split(Some(0), key)? else { return Ok(None) };
    let (topology, mut found) = (Topology::of_this_process(), None);
    let levels = Level::ALL.map(|level| (resource_name(level), topology.confined_to(level)));
    for (name, instance) in [("hwloc://Machine".into(), Some(0))].into_iter().chain(levels) {
        let part = whole.split(instance.map(|instance| comm.color_on_host(instance as u32)), 0)?;
        found = found.or(part.filter(|part| part.size() < whole.size()).map(|part| (part, name)));
    }
    Ok(found)
}

pub fn comm_split_type(comm: &Comm, kind: i64, key: i64, hints: Hints, out: Out) -> Result<()> {
    let hardware = Info::hint(hints, HARDWARE_KEY);
    let color = match kind {
        c::UNDEFINED => None,
        c::COMM_TYPE_SHARED => Some(comm.color_on_host(0)),
        c::COMM_TYPE_RESOURCE_GUIDED if let Some(set) = Info::hint(hints, "mpi_pset_name") => {
            let set = super::sessions::process_set(set.as_bytes()).ok().filter(|_| comm.session.is_some());
            set.map(|set| u64::from(set.member(0)))
        }
        c::COMM_TYPE_HW_GUIDED | c::COMM_TYPE_RESOURCE_GUIDED => {
            hardware.as_deref().and_then(instance_of).map(|instance| comm.color_on_host(instance))
        }
        c::COMM_TYPE_HW_UNGUIDED => {
            let found = split_unguided(comm, key as i32)?;
            let made = found.map(|(part, name)| {
                let part = comm.derive(part);
                hints.inspect(|hints| hints.set(HARDWARE_KEY, name.clone()));
                part.add_hints([(HARDWARE_KEY, name)]);
                part
            });
            return give_comm(made, hints, out);
        }
        _ => {
            return Err(Error::invalid(
                c::ERR_ARG,
                "split_type",
                kind,
                "one of the MPI_COMM_TYPE constants, or MPI_UNDEFINED",
            ));
        }
    };
    let made = comm.split(color, key as i32)?.map(|part| comm.derive(part));
    made.iter().for_each(|part| part.add_hints(hardware.clone().map(|name| (HARDWARE_KEY, name))));
    give_comm(made, hints, out)
}

pub fn comm_create(comm: &Comm, group: &GroupObject, out: Out) -> Result<()> {
    give_derived(comm, comm.create(group)?, None, out)
}

pub fn comm_create_group(comm: &Comm, group: &GroupObject, tag: u32, out: Out) -> Result<()> {
    give_derived(comm, comm.create_group(group, tag)?, None, out)
}

fn check_string_tag(tag: &[u8]) -> Result<()> {
    if tag.len() as i64 > c::MAX_STRINGTAG_LEN {
        return Err(Error::invalid(c::ERR_ARG, "the length of stringtag", tag.len(), "at most MPI_MAX_STRINGTAG_LEN"));
    }
    Ok(())
}

pub fn comm_create_from_group(
    group: &GroupObject,
    tag: &[u8],
    hints: Hints,
    errhandler: Named<Handle>,
    out: Out,
) -> Result<()> {
    check_string_tag(tag)?;
    let errhandler = Errhandler::for_new::<CommObject>(errhandler)?;
    let made = tutti_engine::Comm::from_group(process::engine()?, group, tag)?;
    give_comm(made.map(|comm| CommObject::new(comm, errhandler, group.session.clone())), hints, out)
}

pub fn intercomm_create(
    local: &Comm,
    leader: i64,
    bridge: Named<Handle>,
    other_leader: i64,
    tag: u32,
    out: Out,
) -> Result<()> {
    let leader = local.group().check_rank("local_leader", leader)?;
    let bridge = (leader == local.rank()).then(|| check::comm(bridge)).transpose()?;
    let bridge =
        bridge.map(|bridge| bridge.peers().check_rank("remote_leader", other_leader).map(|rank| (&*bridge.comm, rank)));
    give_derived(local, Some(local.pair_with(leader, bridge.transpose()?, tag)?), None, out)
}

pub fn intercomm_create_from_groups(
    local: &GroupObject,
    leader: i64,
    remote: Named<Handle>,
    other_leader: i64,
    tag: &[u8],
    hints: Hints,
    errhandler: Named<Handle>,
    out: Out,
) -> Result<()> {
    check_string_tag(tag)?;
    if local.size() == 0 || remote.1 == c::GROUP_EMPTY {
        return out.answer(c::COMM_NULL);
    }
    let (engine, errhandler) = (process::engine()?, Errhandler::for_new::<CommObject>(errhandler)?);
    let leader = local.check_rank("local_leader", leader)?;
    let remote =
        (local.member(leader) == engine.process()).then(|| check::object::<GroupObject>(remote)).transpose()?;
    let other = remote.map(|remote| remote.check_rank("remote_leader", other_leader).map(|rank| remote.member(rank)));
    let made = tutti_engine::Comm::from_groups(engine, local, leader, other.transpose()?, tag)?;
    give_comm(Some(CommObject::new(made, errhandler, local.session.clone())), hints, out)
}

pub fn intercomm_merge(comm: &Comm, high: bool, out: Out) -> Result<()> {
    give_derived(comm, Some(comm.merge(high)?), None, out)
}

/// Operations under way keep what they need, so this involves no other process.
pub fn comm_free(handle: Out) -> Result<()> {
    let comm = check::comm(handle.named())?;
    if comm.is_last_owned() {
        comm.labels.delete_all(comm.handle())?;
        comm.scope().attachment.flush()?;
        super::spawn::forget_if_parent(comm.handle());
        emit(Event::CommFreed, comm.size() as i64);
    }
    free::<CommObject>(handle)
}

pub fn comm_disconnect(handle: Out) -> Result<()> {
    let comm = check::comm(handle.named())?;
    if comm.is_last_owned() {
        comm.disconnect()?;
    }
    comm_free(handle)
}
