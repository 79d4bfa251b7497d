//! Separate CloudEvents with equal content, such as two payments of one amount.

use indicatif::HumanCount;

use super::versions::VersionPair;
use super::{Advice, both};
use crate::rule::recognition::FieldName;
use crate::rule::{OnRepeat, Reason, RuleSettings};

/// In a type, these say that the event carries an entity's state, of which a repeat is no news.
const STATE: &[&str] = &[
    "updated", "update", "changed", "modified", "upserted", "upsert", "snapshot", "state", "status", "synced",
];

#[derive(Default)]
pub struct Occurrences {
    count: u64,
    example: Option<String>,
    carries_state: bool,
    /// Whether a repeat was seen to keep its CloudEvent id.
    retries_keep_ids: bool,
}

impl Occurrences {
    pub fn observe(&mut self, pair: &VersionPair) {
        let (Reason::SameData, [Some(old), Some(new)]) = (pair.observed.reason, &pair.event_ids) else {
            return;
        };
        if old == new {
            // A later one could come from a replay, which keeps the ids whatever the producer does.
            self.retries_keep_ids |= self.count == 0;
        } else if pair.is_later && pair.differences.is_empty() {
            self.count += 1;
            self.carries_state |=
                pair.types[1].as_ref().is_some_and(|name| FieldName::new(name).has_any(STATE));
            self.example.get_or_insert_with(|| {
                pair.example(&format!("the CloudEvent ids {}", both(&pair.event_ids)))
            });
        }
    }

    /// Otherwise they may well be retries that the producer stamps anew.
    pub fn is_likely_loss(&self) -> bool {
        self.retries_keep_ids
    }

    pub fn advice(&self, settings: &RuleSettings) -> Option<Advice> {
        let example = self.example.clone()?;
        (!self.carries_state && settings.on_repeat != OnRepeat::Keep).then(|| Advice {
            finding: format!(
                "Events with a CloudEvent id and a time of their own would be ignored as SameData: {} of those \
                 compared.",
                HumanCount(self.count)
            ),
            example,
            remedy: "If they are distinct events, such as two equal payments, replace the rule with \
                     rule.id = [\"source\",\"id\"] and rule.mode = \"first-seen\""
                .into(),
        })
    }
}
