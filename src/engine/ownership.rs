//! Which shards this instance owns. Shard h belongs to the member that is assigned partition h.

use std::collections::BTreeSet;

use tracing::{info, warn};

use super::{Layout, Partition, Rebalance, Subscription, Topic};

#[derive(Debug, Default)]
pub struct Ownership {
    layout: Layout,
    /// `None` outside the group.
    assignment: Option<BTreeSet<u32>>,
    /// Counts the assignments, so that a batch can name the one that it was decided under.
    version: u64,
    /// The assignment by shard, for speed.
    owned: Vec<bool>,
}

impl Ownership {
    /// For deciding alone, outside any group.
    pub fn of_all_shards(layout: Layout) -> Self {
        Self { owned: vec![true; layout.shards as usize], layout, ..Self::default() }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    pub fn owns(&self, shard: u32) -> bool {
        self.owned.get(shard as usize) == Some(&true)
    }

    pub(super) fn is_member(&self) -> bool {
        self.assignment.is_some()
    }

    pub(super) fn version(&self) -> u64 {
        self.version
    }

    /// The input partitions that this instance reads.
    pub(super) fn inputs(&self) -> Vec<Partition> {
        match self.layout.subscription {
            Subscription::Input => {
                self.assignment.iter().flatten().map(|&it| Topic::FIRST_INPUT.at(it)).collect()
            }
            _ => self
                .layout
                .input_partitions()
                .filter(|it| self.owns(it.number % self.layout.shards))
                .collect(),
        }
    }

    /// The partitions of `topic` for the owned shards.
    pub(super) fn own(&self, topic: Topic) -> Vec<Partition> {
        topic.partitions(self.layout.shards).into_iter().filter(|it| self.owns(it.number)).collect()
    }

    /// The changelog partitions of the shards that are not owned.
    pub(super) fn other_changelogs(&self) -> Vec<Partition> {
        Topic::Changelog
            .partitions(self.layout.shards)
            .into_iter()
            .filter(|it| !self.owns(it.number))
            .collect()
    }

    pub(super) fn set_layout(&mut self, layout: Layout) {
        self.layout = layout;
        self.index_shards();
    }

    pub(super) fn apply(&mut self, rebalance: &Rebalance) {
        let assigned = self.assignment.get_or_insert_default();
        match rebalance {
            Rebalance::Assigned { partitions, .. } => assigned.extend(partitions),
            Rebalance::Revoked(partitions) => assigned.retain(|number| !partitions.contains(number)),
            Rebalance::Lost => self.assignment = None,
        }
        let what =
            if self.layout.subscription == Subscription::Input { "input partitions" } else { "shards" };
        match &self.assignment {
            Some(partitions) => info!("Owning {what} {:?}", Vec::from_iter(partitions)),
            None => warn!("No longer in the group; joining again"),
        }
        self.version += 1;
        self.index_shards();
    }

    fn index_shards(&mut self) {
        let is_assigned = |shard| self.assignment.as_ref().is_some_and(|assigned| assigned.contains(&shard));
        self.owned = (0..self.layout.shards).map(is_assigned).collect();
    }
}
