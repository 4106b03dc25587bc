//! A thread that carries out nonblocking calls in order, so that they move while the program computes.

use std::io;
use std::sync::mpsc::{Sender, channel};

use parking_lot::Mutex;
use tutti_job::system::spawn_helper;

use crate::request::Operation;
use crate::{Engine, Errand, Outcome, Request};

type Work = (Request, Errand, Box<dyn FnOnce() -> Outcome + Send>);

/// The thread starts with the first call, and ends when it is stopped.
#[derive(Default)]
pub struct Worker(Mutex<Option<Sender<Work>>>);

impl Worker {
    pub fn start(
        &self,
        engine: &'static Engine,
        owner: u32,
        work: impl FnOnce() -> Outcome + Send + 'static,
    ) -> io::Result<Request> {
        let mut queue = self.0.lock();
        if queue.is_none() {
            let (sender, receiver) = channel::<Work>();
            spawn_helper("tutti-file", move || {
                for (promise, _errand, work) in receiver {
                    engine.end_promise(promise, work());
                    engine.withdraw_helper();
                }
            })?;
            *queue = Some(sender);
        }
        let promise = engine.lock().requests.insert(Operation::Promise, owner);
        queue
            .as_ref()
            .and_then(|queue| queue.send((promise, engine.errand(), Box::new(work))).ok())
            .expect("the thread outlives its queue");
        Ok(promise)
    }

    /// Waits for all that was started, even if the program has freed its request.
    pub fn stop(&self, engine: &'static Engine) {
        let Some(queue) = self.0.lock().take() else { return };
        let promise = engine.promise();
        queue.send((promise, engine.errand(), Box::new(|| Ok(()).into()))).expect("the thread outlives its queue");
        engine.finish(promise);
    }
}
