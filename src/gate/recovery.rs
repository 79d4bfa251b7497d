//! The one way into service, taken at the start, at every change of ownership and after every fault.
//!
//! ```text
//! Starting ─► Waiting ─► Restoring ─► Draining ─► Running
//!    ├─► Warming ─┐                                  a fault or a change, in any phase,
//!    └────────────┴─► Joining                        leads back to Starting
//! ```

use std::ops::Range;

use tracing::{info, warn};

use super::faults::Flaw;
use super::{Fault, Gate, Isolation, Log, Now, Offsets, Pace, Place, Topic};
use crate::store::State;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    Starting,
    /// A standby replays every changelog up to these ends before it joins.
    Warming(Offsets),
    Joining,
    /// For the last owner's transaction to end.
    Waiting,
    /// The owned changelogs, up to these ends.
    Restoring(Offsets),
    /// The owned reroute partitions, up to these ends.
    Draining(Offsets),
    Running,
}

impl Phase {
    pub fn decides(&self) -> bool {
        matches!(self, Self::Draining(_) | Self::Running)
    }
}

impl<L: Log, S: State> Gate<L, S> {
    pub(super) fn recover_or_run(&mut self, now: Now) -> Result<Pace, Fault> {
        self.phase = match &self.phase {
            Phase::Starting if self.pipeline.is_committing() => return Ok(Pace::Idle),
            Phase::Starting => self.start()?,

            // A standby stays warm in the meantime.
            Phase::Joining => return self.consume(now).map(Pace::busy_if),
            Phase::Waiting => match self.take_over()? {
                Some(phase) => phase,
                None => return Ok(Pace::Idle),
            },
            Phase::Running => {
                if !self.has_learned() {
                    return self.run(now);
                }
                self.pipeline.open(now);
                self.stop();
                Phase::Running
            }
            Phase::Warming(_) | Phase::Restoring(_) | Phase::Draining(_) => return self.catch_up(now),
        };
        Ok(Pace::Busy)
    }

    /// Whatever is uncommitted goes first. Kept, it would make the events that are read again look
    /// like repeats, and they would vanish.
    fn start(&mut self) -> Result<Phase, Fault> {
        self.pipeline.discard();
        self.cursor.clear();
        self.log.drop_reader();
        self.layout = self.log.check()?;
        self.state.open(&self.layout.state_origin)?;
        let owns = |shard| self.assignment.as_ref().is_some_and(|partitions| partitions.contains(&shard));
        self.owned = (0..self.layout.shards).map(owns).collect();
        if self.assignment.is_some() {
            // Aborts what this instance left open, or completes a commit whose answer was lost.
            self.log.renew_producer()?;
            return Ok(Phase::Waiting);
        }
        if self.settings.standby {
            return Ok(Phase::Warming(
                self.replay(&self.shards(Topic::Changelog, false), Isolation::Committed)?,
            ));
        }
        self.log.join()?;
        Ok(Phase::Joining)
    }

    fn take_over(&mut self) -> Result<Option<Phase>, Fault> {
        // An evicted owner can still commit if its offsets are in its transaction. Stable offsets wait
        // for that. Without offsets in it, the group's generation fences it.
        let inputs = self.assignment.iter().flatten().map(|&partition| Topic::Input.at(partition));
        let places: Vec<_> = inputs.chain(self.shards(Topic::Reroute, true)).collect();
        let stable =
            if Flaw::SkipStableOffsets.is_on() { Isolation::Uncommitted } else { Isolation::Committed };
        let Some(committed) = self.log.committed(&places, stable)? else { return Ok(None) };
        for (place, bounds) in places.iter().zip(self.log.bounds(&places, Isolation::Uncommitted)?) {
            self.cursor.insert(*place, self.resume_at(*place, committed.get(place).copied(), bounds)?);
        }
        self.pipeline.submitted = committed;

        // Only now is the changelog complete. Its end is the high watermark: committed records can
        // lie beyond the last stable offset, behind a dead instance's open transaction.
        let end =
            if Flaw::RestoreToLastStable.is_on() { Isolation::Committed } else { Isolation::Uncommitted };
        Ok(Some(Phase::Restoring(self.replay(&self.shards(Topic::Changelog, true), end)?)))
    }

    /// Only a partition that was added after the first start may lack an offset.
    fn resume_at(&self, place: Place, committed: Option<i64>, bounds: Range<i64>) -> Result<i64, Fault> {
        match committed {
            None if place.partition >= self.layout.shards => Ok(bounds.start),
            None => Err(Fault::lost_offset(place)),
            Some(offset) => Fault::check_range(place, offset, &bounds).map(|()| offset),
        }
    }

    /// Starts reading each changelog from where its shard's local state ends, and returns their ends.
    fn replay(&mut self, changelogs: &[Place], isolation: Isolation) -> Result<Offsets, Fault> {
        let (mut starts, mut ends) = (Offsets::new(), Offsets::new());
        for (&place, bounds) in changelogs.iter().zip(self.log.bounds(changelogs, isolation)?) {
            let shard = place.partition;
            let mut position = self.state.position(shard);
            if position.take_if(|position| !(bounds.start..=bounds.end).contains(position)).is_some() {
                warn!(
                    "Rebuilding shard {shard}: the changelog no longer holds the point where its local state ends"
                );
                self.state.wipe(shard)?;
            }
            let start = position.unwrap_or(bounds.start);
            self.state.advance(shard, start);
            starts.insert(place, start);
            ends.insert(place, bounds.end);
        }
        self.log.start_reading(&starts)?;
        Ok(ends)
    }

    fn catch_up(&mut self, now: Now) -> Result<Pace, Fault> {
        let pace = match self.phase {
            Phase::Draining(_) => self.run(now)?,
            _ => Pace::busy_if(self.consume(now)?),
        };
        // These logs end in markers, so the end is a position and never a record.
        self.skip_markers();
        if self.remaining() > 0 {
            return Ok(pace);
        }
        self.phase = match self.phase {
            Phase::Warming(_) => {
                self.log.join()?;
                Phase::Joining
            }
            Phase::Restoring(_) => self.drain()?,
            _ => self.resume()?,
        };
        Ok(Pace::Busy)
    }

    /// How far the current phase is from its ends.
    pub(super) fn remaining(&self) -> u64 {
        let (Phase::Warming(ends) | Phase::Restoring(ends) | Phase::Draining(ends)) = &self.phase else {
            return 0;
        };
        let reached = |place: &Place| match place.topic {
            Topic::Changelog => self.state.position(place.partition),
            _ => self.cursor.get(place).copied(),
        };
        ends.iter().map(|(place, end)| (end - reached(place).unwrap_or(0)).max(0) as u64).sum()
    }

    /// An id's earlier events may wait in the reroute topic, from when its input partition and its
    /// shard had different owners. Input read now would overtake them, and they would turn stale.
    fn drain(&mut self) -> Result<Phase, Fault> {
        self.log.stop_reading(&self.shards(Topic::Changelog, true));
        let reroutes = self.shards(Topic::Reroute, true);
        let bounds = self.log.bounds(&reroutes, Isolation::Uncommitted)?;
        self.log.start_reading(&self.cursor_in(Topic::Reroute))?;
        if Flaw::SkipRerouteDrain.is_on() {
            return self.resume();
        }
        Ok(Phase::Draining(
            reroutes.into_iter().zip(bounds).map(|(place, bounds)| (place, bounds.end)).collect(),
        ))
    }

    fn resume(&mut self) -> Result<Phase, Fault> {
        self.log.start_reading(&self.cursor_in(Topic::Input))?;
        if self.settings.standby {
            self.replay(&self.shards(Topic::Changelog, false), Isolation::Uncommitted)?;
        }
        self.reporter.clear_trouble();
        if self.failures <= 1 {
            info!(
                "Ready, with {} of {} shards",
                self.shards(Topic::Changelog, true).len(),
                self.layout.shards
            );
        }
        Ok(Phase::Running)
    }

    fn has_learned(&mut self) -> bool {
        if self.learn_until.is_none() {
            return false;
        }
        self.skip_markers();
        self.learn_until.iter().flatten().all(|(place, end)| self.cursor.get(place) >= Some(end))
    }

    /// The partitions of `topic` for the shards that are owned, or for those that are not.
    fn shards(&self, topic: Topic, owned: bool) -> Vec<Place> {
        (0..).zip(&self.owned).filter(|(_, is)| **is == owned).map(|(shard, _)| topic.at(shard)).collect()
    }

    fn cursor_in(&self, topic: Topic) -> Offsets {
        self.cursor
            .iter()
            .filter(|(place, _)| place.topic == topic)
            .map(|(&place, &offset)| (place, offset))
            .collect()
    }
}
