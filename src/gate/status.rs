//! What the gate says about itself: its status, answers about ids, and log lines that do not flood.

use std::time::Duration;

use tracing::{info, warn};

use super::recovery::Phase;
use super::{Gate, Lookup, Now, Pace, ShardState, Status, Tally, Throttled};
use crate::engine::{Fault, Log};
use crate::rule::{IdHash, Reason};
use crate::store::{Key, Size, State};

const MAINTAIN_EVERY: Duration = Duration::from_millis(500);
const PROGRESS_EVERY: Duration = Duration::from_secs(2);
/// A commit that takes longer is waiting for a broker that does not answer.
const SLOW_COMMIT: Duration = Duration::from_secs(5);
const REPEAT_EVERY: Duration = Duration::from_secs(10);

/// Lets something happen at most once in a period.
#[derive(Default)]
struct RateLimit(Option<Duration>);

impl RateLimit {
    fn allows(&mut self, period: Duration, now: Now) -> bool {
        let allowed = self.0.is_none_or(|last| now.steady - last >= period);
        if allowed {
            self.0 = Some(now.steady);
        }
        allowed
    }
}

#[derive(Default)]
pub struct Reporter {
    /// The last failure, until a batch commits again.
    trouble: Option<String>,
    size: Size,
    was_running: bool,
    unlogged_dead_letters: u64,
    status: RateLimit,
    maintenance: RateLimit,
    progress: RateLimit,
    troubles: RateLimit,
    dead_letters: RateLimit,
}

impl Reporter {
    /// Returns whether it is worth a log line.
    pub fn note_trouble(&mut self, trouble: String, now: Now) -> bool {
        if self.trouble.as_ref() != Some(&trouble) {
            self.troubles = RateLimit::default();
        }
        self.trouble = Some(trouble);
        self.troubles.allows(REPEAT_EVERY, now)
    }

    pub fn has_trouble(&self) -> bool {
        self.trouble.is_some()
    }

    pub fn clear_trouble(&mut self) {
        if self.trouble.take().is_some() {
            info!("Recovered");
        }
    }

    pub fn note_dead_letters(&mut self, tally: &Tally, learning: bool, now: Now) {
        self.unlogged_dead_letters += tally.events[Reason::Invalid as usize];
        if let Some((origin, invalid)) = tally.dead_letters.first()
            && !learning
            && self.dead_letters.allows(REPEAT_EVERY, now)
        {
            let others = std::mem::take(&mut self.unlogged_dead_letters) - 1;
            warn!(code = invalid.code, others, "Record {origin} is a dead letter: {}", invalid.message);
        }
    }
}

impl<L: Log, S: State> Gate<L, S> {
    pub(super) fn report(&mut self, now: Now) -> Result<(), Fault> {
        let running = self.phase == Phase::Running;
        let changed = std::mem::replace(&mut self.reporter.was_running, running) != running;
        if !self.reporter.status.allows(Pace::IDLE_WAIT, now) && !changed {
            return Ok(());
        }
        let status = self.status(now);
        self.watcher.throttled(Throttled::Reading, self.log.take_read_throttle());
        self.watcher.status(&status);
        // Every recovery passes a few markers, which is not worth a line.
        if self.remaining() == 0 {
            self.reporter.progress = RateLimit(Some(now.steady));
        } else if let Some(reason) = &status.not_ready
            && self.reporter.progress.allows(PROGRESS_EVERY, now)
        {
            info!("Not ready: {reason}");
        }
        if self.reporter.maintenance.allows(MAINTAIN_EVERY, now) {
            self.reporter.size = self.state.maintain(now.broker_ms)?;
        }
        Ok(())
    }

    fn status(&self, now: Now) -> Status {
        let (remaining, owned_state) = match self.phase {
            Phase::Running => (0, ShardState::Active),
            Phase::Draining(_) => (0, ShardState::Draining),
            _ => (self.remaining(), ShardState::Restoring),
        };
        let state_of = |shard| match &self.assignment {
            Some(partitions) if partitions.contains(&shard) => Some((shard, owned_state)),
            _ => self.settings.standby.then_some((shard, ShardState::Standby)),
        };
        Status {
            not_ready: match (self.why_stuck(now), self.why_not_running()) {
                (Some(cause), Some(phase)) => Some(format!("{cause}; {phase}")),
                (cause, phase) => cause.or(phase),
            },
            shards: (0..self.layout.shards).filter_map(state_of).collect(),
            restore_remaining_records: remaining,
            state_ids: self.reporter.size.ids,
            state_bytes: self.reporter.size.bytes,
        }
    }

    /// What keeps the gate from making progress, whatever its phase.
    fn why_stuck(&self, now: Now) -> Option<String> {
        let committing_for = self.pipeline.committing_for(now);
        let slow_commit = (committing_for > SLOW_COMMIT)
            .then(|| format!("a commit has been waiting for the brokers for {} s", committing_for.as_secs()));
        self.log.read_trouble().or(slow_commit).or_else(|| self.reporter.trouble.clone())
    }

    fn why_not_running(&self) -> Option<String> {
        let remaining = self.remaining();
        Some(match self.phase {
            Phase::Running => return None,
            Phase::Starting | Phase::Checking | Phase::Fencing | Phase::Locating => "starting".into(),
            Phase::Warming(_) => format!("warming up, {remaining} changelog records to restore"),
            Phase::Joining => "joining the group".into(),
            Phase::Waiting => "waiting for the last owner's transaction to end".into(),
            Phase::Restoring(_) => format!("restoring, {remaining} changelog records to go"),
            Phase::Draining(_) => format!("deciding rerouted events, {remaining} to go"),
        })
    }

    /// Answers from committed state.
    pub fn look_up(&self, id: &[u8]) -> Lookup {
        if let Some(reason) = self.why_not_running() {
            return Lookup::Unavailable(reason);
        }
        let homes = self.settings.placement.homes(id, self.layout.shards);
        let hash = IdHash::of(id);
        let keys: Vec<_> = homes
            .clone()
            .filter(|&shard| self.owned[shard as usize])
            .map(|shard| Key::new(shard, hash))
            .collect();
        let mut found = Vec::new();
        if let Err(error) = self.state.get_many(&keys, &mut found) {
            return Lookup::Unavailable(error.to_string());
        }
        let live = keys
            .iter()
            .zip(found)
            .find_map(|(key, stored)| Some((key.shard(), stored?.live_at(self.log.broker_time_ms()?)?)));
        match live {
            Some((shard, stored)) => Lookup::Found { shard, stored },
            None if keys.len() == homes.len() => Lookup::Unknown,
            None => Lookup::Elsewhere { shard: (homes.len() == 1).then_some(homes.start) },
        }
    }
}
