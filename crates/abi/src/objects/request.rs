//! Request handles. A plain one is the engine's request written as a handle, with no object behind it. Those that
//! outlive one operation, or have callbacks, are objects under another prefix.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tutti_engine::{Message, PartitionedRecv, PartitionedSend, Request, Requests};

use crate::boundary::{Named, RequestFunctions};
use crate::error::{Error, Result};
use crate::handles::{Handle, Object, PREFIX, object_kind, too_many};
use crate::{c, process};

#[inline(always)]
pub fn plain_handle(request: Request) -> Result<Handle> {
    if request.index > Handle::MAX_INDEX {
        return Err(out_of_handles(request));
    }
    Ok(Handle::compose(PREFIX, request.generation, request.index))
}

#[cold]
fn out_of_handles(request: Request) -> Error {
    process::engine().map_or_else(
        |error| error,
        |engine| {
            engine.with_requests(|requests| requests.abandon(request));
            too_many("a request")
        },
    )
}

#[inline(always)]
pub fn plain_request(handle: Handle) -> Option<Request> {
    (handle.prefix() == PREFIX).then(|| Request { index: handle.index(), generation: handle.generation() })
}

/// The operation that a handle stands for, unless it is null or inactive.
#[inline(always)]
pub fn operation(Named(name, handle): Named<Handle>, all: &Requests) -> Result<Option<Request>> {
    match plain_request(handle) {
        Some(request) if all.is_valid(request) => Ok(Some(request)),
        _ if handle == c::REQUEST_NULL => Ok(None),
        _ => match RichRequest::find(handle).map(|entry| &**entry) {
            Some(RichRequest::Persistent(persistent)) => Ok(persistent.active()),
            Some(RichRequest::Generalized(generalized)) if all.is_valid(generalized.promise) => {
                Ok(Some(generalized.promise))
            }
            _ => Err(RichRequest::not_found(name, handle)),
        },
    }
}

pub enum RichRequest {
    Persistent(Persistent),
    Generalized(Generalized),
}

impl Object for RichRequest {
    object_kind!(RichRequest, "a request", ERR_REQUEST, (c::REQUEST_NULL, "MPI_REQUEST_NULL"), 0b10);
}

pub struct Persistent {
    start: Box<dyn Fn() -> Result<Request> + Send + Sync>,
    /// The plain handle of the operation under way, or 0.
    active: AtomicU64,
    /// Its communicator, as the engine knows it.
    pub owner: u32,
    pub partitioned: Option<Partitioned>,
}

pub enum Partitioned {
    Send(Arc<PartitionedSend>),
    Recv(Arc<PartitionedRecv>),
}

impl Persistent {
    pub fn new(owner: u32, start: impl Fn() -> Result<Request> + Send + Sync + 'static) -> Self {
        Self { start: Box::new(start), active: 0.into(), owner, partitioned: None }
    }

    pub fn with_parts(self, partitioned: Partitioned) -> Self {
        Self { partitioned: Some(partitioned), ..self }
    }

    #[inline(always)]
    pub fn active(&self) -> Option<Request> {
        plain_request(Handle(self.active.load(Relaxed)))
    }

    #[inline]
    pub fn start(&self) -> Result<()> {
        if self.active().is_some() {
            return Err(Error::new(
                c::ERR_REQUEST,
                "the request is already active; wait for it before starting it again",
            ));
        }
        self.active.store(plain_handle((self.start)()?)?.0, Relaxed);
        Ok(())
    }

    #[inline(always)]
    pub fn deactivate(&self) {
        self.active.store(0, Relaxed);
    }
}

pub struct Generalized {
    pub promise: Request,
    pub functions: RequestFunctions,
    pub _errand: tutti_engine::Errand,
    pub is_complete: AtomicBool,
    /// Set by whichever of `MPI_Request_free` and `MPI_Grequest_complete` comes first. The second frees the request.
    pub is_half_ended: AtomicBool,
}

/// Empty once it has been received.
pub struct MessageObject(pub Mutex<Option<Message>>);

impl Object for MessageObject {
    object_kind!(MessageObject, "a message", ERR_REQUEST, (c::MESSAGE_NULL, "MPI_MESSAGE_NULL"));
}
