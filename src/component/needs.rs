//! The settings that a topic must have, lest it lose records that are still needed.

use std::fmt;

use crate::engine::Topic;
use crate::kafka::native::Config;

pub const DAY_MS: i64 = 86_400_000;
pub const RETENTION_MS: &str = "retention.ms";
pub const TIMESTAMP_TYPE: &str = "message.timestamp.type";
pub const MIN_IN_SYNC: &str = "min.insync.replicas";
const CLEANUP_POLICY: &str = "cleanup.policy";
const RETENTION_BYTES: &str = "retention.bytes";
const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";

#[derive(Clone, Debug)]
pub struct Need {
    pub name: &'static str,
    pub value: String,
    /// For `retention.ms`, the least that will do, unless only -1 will.
    least_ms: Option<i64>,
}

impl Need {
    fn new(name: &'static str, value: &str) -> Self {
        Self { name, value: value.into(), least_ms: None }
    }

    pub fn clean_election() -> Self {
        Self::new(UNCLEAN_ELECTION, "false")
    }

    /// A service that does not report these has no limit by size, and runs its elections itself.
    pub fn is_met(&self, config: &Config) -> bool {
        let Some(found) = value(config, self.name) else {
            return matches!(self.name, RETENTION_BYTES | UNCLEAN_ELECTION);
        };
        match self.name {
            CLEANUP_POLICY => {
                ["compact", "delete"].iter().all(|word| self.value.contains(word) == found.contains(word))
            }
            RETENTION_MS => {
                found == "-1"
                    || self.least_ms.zip(found.parse().ok()).is_some_and(|(least, ms): (_, i64)| ms >= least)
            }
            _ => found.eq_ignore_ascii_case(&self.value),
        }
    }

    /// Whether a new topic has it unasked. Only the `input`'s settings show the cluster's defaults.
    pub fn is_default(&self, input: &Config) -> bool {
        // A service may report the election that it has fixed as each topic's own.
        let is_overridden = input.get(self.name).is_some_and(|entry| entry.is_set_on_topic);
        self.is_met(input) && (!is_overridden || self.name == UNCLEAN_ELECTION)
    }

    /// Why the gate cannot do without it.
    pub fn reason(&self) -> &'static str {
        match self.name {
            TIMESTAMP_TYPE => "records and ids would expire by other clocks than the brokers'",
            UNCLEAN_ELECTION => "an election could drop committed records",
            _ => "the cluster could delete records that are still needed",
        }
    }

    /// `name=value (not found)`.
    pub fn against(&self, config: &Config) -> String {
        format!("{self} (not {})", value(config, self.name).unwrap_or("reported"))
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.value)
    }
}

/// Of one of the gate's own topics. The others are their owners' to set.
pub fn of(topic: Topic, retention_ms: i64) -> Vec<Need> {
    let retention = |ms: i64, least_ms| Need { least_ms, ..Need::new(RETENTION_MS, &ms.to_string()) };
    let (policy, retention) = match topic {
        Topic::Meta => return vec![Need::new(CLEANUP_POLICY, "compact"), Need::clean_election()],
        // The extra day allows for clocks that differ.
        Topic::Changelog => {
            ("compact,delete", retention(retention_ms.saturating_add(DAY_MS), Some(retention_ms + 1)))
        }
        Topic::Ignored => ("delete", retention(retention_ms, Some(retention_ms))),
        Topic::Reroute | Topic::DeadLetter => ("delete", retention(-1, None)),
        Topic::Input | Topic::Output | Topic::Incident => return Vec::new(),
    };
    vec![
        Need::new(CLEANUP_POLICY, policy),
        retention,
        Need::new(RETENTION_BYTES, "-1"),
        Need::new(TIMESTAMP_TYPE, "LogAppendTime"),
        Need::clean_election(),
    ]
}

/// Two where one replica can still fail, and never fewer than the input has.
pub fn in_sync_replicas(input: &Config, replicas: u32) -> i64 {
    let least = if replicas >= 3 { 2 } else { 1 };
    number(input, MIN_IN_SYNC).unwrap_or(1).max(least).min(replicas.into())
}

pub fn value<'a>(config: &'a Config, name: &str) -> Option<&'a str> {
    config.get(name).map(|entry| entry.value.as_str())
}

pub fn number(config: &Config, name: &str) -> Option<i64> {
    value(config, name)?.parse().ok()
}
