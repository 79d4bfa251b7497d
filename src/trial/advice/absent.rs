//! Content selectors that never find anything. A misspelt one makes real updates `SameData`.

use super::{Advice, Observed, Throttle};
use crate::rule::{Probe, Rule, RuleSettings};
use crate::trial::Source;

pub struct Absent {
    /// Each selector not yet seen to find something.
    suspects: Vec<(String, Probe<1>)>,
    first: Option<Source>,
    throttle: Throttle<1000>,
}

impl Absent {
    pub fn new(rule: &Rule) -> Self {
        let (settings, usual) = (rule.settings(), RuleSettings::default().content);
        let chosen = settings
            .content
            .iter()
            .filter(|selector| settings.hash_from.is_none() && !usual.contains(selector));
        let suspects = chosen.map(|selector| (selector.clone(), Probe::new([selector], rule.schemas())));
        Self { suspects: suspects.collect(), first: None, throttle: Throttle::default() }
    }

    pub fn observe(&mut self, observed: &Observed) {
        if self.suspects.is_empty() || observed.facts.hash.is_none() {
            return;
        }
        self.first.get_or_insert(observed.provenance.source);
        if self.throttle.admits() {
            self.suspects.retain(|(_, probe)| probe.read(&observed.record) == [None]);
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
