//! Whether the decision table explains what one transaction did with one id. It uses none of the gate's
//! deciding code.
//!
//! Kafka does not record in which order a transaction took records from different partitions, or when
//! exactly. So this tries every order, and keeps each state that the id can then be in.

use std::collections::BTreeSet;

use dedup_gate::engine::Partition;

use crate::judge::{Event, Task};

/// What a transaction wrote for a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Written {
    Forwarded(usize),
    Same(usize),
    Stale(usize),
    Dead(usize),
    Rerouted(Task),
}

/// The id's last forwarded event, with the time of its latest repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Last {
    content: u8,
    time: usize,
    /// The earliest and the latest time at which it can expire.
    expires_ms: [u64; 2],
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Work {
    /// With the partition that each was read from. Those of one partition are in order.
    pub tasks: Vec<(Partition, Task)>,
    /// Those of one topic are in order.
    pub written: Vec<Written>,
}

pub struct Table<'a> {
    pub events: &'a [Event],
    /// The events of which the broker has refused a record.
    pub refused: &'a BTreeSet<usize>,
    /// Tasks that may come out of order, or on a shard that no longer holds their id.
    pub displaced: &'a BTreeSet<Task>,
    pub decided_ms: [u64; 2],
    pub retention_ms: u64,
    /// While `adopt` learns, decisions write nothing.
    pub is_learning: bool,
}

impl Table<'_> {
    /// The states in which `work` can end. There is none if the table cannot explain it.
    pub fn states_after(&self, work: &Work, before: &BTreeSet<Option<Last>>) -> BTreeSet<Option<Last>> {
        let mut paths = BTreeSet::from_iter(before.iter().map(|&last| (work.clone(), last)));
        for _ in 0..work.tasks.len() {
            let mut next = BTreeSet::new();
            for (work, last) in &paths {
                for index in (0..work.tasks.len()).filter(|&index| self.can_be_next(work, index)) {
                    for (written, after) in self.allowed(work.tasks[index].1, *last) {
                        next.extend(work.without(index, written).map(|rest| (rest, after)));
                    }
                }
            }
            paths = next;
        }
        paths.into_iter().filter_map(|(rest, last)| rest.written.is_empty().then_some(last)).collect()
    }

    fn can_be_next(&self, work: &Work, index: usize) -> bool {
        let (source, task) = work.tasks[index];
        let is_decided = |task| !work.written.contains(&Written::Rerouted(task));
        work.tasks[..index].iter().all(|&(earlier, _)| earlier != source)
            && !work
                .tasks
                .iter()
                .any(|&(_, other)| self.must_precede(other, task) && is_decided(other) && is_decided(task))
    }

    /// An id's events from one input partition are decided in their order there.
    pub fn must_precede(&self, earlier: Task, later: Task) -> bool {
        let (Task::Decide(a), Task::Decide(b)) = (earlier, later) else { return false };
        let is_ordered = |serial: usize| {
            self.events[serial].is_valid
                && !self.refused.contains(&serial)
                && !self.displaced.contains(&Task::Decide(serial))
        };
        a < b
            && self.events[a].origin.stored_partition() == self.events[b].origin.stored_partition()
            && is_ordered(a)
            && is_ordered(b)
    }

    /// What may be written for `task`, each with the state that follows.
    fn allowed(&self, task: Task, last: Option<Last>) -> Vec<(Option<Written>, Option<Last>)> {
        let (Task::Decide(serial) | Task::Replay(serial) | Task::Resend(serial)) = task else {
            return vec![(None, None), (None, last.filter(|_| self.displaced.contains(&task)))];
        };
        let event = &self.events[serial];
        let visible = |written| (!self.is_learning).then_some(written);
        if !event.is_valid {
            return vec![(visible(Written::Dead(serial)), last)];
        }
        let mut allowed = vec![(Some(Written::Rerouted(task)), last)];
        if self.refused.contains(&serial) {
            allowed.push((visible(Written::Dead(serial)), last));
        }
        let forwarded = |time| {
            let expires_ms = self.decided_ms.map(|ms| ms + self.retention_ms);
            (visible(Written::Forwarded(serial)), Some(Last { content: event.content, time, expires_ms }))
        };
        if last.is_none_or(|last| last.expires_ms[0] <= self.decided_ms[1]) {
            allowed.push(forwarded(event.time));
        }
        allowed.extend(last.filter(|last| self.decided_ms[0] < last.expires_ms[1]).map(|live| match task {
            Task::Resend(_) => forwarded(event.time.max(live.time)),
            _ if live.content == event.content => {
                (visible(Written::Same(serial)), Some(Last { time: live.time.max(event.time), ..live }))
            }
            _ if live.time >= event.time => (visible(Written::Stale(serial)), last),
            _ => forwarded(event.time),
        }));
        allowed
    }
}

impl Work {
    /// `None` unless `written` is there. A forwarded event must also be the next one in the output.
    fn without(&self, task: usize, written: Option<Written>) -> Option<Self> {
        let index = match written {
            None => None,
            Some(Written::Forwarded(_)) => {
                Some(self.written.iter().position(|it| matches!(it, Written::Forwarded(_)))?)
            }
            Some(written) => Some(self.written.iter().position(|it| *it == written)?),
        };
        (index.map(|index| self.written[index]) == written).then(|| {
            let mut rest = self.clone();
            rest.tasks.remove(task);
            index.map(|index| rest.written.remove(index));
            rest
        })
    }
}
