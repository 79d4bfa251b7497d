//! The binding of a running instance.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tracing::warn;

use super::binding::{self, Wanted};
use super::dead_letters::DeadLetters;
use super::meta::Meta;
use crate::engine::{Fault, Layout, Topic};
use crate::kafka::{Binding, Cluster};

pub struct Bound {
    cluster: Cluster,
    wanted: Wanted,
    has_started: AtomicBool,
    /// What the last check found, until a change is reported.
    last: Mutex<Option<(Meta, Layout)>>,
}

impl Bound {
    pub fn new(cluster: Cluster, wanted: Wanted) -> Self {
        Self { cluster, wanted, has_started: AtomicBool::new(false), last: Mutex::default() }
    }
}

impl Binding for Bound {
    fn check(&self) -> Result<Layout, Fault> {
        let Self { cluster, wanted, .. } = self;
        // A reset may have happened while this instance was frozen or outside the group.
        let check = if self.has_started.load(Ordering::Relaxed) { binding::recheck } else { binding::bind };
        let meta = check(cluster, wanted)?;
        let layout = binding::layout(cluster, &meta)?;
        self.has_started.store(true, Ordering::Relaxed);
        let before = self.last.lock().replace((meta, layout.clone()));
        if layout.of(Topic::Output).restamps && before.is_none_or(|(_, before)| before != layout) {
            warn!(
                "The output topic has message.timestamp.type=LogAppendTime, so records lose their timestamps"
            );
        }
        Ok(layout)
    }

    fn verify(&self) -> Result<(), Fault> {
        let Some(last @ (meta, layout)) = &self.last.lock().clone() else { return Ok(()) };
        let found =
            binding::check_identity(&self.cluster, meta).and_then(|()| binding::layout(&self.cluster, meta));
        let fault = match found {
            Ok(found) if found == *layout => return Ok(()),
            // A topic whose partitions or limits have changed needs a new producer.
            Ok(_) => Fault::Rebalanced,
            Err(fault @ Fault::Kafka(_)) => return Err(fault),
            Err(fault) => fault,
        };
        // Unless a recovery has checked again in the meantime.
        self.last.lock().take_if(|current| current == last).map_or(Ok(()), |_| Err(fault))
    }

    fn group_of_command(&self, name: &str) -> Result<Option<String>, Fault> {
        Ok(match name {
            "replay" => {
                let topic_id = Meta::read(&self.cluster)?.and_then(|meta| meta.dead_letters_id);
                Some(DeadLetters::new(&self.cluster, topic_id.unwrap_or_default()).group())
            }
            _ if name == "reset" || name.starts_with("request-") => Some(self.cluster.names.group()),
            _ => None,
        })
    }
}
