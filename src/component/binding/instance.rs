//! The binding as a running instance uses it.

use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use tracing::warn;

use super::{BindingSpec, Meta, inputs};
use crate::component::cluster::{ClusterApi, ends};
use crate::component::transactions::{REPLAY_ID, REQUEST_ID_PREFIX, RESET_ID, replay_group};
use crate::engine::{Fault, Isolation, Layout, Offsets, Topic};
use crate::kafka::{Binding, Cluster};

pub struct InstanceBinding<C> {
    cluster: C,
    spec: BindingSpec,
    has_started: AtomicBool,
    /// The end of the `meta` topic when it last held no second input.
    meta_end: Mutex<Offsets>,
    /// The result of the last check. It is cleared when `verify` reports a change.
    last: Mutex<Option<(Meta, Layout)>>,
}

impl<C: ClusterApi> InstanceBinding<C> {
    pub fn new(cluster: C, spec: BindingSpec) -> Self {
        Self {
            cluster,
            spec,
            has_started: AtomicBool::new(false),
            meta_end: Mutex::default(),
            last: Mutex::default(),
        }
    }

    /// Whether another instance has given the component its second input, so that this one must leave the group.
    fn has_gained_inputs(&self, checked: &Meta) -> Result<bool, Fault> {
        let cluster: &dyn ClusterApi = &self.cluster;
        if !checked.inputs.is_empty() {
            return Ok(false);
        }
        let end = ends(&cluster.ranges(&[Topic::Meta.at(0)], Isolation::Committed)?);
        if *self.meta_end.lock() != end && Meta::read(cluster)?.is_some_and(|meta| !meta.inputs.is_empty()) {
            return Ok(true);
        }
        *self.meta_end.lock() = end;
        Ok(false)
    }

    /// Binds the component at the first call. Later calls check that the binding still holds.
    pub fn bind_or_recheck(&self) -> Result<Layout, Fault> {
        let check = if self.has_started.load(Ordering::Relaxed) { super::recheck } else { super::bind };
        let meta = inputs::finish_change(&self.cluster, check(&self.cluster, &self.spec)?)?;
        let layout = super::layout(&self.cluster, &meta)?;
        self.has_started.store(true, Ordering::Relaxed);
        let before = self.last.lock().replace((meta, layout.clone()));
        if layout.of(Topic::Output).restamps && before.is_none_or(|(_, before)| before != layout) {
            warn!(
                "The output topic has message.timestamp.type=LogAppendTime, so records lose their timestamps"
            );
        }
        Ok(layout)
    }
}

impl Binding for InstanceBinding<Cluster> {
    fn check(&self) -> Result<Layout, Fault> {
        self.bind_or_recheck()
    }

    fn verify(&self) -> Result<(), Fault> {
        let recovering = || Fault::Kafka("a recovery is checking them".into());
        let Some(last @ (meta, layout)) = &self.last.lock().clone() else { return Err(recovering()) };
        let fault = match super::verified_layout(&self.cluster, meta) {
            Ok(current) if current == *layout && !self.has_gained_inputs(meta)? => return Ok(()),
            // A topic whose partitions or limits have changed needs a new producer.
            Ok(_) => Fault::Rebalanced,
            Err(fault @ Fault::Kafka(_)) => return Err(fault),
            Err(fault) => fault,
        };
        // There is nothing to report if a recovery has checked again in the meantime.
        Err(self.last.lock().take_if(|current| current == last).map_or_else(recovering, |_| fault))
    }

    fn group_of_command(&self, name: &str) -> Result<Option<String>, Fault> {
        if name == REPLAY_ID {
            let topic_id = Meta::read(&self.cluster)?.and_then(|meta| meta.dead_letters_id);
            return Ok(Some(replay_group(&self.cluster.names, &topic_id.unwrap_or_default())));
        }
        Ok((name == RESET_ID || name.starts_with(REQUEST_ID_PREFIX)).then(|| self.cluster.names.group()))
    }
}
