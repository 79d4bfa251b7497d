//! The gate as the engine sees it.

use std::sync::Arc;
use std::time::Duration;

use tracing::warn;

use super::decide::{Buffers, Deciding, Verdict};
use super::prepare::{Prepared, Preparer, Share};
use super::reroute::{self, Request};
use super::{GateSettings, NamedOrigin, Span, Tally, Watcher};
use crate::engine::{
    Chunk, CommitTimes, Decider, Fault, Halt, Progress, RateLimit, Shards, Topic, Transaction,
};
use crate::rule::{Invalid, OnInvalid, Reason};
use crate::store::State;

/// Roughly the memory that an event's trace takes until its batch commits.
const SPAN_BYTES: usize = 1024;
const LOG_DEAD_LETTERS_EVERY: Duration = Duration::from_secs(10);

pub struct Gate {
    pub(super) settings: GateSettings,
    watcher: Arc<dyn Watcher>,
    /// One for each thread.
    shares: Vec<Share>,
    buffers: Buffers,
    dead_letter_log: RateLimit,
    unlogged_dead_letters: u64,
}

/// What the gate reports once a batch has committed.
#[derive(Default)]
pub struct Effects {
    pub(super) tally: Tally,
    spans: Vec<Box<dyn Span>>,
}

impl Gate {
    /// With more than one thread, records are parsed on rayon's global pool.
    pub fn new(settings: GateSettings, watcher: Arc<dyn Watcher>, threads: usize) -> Self {
        Self {
            watcher,
            shares: std::iter::repeat_with(Share::default).take(threads.max(1)).collect(),
            buffers: Buffers::default(),
            dead_letter_log: RateLimit::default(),
            unlogged_dead_letters: 0,
            settings,
        }
    }

    /// Like [`Decider::decide`], and shows each verdict to `observe`.
    pub fn decide_each(
        &mut self,
        chunk: &Chunk,
        shards: Shards<impl State>,
        transaction: &mut Transaction<Effects>,
        mut observe: impl FnMut(&Verdict, &mut Transaction<Effects>),
    ) -> Result<Progress, Fault> {
        let Self { settings, shares, buffers, .. } = self;
        let shares = Preparer { settings, shards, now_ms: transaction.now_ms }.prepare(chunk, shares)?;
        let stops_at_invalid = settings.rule.settings().on_invalid == OnInvalid::Stop && !settings.learning;
        let layout = transaction.layout();
        let mut deciding = Deciding { settings, buffers, transaction };
        let mut progress = Progress { decided: 0, halt: None };
        for (fetched, prepared) in chunk.fetched.iter().zip(shares.iter().flat_map(Share::prepared)) {
            if let Prepared::Invalid(invalid) = prepared
                && invalid.is_waiting()
            {
                progress.halt = Some(Halt::Wait(invalid.message.clone()));
                break;
            }
            let request = Request::of(layout, fetched, chunk.record(fetched))?;
            deciding.transaction.begin_record(fetched);
            let outcome = deciding.act(&request, prepared);
            if let Err(invalid) = &outcome {
                // A record in the reroute topic has no other copy for an operator to deal with.
                if stops_at_invalid && fetched.partition.topic.is_input() {
                    progress.halt = Some(stop_at(request.origin.named(&layout.input_names), invalid));
                    break;
                }
                deciding.dead_letter(&request, invalid);
            }
            if let Some(outcome) = outcome.as_ref().map(Option::as_ref).transpose() {
                let verdict = Verdict { request: &request, outcome };
                deciding.transaction.effects().tally.events[verdict.reason() as usize] += 1;
                observe(&verdict, deciding.transaction);
            }
            progress.decided += 1;
        }
        for run in chunk.fetched[..progress.decided].chunk_by(|a, b| a.partition == b.partition) {
            match run[0].partition.topic {
                Topic::Input(position) => transaction.effects().tally.count_read(position, run.len()),
                _ => reroute::write_receipt(chunk, run, transaction),
            }
        }
        Ok(progress)
    }

    fn log_dead_letters(&mut self, tally: &Tally, now: Duration) {
        self.unlogged_dead_letters += tally.events[Reason::Invalid as usize];
        if let Some((origin, invalid)) = tally.dead_letters.first()
            && self.dead_letter_log.allows(LOG_DEAD_LETTERS_EVERY, now)
        {
            let others = std::mem::take(&mut self.unlogged_dead_letters) - 1;
            warn!(code = invalid.code, others, "Record {origin} is a dead letter: {}", invalid.message);
        }
    }
}

impl Decider for Gate {
    type Effects = Effects;

    fn decide(
        &mut self,
        chunk: &Chunk,
        shards: Shards<impl State>,
        transaction: &mut Transaction<Effects>,
    ) -> Result<Progress, Fault> {
        let tracer = self.watcher.traces().then(|| self.watcher.clone());
        self.decide_each(chunk, shards, transaction, |verdict, transaction| {
            let Request { record, origin, .. } = verdict.request;
            let named = || origin.named(&transaction.layout().input_names);
            if let Some(span) =
                tracer.as_ref().and_then(|tracer| tracer.span(record, &named, verdict.reason()))
            {
                transaction.effects().spans.push(span);
                transaction.add_effects_bytes(SPAN_BYTES);
            }
        })
    }

    fn committed(&mut self, Effects { tally, spans }: Effects, times: CommitTimes) {
        self.watcher.committed(&tally, times.took, times.now_ms);
        spans.into_iter().for_each(Span::committed);
        self.log_dead_letters(&tally, times.monotonic);
    }
}

fn stop_at(NamedOrigin { topic, partition, offset, .. }: NamedOrigin, invalid: &Invalid) -> Halt {
    Halt::Stop(Fault::Fatal(format!(
        "record {partition}:{offset} of {topic} is invalid: {}. All before it is committed. \
         Fix the rule, or set rule.on_invalid to dead-letter",
        invalid.message
    )))
}
