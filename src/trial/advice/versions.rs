//! Compares each sampled id's versions, for noise and for conflicts at an equal time.

use std::collections::BTreeMap;

use indicatif::HumanCount;
use serde_json::value::RawValue;

use super::difference::{Difference, Hashed};
use super::sample::Sample;
use super::{Advice, Observed, list};
use crate::event::{attribute, excerpt};
use crate::rule::{Action, Reason, RuleSettings, SameTime, id_text};
use crate::trial::Source;

/// Comparing is slow beside deciding, and this much of it is evidence enough.
const MAX_COMPARISONS: u64 = 5000;
const MAX_COMPARED_BYTES: usize = 16 << 20;
/// A field is pointed out when it is the only difference this often, and in this share of versions.
const MIN_NOISY_VERSIONS: u64 = 3;
const MIN_NOISY_PERCENT: u64 = 20;

/// An id's last forwarded event.
struct Version {
    source: Source,
    kind: Option<String>,
    payload: Option<Box<RawValue>>,
}

pub struct Versions {
    hashed: Hashed,
    ids: Sample<Version>,
    comparisons: u64,
    compared_bytes: usize,
    /// For each selector, how often it was the only difference, and an example.
    only_differences: BTreeMap<String, (u64, String)>,
    same_time_conflicts: u64,
    same_time_example: Option<String>,
    two_types_example: Option<String>,
}

impl Versions {
    pub fn new(settings: &RuleSettings) -> Self {
        Self {
            hashed: Hashed::new(settings),
            ids: Sample::default(),
            comparisons: 0,
            compared_bytes: 0,
            only_differences: BTreeMap::new(),
            same_time_conflicts: 0,
            same_time_example: None,
            two_types_example: None,
        }
    }

    #[inline]
    pub fn observe(&mut self, observed: &Observed) {
        let has_budget = self.comparisons < MAX_COMPARISONS && self.compared_bytes < MAX_COMPARED_BYTES;
        if has_budget && self.ids.follows(&observed.id_hash.0) {
            self.follow(observed);
        }
    }

    fn follow(&mut self, observed: &Observed) {
        let Observed { provenance, record, id, id_hash, reason, is_same_time_conflict, .. } = observed;
        let old = self.ids.get(&id_hash.0);
        if reason.action() != Action::Proceed && !is_same_time_conflict {
            return;
        }
        let new = Version {
            source: provenance.source,
            kind: attribute(record, "type"),
            payload: self.hashed.payload(record),
        };
        if let Some(old) = old {
            self.comparisons += 1;
            self.compared_bytes += new.bytes();
            let both = format!("{} and {}, of the id {},", old.source, new.source, id_text::excerpt(id));
            if old.kind != new.kind && *is_same_time_conflict {
                let [old, new] = [old, &new]
                    .map(|version| excerpt(version.kind.as_deref().unwrap_or_default().as_bytes()));
                self.two_types_example.get_or_insert(format!("{both} have the types {old} and {new}"));
            } else if old.kind == new.kind
                && *reason == Reason::NewerData
                && let (Some(before), Some(after)) = (&old.payload, &new.payload)
                && let Some(Difference { selector, values: [before, after] }) =
                    self.hashed.only_difference(before, after)
            {
                let example = format!("{both} have {before} and {after} there");
                self.only_differences.entry(selector).or_insert((0, example)).0 += 1;
            }
        }
        if reason.action() == Action::Proceed {
            let bytes = new.bytes();
            self.ids.insert(id_hash.0, new, bytes);
        }
    }

    pub fn count_same_time(&mut self, source: Source, id: &[u8]) {
        self.same_time_conflicts += 1;
        self.same_time_example.get_or_insert_with(|| format!("{source}, of the id {}", id_text::excerpt(id)));
    }

    pub fn noise_advice(&self, settings: &RuleSettings) -> Option<Advice> {
        let (selector, (count, example)) =
            self.only_differences.iter().max_by_key(|(_, (count, _))| count)?;
        (*count >= MIN_NOISY_VERSIONS && count * 100 >= self.comparisons * MIN_NOISY_PERCENT).then(|| {
            Advice {
                finding: format!(
                    "{selector} is the only difference in {} of the {} new versions compared.",
                    HumanCount(*count),
                    HumanCount(self.comparisons)
                ),
                example: example.clone(),
                remedy: format!(
                    "If it is noise, such as a time of sending, set rule.exclude = {}",
                    list(&settings.exclude, selector)
                ),
            }
        })
    }

    pub fn same_time_advice(&self, settings: &RuleSettings) -> Option<Advice> {
        let example = self.two_types_example.as_ref().or(self.same_time_example.as_ref())?;
        let proceed = "rule.same_time = \"proceed\"";
        (settings.same_time == SameTime::Ignore).then(|| Advice {
            finding: format!(
                "Other content at an equal time would be ignored as StaleData, which is likely a lost update: {} in all.",
                HumanCount(self.same_time_conflicts)
            ),
            example: example.clone(),
            remedy: match self.two_types_example {
                Some(_) => format!("Keep the types apart with rule.id = {}, or set {proceed}", list(&settings.id, "type")),
                None if settings.order.is_empty() => format!(
                    "Take a finer time with rule.time, break ties with a counter in rule.order, or set {proceed}"
                ),
                None => format!("Add a selector that breaks ties to rule.order, or set {proceed}"),
            },
        })
    }
}

impl Version {
    fn bytes(&self) -> usize {
        self.kind.as_ref().map_or(0, String::len)
            + self.payload.as_ref().map_or(0, |payload| payload.get().len())
    }
}
