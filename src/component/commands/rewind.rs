//! The part of `reset` that moves the gate's offsets, and keeps what waits in the reroute topic.
//!
//! The records to keep are copied to the end of the topic, and only the last transaction moves the
//! offsets past the originals. If each transaction moved them, a crash would leave later events ahead
//! of earlier ones. A copy's key is its original's partition and offset, by which the next reset
//! recognizes the copies that an interrupted reset left.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use sha2::{Digest, Sha256};

use super::{OnProgress, record_counter, unread};
use crate::component::cluster::{ClusterApi, Ranges, ends};
use crate::component::transactions::{CommandWriter, RESET_ID};
use crate::engine::{Fault, Layout, Offsets, Partition, Topic};
use crate::event::Record;
use crate::gate::Origin;
use crate::gate::reroute::{Kind, Request};

/// Moves the input offsets to those from `choose_offsets`, and returns them.
///
/// A waiting event is dropped if the gate will now read it from the input again. If it were kept, it
/// would be decided first, and would make the earlier events of its id stale.
pub fn rewind(
    cluster: &dyn ClusterApi,
    layout: &Layout,
    choose_offsets: impl FnOnce() -> Result<Offsets, Fault>,
    on_progress: OnProgress,
) -> Result<Offsets, Fault> {
    let group = cluster.names().group();
    let mut writer = CommandWriter::new(cluster, layout, RESET_ID, group.clone())?;
    // An instance that was evicted from the group can still commit a transaction that it had begun.
    cluster.await_offsets(&group, &Vec::from_iter(layout.input_partitions()))?;
    let waiting = unread::rerouted(cluster)?;
    let inputs = choose_offsets()?;
    let reread = reread_from_input(cluster, layout, &waiting, &inputs)?;
    let is_unneeded = |request: Request| {
        request.is_receipt()
            || (request.kind == Kind::Event && reread.contains(&fingerprint(request.origin, &request.record)))
    };
    let mut count_record = record_counter(on_progress, "Keeping rerouted events:", None);
    cluster.try_scan(&waiting, |partition, offset, record| {
        count_record();
        if is_copy_of_waiting(record, &waiting) || Request::decode(record).is_none_or(is_unneeded) {
            return Ok(());
        }
        let key = [&partition.number.to_le_bytes()[..], &offset.to_le_bytes()].concat();
        let copy = Record { key: Some(&key), ..*record };
        writer.batch.write(Topic::Reroute, partition.number % layout.shards, &copy);
        if writer.is_full() { writer.commit() } else { Ok(()) }
    })?;
    for (partition, range) in waiting.iter().filter(|(_, range)| !range.is_empty()) {
        let receipt = Request::receipt(*partition, range.end);
        writer.batch.write(partition.topic, partition.number, &receipt.encode(&mut Vec::new()));
    }
    writer.batch.offsets = ends(&waiting).into_iter().chain(inputs.clone()).collect();
    writer.commit_and_close()?;
    Ok(inputs)
}

/// Whether an interrupted reset made this copy, of a record that is itself still waiting.
fn is_copy_of_waiting(record: &Record, waiting: &Ranges) -> bool {
    let Some((number, offset)) = record.key.and_then(<[u8]>::split_first_chunk) else { return false };
    let Ok(offset) = offset.try_into().map(i64::from_le_bytes) else { return false };
    waiting.get(u32::from_le_bytes(*number) as usize).is_some_and(|(_, range)| range.contains(&offset))
}

type Fingerprint = (Origin, [u8; 32]);

/// The waiting events that the input holds from `starts` on. Their bytes are compared, not only their
/// offsets, since the input may have been recreated or compacted.
fn reread_from_input(
    cluster: &dyn ClusterApi,
    layout: &Layout,
    waiting: &Ranges,
    starts: &Offsets,
) -> Result<BTreeSet<Fingerprint>, Fault> {
    let mut candidates = BTreeSet::new();
    let mut spans = BTreeMap::<Partition, Range<i64>>::new();
    cluster.scan(waiting, |_, _, record| {
        if let Some(Request { kind: Kind::Event, origin, record }) = Request::decode(record)
            && let Some(partition) = origin.input_partition(layout)
            && starts.get(&partition).is_some_and(|&start| origin.offset >= start)
        {
            candidates.insert(fingerprint(origin, &record));
            let span = spans.entry(partition).or_insert(origin.offset..origin.offset);
            *span = span.start.min(origin.offset)..span.end.max(origin.offset + 1);
        }
    })?;
    let within_span = |(partition, held): (Partition, Range<i64>)| {
        spans.get(&partition).map(|span| (partition, span.start.max(held.start)..span.end.min(held.end)))
    };
    let ranges = cluster.input_ranges()?.into_iter().filter_map(within_span).collect();
    let mut matches = BTreeSet::new();
    cluster.scan(&ranges, |partition, offset, record| {
        matches.extend(candidates.take(&fingerprint(Origin::new(layout, partition, offset), record)));
    })?;
    Ok(matches)
}

fn fingerprint(origin: Origin, record: &Record) -> Fingerprint {
    let mut packed = Vec::new();
    record.pack(&mut packed);
    (origin, Sha256::digest(packed).into())
}
