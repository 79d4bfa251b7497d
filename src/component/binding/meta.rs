//! The `meta` topic: what a component is bound to.
//!
//! Each record holds a whole [`Meta`] under a unique key, so compaction removes none. When several
//! records have the same revision, the first one wins. Writing the next revision and reading it back is
//! therefore a compare-and-swap, and instances that start at the same time agree.
//!
//! Members added after the first release are optional, so that release can read these records too. It
//! drops them when it writes. A [`ReplayPosition`] is stored in a record of revision 0, which never wins.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::adoption::Adopted;
use super::inputs::BoundInput;
use crate::component::ClusterApi;
use crate::engine::{Batch, Fault, Isolation, Topic};
use crate::event::Record;
use crate::rule::{Placement, RuleSettings, Selector};

/// The latest that this release reads. It covers the changelog, the reroute topic and the content hash too.
const FORMAT_VERSION: u32 = 2;

/// A release that reads only format 1 refuses a rule with any other member.
const FORMAT_1_RULE: [&str; 11] = [
    "id",
    "time",
    "time_format",
    "content",
    "exclude",
    "hash_from",
    "mode",
    "same_time",
    "max_future",
    "tombstones",
    "on_invalid",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meta {
    pub revision: u64,
    pub stage: Stage,
    /// Changes when a reset clears the state.
    pub epoch: Uuid,
    pub shards: u32,
    pub keeps_partitions: bool,
    /// The first input. Its number is 0.
    pub input: String,
    pub output: String,
    pub input_id: String,
    pub changelog_id: String,
    pub reroute_id: String,
    pub placement: Placement,
    /// Some of it is fixed at the first start. The rest is from the latest start, for commands to use.
    pub rule: RuleSettings,
    pub longest_retention_ms: i64,
    /// Topic ids by name: of the other topics, and of the three above if their ids there are zeros.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub topic_ids: BTreeMap<String, String>,
    /// Identifies the dead-letter topic, even on brokers without topic ids. It changes when the topic is
    /// recreated, so that a replay does not skip the new topic's records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dead_letters_id: Option<String>,
    /// Set from `adopt --finish` until the gate has read its first event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopted: Option<Adopted>,
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "bookmark")]
    pub replay_position: Option<ReplayPosition>,
    /// Every input that the component has had, by its number. Empty while it has had only one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<BoundInput>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_changing_subscription: bool,
}

/// How far the dead letters have been replayed. It is stored here because a group's offsets expire.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplayPosition {
    pub dead_letters_id: String,
    /// By partition.
    pub offsets: BTreeMap<u32, i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// The first offsets, one for each partition of a single input, are chosen and may not be committed yet.
    Starting {
        offsets: Vec<i64>,
        adopting: Option<String>,
    },
    Adopting {
        group: String,
    },
    Resetting {
        clearing: bool,
    },
    /// A reset has cleared the state, so the next start may change the fixed settings.
    Cleared,
    Running,
}

impl Stage {
    pub(crate) fn started(adopting: Option<String>) -> Self {
        adopting.map_or(Self::Running, |group| Self::Adopting { group })
    }
}

impl Meta {
    /// `None` for a component that has never started.
    pub fn read(cluster: &dyn ClusterApi) -> Result<Option<Self>, Fault> {
        // A revision takes effect only once its writer has read it back. So a reader can stop at the last
        // stable offset, and need not wait for a replay's open transaction.
        Self::newest(cluster, Isolation::Committed)
    }

    fn newest(cluster: &dyn ClusterApi, end: Isolation) -> Result<Option<Self>, Fault> {
        let mut newest: Option<Self> = None;
        Self::each(cluster, end, |meta| {
            if meta.revision > newest.as_ref().map_or(0, |newest| newest.revision) {
                newest = Some(meta);
            }
        })?;
        Ok(newest)
    }

    pub(crate) fn last_replay_position(cluster: &dyn ClusterApi) -> Result<Option<ReplayPosition>, Fault> {
        let mut last = None;
        Self::each(cluster, Isolation::Committed, |meta| last = meta.replay_position.or(last.take()))?;
        Ok(last)
    }

    /// Always uses the same key, so that compaction keeps only the last position.
    pub(crate) fn write_replay_position(
        &self,
        position: ReplayPosition,
        batch: &mut Batch,
    ) -> Result<(), Fault> {
        Self { revision: 0, replay_position: Some(position), ..self.clone() }.write("bookmark", batch)
    }

    fn write(&self, key: &str, batch: &mut Batch) -> Result<(), Fault> {
        let value =
            self.encode().map_err(|error| Fault::Kafka(format!("cannot encode the binding: {error}")))?;
        let record = Record { key: Some(key.as_bytes()), value: Some(&value), ..Record::default() };
        batch.write(Topic::Meta, 0, &record);
        Ok(())
    }

    /// In format 1 unless the component uses a later feature, so that older instances can run during an upgrade.
    fn encode(&self) -> serde_json::Result<Vec<u8>> {
        let mut meta = serde_json::to_value(self)?;
        let defaults = serde_json::to_value(RuleSettings::default())?;
        let mut format = if self.inputs.is_empty() && !has_later_selector(&self.rule) { 1 } else { 2 };
        if let Some(rule) = meta["rule"].as_object_mut() {
            rule.retain(|name, value| FORMAT_1_RULE.contains(&name.as_str()) || *value != defaults[name]);
            if rule.len() > FORMAT_1_RULE.len() {
                format = 2;
            }
        }
        meta["format"] = format.into();
        serde_json::to_vec(&meta)
    }

    fn each(cluster: &dyn ClusterApi, end: Isolation, mut visit: impl FnMut(Self)) -> Result<(), Fault> {
        if cluster.describe(&[Topic::Meta])?[0].is_none() {
            return Ok(());
        }
        cluster.try_scan(&cluster.ranges(&[Topic::Meta.at(0)], end)?, |_, _, record| {
            Self::decode(record.value.unwrap_or_default(), cluster).map(&mut visit)
        })
    }

    fn decode(bytes: &[u8], cluster: &dyn ClusterApi) -> Result<Self, Fault> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let topic = cluster.names().topic(Topic::Meta);
        match serde_json::from_slice(bytes) {
            Ok(Versioned { format }) if format > FORMAT_VERSION => Err(Fault::Fatal(format!(
                "{topic} has format {format}, and this release reads up to {FORMAT_VERSION}. Upgrade dedup-gate"
            ))),
            _ => serde_json::from_slice(bytes).map_err(|error| {
                Fault::Fatal(format!(
                    "{topic} holds a record that the gate did not write ({error}). \
                     Delete the topic and run `dedup-gate reset`, or choose another component"
                ))
            }),
        }
    }

    /// Applies `change` to the newest revision and proposes the result, until `change` changes nothing.
    pub(crate) fn update(
        mut self,
        cluster: &dyn ClusterApi,
        change: impl Fn(&Self) -> Result<Self, Fault>,
    ) -> Result<Self, Fault> {
        loop {
            let changed = change(&self)?;
            if changed == self {
                return Ok(self);
            }
            self = changed.propose(cluster)?;
        }
    }

    /// Like [`Meta::propose`], but fails if another process wrote that revision first.
    pub(crate) fn replace(self, cluster: &dyn ClusterApi) -> Result<Self, Fault> {
        let expected = Self { revision: self.revision + 1, ..self.clone() };
        let raced =
            || Fault::Fatal("another process changed the component at the same time. Run this again".into());
        Some(self.propose(cluster)?).filter(|winner| *winner == expected).ok_or_else(raced)
    }

    /// Writes this as the next revision. Returns the winning revision, which may be another process's.
    pub(crate) fn propose(mut self, cluster: &dyn ClusterApi) -> Result<Self, Fault> {
        self.revision += 1;
        let mut batch = Batch::default();
        self.write(&format!("{}/{}", self.revision, cluster.new_uuid()), &mut batch)?;
        cluster.send(&batch)?;
        let read_back =
            Self::newest(cluster, Isolation::Uncommitted)?.filter(|meta| meta.revision >= self.revision);
        read_back.ok_or_else(|| cluster.fault("read back the binding", "it is not there yet"))
    }
}

/// Release 0.1.0 would take `data:/a | data:/b` for one pointer, find nothing, and lose events.
fn has_later_selector(rule: &RuleSettings) -> bool {
    let lists = [&rule.id, &rule.content, &rule.exclude].into_iter().flatten();
    lists.chain([&rule.time]).chain(&rule.hash_from).any(|text| Selector::needs_format_2(text))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn format_with(rule: &Value) -> Value {
        let meta = json!({
            "revision": 1, "stage": "running", "epoch": Uuid::nil(), "shards": 1, "keeps_partitions": true,
            "input": "in", "output": "out", "input_id": "", "changelog_id": "", "reroute_id": "",
            "placement": Placement::InputPartition, "rule": rule, "longest_retention_ms": 1,
        });
        let bytes = serde_json::from_value::<Meta>(meta).unwrap().encode().unwrap();
        serde_json::from_slice::<Value>(&bytes).unwrap()["format"].take()
    }

    #[test]
    fn a_selector_that_the_first_release_would_misread_needs_format_2() {
        let known =
            ["tenant", "key", "data", "value:/a|b", "data:/a~0|b", "header:a~|", "value:/Price | EUR"];
        let later =
            ["data:/a | data:/b", "data:/a|data:/b", "key:", "key:/a", "data:/a~|b", "attribute:tenant"];
        for (selectors, format) in [(&known[..], 1), (&later[..], 2)] {
            for selector in selectors {
                for rule in [
                    json!({"id": ["subject", selector]}),
                    json!({"time": selector}),
                    json!({"content": [selector]}),
                    json!({"exclude": [selector]}),
                    json!({"hash_from": selector}),
                ] {
                    assert_eq!(format_with(&rule), format, "{rule}");
                }
            }
        }
    }
}
