//! The topic filter: a [`Decider`](crate::engine::Decider) that forwards what is new or newer.
//!
//! ```text
//! input p ───┐                         ┌─► output and changelog h, if the event proceeds
//!            ├─► prepare ─► decide ────┼─► reroute h, if another instance owns its shard h
//! reroute h ─┘                         └─► ignored h, dead letters, incidents
//! ```
//!
//! Like the engine, it does no I/O and reads no clock.

mod decide;
mod filter;
mod incident;
pub mod kept;
mod lookup;
mod origin;
mod output;
mod prepare;
pub mod reroute;
mod settings;
mod watcher;

pub use decide::{Judged, Verdict};
pub use filter::{Effects, Gate};
pub use lookup::Lookup;
pub use origin::{NamedOrigin, Origin};
pub use output::output_refuses;
pub use settings::{GateSettings, Incidents, KeepIgnored};
pub use watcher::{Span, Tally, Watcher};
