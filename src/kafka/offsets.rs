//! Where partitions start and end, and a group's offsets and members.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use std::time::Duration;

use backon::BlockingRetryable;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};
use tracing::warn;

use super::{Cluster, cannot, metadata_backoff};

use crate::engine::{Fault, Isolation, Offsets, Partition};
use crate::wire::{Position, TIMEOUT, find_epochs, rewind_truncated};

pub(crate) type Positions = BTreeMap<Partition, Position>;

/// Short, since a recovery that starts over waits for the try under way.
const STABLE_WAIT: Duration = Duration::from_millis(1000);

const LEADERLESS: [RDKafkaErrorCode; 5] = {
    use RDKafkaErrorCode::*;
    [NotLeaderForPartition, LeaderNotAvailable, OffsetNotAvailable, UnknownTopicOrPartition, UnknownPartition]
};

impl Cluster {
    /// Each partition's first offset and its end.
    pub fn bounds(&self, partitions: &[Partition], isolation: Isolation) -> Result<Vec<Range<i64>>, Fault> {
        let starts = self.offsets_at(partitions, Offset::Beginning, isolation)?;
        let ends = self.ends(partitions, isolation)?;
        let bounds = |partition| Some(*starts.get(partition)?..*ends.get(partition)?);
        let unknown = |partition| Fault::Kafka(format!("cannot list the offsets of {partition}"));
        partitions.iter().map(|partition| bounds(partition).ok_or_else(|| unknown(partition))).collect()
    }

    pub fn ends(&self, partitions: &[Partition], isolation: Isolation) -> Result<Offsets, Fault> {
        let ends = self.offsets_at(partitions, Offset::End, isolation)?;
        match partitions.iter().find(|partition| !ends.contains_key(partition)) {
            Some(partition) => Err(Fault::Kafka(format!("cannot find the end of {partition}"))),
            None => Ok(ends),
        }
    }

    /// The first offset at or after a time, for the partitions that have one.
    pub fn offsets_at_time(&self, partitions: &[Partition], time_ms: i64) -> Result<Offsets, Fault> {
        self.offsets_at(partitions, Offset::Offset(time_ms.max(0)), Isolation::Committed)
    }

    fn offsets_at(
        &self,
        partitions: &[Partition],
        time: Offset,
        isolation: Isolation,
    ) -> Result<Offsets, Fault> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        let list = self.names.list(partitions.iter().map(|&partition| (partition, time)))?;
        let consumer = self.consumer(None, isolation)?;
        let mut is_retry = false;
        let attempt = || {
            // librdkafka would keep its cached metadata of a missing partition or leader for minutes.
            if std::mem::replace(&mut is_retry, true) {
                for topic in BTreeSet::from_iter(partitions.iter().map(|partition| partition.topic)) {
                    let name = self.names.topic(topic);
                    consumer.fetch_metadata(Some(name), TIMEOUT).map_err(|error| (error, None))?;
                }
            }
            let found = consumer.offsets_for_times(list.clone(), TIMEOUT).map_err(|error| (error, None))?;
            match entry_errors(&found).into_iter().next() {
                Some(error) => Err((error, Some(found))),
                None => Ok(found),
            }
        };
        // A new partition or a new leader takes a moment to answer.
        match attempt.retry(metadata_backoff()).when(|(error, _)| has_code(error, &LEADERLESS)).call() {
            // The list's error names its partition.
            Ok(found) | Err((_, Some(found))) => self.names.offsets(&found),
            Err((error, None)) => Err(self.fault("list offsets", error)),
        }
    }

    /// The group's last committed offsets, whatever transactions are open.
    pub fn committed(&self, group: &str, partitions: &[Partition]) -> Result<Offsets, Fault> {
        let positions = self.fetch_offsets(group, partitions, Isolation::Uncommitted)?;
        let timed_out = || self.fault(&format!("read the offsets of the group {group}"), "timed out");
        positions.as_ref().map(offsets_of).ok_or_else(timed_out)
    }

    /// `None` while an open transaction holds one of them.
    pub fn stable_offsets(&self, group: &str, partitions: &[Partition]) -> Result<Option<Offsets>, Fault> {
        Ok(self.fetch_offsets(group, partitions, Isolation::Committed)?.as_ref().map(offsets_of))
    }

    /// Where the gate resumes: at its committed offsets, or earlier where a log was truncated, since new
    /// records may have taken the lost records' offsets. `None` while an open transaction holds an offset.
    pub(crate) fn resume_positions(
        &self,
        partitions: &[Partition],
        isolation: Isolation,
    ) -> Result<Option<Positions>, Fault> {
        let Some(committed) = self.fetch_offsets(&self.names.group(), partitions, isolation)? else {
            return Ok(None);
        };
        let positions = rewind_truncated(&self.connection, &self.names, committed.clone())
            .and_then(|positions| find_epochs(&self.connection, &self.names, positions))
            .map_err(cannot("check the committed offsets against the logs"))?;
        for ((partition, now), before) in positions.iter().zip(committed.values()) {
            if now.offset < before.offset {
                let lost = now.offset..before.offset;
                warn!(
                    "Kafka has lost offsets {lost:?} of {partition}, which were read. Reading on from {}",
                    now.offset
                );
            }
        }
        Ok(Some(positions))
    }

    /// The same, whatever transactions are open.
    pub fn resume_offsets(&self, partitions: &[Partition]) -> Result<Offsets, Fault> {
        let positions = self.resume_positions(partitions, Isolation::Uncommitted)?;
        positions.as_ref().map(offsets_of).ok_or_else(|| self.fault("read the gate's offsets", "timed out"))
    }

    fn fetch_offsets(
        &self,
        group: &str,
        partitions: &[Partition],
        isolation: Isolation,
    ) -> Result<Option<Positions>, Fault> {
        use RDKafkaErrorCode::{OperationTimedOut, UnstableOffsetCommit};
        if partitions.is_empty() {
            return Ok(Some(Positions::new()));
        }
        let wait = match isolation {
            Isolation::Committed => STABLE_WAIT.max(self.connection.session_timeout() / 4),
            Isolation::Uncommitted => TIMEOUT,
        };
        let list = self.names.list(partitions.iter().map(|&partition| (partition, Offset::Invalid)))?;
        let is_unstable = |error: &KafkaError| has_code(error, &[OperationTimedOut, UnstableOffsetCommit]);
        match self.consumer(Some(group), isolation)?.committed_offsets(list, wait) {
            Ok(list) if entry_errors(&list).iter().any(is_unstable) => Ok(None),
            Ok(list) => self.positions(&list).map(Some),
            Err(error) if is_unstable(&error) => Ok(None),
            Err(error) => Err(self.failed(&format!("read the offsets of the group {group}"), error)),
        }
    }

    fn positions(&self, list: &TopicPartitionList) -> Result<Positions, Fault> {
        let entries = list.elements();
        let metadata = BTreeMap::from_iter(
            entries.iter().map(|it| ((it.topic(), it.partition() as u32), it.metadata())),
        );
        let position = |(partition, offset): (Partition, i64)| {
            let metadata = metadata.get(&(self.names.topic(partition.topic), partition.number));
            (partition, Position::committed(offset, metadata.unwrap_or(&"")))
        };
        Ok(self.names.offsets(list)?.into_iter().map(position).collect())
    }

    /// Fails with [`Fault::Rebalanced`] while the group has members.
    pub fn commit(&self, group: &str, offsets: &Offsets) -> Result<(), Fault> {
        let consumer = self.consumer(Some(group), Isolation::Uncommitted)?;
        let committed = consumer.commit(&self.names.offset_list(offsets)?, CommitMode::Sync);
        committed.map_err(|error| self.failed(&format!("set the offsets of the group {group}"), error))
    }

    /// The client id of each member. It asks every broker, since librdkafka's request to the group's
    /// coordinator alone can abort the process.
    pub fn members(&self, group: &str) -> Result<Vec<String>, Fault> {
        let listed = self.admin()?.fetch_group_list(Some(group), TIMEOUT);
        let listed = listed.map_err(|error| self.failed(&format!("describe the group {group}"), error))?;
        let members = listed.groups().iter().flat_map(|group| group.members());
        Ok(members.map(|member| member.client_id().to_owned()).collect())
    }
}

fn entry_errors(list: &TopicPartitionList) -> Vec<KafkaError> {
    list.elements().iter().filter_map(|entry| entry.error().err()).collect()
}

fn has_code(error: &KafkaError, codes: &[RDKafkaErrorCode]) -> bool {
    error.rdkafka_error_code().is_some_and(|code| codes.contains(&code))
}

pub fn offsets_of(positions: &Positions) -> Offsets {
    positions.iter().map(|(&partition, position)| (partition, position.offset)).collect()
}
