//! The kinds of parameter that the function table uses.

use self::{Check::*, Class::*};

/// How a parameter's C value is handed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Integer,
    /// Its C type is `int` in some ABIs and a pointer in others.
    Handle,
    /// A handle that is a pointer in every ABI.
    WideHandle,
    Pointer,
    Status,
    Double,
}

/// What is done to a value before its function gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Nothing,
    /// The function of this name in the abi crate's `check` is applied.
    By(&'static str),
    /// As `By`, and it is also given the communicator.
    OnComm(&'static str),
}

#[derive(Debug)]
pub struct Kind {
    pub name: &'static str,
    pub c_type: &'static str,
    /// The C type in a large-count twin.
    pub large_c_type: &'static str,
    pub class: Class,
    pub check: Check,
}

const fn same(name: &'static str, c_type: &'static str, class: Class, check: Check) -> Kind {
    Kind { name, c_type, large_c_type: c_type, class, check }
}

const fn widening(name: &'static str, c_type: &'static str, large_c_type: &'static str, check: Check) -> Kind {
    Kind { name, c_type, large_c_type, class: Integer, check }
}

const KINDS: &[Kind] = &[
    same("int", "int", Integer, Nothing),
    same("bool", "int", Integer, By("flag")),
    same("natural", "int", Integer, By("natural")),
    same("small_count", "int", Integer, By("count")),
    same("aint", "MPI_Aint", Integer, Nothing),
    same("wide", "MPI_Count", Integer, Nothing),
    same("offset", "MPI_Offset", Integer, Nothing),
    same("double", "double", Double, Nothing),
    widening("count", "int", "MPI_Count", By("count")),
    same("wide_count", "MPI_Count", Integer, By("count")),
    widening("length", "int", "MPI_Count", By("natural")),
    widening("displacement", "int", "MPI_Count", Nothing),
    widening("step", "int", "MPI_Aint", Nothing),
    widening("address", "MPI_Aint", "MPI_Count", Nothing),
    same("dest", "int", Integer, OnComm("dest")),
    same("source", "int", Integer, OnComm("source")),
    same("root", "int", Integer, OnComm("root")),
    same("tag", "int", Integer, By("tag")),
    same("any_tag", "int", Integer, By("any_tag")),
    same("comm", "MPI_Comm", Handle, By("comm")),
    same("datatype", "MPI_Datatype", Handle, By("object::<TypeObject>")),
    same("errhandler", "MPI_Errhandler", Handle, By("object::<Errhandler>")),
    same("group", "MPI_Group", Handle, By("object::<GroupObject>")),
    same("info", "MPI_Info", Handle, By("object::<Info>")),
    same("hints", "MPI_Info", Handle, By("hints")),
    same("message", "MPI_Message", Handle, Nothing),
    same("op", "MPI_Op", Handle, By("object::<OpObject>")),
    same("reduction", "MPI_Op", Handle, By("reduction")),
    same("request", "MPI_Request", Handle, Nothing),
    same("session", "MPI_Session", Handle, By("object::<Session>")),
    same("win", "MPI_Win", Handle, By("object::<WindowObject>")),
    same("file", "MPI_File", WideHandle, By("object::<FileObject>")),
    same("t_cvar_handle", "MPI_T_cvar_handle", WideHandle, Nothing),
    same("t_enum", "MPI_T_enum", WideHandle, Nothing),
    same("t_event_instance", "MPI_T_event_instance", WideHandle, Nothing),
    same("t_event_registration", "MPI_T_event_registration", WideHandle, Nothing),
    same("t_pvar_handle", "MPI_T_pvar_handle", WideHandle, Nothing),
    same("t_pvar_session", "MPI_T_pvar_session", WideHandle, Nothing),
    same("t_cb_safety", "MPI_T_cb_safety", Integer, Nothing),
    same("t_source_order", "MPI_T_source_order", Integer, Nothing),
    same("status", "MPI_Status", Status, Nothing),
    same("f_status", "MPI_Fint", Status, Nothing),
    same("f08_status", "MPI_F08_status", Status, Nothing),
    same("pointer", "void *", Pointer, Nothing),
    same("string", "char *", Pointer, By("string")),
    // One that is read only where it matters.
    same("late_string", "char *", Pointer, Nothing),
    same("strings", "char **", Pointer, Nothing),
    same("string_lists", "char ***", Pointer, Nothing),
    same("strings_pointer", "char ***", Pointer, Nothing),
    same("triples", "int", Pointer, By("triples")),
    // A buffer that is checked at once. The next four are checked if the function finds that they matter.
    same("data", "void *", Pointer, By("data")),
    same("items", "void *", Pointer, By("items")),
    same("typed", "void *", Pointer, By("typed")),
    same("blocks", "void *", Pointer, By("blocks")),
    same("typed_blocks", "void *", Pointer, By("typed_blocks")),
    same("fn", "", Pointer, Nothing),
    same("large_fn", "", Pointer, Nothing),
];

impl Kind {
    pub fn named(name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.name == name)
    }

    /// The abi crate's name for the null handle of this kind.
    pub fn null(&self) -> String {
        format!("c::{}_NULL", self.c_type.trim_start_matches("MPI_").to_uppercase())
    }

    pub fn of_c_type(c_type: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.c_type == c_type)
    }
}
