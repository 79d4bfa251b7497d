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
        member: &Arc<Member>,
    ) -> Result<Self, Fault> {
        let mut writer = Writer::new(cluster, layout, transactional_id, &cluster.names.group())?;
        let ((batches, inbox), (outbox, outcomes)) = (mpsc::channel::<Batch>(), mpsc::channel());
        let (waiter, member) = (thread::current(), member.clone());
        let work = move || {
            for mut batch in inbox {
                let outcome = after_step(&mut batch)
                    .and_then(|after_step| writer.commit(&batch, &member.membership()?, after_step));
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
