//! Calls that wait for brokers, made on a thread of their own so that the engine never waits.

use std::any::Any;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;

use crate::engine::{Fault, Polled};
use crate::kafka::spawn;

/// Runs one call at a time, since a call whose result is no longer wanted may still be starting a producer.
#[derive(Default)]
pub struct Background {
    running: Option<Receiver<Box<dyn Any + Send>>>,
    is_forgotten: bool,
}

impl Background {
    /// Starts the work that `prepare` returns, unless it has already, and gives its result once that is
    /// there. The calling thread is unparked then.
    pub fn call<T: Send + 'static, W>(&mut self, prepare: impl FnOnce() -> W) -> Polled<T>
    where
        W: FnOnce() -> Result<T, Fault> + Send + 'static,
    {
        if let Some(running) = &self.running {
            let result = match running.try_recv() {
                Err(TryRecvError::Empty) => return Ok(None),
                result => result.ok(),
            };
            self.running = None;
            if !std::mem::take(&mut self.is_forgotten) {
                let result = result.and_then(|result| result.downcast::<Result<T, Fault>>().ok());
                return result
                    .ok_or_else(|| Fault::Kafka("a call ended without its result".into()))?
                    .map(Some);
            }
        }
        let ((sender, results), waiter, work) = (mpsc::channel(), thread::current(), prepare());
        spawn("recovery", move || {
            let _ = sender.send(Box::new(work()) as Box<dyn Any + Send>);
            waiter.unpark();
        })?;
        self.running = Some(results);
        Ok(None)
    }

    /// Drops the result of the call under way.
    pub fn forget(&mut self) {
        self.is_forgotten = self.running.is_some();
    }
}
