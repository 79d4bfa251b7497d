//! Versions that differ only in noise of delivery, such as a time of sending.

use std::collections::BTreeSet;

use indicatif::HumanCount;

use super::difference::{Difference, Hashed};
use super::versions::VersionPair;
use super::{Advice, Evidence, list};
use crate::rule::{Reason, Rule, RuleSettings};

/// Noise is pointed out when it is the only difference this often, and in this share of versions.
const MIN_NOISY_VERSIONS: u64 = 3;
const MIN_NOISY_PERCENT: u64 = 20;

#[derive(Default)]
pub struct Noise {
    compared: u64,
    selectors: Evidence<BTreeSet<String>>,
}

impl Noise {
    pub fn observe(&mut self, rule: &Rule, hashed: &Hashed, pair: &VersionPair) {
        if pair.observed.reason != Reason::NewerData {
            return;
        }
        self.compared += 1;
        let changed = Vec::from_iter(pair.differences.iter().filter(|it| hashed.includes(&it.path.exact)));
        // A `sentAt` that appears for the first time says that something was sent.
        let is_noise = |field: &&Difference| {
            field.name.is_delivery_noise() && field.has_both_values() && !hashed.names(&field.path.exact)
        };
        if let Some(first) = changed.first()
            && changed.iter().all(is_noise)
            && pair.types[0] == pair.types[1]
            // Without its time, a notification would have nothing left that changes.
            && rule.recogniser().notification.read(&pair.observed.record).is_none()
        {
            let selectors = changed.iter().map(|field| hashed.selector(&field.path.general)).collect();
            self.selectors.add(selectors, || pair.example(&format!("{} there", first.shown())));
        }
    }

    pub fn advice(&self, settings: &RuleSettings) -> Option<Advice> {
        let (selectors, count, example) = self.selectors.strongest()?;
        let selectors = Vec::from_iter(selectors.iter().cloned());
        (count >= MIN_NOISY_VERSIONS && count * 100 >= self.compared * MIN_NOISY_PERCENT).then(|| Advice {
            finding: format!(
                "{} is the only difference in {} of the {} new versions compared.",
                selectors.join(" with "),
                HumanCount(count),
                HumanCount(self.compared)
            ),
            example,
            remedy: format!(
                "If it is noise, such as a time of sending, set rule.exclude = {}",
                list(&settings.exclude, &selectors)
            ),
        })
    }
}
