//! Watches the adopted group from `adopt --finish` until the gate has read on.
//!
//! Members show only for a consumer that joins its group, and not while it restarts. So a consumer
//! can have gone on reading the input, and would get those events again from the output.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;
use serde::{Deserialize, Serialize};

use super::meta::Meta;
use super::requests::settled_offsets;
use crate::engine::{Fault, Isolation, Offsets, Partition, Topic};
use crate::kafka::Cluster;
use crate::kafka::connection_errors::serve_events;

/// For one look at the group. A denial shows only between looks.
const LOOKS_MS: [u64; 5] = [250, 500, 1000, 2000, 4000];

/// Where `adopt --finish` left things. Offsets are by input partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adopted {
    pub group: String,
    consumed: BTreeMap<u32, i64>,
    /// The gate's own.
    learned: BTreeMap<u32, i64>,
    /// Whether `run` has accepted it. That run may still have failed before it read anything.
    pub has_started: bool,
}

impl Adopted {
    pub fn new(cluster: &Cluster, group: &str, consumed: &Offsets) -> Result<Self, Fault> {
        Ok(Self {
            group: group.into(),
            consumed: by_partition(consumed),
            learned: learned(cluster)?,
            has_started: false,
        })
    }

    pub fn started(&self) -> Self {
        Self { has_started: true, ..self.clone() }
    }
}

/// The finished adoption, unless a gate has read input since.
pub fn awaiting_run<'a>(cluster: &Cluster, meta: &'a Meta) -> Result<Option<&'a Adopted>, Fault> {
    let Some(adopted) = &meta.adopted else { return Ok(None) };
    Ok((learned(cluster)? == adopted.learned).then_some(adopted))
}

/// Refuses if the group has moved. Returns the adoption, if it still needs watching.
pub fn check<'a>(cluster: &Cluster, meta: &'a Meta) -> Result<Option<&'a Adopted>, Fault> {
    let Some(adopted @ Adopted { group, consumed, learned, .. }) = awaiting_run(cluster, meta)? else {
        return Ok(None);
    };
    // Clients of its own, since those of a denied group would go on asking.
    let visitor = Cluster::connect(cluster.connection.clone(), cluster.names.clone())?;
    if !may_describe(&visitor, group)? {
        return Err(Fault::Fatal(format!(
            "not authorized to describe the group {group}, so the gate cannot tell whether that has read on \
             since `adopt --finish`. Grant Describe on the group until the gate has read its first event"
        )));
    }
    // Offsets that were deleted have not moved.
    let now = by_partition(&settled_offsets(&visitor, group, &inputs(cluster)?)?);
    let moved = now.iter().find(|&(partition, offset)| {
        consumed.get(partition) != Some(offset) && learned.get(partition).unwrap_or(&0) != offset
    });
    moved.map_or(Ok(Some(adopted)), |(partition, offset)| {
        Err(Fault::Fatal(format!(
            "the group {group} has moved to offset {offset} of input partition {partition} since `adopt --finish`, \
             so it could get events twice. Stop its consumers, and run `dedup-gate adopt --group {group} --finish` again"
        )))
    })
}

/// The input's partitions as they are now.
pub fn inputs(cluster: &Cluster) -> Result<Vec<Partition>, Fault> {
    Ok(Topic::Input.partitions(cluster.description(Topic::Input)?.partitions))
}

fn learned(cluster: &Cluster) -> Result<BTreeMap<u32, i64>, Fault> {
    Ok(by_partition(&cluster.committed(&cluster.names.group(), &inputs(cluster)?)?))
}

fn by_partition(offsets: &Offsets) -> BTreeMap<u32, i64> {
    offsets.iter().map(|(place, &offset)| (place.number, offset)).collect()
}

/// librdkafka lets the question time out, and reports the denial as an event.
fn may_describe(cluster: &Cluster, group: &str) -> Result<bool, Fault> {
    let asker = cluster.consumer(Some(group), Isolation::Uncommitted)?;
    let list = cluster.names.list([(Topic::Input.at(0), Offset::Invalid)])?;
    for wait in LOOKS_MS.map(Duration::from_millis) {
        let Err(error) = asker.committed_offsets(list.clone(), wait) else { return Ok(true) };
        let mut errors = serve_events(&asker).err().into_iter().chain([error]);
        if errors.any(|error| error.rdkafka_error_code() == Some(RDKafkaErrorCode::GroupAuthorizationFailed))
        {
            return Ok(false);
        }
    }
    Err(cluster.fault(&format!("read the offsets of the group {group}"), "timed out"))
}
