//! Shows the program's calls to the recorder and the checker. While neither is on, a call pays only for looking at a flag.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tutti_engine::Engine;

use crate::boundary::{Array, Items, Out, Varying};
use crate::handles::Handle;
use crate::{checker, recorder};

static IS_ON: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Set while an entry point calls itself, to do the work that is being observed.
    static IS_PASSING: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy)]
pub enum Memory {
    Items(Items),
    Varying(Varying),
}

/// Those of a call that say what it moves. None has been checked.
#[derive(Default)]
pub struct Arguments {
    /// The function in [`crate::calls`].
    pub served_by: &'static str,
    pub is_persistent: bool,
    pub comm: Option<Handle>,
    pub dest: Option<i64>,
    pub source: Option<i64>,
    pub root: Option<i64>,
    pub read: Option<Memory>,
    pub written: Option<Memory>,
    pub request: Option<Handle>,
    pub requests: Option<Array>,
    pub new_request: Option<Out>,
}

pub fn start(engine: &'static Engine) {
    IS_ON.store(recorder::start(engine) | checker::start(engine), Relaxed);
}

#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Whether the entry point is to do its work after all.
pub fn is_passing() -> bool {
    IS_PASSING.replace(false)
}

/// `function` is the entry point's index, and `entry_point` calls it with the same arguments.
#[inline(never)]
pub fn observe(function: u16, arguments: &Arguments, entry_point: &dyn Fn() -> i32) -> i32 {
    let call = || {
        IS_PASSING.set(true);
        entry_point()
    };
    recorder::record(function, arguments, &|| checker::check(arguments, &call))
}
