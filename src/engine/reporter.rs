//! Reports the engine's status, and logs its troubles without flooding the log.

use std::sync::Arc;
use std::time::Duration;

use tracing::{error, info};

use super::recovery::Phase;
use super::{Listener, Ownership, Pace, ShardState, Status};
use crate::store::Size;

const PROGRESS_EVERY: Duration = Duration::from_secs(2);
const SAME_ERROR_EVERY: Duration = Duration::from_secs(10);

/// Lets something happen at most once in a period.
#[derive(Default)]
pub struct RateLimit(Option<Duration>);

impl RateLimit {
    pub fn allows(&mut self, period: Duration, now: Duration) -> bool {
        let is_allowed = self.0.is_none_or(|last| now.saturating_sub(last) >= period);
        if is_allowed {
            self.0 = Some(now);
        }
        is_allowed
    }
}

pub struct Reporter {
    pub listener: Arc<dyn Listener>,
    /// The last failure, until a batch commits again.
    failure: Option<String>,
    size: Size,
    was_running: bool,
    status: RateLimit,
    progress: RateLimit,
    errors: RateLimit,
}

/// What the engine is doing now.
pub struct Activity<'a> {
    pub phase: &'a Phase,
    pub ownership: &'a Ownership,
    pub is_standby: bool,
    /// The records that the phase has yet to read.
    pub remaining: u64,
    /// What holds the engine up, whatever its phase.
    pub obstacle: Option<String>,
}

impl Reporter {
    pub fn new(listener: Arc<dyn Listener>) -> Self {
        let [status, progress, errors] = Default::default();
        Self { listener, failure: None, size: Size::default(), was_running: false, status, progress, errors }
    }

    pub fn failed(&mut self, failure: String, now: Duration) {
        if self.failure.as_ref() != Some(&failure) {
            self.errors = RateLimit::default();
        }
        if self.errors.allows(SAME_ERROR_EVERY, now) {
            error!("{failure}");
        }
        self.failure = Some(failure);
    }

    pub fn has_failure(&self) -> bool {
        self.failure.is_some()
    }

    pub fn recovered(&mut self) {
        if self.failure.take().is_some() {
            info!("Recovered");
        }
    }

    pub fn set_size(&mut self, size: Size) {
        self.size = size;
    }

    /// True every 100 ms, and at once when the engine starts or stops running.
    pub fn is_due(&mut self, phase: &Phase, now: Duration) -> bool {
        let is_running = *phase == Phase::Running;
        let has_changed = std::mem::replace(&mut self.was_running, is_running) != is_running;
        self.status.allows(Pace::IDLE_WAIT, now) || has_changed
    }

    pub fn report(&mut self, activity: Activity, now: Duration) {
        let Activity { phase, ownership, is_standby, remaining, obstacle } = activity;
        let owned_state = match phase {
            Phase::Running => ShardState::Active,
            Phase::Draining(_) => ShardState::Draining,
            _ => ShardState::Restoring,
        };
        let state_of = |shard| match ownership.owns(shard) {
            true => Some((shard, owned_state)),
            false => is_standby.then_some((shard, ShardState::Standby)),
        };
        let status = Status {
            not_ready: match (obstacle.or_else(|| self.failure.clone()), phase.why_not_running(remaining)) {
                (Some(cause), Some(phase)) => Some(format!("{cause}; {phase}")),
                (cause, phase) => cause.or(phase),
            },
            shards: (0..ownership.layout().shards).filter_map(state_of).collect(),
            restore_remaining_records: if phase.decides() { 0 } else { remaining },
            state_ids: self.size.ids,
            state_bytes: self.size.bytes,
        };
        self.listener.status(&status);
        // Every recovery reads a few markers, so only one that takes a while logs its progress.
        if remaining == 0 {
            self.progress = RateLimit(Some(now));
        } else if let Some(reason) = &status.not_ready
            && self.progress.allows(PROGRESS_EVERY, now)
        {
            info!("Not ready: {reason}");
        }
    }
}
