//! The thread that commits one batch while the engine decides the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use super::member::Member;
use crate::engine::{Batch, Committed, Fault};
use crate::kafka::offsets::Positions;
use crate::kafka::{Writer, spawn};
use crate::wire::BrokerTime;

pub struct Job {
    pub batch: Batch,
    pub positions: Positions,
    pub member: Arc<Member>,
}

pub struct Done {
    pub batch: Batch,
    pub outcome: Result<Committed, Fault>,
    pub broker_time: Option<BrokerTime>,
}

/// It lasts from one recovery to the next. Dropping it waits for a broker, for a second at most.
pub struct Committer {
    /// Present until the drop.
    thread: Option<(Sender<Job>, JoinHandle<()>)>,
    done: Receiver<Done>,
    /// Whether every transaction has all its markers, so that the next producer need not repair any.
    is_settled: Arc<AtomicBool>,
}

impl Committer {
    /// The calling thread is unparked at each outcome.
    pub fn start(mut writer: Writer) -> Result<Self, Fault> {
        let ((jobs, inbox), (outbox, done)) = (mpsc::channel(), mpsc::channel());
        let (waiter, is_settled) = (thread::current(), Arc::new(AtomicBool::new(true)));
        let settled = is_settled.clone();
        let work = move || {
            for Job { mut batch, positions, member } in inbox {
                let outcome = after_step(&mut batch).and_then(|after_step| {
                    writer.commit(&batch, &positions, &member.membership()?, after_step)
                });
                settled.fetch_and(outcome.is_ok(), Ordering::Relaxed);
                // The consumer closes, and so leaves the group, only when its last reference is dropped.
                drop(member);
                let _ = outbox.send(Done { batch, outcome, broker_time: writer.broker_time() });
                waiter.unpark();
            }
            if settled.load(Ordering::Relaxed) {
                writer.close();
            }
        };
        let thread = spawn("committer", work)?;
        Ok(Self { thread: Some((jobs, thread)), done, is_settled })
    }

    pub fn submit(&self, job: Job) {
        if let Some((jobs, _)) = &self.thread {
            let _ = jobs.send(job);
        }
    }

    pub fn leave_unsettled(&self) {
        self.is_settled.store(false, Ordering::Relaxed);
    }

    pub fn done(&self) -> Option<Done> {
        self.done.try_recv().ok()
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.thread.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}

#[cfg(debug_assertions)]
use super::injection::after_step;

#[cfg(not(debug_assertions))]
fn after_step(_: &mut Batch) -> Result<impl FnMut(crate::engine::Step) -> Result<(), Fault> + use<>, Fault> {
    Ok(|_| Ok(()))
}
