//! The engine as a machine that takes one short step at a time.

use std::sync::Arc;
use std::time::Duration;

use tracing::debug;

use super::flaw::Flaw;
use super::intake::Intake;
use super::pacing::Pacing;
use super::pipeline::{Ended, Pipeline};
use super::recovery::{Phase, Recovery, Resources};
use super::reporter::{Activity, RateLimit, Reporter};
use super::{
    CommitTimes, Decider, Fault, Halt, Listener, Log, Offsets, Ownership, Progress, Rebalance, Shards,
    Throttled,
};
use crate::store::State;

/// The pause after a failure. It doubles with each failure in a row.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const MAINTAIN_EVERY: Duration = Duration::from_millis(500);
/// A commit that takes longer is waiting for a broker that does not answer.
const SLOW_COMMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct EngineSettings {
    pub standby: bool,
    pub commit_interval: Duration,
    /// More than one are taken from rayon's global pool.
    pub threads: usize,
}

/// When the next step is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Now,
    /// When the log has news, or after this long.
    After(Duration),
    Done,
}

impl Pace {
    pub(super) const IDLE_WAIT: Duration = Duration::from_millis(100);
    const IDLE: Self = Self::After(Self::IDLE_WAIT);

    fn now_if(has_work: bool) -> Self {
        if has_work { Self::Now } else { Self::IDLE }
    }
}

pub struct Engine<D: Decider, L, S> {
    pub decider: D,
    pub log: L,
    pub state: S,
    settings: EngineSettings,
    ownership: Ownership,
    recovery: Recovery,
    intake: Intake,
    pipeline: Pipeline<D::Effects>,
    pacing: Pacing,
    reporter: Reporter,
    maintenance: RateLimit,
    course: Course,
}

enum Course {
    Working,
    /// After a failure.
    PausedUntil(Duration),
    /// The decider has left some records for later, for this reason.
    Waiting(String),
    /// Reading no more, and ending with this result after a last commit.
    Stopping(Result<(), Fault>),
}

impl<D: Decider, L: Log, S: State> Engine<D, L, S> {
    pub fn new(settings: EngineSettings, decider: D, log: L, state: S, listener: Arc<dyn Listener>) -> Self {
        Self {
            decider,
            log,
            state,
            ownership: Ownership::default(),
            recovery: Recovery::new(settings.standby),
            intake: Intake::default(),
            pipeline: Pipeline::default(),
            pacing: Pacing::new(settings.commit_interval),
            reporter: Reporter::new(listener),
            maintenance: RateLimit::default(),
            course: Course::Working,
            settings,
        }
    }

    /// Makes the engine read the input up to `ends`, and stop there.
    pub fn stop_at(&mut self, ends: Offsets) {
        self.intake.stop_at(ends);
    }

    /// Makes the engine commit what is decided, and end. Call it before each further step.
    pub fn stop(&mut self) {
        if !matches!(self.course, Course::Stopping(_)) {
            self.course = Course::Stopping(Ok(()));
        }
    }

    /// Committed state, or why it cannot be trusted now.
    pub fn shards(&self) -> Result<Shards<'_, S>, String> {
        let shards = Shards { ownership: &self.ownership, state: &self.state };
        self.recovery.phase().why_not_running(self.remaining()).map_or(Ok(shards), Err)
    }

    /// An error is final: the engine recovers from all others by itself. `now` is a monotonic clock's time.
    pub fn step(&mut self, now: Duration) -> Result<Pace, Fault> {
        let pace = self.try_step(now).unwrap_or_else(|fault| {
            self.fail("Failed to check idempotency", fault, now);
            Pace::Now
        });
        match (pace, &self.course) {
            (Pace::Done, Course::Stopping(Err(fault))) => Err(fault.clone()),
            _ => Ok(pace),
        }
    }

    fn try_step(&mut self, now: Duration) -> Result<Pace, Fault> {
        self.collect_outcome(now)?;
        if matches!(self.course, Course::Stopping(_)) {
            return Ok(self.finish(now));
        }
        self.report(now)?;
        if let Some(rebalance) = self.log.pending_rebalance() {
            return self.rebalance(&rebalance);
        }
        if let Some(fault) = self.log.take_fault() {
            return Err(fault);
        }
        match self.recovery.phase() {
            _ if matches!(self.course, Course::PausedUntil(end) if now < end) => Ok(Pace::IDLE),
            Phase::Starting if self.pipeline.is_committing() => Ok(Pace::IDLE),
            Phase::Starting => Ok(self.start_recovery()),
            Phase::Checking | Phase::Fencing | Phase::Waiting | Phase::Locating => {
                let mut with =
                    Resources { log: &mut self.log, state: &mut self.state, ownership: &mut self.ownership };
                self.recovery.advance(&mut with).map(Pace::now_if)
            }
            // A standby keeps following the changelogs meanwhile.
            Phase::Joining => self.restore(),
            Phase::Warming(_) | Phase::Restoring(_) | Phase::Draining(_) => self.catch_up(now),
            Phase::Running if self.intake.has_reached_ends(&self.log, &mut self.state) => {
                self.pacing.open(now);
                self.stop();
                Ok(Pace::Now)
            }
            Phase::Running => self.run(now),
        }
    }

    /// The broker checks a transaction's group generation, but not who owns its partitions, and the
    /// generation rises once the rebalance is accepted. So no batch may be committing at that point.
    fn rebalance(&mut self, rebalance: &Rebalance) -> Result<Pace, Fault> {
        if rebalance.changes_ownership() {
            if self.pipeline.is_committing() && !Flaw::BatchOutlivesAssignment.is_on() {
                return Ok(Pace::IDLE);
            }
            self.ownership.apply(rebalance);
            self.pacing.start_small();
            self.recover(Course::Working);
        }
        self.log.accept_rebalance()?;
        Ok(Pace::Now)
    }

    /// A stop that needed a commit is cancelled too. Its cause is met again after the recovery.
    fn recover(&mut self, course: Course) {
        self.recovery.restart();
        self.course = course;
    }

    fn fail(&mut self, what: &str, fault: Fault, now: Duration) {
        let pause = FIRST_PAUSE * (1 << self.recovery.count_failure().min(8));
        self.recover(Course::PausedUntil(now + pause.min(LONGEST_PAUSE)));
        self.pacing.start_small();
        match &fault {
            Fault::Fatal(_) | Fault::Misconfigured(_) => return self.course = Course::Stopping(Err(fault)),
            Fault::Rebalanced => return debug!("{what}: {fault}"),
            Fault::State(cause) => self.state.close(cause),
            Fault::Kafka(_) | Fault::RecordsRefused(_) => {}
        }
        self.reporter.failed(format!("{what}: {fault}"), now);
    }

    /// Drops all that is uncommitted. If it were kept, the events that are read again would look like
    /// repeats, and would be lost.
    fn start_recovery(&mut self) -> Pace {
        self.pipeline.start_over(&self.ownership);
        self.pacing.discard_batch();
        self.intake.seek(Offsets::new());
        self.recovery.begin(&mut self.log);
        Pace::Now
    }

    fn restore(&mut self) -> Result<Pace, Fault> {
        self.intake.poll(&mut self.log, &mut self.state, None, self.settings.threads).map(Pace::now_if)
    }

    fn catch_up(&mut self, now: Duration) -> Result<Pace, Fault> {
        let was_deciding = self.recovery.phase().decides();
        let pace = if was_deciding { self.run(now)? } else { self.restore()? };
        // These logs end in markers, so only the position shows that the end is reached.
        self.intake.skip_markers(&self.log, &mut self.state);
        let mut with =
            Resources { log: &mut self.log, state: &mut self.state, ownership: &mut self.ownership };
        if !self.recovery.finish_reading(&mut with, self.intake.positions())? {
            return Ok(pace);
        }
        if self.recovery.phase().decides() && !was_deciding {
            self.start_deciding(now);
        }
        Ok(Pace::Now)
    }

    fn start_deciding(&mut self, now: Duration) {
        self.pipeline.resume_from(self.recovery.committed().clone());
        self.intake.seek(self.recovery.start_offsets(|_| true));
        // Only a commit shows that a failure is over, unless the instance owns nothing to commit.
        if self.intake.positions().is_empty() {
            self.reporter.recovered();
        } else if self.reporter.has_failure() {
            self.pacing.recommit_soon(now);
        }
    }

    /// Decides what has arrived, and submits the batch when it is due.
    fn run(&mut self, now: Duration) -> Result<Pace, Fault> {
        let has_more = self.is_full() || self.decide(now)?;
        if matches!(self.course, Course::Stopping(_)) {
            return Ok(Pace::Now);
        }
        self.keep_offsets_fresh(now);
        let is_growing = has_more && !self.is_full();
        if self.pacing.is_due(is_growing, now) && !self.pipeline.is_committing() {
            if let Some(throttle) = self.pacing.throttle_left(now) {
                return Ok(if is_growing { Pace::Now } else { Pace::After(throttle.min(Pace::IDLE_WAIT)) });
            }
            if let Some(linger) =
                self.pacing.linger_left(now).filter(|_| !has_more && self.log.is_catching_up())
            {
                return Ok(Pace::After(linger));
            }
            self.submit(now);
        }
        Ok(Pace::now_if(has_more && !self.is_full()))
    }

    fn is_full(&self) -> bool {
        self.pacing.is_full(self.pipeline.weight())
    }

    /// Decides one chunk. Returns whether more can be decided at once.
    fn decide(&mut self, now: Duration) -> Result<bool, Fault> {
        let room = self.pacing.room_under_quota(self.pipeline.weight(), now);
        let has_more = self.intake.poll(&mut self.log, &mut self.state, room, self.settings.threads)?;
        // The producer has learned the time before any phase that decides.
        let now_ms = self.log.broker_time_ms().unwrap_or_default();
        let shards = Shards { ownership: &self.ownership, state: &self.state };
        let transaction = &mut self.pipeline.transaction(&self.ownership, now_ms);
        let Progress { decided, halt } = self.decider.decide(self.intake.chunk(), shards, transaction)?;
        assert!(
            halt.is_some() || decided == self.intake.chunk().fetched.len(),
            "a decider must say why it halts"
        );
        self.intake.consume(decided);
        if decided > 0 || self.pipeline.has_work() {
            self.pacing.open(now);
        }
        self.course = match halt {
            None => Course::Working,
            Some(Halt::Wait(reason)) => Course::Waiting(reason),
            Some(Halt::Stop(fault)) => Course::Stopping(Err(fault)),
        };
        Ok(has_more && matches!(self.course, Course::Working))
    }

    /// Without this, retention would leave a quiet partition's offset out of range.
    fn keep_offsets_fresh(&mut self, now: Duration) {
        if self.pacing.is_offset_check_due(now) {
            self.intake.skip_markers(&self.log, &mut self.state);
            let positions = self.intake.positions();
            if !positions.is_empty()
                && (positions != self.pipeline.offsets() || self.pacing.is_recommit_due(now))
            {
                self.pacing.open(now);
            }
        }
    }

    fn submit(&mut self, now: Duration) {
        self.pipeline.submit(&mut self.log, &self.ownership, self.intake.positions(), now);
        self.pacing.submitted(now);
    }

    fn finish(&mut self, now: Duration) -> Pace {
        if !self.pipeline.is_committing() {
            if !self.recovery.phase().decides() || !self.pacing.is_open() {
                return Pace::Done;
            }
            self.submit(now);
        }
        Pace::IDLE
    }

    fn collect_outcome(&mut self, now: Duration) -> Result<(), Fault> {
        match self.pipeline.collect(&mut self.log, &mut self.state, now)? {
            None => {}
            Some(Ended::Committed { effects, weight, took, throttle, applied }) => {
                let now_ms = self.log.broker_time_ms().unwrap_or_default();
                self.decider.committed(effects, CommitTimes { took, now_ms, monotonic: now });
                self.reporter.listener.throttled(Throttled::Writing, throttle);
                self.pacing.committed(weight, took, throttle, now);
                if self.recovery.phase().decides() {
                    self.recovery.reset_failures();
                    self.reporter.recovered();
                }
                applied?;
            }
            Some(Ended::Refused) => {
                self.reporter.listener.not_committed(false);
                self.recover(Course::Working);
            }
            Some(Ended::Failed(fault)) => {
                self.reporter.listener.not_committed(fault == Fault::Rebalanced);
                self.fail("Failed to commit", fault, now);
            }
        }
        Ok(())
    }

    fn remaining(&self) -> u64 {
        self.recovery.remaining(&self.state, self.intake.positions())
    }

    fn report(&mut self, now: Duration) -> Result<(), Fault> {
        if !self.reporter.is_due(self.recovery.phase(), now) {
            return Ok(());
        }
        let activity = Activity {
            phase: self.recovery.phase(),
            ownership: &self.ownership,
            is_standby: self.settings.standby,
            remaining: self.remaining(),
            obstacle: self.obstacle(now),
        };
        self.reporter.listener.throttled(Throttled::Reading, self.log.take_read_throttle());
        self.reporter.report(activity, now);
        if self.maintenance.allows(MAINTAIN_EVERY, now) {
            self.reporter.set_size(self.state.maintain(self.log.broker_time_ms())?);
        }
        Ok(())
    }

    fn obstacle(&self, now: Duration) -> Option<String> {
        let committing_for = self.pipeline.committing_since().map_or(Duration::ZERO, |since| now - since);
        self.log.read_trouble().or_else(|| match &self.course {
            _ if committing_for > SLOW_COMMIT => {
                Some(format!("a commit has been waiting for the brokers for {} s", committing_for.as_secs()))
            }
            Course::Waiting(reason) => Some(reason.clone()),
            _ => None,
        })
    }
}
