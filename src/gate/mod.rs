//! Ownership, recovery and the batch loop.
//!
//! ```text
//! input p ───┐                                ┌─► output
//!            ├─► survey ─► decide ─► batch ───┼─► changelog h     one transaction,
//! reroute h ─┘      ▲                  │      ├─► reroute h       with the offsets
//!                   └──── shard h ◄────┘      └─► ignored h, dead letters
//!                                once committed
//! ```
//!
//! Nothing here does I/O or reads a clock. Kafka is a [`Log`], the disk a [`crate::store::State`], and
//! the caller passes the time, so the simulation runs this very code.

mod committing;
mod decide;
mod incident;
pub mod kept;
mod machine;
mod recovery;
mod refusals;
mod report;
pub mod reroute;
mod settings;
mod status;
mod survey;

mod origin;
use machine::Now;
pub use machine::{Gate, Pace};
pub use origin::Origin;
pub use report::{Lookup, ShardState, Span, Status, Tally, Throttled, Watcher};
pub use settings::{GateSettings, Incidents, KeepIgnored};
