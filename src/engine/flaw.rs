//! Switches with which tests break the gate on purpose. In a release build they are constants, and
//! the code behind them is gone.

use std::cell::Cell;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    KeepStateAfterFailure,
    SkipStableOffsets,
    RestoreToLastStable,
    SkipRerouteDrain,
    BatchOutlivesAssignment,
}

thread_local! {
    static FLAW: Cell<Option<Flaw>> = const { Cell::new(None) };
}

impl Flaw {
    pub(super) fn is_on(self) -> bool {
        cfg!(debug_assertions) && FLAW.get() == Some(self)
    }

    /// Breaks the gates that run on this thread.
    #[cfg(debug_assertions)]
    pub fn set(flaw: Option<Self>) {
        FLAW.set(flaw);
    }

    #[cfg(debug_assertions)]
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "keep-state-after-failure" => Self::KeepStateAfterFailure,
            "skip-stable-offsets" => Self::SkipStableOffsets,
            "restore-to-last-stable" => Self::RestoreToLastStable,
            "skip-reroute-drain" => Self::SkipRerouteDrain,
            "batch-outlives-assignment" => Self::BatchOutlivesAssignment,
            _ => return None,
        })
    }
}
