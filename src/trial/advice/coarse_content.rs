//! Real changes that are `SameData`, since the content leaves them out.

use indicatif::HumanCount;

use super::difference::Difference;
use super::versions::{VersionPair, Versions};
use super::{Advice, Evidence, both, counting};
use crate::rule::{Mode, Reason, RuleSettings};

#[derive(Default)]
pub struct CoarseContent {
    selectors: Evidence<String>,
}

impl CoarseContent {
    pub fn observe(&mut self, versions: &Versions, pair: &VersionPair) {
        // An earlier event would be ignored whatever its content.
        if pair.observed.reason != Reason::SameData || pair.is_earlier {
            return;
        }
        if pair.types[0] != pair.types[1] {
            return self
                .selectors
                .add("type".into(), || pair.example(&format!("the types {}", both(&pair.types))));
        }
        let hashed = &versions.hashed;
        let left_out = |field: &Difference| match hashed.exclusion(&field.path.exact) {
            // Whoever excludes a field means it, but a status is hardly ever noise.
            Some(exclusion) => field.name.has_any(&["status", "state"]).then(|| hashed.selector(exclusion)),
            None if hashed.includes(&field.path.exact) || versions.is_stamp(field) => None,
            None => Some(hashed.selector(&field.path.outside_arrays)),
        };
        for field in &pair.differences {
            if let Some(selector) = left_out(field) {
                self.selectors.add(selector, || pair.example(&format!("{} there", field.shown())));
            }
        }
    }

    pub fn advice(&self, settings: &RuleSettings) -> Option<Advice> {
        let (selector, count, example) = self.selectors.strongest()?;
        let remedy = match settings.hash_from {
            Some(_) => "remove rule.hash_from, which does not change with it".into(),
            None => counting(settings, &Vec::from_iter(self.selectors.all().cloned())),
        };
        (settings.mode == Mode::Versioned).then(|| Advice {
            finding: format!(
                "Events that differ in {selector} would be ignored as SameData: {} of those compared.",
                HumanCount(count)
            ),
            example,
            remedy: format!("If that is a real change, {remedy}"),
        })
    }
}
