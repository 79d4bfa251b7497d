//! Queues records, and has the gate decide them a chunk at a time, on a temporary store.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tempfile::TempDir;

use super::advice::{Advisor, Observed};
use super::row::Provenance;
use super::{Row, Source, Summary, entry, scratch_dir};
use crate::engine::{
    Chunk, Draft, Fault, Halt, InputLayout, Layout, Ownership, Partition, Shards, Topic, TopicLimits,
};
use crate::event::{Invalid, Record};
use crate::gate::{Effects, Gate, GateSettings, KeepIgnored, Verdict};
use crate::rule::{Placement, Reason, Rule};
use crate::settings::StateSettings;
use crate::store::{MAX_SHARDS, State, Store, value_bytes};

pub struct Trial {
    gate: Gate,
    ownership: Ownership,
    chunk: Chunk,
    draft: Draft<Effects>,
    results: Results,
    store: Store,
    /// After the store, which must close first.
    _dir: TempDir,
}

struct Results {
    /// For each record of the chunk, with its error if it could not even be read.
    queued: Vec<(Provenance, Option<Invalid>)>,
    /// The last chunk's rows, with ranges of `ids`.
    rows: Vec<(Source, Reason, Result<Range<usize>, Invalid>)>,
    ids: Vec<u8>,
    summary: Summary,
    advisor: Advisor,
}

impl Trial {
    pub fn new(rule: Rule, state: &StateSettings) -> anyhow::Result<Self> {
        let dir = scratch_dir::create()
            .context("Cannot make a temporary folder: set TMPDIR to one that is writable")?;
        let mut store =
            Store::new(dir.path().join("state"), state.memory.0, state.retention, value_bytes(&rule));
        store.open("dry-run")?;
        let results = Results {
            queued: Vec::new(),
            rows: Vec::new(),
            ids: Vec::new(),
            summary: Summary::new(&rule),
            advisor: Advisor::new(&rule, state.placement),
        };
        let settings = GateSettings {
            rule,
            placement: state.placement,
            // Nothing expires during a dry run.
            retention: Duration::MAX,
            keep_ignored: KeepIgnored::None,
            incidents: None,
            learning: true,
        };
        // A file does not say how many partitions its topic has.
        let shards = if state.placement == Placement::InputPartition { MAX_SHARDS } else { 1 };
        Ok(Self {
            gate: Gate::new(settings, Arc::new(()), 1),
            ownership: Ownership::of_all_shards(Layout { shards, ..Layout::default() }),
            chunk: Chunk::default(),
            draft: Draft::default(),
            results,
            store,
            _dir: dir,
        })
    }

    /// A preset's decisions depend on the layout. `shards` must not change once a record is added.
    pub(super) fn set_layout(&mut self, shards: u32, inputs: u16, partitions: u32) {
        let mut layout = Layout {
            shards,
            inputs: (0..inputs).map(|number| InputLayout { number, ..InputLayout::default() }).collect(),
            input_names: vec![String::new(); inputs.into()],
            ..Layout::default()
        };
        layout.topics.truncate(Topic::WRITTEN.len());
        layout.topics.extend((0..inputs).map(|_| TopicLimits { partitions, ..TopicLimits::default() }));
        self.ownership = Ownership::of_all_shards(layout);
    }

    /// Adds a record of a file, whose topic has at least the partitions that it has shown so far.
    pub(super) fn add(&mut self, provenance: Provenance, record: Result<Record, Invalid>) {
        let (layout, partition) = (self.ownership.layout(), provenance.partition.unwrap_or(0));
        if partition >= layout.of(Topic::FIRST_INPUT).partitions {
            self.set_layout(layout.shards, 1, partition.saturating_add(1));
        }
        self.add_from(Topic::FIRST_INPUT.at(partition), provenance, record);
    }

    pub(super) fn add_from(
        &mut self,
        partition: Partition,
        provenance: Provenance,
        record: Result<Record, Invalid>,
    ) {
        let index = self.results.queued.len();
        // An empty record keeps an unreadable one's turn. It has no id, so it changes no state.
        self.chunk.push(partition, index as i64, record.as_ref().unwrap_or(&Record::default()));
        self.results.queued.push((provenance, record.err()));
    }

    pub(super) fn is_full(&self) -> bool {
        self.chunk.is_full()
    }

    /// Decides the queued records, in order.
    pub(super) fn decide(&mut self) -> Result<Vec<Row<'_>>, Fault> {
        let Self { gate, ownership, chunk, draft, results, store, .. } = self;
        results.rows.clear();
        results.ids.clear();
        let transaction = &mut draft.transaction(ownership, chrono::Utc::now().timestamp_millis());
        let progress =
            gate.decide_each(chunk, Shards { ownership, state: store }, transaction, |verdict, _| {
                results.add(verdict)
            })?;
        if let Some(Halt::Wait(reason)) = progress.halt {
            return Err(Fault::Fatal(reason));
        }
        draft.apply_to(store)?;
        draft.clear();
        chunk.clear();
        results.queued.clear();
        let rows = Vec::from_iter(results.rows.iter().map(|(source, reason, id)| Row {
            source: *source,
            reason: *reason,
            id: id.as_ref().map(|id| &results.ids[id.clone()]),
        }));
        rows.iter().for_each(|row| results.summary.count(row));
        Ok(rows)
    }

    /// `partitions` is the topic's count, if that is known.
    pub(super) fn finish(self, partitions: Option<u32>) -> Summary {
        let Results { mut summary, advisor, .. } = self.results;
        advisor.advise(&mut summary, partitions);
        summary
    }
}

impl Results {
    fn add(&mut self, verdict: &Verdict) {
        let (provenance, unreadable) = &mut self.queued[verdict.request.origin.offset as usize];
        let record = verdict.request.record;
        let id = match verdict.outcome {
            Ok(judged) => {
                self.advisor.observe(&Observed::new(*provenance, record, judged));
                self.summary.distinct_ids += u64::from(judged.is_new_id);
                self.ids.extend_from_slice(judged.id);
                Ok(self.ids.len() - judged.id.len()..self.ids.len())
            }
            Err(invalid) => Err(match (unreadable.take(), provenance.source, record.value) {
                (Some(unreadable), ..) => unreadable,
                (None, Source::Line(line), Some(text)) if provenance.is_value_only => {
                    entry::check(text, line).err().unwrap_or_else(|| invalid.clone())
                }
                _ => invalid.clone(),
            }),
        };
        if id.is_err() {
            self.advisor.observe_invalid(provenance.source, &record);
        }
        self.rows.push((provenance.source, verdict.reason(), id));
    }
}
