//! What a record means (its id, time and content), and the decision that follows.

mod content;
mod debezium;
mod decision;
mod event_time;
mod id;
pub mod id_text;
mod order;
mod parsed;
mod placement;
mod plan;
mod probe;
mod reading;
pub mod recognition;
mod selector;
mod settings;

pub use crate::event::Invalid;
pub use decision::{Action, Content, Decision, IdHash, Reason, Situation, Stored};
pub use id::MAX_ID_BYTES;
pub use placement::{Placement, murmur2_partition};
pub use probe::Probe;
pub use reading::{Facts, MAX_RECORD_BYTES, Rule, Scratch};
pub use selector::{Root, Selector};
pub use settings::{Mode, OnInvalid, OnRepeat, Preset, RuleSettings, SameTime, TimeFormat, Tombstones};
