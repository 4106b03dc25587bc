//! Every wait and test (MPI 5.0, sections 3.7.3 to 3.7.6). They differ in how many requests they want, whether they
//! block, and whether they consume what they report.

use tutti_engine::{Fault, Request, Requests, Status};

use super::prelude::*;
use super::requests::half_end;
use crate::abi::CStatus;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Manner {
    Wait,
    Test,
    /// `MPI_Request_get_status` and its kin, which leave the requests as they are.
    Look,
}

struct Batch {
    manner: Manner,
    requests: Array,
    statuses: StatusOut,
    /// What must wait until the engine's lock is free, with the index of its status.
    deferred: Vec<(usize, Deferred)>,
}

enum Deferred {
    Failed(Error),
    Generalized(Handle),
}

/// Takes an outcome that needs more than its status copied. Returns what remains to be done, and whether the program's
/// handle is now null. It is given no batch, so that one can stay in registers.
#[inline(never)]
fn take_unusual(handle: Handle, request: Request, consumes: bool, all: &mut Requests) -> (Option<Deferred>, bool) {
    let rich = RichRequest::find(handle).map(|entry| &**entry);
    let deferred = match all.peek(request).and_then(|outcome| outcome.error.clone()) {
        Some(error) => Some(Deferred::Failed(Error::from(error).on(all.owner(request)))),
        None => matches!(rich, Some(RichRequest::Generalized(_))).then_some(Deferred::Generalized(handle)),
    };
    if consumes {
        all.take(request);
        if let Some(RichRequest::Persistent(persistent)) = rich {
            persistent.deactivate();
            return (deferred, false);
        }
    }
    (deferred, consumes)
}

/// A receive that is reported with an error, and yet stays under way.
#[cold]
fn stalled(owner: u32) -> Deferred {
    Deferred::Failed(Error::from(Box::new(Fault::Stalled)).on(owner))
}

#[cold]
fn with(mut list: Vec<(usize, Deferred)>, place: usize, deferred: Deferred) -> Vec<(usize, Deferred)> {
    list.push((place, deferred));
    list
}

/// Runs the callbacks, and returns the errors with the index of their status.
#[cold]
fn settle(manner: Manner, statuses: StatusOut, list: Vec<(usize, Deferred)>) -> Vec<(usize, Error)> {
    let resolve = |(place, deferred)| match deferred {
        Deferred::Failed(error) => Some((place, error)),
        Deferred::Generalized(handle) => {
            let entry = RichRequest::find(handle)?;
            let RichRequest::Generalized(generalized) = &**entry else { return None };
            let mut status = CStatus::default();
            status.set(Status::EMPTY);
            let queried = generalized.functions.query(&mut status);
            statuses.update(place, |out| {
                status.error = out.error;
                *out = status;
            });
            let freed = if manner == Manner::Look { Ok(()) } else { half_end(entry, generalized) };
            queried.and(freed).err().map(|error| (place, error))
        }
    };
    list.into_iter().filter_map(resolve).collect()
}

impl Batch {
    #[inline(always)]
    fn new(manner: Manner, requests: Array, statuses: StatusOut) -> Self {
        Self { manner, requests, statuses, deferred: Vec::new() }
    }

    /// Makes progress until `check` finds something, or for a moment if the call doesn't block.
    #[inline(always)]
    fn drive<T>(&mut self, mut check: impl FnMut(&mut Self, &mut Requests) -> Result<Option<T>>) -> Result<Option<T>> {
        let blocks = self.manner == Manner::Wait;
        process::engine()?
            .progress(
                blocks,
                #[inline(always)]
                |all| check(self, all).transpose(),
            )
            .transpose()
    }

    /// Reports a request in the status at `place` if it is complete. Says whether it was, unless it is not active.
    #[inline(always)]
    fn report(&mut self, index: usize, place: usize, all: &mut Requests) -> Result<Option<bool>> {
        let (handle, consumes) = (self.requests.handle(index), self.manner != Manner::Look);
        let mut is_spent = true;
        if let Some(request) = plain_request(handle.1).filter(|_| consumes)
            && let Some(status) = all.take_success(request)
        {
            self.statuses.set(place, status);
        } else {
            let Some(request) = operation(handle, all)? else { return Ok(None) };
            if all.is_stalled(request) {
                self.deferred = with(std::mem::take(&mut self.deferred), place, stalled(all.owner(request)));
                return Ok(Some(true));
            }
            let Some(outcome) = all.peek(request) else { return Ok(Some(false)) };
            self.statuses.set(place, outcome.status);
            let deferred;
            (deferred, is_spent) = take_unusual(handle.1, request, consumes, all);
            if let Some(deferred) = deferred {
                self.deferred = with(std::mem::take(&mut self.deferred), place, deferred);
            }
        }
        if is_spent {
            self.requests.set(index, c::REQUEST_NULL);
        }
        Ok(Some(true))
    }

    /// Ends a call that reports one request, whose error is the call's.
    #[inline(always)]
    fn conclude_one(self) -> Result<()> {
        if self.deferred.is_empty() {
            return Ok(());
        }
        settle(self.manner, self.statuses, self.deferred).pop().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Ends a call that has filled `filled` statuses. If any request failed, each status says how its own ended.
    #[inline(always)]
    fn conclude_many(self, filled: usize) -> Result<()> {
        if self.deferred.is_empty() {
            return Ok(());
        }
        errors_in_statuses(self.statuses, filled, settle(self.manner, self.statuses, self.deferred))
    }

    /// Says whether all are complete. A test changes nothing unless they are.
    #[inline(always)]
    fn all(&mut self) -> Result<bool> {
        let (mut complete, mut reported, count) = (0, 0, self.requests.len());
        let found = self.drive(
            #[inline(always)]
            |batch, all| {
                while batch.manner != Manner::Wait && complete < count {
                    if operation(batch.requests.handle(complete), all)?
                        .is_some_and(|request| all.peek(request).is_none() && !all.is_stalled(request))
                    {
                        return Ok(None);
                    }
                    complete += 1;
                }
                while reported < count {
                    match batch.report(reported, reported, all)? {
                        Some(true) => {}
                        Some(false) => return Ok(None),
                        None => batch.statuses.set_empty(reported),
                    }
                    reported += 1;
                }
                Ok(Some(()))
            },
        );
        found.map(|found| found.is_some())
    }

    /// Reports up to `most` complete requests, giving each one's place and index to `record`. Returns how many, which
    /// is 0 only from a test, or nothing if no request is active.
    #[inline(always)]
    fn some(&mut self, most: usize, record: impl Fn(usize, usize)) -> Result<Option<usize>> {
        let mut searched_at = None;
        let found = self.drive(|batch, all| {
            if searched_at.replace(all.completions()) == Some(all.completions()) {
                return Ok(None);
            }
            let (mut reported, mut any_active) = (0, false);
            for index in 0..batch.requests.len() {
                let Some(is_complete) = batch.report(index, reported, all)? else { continue };
                any_active = true;
                if is_complete {
                    record(reported, index);
                    reported += 1;
                    if reported == most {
                        break;
                    }
                }
            }
            Ok((reported > 0 || !any_active).then_some(any_active.then_some(reported)))
        });
        Ok(found?.unwrap_or(Some(0)))
    }
}

#[cold]
fn errors_in_statuses(statuses: StatusOut, filled: usize, errors: Vec<(usize, Error)>) -> Result<()> {
    if !errors.is_empty() {
        (0..filled).for_each(|place| statuses.update(place, |status| status.error = 0));
    }
    errors.iter().for_each(|(place, error)| statuses.update(*place, |status| status.error = error.0.code as i32));
    let Some((place, mut first)) = errors.into_iter().next() else { return Ok(()) };
    let class = crate::raise::class_name(first.0.code).unwrap_or("an error");
    first.0.text = format!("status {place} has {class}: {}", first.0.text);
    Err(first.with_class(c::ERR_IN_STATUS))
}

#[inline(always)]
fn one(manner: Manner, request: Array, flag: Out, status: StatusOut) -> Result<()> {
    let mut batch = Batch::new(manner, request, status);
    flag.set(batch.all()?);
    batch.conclude_one()
}

#[inline(always)]
fn all(manner: Manner, requests: Array, statuses: StatusOut, flag: Out) -> Result<()> {
    let mut batch = Batch::new(manner, requests, statuses);
    flag.set(batch.all()?);
    batch.conclude_many(requests.len())
}

fn any(manner: Manner, requests: Array, index: Out, flag: Out, status: StatusOut) -> Result<()> {
    let mut batch = Batch::new(manner, requests, status);
    index.set(c::UNDEFINED);
    let reported = batch.some(1, |_, found| index.set(found))?;
    if reported.is_none() {
        status.set_empty(0);
    }
    flag.set(reported != Some(0));
    batch.conclude_one()
}

fn some(manner: Manner, requests: Array, count: Out, indices: Unsized, statuses: StatusOut) -> Result<()> {
    let (mut batch, indices) = (Batch::new(manner, requests, statuses), indices.take(requests.len())?);
    let reported = batch.some(requests.len(), |place, found| indices.set(place, found))?;
    count.set(reported);
    batch.conclude_many(reported.unwrap_or(0))
}

#[inline(always)]
pub fn wait(request: Out, status: StatusOut) -> Result<()> {
    one(Manner::Wait, request.as_array(), Out::IGNORED, status)
}

#[inline(always)]
pub fn test(request: Out, flag: Out, status: StatusOut) -> Result<()> {
    one(Manner::Test, request.as_array(), flag, status)
}

pub fn request_get_status(request: Named<Handle>, flag: Out, status: StatusOut) -> Result<()> {
    Array::of_handle(request, |request| one(Manner::Look, request, flag, status))
}

#[inline(always)]
pub fn waitall(requests: Array, statuses: StatusOut) -> Result<()> {
    all(Manner::Wait, requests, statuses, Out::IGNORED)
}

pub fn testall(requests: Array, flag: Out, statuses: StatusOut) -> Result<()> {
    all(Manner::Test, requests, statuses, flag)
}

pub fn request_get_status_all(requests: Array, flag: Out, statuses: StatusOut) -> Result<()> {
    all(Manner::Look, requests, statuses, flag)
}

pub fn waitany(requests: Array, index: Out, status: StatusOut) -> Result<()> {
    any(Manner::Wait, requests, index, Out::IGNORED, status)
}

pub fn testany(requests: Array, index: Out, flag: Out, status: StatusOut) -> Result<()> {
    any(Manner::Test, requests, index, flag, status)
}

pub fn request_get_status_any(requests: Array, index: Out, flag: Out, status: StatusOut) -> Result<()> {
    any(Manner::Look, requests, index, flag, status)
}

pub fn waitsome(requests: Array, count: Out, indices: Unsized, statuses: StatusOut) -> Result<()> {
    some(Manner::Wait, requests, count, indices, statuses)
}

pub fn testsome(requests: Array, count: Out, indices: Unsized, statuses: StatusOut) -> Result<()> {
    some(Manner::Test, requests, count, indices, statuses)
}

pub fn request_get_status_some(requests: Array, count: Out, indices: Unsized, statuses: StatusOut) -> Result<()> {
    some(Manner::Look, requests, count, indices, statuses)
}
