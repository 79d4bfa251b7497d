//! What the gate tells whoever watches it.

use std::time::Duration;

use super::NamedOrigin;
use crate::event::Record;
use crate::rule::{Invalid, Reason};

/// Called on the engine's thread, so no method may block.
pub trait Watcher: Send + Sync {
    /// `now_ms` is the brokers' time.
    fn committed(&self, tally: &Tally, took: Duration, now_ms: i64);

    /// Whether to call [`Watcher::span`] at all.
    fn traces(&self) -> bool {
        false
    }

    /// Starts the trace of a decided event, if it is sampled.
    fn span(
        &self,
        _record: &Record,
        _origin: &dyn Fn() -> NamedOrigin,
        _reason: Reason,
    ) -> Option<Box<dyn Span>> {
        None
    }
}

/// Watches nothing.
impl Watcher for () {
    fn committed(&self, _: &Tally, _: Duration, _: i64) {}
}

/// One event's trace. It is dropped without a call when its batch does not commit.
pub trait Span: Send {
    fn committed(self: Box<Self>);
}

/// What one batch did.
#[derive(Debug, Default)]
pub struct Tally {
    /// Indexed by `Reason as usize`.
    pub events: [u64; Reason::ALL.len()],
    pub same_time_conflicts: u64,
    pub rerouted: u64,
    /// The record timestamp of each forwarded event.
    pub forwarded_timestamps_ms: Vec<i64>,
    /// The batch's first few dead letters.
    pub dead_letters: Vec<(NamedOrigin, Invalid)>,
    /// The records read from each input, in the order of `input.topic`.
    pub read: Vec<u64>,
}

impl Tally {
    pub(super) fn count_read(&mut self, input: u16, records: usize) {
        let input = usize::from(input);
        self.read.resize(self.read.len().max(input + 1), 0);
        self.read[input] += records as u64;
    }
}
