//! Decides one prepared record, and writes what follows from that.

use tracing::warn;

use super::incident::Incident;
use super::kept::{Keeper, Why};
use super::output::{output_partition, output_refuses, too_large};
use super::prepare::{LocalEvent, Prepared};
use super::reroute::{Kind, Request};
use super::{Effects, GateSettings, KeepIgnored};
use crate::engine::{Topic, TopicLimits, Transaction};
use crate::rule::{Action, Decision, Facts, IdHash, Invalid, Placement, Reason, Situation, Stored};
use crate::store::Value;
use crate::store::changelog::{Entry, Forwarded};

const REPORTED_DEAD_LETTERS: usize = 8;

/// What became of one event.
pub struct Verdict<'a> {
    pub request: &'a Request<'a>,
    pub outcome: Result<&'a Judged<'a>, &'a Invalid>,
}

/// A valid event, with its decision.
pub struct Judged<'a> {
    pub id: &'a [u8],
    pub id_hash: IdHash,
    pub facts: &'a Facts,
    pub reason: Reason,
    pub same_time_conflict: bool,
    /// Whether nothing was stored for the id.
    pub is_new_id: bool,
}

impl Verdict<'_> {
    pub fn reason(&self) -> Reason {
        self.outcome.map_or(Reason::Invalid, |judged| judged.reason)
    }
}

/// Reused from record to record.
#[derive(Default)]
pub struct Buffers {
    keeper: Keeper,
    request: Vec<u8>,
}

pub struct Deciding<'a, 't> {
    pub settings: &'a GateSettings,
    pub buffers: &'a mut Buffers,
    pub transaction: &'a mut Transaction<'t, Effects>,
}

impl Deciding<'_, '_> {
    /// `None` for a record that is no event, or that another instance will decide. An error means that
    /// nothing was written or changed for the record.
    #[inline]
    pub fn act<'a>(
        &mut self,
        request: &Request,
        prepared: Prepared<'a>,
    ) -> Result<Option<Judged<'a>>, Invalid> {
        match prepared {
            Prepared::Local(event) => return self.decide(request, event).map(Some),
            Prepared::Elsewhere { home } => self.reroute(request, home)?,
            Prepared::Invalid(invalid) => return Err(invalid.clone()),
            Prepared::Forget(_) if request.is_receipt() => {}
            Prepared::Forget(key) => {
                self.transaction.put(request.record.key.unwrap_or_default(), key, &Entry::Forgotten)
            }
        }
        Ok(None)
    }

    #[inline]
    fn decide<'a>(&mut self, request: &Request, event: LocalEvent<'a>) -> Result<Judged<'a>, Invalid> {
        let LocalEvent { id, key, facts, .. } = event;
        let situation = self.situation(request, &event);
        let is_new_id = situation.stored.is_none();
        let Decision { reason, stored, same_time_conflict, head } =
            self.settings.rule.decide(facts, situation)?;
        match stored {
            Some(Stored { time_ns, position, expires_ms, .. }) if reason.action() == Action::Proceed => {
                self.forward(request, id)?;
                let (partition, offset) = (request.origin.stored_partition(), request.origin.offset);
                let forwarded =
                    Forwarded { reason, hash: facts.hash, time_ns, position, expires_ms, partition, offset };
                self.transaction.put(id, key, &Entry::Forwarded(forwarded));
            }
            Some(stored) => self.transaction.update(key, Value::from(&stored)),
            None => {}
        }
        // What a command sends is out of turn, and says nothing of how far the input has come.
        if let (Some(head), &[_, head_key], Kind::Event) = (head, event.shared_keys, request.kind) {
            self.transaction.update(head_key, Value::from(&head));
        }
        if reason.action() == Action::Ignore && self.keeps(reason) {
            self.keep(Topic::Ignored, key.shard(), request, Why::ignored(id, reason));
        }
        if request.kind == Kind::Replay {
            self.report_incident(request, None);
        }
        self.transaction.effects().tally.same_time_conflicts += u64::from(same_time_conflict);
        Ok(Judged { id, id_hash: key.id_hash(), facts, reason, same_time_conflict, is_new_id })
    }

    #[inline]
    fn situation(&self, request: &Request, event: &LocalEvent) -> Situation {
        let transaction = &*self.transaction;
        let shared = |index: usize| {
            transaction
                .latest(event.shared_keys.get(index)?, event.shared_committed[index].as_ref())
                .map(Stored::from)
        };
        let retention_ms = i64::try_from(self.settings.retention.as_millis()).unwrap_or(i64::MAX);
        Situation {
            stored: transaction.latest(&event.key, event.committed).map(Stored::from),
            now_ms: transaction.now_ms,
            expires_ms: transaction.now_ms.saturating_add(retention_ms),
            is_forced: request.kind == Kind::Resend,
            input_partition: request.origin.stored_partition(),
            has_several_partitions: !event.shared_keys.is_empty() && self.has_several_partitions(request),
            truncate: shared(0),
            head: shared(1),
        }
    }

    fn has_several_partitions(&self, request: &Request) -> bool {
        let layout = self.transaction.layout();
        // The event's partition may have been added since the layout was read.
        request.origin.partition > 0
            || layout.inputs.len() > 1
            || [Topic::FIRST_INPUT, Topic::Output].into_iter().any(|topic| layout.of(topic).partitions > 1)
            || layout.shards > 1 && self.settings.placement != Placement::InputPartition
    }

    #[inline]
    fn reroute(&mut self, request: &Request, home: u32) -> Result<(), Invalid> {
        self.transaction.check_not_refused(Topic::Reroute)?;
        let record = request.encode(&mut self.buffers.request);
        if !self.transaction.layout().of(Topic::Reroute).fits(&record) {
            return Err(too_large(&request.record, Topic::Reroute));
        }
        self.transaction.write(Topic::Reroute, home, &record);
        self.transaction.effects().tally.rerouted += 1;
        Ok(())
    }

    pub fn dead_letter(&mut self, request: &Request, invalid: &Invalid) {
        if self.settings.learning {
            return;
        }
        let partition = request.origin.partition % self.transaction.layout().shards;
        self.keep(Topic::DeadLetter, partition, request, Why::invalid(invalid));
        self.report_incident(request, Some(invalid));
        let input_names = &self.transaction.layout().input_names;
        let reported = &mut self.transaction.effects().tally.dead_letters;
        if reported.len() < REPORTED_DEAD_LETTERS {
            reported.push((request.origin.named(input_names), invalid.clone()));
        }
    }

    #[inline]
    fn forward(&mut self, Request { record, origin, .. }: &Request, id: &[u8]) -> Result<(), Invalid> {
        if self.settings.learning {
            return Ok(());
        }
        self.transaction.check_not_refused(Topic::Output)?;
        let layout = self.transaction.layout();
        if let Some(invalid) = output_refuses(layout, record, self.transaction.now_ms) {
            return Err(invalid);
        }
        self.transaction.write(
            Topic::Output,
            output_partition(layout, self.settings.placement, record, id, origin.partition),
            record,
        );
        self.transaction.effects().tally.forwarded_timestamps_ms.push(record.timestamp_ms);
        Ok(())
    }

    fn keeps(&self, reason: Reason) -> bool {
        match self.settings.keep_ignored {
            _ if self.settings.learning => false,
            KeepIgnored::All => true,
            KeepIgnored::Stale => reason == Reason::StaleData,
            KeepIgnored::None => false,
        }
    }

    /// A record that `topic` has refused is kept as a pointer into the input.
    fn keep(&mut self, topic: Topic, partition: u32, request: &Request, why: Why) {
        let limits = match self.transaction.check_not_refused(topic) {
            Ok(()) => self.transaction.layout().of(topic),
            Err(_) => &TopicLimits { max_bytes: 0, ..TopicLimits::default() },
        };
        let input_topic = request.origin.topic(&self.transaction.layout().input_names);
        let record = self.buffers.keeper.keep(&request.record, input_topic, request.origin, why, limits);
        self.transaction.write(topic, partition, &record);
    }

    fn report_incident(&mut self, request: &Request, cause: Option<&Invalid>) {
        let input_names = &self.transaction.layout().input_names;
        if let Err(why) = self.transaction.check_not_refused(Topic::Incident) {
            warn!("Record {} gets no incident. {}", request.origin.named(input_names), why.message);
        } else if let Some(reporter) = &self.settings.incidents {
            Incident { reporter, input_topic: request.origin.topic(input_names), request, cause }
                .write(self.transaction);
        }
    }
}
