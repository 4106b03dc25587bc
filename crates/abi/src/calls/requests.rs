//! Starting, cancelling and freeing requests, and generalized requests (MPI 5.0, chapter 13).

use std::sync::atomic::Ordering::{AcqRel, Acquire};

use tutti_engine::Request;

use super::prelude::*;
use crate::boundary::RequestFunctions;

#[inline]
fn start_one(request: Named<Handle>) -> Result<()> {
    match RichRequest::find(request.1).map(|entry| &**entry) {
        Some(RichRequest::Persistent(persistent)) => persistent.start().map_err(|error| error.on(persistent.owner)),
        None if plain_request(request.1).is_none() => Err(RichRequest::not_found(request.0, request.1)),
        _ => Err(Error::invalid(c::ERR_REQUEST, request.0, request.1, "a persistent request")),
    }
}

pub fn start(request: Out) -> Result<()> {
    start_one(request.named())
}

pub fn startall(requests: Array) -> Result<()> {
    (0..requests.len()).try_for_each(|index| start_one(requests.handle(index)))
}

fn operation_of(request: Out) -> Result<Option<Request>> {
    if request.handle() == c::REQUEST_NULL {
        return Err(RichRequest::not_found(request.name, request.handle()));
    }
    process::engine()?.with_requests(|all| operation(request.named(), all))
}

pub fn cancel(request: Out) -> Result<()> {
    let Some(operation) = operation_of(request)? else { return Ok(()) };
    if let Some(RichRequest::Generalized(generalized)) = RichRequest::find(request.handle()).map(|entry| &**entry) {
        return generalized.functions.cancel(generalized.is_complete.load(Acquire));
    }
    process::engine()?.cancel(operation);
    Ok(())
}

pub fn request_free(request: Out) -> Result<()> {
    let (operation, handle) = (operation_of(request)?, request.handle());
    if let Some(operation) = operation {
        process::engine()?.with_requests(|all| all.abandon(operation));
    }
    request.set(c::REQUEST_NULL);
    match RichRequest::find(handle) {
        Some(entry) if let RichRequest::Generalized(generalized) = &**entry => half_end(entry, generalized),
        Some(entry) => entry.release(request.name).map(drop),
        None => Ok(()),
    }
}

/// A generalized request ends once it is both complete and given up by the program, in either order.
pub(super) fn half_end(entry: &Entry<RichRequest>, generalized: &Generalized) -> Result<()> {
    if !generalized.is_half_ended.swap(true, AcqRel) {
        return Ok(());
    }
    let _kept = entry.release("request")?;
    generalized.functions.free()
}

pub fn grequest_start(
    language: Language,
    query: Address,
    free: Address,
    cancel: Address,
    state: Address,
    request: Out,
) -> Result<()> {
    let (promise, functions) =
        (process::engine()?.promise(), RequestFunctions::new(language, query, free, cancel, state));
    give(
        RichRequest::Generalized(Generalized {
            promise,
            functions,
            _errand: process::engine()?.errand(),
            is_complete: false.into(),
            is_half_ended: false.into(),
        }),
        request,
    )
}

pub fn grequest_complete(request: Named<Handle>) -> Result<()> {
    let entry = check::object::<RichRequest>(request)?.hold();
    match &**entry {
        RichRequest::Generalized(generalized) if !generalized.is_complete.swap(true, AcqRel) => {
            // In this order, a waiter always finds that it is the one to free the request.
            let freed = half_end(&entry, generalized);
            process::engine()?.fulfil(generalized.promise);
            freed
        }
        _ => Err(Error::invalid(c::ERR_REQUEST, request.0, request.1, "from MPI_Grequest_start, and not yet complete")),
    }
}
