//! What the faster paths keep for each of the program's contexts. Staged copies keep nothing.

use std::collections::BTreeMap;
use std::ffi::CString;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::cuda::{Function, Queue, Stream};
use super::ptx::{self, Program};
use super::sharing::Mapping;
use super::{Paths, Residence, Result};

/// The device memory in which kernels have their tables, and the operands that come from the host.
pub const WORKSPACE: usize = 4 << 20;

/// It is never dropped: the driver frees it all with the context, whose id then never recurs.
#[derive(Default)]
pub struct Kit {
    pub stream: Mutex<Option<Stream>>,
    /// The pinned bins that are free, and how many there are in all.
    pub bins: Mutex<(Vec<usize>, usize)>,
    /// The latest to be used comes last.
    pub mappings: Mutex<Vec<Mapping>>,
    workspace: Mutex<Option<usize>>,
    functions: Mutex<BTreeMap<Program, Function>>,
}

impl Kit {
    /// That of the memory's context, if these paths may be used on it.
    pub fn for_paths(paths: Paths, residence: &Residence) -> Option<&'static Self> {
        static KITS: Mutex<BTreeMap<u64, &Kit>> = Mutex::new(BTreeMap::new());
        let id = (paths.are_allowed() && residence.is_whole).then(|| residence.allocation.context.id())??;
        Some(KITS.lock().entry(id).or_insert_with(|| Box::leak(Box::default())))
    }

    /// Its address, unless the device's memory is full.
    pub fn workspace(&self, queue: &Queue) -> Option<MappedMutexGuard<'_, usize>> {
        let mut workspace = self.workspace.lock();
        *workspace = workspace.or_else(|| queue.allocate(WORKSPACE).ok());
        MutexGuard::try_map(workspace, Option::as_mut).ok()
    }

    pub fn function(&self, queue: &Queue, program: Program) -> Result<Function> {
        let mut functions = self.functions.lock();
        if let Some(&function) = functions.get(&program) {
            return Ok(function);
        }
        let source = CString::new(program.source()).expect("it is text");
        Ok(*functions.entry(program).or_insert(queue.compile(&source, ptx::ENTRY)?))
    }
}
