//! Whether a component's topics are still the ones that it was bound to.
//!
//! Offsets and state depend on the input, the changelog, the reroute topic and the output, so the gate
//! stops when one of those is deleted. It creates any other topic again, with a warning.

use tracing::warn;

use super::{Meta, RESET, Stage};
use crate::component::cluster::Description;
use crate::component::{ClusterApi, topics};
use crate::engine::{Fault, Topic};
use crate::rule::Placement;

/// A component's topics at one moment. A deleted topic has no description.
pub struct TopicSnapshot<'a> {
    cluster: &'a dyn ClusterApi,
    topics: Vec<(Topic, Option<Description>)>,
}

/// Brokers without topic ids report an id of zeros, and may report real ids after an upgrade.
fn is_known(id: &str) -> bool {
    id.bytes().any(|digit| digit != b'0')
}

impl Meta {
    fn first_id(&self, topic: Topic, name: &str) -> Option<&String> {
        match topic {
            Topic::Input(_) if self.inputs.is_empty() && name == self.input => Some(&self.input_id),
            Topic::Changelog => Some(&self.changelog_id),
            Topic::Reroute => Some(&self.reroute_id),
            _ => None,
        }
    }

    fn known_id(&self, topic: Topic, name: &str) -> Option<&String> {
        self.first_id(topic, name).into_iter().chain(self.topic_ids.get(name)).find(|id| is_known(id))
    }

    /// Whether the topic of this `name` was deleted, or recreated, since it was bound.
    fn has_lost(&self, topic: Topic, name: &str, current: Option<&Description>) -> bool {
        match current {
            Some(current) => {
                is_known(&current.id) && self.known_id(topic, name).is_some_and(|id| *id != current.id)
            }
            // The settings may name an incident or output topic that was never created.
            None if topic == Topic::Incident => self.topic_ids.contains_key(name),
            None => topic != Topic::Output || name == self.output,
        }
    }
}

impl<'a> TopicSnapshot<'a> {
    pub fn take(cluster: &'a dyn ClusterApi) -> Result<Self, Fault> {
        let snapshot = Self::of(cluster, cluster.names().in_use().collect())?;
        // A broker that is starting may know no topic yet. Advice to reset would be harmful then.
        if snapshot.topics.iter().all(|(_, description)| description.is_none()) {
            return Err(Fault::Kafka("the brokers know none of the component's topics".into()));
        }
        Ok(snapshot)
    }

    pub fn of(cluster: &'a dyn ClusterApi, topics: Vec<Topic>) -> Result<Self, Fault> {
        let descriptions = topics::await_descriptions(cluster, &topics, 1)?;
        Ok(Self { cluster, topics: topics.into_iter().zip(descriptions).collect() })
    }

    /// The topics that were deleted or recreated, with their names.
    pub fn lost(&self, meta: &Meta) -> impl Iterator<Item = (Topic, &str)> {
        self.topics.iter().filter_map(|(topic, current)| {
            let name = self.cluster.names().topic(*topic);
            meta.has_lost(*topic, name, current.as_ref()).then_some((*topic, name))
        })
    }

    /// Fails if a change to the topics has invalidated the offsets or the state.
    pub fn check(&self, meta: &Meta) -> Result<(), Fault> {
        let essential = self.lost(meta).filter(|(topic, _)| is_essential(*topic, meta));
        if let Some((topic, name)) = essential.min_by_key(|(topic, _)| *topic != Topic::Changelog) {
            let effect = match topic {
                Topic::Changelog => "which forgets all ids",
                Topic::Output => {
                    "which forwards the input again from the offsets that you choose. With --keep-state the gate \
                     forwards only new events, and the events in the old topic stay lost"
                }
                Topic::Input(_) if !meta.inputs.is_empty() => {
                    "and add --keep-state --only TOPIC to keep the ids and the other offsets"
                }
                _ => "and add --keep-state to keep the ids",
            };
            return Err(Fault::Fatal(format!(
                "the {} topic {name} was deleted or recreated since the component's first start. Go on with {RESET}, {effect}",
                topic.name()
            )));
        }
        for input in self.cluster.names().inputs().filter(|_| meta.placement == Placement::InputPartition) {
            if let Some(partitions) = self.partitions(input).filter(|&partitions| partitions != meta.shards) {
                return Err(Fault::Fatal(format!(
                    "{} now has {partitions} partitions, not {}, so ids have moved to other shards under \
                     state.placement = input-partition, which needs one partition count in all inputs. Clear the state with {RESET}",
                    self.cluster.names().topic(input),
                    meta.shards
                )));
            }
        }
        Ok(())
    }

    /// A warning for each lost topic that the gate can do without.
    pub fn warnings(&self, meta: &Meta) -> Vec<String> {
        let warning = |(topic, name): (Topic, &str)| {
            format!(
                "The {} topic {name} was deleted or recreated, and its records are gone. The gate goes on with a new one",
                topic.name()
            )
        };
        self.lost(meta).filter(|(topic, _)| !is_essential(*topic, meta)).map(warning).collect()
    }

    /// Creates the topics that are missing, and returns `meta` with the topics' current ids.
    pub fn rebind(self, meta: &Meta) -> Result<Meta, Fault> {
        let warnings = self.warnings(meta);
        let lost = Vec::from_iter(self.lost(meta).map(|(topic, _)| topic));
        let snapshot = if self.topics.iter().all(|(_, current)| current.is_some()) {
            self
        } else {
            topics::create_missing(self.cluster, meta.shards, meta.longest_retention_ms)?;
            Self::take(self.cluster)?
        };
        warnings.iter().for_each(|warning| warn!("{warning}"));
        let mut meta = snapshot.with_ids(meta, &lost);
        if lost.contains(&Topic::Output) {
            meta.keeps_partitions =
                snapshot.partitions(Topic::Output) == Some(snapshot.cluster.widest_input()?);
        }
        Ok(meta)
    }

    /// Whether [`TopicSnapshot::rebind`] has nothing to do.
    pub fn is_recorded(&self, meta: &Meta) -> bool {
        self.lost(meta).next().is_none() && self.with_ids(meta, &[]) == *meta
    }

    /// See [`Meta::dead_letters_id`].
    pub fn dead_letters_id(&self, meta: &Meta) -> String {
        let lost = Vec::from_iter(self.lost(meta).map(|(topic, _)| topic));
        self.with_ids(meta, &lost).dead_letters_id.unwrap_or_default()
    }

    /// Records the current ids of `lost` topics, and of topics whose ids were unknown. It never changes
    /// `changelog_id` and its two siblings, even from zeros, since local state is named after the first.
    fn with_ids(&self, meta: &Meta, lost: &[Topic]) -> Meta {
        let mut next = meta.clone();
        for (topic, current) in &self.topics {
            let (name, is_lost) = (self.cluster.names().topic(*topic), lost.contains(topic));
            let Some(Description { id, .. }) = current else { continue };
            if is_lost || meta.known_id(*topic, name).is_none() {
                next.topic_ids.insert(name.into(), id.clone());
            }
            if *topic == Topic::DeadLetter && is_lost {
                next.dead_letters_id = Some(if is_known(id) {
                    id.clone()
                } else {
                    self.cluster.new_uuid().simple().to_string()
                });
            } else if *topic == Topic::DeadLetter && meta.dead_letters_id.is_none() {
                // If the brokers had no ids at the first start, earlier replays named their group after the zeros.
                next.dead_letters_id =
                    Some(if is_known(&meta.changelog_id) { id } else { &meta.changelog_id }.clone());
            }
        }
        next
    }

    fn partitions(&self, topic: Topic) -> Option<u32> {
        self.topics.iter().find(|(other, _)| *other == topic)?.1.as_ref().map(|current| current.partitions)
    }
}

fn is_essential(topic: Topic, meta: &Meta) -> bool {
    match topic {
        Topic::Input(_) | Topic::Changelog | Topic::Reroute => true,
        // Cleared state does not claim that any event is in the output.
        Topic::Output => meta.stage != Stage::Cleared,
        Topic::Incident | Topic::Ignored | Topic::DeadLetter | Topic::Meta => false,
    }
}

/// [`TopicSnapshot::check`], and then [`TopicSnapshot::rebind`].
pub fn check_and_rebind(cluster: &dyn ClusterApi, meta: &Meta) -> Result<Meta, Fault> {
    let snapshot = TopicSnapshot::take(cluster)?;
    snapshot.check(meta)?;
    snapshot.rebind(meta)
}
