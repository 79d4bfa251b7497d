//! Ending a transaction. No other begins until its markers are certain: in doubt, they are repaired.

use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{EndTxnRequest, FindCoordinatorRequest, MetadataRequest};

use super::Producer;
use super::transaction::Scope;
use crate::kafka::wire::brokers::{Brokers, Coordinator, coordinator_request, leaders_request};
use crate::kafka::wire::{Error, by_topic};

/// Markers take about this many times as long as the request to end. Asking sooner only slows them.
const MARKERS_FACTOR: u32 = 2;
const LONGEST_MARKERS_WAIT: Duration = Duration::from_millis(2);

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
    /// whether they were seen to have had them all along.
    pub(super) fn end_undisturbed(&mut self, outcome: Outcome) -> Result<bool, Error> {
        let (request, Scope { group, places }) = (self.end_request(outcome), &self.scope);
        let wanted: Vec<_> =
            by_topic(&self.names, places.iter().map(|&it| (it, it.partition as i32))).collect();
        let leaders = leaders_request(wanted.iter().map(|(topic, _)| topic));
        let group_leader = coordinator_request(Coordinator::Group, group);
        let (mut is_decided, mut is_undisturbed) = (false, true);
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
            Error::check(group_leader.error_code)?;
            for (name, indexes) in &wanted {
                let topic = leaders.topics.iter().find(|topic| topic.name.as_ref() == Some(name));
                let partitions = topic.iter().flat_map(|topic| &topic.partitions);
                if let Some(it) = partitions
                    .filter(|it| it.leader_id.0 < 0)
                    .find(|it| indexes.contains(&it.partition_index))
                {
                    return Err(Error::from(ResponseError::LeaderNotAvailable).at(name, it.partition_index));
                }
            }
            Error::check(ended.error_code)
        };
        self.brokers.persist(self.timeout * 2, |brokers| {
            attempt(brokers).inspect_err(|error| is_undisturbed &= error.is_early())
        })?;
        Ok(is_undisturbed)
    }

    fn end_request(&self, outcome: Outcome) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(self.transactional_id.clone().unwrap_or_default())
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch)
            .with_committed(outcome == Outcome::Commit)
    }
}

fn ask_to_end(brokers: &mut Brokers, request: &EndTxnRequest) -> Result<(), Error> {
    Error::check(
        brokers.ask_coordinator(Coordinator::Transaction, &request.transactional_id, request)?.error_code,
    )
}
