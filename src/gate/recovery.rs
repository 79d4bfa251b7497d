//! The one way into service, taken at the start, at every change of ownership and after every fault.
//!
//! ```text
//! Starting ─► Checking ─► Fencing ─► Waiting ─► Locating ─► Restoring ─► Draining ─► Running
//!                ├─► Locating ─► Warming ─┐          a fault or a change, in any phase,
//!                └────────────────────────┴─► Joining      leads back to Starting
//! ```
//!
//! Each phase makes at most one call that takes round trips, and the group is attended to meanwhile.

use std::ops::Range;

use tracing::{info, warn};

use super::{Gate, Now, Pace};
use crate::engine::flaw::Flaw;
use crate::engine::{Fault, Isolation, Layout, Log, Offsets, Partition, Polled, Topic};
use crate::store::State;

/// After this many failures, a partition that cannot be read is waited for. It may only be slow.
const MOST_FRESH_STARTS: u32 = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    Starting,
    /// The binding and the topics.
    Checking,
    /// A standby replays every changelog up to these ends before it joins.
    Warming(Offsets),
    Joining,
    /// A new producer settles what this instance left open.
    Fencing,
    /// For the last owner's transaction to end.
    Waiting,
    /// Where the partitions start and end.
    Locating,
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
        let next = match &self.phase {
            Phase::Starting => (!self.pipeline.is_committing()).then(|| self.start()),
            Phase::Checking => self.log.check()?.map(|layout| self.open(layout)).transpose()?,
            // A standby stays warm in the meantime.
            Phase::Joining => return self.consume(now).map(Pace::busy_if),
            // It aborts what is open, or completes a commit whose answer was lost.
            Phase::Fencing => self.log.renew_producer()?.map(|()| Phase::Waiting),
            Phase::Waiting => self.wait_for_last_owner()?,
            Phase::Locating => self.locate()?,
            Phase::Running => {
                if !self.has_learned() {
                    return self.run(now);
                }
                self.pipeline.open(now);
                self.stop();
                Some(Phase::Running)
            }
            Phase::Warming(_) | Phase::Restoring(_) | Phase::Draining(_) => return self.catch_up(now),
        };
        Ok(Pace::busy_if(next.map(|next| self.phase = next).is_some()))
    }

    /// Whatever is uncommitted goes first. Kept, it would make the events that are read again look
    /// like repeats, and they would vanish.
    fn start(&mut self) -> Phase {
        self.pipeline.discard();
        self.cursor.clear();
        self.log.start_over();
        Phase::Checking
    }

    fn open(&mut self, layout: Layout) -> Result<Phase, Fault> {
        self.layout = layout;
        self.state.open(&self.layout.state_origin)?;
        let owns = |shard| self.assignment.as_ref().is_some_and(|partitions| partitions.contains(&shard));
        self.owned = (0..self.layout.shards).map(owns).collect();
        if self.assignment.is_some() {
            return Ok(Phase::Fencing);
        }
        if self.settings.standby {
            return Ok(Phase::Locating);
        }
        self.log.join()?;
        Ok(Phase::Joining)
    }

    /// An evicted owner can still commit if its offsets are in its transaction. Stable offsets wait
    /// for that. Without offsets in it, the group's generation fences it.
    fn wait_for_last_owner(&mut self) -> Polled<Phase> {
        let stable =
            if Flaw::SkipStableOffsets.is_on() { Isolation::Uncommitted } else { Isolation::Committed };
        let Some(committed) = self.log.committed(&self.sources(), stable)? else { return Ok(None) };
        self.pipeline.submitted = committed;
        Ok(Some(Phase::Locating))
    }

    /// Only now are the changelog and the reroute topic complete. Their ends are high watermarks: committed
    /// records can lie beyond the last stable offset, behind a dead instance's open transaction.
    fn locate(&mut self) -> Polled<Phase> {
        let (sources, is_member) = (self.sources(), self.assignment.is_some());
        let mut places = [sources.clone(), self.shards(Topic::Changelog, true)].concat();
        if self.settings.standby {
            places.extend(self.shards(Topic::Changelog, false));
        }
        let is_exact = is_member && !Flaw::RestoreToLastStable.is_on();
        let end = if is_exact { Isolation::Uncommitted } else { Isolation::Committed };
        let Some(bounds) = self.log.bounds(&places, end)? else { return Ok(None) };
        self.bounds = places.into_iter().zip(bounds).collect();
        for place in sources {
            let committed = self.pipeline.submitted.get(&place).copied();
            self.cursor.insert(place, self.resume_at(place, committed, self.bounds[&place].clone())?);
        }
        let ends = self.replay(&self.shards(Topic::Changelog, is_member))?;
        Ok(Some(if is_member { Phase::Restoring(ends) } else { Phase::Warming(ends) }))
    }

    /// The owned partitions of the input and of the reroute topic.
    fn sources(&self) -> Vec<Partition> {
        let inputs = self.assignment.iter().flatten().map(|&partition| Topic::Input.at(partition));
        inputs.chain(self.shards(Topic::Reroute, true)).collect()
    }

    /// Only a partition that was added after the first start may lack an offset.
    fn resume_at(&self, place: Partition, committed: Option<i64>, bounds: Range<i64>) -> Result<i64, Fault> {
        match committed {
            None if place.number >= self.layout.shards => Ok(bounds.start),
            None => Err(Fault::lost_offset(place)),
            Some(offset) => Fault::check_range(place, offset, &bounds).map(|()| offset),
        }
    }

    /// Starts reading each changelog from where its shard's local state ends, and returns their ends.
    fn replay(&mut self, changelogs: &[Partition]) -> Result<Offsets, Fault> {
        let (mut starts, mut ends) = (Offsets::new(), Offsets::new());
        for &place in changelogs {
            let (shard, bounds) = (place.number, self.bounds[&place].clone());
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
            // Redpanda can hide the last offsets of a log. A recovery after such trouble writes markers
            // behind them. A standby has no producer for that, and so joins as warm as it is.
            match self.log.read_trouble().filter(|_| self.failures < MOST_FRESH_STARTS) {
                None => return Ok(pace),
                Some(_) if matches!(self.phase, Phase::Warming(_)) => {}
                Some(trouble) => return Err(Fault::Kafka(trouble)),
            }
        }
        self.phase = match self.phase {
            Phase::Warming(_) => {
                self.log.join()?;
                Phase::Joining
            }
            Phase::Restoring(_) => self.drain(now)?,
            _ => self.resume()?,
        };
        Ok(Pace::Busy)
    }

    /// How far the current phase is from its ends.
    pub(super) fn remaining(&self) -> u64 {
        let (Phase::Warming(ends) | Phase::Restoring(ends) | Phase::Draining(ends)) = &self.phase else {
            return 0;
        };
        let reached = |place: &Partition| match place.topic {
            Topic::Changelog => self.state.position(place.number),
            _ => self.cursor.get(place).copied(),
        };
        ends.iter().map(|(place, end)| (end - reached(place).unwrap_or(0)).max(0) as u64).sum()
    }

    /// An id's earlier events may wait in the reroute topic, from when its input partition and its
    /// shard had different owners. Input read now would overtake them, and they would turn stale.
    fn drain(&mut self, now: Now) -> Result<Phase, Fault> {
        self.log.stop_reading(&self.shards(Topic::Changelog, true));
        self.log.start_reading(&self.cursor_in(Topic::Reroute))?;
        // Only a commit shows that a trouble is over.
        if self.cursor.is_empty() {
            self.reporter.clear_trouble();
        } else if self.reporter.has_trouble() {
            self.pipeline.commit_soon(now);
        }
        if Flaw::SkipRerouteDrain.is_on() {
            return self.resume();
        }
        let reroutes = self.shards(Topic::Reroute, true).into_iter();
        Ok(Phase::Draining(reroutes.map(|place| (place, self.bounds[&place].end)).collect()))
    }

    fn resume(&mut self) -> Result<Phase, Fault> {
        self.log.start_reading(&self.cursor_in(Topic::Input))?;
        if self.settings.standby {
            self.replay(&self.shards(Topic::Changelog, false))?;
        }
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
    fn shards(&self, topic: Topic, owned: bool) -> Vec<Partition> {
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
