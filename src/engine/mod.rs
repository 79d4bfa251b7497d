//! Ownership, recovery, batches and commits, for any [`Decider`].
//!
//! ```text
//! inputs ──────┐                        ┌─► the decider's records     one transaction,
//!              ├─► decider ─► batch ────┼─► changelog h               with the offsets
//! reroute h ───┘      ▲         │
//!                     └─ shard h ◄─ once committed
//! ```
//!
//! Nothing here does I/O or reads a clock. Kafka is a [`Log`], the disk is a [`crate::store::State`], and
//! the caller passes the time, so the simulation runs this same code. Start reading at `recovery.rs`.
//!
//! The invariants are asserted in release builds too. A broken one stops the process before it commits.

mod batch;
mod chunk;
mod decider;
mod draft;
mod fault;
pub mod flaw;
mod intake;
mod layout;
mod log;
mod machine;
mod ownership;
mod pacing;
mod partition;
mod pipeline;
mod recovery;
mod refusals;
mod reporter;
mod status;

pub use batch::{Batch, Step};
pub use chunk::{Chunk, Fetched};
pub use decider::{CommitTimes, Decider, Halt, Progress};
pub use draft::{Draft, Shards, Transaction};
pub use fault::Fault;
pub use layout::{InputLayout, Layout, Subscription, TopicLimits};
pub use log::{Committed, Isolation, Log, Polled, Rebalance};
pub use machine::{Engine, EngineSettings, Pace};
pub use ownership::Ownership;
pub use partition::{Offsets, Partition, Topic};
pub use refusals::RefusedRecord;
pub use reporter::RateLimit;
pub use status::{Listener, ShardState, Status, Throttled};
