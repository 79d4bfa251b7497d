//! What the engine says about itself.

use std::time::Duration;

/// Called on the engine's thread, so no method may block.
pub trait Listener: Send + Sync {
    /// Called about every 100 ms, also while brokers are down.
    fn status(&self, _status: &Status) {}

    /// A quota of the brokers held the engine back.
    fn throttled(&self, _what: Throttled, _time: Duration) {}

    /// A transaction failed, or its outcome is unknown. `fenced` is the routine case of a rebalance.
    fn not_committed(&self, _fenced: bool) {}
}

/// Listens to nothing.
impl Listener for () {}

#[derive(Clone, Copy, Debug)]
pub enum Throttled {
    Reading,
    Writing,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// Why this instance is not ready, or `None` when it is.
    pub not_ready: Option<String>,
    /// The shards that this instance owns or keeps warm.
    pub shards: Vec<(u32, ShardState)>,
    pub restore_remaining_records: u64,
    /// An estimate.
    pub state_ids: u64,
    pub state_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShardState {
    /// Owned, and waiting for the last owner or replaying its changelog.
    Restoring,
    /// Deciding rerouted events before any input.
    Draining,
    Active,
    /// Another instance's, kept warm here.
    Standby,
}
