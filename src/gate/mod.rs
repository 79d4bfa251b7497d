//! Ownership, recovery and the batch loop.

mod report;
mod settings;

pub use report::{Lookup, ShardState, Span, Status, Tally, Watcher};
pub use settings::{GateSettings, Incidents, KeepIgnored};

/// Where a record stands in the input topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    pub partition: u32,
    pub offset: i64,
}
