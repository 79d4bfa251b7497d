//! Carries out a batch's steps on a producer.

use std::time::Duration;

use super::Cluster;
use super::offsets::Positions;
use crate::engine::{Batch, Committed, Fault, Layout, Offsets, Partition, RefusedRecord, Step, Topic};
use crate::event::{Invalid, Record};
use crate::wire::{BrokerTime, Membership, Outcome, Position, Producer, Written, cannot};

/// For a last request, which only saves others some time.
const COURTESY_WAIT: Duration = Duration::from_secs(1);
const NO_TIMESTAMP: i64 = -1;

/// After any error it must be dropped.
pub struct Writer {
    producer: Producer,
    cluster: Cluster,
    /// The one whose offsets its transactions hold.
    group: String,
}

impl Writer {
    /// Writes the batch's records outside any transaction.
    pub fn send(cluster: &Cluster, layout: &Layout, batch: &Batch) -> Result<(), Fault> {
        let mut writer = Self::unstarted(cluster, layout, None, "")?;
        writer.producer.start_epoch().map_err(cannot("start writing"))?;
        writer.write(batch, &Topic::ALL).map(drop)
    }

    /// For a command. It fences any other writer with this `id`, and finishes the last transaction
    /// that had it, which held offsets of `group`.
    pub fn new(cluster: &Cluster, layout: &Layout, id: &str, group: &str) -> Result<Self, Fault> {
        let places = places(layout, [Topic::Reroute, Topic::DeadLetter, Topic::Meta]);
        Self::unstarted(cluster, layout, Some(id), group)?.take_over(places)
    }

    /// The same, for an instance of the gate.
    pub(crate) fn for_gate(cluster: &Cluster, layout: &Layout, id: &str) -> Result<Self, Fault> {
        Self::unstarted(cluster, layout, Some(id), &cluster.names.group())?
            .take_over(gate_places(cluster, layout))
    }

    /// Finishes the last transaction of another process, for as long as that `is_gone`. Says whether it did.
    pub(crate) fn finish_for(
        cluster: &Cluster,
        layout: &Layout,
        id: &str,
        group: &str,
        is_gone: impl FnMut() -> bool,
    ) -> Result<bool, Fault> {
        let mut writer = Self::unstarted(cluster, layout, Some(id), group)?;
        let places = [gate_places(cluster, layout), places(layout, [Topic::Meta])].concat();
        let finished = writer.producer.finish_last(group, places, is_gone);
        let finished = finished.map_err(cannot(&format!("finish the transaction of {id}")))?;
        if finished {
            writer.close();
        }
        Ok(finished)
    }

    fn unstarted(cluster: &Cluster, layout: &Layout, id: Option<&str>, group: &str) -> Result<Self, Fault> {
        let producer = Producer::new(&cluster.connection, &cluster.names, layout, id);
        Ok(Self {
            producer: producer.map_err(cannot("start writing"))?,
            cluster: cluster.clone(),
            group: group.into(),
        })
    }

    fn take_over(mut self, places: Vec<Partition>) -> Result<Self, Fault> {
        self.producer.take_over(&self.group, places).map_err(cannot("start transactions"))?;
        Ok(self)
    }

    /// Learns the brokers' time from the timestamps that they give to a record in each of `places`.
    /// The records are aborted, so no `read_committed` reader sees them.
    pub fn broker_time_ms(&mut self, places: &[Partition]) -> Result<i64, Fault> {
        let mut batch = Batch::default();
        let record = Record { key: Some(b"dedup-gate.clock"), value: Some(b""), ..Record::default() };
        places.iter().for_each(|place| batch.write(place.topic, place.number, &record));
        let failed = cannot("ask for the brokers' time");
        self.producer.begin(&self.group, batch.partitions()).map_err(&failed)?;
        self.write(&batch, &Topic::ALL).inspect_err(|_| self.producer.give_up(COURTESY_WAIT))?;
        self.producer.end(Outcome::Abort).map_err(failed)?;
        self.broker_time().map(BrokerTime::now_ms).ok_or_else(|| {
            let prefix = self.cluster.names.own("");
            Fault::Fatal(format!(
                "the brokers do not tell their time, by which ids expire. \
                 Give the topics that start with {prefix} message.timestamp.type=LogAppendTime"
            ))
        })
    }

    pub(crate) fn broker_time(&self) -> Option<BrokerTime> {
        self.producer.broker_time()
    }

    /// Spares the next writer with this id a repair. Call it only when the last commit has succeeded.
    pub fn close(mut self) {
        self.producer.mark_settled(COURTESY_WAIT);
    }

    /// Commits the batch with its offsets for `group`, as no member of it.
    pub fn commit_for(&mut self, group: &str, batch: &Batch) -> Result<(), Fault> {
        if self.producer.throttle() > COURTESY_WAIT {
            // A gate takes a command that stands still for dead, unless it has nothing to finish.
            self.producer.mark_settled(COURTESY_WAIT);
            std::thread::sleep(self.producer.throttle());
            self.producer.start_epoch().map_err(cannot("start transactions"))?;
        }
        let positions =
            batch.offsets.iter().map(|(&place, &offset)| (place, Position::without_epoch(offset)));
        self.commit(batch, &positions.collect(), &Membership::of_outsider(group), |_| Ok(())).map(drop)
    }

    /// `positions` are the batch's offsets with their epochs. `after` runs after each step.
    pub(crate) fn commit(
        &mut self,
        batch: &Batch,
        positions: &Positions,
        membership: &Membership,
        mut after: impl FnMut(Step) -> Result<(), Fault>,
    ) -> Result<Committed, Fault> {
        let mut ends = Offsets::new();
        for &step in batch.steps() {
            let taken = match step {
                Step::SendOffsets => (self.producer.begin(&membership.group, batch.partitions()))
                    .and_then(|()| self.producer.send_offsets(positions, membership))
                    .map_err(cannot("send offsets")),
                Step::Write(topics) => self.write(batch, topics).map(|written| ends.extend(written)),
                Step::Commit => self.producer.end(Outcome::Commit).map_err(cannot("end the transaction")),
            };
            if let Err(fault) = taken.and_then(|()| after(step)) {
                // Readers and the next owner wait for an open transaction, and recovery may be far off.
                if step != Step::Commit {
                    self.producer.give_up(COURTESY_WAIT);
                }
                return Err(fault);
            }
        }
        ends.retain(|place, _| place.topic == Topic::Changelog);
        Ok(Committed { changelog_ends: ends, throttle: self.producer.throttle() })
    }

    fn write(&mut self, batch: &Batch, topics: &[Topic]) -> Result<Offsets, Fault> {
        // A broker refuses a timestamp that is far from its own time.
        let now_ms = self.broker_time().map_or(NO_TIMESTAMP, BrokerTime::now_ms);
        let records: Vec<(_, Vec<_>)> = (batch.partitions().filter(|place| topics.contains(&place.topic)))
            .map(|place| {
                let stamp = |record: Record<'_>| match place.topic {
                    Topic::Output => record.timestamp_ms,
                    _ => now_ms,
                };
                (place, batch.records(place).map(|it| Record { timestamp_ms: stamp(it), ..it }).collect())
            })
            .collect();
        let refused = match self.producer.write(&records).map_err(cannot("write"))? {
            Written::All(ends) => return Ok(ends),
            Written::Except(refused) => refused,
        };
        let refusals = refused.into_iter().map(|(place, index, error)| {
            let message = format!(
                "The broker refuses the record in {}: {error}",
                self.cluster.names.topic(place.topic)
            );
            RefusedRecord { partition: place, index, why: Invalid::new(error.dead_letter_code(), message) }
        });
        Err(Fault::RecordsRefused(refusals.collect()))
    }
}

/// All that a gate may have written. Offsets cannot narrow it down, since they leave out unreplicated records.
fn gate_places(cluster: &Cluster, layout: &Layout) -> Vec<Partition> {
    places(layout, cluster.names.in_use().filter(|topic| !matches!(topic, Topic::Input | Topic::Meta)))
}

fn places(layout: &Layout, topics: impl IntoIterator<Item = Topic>) -> Vec<Partition> {
    topics.into_iter().flat_map(|topic| topic.partitions(layout.of(topic).partitions)).collect()
}
