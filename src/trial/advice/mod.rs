//! Spots, in bounded memory, where a rule does not fit the records that it is given.

mod absent;
mod difference;
mod keys;
mod repeats;
mod sample;
mod versions;

use std::fmt;

use serde::Serialize;

use super::row::Provenance;
use crate::event::Record;
use crate::gate::Judged;
use crate::rule::id_text::printable;
use crate::rule::{Facts, IdHash, Placement, Reason, Rule};

#[derive(Debug, Serialize)]
pub struct Advice {
    pub finding: String,
    pub example: String,
    /// Names the setting that helps.
    pub remedy: String,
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
    absent: absent::Absent,
    repeats: repeats::Repeats,
    versions: versions::Versions,
    keys: keys::Keys,
}

impl Advisor {
    pub fn new(rule: &Rule, placement: Placement) -> Self {
        let settings = rule.settings();
        Self {
            rule: rule.clone(),
            records: 0,
            absent: absent::Absent::new(rule),
            repeats: repeats::Repeats::default(),
            versions: versions::Versions::new(settings),
            keys: keys::Keys::new(placement),
        }
    }

    pub fn observe(&mut self, observed: &Observed) {
        if observed.is_same_time_conflict {
            self.versions.count_same_time(observed.provenance.source, observed.id);
        }
        // The advice keeps copies of what it compares. And it names settings that a preset does not allow.
        if observed.record.size() > Record::LARGE_BYTES || self.rule.settings().preset.is_some() {
            return;
        }
        self.records += 1;
        self.absent.observe(observed);
        self.repeats.observe(observed);
        self.versions.observe(observed);
        self.keys.observe(observed);
    }

    pub fn advice(&self, distinct_ids: u64, partitions: Option<u32>) -> Vec<Advice> {
        let advice = [
            self.repeats.advice(self.records, distinct_ids),
            self.versions.noise_advice(self.rule.settings()),
            self.versions.same_time_advice(self.rule.settings()),
            self.keys.key_advice(self.rule.settings()),
            self.keys.partitioner_advice(partitions),
        ];
        self.absent.advice().chain(advice.into_iter().flatten()).collect()
    }
}

/// A list as a setting's value. JSON's lists of strings are TOML's too.
fn list(known: &[String], more: &str) -> String {
    serde_json::Value::from_iter(known.iter().map(String::as_str).chain([more])).to_string()
}
