//! Carries out a batch's steps on a producer.

use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode;

use super::Cluster;
use super::causes::drop_in_background;
use super::connection::{TIMEOUT, TRANSACTION_TIMEOUT};
use super::native::{self, GroupMetadata, Producer};
use crate::event::Record;
use crate::gate::{Batch, Fault, Layout, Offsets, Step, Topic, Writes};

const BATCH_BYTES: (&str, &str) = ("batch.size", "4000000");
/// A little more than a record's lengths and deltas take.
const RECORD_FRAMING_BYTES: usize = 24;
const ABORT_WAIT: Duration = Duration::from_secs(1);

/// After any error it must be dropped.
pub struct Writer {
    /// Present until the drop.
    producer: Option<Producer>,
    cluster: Cluster,
    timeout: Duration,
    request_bytes: usize,
    changelog_ends: Offsets,
    /// Set when a commit may have been sent twice. A late copy could end the next transaction.
    pub(super) is_suspect: bool,
}

impl Writer {
    /// With a `transactional_id`, it fences any other writer that has the same one.
    pub fn new(cluster: &Cluster, layout: &Layout, transactional_id: Option<&str>) -> Result<Self, Fault> {
        // The broker's limit is on a whole batch of records, and lz4 can add a little to it.
        let smallest_limit = layout.targets.iter().map(|target| target.max_bytes).min().unwrap_or(usize::MAX);
        let request_bytes = (smallest_limit / 32 * 31).min(cluster.connection.number(BATCH_BYTES) as usize);
        let batch_bytes = request_bytes.to_string();
        // A flush ends the lingering, so it only keeps half-filled requests back.
        let defaults = [("compression.type", "lz4"), ("linger.ms", "500"), TRANSACTION_TIMEOUT];
        let fixed = [
            ("enable.idempotence", "true"),
            // Bootstrapping again would leave it waiting for a coordinator's discarded connection.
            // The writer that follows an error starts from the bootstrap brokers anyway.
            ("metadata.recovery.strategy", "none"),
            (BATCH_BYTES.0, batch_bytes.as_str()),
            ("batch.num.messages", "1000000"),
            ("message.max.bytes", "1000000000"),
            // The batch's own size is the bound.
            ("queue.buffering.max.messages", "0"),
            ("queue.buffering.max.kbytes", "2147483647"),
        ];
        let mut config = cluster.connection.config(&defaults, &fixed);
        if let Some(id) = transactional_id {
            config.set("transactional.id", id);
        }
        let mut writer = Self {
            producer: Some(Producer::new(&config, &cluster.names, &cluster.causes)?),
            cluster: cluster.clone(),
            timeout: Duration::from_millis(cluster.connection.number(TRANSACTION_TIMEOUT)),
            request_bytes,
            changelog_ends: Offsets::new(),
            is_suspect: false,
        };
        if transactional_id.is_some() {
            writer.call("start transactions", |producer| {
                for topic in
                    cluster.names.in_use().filter(|topic| !matches!(topic, Topic::Input | Topic::Meta))
                {
                    producer.prepare(topic)?;
                }
                producer.init_transactions(TIMEOUT * 2)
            })?;
        }
        Ok(writer)
    }

    /// Writes the batch's records to the gate's own topics, outside any transaction.
    pub fn send(&mut self, batch: &Batch) -> Result<(), Fault> {
        let group = self.outsider("")?;
        [Step::WRITE_OWN_TOPICS, Step::AwaitDelivery]
            .iter()
            .try_for_each(|&step| self.take(step, batch, &group))
    }

    /// Commits the batch with its offsets for `group`, as no member of it.
    pub fn commit_for(&mut self, group: &str, batch: &Batch) -> Result<(), Fault> {
        self.commit(batch, &self.outsider(group)?, |_| Ok(())).map(drop)
    }

    /// Returns the end of what it wrote to each changelog partition. `after` runs after each step.
    pub(super) fn commit(
        &mut self,
        batch: &Batch,
        group: &GroupMetadata,
        mut after: impl FnMut(Step) -> Result<(), Fault>,
    ) -> Result<Offsets, Fault> {
        for &step in batch.steps() {
            if let Err(fault) = self.take(step, batch, group).and_then(|()| after(step)) {
                // Readers and the next owner wait for an open transaction, and recovery may be far off.
                self.producer
                    .iter()
                    .filter(|_| step != Step::Commit)
                    .for_each(|producer| producer.abort(ABORT_WAIT));
                return Err(fault);
            }
        }
        Ok(std::mem::take(&mut self.changelog_ends))
    }

    fn take(&mut self, step: Step, batch: &Batch, group: &GroupMetadata) -> Result<(), Fault> {
        let timeout = self.timeout;
        match step {
            Step::SendOffsets => {
                let offsets = self.cluster.names.offset_list(&batch.offsets)?;
                self.call("send offsets", |producer| {
                    producer.begin().and_then(|()| producer.send_offsets(&offsets, group, timeout))
                })
            }
            Step::Write(topics) => {
                topics.iter().try_for_each(|&topic| self.write(topic, batch.writes(topic)))
            }
            Step::AwaitDelivery => self.flush(),
            Step::Commit => self
                .call("end the transaction", |producer| end(producer, timeout))
                .map(|repeated| self.is_suspect |= repeated),
        }
    }

    /// librdkafka has one request under way for a partition, and spins while a second one waits
    /// behind it. So records go in rounds that give no partition more than one request's worth.
    fn write(&mut self, topic: Topic, writes: &Writes) -> Result<(), Fault> {
        let (mut records, room) = (writes.iter().peekable(), self.request_bytes);
        while records.peek().is_some() {
            let mut queued = Vec::new();
            let mut fits = |(partition, record): &(u32, Record)| {
                queued.resize(queued.len().max(*partition as usize + 1), 0);
                let queued = &mut queued[*partition as usize];
                let is_first = *queued == 0;
                *queued += record.size() + RECORD_FRAMING_BYTES;
                is_first || *queued <= room
            };
            self.call("write", |producer| {
                producer.write(topic, std::iter::from_fn(|| records.next_if(&mut fits)))
            })?;
            if records.peek().is_some() {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Fault> {
        let timeout = self.timeout;
        let ends = self.call("write", |producer| producer.flush(timeout))?;
        self.changelog_ends.extend(ends.map(|(shard, end)| (Topic::Changelog.at(shard), end)));
        Ok(())
    }

    fn outsider(&self, group: &str) -> Result<GroupMetadata, Fault> {
        GroupMetadata::of_outsider(group).map_err(|error| self.cluster.fault("name the group", error))
    }

    fn call<T>(
        &mut self,
        doing: &str,
        call: impl FnOnce(&mut Producer) -> Result<T, native::Error>,
    ) -> Result<T, Fault> {
        use RDKafkaErrorCode::*;
        let producer = self.producer.as_mut().ok_or_else(|| self.cluster.fault(doing, "closed"))?;
        call(producer).map_err(|error| match error.code {
            IllegalGeneration | UnknownMemberId | RebalanceInProgress => Fault::Rebalanced,
            MessageSizeTooLarge | MessageBatchTooLarge => Fault::TooLarge(format!("cannot {doing}: {error}")),
            _ => self.cluster.fault(doing, error),
        })
    }
}

/// Commits. Returns whether the request may have been sent more than once.
fn end(producer: &Producer, timeout: Duration) -> Result<bool, native::Error> {
    let (started, closed_sockets) = (Instant::now(), producer.closed_sockets());
    let mut repeated = false;
    loop {
        match producer.commit(timeout) {
            Err(error) if error.retriable && started.elapsed() < timeout * 2 => repeated = true,
            outcome => return outcome.map(|()| repeated || producer.closed_sockets() != closed_sockets),
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        drop_in_background(self.producer.take());
    }
}
