//! A component's inputs, once it has had more than one.
//!
//! Each instance reads the inputs that its own settings list, so a rolling restart can add or remove one.
//! The binding numbers every input that the component has had, since stored records name theirs by number.
//!
//! With one input, the group subscribes to that topic. With several it subscribes to the reroute topic,
//! which no change to the list takes away. If members with both subscriptions were in the group, each kind
//! would be given every shard. So at the change all instances leave, and join again once the group is empty.

use serde::{Deserialize, Serialize};
use tracing::warn;

use super::Meta;
use crate::component::ClusterApi;
use crate::engine::{Fault, InputLayout, Offsets, Subscription, Topic};
use crate::gate::Origin;
use crate::kafka::Names;
use crate::rule::Placement;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BoundInput {
    pub name: String,
    /// Whether the latest start listed it. Commands use these inputs.
    pub is_listed: bool,
    /// By partition, where to start while the group has no offset. Without an entry, at the beginning.
    pub starts: Vec<i64>,
}

impl Meta {
    /// Every input that the component has had, by its number.
    pub fn input_names(&self) -> Vec<String> {
        match &self.inputs[..] {
            [] => vec![self.input.clone()],
            inputs => inputs.iter().map(|input| input.name.clone()).collect(),
        }
    }

    /// The inputs of the latest start.
    pub fn listed_inputs(&self) -> Vec<&str> {
        match &self.inputs[..] {
            [] => vec![&self.input],
            inputs => {
                inputs.iter().filter(|input| input.is_listed).map(|input| input.name.as_str()).collect()
            }
        }
    }

    /// A list with no input in common is more likely another team's gate than a change to this one.
    pub(crate) fn shares_an_input_with(&self, names: &Names) -> bool {
        self.input_names().iter().any(|name| names.input_names().contains(name))
    }

    pub(crate) fn subscription(&self) -> Subscription {
        match self.inputs[..] {
            [] => Subscription::Input,
            _ if self.is_changing_subscription => Subscription::Changing,
            _ => Subscription::Shards,
        }
    }

    pub(crate) fn input_layout(&self, name: &str) -> Result<InputLayout, Fault> {
        let number = self.input_names().iter().position(|bound| bound == name).ok_or_else(|| {
            Fault::Fatal(format!(
                "the input {name} is no longer in the component's binding. Start this again"
            ))
        })?;
        let starts = self.inputs.get(number).map(|input| input.starts.clone()).unwrap_or_default();
        Ok(InputLayout { number: number as u16, starts })
    }
}

/// For a new binding, whose group has no members yet.
pub fn with_first(cluster: &dyn ClusterApi, mut meta: Meta, start_at_end: bool) -> Result<Meta, Fault> {
    if cluster.names().inputs().count() > 1 {
        meta.inputs.push(BoundInput { name: meta.input.clone(), ..BoundInput::default() });
    }
    with_listed(cluster, &meta, start_at_end)
}

/// Returns `meta` with the inputs that the settings list. It writes nothing.
pub fn with_listed(cluster: &dyn ClusterApi, meta: &Meta, start_at_end: bool) -> Result<Meta, Fault> {
    let (names, mut meta) = (cluster.names(), meta.clone());
    if meta.inputs.is_empty() {
        if names.input_names() == [meta.input.clone()] {
            return Ok(meta);
        }
        meta.inputs.push(BoundInput { name: meta.input.clone(), is_listed: true, starts: Vec::new() });
        meta.topic_ids.entry(meta.input.clone()).or_insert(meta.input_id.clone());
        meta.is_changing_subscription = true;
    }
    for topic in names.inputs() {
        let name = names.topic(topic);
        let number = meta.inputs.iter().position(|input| input.name == name);
        if number.is_some_and(|number| meta.inputs[number].is_listed) {
            continue;
        }
        let id = cluster.description(topic)?.id;
        // Kafka deletes a topic's offsets with the topic, so an input that was recreated while it was not
        // listed can start as a new one.
        let is_new = number.is_none()
            || (meta.topic_ids.get(name) != Some(&id)
                && cluster.committed(&names.group(), &cluster.partitions(topic)?)?.is_empty());
        if is_new {
            let ranges = if start_at_end { cluster.topic_ranges(topic)? } else { Vec::new() };
            let starts = ranges.iter().map(|(_, range)| range.end).collect();
            let input = BoundInput { name: name.into(), is_listed: true, starts };
            match number {
                Some(number) => meta.inputs[number] = input,
                None => meta.inputs.push(input),
            }
            meta.topic_ids.insert(name.into(), id);
        }
    }
    meta.inputs.iter_mut().for_each(|input| input.is_listed = names.input_names().contains(&input.name));
    if meta.inputs.len() > Origin::MAX_INPUTS {
        return Err(Fault::Misconfigured(format!(
            "a component can have {} different inputs in its life. Use a new component name",
            Origin::MAX_INPUTS
        )));
    }
    Ok(meta)
}

/// Ends a change of the subscription if the group is empty. Every instance checks the binding again after
/// it is assigned partitions, so one that joins later with the old subscription decides nothing.
pub fn finish_change(cluster: &dyn ClusterApi, meta: Meta) -> Result<Meta, Fault> {
    if !meta.is_changing_subscription {
        return Ok(meta);
    }
    // The coordinator accepts an offset from a non-member only if the group is empty. Nobody reads this
    // offset. It lies after the next revision, so that monitoring shows no lag for it.
    let ends = cluster.high_watermarks(&[Topic::Meta.at(0)])?;
    let probe: Offsets = ends.into_iter().map(|(partition, end)| (partition, end + 1)).collect();
    match cluster.commit(&cluster.names().group(), &probe) {
        Ok(()) => {
            if meta.keeps_partitions && meta.placement != Placement::InputPartition {
                warn!(
                    "The component now has several inputs, so a keyed record's output partition is the {} hash of its key. \
                     If the producers use another partitioner, keys move to other output partitions now",
                    meta.placement.name()
                );
            }
            Meta { is_changing_subscription: false, ..meta }.propose(cluster)
        }
        Err(Fault::Rebalanced) => Ok(meta),
        Err(fault) => Err(fault),
    }
}
