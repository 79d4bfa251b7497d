//! How commands get a shard's owner to act: they write to the reroute topic, which it reads.
//! Only the owner writes a shard's changelog, so no command can race a decision.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use super::{Cluster, Writer};
use crate::event::Record;
use crate::gate::reroute::Request;
use crate::gate::{Batch, Fault, Isolation, Layout, Offsets, Place, Topic};

const POLL_EVERY: Duration = Duration::from_millis(50);
/// Longer than a dead writer's transaction stays open.
const STABLE_LIMIT: Duration = Duration::from_secs(30);
const MAX_WEIGHT: usize = 4 << 20;

pub type Stretches = Vec<(Place, Range<i64>)>;

/// Writes each request to its shard.
pub fn send<'a>(
    cluster: &Cluster,
    layout: &Layout,
    requests: impl IntoIterator<Item = (u32, Request<'a>)>,
) -> Result<(), Fault> {
    let (mut batch, mut buffer) = (Batch::default(), Vec::new());
    for (shard, request) in requests {
        let record = request.encode(&mut buffer);
        if !layout.target(Topic::Reroute).fits(&record, true) {
            return Err(Fault::Refused(format!(
                "a request is too large, so nothing was sent. Raise max.message.bytes of {}",
                cluster.names.topic(Topic::Reroute)
            )));
        }
        batch.write(Topic::Reroute, shard, &record);
    }
    Writer::send(cluster, layout, &batch)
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
pub fn settled_offsets(cluster: &Cluster, group: &str, places: &[Place]) -> Result<Offsets, Fault> {
    let started = Instant::now();
    while started.elapsed() < STABLE_LIMIT {
        if let Some(offsets) = cluster.stable_offsets(group, places)? {
            return Ok(offsets);
        }
        thread::sleep(POLL_EVERY);
    }
    Err(cluster.fault(&format!("read the offsets of the group {group}"), "a transaction still holds them"))
}

/// What `group` has yet to read of each partition of `topic`. The ends are high watermarks, since
/// committed records can lie behind another writer's open transaction.
pub fn unread(cluster: &Cluster, group: &str, topic: Topic) -> Result<Stretches, Fault> {
    let places = topic.partitions(cluster.description(topic)?.partitions);
    let read = settled_offsets(cluster, group, &places)?;
    let rest = |(place, held): (Place, Range<i64>)| {
        let start = read.get(&place).copied().filter(|offset| (held.start..=held.end).contains(offset));
        (place, start.unwrap_or(held.start)..held.end)
    };
    Ok(places.iter().copied().zip(cluster.bounds(&places, Isolation::Uncommitted)?).map(rest).collect())
}

pub fn ends(stretches: &Stretches) -> Offsets {
    stretches.iter().map(|(place, stretch)| (*place, stretch.end)).collect()
}

/// Offsets alone do not tell, since markers and aborted records have them too.
pub fn count(cluster: &Cluster, stretches: &Stretches) -> Result<u64, Fault> {
    let mut records = 0;
    cluster.scan(stretches, |_, _, _| {
        records += 1;
        Ok::<_, Fault>(())
    })?;
    Ok(records)
}

/// Moves records between the gate's topics, in transactions that also hold a group's offsets.
pub struct Mover {
    writer: Writer,
    group: String,
    batch: Batch,
}

impl Mover {
    /// Any other mover of this `name` is fenced, and its open transaction aborted.
    pub fn new(cluster: &Cluster, layout: &Layout, name: &str, group: String) -> Result<Self, Fault> {
        let writer = Writer::new(cluster, layout, &cluster.names.own(name), &group)?;
        Ok(Self { writer, group, batch: Batch::default() })
    }

    /// `record` takes the place of the one read at `offset` of `from`: both commit, or neither.
    pub fn carry(&mut self, (from, offset): (Place, i64), to: Place, record: &Record) -> Result<(), Fault> {
        self.batch.offsets.insert(from, offset + 1);
        self.copy(to, record)
    }

    /// Leaves the group where it is.
    pub fn copy(&mut self, to: Place, record: &Record) -> Result<(), Fault> {
        self.batch.write(to.topic, to.partition, record);
        if self.batch.weight() >= MAX_WEIGHT {
            self.writer.commit_for(&self.group, &self.batch)?;
            self.batch.clear();
        }
        Ok(())
    }

    /// Commits the rest, and leaves the group at `offsets`.
    pub fn finish(mut self, offsets: &Offsets) -> Result<(), Fault> {
        self.batch.offsets.extend(offsets);
        self.writer.commit_for(&self.group, &self.batch)
    }
}
