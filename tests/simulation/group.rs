//! A consumer group with cooperative rebalancing: a partition is revoked in one generation, and
//! assigned in a later one.

use std::collections::{BTreeMap, BTreeSet};

use dedup_gate::engine::Rebalance;

const SESSION_TIMEOUT_MS: u64 = 1500;

#[derive(Debug)]
pub struct Group {
    pub generation: u64,
    pub partitions: u32,
    pub needs_rebalance: bool,
    pub members: BTreeMap<u64, Member>,
    joins: u64,
}

#[derive(Debug)]
pub struct Member {
    pub heard_ms: u64,
    /// It does not join again before it has accepted this.
    pub pending: Option<Rebalance>,
    owned: BTreeSet<u32>,
    is_new: bool,
}

impl Group {
    pub fn new(partitions: u32) -> Self {
        Self { generation: 0, partitions, needs_rebalance: false, members: BTreeMap::new(), joins: 0 }
    }

    pub fn join(&mut self, now_ms: u64) -> u64 {
        self.joins += 1;
        self.members.insert(
            self.joins,
            Member { heard_ms: now_ms, pending: None, owned: BTreeSet::new(), is_new: true },
        );
        self.needs_rebalance = true;
        self.joins
    }

    pub fn remove(&mut self, member: u64) {
        self.needs_rebalance |= self.members.remove(&member).is_some();
    }

    /// All that the broker checks of a transaction. It does not ask who owns the partitions.
    pub fn admits(&self, (member, generation): (u64, u64)) -> bool {
        generation == self.generation && self.members.contains_key(&member)
    }

    pub fn tick(&mut self, now_ms: u64, random: &mut fastrand::Rng) {
        let before = self.members.len();
        self.members.retain(|_, member| now_ms - member.heard_ms <= SESSION_TIMEOUT_MS);
        self.needs_rebalance |= self.members.len() < before;
        let all_joined =
            self.members.values().all(|member| member.pending.is_none() && member.heard_ms == now_ms);
        if self.needs_rebalance && all_joined && !self.members.is_empty() {
            self.rebalance(random);
        }
    }

    /// Any assignment is legal, so it picks one at random.
    fn rebalance(&mut self, random: &mut fastrand::Rng) {
        self.generation += 1;
        self.needs_rebalance = false;
        let has_newcomer = self.members.values().any(|member| member.is_new);
        let mut added = vec![Vec::new(); self.members.len()];
        for partition in 0..self.partitions {
            if self.members.values().all(|member| !member.owned.contains(&partition)) {
                added[random.usize(..self.members.len())].push(partition);
            }
        }
        for (member, partitions) in self.members.values_mut().zip(added) {
            let revoked =
                Vec::from_iter(member.owned.iter().copied().filter(|_| has_newcomer && random.bool()));
            member.pending = Some(if revoked.is_empty() {
                member.owned.extend(&partitions);
                Rebalance::Assigned { partitions, new_member: std::mem::take(&mut member.is_new) }
            } else {
                member.owned.retain(|partition| !revoked.contains(partition));
                self.needs_rebalance = true;
                Rebalance::Revoked(revoked)
            });
        }
    }
}
