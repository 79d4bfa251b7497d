//! Spots, in bounded memory, where a rule does not fit the records that it is given.

mod absent;
mod coarse_content;
mod coarse_id;
mod difference;
mod evidence;
mod keys;
mod known_kind;
mod noise;
mod occurrences;
mod only_id;
mod repeats;
mod sample;
mod several;
mod ties;
mod versions;
mod wording;

use std::fmt;

use serde::Serialize;

use self::evidence::Evidence;
use self::sample::Throttle;
use self::wording::{both, counting, list, order_selectors};
use super::row::Provenance;
use super::{Source, Summary};
use crate::event::Record;
use crate::gate::Judged;
use crate::rule::id_text::printable;
use crate::rule::{Facts, IdHash, Placement, Reason, Rule};

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub finding: String,
    pub example: String,
    /// Names the setting that helps.
    pub remedy: String,
}

impl Advice {
    pub fn on_one_line(&self) -> String {
        format!("{} For example, {}. {}", self.finding, self.example, self.remedy)
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [finding, example, remedy] =
            [&self.finding, &self.example, &self.remedy].map(|text| printable(text));
        write!(out, "Advice: {finding}\n  For example, {example}.\n  {remedy}")
    }
}

/// A record that the rule could read.
pub struct Observed<'a> {
    pub provenance: Provenance,
    pub record: Record<'a>,
    pub id: &'a [u8],
    pub id_hash: IdHash,
    pub facts: &'a Facts,
    pub reason: Reason,
    pub is_same_time_conflict: bool,
}

impl<'a> Observed<'a> {
    pub fn new(
        provenance: Provenance,
        record: Record<'a>,
        &Judged { id, id_hash, facts, reason, same_time_conflict, .. }: &Judged<'a>,
    ) -> Self {
        Self { provenance, record, id, id_hash, facts, reason, is_same_time_conflict: same_time_conflict }
    }
}

pub struct Advisor {
    rule: Rule,
    records: u64,
    versions: versions::Versions,
    known_kind: known_kind::KnownKind,
    only_id: only_id::OnlyId,
    several: several::Several,
    absent: absent::Absent,
    coarse_content: coarse_content::CoarseContent,
    coarse_id: coarse_id::CoarseId,
    occurrences: occurrences::Occurrences,
    repeats: repeats::Repeats,
    noise: noise::Noise,
    ties: ties::Ties,
    keys: keys::Keys,
}

impl Advisor {
    pub fn new(rule: &Rule, placement: Placement) -> Self {
        Self {
            rule: rule.clone(),
            records: 0,
            versions: versions::Versions::new(rule),
            known_kind: Default::default(),
            only_id: only_id::OnlyId::new(rule),
            several: several::Several::new(rule),
            absent: absent::Absent::new(rule),
            coarse_content: Default::default(),
            coarse_id: Default::default(),
            occurrences: Default::default(),
            repeats: Default::default(),
            noise: Default::default(),
            ties: Default::default(),
            keys: keys::Keys::new(placement),
        }
    }

    pub fn observe_invalid(&mut self, source: Source, record: &Record) {
        self.known_kind.observe(&self.rule, source, record, false);
    }

    pub fn observe(&mut self, observed: &Observed) {
        let (rule, source) = (&self.rule, observed.provenance.source);
        self.known_kind.observe(rule, source, &observed.record, true);
        // The other advice names settings that a preset does not allow.
        if rule.settings().preset.is_some() {
            return;
        }
        self.ties.count(observed);
        // The advice keeps copies of what it compares.
        if observed.record.size() > Record::LARGE_BYTES {
            return;
        }
        self.records += 1;
        self.only_id.observe(rule, observed);
        self.several.observe(source, &observed.record);
        self.absent.observe(observed);
        self.repeats.observe(observed);
        self.keys.observe(observed);
        if let Some(pair) = self.versions.observe(observed) {
            self.coarse_content.observe(&self.versions, &pair);
            self.coarse_id.observe(rule.settings(), &self.versions, &pair);
            self.occurrences.observe(&pair);
            self.noise.observe(rule, &self.versions.hashed, &pair);
            self.ties.observe(&pair);
        }
    }

    /// `partitions` is the topic's count, if that is known.
    pub fn advise(&self, summary: &mut Summary, partitions: Option<u32>) {
        // The other findings would follow from this one, and their remedies would compete with its own.
        if let Some(advice) = self.known_kind.advice() {
            return summary.advice.push(advice);
        }
        let settings = self.rule.settings();
        let only_id = self.only_id.advice(&self.rule);
        let mut occurrences = self.occurrences.advice(settings).filter(|_| only_id.is_none());
        if !self.occurrences.is_likely_loss() {
            summary.notes.extend(occurrences.take().map(|advice| advice.on_one_line()));
        }
        summary.advice.extend(self.absent.advice());
        let advice = [
            self.coarse_content.advice(settings).filter(|_| summary.advice.is_empty()),
            self.several.advice(),
            self.coarse_id.advice(settings),
            only_id.or_else(|| self.repeats.advice(self.records, summary.distinct_ids)),
            occurrences,
            self.noise.advice(settings),
            self.ties.advice(settings),
            self.keys.key_advice(settings),
            self.keys.partitioner_advice(partitions),
        ];
        summary.advice.extend(advice.into_iter().flatten());
    }
}
