//! Beginning a transaction, and putting a group's offsets in it.

use std::collections::BTreeMap;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, GroupId, TxnOffsetCommitRequest,
};

use super::Producer;
use super::ending::leader_epochs;
use crate::engine::Partition;
use crate::wire::brokers::{Brokers, Coordinator, leaders_request};
use crate::wire::error::{check_partition, gravest};
use crate::wire::{Error, Position, by_topic, text};

/// Where a transaction may write, and so where its markers go.
#[derive(Default)]
pub struct Scope {
    pub group: GroupId,
    pub places: Vec<Partition>,
}

/// What a transaction shows the group's coordinator with its offsets.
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

impl Producer {
    /// Begins a transaction that may write to `places` and hold offsets of `group`.
    pub fn begin(&mut self, group: &str, places: impl Iterator<Item = Partition>) -> Result<(), Error> {
        // A request names its epoch but not its transaction, so a late copy could act on this one.
        if self.brokers.has_strays {
            self.start_epoch()?;
        }
        self.scope = Scope { group: text(group), places: places.collect() };
        self.open_scope()
    }

    pub(super) fn open_scope(&mut self) -> Result<(), Error> {
        let id = self.transactional_id.clone().unwrap_or_default();
        let offsets = AddOffsetsToTxnRequest::default()
            .with_transactional_id(id.clone())
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch)
            .with_group_id(self.scope.group.clone());
        let topics =
            by_topic(&self.names, self.scope.places.iter().map(|&place| (place, place.number as i32))).map(
                |(name, partitions)| {
                    AddPartitionsToTxnTopic::default().with_name(name).with_partitions(partitions)
                },
            );
        let partitions = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(id.clone())
            .with_v3_and_below_producer_id(self.id)
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(topics.collect());
        let leaders = leaders_request(partitions.v3_and_below_topics.iter().map(|topic| &topic.name));
        let attempt = |brokers: &mut Brokers, epochs: &mut BTreeMap<Partition, i32>| {
            if !self.scope.places.iter().all(|place| epochs.contains_key(place)) {
                let answer = brokers.ask_coordinator(Coordinator::Transaction, &id, &leaders)?;
                epochs.extend(leader_epochs(&answer, &self.names, &self.scope.places)?);
            }
            let (group, answer) = brokers.with_coordinator(Coordinator::Transaction, &id, |link| {
                link.send(&offsets)?;
                link.send(&partitions)?;
                Ok((link.receive::<AddOffsetsToTxnRequest>()?, link.receive::<AddPartitionsToTxnRequest>()?))
            })?;
            Error::check(group.error_code)?;
            gravest(answer.results_by_topic_v3_and_below.iter().flat_map(|topic| {
                let results = topic.results_by_partition.iter();
                results.map(|it| check_partition(&topic.name, it.partition_index, it.partition_error_code))
            }))
        };
        self.brokers.persist(self.timeout, |brokers| {
            // The coordinator may have moved to a broker with another view.
            let outcome = attempt(brokers, &mut self.leader_epochs);
            outcome.inspect_err(|error| self.leader_epochs.retain(|_, _| error.is_early()))
        })
    }

    pub fn send_offsets(
        &mut self,
        offsets: &BTreeMap<Partition, Position>,
        membership: &Membership,
    ) -> Result<(), Error> {
        let entries = offsets.iter().map(|(&place, position)| {
            let entry = TxnOffsetCommitRequestPartition::default()
                .with_partition_index(place.number as i32)
                .with_committed_offset(position.offset)
                .with_committed_leader_epoch(position.epoch)
                .with_committed_metadata(Some(text(&position.metadata())));
            (place, entry)
        });
        let topics = by_topic(&self.names, entries).map(|(name, entries)| {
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
        self.brokers.persist(self.timeout, |brokers| {
            let answer = brokers.ask_coordinator(Coordinator::Group, &request.group_id, &request)?;
            gravest(answer.topics.iter().flat_map(|topic| {
                topic
                    .partitions
                    .iter()
                    .map(|it| check_partition(&topic.name, it.partition_index, it.error_code))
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
    fn the_metadata_is_pinned_and_other_programs_is_passed_over() {
        let position = Position { offset: 1000, epoch: 5, epoch_start: 900, earlier_epoch: 3 };
        assert_eq!(position.metadata(), "leader-epoch=5,from=900,after=3");
        assert_eq!(Position::committed(1000, &position.metadata()), position);
        for (offset, metadata) in [(1000, ""), (1000, "host=a"), (10, &*position.metadata())] {
            assert_eq!(Position::committed(offset, metadata), Position::without_epoch(offset));
        }
    }
}
