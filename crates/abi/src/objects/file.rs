use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tutti_engine::Request;
use tutti_engine::file::File;

use super::{Errhandler, Representation, Scope, Scoped, Session, TypeObject};
use crate::c;
use crate::handles::{Held, Object, object_kind};

pub struct FileObject {
    pub file: Arc<File>,
    pub name: Vec<u8>,
    pub amode: i64,
    pub session: Option<Held<Session>>,
    pub view: Mutex<GivenView>,
    /// The split collective call that has begun.
    pub split: Mutex<Option<Request>>,
    pub scope: Scope,
}

/// A view as the program gave it.
pub struct GivenView {
    pub displacement: u64,
    pub etype: Held<TypeObject>,
    pub filetype: Held<TypeObject>,
    pub representation: Arc<Representation>,
}

impl FileObject {
    /// That of `MPI_FILE_NULL`, whose handler new files inherit.
    pub fn default_scope() -> &'static Scope {
        static SCOPE: LazyLock<Scope> = LazyLock::new(|| Scope::new(Errhandler::hold_predefined(c::ERRORS_RETURN)));
        &SCOPE
    }
}

impl Deref for FileObject {
    type Target = Arc<File>;

    fn deref(&self) -> &Arc<File> {
        &self.file
    }
}

impl Object for FileObject {
    object_kind!(FileObject, "a file", ERR_FILE, (c::FILE_NULL, "MPI_FILE_NULL"));
}

impl Scoped for FileObject {
    fn scope(&self) -> &Scope {
        &self.scope
    }
}
