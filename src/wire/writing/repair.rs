//! Writes the markers that Kafka 4 leaves out for a partition without a leader (KAFKA-20734).
//!
//! Readers of such a partition wait for ever. The producer's next marker there decides the old records too,
//! whatever their own outcome was. So the repair is an empty transaction with the same outcome.
//!
//! Kafka aborts what a dead producer left open, and forgets an outcome at the next epoch. All that it keeps
//! for an epoch is the transaction timeout. So a commit is repaired in an epoch with a special timeout, which
//! tells any successor to commit too. Another special timeout marks an id as settled: no marker is missing.

use std::time::{Duration, Instant};

use backon::BlockingRetryable;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::{DescribeTransactionsRequest, ProducerId};
use tracing::warn;

use super::ending::ask_to_end;

use super::{Producer, TransactionResult};
use crate::wire::brokers::Coordinator;
use crate::wire::connection::BrokerConnection;
use crate::wire::{Error, TIMEOUT, TopicPartition, text};

const MOST_REPEATS: usize = 3;
const POLL_EVERY: Duration = Duration::from_millis(5);
/// The longest one that the broker allows is used, so that a successor comes before Kafka aborts the repair.
const COMMIT_REPAIR_TIMEOUTS_MS: [i32; 4] = [899_777, 299_777, 59_777, 777];
const SETTLED_TIMEOUT_MS: i32 = 781;

/// Whether the id's last transaction is known to have all its markers.
pub(super) fn is_settled(last: &TransactionState) -> bool {
    last.transaction_state.as_str() == "Empty" && last.transaction_timeout_ms == SETTLED_TIMEOUT_MS
}

impl<P: TopicPartition> Producer<P> {
    /// Fences any other producer with this id, and finishes the last transaction that had it. That one
    /// held offsets of `group`, and wrote to some of `partitions`.
    pub fn take_over(&mut self, group: &str, partitions: Vec<P>) -> Result<(), Error> {
        self.finish_last(group, partitions, || true)?;
        // Two producers that name the same epoch would both be given the next one.
        (self.id, self.epoch) = (ProducerId(-1), -1);
        self.start_epoch()
    }

    /// Finishes the id's last transaction, and says whether it did. It leaves a settled id alone,
    /// and gives up as soon as `may_go_on` says no.
    pub fn finish_last(
        &mut self,
        group: &str,
        partitions: Vec<P>,
        mut may_go_on: impl FnMut() -> bool,
    ) -> Result<bool, Error> {
        self.group = text(group);
        self.partitions = partitions;
        let deadline = Instant::now() + TIMEOUT * 2;
        // The outer error asks for another poll, and the inner result is final.
        let poll = || {
            // `may_go_on` comes second, so that no wait for the coordinator lies between it and the step.
            let last = match self.last_transaction() {
                Ok(Some(last)) if !is_settled(&last) && may_go_on() => last,
                other => return Ok(other.map(|_| false)),
            };
            (self.id, self.epoch) = (last.producer_id, last.producer_epoch);
            match self.step_to_finish(&last) {
                Ok(false) => Err(Error::local("its markers are still being written")),
                Err(error) if error.is_retriable() || error.is_fenced() => Err(error),
                finished => Ok(finished),
            }
        };
        let pauses = std::iter::repeat(POLL_EVERY).take_while(move |_| Instant::now() < deadline);
        poll.retry(pauses).call().map_err(|error| error.context("the id's last transaction does not end"))?
    }

    /// Acts as the producer of `last`. Returns whether all markers are written.
    fn step_to_finish(&mut self, last: &TransactionState) -> Result<bool, Error> {
        let repairs_commit = COMMIT_REPAIR_TIMEOUTS_MS.contains(&last.transaction_timeout_ms);
        let outcome = match (last.transaction_state.as_str(), repairs_commit) {
            ("PrepareCommit" | "PrepareAbort" | "PrepareEpochFence", _) => return Ok(false),
            // Unlike a new epoch, an abort cannot erase a commit that reaches the coordinator first.
            ("Ongoing", false) => {
                let request = self.end_request(TransactionResult::Abort);
                self.brokers.retry(TIMEOUT, |brokers| ask_to_end(brokers, &request))?;
                return Ok(false);
            }
            ("CompleteCommit", false) => TransactionResult::Commit,
            (_, false) => TransactionResult::Abort,
            ("CompleteAbort", true) => {
                warn!(
                    "Kafka aborted the repair of the last commit of {}. If a partition had no leader at \
                     that commit, its part of the batch is lost: see docs/guarantees.md",
                    last.transactional_id.escape_debug()
                );
                TransactionResult::Commit
            }
            // In the same epoch, since a new one would abort what is open.
            (_, true) => return self.write_markers(TransactionResult::Commit).map(|()| true),
        };
        // Without retries, since `last` is soon out of date.
        self.start_repair_epoch(outcome, None)?;
        self.write_markers(outcome).map(|()| true)
    }

    /// For this producer's own transaction. Leaves it in a new epoch.
    pub(super) fn repair(&mut self, outcome: TransactionResult) -> Result<(), Error> {
        self.start_repair_epoch(outcome, Some(TIMEOUT * 2))?;
        self.write_markers(outcome)?;
        self.start_epoch()
    }

    /// Tells the next producer with this id that it has nothing to repair. If this fails, that one repairs.
    pub fn mark_settled(&mut self, limit: Duration) {
        let _ = self.start_epoch_with(SETTLED_TIMEOUT_MS, Some(limit));
    }

    fn write_markers(&mut self, outcome: TransactionResult) -> Result<(), Error> {
        for _ in 0..MOST_REPEATS {
            self.add_to_transaction()?;
            if self.end_and_verify(outcome)? {
                return Ok(());
            }
        }
        Err(Error::local("the partitions' leaders keep changing"))
    }

    /// Avoids the special timeouts, so that a transaction with records is never taken for a repair.
    pub(super) fn ordinary_timeout_ms(&self) -> i32 {
        let wanted_ms = self.timeout.as_millis() as i32;
        wanted_ms
            - i32::from(COMMIT_REPAIR_TIMEOUTS_MS.contains(&wanted_ms) || wanted_ms == SETTLED_TIMEOUT_MS)
    }

    fn start_repair_epoch(
        &mut self,
        outcome: TransactionResult,
        limit: Option<Duration>,
    ) -> Result<(), Error> {
        if outcome == TransactionResult::Abort {
            return self.start_epoch_with(self.ordinary_timeout_ms(), limit);
        }
        let too_long = ResponseError::InvalidTransactionTimeout;
        let mut tries =
            COMMIT_REPAIR_TIMEOUTS_MS.iter().map(|&timeout_ms| self.start_epoch_with(timeout_ms, limit));
        let settled = tries.find(|outcome| !outcome.as_ref().is_err_and(|error| error.is(too_long)));
        settled.unwrap_or(Err(too_long.into()))
    }

    fn last_transaction(&mut self) -> Result<Option<TransactionState>, Error> {
        let Some(id) = &self.transactional_id else { return Ok(None) };
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![id.clone()]);
        self.brokers.retry(TIMEOUT, |brokers| {
            let ask = |connection: &mut BrokerConnection| {
                connection.supports(&request).then(|| connection.ask(&request)).transpose()
            };
            let response = brokers.with_coordinator(Coordinator::Transaction, id, ask)?;
            let last = response.and_then(|response| response.transaction_states.into_iter().next());
            let last = last.filter(|it| it.error_code != ResponseError::TransactionalIdNotFound.code());
            last.map(|last| Error::check(last.error_code).map(|()| last)).transpose()
        })
    }
}
