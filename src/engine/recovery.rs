//! The one way into service, taken at the start, at every change of ownership and after every fault.
//!
//! ```text
//! Starting ─► Checking ─► Fencing ─► Waiting ─► Locating ─► Restoring ─► Draining ─► Running
//!                ├─► Locating ─► Warming ─┐          a fault or a rebalance, in any phase,
//!                └────────────────────────┴─► Joining      leads back to Starting
//! ```
//!
//! Each phase makes at most one call that takes round trips, and rebalances are answered meanwhile.

use std::collections::BTreeMap;
use std::ops::Range;

use tracing::{info, warn};

use super::flaw::Flaw;
use super::{Fault, Isolation, Layout, Log, Offsets, Ownership, Partition, Polled, Topic};
use crate::store::State;

/// A replay that cannot read on starts the recovery again, but only this often. The partition may just be slow.
const MAX_RESTARTS: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Starting,
    /// Checking the binding and the topics.
    Checking,
    /// A standby replays every changelog up to these ends before it joins.
    Warming(Offsets),
    Joining,
    /// A new producer ends the transaction that this instance may have left open.
    Fencing,
    /// Waiting for the last owner's transaction to end.
    Waiting,
    /// Finding where the partitions start and end.
    Locating,
    /// Replaying the owned changelogs up to these ends.
    Restoring(Offsets),
    /// Deciding the owned reroute partitions up to these ends.
    Draining(Offsets),
    Running,
}

impl Phase {
    pub fn decides(&self) -> bool {
        matches!(self, Self::Draining(_) | Self::Running)
    }

    pub fn why_not_running(&self, remaining: u64) -> Option<String> {
        Some(match self {
            Self::Running => return None,
            Self::Starting | Self::Checking | Self::Fencing | Self::Locating => "starting".into(),
            Self::Warming(_) => format!("warming up, {remaining} changelog records to restore"),
            Self::Joining => "joining the group".into(),
            Self::Waiting => "waiting for the last owner's transaction to end".into(),
            Self::Restoring(_) => format!("restoring, {remaining} changelog records to go"),
            Self::Draining(_) => format!("deciding rerouted events, {remaining} to go"),
        })
    }
}

#[derive(Default)]
pub struct Recovery {
    is_standby: bool,
    phase: Phase,
    /// Since the last commit.
    failures: u32,
    /// The owned partitions of the inputs and of the reroute topic.
    sources: Vec<Partition>,
    /// The group's offsets in them.
    committed: Offsets,
    /// The last such offsets that failed their check.
    doubted: Option<Offsets>,
    /// Where to go on in each of them.
    starts: Offsets,
    /// Each partition's first offset and its end.
    bounds: BTreeMap<Partition, Range<i64>>,
}

/// What a recovery works on.
pub struct Resources<'a, L, S> {
    pub log: &'a mut L,
    pub state: &'a mut S,
    pub ownership: &'a mut Ownership,
}

impl Recovery {
    pub fn new(is_standby: bool) -> Self {
        Self { is_standby, ..Self::default() }
    }

    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    pub fn restart(&mut self) {
        self.phase = Phase::Starting;
    }

    /// Returns how many failures in a row came before this one.
    pub fn count_failure(&mut self) -> u32 {
        self.failures += 1;
        self.failures - 1
    }

    pub fn reset_failures(&mut self) {
        self.failures = 0;
    }

    /// Leaves [`Phase::Starting`]. All that was uncommitted must have been dropped.
    pub fn begin(&mut self, log: &mut impl Log) {
        log.start_over();

        self.phase = Phase::Checking;
    }

    /// Takes the next step of a phase that waits for one call. Returns whether that phase has ended.
    pub fn advance(&mut self, with: &mut Resources<impl Log, impl State>) -> Result<bool, Fault> {
        let next = match self.phase {
            Phase::Checking => self.check(with)?,
            // A new producer aborts what is open, or completes a commit whose answer was lost.
            Phase::Fencing => with.log.renew_producer()?.map(|()| Phase::Waiting),
            Phase::Waiting => self.wait_for_last_owner(with.log)?,
            Phase::Locating => self.locate(with)?,
            _ => None,
        };
        Ok(next.map(|next| self.phase = next).is_some())
    }

    fn check(&mut self, with: &mut Resources<impl Log, impl State>) -> Polled<Phase> {
        let Some(layout) = with.log.check()? else { return Ok(None) };
        with.state.open(&layout.state_origin)?;
        with.ownership.set_layout(layout);
        self.sources = [with.ownership.inputs(), with.ownership.own(Topic::Reroute)].concat();
        Ok(Some(match with.ownership.is_member() {
            true => Phase::Fencing,
            false if self.is_standby => Phase::Locating,
            false => with.log.join().map(|()| Phase::Joining)?,
        }))
    }

    /// An evicted owner can still commit if its offsets are already in its transaction, so this waits for
    /// stable offsets. If they are not in it yet, the group's new generation fences that owner.
    fn wait_for_last_owner(&mut self, log: &mut impl Log) -> Polled<Phase> {
        let isolation =
            if Flaw::SkipStableOffsets.is_on() { Isolation::Uncommitted } else { Isolation::Committed };
        let Some(committed) = log.committed(&self.sources, isolation)? else { return Ok(None) };
        self.committed = committed;
        Ok(Some(Phase::Locating))
    }

    /// Only now are the changelog and the reroute topic complete. Their ends are high watermarks: committed
    /// records can lie beyond the last stable offset, behind a dead instance's open transaction.
    fn locate(&mut self, with: &mut Resources<impl Log, impl State>) -> Polled<Phase> {
        let own = with.ownership.own(Topic::Changelog);
        let others = if self.is_standby { with.ownership.other_changelogs() } else { Vec::new() };
        let partitions = [&self.sources[..], &own, &others].concat();
        let is_member = with.ownership.is_member();
        let is_exact = is_member && !Flaw::RestoreToLastStable.is_on();
        let isolation = if is_exact { Isolation::Uncommitted } else { Isolation::Committed };
        let Some(bounds) = with.log.bounds(&partitions, isolation)? else { return Ok(None) };
        self.bounds = partitions.into_iter().zip(bounds).collect();
        let layout = with.ownership.layout();
        let starts: Result<_, Fault> =
            self.sources.iter().map(|&it| Ok((it, self.start_of(it, layout)?))).collect();
        // This instance may have been evicted since it fetched the offsets, and the next owner may have
        // moved on and purged the reroute topic. So a fault stands only if they are still the same.
        if starts.is_err() && self.doubted.replace(self.committed.clone()).as_ref() != Some(&self.committed) {
            return Ok(Some(Phase::Waiting));
        }
        self.starts = starts?;
        Ok(Some(match is_member {
            true => Phase::Restoring(self.replay(with, &own)?),
            false => Phase::Warming(self.replay(with, &others)?),
        }))
    }

    fn start_of(&self, source: Partition, layout: &Layout) -> Result<i64, Fault> {
        let (name, bounds) = (layout.describe(source), &self.bounds[&source]);
        match (self.committed.get(&source), layout.first_offset(source)) {
            (Some(&offset), _) => Fault::check_range(&name, offset, bounds).map(|()| offset),
            (None, Some(first)) => {
                let start = first.min(bounds.end).max(bounds.start);
                info!("The group has no offset in {name}, so reading starts at offset {start}");
                Ok(start)
            }
            (None, None) => Err(Fault::lost_offset(&name)),
        }
    }

    /// Starts reading each changelog from where its shard's local state ends, and returns their ends.
    fn replay(
        &self,
        with: &mut Resources<impl Log, impl State>,
        changelogs: &[Partition],
    ) -> Result<Offsets, Fault> {
        let mut starts = Offsets::new();
        for &changelog in changelogs {
            let (shard, bounds) = (changelog.number, &self.bounds[&changelog]);
            let mut position = with.state.position(shard);
            if position.take_if(|position| !(bounds.start..=bounds.end).contains(position)).is_some() {
                warn!(
                    "Rebuilding shard {shard}: the changelog no longer holds the point where its local state ends"
                );
                with.state.wipe(shard)?;
            }
            let start = position.unwrap_or(bounds.start);
            with.state.advance(shard, start);
            starts.insert(changelog, start);
        }
        with.log.start_reading(&starts)?;
        Ok(self.ends(changelogs))
    }

    /// How many records the current phase has yet to read. `positions` says how far the sources are decided.
    pub fn remaining(&self, state: &impl State, positions: &Offsets) -> u64 {
        let (Phase::Warming(ends) | Phase::Restoring(ends) | Phase::Draining(ends)) = &self.phase else {
            return 0;
        };
        let reached = |partition: &Partition| match partition.topic {
            Topic::Changelog => state.position(partition.number),
            _ => positions.get(partition).copied(),
        };
        ends.iter().map(|(partition, end)| (end - reached(partition).unwrap_or(0)).max(0) as u64).sum()
    }

    /// Ends a phase that reads up to some ends, if it has reached them. Returns whether it has.
    pub fn finish_reading(
        &mut self,
        with: &mut Resources<impl Log, impl State>,
        positions: &Offsets,
    ) -> Result<bool, Fault> {
        if self.remaining(with.state, positions) > 0 {
            // Redpanda can hide the last offsets of a log until more is written. The next recovery writes
            // markers behind them. A standby has no producer for that, so it joins with what it has.
            match with.log.read_trouble().filter(|_| self.failures < MAX_RESTARTS) {
                None => return Ok(false),
                Some(_) if matches!(self.phase, Phase::Warming(_)) => {}
                Some(trouble) => return Err(Fault::Kafka(trouble)),
            }
        }
        self.phase = match self.phase {
            Phase::Warming(_) => with.log.join().map(|()| Phase::Joining)?,
            Phase::Restoring(_) => self.drain(with)?,
            _ => self.resume(with)?,
        };
        Ok(true)
    }

    /// An id's earlier events may wait in the reroute topic, from when its input partition and its
    /// shard had different owners. Input read now would overtake them, and they would turn stale.
    fn drain(&self, with: &mut Resources<impl Log, impl State>) -> Result<Phase, Fault> {
        with.log.stop_reading(&with.ownership.own(Topic::Changelog));
        with.log.start_reading(&self.start_offsets(|topic| topic == Topic::Reroute))?;
        if Flaw::SkipRerouteDrain.is_on() {
            return self.resume(with);
        }
        Ok(Phase::Draining(self.ends(&with.ownership.own(Topic::Reroute))))
    }

    fn resume(&self, with: &mut Resources<impl Log, impl State>) -> Result<Phase, Fault> {
        with.log.start_reading(&self.start_offsets(|topic| topic != Topic::Reroute))?;
        if self.is_standby {
            self.replay(with, &with.ownership.other_changelogs())?;
        }
        if self.failures <= 1 {
            let owned = with.ownership.own(Topic::Changelog).len();
            info!("Ready, with {owned} of {} shards", with.ownership.layout().shards);
        }
        Ok(Phase::Running)
    }

    /// The group's offsets in the owned sources.
    pub fn committed(&self) -> &Offsets {
        &self.committed
    }

    /// Where deciding goes on in the sources of the chosen topics.
    pub fn start_offsets(&self, is_chosen: impl Fn(Topic) -> bool) -> Offsets {
        self.starts
            .iter()
            .filter(|(source, _)| is_chosen(source.topic))
            .map(|(source, start)| (*source, *start))
            .collect()
    }

    fn ends(&self, partitions: &[Partition]) -> Offsets {
        partitions.iter().map(|partition| (*partition, self.bounds[partition].end)).collect()
    }
}
