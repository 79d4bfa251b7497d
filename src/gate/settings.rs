//! The settings that the gate acts on.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::rule::{Placement, Rule};

#[derive(Clone, Debug)]
pub struct GateSettings {
    pub rule: Rule,

    pub placement: Placement,
    pub retention: Duration,
    pub keep_ignored: KeepIgnored,
    pub incidents: Option<Incidents>,
    /// Builds state and writes nothing else, for `adopt` and `dry-run`.
    pub learning: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeepIgnored {
    #[default]
    Stale,
    All,
    None,
}

/// Who reports incidents.
#[derive(Clone, Debug)]
pub struct Incidents {
    pub namespace: String,
    pub component: String,
}
