//! Ending a transaction. No other begins until its markers are certain: in doubt, they are repaired.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    EndTxnRequest, FindCoordinatorRequest, MetadataRequest, MetadataResponse, TopicName,
};

use super::Producer;
use super::transaction::Scope;
use crate::engine::Partition;
use crate::wire::brokers::{Brokers, Coordinator, coordinator_request, leaders_request};
use crate::wire::{Error, by_topic};

/// Markers take about this many times as long as the request to end. Asking sooner only slows them.
const MARKERS_FACTOR: u32 = 2;
const LONGEST_MARKERS_WAIT: Duration = Duration::from_millis(2);
/// Clients cannot see the epoch of a group's coordinator. After this long unwatched, it may have been away.
const LONGEST_UNWATCHED: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Commit,
    Abort,
}

impl Producer {
    /// Returns once readers can see the outcome. An error does not mean that it has not ended so.
    pub fn end(&mut self, outcome: Outcome) -> Result<(), Error> {
        if self.end_undisturbed(outcome)? { Ok(()) } else { self.repair(outcome) }
    }

    /// Lets readers go on, if that is quick. The next producer makes sure of it.
    pub fn give_up(&mut self, limit: Duration) {
        // A late write could follow the marker. The next epoch's abort shuts it out.
        if !self.brokers.has_strays {
            let request = self.end_request(Outcome::Abort);
            let _ = self.brokers.persist(limit, |brokers| ask_to_end(brokers, &request));
        }
    }

    /// Returns when the transaction is complete and all its partitions have leaders, and says
    /// whether they have had the same ones all along.
    pub(super) fn end_undisturbed(&mut self, outcome: Outcome) -> Result<bool, Error> {
        let (request, Scope { group, places }) = (self.end_request(outcome), &self.scope);
        let topics = Vec::from_iter(by_topic(&self.names, places.iter().map(|&it| (it, ()))));
        let leaders = leaders_request(topics.iter().map(|(topic, _)| topic));
        let group_leader = coordinator_request(Coordinator::Group, group);
        let (mut is_decided, mut is_undisturbed, mut looked_at) = (false, true, Instant::now());
        let mut was_watched = true;
        let mut attempt = |brokers: &mut Brokers| {
            if !is_decided {
                let asked_at = Instant::now();
                ask_to_end(brokers, &request)?;
                is_decided = true;
                thread::sleep((asked_at.elapsed() * MARKERS_FACTOR).min(LONGEST_MARKERS_WAIT));
            }
            // Asked again, the coordinator says whether the transaction is complete. It answers in
            // order, so what it says of the leaders is from after that.
            let (ended, leaders, group_leader) =
                brokers.with_coordinator(Coordinator::Transaction, &request.transactional_id, |link| {
                    link.send(&request)?;
                    link.send(&leaders)?;
                    link.send(&group_leader)?;
                    let ended = link.receive::<EndTxnRequest>()?;
                    Ok((ended, link.receive::<MetadataRequest>()?, link.receive::<FindCoordinatorRequest>()?))
                })?;
            // A request quota slows each of the five requests, and must not make every end a repair.
            let throttles = [ended.throttle_time_ms, leaders.throttle_time_ms, group_leader.throttle_time_ms];
            let throttle = brokers.note_throttle(throttles.into_iter().max().unwrap_or(0));
            was_watched &= looked_at.elapsed() < LONGEST_UNWATCHED + throttle * 5;
            looked_at = Instant::now();
            Error::check(group_leader.error_code)?;
            let epochs = leader_epochs(&leaders, &self.names, places)?;
            Error::check(ended.error_code).map(|()| epochs)
        };
        let epochs = self.brokers.persist(self.timeout * 2, |brokers| {
            attempt(brokers).inspect_err(|error| is_undisturbed &= error.is_early())
        })?;
        // A leader that left and came back between two looks has a later epoch.
        for (place, epoch) in epochs {
            is_undisturbed &= self.leader_epochs.insert(place, epoch) == Some(epoch);
        }
        Ok(is_undisturbed && was_watched)
    }

    pub(super) fn end_request(&self, outcome: Outcome) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(self.transactional_id.clone().unwrap_or_default())
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch)
            .with_committed(outcome == Outcome::Commit)
    }
}

/// An error unless each of `places` has a leader.
pub(super) fn leader_epochs(
    answer: &MetadataResponse,
    names: &[TopicName],
    places: &[Partition],
) -> Result<Vec<(Partition, i32)>, Error> {
    let mut epochs = BTreeMap::new();
    for topic in &answer.topics {
        let led = topic.partitions.iter().filter(|it| it.leader_id.0 >= 0);
        epochs.extend(led.map(|it| ((topic.name.as_ref(), it.partition_index), it.leader_epoch)));
    }
    let epoch_of = |&place: &Partition| {
        let (name, partition) = (&names[place.topic as usize], place.number as i32);
        let epoch = epochs.get(&(Some(name), partition)).map(|&epoch| (place, epoch));
        epoch.ok_or_else(|| Error::from(ResponseError::LeaderNotAvailable).at(name, partition))
    };
    places.iter().map(epoch_of).collect()
}

pub(super) fn ask_to_end(brokers: &mut Brokers, request: &EndTxnRequest) -> Result<(), Error> {
    Error::check(
        brokers.ask_coordinator(Coordinator::Transaction, &request.transactional_id, request)?.error_code,
    )
}
