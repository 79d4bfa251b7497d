//! What the engine runs. A decider knows nothing of the group, of recovery or of committing.

use std::time::Duration;

use super::{Chunk, Fault, Shards, Transaction};
use crate::store::State;

pub trait Decider {
    /// What the decider does once a batch has committed, such as counting events or answering callers.
    /// The engine keeps it with the batch, and drops it if the batch fails.
    type Effects: Default;

    /// Decides the chunk's records in order. The engine calls it whenever the shards are restored and the
    /// batch has room, also with an empty chunk, so a decider may take its work from elsewhere.
    fn decide(
        &mut self,
        chunk: &Chunk,
        shards: Shards<impl State>,
        transaction: &mut Transaction<Self::Effects>,
    ) -> Result<Progress, Fault>;

    fn committed(&mut self, effects: Self::Effects, times: CommitTimes);
}

#[derive(Clone, Copy, Debug)]
pub struct CommitTimes {
    pub took: Duration,
    /// The brokers' time.
    pub now_ms: i64,
    /// The monotonic time that the engine was given.
    pub monotonic: Duration,
}

/// How far [`Decider::decide`] came in its chunk.
#[derive(Debug)]
pub struct Progress {
    /// The number of records that it decided. It must have written and changed nothing for the others.
    pub decided: usize,
    /// Why it left the rest.
    pub halt: Option<Halt>,
}

#[derive(Debug)]
pub enum Halt {
    /// Offer the rest again at the next step. Nothing more is read meanwhile, so the wait must not depend
    /// on the log. The text is shown as the reason for not being ready.
    Wait(String),
    /// Commit what is decided, and end with this fault.
    Stop(Fault),
}
