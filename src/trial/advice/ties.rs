//! Other content at an equal time.

use indicatif::HumanCount;

use super::versions::VersionPair;
use super::{Advice, Observed, both, list};
use crate::rule::{RuleSettings, SameTime, id_text};

#[derive(Default)]
pub struct Ties {
    count: u64,
    example: Option<String>,
    two_types_example: Option<String>,
}

impl Ties {
    #[inline]
    pub fn count(&mut self, &Observed { provenance, id, is_same_time_conflict, .. }: &Observed) {
        if is_same_time_conflict {
            self.count += 1;
            self.example
                .get_or_insert_with(|| format!("{}, of the id {}", provenance.source, id_text::excerpt(id)));
        }
    }

    pub fn observe(&mut self, pair: &VersionPair) {
        if pair.observed.is_same_time_conflict && pair.types[0] != pair.types[1] {
            self.two_types_example
                .get_or_insert_with(|| pair.example(&format!("the types {}", both(&pair.types))));
        }
    }

    pub fn advice(&self, settings: &RuleSettings) -> Option<Advice> {
        let example = self.two_types_example.as_ref().or(self.example.as_ref())?;
        let better = match self.two_types_example {
            Some(_) => {
                format!("Keep the types apart with rule.id = {}", list(&settings.id, &["type".into()]))
            }
            None if settings.order.is_empty() => {
                "Take a finer time with rule.time, break ties with a counter in rule.order".into()
            }
            None => "Add a selector that breaks ties to rule.order".into(),
        };
        (settings.same_time == SameTime::Ignore).then(|| Advice {
            finding: format!(
                "Other content at an equal time would be ignored as StaleData, which is likely a lost update: \
                 {} in all.",
                HumanCount(self.count)
            ),
            example: example.clone(),
            remedy: format!("{better}, or set rule.same_time = \"proceed\""),
        })
    }
}
