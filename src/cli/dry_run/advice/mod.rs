//! Spots, in bounded memory, where a rule does not fit the records that it is given.

mod absent;
mod difference;
mod keys;
mod repeats;
mod sample;
mod versions;

use std::fmt;

use serde::Serialize;

use super::trial::{Seen, Source};
use crate::cli::output::printable;
use crate::rule::{Facts, IdHash, Placement, Rule, RuleSettings};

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
    pub seen: &'a Seen<'a>,
    pub id: &'a [u8],
    pub id_hash: IdHash,
    pub facts: Facts,
}

pub struct Advisor {
    settings: RuleSettings,
    records: u64,
    absent: absent::Absent,
    repeats: repeats::Repeats,
    versions: versions::Versions,
    keys: keys::Keys,
}

impl Advisor {
    pub fn new(settings: &RuleSettings, placement: Placement) -> Self {
        Self {
            settings: settings.clone(),
            records: 0,
            absent: absent::Absent::new(settings),
            repeats: repeats::Repeats::default(),
            versions: versions::Versions::new(settings),
            keys: keys::Keys::new(placement),
        }
    }

    pub fn observe(&mut self, rule: &Rule, observed: &Observed) {
        self.records += 1;
        self.absent.observe(observed);
        self.repeats.observe(observed);
        self.versions.observe(rule, observed);
        self.keys.observe(observed);
    }

    /// Conflicts come from the real decisions, since even a single one is worth knowing of.
    pub fn count_same_time(&mut self, source: Source, id: &[u8]) {
        self.versions.count_same_time(source, id);
    }

    pub fn advice(&self, distinct_ids: u64, partitions: Option<u32>) -> Vec<Advice> {
        let advice = [
            self.repeats.advice(self.records, distinct_ids),
            self.versions.noise_advice(&self.settings),
            self.versions.same_time_advice(&self.settings),
            self.keys.key_advice(&self.settings),
            self.keys.partitioner_advice(partitions),
        ];
        self.absent.advice().chain(advice.into_iter().flatten()).collect()
    }
}

/// A list as a setting's value. JSON's lists of strings are TOML's too.
fn list(known: &[String], more: &str) -> String {
    serde_json::Value::from_iter(known.iter().map(String::as_str).chain([more])).to_string()
}
