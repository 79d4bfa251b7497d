//! Whether a component's topics are still the ones that it was bound to.
//!
//! Offsets and state depend on the input, the changelog, the reroute topic and the output, so the gate
//! refuses to go on without them. The others it creates again, and says so.

use tracing::warn;
use uuid::Uuid;

use super::binding::RESET;
use super::meta::{Meta, Stage};
use super::topics;
use crate::engine::{Fault, Topic};
use crate::kafka::{Cluster, Description};
use crate::rule::Placement;

/// Topics as they are now.
pub struct Found<'a> {
    cluster: &'a Cluster,
    topics: Vec<(Topic, Option<Description>)>,
}

/// Brokers without topic ids report zeros, and may learn ids at an upgrade.
fn is_known(id: &str) -> bool {
    id.bytes().any(|digit| digit != b'0')
}

impl Meta {
    fn first_id(&self, topic: Topic) -> Option<&String> {
        match topic {
            Topic::Input => Some(&self.input_id),
            Topic::Changelog => Some(&self.changelog_id),
            Topic::Reroute => Some(&self.reroute_id),
            _ => None,
        }
    }

    fn known_id(&self, topic: Topic, name: &str) -> Option<&String> {
        self.first_id(topic).into_iter().chain(self.topic_ids.get(name)).find(|id| is_known(id))
    }

    /// Whether the topic of this `name` was deleted, or is another than the bound one.
    fn has_lost(&self, topic: Topic, name: &str, found: Option<&Description>) -> bool {
        match found {
            Some(found) => {
                is_known(&found.id) && self.known_id(topic, name).is_some_and(|id| *id != found.id)
            }
            // These two can be new to the settings.
            None if topic == Topic::Incident => self.topic_ids.contains_key(name),
            None => topic != Topic::Output || name == self.output,
        }
    }
}

impl<'a> Found<'a> {
    pub fn now(cluster: &'a Cluster) -> Result<Self, Fault> {
        let found = Self::among(cluster, cluster.names.in_use().collect())?;
        // A broker that is starting may know no topic yet. Advice to reset would be harmful then.
        if found.topics.iter().all(|(_, description)| description.is_none()) {
            return Err(Fault::Kafka("the brokers know none of the component's topics".into()));
        }
        Ok(found)
    }

    pub fn among(cluster: &'a Cluster, topics: Vec<Topic>) -> Result<Self, Fault> {
        let descriptions = topics::described(cluster, &topics, 1)?;
        Ok(Self { cluster, topics: topics.into_iter().zip(descriptions).collect() })
    }

    /// With their names.
    pub fn lost(&self, meta: &Meta) -> impl Iterator<Item = (Topic, &str)> {
        self.topics.iter().filter_map(|(topic, found)| {
            let name = self.cluster.names.topic(*topic);
            meta.has_lost(*topic, name, found.as_ref()).then_some((*topic, name))
        })
    }

    /// Refuses where offsets or state would no longer mean what they did.
    pub fn check(&self, meta: &Meta) -> Result<(), Fault> {
        let vital = self.lost(meta).filter(|(topic, _)| is_vital(*topic, meta));
        if let Some((topic, name)) = vital.min_by_key(|(topic, _)| *topic != Topic::Changelog) {
            let way_on = match topic {
                Topic::Changelog => "which forgets all ids",
                Topic::Output => {
                    "which forwards the input again from there. With --keep-state it forwards only what is new, \
                     and the events that the topic held stay lost"
                }
                _ => "where --keep-state keeps the ids",
            };
            return Err(Fault::Fatal(format!(
                "the {} topic {name} was deleted or recreated since the component's first start. Go on with {RESET}, {way_on}",
                topic.name()
            )));
        }
        match self.partitions(Topic::Input) {
            Some(partitions) if meta.placement == Placement::InputPartition && partitions != meta.shards => {
                Err(Fault::Fatal(format!(
                    "{} now has {partitions} partitions, not {}, so under state.placement = input-partition ids have moved. \
                     Clear the state with {RESET}",
                    meta.input, meta.shards
                )))
            }
            _ => Ok(()),
        }
    }

    /// A sentence for each lost topic that the gate goes on without.
    pub fn warnings(&self, meta: &Meta) -> Vec<String> {
        let warning = |(topic, name): (Topic, &str)| {
            format!(
                "The {} topic {name} was deleted or recreated, and what it held is gone. The gate goes on with a new one",
                topic.name()
            )
        };
        self.lost(meta).filter(|(topic, _)| !is_vital(*topic, meta)).map(warning).collect()
    }

    /// Creates the topics that are missing, and returns `meta` with the ids that all have then.
    pub fn rebind(self, meta: &Meta) -> Result<Meta, Fault> {
        let warnings = self.warnings(meta);
        let lost = Vec::from_iter(self.lost(meta).map(|(topic, _)| topic));
        let found = if self.topics.iter().all(|(_, found)| found.is_some()) {
            self
        } else {
            topics::create_missing(self.cluster, meta.shards, meta.longest_retention_ms)?;
            Self::now(self.cluster)?
        };
        warnings.iter().for_each(|warning| warn!("{warning}"));
        let mut meta = found.with_ids(meta, &lost);
        if lost.contains(&Topic::Output) {
            meta.keeps_partitions = found.partitions(Topic::Output) == found.partitions(Topic::Input);
        }
        Ok(meta)
    }

    /// Whether [`Found::rebind`] has nothing to do.
    pub(crate) fn is_recorded(&self, meta: &Meta) -> bool {
        self.lost(meta).next().is_none() && self.with_ids(meta, &[]) == *meta
    }

    /// See [`Meta::dead_letters_id`].
    pub fn dead_letters_id(&self, meta: &Meta) -> String {
        let lost = Vec::from_iter(self.lost(meta).map(|(topic, _)| topic));
        self.with_ids(meta, &lost).dead_letters_id.unwrap_or_default()
    }

    /// The first ids stay as they are, also as zeros, since local state is named after the changelog's.
    fn with_ids(&self, meta: &Meta, lost: &[Topic]) -> Meta {
        let mut next = meta.clone();
        for (topic, found) in &self.topics {
            let (name, is_lost) = (self.cluster.names.topic(*topic), lost.contains(topic));
            let Some(Description { id, .. }) = found else { continue };
            if is_lost || meta.known_id(*topic, name).is_none() {
                next.topic_ids.insert(name.into(), id.clone());
            }
            if *topic == Topic::DeadLetter && is_lost {
                next.dead_letters_id =
                    Some(if is_known(id) { id.clone() } else { Uuid::new_v4().simple().to_string() });
            } else if *topic == Topic::DeadLetter && meta.dead_letters_id.is_none() {
                // Where the brokers had no ids at the first start, a replay will have gone by the zeros.
                next.dead_letters_id =
                    Some(if is_known(&meta.changelog_id) { id } else { &meta.changelog_id }.clone());
            }
        }
        next
    }

    fn partitions(&self, topic: Topic) -> Option<u32> {
        self.topics.iter().find(|(found, _)| *found == topic)?.1.as_ref().map(|found| found.partitions)
    }
}

fn is_vital(topic: Topic, meta: &Meta) -> bool {
    match topic {
        Topic::Input | Topic::Changelog | Topic::Reroute => true,
        // Cleared state claims nothing of it.
        Topic::Output => meta.stage != Stage::Cleared,
        Topic::Incident | Topic::Ignored | Topic::DeadLetter | Topic::Meta => false,
    }
}

/// Refuses as [`Found::check`] does, and otherwise rebinds.
pub fn restore(cluster: &Cluster, meta: &Meta) -> Result<Meta, Fault> {
    let found = Found::now(cluster)?;
    found.check(meta)?;
    found.rebind(meta)
}
