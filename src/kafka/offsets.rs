//! Where partitions start and end, and a group's offsets and members.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::thread;
use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};
use tracing::warn;

use super::Cluster;
use super::cluster::metadata_backoff;
use super::connection::TIMEOUT;
use crate::engine::{Fault, Isolation, Offsets, Partition};
use crate::wire::{Position, cannot, find_epochs, rewind_truncated};

pub(crate) type Positions = BTreeMap<Partition, Position>;

/// Short, since a recovery that starts over waits for the try under way.
const STABLE_WAIT: Duration = Duration::from_millis(1000);

const LEADERLESS: [RDKafkaErrorCode; 5] = {
    use RDKafkaErrorCode::*;
    [NotLeaderForPartition, LeaderNotAvailable, OffsetNotAvailable, UnknownTopicOrPartition, UnknownPartition]
};

impl Cluster {
    /// Each place's first offset and its end.
    pub fn bounds(&self, places: &[Partition], isolation: Isolation) -> Result<Vec<Range<i64>>, Fault> {
        let starts = self.offsets_at(places, Offset::Beginning, isolation)?;
        let ends = self.ends(places, isolation)?;
        let bounds = |place| Some(*starts.get(place)?..*ends.get(place)?);
        let unknown = |place| Fault::Kafka(format!("cannot list the offsets of {place}"));
        places.iter().map(|place| bounds(place).ok_or_else(|| unknown(place))).collect()
    }

    pub fn ends(&self, places: &[Partition], isolation: Isolation) -> Result<Offsets, Fault> {
        let ends = self.offsets_at(places, Offset::End, isolation)?;
        match places.iter().find(|place| !ends.contains_key(place)) {
            Some(place) => Err(Fault::Kafka(format!("cannot find the end of {place}"))),
            None => Ok(ends),
        }
    }

    /// The first offset at or after a time, for the places that have one.
    pub fn offsets_at_time(&self, places: &[Partition], time_ms: i64) -> Result<Offsets, Fault> {
        self.offsets_at(places, Offset::Offset(time_ms.max(0)), Isolation::Committed)
    }

    fn offsets_at(&self, places: &[Partition], time: Offset, isolation: Isolation) -> Result<Offsets, Fault> {
        if places.is_empty() {
            return Ok(Offsets::new());
        }
        let list = self.names.list(places.iter().map(|&place| (place, time)))?;
        let asker = self.consumer(None, isolation)?;
        let mut pauses = metadata_backoff();
        loop {
            let answer = asker.offsets_for_times(list.clone(), TIMEOUT);
            let error = match &answer {
                Ok(list) => list.elements().iter().find_map(|entry| entry.error().err()),
                Err(error) => Some(error.clone()),
            };
            // A new partition or a new leader takes a moment to answer.
            let code = error.as_ref().and_then(KafkaError::rdkafka_error_code);
            match pauses.next() {
                Some(pause) if code.is_some_and(|code| LEADERLESS.contains(&code)) => thread::sleep(pause),
                _ => return self.names.offsets(&answer.map_err(|error| self.fault("list offsets", error))?),
            }
            // librdkafka would go by its last word on a missing partition or leader for minutes.
            for topic in BTreeSet::from_iter(places.iter().map(|place| place.topic)) {
                let refreshed = asker.fetch_metadata(Some(self.names.topic(topic)), TIMEOUT);
                refreshed.map_err(|error| self.fault("list offsets", error))?;
            }
        }
    }

    /// The group's last committed offsets, whatever transactions are open.
    pub fn committed(&self, group: &str, places: &[Partition]) -> Result<Offsets, Fault> {
        let positions = self.fetch_offsets(group, places, Isolation::Uncommitted)?;
        let timed_out = || self.fault(&format!("read the offsets of the group {group}"), "timed out");
        positions.as_ref().map(offsets_of).ok_or_else(timed_out)
    }

    /// `None` while an open transaction holds one of them.
    pub fn stable_offsets(&self, group: &str, places: &[Partition]) -> Result<Option<Offsets>, Fault> {
        Ok(self.fetch_offsets(group, places, Isolation::Committed)?.as_ref().map(offsets_of))
    }

    /// Where the gate goes on: at its committed offsets, or earlier where a log has lost records that it
    /// had read. New records may have taken their offsets. `None` when there is no answer yet.
    pub(crate) fn resume_positions(
        &self,
        places: &[Partition],
        isolation: Isolation,
    ) -> Result<Option<Positions>, Fault> {
        let Some(committed) = self.fetch_offsets(&self.names.group(), places, isolation)? else {
            return Ok(None);
        };
        let positions = rewind_truncated(&self.connection, &self.names, committed.clone())
            .and_then(|positions| find_epochs(&self.connection, &self.names, positions))
            .map_err(cannot("check the committed offsets against the logs"))?;
        for ((place, now), before) in positions.iter().zip(committed.values()) {
            if now.offset < before.offset {
                let (kept, read) = (now.offset, before.offset);
                warn!(
                    "Kafka has lost offsets {kept}..{read} of {place}, which were read. Reading on from {kept}"
                );
            }
        }
        Ok(Some(positions))
    }

    /// The same, whatever transactions are open.
    pub fn resume_offsets(&self, places: &[Partition]) -> Result<Offsets, Fault> {
        let positions = self.resume_positions(places, Isolation::Uncommitted)?;
        positions.as_ref().map(offsets_of).ok_or_else(|| self.fault("read the gate's offsets", "timed out"))
    }

    fn fetch_offsets(
        &self,
        group: &str,
        places: &[Partition],
        isolation: Isolation,
    ) -> Result<Option<Positions>, Fault> {
        use RDKafkaErrorCode::{OperationTimedOut, UnstableOffsetCommit};
        if places.is_empty() {
            return Ok(Some(Positions::new()));
        }
        let wait = match isolation {
            Isolation::Committed => STABLE_WAIT.max(self.connection.session_timeout() / 4),
            Isolation::Uncommitted => TIMEOUT,
        };
        let list = self.names.list(places.iter().map(|&place| (place, Offset::Invalid)))?;
        let is_unstable = |error: &KafkaError| {
            matches!(error.rdkafka_error_code(), Some(OperationTimedOut | UnstableOffsetCommit))
        };
        match self.consumer(Some(group), isolation)?.committed_offsets(list, wait) {
            Ok(list)
                if list
                    .elements()
                    .iter()
                    .any(|entry| entry.error().is_err_and(|error| is_unstable(&error))) =>
            {
                Ok(None)
            }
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
        let position = |(place, offset): (Partition, i64)| {
            let metadata = metadata.get(&(self.names.topic(place.topic), place.number));
            (place, Position::committed(offset, metadata.unwrap_or(&"")))
        };
        Ok(self.names.offsets(list)?.into_iter().map(position).collect())
    }

    /// Fails with [`Fault::Rebalanced`] while the group has members.
    pub fn commit(&self, group: &str, offsets: &Offsets) -> Result<(), Fault> {
        let committed = self
            .consumer(Some(group), Isolation::Uncommitted)?
            .commit(&self.names.offset_list(offsets)?, CommitMode::Sync);
        committed.map_err(|error| match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::UnknownMemberId) => Fault::Rebalanced,
            _ => self.failed(&format!("set the offsets of the group {group}"), error),
        })
    }

    /// The client id of each member. It asks every broker, since librdkafka's request to the group's
    /// coordinator alone can abort the process.
    pub fn members(&self, group: &str) -> Result<Vec<String>, Fault> {
        let listed = self.consumer(None, Isolation::Uncommitted)?.fetch_group_list(Some(group), TIMEOUT);
        let listed = listed.map_err(|error| self.failed(&format!("describe the group {group}"), error))?;
        let members = listed.groups().iter().flat_map(|group| group.members());
        Ok(members.map(|member| member.client_id().to_owned()).collect())
    }
}

pub fn offsets_of(positions: &Positions) -> Offsets {
    positions.iter().map(|(&place, position)| (place, position.offset)).collect()
}
