//! The gate as a machine that takes one short step at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tracing::{debug, error, info, warn};

use super::committing::Pipeline;
use super::decide::Decider;
use super::recovery::Phase;
use super::refusals::Refused;
use super::status::Reporter;
use super::survey::{Finding, Survey, Surveyor, request};
use super::{GateSettings, Watcher};
use crate::engine::flaw::Flaw;
use crate::engine::{Chunk, Fault, Layout, Log, Offsets, Partition, Rebalance, Topic};
use crate::rule::OnInvalid;
use crate::store::State;

const FIRST_PAUSE_MS: u64 = 25;
const LONGEST_PAUSE_MS: u64 = 3000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Now {
    /// For expiry and for judging events' times. It is known before anything is decided.
    pub broker_ms: Option<i64>,
    /// For waits. It never goes back.
    pub steady: Duration,
}

/// When the next step is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Busy,
    /// When the log has news, or after [`Pace::IDLE_WAIT`].
    Idle,
    /// When the log has news, or after this long.
    Rest(Duration),
    Done,
}

impl Pace {
    pub const IDLE_WAIT: Duration = Duration::from_millis(100);

    pub(super) fn busy_if(busy: bool) -> Self {
        if busy { Self::Busy } else { Self::Idle }
    }
}

pub struct Gate<L, S> {
    pub log: L,
    pub state: S,
    pub(super) settings: GateSettings,
    pub(super) watcher: Arc<dyn Watcher>,
    pub(super) layout: Layout,
    pub(super) phase: Phase,
    /// The input partitions that the group has given this instance. `None` outside the group.
    pub(super) assignment: Option<BTreeSet<u32>>,
    /// For each shard, whether it is owned. It follows `assignment` at each recovery.
    pub(super) owned: Vec<bool>,
    /// How far each owned input and reroute partition is decided.
    pub(super) cursor: Offsets,
    /// Each partition's first offset and end, as the last recovery found them.
    pub(super) bounds: BTreeMap<Partition, Range<i64>>,
    pub(super) pipeline: Pipeline,
    pub(super) reporter: Reporter,
    /// For `adopt`: the input offsets up to which to learn.
    pub(super) learn_until: Option<Offsets>,
    /// Set once no more is to be read: the result to end with, after a last commit.
    pub(super) ending: Option<Result<(), Fault>>,
    /// Failures since the last success.
    pub(super) failures: u32,
    paused_until: Duration,
    chunk: Chunk,
    surveys: Vec<Survey>,
    traces: bool,
}

impl<L: Log, S: State> Gate<L, S> {
    /// `threads` of rayon's global pool read and hash.
    pub fn new(settings: GateSettings, log: L, state: S, watcher: Arc<dyn Watcher>, threads: usize) -> Self {
        Self {
            log,
            state,
            layout: Layout::default(),
            phase: Phase::Starting,
            assignment: None,
            owned: Vec::new(),
            cursor: Offsets::new(),
            bounds: BTreeMap::new(),
            pipeline: Pipeline::new(&settings.input_topic),
            reporter: Reporter::default(),
            learn_until: None,
            ending: None,
            failures: 0,
            paused_until: Duration::ZERO,
            chunk: Chunk::default(),
            surveys: std::iter::repeat_with(Survey::default).take(threads.max(1)).collect(),
            traces: watcher.traces(),
            settings,
            watcher,
        }
    }

    /// Makes the gate build state from the input up to `until`, forward nothing, and end there.
    pub fn learn(&mut self, until: Offsets) {
        self.learn_until = Some(until);
    }

    /// Makes the gate commit what it has decided, and end. Call it before each further step.
    pub fn stop(&mut self) {
        self.ending.get_or_insert(Ok(()));
    }

    /// An error is final: the gate recovers from all others by itself. `steady` is a monotonic clock's time.
    pub fn step(&mut self, steady: Duration) -> Result<Pace, Fault> {
        let now = Now { broker_ms: self.log.broker_time_ms(), steady };
        let pace = self.advance(now).unwrap_or_else(|fault| {
            self.fail("Failed to check idempotency", fault, now);
            Pace::Busy
        });
        match (pace, &self.ending) {
            (Pace::Done, Some(Err(fault))) => Err(fault.clone()),
            _ => Ok(pace),
        }
    }

    fn advance(&mut self, now: Now) -> Result<Pace, Fault> {
        self.collect_outcome(now)?;
        if self.ending.is_some() {
            return Ok(self.finish(now));
        }
        self.report(now)?;
        if let Some(change) = self.log.change() {
            return self.follow_group(change, now);
        }
        if let Some(fault) = self.log.alarm() {
            return Err(fault);
        }
        if now.steady < self.paused_until {
            return Ok(Pace::Idle);
        }
        self.recover_or_run(now)
    }

    /// The broker checks a transaction's group generation, not who owns its partitions, and the
    /// generation moves on only once a change is accepted. So no batch may be under way at that point.
    fn follow_group(&mut self, change: Rebalance, now: Now) -> Result<Pace, Fault> {
        let mut partitions = self.assignment.clone().unwrap_or_default();
        let assignment = match &change {
            Rebalance::Assigned { partitions: added, .. } => {
                partitions.extend(added);
                Some(partitions)
            }
            Rebalance::Revoked(gone) => Some(&partitions - &gone.iter().copied().collect()),
            Rebalance::Lost => None,
        };
        if assignment != self.assignment || matches!(change, Rebalance::Assigned { new_member: true, .. }) {
            if self.pipeline.is_committing() && !Flaw::BatchOutlivesAssignment.is_on() {
                return Ok(Pace::Idle);
            }
            match &assignment {
                Some(partitions) => info!("Owning input partitions {:?}", Vec::from_iter(partitions)),
                None => warn!("No longer in the group; joining again"),
            }
            self.assignment = assignment;
            self.phase = Phase::Starting;
            self.paused_until = now.steady;
            self.pipeline.size.start_small();
        }
        self.log.accept()?;
        Ok(Pace::Busy)
    }

    /// Every fault that is not final leads to the one recovery routine.
    pub(super) fn fail(&mut self, what: &str, fault: Fault, now: Now) {
        // An ending that rested on a commit is reached again after the recovery.
        (self.phase, self.ending) = (Phase::Starting, None);
        let pause_ms = (FIRST_PAUSE_MS << self.failures.min(8)).min(LONGEST_PAUSE_MS);
        self.paused_until = now.steady + Duration::from_millis(pause_ms);
        self.failures += 1;
        self.pipeline.size.start_small();
        match &fault {
            Fault::Fatal(_) | Fault::Misconfigured(_) => return self.ending = Some(Err(fault)),
            Fault::Rebalanced => return debug!("{what}: {fault}"),
            Fault::State(cause) => self.state.close(cause),
            Fault::Kafka(_) | Fault::RecordsRefused(_) => {}
        }
        if self.reporter.note_trouble(format!("{what}: {fault}"), now) {
            error!("{what}: {fault}");
        }
    }

    /// Reads and decides one chunk. Returns whether more is waiting.
    pub(super) fn consume(&mut self, now: Now) -> Result<bool, Fault> {
        let Self { log, state, settings, chunk, cursor, pipeline, .. } = self;
        chunk.clear();
        let room = pipeline.size.room_under_quota(pipeline.draft.weight(), now.steady);
        chunk.limit_bytes = room.filter(|_| self.phase.decides());
        log.read(chunk)?;
        let more = chunk.is_full();
        if let Some(until) = &self.learn_until {
            chunk.fetched.retain(|fetched| fetched.offset < learning_limit(until, fetched.partition));
        }
        // Until it is known, only the changelog is read, which needs no time.
        let now_ms = now.broker_ms.unwrap_or_default();
        let surveyor = Surveyor { settings, owned: &self.owned, state, now_ms };
        let surveys = surveyor.survey(chunk, &mut self.surveys)?;
        if chunk.fetched.iter().any(|fetched| fetched.partition.topic != Topic::Changelog) {
            pipeline.open(now);
        }
        let mut decider = Decider {
            settings,
            layout: &self.layout,
            draft: &mut pipeline.draft,
            committing: &pipeline.committing,
            tracer: self.traces.then_some(&*self.watcher),
            learning: self.learn_until.is_some(),
            refused: Refused::default(),
            now_ms,
        };
        let stops_at_invalid = settings.rule.settings().on_invalid == OnInvalid::Stop && !decider.learning;

        let mut stored = surveys.iter().flat_map(|survey| &survey.stored);
        let findings =
            surveys.iter().flat_map(|survey| survey.findings.iter().map(|finding| (finding, &survey.ids)));
        let mut done = 0;
        for (fetched, (finding, ids)) in chunk.fetched.iter().zip(findings) {
            decider.refused = pipeline.refusals.of(fetched.partition, fetched.offset);
            decider.draft.batch.begin_source(fetched.partition, fetched.offset);
            if let Finding::Restored(key, stored) = finding {
                state.put(*key, *stored)?;
            } else if let request = request(fetched, chunk.record(fetched))?
                && let Err(invalid) = decider.act(&request, finding, ids, &mut stored)
            {
                // A record in the reroute topic has no other copy for an operator to deal with.
                if stops_at_invalid && fetched.partition.topic == Topic::Input {
                    self.ending = Some(Err(Fault::Fatal(format!(
                        "record {} of {} is invalid: {}. All before it is committed. \
                         Fix the rule, or set rule.on_invalid to dead-letter",
                        request.origin, settings.input_topic, invalid.message
                    ))));
                    break;
                }
                decider.dead_letter(&request, &invalid);
            }
            done += 1;
        }
        for run in chunk.fetched[..done].chunk_by(|a, b| a.partition == b.partition) {
            super::reroute::add_receipt(chunk, run, &mut pipeline.draft.batch);
            let last = run[run.len() - 1];
            move_on(cursor, state, last.partition, last.offset + 1);
        }
        Ok(more)
    }

    /// Moves past transaction markers and aborted records, which no chunk shows.
    pub(super) fn skip_markers(&mut self) {
        for (place, position) in self.log.positions() {
            let limit = self.learn_until.as_ref().map_or(i64::MAX, |until| learning_limit(until, place));
            move_on(&mut self.cursor, &mut self.state, place, position.min(limit));
        }
    }
}

/// What is learned is never forwarded, so nothing is of an input partition that was added meanwhile.
fn learning_limit(until: &Offsets, place: Partition) -> i64 {
    if place.topic == Topic::Input { until.get(&place).copied().unwrap_or(0) } else { i64::MAX }
}

fn move_on(cursor: &mut Offsets, state: &mut impl State, place: Partition, position: i64) {
    if let Some(offset) = cursor.get_mut(&place) {
        *offset = position.max(*offset);
    } else if place.topic == Topic::Changelog && state.position(place.number) < Some(position) {
        state.advance(place.number, position);
    }
}
