//! Carries out a batch's steps on a producer.

use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode;

use super::Cluster;
use super::causes::drop_in_background;
use super::connection::{TIMEOUT, TRANSACTION_TIMEOUT};
use super::native::{self, GroupMetadata, Producer};
use crate::gate::{Batch, Fault, Layout, Offsets, Step, Topic};

const BATCH_BYTES: (&str, &str) = ("batch.size", "524288");
const ABORT_WAIT: Duration = Duration::from_secs(1);

/// After any error it must be dropped.
pub struct Writer {
    /// Present until the drop.
    producer: Option<Producer>,
    cluster: Cluster,
    timeout: Duration,
    /// Set when a commit may have been sent twice. A late copy could end the next transaction.
    pub(super) is_suspect: bool,
}

impl Writer {
    /// With a `transactional_id`, it fences any other writer that has the same one.
    pub fn new(cluster: &Cluster, layout: &Layout, transactional_id: Option<&str>) -> Result<Self, Fault> {
        // The broker's limit is on a whole batch of records, and lz4 can add a little to it.
        let smallest_limit = layout.targets.iter().map(|target| target.max_bytes).min().unwrap_or(usize::MAX);
        let batch_bytes =
            (smallest_limit / 8 * 7).min(cluster.connection.number(BATCH_BYTES) as usize).to_string();
        // A flush ends the lingering, so it only keeps half-filled requests back.
        let defaults = [("compression.type", "lz4"), ("linger.ms", "100"), TRANSACTION_TIMEOUT];
        let fixed = [
            ("enable.idempotence", "true"),
            (BATCH_BYTES.0, batch_bytes.as_str()),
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
            .try_for_each(|&step| self.take(step, batch, &group).map(drop))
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
        let mut changelog_ends = Offsets::new();
        for &step in batch.steps() {
            match self.take(step, batch, group).and_then(|ends| after(step).map(|()| ends)) {
                Ok(ends) => changelog_ends.extend(ends),
                Err(fault) => {
                    // Readers and the next owner wait for an open transaction, and recovery may be far off.
                    self.producer
                        .iter()
                        .filter(|_| step != Step::Commit)
                        .for_each(|producer| producer.abort(ABORT_WAIT));
                    return Err(fault);
                }
            }
        }
        Ok(changelog_ends)
    }

    fn take(&mut self, step: Step, batch: &Batch, group: &GroupMetadata) -> Result<Offsets, Fault> {
        let timeout = self.timeout;
        match step {
            Step::SendOffsets => {
                let offsets = self.cluster.names.offset_list(&batch.offsets)?;
                self.call("send offsets", |producer| {
                    producer.begin().and_then(|()| producer.send_offsets(&offsets, group, timeout))
                })?;
            }
            Step::Write(topics) => {
                self.call("write", |producer| {
                    topics.iter().try_for_each(|&topic| producer.write(topic, batch.writes(topic)))
                })?;
            }
            Step::AwaitDelivery => {
                let ends = self.call("write", |producer| producer.flush(timeout))?;
                return Ok(ends.map(|(shard, end)| (Topic::Changelog.at(shard), end)).collect());
            }
            Step::Commit => {
                self.is_suspect |= self.call("end the transaction", |producer| end(producer, timeout))?
            }
        }
        Ok(Offsets::new())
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
