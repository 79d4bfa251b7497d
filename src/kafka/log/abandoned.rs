//! Ends the transactions of instances that have left the group, and of commands that have died.
//!
//! An open transaction would hold the next owner up until it times out, and one that lacks a marker would
//! do so for ever. Only the owner of partition 0 does this, since two repairs at once could abort each other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::{debug, info, warn};
use uuid::Uuid;

use super::Binding;
use super::instance::client_id_prefix;
use super::periodic::Periodic;
use crate::engine::{Fault, Layout};
use crate::kafka::{Cluster, Instance, Writer, cannot};
use crate::wire::unsettled_ids;

/// A command whose transaction is the same at two of these checks is taken for dead.
const CHECK_EVERY: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Failures in a row that are worth a warning. Fewer are usual while a broker restarts.
const WARN_AFTER_FAILURES: u32 = 30;

/// Set while this instance owns partition 0.
pub type Duty = Option<Layout>;

pub fn start(
    cluster: Cluster,
    binding: Arc<dyn Binding>,
    instance: &Instance,
) -> Result<Periodic<Duty>, Fault> {
    let mut cleaner =
        Cleaner { cluster, binding, own_client_id: instance.client_id(), first_seen: BTreeMap::new() };
    let mut failures = 0;
    Periodic::start("abandoned", move |duty| {
        let Err(fault) = cleaner.finish_all(duty) else {
            failures = 0;
            return CHECK_EVERY;
        };
        failures += 1;
        if failures == WARN_AFTER_FAILURES {
            warn!("Still trying to finish the transactions of instances that have left: {fault}");
        }
        debug!("Failed to finish abandoned transactions: {fault}");
        RETRY_AFTER
    })
}

struct Cleaner {
    cluster: Cluster,
    binding: Arc<dyn Binding>,
    own_client_id: String,
    /// By transactional id and the start time of its last transaction.
    first_seen: BTreeMap<(String, i64), Instant>,
}

impl Cleaner {
    fn finish_all(&mut self, duty: &Mutex<Duty>) -> Result<(), Fault> {
        #[cfg(debug_assertions)]
        if super::injection::leaves_abandoned() {
            return Ok(());
        }
        let Some(layout) = duty.lock().clone() else { return Ok(()) };
        let is_on_duty = || duty.lock().is_some();
        let prefix = self.cluster.names.own("");
        let unsettled =
            unsettled_ids(&self.cluster.connection, &prefix).map_err(cannot("list transactions"))?;
        let with_first_seen = |transaction| {
            let at = self.first_seen.get(&transaction).copied().unwrap_or_else(Instant::now);
            (transaction, at)
        };
        self.first_seen = unsettled.into_iter().map(with_first_seen).collect();
        let mut result = Ok(());
        for ((id, _), first_seen) in &self.first_seen {
            let name = id.strip_prefix(&prefix).unwrap_or(id);
            let finished = if name == Instance::ADOPTER || Uuid::try_parse(name).is_ok() {
                self.finish_for_instance(&layout, id, name, is_on_duty)
            } else if first_seen.elapsed() >= CHECK_EVERY {
                self.finish_for_command(&layout, id, name, is_on_duty)
            } else {
                Ok(false)
            };
            match finished {
                Ok(true) => info!("Finished the last transaction of {id}, whose process is gone"),
                Ok(false) => {}
                Err(fault) => result = Err(fault),
            }
        }
        result
    }

    fn finish_for_command(
        &self,
        layout: &Layout,
        id: &str,
        name: &str,
        is_on_duty: impl Fn() -> bool,
    ) -> Result<bool, Fault> {
        let Some(group) = self.binding.group_of_command(name)? else { return Ok(false) };
        Writer::finish_for(&self.cluster, layout, id, &group, is_on_duty)
    }

    /// An instance that is in the group finishes its own transaction, and only after it has joined.
    fn finish_for_instance(
        &self,
        layout: &Layout,
        id: &str,
        name: &str,
        is_on_duty: impl Fn() -> bool,
    ) -> Result<bool, Fault> {
        let prefix = client_id_prefix(name);
        if self.own_client_id.starts_with(&prefix) || !self.has_left(&prefix)? {
            return Ok(false);
        }
        let mut failure = None;
        let is_gone =
            || self.has_left(&prefix).map_err(|fault| failure = Some(fault)) == Ok(true) && is_on_duty();
        let finished = Writer::finish_for(&self.cluster, layout, id, &self.cluster.names.group(), is_gone)?;
        failure.map_or(Ok(finished), Err)
    }

    fn has_left(&self, client_id_prefix: &str) -> Result<bool, Fault> {
        let members = self.cluster.members(&self.cluster.names.group())?;
        // The list is empty while the group's coordinator moves.
        if !members.contains(&self.own_client_id) {
            return Err(Fault::Kafka("the group does not list this instance".into()));
        }
        Ok(!members.iter().any(|member| member.starts_with(client_id_prefix)))
    }
}
