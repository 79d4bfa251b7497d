//! How commands get a shard's owner to act: they write to the reroute topic, which it reads.
//! Only the owner writes a shard's changelog, so no command can race a decision.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use uuid::Uuid;

use crate::engine::{Batch, Fault, Isolation, Layout, Offsets, Partition, Topic};
use crate::event::Record;
use crate::gate::reroute::Request;
use crate::kafka::{Cluster, Writer};

const POLL_EVERY: Duration = Duration::from_millis(50);
/// Longer than a dead writer's transaction stays open.
const STABLE_LIMIT: Duration = Duration::from_secs(30);
const MAX_WEIGHT: usize = 4 << 20;

pub type Stretches = Vec<(Partition, Range<i64>)>;

/// Sends one command's requests in one transaction.
pub struct Sender<'a> {
    cluster: &'a Cluster,
    layout: &'a Layout,
    writer: Writer,
}

impl<'a> Sender<'a> {
    /// Under an id of its own, so that commands at once do not fence each other.
    pub fn new(cluster: &'a Cluster, layout: &'a Layout) -> Result<Self, Fault> {
        let id = cluster.names.own(&format!("request-{}", Uuid::new_v4()));
        Ok(Self { cluster, layout, writer: Writer::new(cluster, layout, &id, &cluster.names.group())? })
    }

    pub fn broker_time_ms(&mut self) -> Result<i64, Fault> {
        self.writer.broker_time_ms(&[Topic::Reroute.at(0)])
    }

    /// Writes each request to its shard: all of them, or none.
    pub fn send<'r>(mut self, requests: impl IntoIterator<Item = (u32, Request<'r>)>) -> Result<(), Fault> {
        let (mut batch, mut buffer) = (Batch::default(), Vec::new());
        for (shard, request) in requests {
            let record = request.encode(&mut buffer);
            if !self.layout.of(Topic::Reroute).fits(&record) {
                return Err(Fault::Fatal(format!(
                    "a request is too large, so nothing was sent. Raise max.message.bytes of {}",
                    self.cluster.names.topic(Topic::Reroute)
                )));
            }
            batch.write(Topic::Reroute, shard, &record);
        }
        self.writer.commit_for(&self.cluster.names.group(), &batch).map_err(|fault| {
            Fault::Kafka(format!(
                "{fault}. The request was sent whole or not at all: `dedup-gate inspect` tells which, once a gate has run"
            ))
        })?;
        self.writer.close();
        Ok(())
    }
}

/// Waits until the gate has acted on every request so far. Returns false when no gate is running.
pub fn await_gate(cluster: &Cluster, shards: u32, mut waiting: impl FnMut(u64)) -> Result<bool, Fault> {
    let (group, places) = (cluster.names.group(), Topic::Reroute.partitions(shards));
    // Twice, since the first owner passes a record on when its id's home is another shard.
    for _ in 0..2 {
        let ends = cluster.ends(&places, Isolation::Uncommitted)?;
        loop {
            // A busy gate's offsets are hardly ever stable, so these are simply the last committed.
            let committed = cluster.committed(&group, &places)?;
            match ends
                .iter()
                .map(|(place, end)| (end - committed.get(place).unwrap_or(&0)).max(0) as u64)
                .sum()
            {
                0 => break,
                _ if cluster.members(&group)?.is_empty() => return Ok(false),
                remaining => waiting(remaining),
            }
            thread::sleep(POLL_EVERY);
        }
    }
    Ok(true)
}

/// A group's offsets, once no open transaction holds any of them.
pub fn settled_offsets(cluster: &Cluster, group: &str, places: &[Partition]) -> Result<Offsets, Fault> {
    let started = Instant::now();
    while started.elapsed() < STABLE_LIMIT {
        if let Some(offsets) = cluster.stable_offsets(group, places)? {
            return Ok(offsets);
        }
        thread::sleep(POLL_EVERY);
    }
    Err(cluster.fault(&format!("read the offsets of the group {group}"), "a transaction still holds them"))
}

/// Each partition of `topic` from its offset in `read` on. The ends are high watermarks, since
/// committed records can lie behind another writer's open transaction.
pub(crate) fn unread(
    cluster: &Cluster,
    topic: Topic,
    read: impl FnOnce(&[Partition]) -> Result<Offsets, Fault>,
) -> Result<Stretches, Fault> {
    let places = topic.partitions(cluster.description(topic)?.partitions);
    let read = read(&places)?;
    let rest = |(place, held): (Partition, Range<i64>)| {
        let start = read.get(&place).copied().filter(|offset| (held.start..=held.end).contains(offset));
        (place, start.unwrap_or(held.start)..held.end)
    };
    Ok(places.iter().copied().zip(cluster.bounds(&places, Isolation::Uncommitted)?).map(rest).collect())
}

/// What the gate has yet to act on in the reroute topic, by its offsets and its receipts.
pub(crate) fn waiting(cluster: &Cluster) -> Result<Stretches, Fault> {
    let unread =
        unread(cluster, Topic::Reroute, |places| settled_offsets(cluster, &cluster.names.group(), places))?;
    let mut waiting = unread.clone();
    cluster.scan(&unread, |place, _, record| {
        if let Some(receipt) = Request::decode(record).filter(Request::is_receipt) {
            let (_, stretch) = &mut waiting[place.number as usize];
            stretch.start = receipt.origin.offset.clamp(stretch.start, stretch.end);
        }
        Ok::<_, Fault>(())
    })?;
    Ok(waiting)
}

/// How many events and requests wait in the reroute topic.
pub fn count_waiting(cluster: &Cluster) -> Result<u64, Fault> {
    count(cluster, &waiting(cluster)?, |record| !Request::decode(record).is_some_and(|it| it.is_receipt()))
}

pub fn ends(stretches: &Stretches) -> Offsets {
    stretches.iter().map(|(place, stretch)| (*place, stretch.end)).collect()
}

/// Offsets alone do not tell, since markers and aborted records have them too.
pub fn count(
    cluster: &Cluster,
    stretches: &Stretches,
    counts: impl Fn(&Record) -> bool,
) -> Result<u64, Fault> {
    let mut records = 0;
    cluster.scan(stretches, |_, _, record| {
        records += u64::from(counts(record));
        Ok::<_, Fault>(())
    })?;
    Ok(records)
}

/// Moves records between the gate's topics, in transactions that also hold a group's offsets.
pub(crate) struct Mover {
    writer: Writer,
    group: String,
    pub batch: Batch,
}

impl Mover {
    /// Any other mover of this `name` is fenced, and its open transaction aborted.
    pub fn new(cluster: &Cluster, layout: &Layout, name: &str, group: String) -> Result<Self, Fault> {
        let writer = Writer::new(cluster, layout, &cluster.names.own(name), &group)?;
        Ok(Self { writer, group, batch: Batch::default() })
    }

    pub fn is_full(&self) -> bool {
        self.batch.weight() >= MAX_WEIGHT
    }

    pub fn commit(&mut self) -> Result<(), Fault> {
        self.writer.commit_for(&self.group, &self.batch)?;
        self.batch.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), Fault> {
        self.commit()?;
        self.writer.close();
        Ok(())
    }
}
