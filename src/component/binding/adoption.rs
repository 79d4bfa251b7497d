//! Watches the adopted group from `adopt --finish` until the gate has read its first event.
//!
//! `adopt --finish` cannot see a consumer that is restarting, or one that commits offsets without joining
//! its group. Such a consumer may read more of the input, and would get those events again from the output.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Meta;
use crate::component::cluster::{ClusterApi, starts};
use crate::engine::{Fault, Offsets, Partition};
use crate::gate::{NamedOrigin, Origin};

/// The input offsets at the time of `adopt --finish`, by [`Origin::stored_partition`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adopted {
    pub group: String,
    /// The adopted group's offsets.
    consumed: BTreeMap<u32, i64>,
    /// The gate's offsets, or a partition's start where the gate has none.
    learned: BTreeMap<u32, i64>,
    /// Whether a gate has started since. That gate may have failed before it read anything.
    pub has_started: bool,
}

impl Adopted {
    pub fn new(
        cluster: &dyn ClusterApi,
        meta: &Meta,
        group: &str,
        consumed: &Offsets,
    ) -> Result<Self, Fault> {
        // Stable offsets: if the last learning transaction showed only later, a gate would seem to have read on.
        let mut learned = starts(&cluster.input_ranges()?);
        learned.extend(cluster.await_offsets(&cluster.names().group(), &cluster.input_partitions()?)?);
        let learned = stored(cluster, meta, &learned)?;
        Ok(Self {
            group: group.into(),
            consumed: stored(cluster, meta, consumed)?,
            learned,
            has_started: false,
        })
    }

    pub fn started(&self) -> Self {
        Self { has_started: true, ..self.clone() }
    }
}

/// The finished adoption, unless a gate has read input since.
pub fn awaiting_run<'a>(cluster: &dyn ClusterApi, meta: &'a Meta) -> Result<Option<&'a Adopted>, Fault> {
    let Some(adopted) = &meta.adopted else { return Ok(None) };
    let offsets = cluster.committed(&cluster.names().group(), &cluster.input_partitions()?)?;
    let is_unmoved = |(partition, offset)| adopted.learned.get(&partition) == Some(&offset);
    Ok(stored(cluster, meta, &offsets)?.into_iter().all(is_unmoved).then_some(adopted))
}

/// Fails if the adopted group has moved. Returns the adoption if it still needs watching.
pub fn check<'a>(cluster: &dyn ClusterApi, meta: &'a Meta) -> Result<Option<&'a Adopted>, Fault> {
    let Some(adopted @ Adopted { group, consumed, learned, .. }) = awaiting_run(cluster, meta)? else {
        return Ok(None);
    };
    let Some(current) = cluster.foreign_offsets(group, &cluster.input_partitions()?)? else {
        return Err(Fault::Fatal(format!(
            "not authorized to describe the group {group}, so the gate cannot tell whether the group has read more \
             input since `adopt --finish`. Grant Describe on the group until the gate has read its first event"
        )));
    };
    // Offsets that were deleted do not count as moved.
    let moved = stored(cluster, meta, &current)?.into_iter().find(|(partition, offset)| {
        consumed.get(partition) != Some(offset) && learned.get(partition).unwrap_or(&0) != offset
    });
    moved.map_or(Ok(Some(adopted)), |(partition, offset)| { let NamedOrigin { topic, partition, .. } = Origin::from_stored(partition, offset).named(&meta.input_names());
Err(Fault::Fatal(format!(
            "the group {group} has moved to offset {offset} of input partition {partition} of {topic} since `adopt --finish`, \
             so it could get events twice. Stop its consumers, and run `dedup-gate adopt --group {group} --finish` again"
        )))
    })
}

fn stored(cluster: &dyn ClusterApi, meta: &Meta, offsets: &Offsets) -> Result<BTreeMap<u32, i64>, Fault> {
    let entry = |(partition, &offset): (&Partition, &i64)| {
        let input = meta.input_layout(cluster.names().topic(partition.topic))?.number;
        Ok((Origin { input, partition: partition.number, offset }.stored_partition(), offset))
    };
    offsets.iter().map(entry).collect()
}
