//! The `rule.*` settings.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleSettings {
    /// If set, it is the whole rule.
    pub preset: Option<Preset>,
    pub id: Vec<String>,
    pub time: String,
    pub time_format: TimeFormat,
    /// The zone of times that have no offset.
    pub time_zone: Option<String>,
    /// Unless empty, it takes the place of `time`.
    pub order: Vec<String>,
    pub content: Vec<String>,
    pub exclude: Vec<String>,
    pub hash_from: Option<String>,
    pub mode: Mode,
    pub same_time: SameTime,
    pub on_repeat: OnRepeat,
    /// A duration, or `off`.
    pub max_future: String,
    pub tombstones: Tombstones,
    pub on_invalid: OnInvalid,
}

impl Default for RuleSettings {
    fn default() -> Self {
        Self {
            preset: None,
            id: vec!["subject".into()],
            time: "time".into(),
            time_format: TimeFormat::Rfc3339,
            time_zone: None,
            order: Vec::new(),
            content: vec!["type".into(), "data".into()],
            exclude: Vec::new(),
            hash_from: None,
            mode: Mode::Versioned,
            same_time: SameTime::Ignore,
            on_repeat: OnRepeat::Advance,
            max_future: "24h".into(),
            tombstones: Tombstones::Invalid,
            on_invalid: OnInvalid::DeadLetter,
        }
    }
}

/// The Debezium connector that writes the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Preset {
    #[serde(rename = "debezium-postgres")]
    Postgres,
    #[serde(rename = "debezium-mysql")]
    Mysql,
    #[serde(rename = "debezium-sqlserver")]
    Sqlserver,
    #[serde(rename = "debezium-mongodb")]
    Mongodb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TimeFormat {
    Rfc3339,
    UnixS,
    UnixMs,
    UnixUs,
    UnixNs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Versioned,
    FirstSeen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SameTime {
    Ignore,
    Proceed,
}

/// What a repeat with a later time does to the stored time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnRepeat {
    Advance,
    Keep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tombstones {
    Invalid,
    Forward,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnInvalid {
    DeadLetter,
    Stop,
}
