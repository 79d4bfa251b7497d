//! Turns surveyed records, in order, into a batch and the state changes that go with it.

use hashbrown::HashTable;
use tracing::warn;

use super::incident::Incident;
use super::kept::{Keeper, Why};
use super::refusals::Refused;
use super::reroute::{Kind, Request};
use super::survey::Finding;
use super::{GateSettings, KeepIgnored, Span, Tally, Watcher};
use crate::engine::layout::too_large;
use crate::engine::{Batch, Layout, Topic, TopicLimits};
use crate::event::Record;
use crate::rule::{Action, Decision, Facts, Invalid, Reason, Stored};
use crate::store::Key;
use crate::store::changelog::{Entry, Forwarded};

const REPORTED_DEAD_LETTERS: usize = 8;
/// About the memory that an event's trace takes until its batch commits.
const SPAN_WEIGHT: usize = 1024;

/// What becomes true when a batch commits, and is dropped when it does not.
#[derive(Default)]
pub struct Effects {
    pub changes: HashTable<(Key, Stored)>,
    pub tally: Tally,
    pub spans: Vec<Box<dyn Span>>,
}

impl Effects {
    #[inline]
    pub fn get(&self, key: &Key) -> Option<Stored> {
        self.changes.find(key.id_bits(), |change| change.0 == *key).map(|change| change.1)
    }

    pub fn clear(&mut self) {
        self.changes.clear();
        self.tally = Tally::default();
        self.spans.clear();
    }
}

/// The batch that is being decided.
pub struct Draft {
    pub batch: Batch,
    pub effects: Effects,
    keeper: Keeper,
    buffer: Vec<u8>,
}

impl Draft {
    pub fn new(input_topic: &str) -> Self {
        Self {
            batch: Batch::default(),
            effects: Effects::default(),
            keeper: Keeper::new(input_topic),
            buffer: Vec::new(),
        }
    }

    /// An ignored event writes nothing, but its trace waits with the batch.
    pub fn weight(&self) -> usize {
        self.batch.weight() + self.effects.spans.len() * SPAN_WEIGHT
    }
}

pub struct Decider<'a> {
    pub settings: &'a GateSettings,
    pub layout: &'a Layout,
    pub draft: &'a mut Draft,
    /// The effects of the batch that is being committed. If it fails, this one is dropped with it.
    pub committing: &'a Effects,
    pub tracer: Option<&'a dyn Watcher>,
    /// Builds state and nothing else, for events that a consumer has already seen.
    pub learning: bool,
    /// For the record at hand.
    pub refused: Refused<'a>,
    /// The brokers' time.
    pub now_ms: i64,
}

impl Decider<'_> {
    /// An error means that the record cannot go on, and that nothing was changed for it.
    #[inline]
    pub fn act<'a>(
        &mut self,
        request: &Request,
        finding: &Finding,
        ids: &[u8],
        stored: &mut impl Iterator<Item = &'a Option<Stored>>,
    ) -> Result<(), Invalid> {
        match finding {
            Finding::Local { id, key, facts } => {
                self.decide(request, &ids[id.clone()], *key, facts, stored.next().copied().flatten())
            }
            Finding::Elsewhere { home } => self.reroute(request, *home),
            Finding::Invalid(invalid) => Err(Invalid::clone(invalid)),
            Finding::Forget(_) if request.is_receipt() => Ok(()),
            Finding::Forget(key) => {
                self.remember(request.record.key.unwrap_or_default(), *key, Entry::Forgotten);
                Ok(())
            }
            Finding::Restored(..) => Ok(()),
        }
    }

    #[inline]
    fn decide(
        &mut self,
        request: &Request,
        id: &[u8],
        key: Key,
        facts: &Facts,
        committed: Option<Stored>,
    ) -> Result<(), Invalid> {
        let stored = self.draft.effects.get(&key).or_else(|| self.committing.get(&key)).or(committed);
        let stored = stored.and_then(|stored| stored.live_at(self.now_ms));
        let decision = match request.kind {
            Kind::Resend => Decision::forced(facts, stored),
            _ => self.settings.rule.decide(facts, stored),
        };
        if decision.reason.action() == Action::Proceed {
            self.forward(request, id)?;
            let retention_ms = i64::try_from(self.settings.retention.as_millis()).unwrap_or(i64::MAX);
            let forwarded = Forwarded {
                reason: decision.reason,
                hash: facts.hash,
                time_ns: decision.time_ns,
                expires_ms: self.now_ms.saturating_add(retention_ms),
                partition: request.origin.partition,
                offset: request.origin.offset,
            };
            self.remember(id, key, Entry::Forwarded(forwarded));
        } else if self.keeps(decision.reason) {
            self.keep(Topic::Ignored, key.shard(), request, Why::ignored(id, decision.reason));
        }
        if request.kind == Kind::Replay {
            self.report_incident(request, None);
        }
        self.draft.effects.tally.same_time_conflicts += u64::from(decision.same_time_conflict);
        self.count(request, decision.reason);
        Ok(())
    }

    #[inline]
    fn reroute(&mut self, request: &Request, home: u32) -> Result<(), Invalid> {
        self.refused.by(Topic::Reroute)?;
        let record = request.encode(&mut self.draft.buffer);
        if !self.layout.of(Topic::Reroute).fits(&record) {
            return Err(too_large(&request.record, Topic::Reroute));
        }
        self.draft.batch.write(Topic::Reroute, home, &record);
        self.draft.effects.tally.rerouted += 1;
        Ok(())
    }

    pub fn dead_letter(&mut self, request: &Request, invalid: &Invalid) {
        if !self.learning {
            self.keep(
                Topic::DeadLetter,
                request.origin.partition % self.layout.shards,
                request,
                Why::invalid(invalid),
            );
            self.report_incident(request, Some(invalid));
        }
        let reported = &mut self.draft.effects.tally.dead_letters;
        if reported.len() < REPORTED_DEAD_LETTERS {
            reported.push((request.origin, invalid.clone()));
        }
        self.count(request, Reason::Invalid);
    }

    #[inline]
    fn forward(&mut self, request: &Request, id: &[u8]) -> Result<(), Invalid> {
        if self.learning {
            return Ok(());
        }
        self.refused.by(Topic::Output)?;
        let record = &request.record;
        if let Some(invalid) = self.layout.output_refuses(record, self.now_ms) {
            return Err(invalid);
        }
        let partition = self.layout.output_partition(record, id, request.origin.partition);
        self.draft.batch.write(Topic::Output, partition, record);
        self.draft.effects.tally.forwarded_timestamps_ms.push(record.timestamp_ms);
        Ok(())
    }

    #[inline]
    fn remember(&mut self, id: &[u8], key: Key, entry: Entry) {
        let Draft { batch, effects, buffer, .. } = &mut *self.draft;
        buffer.clear();
        entry.encode(buffer);
        batch.write(
            Topic::Changelog,
            key.shard(),
            &Record { key: Some(id), value: Some(buffer), ..Record::default() },
        );
        let slot =
            effects.changes.entry(key.id_bits(), |change| change.0 == key, |change| change.0.id_bits());
        slot.insert((key, entry.stored()));
    }

    fn keeps(&self, reason: Reason) -> bool {
        match self.settings.keep_ignored {
            _ if self.learning => false,
            KeepIgnored::All => true,
            KeepIgnored::Stale => reason == Reason::StaleData,
            KeepIgnored::None => false,
        }
    }

    fn keep(&mut self, topic: Topic, partition: u32, request: &Request, why: Why) {
        let pointer_only = TopicLimits { max_bytes: 0, ..TopicLimits::default() };
        let target = if self.refused.by(topic).is_ok() { self.layout.of(topic) } else { &pointer_only };
        let record = self.draft.keeper.keep(&request.record, request.origin, why, target);
        self.draft.batch.write(topic, partition, &record);
    }

    fn report_incident(&mut self, request: &Request, cause: Option<&Invalid>) {
        if let Err(why) = self.refused.by(Topic::Incident) {
            warn!("Record {} gets no incident. {}", request.origin, why.message);
        } else if let Some(reporter) = &self.settings.incidents {
            Incident {
                reporter,
                input_topic: &self.settings.input_topic,
                request,
                cause,
                now_ms: self.now_ms,
            }
            .write(self.layout, &mut self.draft.batch);
        }
    }

    #[inline]
    fn count(&mut self, request: &Request, reason: Reason) {
        let effects = &mut self.draft.effects;
        effects.tally.events[reason as usize] += 1;
        if let Some(span) =
            self.tracer.and_then(|tracer| tracer.span(&request.record, request.origin, reason))
        {
            effects.spans.push(span);
        }
    }
}
