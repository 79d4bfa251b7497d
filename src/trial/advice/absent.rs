//! Content selectors that never find anything. A misspelt one makes real updates `SameData`.

use super::{Advice, Observed};
use crate::rule::{Rule, RuleSettings, Scratch};
use crate::trial::Source;

/// After this many records, only one in so many is tried.
const TRIED_IN_FULL: u64 = 1000;

pub struct Absent {
    /// Each selector not yet seen to find something, and a rule that requires it to.
    suspects: Vec<(String, Rule)>,
    first: Option<Source>,
    records: u64,
    scratch: Scratch,
}

impl Absent {
    pub fn new(rule: &Rule) -> Self {
        let settings = rule.settings();
        let usual = RuleSettings::default().content;
        let chosen = settings
            .content
            .iter()
            .filter(|selector| settings.hash_from.is_none() && !usual.contains(selector));
        let suspects = chosen.filter_map(|selector| {
            let requiring = RuleSettings {
                hash_from: Some(selector.clone()),
                max_future: "off".into(),
                ..settings.clone()
            };
            Some((selector.clone(), Rule::compile(&requiring).ok()?.with_schemas(rule.schemas())))
        });
        Self { suspects: suspects.collect(), first: None, records: 0, scratch: Scratch::default() }
    }

    pub fn observe(&mut self, observed: &Observed) {
        if self.suspects.is_empty() || observed.facts.hash.is_none() {
            return;
        }
        self.first.get_or_insert(observed.provenance.source);
        self.records += 1;
        if self.records < TRIED_IN_FULL || self.records.is_multiple_of(TRIED_IN_FULL) {
            let record = &observed.record;
            self.suspects
                .retain(|(_, rule)| rule.read(record, 0, &mut self.scratch, &mut Vec::new()).is_err());
        }
    }

    pub fn advice(&self) -> impl Iterator<Item = Advice> {
        self.suspects.iter().filter_map(|(selector, _)| {
            Some(Advice {
                finding: format!(
                    "{selector} found no value in any record tried, so it tells no versions apart."
                ),
                example: format!("{} has none", self.first?),
                remedy: "Check its spelling in rule.content.".into(),
            })
        })
    }
}
