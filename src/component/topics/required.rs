//! The settings without which a topic could lose records that the gate still needs.

use std::fmt;

use crate::component::cluster::Config;
use crate::engine::Topic;

pub const DAY_MS: i64 = 86_400_000;
pub const RETENTION_MS: &str = "retention.ms";
pub const TIMESTAMP_TYPE: &str = "message.timestamp.type";
pub const MIN_IN_SYNC: &str = "min.insync.replicas";
const CLEANUP_POLICY: &str = "cleanup.policy";
const RETENTION_BYTES: &str = "retention.bytes";
const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";

#[derive(Clone, Debug)]
pub struct Requirement {
    pub name: &'static str,
    pub value: String,
    /// The shortest `retention.ms` that is enough. With `None`, only -1 is.
    least_ms: Option<i64>,
}

impl Requirement {
    fn new(name: &'static str, value: &str) -> Self {
        Self { name, value: value.into(), least_ms: None }
    }

    pub fn clean_election() -> Self {
        Self::new(UNCLEAN_ELECTION, "false")
    }

    /// A hosted service that hides `retention.bytes` has no limit by size, and one that hides the election
    /// setting manages elections itself. Any other hidden setting counts as unmet.
    pub fn is_met(&self, config: &Config) -> bool {
        let Some(actual) = value(config, self.name) else {
            return matches!(self.name, RETENTION_BYTES | UNCLEAN_ELECTION);
        };
        match self.name {
            CLEANUP_POLICY => {
                ["compact", "delete"].iter().all(|word| self.value.contains(word) == actual.contains(word))
            }
            RETENTION_MS => {
                actual == "-1"
                    || self.least_ms.zip(actual.parse().ok()).is_some_and(|(least, ms): (_, i64)| ms >= least)
            }
            _ => actual.eq_ignore_ascii_case(&self.value),
        }
    }

    /// Whether the cluster's default meets it. The defaults are known only from the `input` topic's settings.
    pub fn is_default(&self, input: &Config) -> bool {
        // A hosted service may report its fixed election setting as an override on every topic.
        let is_overridden = input.get(self.name).is_some_and(|entry| entry.is_set_on_topic);
        self.is_met(input) && (!is_overridden || self.name == UNCLEAN_ELECTION)
    }

    /// What could go wrong without it.
    pub fn reason(&self) -> &'static str {
        match self.name {
            TIMESTAMP_TYPE => "records and ids would expire by clocks other than the brokers'",
            UNCLEAN_ELECTION => "an election could drop committed records",
            _ => "the cluster could delete records that are still needed",
        }
    }

    /// For example `retention.ms=-1 (not 604800000)`.
    pub fn against(&self, config: &Config) -> String {
        format!("{self} (not {})", value(config, self.name).unwrap_or("reported"))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.value)
    }
}

/// Only the gate's own topics have requirements. The input, output and incident topics belong to the user.
pub fn of(topic: Topic, retention_ms: i64) -> Vec<Requirement> {
    let retention =
        |ms: i64, least_ms| Requirement { least_ms, ..Requirement::new(RETENTION_MS, &ms.to_string()) };
    let (policy, retention) = match topic {
        Topic::Meta => {
            return vec![Requirement::new(CLEANUP_POLICY, "compact"), Requirement::clean_election()];
        }
        // The extra day allows for clocks that differ.
        Topic::Changelog => {
            ("compact,delete", retention(retention_ms.saturating_add(DAY_MS), Some(retention_ms + 1)))
        }
        Topic::Ignored => ("delete", retention(retention_ms, Some(retention_ms))),
        Topic::Reroute | Topic::DeadLetter => ("delete", retention(-1, None)),
        Topic::Input(_) | Topic::Output | Topic::Incident => return Vec::new(),
    };
    vec![
        Requirement::new(CLEANUP_POLICY, policy),
        retention,
        Requirement::new(RETENTION_BYTES, "-1"),
        Requirement::new(TIMESTAMP_TYPE, "LogAppendTime"),
        Requirement::clean_election(),
    ]
}

/// The `min.insync.replicas` for a new topic: at least 2 with three or more replicas, and at least the input's.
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
