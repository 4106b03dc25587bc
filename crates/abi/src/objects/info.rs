use std::sync::LazyLock;

use indexmap::IndexMap;
use parking_lot::{Mutex, MutexGuard};
use tutti_job::settings::Setting;

use super::Session;
use crate::handles::{Entry, Handle, Held, Object, object_kind};
use crate::{c, process};

/// Keys and values are bytes, as C has them, in the order in which the keys were first set.
#[derive(Default)]
pub struct Info(Mutex<IndexMap<Vec<u8>, Vec<u8>>>);

impl Info {
    pub fn entries(&self) -> MutexGuard<'_, IndexMap<Vec<u8>, Vec<u8>>> {
        self.0.lock()
    }

    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        self.entries().get(key.as_ref()).cloned()
    }

    /// A hint's value, without the spaces around it that the standard says to ignore.
    pub fn hint(hints: Option<&Self>, key: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&hints?.get(key)?).trim().into())
    }

    pub fn set(&self, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) {
        self.entries().insert(key.into(), value.into());
    }

    /// Adds the kinds of memory that an object of `session`, or of the world model, accepts.
    pub fn set_memory_kinds(&self, session: &Option<Held<Session>>) {
        self.set(MEMORY_KINDS_KEY, memory_kinds(session.as_ref().map(|session| &session.hints)));
    }
}

impl Clone for Info {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.entries().clone()))
    }
}

impl<K: Into<Vec<u8>>, V: Into<Vec<u8>>> FromIterator<(K, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(Mutex::new(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect()))
    }
}

impl Object for Info {
    object_kind!(Info, "an info object", ERR_INFO, (c::INFO_NULL, "MPI_INFO_NULL"));

    fn predefined(handle: Handle) -> Option<&'static Entry<Self>> {
        static ENV: LazyLock<Held<Info>> =
            LazyLock::new(|| Entry::predefined(c::INFO_ENV, environment_info(Vec::new())));
        (handle == c::INFO_ENV).then(|| &**ENV)
    }
}

pub const MEMORY_KINDS_KEY: &str = "mpi_memory_alloc_kinds";

/// The kinds of memory that calls accept: the standard's two, CUDA's where there is any, and those narrower forms
/// of them that `hints` asks about.
pub fn memory_kinds(hints: Option<&Info>) -> String {
    let asked = Info::hint(hints, MEMORY_KINDS_KEY).unwrap_or_default();
    let cuda = tutti_datatype::device::is_available().then_some("cuda");
    let is_accepted = |kind: &&str| match *kind {
        "cuda:device" | "cuda:managed" | "cuda:host" => cuda.is_some(),
        other => other == "mpi:alloc_mem",
    };
    ["mpi", "system"]
        .into_iter()
        .chain(cuda)
        .chain(asked.split(',').map(str::trim).filter(is_accepted))
        .collect::<Vec<_>>()
        .join(",")
}

/// What `MPI_INFO_ENV` holds. With no `arguments`, they are the process's own.
pub fn environment_info(mut arguments: Vec<Vec<u8>>) -> Info {
    if arguments.is_empty() {
        arguments.extend(std::env::args_os().map(|argument| argument.into_encoded_bytes()));
    }
    let (command, rest) = arguments.split_first().unzip();
    let entries = [
        ("command", command.cloned()),
        ("argv", rest.map(|rest| rest.join(&b' '))),
        ("maxprocs", Some(tutti_job::Job::expected_size().to_string().into())),
        (
            "mpi_initial_errhandler",
            process::settings().ok().map(|settings| settings.show(Setting::InitialErrhandler).into()),
        ),
        (MEMORY_KINDS_KEY, Some(memory_kinds(None).into())),
        ("host", Some(tutti_job::host_name().into())),
        ("arch", Some(std::env::consts::ARCH.into())),
        ("wdir", std::env::current_dir().ok().map(|path| path.into_os_string().into_encoded_bytes())),
    ];
    let fits = |value: &Vec<u8>| (1..c::MAX_INFO_VAL as usize).contains(&value.len());
    entries.into_iter().filter_map(|(key, value)| Some((key, value.filter(fits)?))).collect()
}
