//! `rule.preset`: the whole rule for one table's topic from a Debezium connector.
//!
//! `envelope` reads a record into a [`Change`], `row` and `table` hold what is remembered, and `decide`
//! compares the two.

mod decide;
mod envelope;
mod key;
mod position;
mod row;
mod table;

pub use decide::decide;
pub use envelope::{Change, Envelope};
pub use row::{ROW_BYTES, describe};
pub use table::shared_ids;

use super::{Preset, RuleSettings};

impl Preset {
    /// As `rule.preset` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Postgres => "debezium-postgres",
            Self::Mysql => "debezium-mysql",
            Self::Sqlserver => "debezium-sqlserver",
            Self::Mongodb => "debezium-mongodb",
        }
    }

    /// The preset for a value of Debezium's `source.connector`.
    pub fn for_connector(connector: &[u8]) -> Option<Self> {
        match connector {
            b"postgresql" => Some(Self::Postgres),
            b"mysql" => Some(Self::Mysql),
            b"sqlserver" => Some(Self::Sqlserver),
            b"mongodb" => Some(Self::Mongodb),
            _ => None,
        }
    }

    /// Whether several changes to one row can have one position: in a compressed MySQL transaction, and in
    /// any MongoDB transaction.
    fn shares_positions(self) -> bool {
        matches!(self, Self::Mysql | Self::Mongodb)
    }
}

/// Refuses the settings that a preset would otherwise silently override.
pub fn check_alone(settings: &RuleSettings) -> Result<(), String> {
    let defaults = RuleSettings::default();
    let changed = [
        ("rule.id", settings.id != defaults.id),
        ("rule.time", settings.time != defaults.time),
        ("rule.time_format", settings.time_format != defaults.time_format),
        ("rule.time_zone", settings.time_zone.is_some()),
        ("rule.order", !settings.order.is_empty()),
        ("rule.content", settings.content != defaults.content),
        ("rule.exclude", !settings.exclude.is_empty()),
        ("rule.hash_from", settings.hash_from.is_some()),
        ("rule.mode", settings.mode != defaults.mode),
        ("rule.same_time", settings.same_time != defaults.same_time),
        ("rule.on_repeat", settings.on_repeat != defaults.on_repeat),
        ("rule.tombstones", settings.tombstones != defaults.tombstones),
    ];
    let names = Vec::from_iter(changed.iter().filter(|(_, is_changed)| *is_changed).map(|(name, _)| *name));
    if names.is_empty() {
        return Ok(());
    }
    Err(format!("rule.preset: a preset is the whole rule, so remove {}", names.join(", ")))
}
