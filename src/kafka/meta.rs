//! The `meta` topic: what a component is bound to.
//!
//! Each record is the whole of [`Meta`], under a key of its own, so compaction removes none. Of the
//! records with one revision the first counts. Writing the next revision and reading back is therefore
//! a compare-and-swap, and instances that start at once agree.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Cluster, Writer};
use crate::event::Record;
use crate::gate::{Batch, Fault, Isolation, Layout, Topic};
use crate::rule::{Placement, RuleSettings};

/// Covers the changelog, the reroute topic and the content hash too.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meta {
    pub format: u32,
    pub revision: u64,
    pub stage: Stage,
    /// Changes when a reset clears the state.
    pub epoch: Uuid,
    pub shards: u32,
    pub keeps_partitions: bool,
    pub input: String,
    pub output: String,
    pub input_id: String,
    pub changelog_id: String,
    pub reroute_id: String,
    pub placement: Placement,
    /// The fixed parts are binding. The rest is the latest start's, for commands to use.
    pub rule: RuleSettings,
    pub longest_retention_ms: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// The first offsets, one for each input partition, are chosen and may not be committed yet.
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
    pub(super) fn started(adopting: Option<String>) -> Self {
        adopting.map_or(Self::Running, |group| Self::Adopting { group })
    }
}

impl Meta {
    /// `None` for a component that has never started.
    pub fn read(cluster: &Cluster) -> Result<Option<Self>, Fault> {
        if cluster.describe(&[Topic::Meta])?[0].is_none() {
            return Ok(None);
        }
        let place = Topic::Meta.at(0);
        let stretch = cluster.bounds(&[place], Isolation::Uncommitted)?.remove(0);
        let mut newest: Option<Self> = None;
        cluster.scan(&[(place, stretch)], |_, _, record| {
            let meta = Self::decode(record.value.unwrap_or_default(), cluster)?;
            if newest.as_ref().is_none_or(|newest| meta.revision > newest.revision) {
                newest = Some(meta);
            }
            Ok::<_, Fault>(())
        })?;
        Ok(newest)
    }

    fn decode(bytes: &[u8], cluster: &Cluster) -> Result<Self, Fault> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let topic = cluster.names.topic(Topic::Meta);
        match serde_json::from_slice(bytes) {
            Ok(Versioned { format }) if format > FORMAT_VERSION => Err(Fault::Refused(format!(
                "{topic} has format {format}, and this release reads up to {FORMAT_VERSION}. Upgrade dedup-gate"
            ))),
            _ => serde_json::from_slice(bytes).map_err(|error| {
                Fault::Refused(format!(
                    "{topic} holds a record that the gate did not write ({error}). \
                     Delete the topic and run `dedup-gate reset`, or choose another component"
                ))
            }),
        }
    }

    /// Like [`Meta::propose`], but it fails when another's revision came first.
    pub fn replace(self, cluster: &Cluster) -> Result<Self, Fault> {
        let expected = Self { revision: self.revision + 1, ..self.clone() };
        let raced = || {
            Fault::Refused("another process changed the component at the same time. Run this again".into())
        };
        Some(self.propose(cluster)?).filter(|winner| *winner == expected).ok_or_else(raced)
    }

    /// Offers this as the revision after its own. Returns what counts now, which may be another's.
    pub fn propose(mut self, cluster: &Cluster) -> Result<Self, Fault> {
        self.revision += 1;
        let key = format!("{}/{}", self.revision, Uuid::new_v4());
        let value = serde_json::to_vec(&self).map_err(|error| cluster.fault("encode the binding", error))?;
        let mut batch = Batch::default();
        batch.write(
            Topic::Meta,
            0,
            &Record { key: Some(key.as_bytes()), value: Some(&value), ..Record::default() },
        );
        Writer::send(cluster, &Layout::default(), &batch)?;
        let read_back = Self::read(cluster)?.filter(|meta| meta.revision >= self.revision);
        read_back.ok_or_else(|| cluster.fault("read back the binding", "it is not there yet"))
    }
}
