//! Carries out a batch's steps on a producer.

use std::time::Duration;

use super::Cluster;
use super::wire::{Membership, Outcome, Producer, cannot};
use crate::event::Record;
use crate::gate::{Batch, Fault, Isolation, Layout, Offsets, Place, Step, Topic};

const ABORT_WAIT: Duration = Duration::from_secs(1);

/// After any error it must be dropped.
pub struct Writer {
    producer: Producer,
}

impl Writer {
    /// Writes the batch's records outside any transaction.
    pub fn send(cluster: &Cluster, layout: &Layout, batch: &Batch) -> Result<(), Fault> {
        let failed = cannot("start writing");
        let mut producer =
            Producer::new(&cluster.connection, &cluster.names, layout, None).map_err(&failed)?;
        producer.start_epoch().map_err(failed)?;
        Self { producer }.write(batch, &Topic::ALL).map(drop)
    }

    /// Fences any other writer with this `id`, and finishes the last transaction that had it, which
    /// held offsets of `group`.
    pub fn new(cluster: &Cluster, layout: &Layout, id: &str, group: &str) -> Result<Self, Fault> {
        let failed = cannot("start transactions");
        let mut producer =
            Producer::new(&cluster.connection, &cluster.names, layout, Some(id)).map_err(&failed)?;
        producer.take_over(group, with_open_transactions(cluster, layout)?).map_err(failed)?;
        Ok(Self { producer })
    }

    /// Commits the batch with its offsets for `group`, as no member of it.
    pub fn commit_for(&mut self, group: &str, batch: &Batch) -> Result<(), Fault> {
        self.commit(batch, &Membership::of_outsider(group), |_| Ok(())).map(drop)
    }

    /// Returns the end of what it wrote to each changelog partition. `after` runs after each step.
    pub(super) fn commit(
        &mut self,
        batch: &Batch,
        membership: &Membership,
        mut after: impl FnMut(Step) -> Result<(), Fault>,
    ) -> Result<Offsets, Fault> {
        let mut ends = Offsets::new();
        for &step in batch.steps() {
            let taken = match step {
                Step::SendOffsets => (self.producer.begin(&membership.group, batch.places()))
                    .and_then(|()| self.producer.send_offsets(&batch.offsets, membership))
                    .map_err(cannot("send offsets")),
                Step::Write(topics) => self.write(batch, topics).map(|written| ends.extend(written)),
                Step::Commit => self.producer.end(Outcome::Commit).map_err(cannot("end the transaction")),
            };
            if let Err(fault) = taken.and_then(|()| after(step)) {
                // Readers and the next owner wait for an open transaction, and recovery may be far off.
                if step != Step::Commit {
                    self.producer.give_up(ABORT_WAIT);
                }
                return Err(fault);
            }
        }
        ends.retain(|place, _| place.topic == Topic::Changelog);
        Ok(ends)
    }

    fn write(&mut self, batch: &Batch, topics: &[Topic]) -> Result<Offsets, Fault> {
        let now_ms = chrono::Utc::now().timestamp_millis();
        let records: Vec<(_, Vec<_>)> = (batch.places().filter(|place| topics.contains(&place.topic)))
            .map(|place| {
                let stamp = |record: Record<'_>| match place.topic {
                    Topic::Output => record.timestamp_ms,
                    _ => now_ms,
                };
                (place, batch.records(place).map(|it| Record { timestamp_ms: stamp(it), ..it }).collect())
            })
            .collect();
        let unsent = records.iter().map(|(place, records)| (*place, records.as_slice())).collect();
        self.producer.write(unsent).map_err(cannot("write"))
    }
}

/// Where a marker may be missing. One more does another writer's transaction no harm.
fn with_open_transactions(cluster: &Cluster, layout: &Layout) -> Result<Vec<Place>, Fault> {
    let topics = cluster.names.in_use().filter(|topic| !matches!(topic, Topic::Input | Topic::Meta));
    let mut places: Vec<_> =
        topics.flat_map(|topic| topic.partitions(layout.target(topic).partitions)).collect();
    let ends = cluster.ends(&places, Isolation::Uncommitted)?;
    let stable = cluster.ends(&places, Isolation::Committed)?;
    places.retain(|place| stable.get(place) < ends.get(place));
    Ok(places)
}
