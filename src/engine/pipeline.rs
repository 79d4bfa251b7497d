//! The two batches in flight: one is decided while the one before it commits.

use std::mem;
use std::time::Duration;

use super::flaw::Flaw;
use super::refusals::Refusals;
use super::{Batch, Committed, Draft, Fault, Log, Offsets, Ownership, Topic, Transaction};
use crate::store::{State, StoreError};

/// After a recovery, this many batches write the output last. See [`Batch::steps`].
const CAREFUL_COMMITS: u32 = 7;

#[derive(Default)]
pub struct Pipeline<E> {
    open: Draft<E>,
    /// Its records are with the log.
    committing: Draft<E>,
    committing_since: Option<Duration>,
    /// The version of the assignment that the last recovery restored.
    assignment: u64,
    /// The offsets that were last submitted, or that the last recovery found.
    offsets: Offsets,
    refusals: Refusals,
    careful_commits: u32,
}

/// How a batch's transaction ended.
pub enum Ended<E> {
    /// `applied` is an error if the store has failed. The batch has committed all the same.
    Committed {
        effects: E,
        weight: usize,
        took: Duration,
        throttle: Duration,
        applied: Result<(), StoreError>,
    },
    /// A broker refused some records. The next try leaves them out.
    Refused,
    /// It may have committed all the same. Recovery finds out, from the offsets and the changelog.
    Failed(Fault),
}

impl<E: Default> Pipeline<E> {
    /// Drops the open batch. Call it when no batch is committing.
    pub fn start_over(&mut self, ownership: &Ownership) {
        self.open.clear();
        self.assignment = ownership.version();
        self.careful_commits = CAREFUL_COMMITS;
    }

    pub fn offsets(&self) -> &Offsets {
        &self.offsets
    }

    pub fn resume_from(&mut self, committed: Offsets) {
        self.offsets = committed;
    }

    pub fn weight(&self) -> usize {
        self.open.weight()
    }

    pub fn has_work(&self) -> bool {
        self.open.has_effects || self.weight() > 0
    }

    pub fn committing_since(&self) -> Option<Duration> {
        self.committing_since
    }

    pub fn is_committing(&self) -> bool {
        self.committing_since.is_some()
    }

    pub fn transaction<'a>(&'a mut self, ownership: &'a Ownership, now_ms: i64) -> Transaction<'a, E> {
        self.open.transaction(ownership, now_ms).following(&self.committing, &self.refusals)
    }

    /// Hands the open batch to the log, with `offsets`.
    pub fn submit(&mut self, log: &mut impl Log, ownership: &Ownership, offsets: &Offsets, now: Duration) {
        self.open.log_updates();
        self.assert_invariants(ownership, offsets);
        mem::swap(&mut self.open, &mut self.committing);
        let mut batch = mem::take(&mut self.committing.batch);
        batch.offsets.clone_from(offsets);
        batch.output_last = self.careful_commits > 0;
        self.offsets.clone_from(offsets);
        self.committing_since = Some(now);
        log.submit(batch);
    }

    fn assert_invariants(&self, ownership: &Ownership, offsets: &Offsets) {
        assert!(!self.is_committing(), "only one batch may commit at a time");
        assert_eq!(
            self.assignment,
            ownership.version(),
            "a batch must commit under the assignment that decided it"
        );
        for (partition, last) in &self.offsets {
            assert!(
                offsets.get(partition) >= Some(last),
                "the offset of {partition} must not go back from {last}"
            );
        }
        for written in self.open.batch.partitions().filter(|it| it.topic == Topic::Changelog) {
            assert!(ownership.owns(written.number), "only its owner may write {written}");
        }
    }

    /// Takes the committing batch back if its transaction has ended. Only now do its changes reach `state`.
    pub fn collect(
        &mut self,
        log: &mut impl Log,
        state: &mut impl State,
        now: Duration,
    ) -> Result<Option<Ended<E>>, Fault> {
        let Some(since) = self.committing_since else { return Ok(None) };
        let Some((batch, outcome)) = log.outcome() else { return Ok(None) };
        self.committing_since = None;
        let ended = match outcome {
            Ok(committed) => Ok(self.committed(&batch, committed, state, now - since)),
            Err(fault) => self.failed(&batch, fault, state),
        };
        self.committing.batch = batch;
        self.committing.clear();
        ended.map(Some)
    }

    fn committed(
        &mut self,
        batch: &Batch,
        Committed { changelog_ends, throttle }: Committed,
        state: &mut impl State,
        took: Duration,
    ) -> Ended<E> {
        self.careful_commits = self.careful_commits.saturating_sub(1);
        self.refusals.keep_uncommitted(&batch.offsets);
        let applied = self.committing.apply_to(state).map(|()| {
            changelog_ends.iter().for_each(|(changelog, &end)| state.advance(changelog.number, end));
        });
        let effects = mem::take(&mut self.committing.effects);
        Ended::Committed { effects, weight: batch.weight(), took, throttle, applied }
    }

    fn failed(&mut self, batch: &Batch, fault: Fault, state: &mut impl State) -> Result<Ended<E>, Fault> {
        if Flaw::KeepStateAfterFailure.is_on() {
            self.committing.apply_to(state)?;
        }
        match &fault {
            // A changelog that refuses records is broken. Making every event a dead letter would not help.
            Fault::RecordsRefused(records)
                if records.iter().all(|it| it.partition.topic != Topic::Changelog) =>
            {
                self.refusals.add(batch, records).map(|()| Ended::Refused)
            }
            _ => Ok(Ended::Failed(fault)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Rebalance;

    fn recovered_at(offset: i64) -> (Pipeline<()>, Ownership) {
        let (mut pipeline, ownership) = (Pipeline::default(), Ownership::default());
        pipeline.start_over(&ownership);
        pipeline.resume_from(at(offset));
        pipeline.assert_invariants(&ownership, &at(offset));
        (pipeline, ownership)
    }

    fn at(offset: i64) -> Offsets {
        Offsets::from([(Topic::Reroute.at(0), offset)])
    }

    #[test]
    #[should_panic = "must not go back from 7"]
    fn an_offset_that_goes_back_stops_the_process() {
        let (pipeline, ownership) = recovered_at(7);
        pipeline.assert_invariants(&ownership, &at(6));
    }

    #[test]
    #[should_panic = "under the assignment that decided it"]
    fn a_batch_from_an_earlier_assignment_stops_the_process() {
        let (pipeline, mut ownership) = recovered_at(7);
        ownership.apply(&Rebalance::Lost);
        pipeline.assert_invariants(&ownership, &at(7));
    }
}
