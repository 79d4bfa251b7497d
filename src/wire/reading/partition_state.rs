//! How far one partition is fetched, from which broker, and why its fetches fail.

use std::time::{Duration, Instant};

use kafka_protocol::messages::BrokerId;

use super::epochs::{NO_EPOCH, Position};
use crate::wire::Error;
use crate::wire::connection::Address;

const SHORTEST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct PartitionState {
    /// The next offset to fetch.
    pub offset: i64,
    /// The leader epoch of the batch before `offset`. A broker detects a diverged log by it.
    pub last_fetched_epoch: i32,
    pub source: FetchSource,
    pub last_broker: Option<Address>,
    /// The newest leader epoch that metadata has shown.
    pub current_epoch: i32,
    /// The newest leader epoch in which a broker has validated the position.
    pub validated_epoch: i32,
    /// The preferred read replica, which the leader chose for `client.rack`.
    pub follower: Option<BrokerId>,
    /// Rises each time that a response serves this partition.
    pub served: u64,
    /// An open transaction holds up what follows `offset`.
    pub is_blocked: bool,
    pub failure: Option<FetchFailure>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum FetchSource {
    Broker(Address),
    AwaitingMetadata { not_before: Instant },
}

/// A run of failed fetches.
#[derive(Clone)]
pub struct FetchFailure {
    pub since: Instant,
    pub has_warned: bool,
    latest: Error,
}

impl PartitionState {
    pub fn new(from: Position) -> Self {
        Self {
            offset: from.offset,
            last_fetched_epoch: from.epoch,
            source: FetchSource::AwaitingMetadata { not_before: Instant::now() },
            last_broker: None,
            current_epoch: from.epoch,
            validated_epoch: NO_EPOCH,
            follower: None,
            served: 0,
            is_blocked: false,
            failure: None,
        }
    }

    pub fn position(&self) -> Position {
        Position { epoch: self.last_fetched_epoch, ..Position::without_epoch(self.offset) }
    }

    pub fn needs_validation(&self) -> bool {
        self.last_fetched_epoch >= 0 && self.validated_epoch < self.current_epoch
    }

    /// A broker fills its response in the request's order, so the partition served longest ago goes first.
    /// Redpanda reserves room even for a blocked partition, so those go last.
    pub fn fetch_order(&self) -> (bool, u64) {
        (self.is_blocked, self.served)
    }

    pub fn note_failure(&mut self, latest: Error, since: Instant) -> &mut FetchFailure {
        let (since, has_warned) = self.failure.take().map_or((since, false), |it| (it.since, it.has_warned));
        self.failure.insert(FetchFailure { since, has_warned, latest })
    }

    pub fn failure_longer_than(&self, limit: Duration) -> Option<Error> {
        let error = &self.failure.as_ref().filter(|failure| failure.since.elapsed() > limit)?.latest;
        Some(match &self.last_broker {
            Some(address) if !error.to_string().contains(&address.to_string()) => {
                Error::local(format!("{error} (last read from {address})"))
            }
            _ => error.clone(),
        })
    }

    pub fn redirect(&mut self, follower: BrokerId) {
        self.follower = Some(follower);
        self.note_failure(
            Error::local(format!("the leader redirects to broker {}", follower.0)),
            Instant::now(),
        );
        self.request_metadata();
    }

    /// The pause before the request grows with the time that the partition has been failing.
    pub fn request_metadata(&mut self) {
        let failing_for = self.failure.as_ref().map_or(Duration::ZERO, |failure| failure.since.elapsed());
        let pause = (failing_for / 4).clamp(SHORTEST_RETRY, LONGEST_RETRY);
        self.source = FetchSource::AwaitingMetadata { not_before: Instant::now() + pause };
    }
}
