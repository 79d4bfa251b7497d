//! Finishes the transactions of instances that have left the group, and of commands that have died,
//! from what Kafka alone knows.
//!
//! An open one would hold the next owner up until its timeout, and one that lacks a marker for ever.
//! Only the owner of input partition 0 does this, since two repairs at once could abort each other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tracing::{debug, info, warn};
use uuid::Uuid;

use super::instance::client_id_prefix;
use crate::engine::{Fault, Layout};
use crate::kafka::{Cluster, Instance, Writer, cannot};
use crate::wire::unsettled_ids;

/// Between looks that no rebalance asks for. A command that has not moved on by the next is taken for dead.
const LOOK_EVERY: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Failures in a row that are worth a warning. Fewer are usual while a broker restarts.
const QUIET_FAILURES: u32 = 30;

#[derive(Default)]
struct Duty {
    /// Set while this instance owns input partition 0.
    layout: Option<Layout>,
    is_due: bool,
    is_closed: bool,
}

#[derive(Default)]
struct Shared {
    duty: Mutex<Duty>,
    changed: Condvar,
}

/// Its thread ends soon after it is dropped.
pub struct Finisher(Arc<Shared>);

impl Finisher {
    pub fn start(
        cluster: &Cluster,
        binding: Arc<dyn super::Binding>,
        instance: &Instance,
    ) -> Result<Self, Fault> {
        let shared = Arc::new(Shared::default());
        let worker = Worker {
            cluster: cluster.clone(),
            binding,
            own_client_id: instance.client_id(),
            shared: shared.clone(),
            first_seen: BTreeMap::new(),
        };
        let thread = thread::Builder::new().name("finisher".into()).spawn(move || worker.run());
        thread.map_err(|error| cluster.fault("start a thread", error))?;
        Ok(Self(shared))
    }

    /// With `None`, this is another instance's job.
    pub fn set_duty(&self, layout: Option<&Layout>) {
        let mut duty = self.0.duty.lock();
        if duty.layout.as_ref() != layout {
            (duty.layout, duty.is_due) = (layout.cloned(), true);
            self.0.changed.notify_all();
        }
    }

    /// A member may have left.
    pub fn note_rebalance(&self) {
        self.0.duty.lock().is_due = true;
        self.0.changed.notify_all();
    }
}

impl Drop for Finisher {
    fn drop(&mut self) {
        *self.0.duty.lock() = Duty { is_closed: true, ..Duty::default() };
        self.0.changed.notify_all();
    }
}

struct Worker {
    cluster: Cluster,
    binding: Arc<dyn super::Binding>,
    own_client_id: String,
    shared: Arc<Shared>,
    /// For each unsettled id and the start of its last transaction.
    first_seen: BTreeMap<(String, i64), Instant>,
}

impl Worker {
    fn run(mut self) {
        let mut failures = 0;
        loop {
            let mut duty = self.shared.duty.lock();
            let wait = if failures > 0 { RETRY_AFTER } else { LOOK_EVERY };
            self.shared.changed.wait_while_for(&mut duty, |duty| !duty.is_due && !duty.is_closed, wait);
            if duty.is_closed {
                return;
            }
            duty.is_due = false;
            let layout = duty.layout.clone();
            drop(duty);
            let Err(fault) = layout.map_or(Ok(()), |layout| self.finish_all(&layout)) else {
                failures = 0;
                continue;
            };
            failures += 1;
            if failures == QUIET_FAILURES {
                warn!("Still trying to finish the transactions of instances that have left: {fault}");
            }
            debug!("Failed to finish abandoned transactions: {fault}");
        }
    }

    fn finish_all(&mut self, layout: &Layout) -> Result<(), Fault> {
        #[cfg(debug_assertions)]
        if super::injection::leaves_abandoned() {
            return Ok(());
        }
        let prefix = self.cluster.names.own("");
        let unsettled =
            unsettled_ids(&self.cluster.connection, &prefix).map_err(cannot("list transactions"))?;
        let first_seen = |last| {
            let at = self.first_seen.get(&last).copied().unwrap_or_else(Instant::now);
            (last, at)
        };
        self.first_seen = unsettled.into_iter().map(first_seen).collect();
        let mut outcome = Ok(());
        for ((id, _), first_seen) in &self.first_seen {
            let name = id.strip_prefix(&prefix).unwrap_or(id);
            let finished = if name == Instance::ADOPTER || Uuid::try_parse(name).is_ok() {
                self.finish_for_instance(layout, id, name)
            } else if first_seen.elapsed() >= LOOK_EVERY {
                self.finish_for_command(layout, id, name)
            } else {
                Ok(false)
            };
            match finished {
                Ok(true) => info!("Finished the last transaction of {id}, whose process is gone"),
                Ok(false) => {}
                Err(fault) => outcome = Err(fault),
            }
        }
        outcome
    }

    fn finish_for_command(&self, layout: &Layout, id: &str, name: &str) -> Result<bool, Fault> {
        let Some(group) = self.binding.group_of_command(name)? else { return Ok(false) };
        Writer::finish_for(&self.cluster, layout, id, &group, || self.is_on_duty())
    }

    /// A member finishes its own. One that is back does so only after it has joined.
    fn finish_for_instance(&self, layout: &Layout, id: &str, name: &str) -> Result<bool, Fault> {
        let prefix = client_id_prefix(name);
        if self.own_client_id.starts_with(&prefix) || !self.has_left(&prefix)? {
            return Ok(false);
        }
        let mut unknown = None;
        let is_gone =
            || self.has_left(&prefix).map_err(|fault| unknown = Some(fault)) == Ok(true) && self.is_on_duty();
        let finished = Writer::finish_for(&self.cluster, layout, id, &self.cluster.names.group(), is_gone)?;
        unknown.map_or(Ok(finished), Err)
    }

    fn has_left(&self, client_id_prefix: &str) -> Result<bool, Fault> {
        let members = self.cluster.members(&self.cluster.names.group())?;
        // The list is empty while the group's coordinator moves.
        if !members.contains(&self.own_client_id) {
            return Err(Fault::Kafka("the group does not list this instance".into()));
        }
        Ok(!members.iter().any(|member| member.starts_with(client_id_prefix)))
    }

    fn is_on_duty(&self) -> bool {
        self.shared.duty.lock().layout.is_some()
    }
}
