//! Carries out a batch's steps on a producer.

use std::time::Duration;

use super::faults::dead_letter_code;
use super::offsets::Positions;
use super::{Cluster, adapter, cannot};
use crate::engine::{Batch, Committed, Fault, Layout, Offsets, Partition, RefusedRecord, Step, Topic};
use crate::event::{Invalid, Record};
use crate::wire::{
    BrokerTime, Membership, Position, ProduceResult, Producer, ProducerRecord, TransactionResult,
};

/// For requests that only save other processes some time, and so may fail.
const BEST_EFFORT_TIMEOUT: Duration = Duration::from_secs(1);
const NO_TIMESTAMP: i64 = -1;

/// After any error it must be dropped.
pub struct Writer {
    producer: Producer<Partition>,
    cluster: Cluster,
    /// The group whose offsets its transactions hold.
    group: String,
}

impl Writer {
    /// Writes the batch's records outside any transaction.
    pub fn send(cluster: &Cluster, layout: &Layout, batch: &Batch) -> Result<(), Fault> {
        let mut writer = Self::unstarted(cluster, layout, None, "")?;
        writer.producer.start_epoch().map_err(cannot("start writing"))?;
        writer.write(batch, &Topic::WRITTEN).map(drop)
    }

    /// For a command. It fences any other writer with this `id`, and finishes the last transaction
    /// that had it, which held offsets of `group`.
    pub fn new(cluster: &Cluster, layout: &Layout, id: &str, group: &str) -> Result<Self, Fault> {
        let partitions = partitions_of(layout, [Topic::Reroute, Topic::DeadLetter, Topic::Meta]);
        Self::unstarted(cluster, layout, Some(id), group)?.take_over(partitions)
    }

    /// The same, for an instance of the gate.
    pub(crate) fn for_gate(cluster: &Cluster, layout: &Layout, id: &str) -> Result<Self, Fault> {
        Self::unstarted(cluster, layout, Some(id), &cluster.names.group())?
            .take_over(gate_partitions(cluster, layout))
    }

    /// Finishes the last transaction of another process, and says whether it did.
    /// It gives up as soon as `is_gone` says that the process is back.
    pub(crate) fn finish_for(
        cluster: &Cluster,
        layout: &Layout,
        id: &str,
        group: &str,
        is_gone: impl FnMut() -> bool,
    ) -> Result<bool, Fault> {
        let mut writer = Self::unstarted(cluster, layout, Some(id), group)?;
        let partitions = [gate_partitions(cluster, layout), partitions_of(layout, [Topic::Meta])].concat();
        let finished = writer.producer.finish_last(group, partitions, is_gone);
        let finished = finished.map_err(cannot(&format!("finish the transaction of {id}")))?;
        if finished {
            writer.close();
        }
        Ok(finished)
    }

    fn unstarted(cluster: &Cluster, layout: &Layout, id: Option<&str>, group: &str) -> Result<Self, Fault> {
        let topics =
            adapter::topics(
                &cluster.names,
                |topic| if topic.is_input() { 0 } else { layout.of(topic).max_bytes },
            );
        let producer = Producer::new(&cluster.connection, topics, id).map_err(cannot("start writing"))?;
        Ok(Self { producer, cluster: cluster.clone(), group: group.into() })
    }

    fn take_over(mut self, partitions: Vec<Partition>) -> Result<Self, Fault> {
        self.producer.take_over(&self.group, partitions).map_err(cannot("start transactions"))?;
        Ok(self)
    }

    /// Learns the brokers' time from the timestamps that they give to a record in each of `partitions`.
    /// The records are aborted, so no `read_committed` reader sees them.
    pub fn broker_time_ms(&mut self, partitions: &[Partition]) -> Result<i64, Fault> {
        let mut batch = Batch::default();
        let record = Record { key: Some(b"dedup-gate.clock"), value: Some(b""), ..Record::default() };
        partitions.iter().for_each(|partition| batch.write(partition.topic, partition.number, &record));
        let failed = cannot("ask for the brokers' time");
        self.producer.begin(&self.group, batch.partitions()).map_err(&failed)?;
        self.write(&batch, &Topic::WRITTEN).inspect_err(|_| self.producer.try_abort(BEST_EFFORT_TIMEOUT))?;
        self.producer.end(TransactionResult::Abort).map_err(failed)?;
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
        self.producer.mark_settled(BEST_EFFORT_TIMEOUT);
    }

    /// Commits the batch with its offsets for `group`, without being a member of that group.
    pub fn commit_for(&mut self, group: &str, batch: &Batch) -> Result<(), Fault> {
        if self.producer.throttle() > BEST_EFFORT_TIMEOUT {
            // A gate fences a command that seems dead, unless the command's id is marked as settled.
            self.producer.mark_settled(BEST_EFFORT_TIMEOUT);
            std::thread::sleep(self.producer.throttle());
            self.producer.start_epoch().map_err(cannot("start transactions"))?;
        }
        let positions =
            batch.offsets.iter().map(|(&partition, &offset)| (partition, Position::without_epoch(offset)));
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
                Step::Commit => {
                    self.producer.end(TransactionResult::Commit).map_err(cannot("end the transaction"))
                }
            };
            if let Err(fault) = taken.and_then(|()| after(step)) {
                // Readers and the next owner wait for an open transaction, and recovery may be far off.
                if step != Step::Commit {
                    self.producer.try_abort(BEST_EFFORT_TIMEOUT);
                }
                return Err(fault);
            }
        }
        ends.retain(|partition, _| partition.topic == Topic::Changelog);
        Ok(Committed { changelog_ends: ends, throttle: self.producer.throttle() })
    }

    fn write(&mut self, batch: &Batch, topics: &[Topic]) -> Result<Offsets, Fault> {
        // A broker refuses a timestamp that is far from its own time.
        let now_ms = self.broker_time().map_or(NO_TIMESTAMP, BrokerTime::now_ms);
        let records_of = |partition: Partition| {
            let records = batch.records(partition).map(|record| ProducerRecord {
                key: record.key,
                value: record.value,
                headers: record.headers.map(|header| (header.name, header.value)),
                timestamp_ms: if partition.topic == Topic::Output { record.timestamp_ms } else { now_ms },
                size: record.size(),
            });
            (partition, Vec::from_iter(records))
        };
        let records =
            Vec::from_iter(batch.partitions().filter(|it| topics.contains(&it.topic)).map(records_of));
        let refused = match self.producer.write(&records).map_err(cannot("write"))? {
            ProduceResult::Written(ends) => return Ok(ends),
            ProduceResult::Refused(refused) => refused,
        };
        let refusals = refused.into_iter().map(|(partition, index, error)| {
            let topic = self.cluster.names.topic(partition.topic);
            let message = format!("The broker refuses the record in {topic}: {error}");
            RefusedRecord { partition, index, why: Invalid::new(dead_letter_code(&error), message) }
        });
        Err(Fault::RecordsRefused(refusals.collect()))
    }
}

/// All that a gate may have written to. End offsets cannot tell, since they leave out unreplicated records.
fn gate_partitions(cluster: &Cluster, layout: &Layout) -> Vec<Partition> {
    partitions_of(
        layout,
        cluster.names.in_use().filter(|topic| !matches!(topic, Topic::Input(_) | Topic::Meta)),
    )
}

fn partitions_of(layout: &Layout, topics: impl IntoIterator<Item = Topic>) -> Vec<Partition> {
    topics.into_iter().flat_map(|topic| topic.partitions(layout.of(topic).partitions)).collect()
}
