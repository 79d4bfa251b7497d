//! Writes the markers that Kafka 4 leaves out for a partition without a leader (KAFKA-20734).
//!
//! Readers of such a partition wait for ever, and the producer's next marker there decides its records,
//! whatever their own outcome was. So an empty transaction with that outcome goes first.
//!
//! Kafka aborts what a dead producer left open, and forgets a commit at the next epoch. The one thing
//! that it keeps for an epoch is the timeout. So a commit is repaired in an epoch with a telltale
//! timeout, by which the next producer knows to finish it.

use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::DescribeTransactionsRequest;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use tracing::warn;

use super::producer::ask_for_epoch;
use super::transaction::Scope;
use super::{Outcome, Producer};
use crate::gate::Place;
use crate::kafka::connection::TIMEOUT;
use crate::kafka::wire::brokers::Coordinator;
use crate::kafka::wire::link::Link;
use crate::kafka::wire::{Cause, Error, text};

const MOST_REPEATS: usize = 3;
const LOOK_EVERY: Duration = Duration::from_millis(5);
/// The longest that the broker allows is used, so that a restart comes in time. It holds no reader up.
const TELLTALE_TIMEOUTS_MS: [i32; 4] = [899_777, 299_777, 59_777, 777];

impl Producer {
    /// Fences any other producer with this id, and finishes the last transaction that had it. That one
    /// held offsets of `group`, and can lack markers only in the `unsettled` places.
    pub fn take_over(&mut self, group: &str, unsettled: Vec<Place>) -> Result<(), Error> {
        self.scope = Scope { group: text(group), places: unsettled };
        let deadline = Instant::now() + TIMEOUT * 2;
        while Instant::now() < deadline {
            let Some(last) = self.last_transaction()? else { return self.start_epoch() };
            let was_repairing = TELLTALE_TIMEOUTS_MS.contains(&last.transaction_timeout_ms);
            match (last.transaction_state.as_str(), was_repairing) {
                ("PrepareCommit" | "CompleteCommit", false) => return self.repair(Outcome::Commit),
                // Its commit may be under way, so only the next look tells how it has ended.
                ("Ongoing", false) => self.fence()?,
                (_, false) => return self.repair(Outcome::Abort),
                ("PrepareEpochFence" | "PrepareAbort" | "CompleteAbort", true) => {
                    warn!(
                        "Kafka aborted the repair of this instance's last commit. If a partition had no \
                         leader at that commit, its part of the batch is lost: see docs/guarantees.md"
                    );
                    return self.repair(Outcome::Commit);
                }
                (_, true) => match self.finish_repair(&last) {
                    Err(error) if error.is_fenced() => {}
                    finished => return finished.and_then(|()| self.start_epoch()),
                },
            }
            thread::sleep(LOOK_EVERY);
        }
        Err(Error::local("the last one under this id does not end"))
    }

    /// Leaves the producer in a new epoch.
    pub(super) fn repair(&mut self, outcome: Outcome) -> Result<(), Error> {
        match outcome {
            Outcome::Commit => self.start_telltale_epoch()?,
            Outcome::Abort => self.start_epoch()?,
        }
        self.write_markers(outcome)?;
        self.start_epoch()
    }

    /// In the other producer's epoch, since a new one would abort what that left open.
    fn finish_repair(&mut self, last: &TransactionState) -> Result<(), Error> {
        let own = (self.id, self.epoch);
        (self.id, self.epoch) = (last.producer_id, last.producer_epoch);
        let finished = self.write_markers(Outcome::Commit);
        // With the other's identity, both could be given the same next epoch.
        (self.id, self.epoch) = own;
        finished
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

    /// Aborts what is open, unless it is already ending, and waits for neither.
    fn fence(&mut self) -> Result<(), Error> {
        let request = self.epoch_request(self.ordinary_timeout_ms());
        self.brokers.persist(TIMEOUT, |brokers| match ask_for_epoch(brokers, &request) {
            Err(error) if !error.is_early() => Err(error),
            _ => Ok(()),
        })
    }

    /// A transaction that holds records must never pass for a repair.
    pub(super) fn ordinary_timeout_ms(&self) -> i32 {
        let wanted_ms = self.timeout.as_millis() as i32;
        wanted_ms - i32::from(TELLTALE_TIMEOUTS_MS.contains(&wanted_ms))
    }

    fn start_telltale_epoch(&mut self) -> Result<(), Error> {
        let too_long = Cause::Refused(ResponseError::InvalidTransactionTimeout);
        let mut tries = TELLTALE_TIMEOUTS_MS.into_iter().map(|timeout_ms| self.start_epoch_with(timeout_ms));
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
