//! What a record means (its id, time and content), and the decision that follows.

mod decision;
mod placement;
mod reading;
mod settings;

pub use decision::{Action, Content, Decision, IdHash, Reason, Stored};
pub use placement::{Placement, murmur2_partition};
pub use reading::{Facts, Invalid, Rule, Scratch};
pub use settings::{Mode, OnInvalid, RuleSettings, SameTime, TimeFormat, Tombstones};
