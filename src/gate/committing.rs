//! When a batch closes, and what follows from its outcome. One batch is decided while the one
//! before it commits.

use std::mem;
use std::time::Duration;

use super::decide::{Draft, Effects};
use super::recovery::Phase;
use super::refusals::Refusals;
use super::{Gate, Now, Pace, Throttled};
use crate::engine::batch_size::BatchSize;
use crate::engine::flaw::Flaw;
use crate::engine::{Batch, Committed, Fault, Log, Offsets, Topic};
use crate::store::State;

/// After a recovery, whose cause may still be there, this many batches write the output last.
const CAREFUL_COMMITS: u32 = 7;
/// After a commit, the next batch waits for the records that came meanwhile: at most half as long, and this.
const LONGEST_REST: Duration = Duration::from_millis(3);
/// How often offsets that only passed transaction markers are committed.
const MARKERS_EVERY: Duration = Duration::from_secs(1);
/// The broker drops the offsets of unsubscribed topics after seven days, even in a live group.
const RECOMMIT_EVERY: Duration = Duration::from_secs(3600);

pub struct Pipeline {
    pub draft: Draft,
    /// The effects of the batch under way.
    pub committing: Effects,
    pub size: BatchSize,
    pub refusals: Refusals,
    /// The offsets that were last submitted or recovered.
    pub submitted: Offsets,
    spare: Batch,
    careful_commits: u32,
    opened_at: Option<Duration>,
    committing_since: Option<Duration>,
    submitted_at: Option<Duration>,
    markers_skipped_at: Duration,
    rests_until: Duration,
    throttled_until: Duration,
}

impl Pipeline {
    pub fn new(input_topic: &str) -> Self {
        Self {
            draft: Draft::new(input_topic),
            committing: Effects::default(),
            size: BatchSize::default(),
            refusals: Refusals::default(),
            submitted: Offsets::new(),
            spare: Batch::default(),
            careful_commits: CAREFUL_COMMITS,
            opened_at: None,
            committing_since: None,
            submitted_at: None,
            markers_skipped_at: Duration::ZERO,
            rests_until: Duration::ZERO,
            throttled_until: Duration::ZERO,
        }
    }

    pub fn open(&mut self, now: Now) {
        self.opened_at.get_or_insert(now.steady);
    }

    fn has_draft(&self) -> bool {
        self.opened_at.is_some()
    }

    pub fn is_committing(&self) -> bool {
        self.committing_since.is_some()
    }

    pub fn is_full(&self) -> bool {
        self.draft.weight() >= self.size.max_weight
    }

    pub fn committing_for(&self, now: Now) -> Duration {
        self.committing_since.map_or(Duration::ZERO, |since| now.steady - since)
    }

    /// Commits soon even if no record comes, but leaves records the time to come first.
    pub fn commit_soon(&mut self, now: Now) {
        (self.submitted_at, self.markers_skipped_at) = (None, now.steady);
    }

    /// Drops all that is uncommitted.
    pub fn discard(&mut self) {
        self.draft.batch.clear();
        self.draft.effects.clear();
        self.opened_at = None;
        self.careful_commits = CAREFUL_COMMITS;
    }
}

impl<L: Log, S: State> Gate<L, S> {
    /// Decides what has arrived. A batch closes as soon as the input is dry, so light traffic waits
    /// for no timer, and under load it grows for as long as the last one takes to commit.
    pub(super) fn run(&mut self, now: Now) -> Result<Pace, Fault> {
        let more = self.pipeline.is_full() || self.consume(now)?;
        if self.ending.is_some() {
            return Ok(Pace::Busy);
        }
        if now.steady - self.pipeline.markers_skipped_at >= MARKERS_EVERY {
            self.pipeline.markers_skipped_at = now.steady;
            self.skip_markers();
            // Without this, retention would leave a quiet partition's offset out of range.
            let stale = self.pipeline.submitted_at.is_none_or(|at| now.steady - at >= RECOMMIT_EVERY);
            if !self.cursor.is_empty() && (stale || self.cursor != self.pipeline.submitted) {
                self.pipeline.open(now);
            }
        }
        let pipeline = &self.pipeline;
        let due = pipeline.opened_at.is_some_and(|opened_at| {
            !more || pipeline.is_full() || now.steady - opened_at >= self.settings.commit_interval
        });
        if due && !pipeline.is_committing() {
            // Waited out here, where neither a transaction nor a rebalance waits with it.
            if now.steady < pipeline.throttled_until {
                let rest = Pace::Rest((pipeline.throttled_until - now.steady).min(Pace::IDLE_WAIT));
                return Ok(if more && !pipeline.is_full() { Pace::Busy } else { rest });
            }
            if !more && now.steady < pipeline.rests_until && self.log.is_catching_up() {
                return Ok(Pace::Rest(pipeline.rests_until - now.steady));
            }
            self.submit(now);
        }
        Ok(Pace::busy_if(more && !self.pipeline.is_full()))
    }

    pub(super) fn finish(&mut self, now: Now) -> Pace {
        if self.pipeline.is_committing() {
            return Pace::Idle;
        }
        if !self.phase.decides() || !self.pipeline.has_draft() {
            return Pace::Done;
        }
        self.submit(now);
        Pace::Idle
    }

    fn submit(&mut self, now: Now) {
        let pipeline = &mut self.pipeline;
        let mut batch = mem::replace(&mut pipeline.draft.batch, mem::take(&mut pipeline.spare));
        mem::swap(&mut pipeline.draft.effects, &mut pipeline.committing);
        batch.offsets.clone_from(&self.cursor);
        batch.output_last = pipeline.careful_commits > 0;
        pipeline.submitted.clone_from(&self.cursor);
        pipeline.opened_at = None;
        (pipeline.committing_since, pipeline.submitted_at) = (Some(now.steady), Some(now.steady));
        self.log.submit(batch);
    }

    pub(super) fn collect_outcome(&mut self, now: Now) -> Result<(), Fault> {
        let Some(since) = self.pipeline.committing_since else { return Ok(()) };
        let Some((mut batch, outcome)) = self.log.outcome() else { return Ok(()) };
        self.pipeline.committing_since = None;
        let applied = match outcome {
            Ok(committed) => self.committed(&batch, &committed, now.steady - since, now),
            Err(fault) => self.not_committed(&batch, fault, now),
        };
        batch.clear();
        self.pipeline.spare = batch;
        self.pipeline.committing.clear();
        applied
    }

    fn committed(
        &mut self,
        batch: &Batch,
        committed: &Committed,
        took: Duration,
        now: Now,
    ) -> Result<(), Fault> {
        let (pipeline, throttle) = (&mut self.pipeline, committed.throttle);
        self.watcher.committed(&pipeline.committing.tally, took, now.broker_ms.unwrap_or_default());
        self.watcher.throttled(Throttled::Writing, throttle);
        pipeline.committing.spans.drain(..).for_each(|span| span.committed());
        self.reporter.note_dead_letters(&pipeline.committing.tally, self.learn_until.is_some(), now);
        pipeline.rests_until = now.steady + (took / 2).min(LONGEST_REST);
        pipeline.throttled_until = now.steady + throttle;
        pipeline.size.committed(batch.weight(), throttle, now.steady);
        pipeline.careful_commits = pipeline.careful_commits.saturating_sub(1);
        pipeline.refusals.keep_uncommitted(&batch.offsets);
        if self.phase.decides() {
            self.failures = 0;
            self.reporter.clear_trouble();
        }
        self.apply(&committed.changelog_ends)
    }

    /// It may have committed all the same. Recovery finds out, from the offsets and the changelog.
    fn not_committed(&mut self, batch: &Batch, fault: Fault, now: Now) -> Result<(), Fault> {
        if Flaw::KeepStateAfterFailure.is_on() {
            self.apply(&Offsets::new())?;
        }
        self.watcher.not_committed(fault == Fault::Rebalanced);
        // A changelog that refuses records is broken. Making every event a dead letter would not help.
        if let Fault::RecordsRefused(refusals) = &fault
            && refusals.iter().all(|refusal| refusal.partition.topic != Topic::Changelog)
        {
            (self.phase, self.ending) = (Phase::Starting, None);
            return self.pipeline.refusals.add(batch, refusals);
        }
        self.fail("Failed to commit", fault, now);
        Ok(())
    }

    fn apply(&mut self, changelog_ends: &Offsets) -> Result<(), Fault> {
        for &(key, stored) in &self.pipeline.committing.changes {
            self.state.put(key, stored)?;
        }
        changelog_ends.iter().for_each(|(place, &end)| self.state.advance(place.number, end));
        Ok(())
    }
}
