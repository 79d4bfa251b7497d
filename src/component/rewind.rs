//! Moves a stopped gate's input offsets, and keeps what waits in the reroute topic.
//!
//! What is kept is copied to the topic's end, and the offsets move past the originals only in the last
//! transaction. Otherwise a crash would leave later events before earlier ones. Each copy has its
//! original's position for a key, by which the next reset knows what an interrupted one left behind.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use sha2::{Digest, Sha256};

use super::requests::{Mover, Stretches, ends, settled_offsets, waiting};
use crate::engine::{Fault, Layout, Offsets, Partition, Topic};
use crate::event::Record;
use crate::gate::Origin;
use crate::gate::reroute::{Kind, Request};
use crate::kafka::Cluster;

/// Waiting events are dropped if they will now be read from the input again: decided first, they
/// would turn their ids' earlier events stale. Returns the input offsets that `targets` chose.
pub fn rewind(
    cluster: &Cluster,
    layout: &Layout,
    targets: impl FnOnce() -> Result<Offsets, Fault>,
    mut on_record: impl FnMut(),
) -> Result<Offsets, Fault> {
    let group = cluster.names.group();
    let mut mover = Mover::new(cluster, layout, "reset", group.clone())?;
    // An instance that was dropped from the group may still commit, if it holds any of these.
    settled_offsets(cluster, &group, &Topic::Input.partitions(layout.of(Topic::Input).partitions))?;
    let (waiting, inputs) = (waiting(cluster)?, targets()?);
    let again = read_again(cluster, &waiting, &inputs)?;
    let is_spare = |request: Request| {
        request.is_receipt()
            || (request.kind == Kind::Event && again.contains(&fingerprint(request.origin, &request.record)))
    };
    cluster.scan(&waiting, |place, offset, record| {
        on_record();
        if is_left_behind(record, &waiting) || Request::decode(record).is_none_or(is_spare) {
            return Ok(());
        }
        let key = [&place.number.to_le_bytes()[..], &offset.to_le_bytes()].concat();
        mover.batch.write(
            Topic::Reroute,
            place.number % layout.shards,
            &Record { key: Some(&key), ..*record },
        );
        if mover.is_full() { mover.commit() } else { Ok(()) }
    })?;
    for (place, stretch) in waiting.iter().filter(|(_, stretch)| !stretch.is_empty()) {
        let receipt = Request::receipt(*place, stretch.end);
        mover.batch.write(place.topic, place.number, &receipt.encode(&mut Vec::new()));
    }
    mover.batch.offsets = ends(&waiting).into_iter().chain(inputs.clone()).collect();
    mover.finish()?;
    Ok(inputs)
}

/// Whether this is a copy of a record that still waits itself.
fn is_left_behind(record: &Record, waiting: &Stretches) -> bool {
    let original = record.key.and_then(|key| {
        let (partition, offset) = key.split_first_chunk()?;
        Some((
            waiting.get(u32::from_le_bytes(*partition) as usize)?,
            i64::from_le_bytes(offset.try_into().ok()?),
        ))
    });
    original.is_some_and(|((_, stretch), offset)| stretch.contains(&offset))
}

type Fingerprint = (Origin, [u8; 32]);

/// The waiting events that the input holds from `starts` on. An offset alone proves nothing, since the
/// input may have been recreated or compacted.
fn read_again(
    cluster: &Cluster,
    waiting: &Stretches,
    starts: &Offsets,
) -> Result<BTreeSet<Fingerprint>, Fault> {
    let (mut candidates, mut spans) = (BTreeSet::new(), BTreeMap::<Partition, Range<i64>>::new());
    cluster.scan(waiting, |_, _, record| {
        if let Some(Request { kind: Kind::Event, origin, record }) = Request::decode(record)
            && let place = Topic::Input.at(origin.partition)
            && starts.get(&place).is_some_and(|&start| origin.offset >= start)
        {
            candidates.insert(fingerprint(origin, &record));
            let span = spans.entry(place).or_insert(origin.offset..origin.offset);
            *span = span.start.min(origin.offset)..span.end.max(origin.offset + 1);
        }
        Ok::<_, Fault>(())
    })?;
    let within_span = |(place, held): (Partition, Range<i64>)| {
        spans.get(&place).map(|span| (place, span.start.max(held.start)..span.end.min(held.end)))
    };
    let stretches = Vec::from_iter(cluster.whole(Topic::Input)?.into_iter().filter_map(within_span));
    let mut found = BTreeSet::new();
    cluster.scan(&stretches, |place, offset, record| {
        found.extend(candidates.take(&fingerprint(Origin { partition: place.number, offset }, record)));
        Ok::<_, Fault>(())
    })?;
    Ok(found)
}

fn fingerprint(origin: Origin, record: &Record) -> Fingerprint {
    let mut packed = Vec::new();
    record.pack(&mut packed);
    (origin, Sha256::digest(packed).into())
}
