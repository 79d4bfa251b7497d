//! Which records of the reroute and dead-letter topics nobody has acted on yet.

use crate::component::cluster::{ClusterApi, Ranges};
use crate::engine::{Fault, Isolation, Offsets, Partition, Topic};
use crate::gate::reroute::Request;

/// Each partition from its offset in `read` to its high watermark. The last stable offset would be too
/// early, since committed records can lie behind another producer's open transaction.
pub fn after(cluster: &dyn ClusterApi, partitions: &[Partition], read: &Offsets) -> Result<Ranges, Fault> {
    let mut ranges = cluster.ranges(partitions, Isolation::Uncommitted)?;
    for (partition, range) in &mut ranges {
        let valid = read.get(partition).filter(|offset| (range.start..=range.end).contains(offset));
        range.start = *valid.unwrap_or(&range.start);
    }
    Ok(ranges)
}

/// What waits in the reroute topic, going by the gate's offsets and its receipts.
pub fn rerouted(cluster: &dyn ClusterApi) -> Result<Ranges, Fault> {
    let partitions = cluster.partitions(Topic::Reroute)?;
    let mut waiting =
        after(cluster, &partitions, &cluster.await_offsets(&cluster.names().group(), &partitions)?)?;
    cluster.scan(&waiting.clone(), |partition, _, record| {
        if let Some(receipt) = Request::decode(record).filter(Request::is_receipt) {
            let (_, range) = &mut waiting[partition.number as usize];
            range.start = receipt.origin.offset.clamp(range.start, range.end);
        }
    })?;
    Ok(waiting)
}
