//! The thread that commits one batch while the gate decides the next.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use super::member::Member;
use super::{Cluster, Writer};
use crate::gate::{Batch, Fault, Layout, Offsets};

type Outcome = (Batch, Result<Offsets, Fault>);

/// It lasts from one recovery to the next.
pub struct Committer {
    /// Present until the drop.
    thread: Option<(Sender<Batch>, JoinHandle<()>)>,
    outcomes: Receiver<Outcome>,
}

impl Committer {
    /// The calling thread is unparked at each outcome.
    pub fn start(
        cluster: &Cluster,
        layout: &Layout,
        transactional_id: &str,
        member: Arc<Member>,
    ) -> Result<Self, Fault> {
        let new_writer = {
            let (cluster, layout, id) = (cluster.clone(), layout.clone(), transactional_id.to_owned());
            move || Writer::new(&cluster, &layout, Some(&id))
        };
        let mut writer = new_writer()?;
        let ((batches, inbox), (outbox, outcomes)) = (mpsc::channel::<Batch>(), mpsc::channel());
        let waiter = thread::current();
        let work = move || {
            for mut batch in inbox {
                let mut commit = || {
                    if writer.is_suspect {
                        // A new epoch makes the broker refuse whatever of the old one is still on its way.
                        writer = new_writer()?;
                    }
                    let after_step = after_step(&mut batch)?;
                    writer.commit(&batch, &member.metadata()?, after_step)
                };
                let outcome = commit();
                let _ = outbox.send((batch, outcome));
                waiter.unpark();
            }
        };
        let thread = thread::Builder::new()
            .name("committer".into())
            .spawn(work)
            .map_err(|error| cluster.fault("start a thread", error))?;
        Ok(Self { thread: Some((batches, thread)), outcomes })
    }

    pub fn submit(&self, batch: Batch) {
        if let Some((batches, _)) = &self.thread {
            let _ = batches.send(batch);
        }
    }

    pub fn outcome(&self) -> Option<Outcome> {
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
fn after_step(_: &mut Batch) -> Result<impl FnMut(crate::gate::Step) -> Result<(), Fault> + use<>, Fault> {
    Ok(|_| Ok(()))
}
