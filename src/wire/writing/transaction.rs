//! Beginning a transaction, and putting a group's offsets in it.

use std::collections::BTreeMap;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, TxnOffsetCommitRequest};

use super::Producer;
use super::ending::leader_epochs;
use crate::wire::brokers::{Brokers, Coordinator, metadata_request};
use crate::wire::error::{most_severe, partition_error};
use crate::wire::{Error, Position, TopicPartition, text};

/// The group metadata that a transaction sends with its offsets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    pub group: String,
    pub member: String,
    pub generation: i32,
}

impl Membership {
    /// For a writer outside the group. The broker checks nothing for it.
    pub fn of_outsider(group: &str) -> Self {
        Self { group: group.into(), member: String::new(), generation: -1 }
    }
}

impl<P: TopicPartition> Producer<P> {
    /// Begins a transaction that may write to `partitions` and hold offsets of `group`.
    pub fn begin(&mut self, group: &str, partitions: impl Iterator<Item = P>) -> Result<(), Error> {
        // A request names its epoch but not its transaction, so a late copy could act on this one.
        if self.brokers.has_unanswered {
            self.start_epoch()?;
        }
        self.group = text(group);
        self.partitions = partitions.collect();
        self.add_to_transaction()
    }

    pub(super) fn add_to_transaction(&mut self) -> Result<(), Error> {
        let id = self.transactional_id.clone().unwrap_or_default();
        let offsets = AddOffsetsToTxnRequest::default()
            .with_transactional_id(id.clone())
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch)
            .with_group_id(self.group.clone());
        let indexes = self.partitions.iter().map(|&partition| (partition, partition.index()));
        let topics = (self.topics.group(indexes))
            .map(|(name, it)| AddPartitionsToTxnTopic::default().with_name(name).with_partitions(it));
        let partitions = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(id.clone())
            .with_v3_and_below_producer_id(self.id)
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(topics.collect());
        let leaders = metadata_request(partitions.v3_and_below_topics.iter().map(|topic| &topic.name));
        let attempt = |brokers: &mut Brokers, epochs: &mut BTreeMap<P, i32>| {
            if !self.partitions.iter().all(|partition| epochs.contains_key(partition)) {
                let response = brokers.ask_coordinator(Coordinator::Transaction, &id, &leaders)?;
                epochs.extend(leader_epochs(&response, &self.topics, &self.partitions)?);
            }
            let (group, response) =
                brokers.with_coordinator(Coordinator::Transaction, &id, |connection| {
                    connection.send(&offsets)?;
                    connection.send(&partitions)?;
                    Ok((
                        connection.receive::<AddOffsetsToTxnRequest>()?,
                        connection.receive::<AddPartitionsToTxnRequest>()?,
                    ))
                })?;
            Error::check(group.error_code)?;
            most_severe(response.results_by_topic_v3_and_below.iter().flat_map(|topic| {
                let results = topic.results_by_partition.iter();
                results.filter_map(|it| {
                    partition_error(&topic.name, it.partition_index, it.partition_error_code)
                })
            }))
        };
        self.brokers.retry(self.timeout, |brokers| {
            // After an error, the coordinator may be on another broker, whose metadata differs.
            let outcome = attempt(brokers, &mut self.leader_epochs);
            outcome.inspect_err(|error| self.leader_epochs.retain(|_, _| error.awaits_markers()))
        })
    }

    pub fn send_offsets(
        &mut self,
        offsets: &BTreeMap<P, Position>,
        membership: &Membership,
    ) -> Result<(), Error> {
        let entries = offsets.iter().map(|(&partition, position)| {
            let entry = TxnOffsetCommitRequestPartition::default()
                .with_partition_index(partition.index())
                .with_committed_offset(position.offset)
                .with_committed_leader_epoch(position.epoch)
                .with_committed_metadata(Some(text(&position.metadata())));
            (partition, entry)
        });
        let topics = self.topics.group(entries).map(|(name, entries)| {
            TxnOffsetCommitRequestTopic::default().with_name(name).with_partitions(entries)
        });
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.transactional_id.clone().unwrap_or_default())
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch)
            .with_group_id(text(&membership.group))
            .with_member_id(text(&membership.member))
            .with_generation_id_or_member_epoch(membership.generation)
            .with_topics(topics.collect());
        if offsets.is_empty() {
            return Ok(());
        }
        self.brokers.retry(self.timeout, |brokers| {
            let response = brokers.ask_coordinator(Coordinator::Group, &request.group_id, &request)?;
            most_severe(response.topics.iter().flat_map(|topic| {
                let results = topic.partitions.iter();
                results.filter_map(|it| partition_error(&topic.name, it.partition_index, it.error_code))
            }))
        })
    }
}

/// A committed offset's metadata holds the rest of its position, such as `leader-epoch=5,from=900,after=3`.
impl Position {
    fn metadata(&self) -> String {
        if self.epoch < 0 {
            String::new()
        } else {
            format!("leader-epoch={},from={},after={}", self.epoch, self.epoch_start, self.earlier_epoch)
        }
    }

    /// An offset that another program has set comes without an epoch.
    pub fn committed(offset: i64, metadata: &str) -> Self {
        let parse = || {
            let (epoch, rest) = metadata.strip_prefix("leader-epoch=")?.split_once(",from=")?;
            let (start, earlier) = rest.split_once(",after=")?;
            Some(Self {
                offset,
                epoch: epoch.parse().ok()?,
                epoch_start: start.parse().ok()?,
                earlier_epoch: earlier.parse().ok()?,
            })
        };
        parse().filter(|position| position.epoch_start <= offset).unwrap_or(Self::without_epoch(offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_metadata_is_pinned_and_other_programs_is_ignored() {
        let position = Position { offset: 1000, epoch: 5, epoch_start: 900, earlier_epoch: 3 };
        assert_eq!(position.metadata(), "leader-epoch=5,from=900,after=3");
        assert_eq!(Position::committed(1000, &position.metadata()), position);
        for (offset, metadata) in [(1000, ""), (1000, "host=a"), (10, &*position.metadata())] {
            assert_eq!(Position::committed(offset, metadata), Position::without_epoch(offset));
        }
    }
}
