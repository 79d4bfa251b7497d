//! Errors, sorted by the response that each needs. A bad record is no fault: it gets a decision.

use std::ops::Range;

use super::{Partition, RefusedRecord};
use crate::store::StoreError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Routine: recover, and log nothing.
    #[error("the group is rebalancing")]
    Rebalanced,
    /// Recover after a pause.
    #[error("{0}")]
    Kafka(String),
    /// Recover at once, and decide the batch again without writing these records.
    #[error("{}", .0.first().map_or("", |refused| &refused.why.message))]
    RecordsRefused(Vec<RefusedRecord>),
    /// Close the store, then recover.
    #[error(transparent)]
    State(#[from] StoreError),
    /// Stop: going on could lose or repeat events. The text says what the user can do.
    #[error("{0}")]
    Fatal(String),
    /// Stop: the settings contradict what is stored.
    #[error("{0}")]
    Misconfigured(String),
}

impl Fault {
    pub fn lost_offset(partition: &str) -> Self {
        Self::needs_reset(
            partition,
            "has no committed offset: offsets expire when the gate is stopped for a week",
        )
    }

    pub fn check_range(partition: &str, offset: i64, bounds: &Range<i64>) -> Result<(), Self> {
        if (bounds.start..=bounds.end).contains(&offset) {
            return Ok(());
        }
        let problem = format!("holds offsets {bounds:?}, so the committed offset {offset} is out of range");
        Err(Self::needs_reset(partition, &problem))
    }

    /// For a record in one of the component's own topics.
    pub fn unreadable(partition: Partition, offset: i64) -> Self {
        Self::Fatal(format!(
            "offset {offset} of {partition} was written by a later release or by another program. \
             Upgrade this instance, or start over with `dedup-gate reset`"
        ))
    }

    fn needs_reset(partition: &str, problem: &str) -> Self {
        Self::Fatal(format!(
            "{partition} {problem}. Choose where to go on with `dedup-gate reset --to earliest|latest|TIME --keep-state --yes`. \
             With several inputs, add `--only TOPIC`"
        ))
    }
}
