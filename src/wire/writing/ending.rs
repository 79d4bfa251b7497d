//! Ending a transaction. The next one begins only when all markers are known to be written, or are repaired.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{EndTxnRequest, FindCoordinatorRequest, MetadataRequest, MetadataResponse};

use super::Producer;

use crate::wire::brokers::{Brokers, Coordinator, coordinator_request, metadata_request};
use crate::wire::{Error, TopicPartition, Topics};

/// Writing the markers takes about this many times as long as `EndTxn`. Polling sooner only slows it.
const MARKERS_FACTOR: u32 = 2;
const LONGEST_MARKERS_WAIT: Duration = Duration::from_millis(2);
/// Clients cannot see a group coordinator's epoch. Between two polls this far apart, the coordinator may
/// have been down unnoticed.
const LONGEST_POLL_GAP: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionResult {
    Commit,
    Abort,
}

impl<P: TopicPartition> Producer<P> {
    /// Returns once readers can see the outcome. After an error, the transaction may still have ended.
    pub fn end(&mut self, outcome: TransactionResult) -> Result<(), Error> {
        if self.end_and_verify(outcome)? { Ok(()) } else { self.repair(outcome) }
    }

    /// Tries to abort within `limit`, so that readers can go on. Otherwise the next producer aborts.
    pub fn try_abort(&mut self, limit: Duration) {
        // An unanswered write could land after the marker. Only an abort in a new epoch fences it.
        if !self.brokers.has_unanswered {
            let request = self.end_request(TransactionResult::Abort);
            let _ = self.brokers.retry(limit, |brokers| ask_to_end(brokers, &request));
        }
    }

    /// Returns when the transaction is complete and all its partitions have leaders, and says
    /// whether they have had the same ones all along.
    pub(super) fn end_and_verify(&mut self, outcome: TransactionResult) -> Result<bool, Error> {
        let request = self.end_request(outcome);
        let topics = Vec::from_iter(self.topics.group(self.partitions.iter().map(|&it| (it, ()))));
        let leaders = metadata_request(topics.iter().map(|(topic, _)| topic));
        let group_leader = coordinator_request(Coordinator::Group, &self.group);
        let (mut is_decided, mut has_same_leaders, mut polled_at) = (false, true, Instant::now());
        let mut was_polled_in_time = true;
        let mut attempt = |brokers: &mut Brokers| {
            if !is_decided {
                let asked_at = Instant::now();
                ask_to_end(brokers, &request)?;
                is_decided = true;
                thread::sleep((asked_at.elapsed() * MARKERS_FACTOR).min(LONGEST_MARKERS_WAIT));
            }
            // A repeated `EndTxn` tells whether the transaction is complete. The coordinator responds in
            // order, so the leaders that it names are from after that.
            let (ended, leaders, group_leader) = brokers.with_coordinator(
                Coordinator::Transaction,
                &request.transactional_id,
                |connection| {
                    connection.send(&request)?;
                    connection.send(&leaders)?;
                    connection.send(&group_leader)?;
                    let ended = connection.receive::<EndTxnRequest>()?;
                    Ok((
                        ended,
                        connection.receive::<MetadataRequest>()?,
                        connection.receive::<FindCoordinatorRequest>()?,
                    ))
                },
            )?;
            // A request quota slows each of the five requests, and must not make every commit a repair.
            let throttles = [ended.throttle_time_ms, leaders.throttle_time_ms, group_leader.throttle_time_ms];
            let throttle = brokers.note_throttle(throttles.into_iter().max().unwrap_or(0));
            was_polled_in_time &= polled_at.elapsed() < LONGEST_POLL_GAP + throttle * 5;
            polled_at = Instant::now();
            Error::check(group_leader.error_code)?;
            let epochs = leader_epochs(&leaders, &self.topics, &self.partitions)?;
            Error::check(ended.error_code).map(|()| epochs)
        };
        let epochs = self.brokers.retry(self.timeout * 2, |brokers| {
            attempt(brokers).inspect_err(|error| has_same_leaders &= error.awaits_markers())
        })?;
        // A leader that left and came back between two polls has a later epoch.
        for (partition, epoch) in epochs {
            has_same_leaders &= self.leader_epochs.insert(partition, epoch) == Some(epoch);
        }
        Ok(has_same_leaders && was_polled_in_time)
    }

    pub(super) fn end_request(&self, outcome: TransactionResult) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(self.transactional_id.clone().unwrap_or_default())
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch)
            .with_committed(outcome == TransactionResult::Commit)
    }
}

/// An error unless each of `partitions` has a leader.
pub(super) fn leader_epochs<P: TopicPartition>(
    metadata: &MetadataResponse,
    topics: &Topics<P>,
    partitions: &[P],
) -> Result<Vec<(P, i32)>, Error> {
    let mut epochs = BTreeMap::new();
    for topic in &metadata.topics {
        let led = topic.partitions.iter().filter(|it| it.leader_id.0 >= 0);
        epochs.extend(led.map(|it| ((topic.name.as_ref(), it.partition_index), it.leader_epoch)));
    }
    let epoch_of =
        |&partition: &P| match epochs.get(&(Some(topics.name(partition.topic())), partition.index())) {
            Some(&epoch) => Ok((partition, epoch)),
            None => Err(topics.locate(partition, ResponseError::LeaderNotAvailable.into())),
        };
    partitions.iter().map(epoch_of).collect()
}

pub(super) fn ask_to_end(brokers: &mut Brokers, request: &EndTxnRequest) -> Result<(), Error> {
    let response = brokers.ask_coordinator(Coordinator::Transaction, &request.transactional_id, request)?;
    Error::check(response.error_code)
}
