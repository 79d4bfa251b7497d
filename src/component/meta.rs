//! The `meta` topic: what a component is bound to.
//!
//! Each record is the whole of [`Meta`], under a key of its own, so compaction removes none. Of the
//! records with one revision the first counts. Writing the next revision and reading back is therefore
//! a compare-and-swap, and instances that start at once agree.
//!
//! Members that came after the first release are optional, so that it reads these records too. It drops
//! them when it writes one. A [`Bookmark`] rides on a record of revision 0, which never counts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::adoption::Adopted;
use crate::engine::{Batch, Fault, Isolation, Layout, Topic};
use crate::event::Record;
use crate::kafka::{Cluster, Writer};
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
    /// By name, the ids of the other topics, and of the three above where those are zeros.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub topic_ids: BTreeMap<String, String>,
    /// Stands for the dead-letter topic until that is deleted, whether or not the brokers have ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dead_letters_id: Option<String>,
    /// Set from `adopt --finish` until the gate has read on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopted: Option<Adopted>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bookmark: Option<Bookmark>,
}

/// How far the dead letters are replayed. A group's offsets would expire.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    pub dead_letters_id: String,
    /// By partition.
    pub offsets: BTreeMap<u32, i64>,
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
    pub(crate) fn started(adopting: Option<String>) -> Self {
        adopting.map_or(Self::Running, |group| Self::Adopting { group })
    }
}

impl Meta {
    /// `None` for a component that has never started.
    pub fn read(cluster: &Cluster) -> Result<Option<Self>, Fault> {
        // A revision counts from when its writer has read it back, so none needs to wait for an open bookmark.
        Self::newest(cluster, Isolation::Committed)
    }

    fn newest(cluster: &Cluster, end: Isolation) -> Result<Option<Self>, Fault> {
        let mut newest: Option<Self> = None;
        Self::each(cluster, end, |meta| {
            if meta.revision > newest.as_ref().map_or(0, |newest| newest.revision) {
                newest = Some(meta);
            }
        })?;
        Ok(newest)
    }

    pub(crate) fn last_bookmark(cluster: &Cluster) -> Result<Option<Bookmark>, Fault> {
        let mut last = None;
        Self::each(cluster, Isolation::Committed, |meta| last = meta.bookmark.or(last.take()))?;
        Ok(last)
    }

    /// Under one key, so that compaction keeps only the last.
    pub(crate) fn write_bookmark(&self, bookmark: Bookmark, batch: &mut Batch) -> Result<(), Fault> {
        Self { revision: 0, bookmark: Some(bookmark), ..self.clone() }.write("bookmark", batch)
    }

    fn write(&self, key: &str, batch: &mut Batch) -> Result<(), Fault> {
        let value = serde_json::to_vec(self)
            .map_err(|error| Fault::Kafka(format!("cannot encode the binding: {error}")))?;
        batch.write(
            Topic::Meta,
            0,
            &Record { key: Some(key.as_bytes()), value: Some(&value), ..Record::default() },
        );
        Ok(())
    }

    fn each(cluster: &Cluster, end: Isolation, mut visit: impl FnMut(Self)) -> Result<(), Fault> {
        if cluster.describe(&[Topic::Meta])?[0].is_none() {
            return Ok(());
        }
        let place = Topic::Meta.at(0);
        let stretch = cluster.bounds(&[place], end)?.remove(0);
        cluster.scan(&[(place, stretch)], |_, _, record| {
            Self::decode(record.value.unwrap_or_default(), cluster).map(&mut visit)
        })
    }

    fn decode(bytes: &[u8], cluster: &Cluster) -> Result<Self, Fault> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let topic = cluster.names.topic(Topic::Meta);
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

    /// Proposes what `change` makes of the newest revision, until it has nothing left to change.
    pub fn update<E: From<Fault>>(
        mut self,
        cluster: &Cluster,
        change: impl Fn(&Self) -> Result<Self, E>,
    ) -> Result<Self, E> {
        loop {
            let changed = change(&self)?;
            if changed == self {
                return Ok(self);
            }
            self = changed.propose(cluster)?;
        }
    }

    /// Like [`Meta::propose`], but it fails when another's revision came first.
    pub fn replace(self, cluster: &Cluster) -> Result<Self, Fault> {
        let expected = Self { revision: self.revision + 1, ..self.clone() };
        let raced =
            || Fault::Fatal("another process changed the component at the same time. Run this again".into());
        Some(self.propose(cluster)?).filter(|winner| *winner == expected).ok_or_else(raced)
    }

    /// Offers this as the revision after its own. Returns what counts now, which may be another's.
    pub fn propose(mut self, cluster: &Cluster) -> Result<Self, Fault> {
        self.revision += 1;
        let mut batch = Batch::default();
        self.write(&format!("{}/{}", self.revision, Uuid::new_v4()), &mut batch)?;
        Writer::send(cluster, &Layout::default(), &batch)?;
        let read_back =
            Self::newest(cluster, Isolation::Uncommitted)?.filter(|meta| meta.revision >= self.revision);
        read_back.ok_or_else(|| cluster.fault("read back the binding", "it is not there yet"))
    }
}
