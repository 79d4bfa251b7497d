//! The thread that commits one batch while the gate decides the next.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::connection::TRANSACTION_TIMEOUT;
use super::member::Member;
use super::{Cluster, Writer};
use crate::gate::{Batch, Fault, Layout, Offsets, Step};

type Outcome = (Batch, Result<Offsets, Fault>);

/// It lasts from one recovery to the next.
pub struct Committer {
    /// Present until the drop, or until the thread is given up.
    thread: Option<(Sender<Batch>, JoinHandle<()>)>,
    outcomes: Receiver<Outcome>,
    offsets_due: Deadline,
}

/// When the offsets that are being sent must have arrived. librdkafka ignores that call's timeout
/// while it looks for the group's coordinator, and can wait for ever. Whichever thread takes the
/// deadline decides whether the batch goes on.
#[derive(Clone, Default)]
struct Deadline(Arc<Mutex<Option<Instant>>>);

impl Deadline {
    fn lock(&self) -> MutexGuard<'_, Option<Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn overdue() -> Fault {
    Fault::Kafka("cannot send offsets: the group's coordinator did not answer in time".into())
}

impl Committer {
    /// The calling thread is unparked at each outcome.
    pub fn start(
        cluster: &Cluster,
        layout: &Layout,
        transactional_id: &str,
        member: &Arc<Member>,
    ) -> Result<Self, Fault> {
        let new_writer = {
            let (cluster, layout, id) = (cluster.clone(), layout.clone(), transactional_id.to_owned());
            move || Writer::new(&cluster, &layout, Some(&id))
        };
        let mut writer = new_writer()?;
        let ((batches, inbox), (outbox, outcomes)) = (mpsc::channel::<Batch>(), mpsc::channel());
        let (waiter, offsets_due) = (thread::current(), Deadline::default());
        let patience = Duration::from_millis(cluster.connection.number(TRANSACTION_TIMEOUT));
        // A thread that is given up must not keep the member in the group.
        let (member, due) = (Arc::downgrade(member), offsets_due.clone());
        let work = move || {
            for mut batch in inbox {
                let mut commit = || {
                    if writer.is_suspect {
                        // A new epoch makes the broker refuse whatever of the old one is still on its way.
                        writer = new_writer()?;
                    }
                    let mut after_step = after_step(&mut batch)?;
                    let group = member.upgrade().ok_or(Fault::Rebalanced)?.metadata()?;
                    *due.lock() = Some(Instant::now() + patience);
                    writer.commit(&batch, &group, |step| match step {
                        Step::SendOffsets if due.lock().take().is_none() => Err(overdue()),
                        step => after_step(step),
                    })
                };
                let outcome = commit();
                *due.lock() = None;
                let _ = outbox.send((batch, outcome));
                waiter.unpark();
            }
        };
        let thread = thread::Builder::new()
            .name("committer".into())
            .spawn(work)
            .map_err(|error| cluster.fault("start a thread", error))?;
        Ok(Self { thread: Some((batches, thread)), outcomes, offsets_due })
    }

    pub fn submit(&self, batch: Batch) {
        if let Some((batches, _)) = &self.thread {
            let _ = batches.send(batch);
        }
    }

    pub fn outcome(&mut self) -> Option<Outcome> {
        self.thread.as_ref()?;
        if self.offsets_due.lock().take_if(|due| *due < Instant::now()).is_some() {
            // It has written no record, and the next producer fences it.
            self.thread = None;
            return Some((Batch::default(), Err(overdue())));
        }
        self.outcomes.try_recv().ok()
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        if let Some((batches, thread)) = self.thread.take() {
            drop(batches);
            let _ = thread.join();
        }
    }
}

#[cfg(debug_assertions)]
use super::injection::after_step;

#[cfg(not(debug_assertions))]
fn after_step(_: &mut Batch) -> Result<impl FnMut(Step) -> Result<(), Fault> + use<>, Fault> {
    Ok(|_| Ok(()))
}
