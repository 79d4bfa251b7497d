//! Writes the markers that Kafka 4 leaves out for a partition without a leader (KAFKA-20734).
//!
//! Readers of such a partition wait for ever, and the producer's next marker there decides its records,
//! whatever their own outcome was. So an empty transaction with that outcome goes first.
//!
//! Kafka aborts what a dead producer left open, and forgets an outcome at the next epoch. The one thing
//! that it keeps for an epoch is the timeout. So a commit is repaired in an epoch with a special timeout,
//! by which any other producer knows to finish it. Another special timeout says that no marker is missing.

use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::{DescribeTransactionsRequest, ProducerId};
use tracing::warn;

use super::ending::ask_to_end;
use super::transaction::Scope;
use super::{Outcome, Producer};
use crate::engine::Partition;
use crate::kafka::connection::TIMEOUT;
use crate::wire::brokers::Coordinator;
use crate::wire::link::Link;
use crate::wire::{Cause, Error, text};

const MOST_REPEATS: usize = 3;
const LOOK_EVERY: Duration = Duration::from_millis(5);
/// The longest that the broker allows is used, so that another producer comes in time.
const COMMIT_REPAIR_TIMEOUTS_MS: [i32; 4] = [899_777, 299_777, 59_777, 777];
const SETTLED_TIMEOUT_MS: i32 = 781;

/// Whether the id's last transaction is known to have all its markers.
pub(super) fn is_settled(last: &TransactionState) -> bool {
    last.transaction_state.as_str() == "Empty" && last.transaction_timeout_ms == SETTLED_TIMEOUT_MS
}

impl Producer {
    /// Fences any other producer with this id, and finishes the last transaction that had it. That one
    /// held offsets of `group`, and wrote to some of `places`.
    pub fn take_over(&mut self, group: &str, places: Vec<Partition>) -> Result<(), Error> {
        self.finish_last(group, places, || true)?;
        // Two producers that name the same epoch would both be given the next one.
        (self.id, self.epoch) = (ProducerId(-1), -1);
        self.start_epoch()
    }

    /// Finishes the id's last transaction, and says whether it did. It leaves a settled id alone,
    /// and gives up as soon as `may_go_on` says no.
    pub fn finish_last(
        &mut self,
        group: &str,
        places: Vec<Partition>,
        mut may_go_on: impl FnMut() -> bool,
    ) -> Result<bool, Error> {
        self.scope = Scope { group: text(group), places };
        let deadline = Instant::now() + TIMEOUT * 2;
        let mut delay = Error::local("its markers are still being written");
        while Instant::now() < deadline {
            // Asked after the look, so that no wait for the coordinator lies between it and the step.
            let last = self.last_transaction()?.filter(|last| !is_settled(last) && may_go_on());
            let Some(last) = last else { return Ok(false) };
            (self.id, self.epoch) = (last.producer_id, last.producer_epoch);
            match self.step_to_finish(&last) {
                Ok(true) => return Ok(true),
                Ok(false) => {}
                // Only a new look tells what has happened meanwhile.
                Err(error) if error.may_pass() || error.is_overtaken() => delay = error,
                Err(error) => return Err(error),
            }
            thread::sleep(LOOK_EVERY);
        }
        Err(delay.about("the last one under this id does not end"))
    }

    /// Acts as the producer of `last`. Returns whether all markers are written.
    fn step_to_finish(&mut self, last: &TransactionState) -> Result<bool, Error> {
        let repairs_commit = COMMIT_REPAIR_TIMEOUTS_MS.contains(&last.transaction_timeout_ms);
        let outcome = match (last.transaction_state.as_str(), repairs_commit) {
            ("PrepareCommit" | "PrepareAbort" | "PrepareEpochFence", _) => return Ok(false),
            // Unlike a new epoch, this cannot erase a commit that gets there first.
            ("Ongoing", false) => {
                let request = self.end_request(Outcome::Abort);
                return self
                    .brokers
                    .persist(TIMEOUT, |brokers| ask_to_end(brokers, &request))
                    .map(|()| false);
            }
            ("CompleteCommit", false) => Outcome::Commit,
            (_, false) => Outcome::Abort,
            ("CompleteAbort", true) => {
                warn!(
                    "Kafka aborted the repair of the last commit of {}. If a partition had no leader at \
                     that commit, its part of the batch is lost: see docs/guarantees.md",
                    last.transactional_id.escape_debug()
                );
                Outcome::Commit
            }
            // In the same epoch, since a new one would abort what is open.
            (_, true) => return self.write_markers(Outcome::Commit).map(|()| true),
        };
        // It is tried once, since the look is soon out of date.
        self.start_repair_epoch(outcome, None)?;
        self.write_markers(outcome).map(|()| true)
    }

    /// For this producer's own transaction. Leaves it in a new epoch.
    pub(super) fn repair(&mut self, outcome: Outcome) -> Result<(), Error> {
        self.start_repair_epoch(outcome, Some(TIMEOUT * 2))?;
        self.write_markers(outcome)?;
        self.start_epoch()
    }

    /// Tells the next producer with this id that it has nothing to repair. If this fails, that one repairs.
    pub fn mark_settled(&mut self, limit: Duration) {
        let _ = self.start_epoch_with(SETTLED_TIMEOUT_MS, Some(limit));
    }

    fn write_markers(&mut self, outcome: Outcome) -> Result<(), Error> {
        for _ in 0..MOST_REPEATS {
            self.open_scope()?;
            if self.end_undisturbed(outcome)? {
                return Ok(());
            }
        }
        Err(Error::local("its leaders keep changing"))
    }

    /// A transaction that holds records must never pass for a repair.
    pub(super) fn ordinary_timeout_ms(&self) -> i32 {
        let wanted_ms = self.timeout.as_millis() as i32;
        wanted_ms
            - i32::from(COMMIT_REPAIR_TIMEOUTS_MS.contains(&wanted_ms) || wanted_ms == SETTLED_TIMEOUT_MS)
    }

    fn start_repair_epoch(&mut self, outcome: Outcome, limit: Option<Duration>) -> Result<(), Error> {
        if outcome == Outcome::Abort {
            return self.start_epoch_with(self.ordinary_timeout_ms(), limit);
        }
        let too_long = Cause::Refused(ResponseError::InvalidTransactionTimeout);
        let mut tries =
            COMMIT_REPAIR_TIMEOUTS_MS.iter().map(|&timeout_ms| self.start_epoch_with(timeout_ms, limit));
        let settled = tries.find(|outcome| !outcome.as_ref().is_err_and(|error| error.cause == too_long));
        settled.unwrap_or(Err(ResponseError::InvalidTransactionTimeout.into()))
    }

    fn last_transaction(&mut self) -> Result<Option<TransactionState>, Error> {
        let Some(id) = &self.transactional_id else { return Ok(None) };
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![id.clone()]);
        self.brokers.persist(TIMEOUT, |brokers| {
            let ask = |link: &mut Link| link.knows(&request).then(|| link.ask(&request)).transpose();
            let answer = brokers.with_coordinator(Coordinator::Transaction, id, ask)?;
            let last = answer.and_then(|answer| answer.transaction_states.into_iter().next());
            let last = last.filter(|it| it.error_code != ResponseError::TransactionalIdNotFound.code());
            last.map(|last| Error::check(last.error_code).map(|()| last)).transpose()
        })
    }
}
