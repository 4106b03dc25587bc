//! Tells the engine, in the program's own terms, about a call that has waited for long.

use std::sync::Arc;

use tutti_engine::Comm;
use tutti_job::stall::{Finding, Site};

use crate::handles::{Entry, Object};
use crate::objects::CommObject;
use crate::{boundary, c, calls, process};

pub struct Narrator;

impl tutti_engine::Narrator for Narrator {
    fn call(&self) -> (String, Option<Site>) {
        boundary::Trail::here().call()
    }

    fn find_comm(&self, is_wanted: &dyn Fn(&Comm) -> bool) -> Option<(Arc<Comm>, String)> {
        let describe = |entry: &Entry<CommObject>| {
            is_wanted(&entry.comm).then(|| match &*entry.labels.name() {
                [] => (entry.comm.clone(), format!("an unnamed communicator of {}", entry.size())),
                name => (entry.comm.clone(), String::from_utf8_lossy(name).into()),
            })
        };
        let predefined = [c::COMM_WORLD, c::COMM_SELF].into_iter().filter_map(CommObject::find).find_map(describe);
        predefined.or_else(|| CommObject::table().find_map(describe))
    }

    fn allows_threads(&self) -> bool {
        calls::main_thread_level().is_none_or(|level| level == c::THREAD_MULTIPLE) || process::has_sessions()
    }

    fn fail(&self, problem: &str) {
        process::abort(c::ERR_NOT_SAME, &format!("{}: {problem}", process::who()))
    }

    fn announce(&self, finding: Finding) {
        process::PROCESS.announce(finding);
    }
}
