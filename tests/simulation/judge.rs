//! Goes through all that was committed, in order. The decision table must explain each transaction of a
//! gate, and each event and request must be carried out exactly as often as it was asked for.

use std::collections::{BTreeMap, BTreeSet};

use dedup_gate::engine::{Offsets, Partition, Topic};
use dedup_gate::event::Record;
use dedup_gate::gate::Origin;
use dedup_gate::gate::kept::{Kept, REASON};
use dedup_gate::gate::reroute::{Kind, Request};

use crate::broker::{Author, Broker};
use crate::table::{Last, Table, Work, Written};
use crate::world::EARLIER_OUTPUT;

/// An event's index among all events is its serial number.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub id: u32,
    pub origin: Origin,
    pub time: usize,
    pub content: u8,
    pub is_valid: bool,
}

/// Something for a gate to do, with the event of this serial number or with this id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    Decide(usize),
    Replay(usize),
    Resend(usize),
    Forget(u32),
}

#[derive(Debug)]
pub enum Happening {
    Commit {
        author: Author,
        offsets: Offsets,
        records: Vec<(Partition, i64)>,
    },
    /// `forget` or `resend` has started.
    Requested(Vec<Task>),
    ReplayStarted,
    /// The command that `started` at this index of the history has reported success.
    Succeeded {
        started: usize,
        is_done: bool,
    },
    /// `first_serial` is the event to go back to, unless the reset is to the end.
    ResetStarted {
        keeps_state: bool,
        first_serial: Option<usize>,
    },
    OffsetsLost,
    /// The adopted consumer now reads the output. These are its offsets in both topics.
    ConsumerMoved(Offsets),
    Listed(Vec<usize>),
}

/// How often a task has been carried out, and how often it must be and may be in the end.
#[derive(Clone, Copy, Default)]
struct Count {
    done: u32,
    least: u32,
    most: u32,
}

#[derive(Default)]
struct Judge {
    /// The gate's.
    offsets: Offsets,
    counts: BTreeMap<Task, Count>,
    /// For each command by its start, the counts that its success promises.
    promises: BTreeMap<usize, Vec<(Task, u32)>>,
    /// For each id, the states that it can be in.
    states: BTreeMap<u32, BTreeSet<Option<Last>>>,
    /// For each id and input partition, the last event decided since the last reset.
    latest: BTreeMap<(u32, u32), Task>,
    /// Tasks that were waiting when a reset cleared the state, which may also have changed the shards.
    displaced: BTreeSet<Task>,
    /// Rerouted events may be decided again when the offsets are lost. The state then drops the repeats.
    repeatable: BTreeSet<Task>,
    /// Dead letters that hold only a pointer, and cannot be replayed.
    pointers: Vec<usize>,
    reset: (bool, Option<usize>),
    /// The gate's offsets after `adopt` last learned.
    learned: Offsets,
}

pub fn judge(events: &[Event], broker: &Broker, retention_ms: u64) -> Result<(), String> {
    let mut judge = Judge::default();
    for (index, happening) in broker.history.iter().enumerate() {
        match happening {
            Happening::Commit { author: Author::Gate { decided_ms, is_learning }, offsets, records } => {
                let displaced = &judge.displaced | &judge.repeatable;
                let (decided_ms, is_learning, refused) = (*decided_ms, *is_learning, &broker.refused);
                let table =
                    Table { events, refused, displaced: &displaced, decided_ms, retention_ms, is_learning };
                for (id, work) in judge.work_by_id(events, broker, offsets, records)? {
                    judge.decided(&table, id, &work)?;
                }
                if is_learning {
                    judge.learned = judge.offsets.clone();
                }
            }
            Happening::Commit { author: Author::Reset, offsets, .. } if !offsets.is_empty() => {
                judge.rewound(events, offsets)?
            }
            Happening::Commit { .. } => {}
            Happening::Requested(tasks) => {
                for task in tasks {
                    let count = judge.counts.entry(*task).or_default();
                    count.most += 1;
                    judge.promises.entry(index).or_default().push((*task, count.least + 1));
                }
            }
            Happening::ReplayStarted => {
                let letters = judge.counts.iter().filter(|(task, _)| matches!(task, Task::Replay(_)));
                judge.promises.insert(index, letters.map(|(task, count)| (*task, count.most)).collect());
            }
            Happening::Succeeded { started, is_done } => judge.succeeded(*started, *is_done)?,
            Happening::ResetStarted { keeps_state, first_serial } => {
                judge.reset = (*keeps_state, *first_serial)
            }
            Happening::OffsetsLost => {
                judge.repeatable.extend(judge.counts.keys().filter(|it| matches!(it, Task::Decide(_))))
            }
            Happening::ConsumerMoved(offsets) => judge.consumer_moved(offsets)?,
            Happening::Listed(serials) => judge.listed(serials)?,
        }
    }
    match judge.counts.iter().find(|(_, count)| count.done < count.least) {
        Some((task, _)) => Err(format!("{task:?} was lost")),
        None => Ok(()),
    }
}

impl Judge {
    /// What a gate's transaction has read, going by its offsets, and what it has written.
    fn work_by_id(
        &mut self,
        events: &[Event],
        broker: &Broker,
        offsets: &Offsets,
        records: &[(Partition, i64)],
    ) -> Result<BTreeMap<u32, Work>, String> {
        let mut works = BTreeMap::<u32, Work>::new();
        let id_of = |task| match task {
            Task::Decide(serial) | Task::Replay(serial) | Task::Resend(serial) => events[serial].id,
            Task::Forget(id) => id,
        };
        for (&source, &end) in offsets {
            let start = self.offsets.insert(source, end).unwrap_or(0);
            if end < start {
                return Err(format!("a gate moved {source} back from {start} to {end}"));
            }
            for record in (start..end).filter_map(|offset| broker.committed_record(source, offset)) {
                let Some(task) = task_in(source.topic, &record) else { continue };
                works.entry(id_of(task)).or_default().tasks.push((source, task));
                if source.topic.is_input() {
                    let count = self.counts.entry(task).or_default();
                    count.least = count.least.max(count.done) + 1;
                    count.most = count.least;
                }
            }
        }
        for &(partition, offset) in records {
            let record = broker.record(partition, offset).unwrap();
            let kept = Kept::read(&record);
            let serial = kept.map_or(record.timestamp_ms, |kept| kept.timestamp_ms) as usize;
            let written = match (partition.topic, task_in(Topic::Reroute, &record)) {
                (Topic::Output, _) => Written::Forwarded(serial),
                (Topic::Ignored, _) if kept.unwrap().text(REASON) == "SameData" => Written::Same(serial),
                (Topic::Ignored, _) => Written::Stale(serial),
                (Topic::DeadLetter, _) => Written::Dead(serial),
                (Topic::Reroute, Some(task)) => Written::Rerouted(task),
                _ => continue,
            };
            match written {
                Written::Dead(_) if record.value.is_none() => self.pointers.push(serial),
                Written::Dead(_) => self.counts.entry(Task::Replay(serial)).or_default().most += 1,
                _ => {}
            }
            let id = if let Written::Rerouted(task) = written { id_of(task) } else { events[serial].id };
            works.entry(id).or_default().written.push(written);
        }
        Ok(works)
    }

    fn decided(&mut self, table: &Table, id: u32, work: &Work) -> Result<(), String> {
        let before = self.states.remove(&id).unwrap_or([None].into());
        let after = table.states_after(work, &before);
        if after.is_empty() {
            return Err(format!(
                "the table does not explain {work:?} at {:?} ms, after {before:?}",
                table.decided_ms
            ));
        }
        self.states.insert(id, after);
        let mut tasks = Vec::from_iter(work.tasks.iter().map(|&(_, task)| task));
        for written in &work.written {
            tasks
                .iter()
                .position(|&task| *written == Written::Rerouted(task))
                .map(|index| tasks.remove(index));
        }
        tasks.sort();
        for task in tasks {
            let count = self.counts.entry(task).or_default();
            count.done += 1;
            if count.done > count.most && !self.repeatable.contains(&task) {
                return Err(format!("{task:?} was carried out once too often"));
            }
            if let Task::Decide(serial) = task
                && let Some(latest) =
                    self.latest.insert((id, table.events[serial].origin.stored_partition()), task)
                && table.must_precede(task, latest)
            {
                return Err(format!("{latest:?} overtook {task:?}, of the same id and partition"));
            }
        }
        Ok(())
    }

    /// A reset has committed the gate's new offsets.
    fn rewound(&mut self, events: &[Event], offsets: &Offsets) -> Result<(), String> {
        let (keeps_state, first_serial) = self.reset;
        let was_read = |event: &Event, offsets: &Offsets| {
            event.origin.offset
                < offsets
                    .get(&Topic::Input(event.origin.input).at(event.origin.partition))
                    .copied()
                    .unwrap_or(0)
        };
        for (serial, event) in events.iter().enumerate() {
            let is_ahead = !was_read(event, offsets);
            let must_be_ahead =
                first_serial.map_or(is_ahead && !was_read(event, &self.offsets), |first| serial >= first);
            if is_ahead != must_be_ahead {
                return Err(format!("a reset to {first_serial:?} left event {serial} on the wrong side"));
            }
            // If it waits in the reroute topic, it must be dropped there.
            if let Some(count) = self.counts.get_mut(&Task::Decide(serial)).filter(|_| is_ahead) {
                *count = Count { done: count.done, least: count.done, most: count.done };
            }
        }
        self.offsets.extend(offsets);
        self.latest.clear();
        if !keeps_state {
            self.states.clear();
            self.displaced
                .extend(self.counts.iter().filter(|(_, it)| it.done < it.most).map(|(task, _)| task));
        }
        Ok(())
    }

    fn succeeded(&mut self, started: usize, is_done: bool) -> Result<(), String> {
        for (task, promised) in self.promises.remove(&started).unwrap_or_default() {
            let count = self.counts.get_mut(&task).unwrap();
            count.least = count.least.max(promised);
            if is_done && count.done < promised {
                return Err(format!("{task:?} was reported as done too early"));
            }
        }
        Ok(())
    }

    /// The consumer gets each change once if the gate has learned exactly what the consumer read from the
    /// input, and if the consumer reads all that the gate forwards and nothing else.
    fn consumer_moved(&self, consumer: &Offsets) -> Result<(), String> {
        let read = |offsets: &Offsets, topic| {
            Vec::from_iter(
                offsets.clone().into_iter().filter(|&(it, offset)| it.topic == topic && offset > 0),
            )
        };
        if read(consumer, Topic::FIRST_INPUT) != read(&self.learned, Topic::FIRST_INPUT) {
            return Err(format!(
                "the consumer read up to {consumer:?}, but the gate learned {:?}",
                self.learned
            ));
        }
        let starts_right = read(consumer, Topic::Output) == [(Topic::Output.at(0), EARLIER_OUTPUT)];
        starts_right.then_some(()).ok_or_else(|| format!("the consumer starts on the output at {consumer:?}"))
    }

    fn listed(&self, serials: &[usize]) -> Result<(), String> {
        let (mut listed, mut expected) = (serials.to_vec(), self.pointers.clone());
        for (task, count) in &self.counts {
            if let Task::Replay(serial) = task {
                expected.extend((count.done..count.most).map(|_| serial));
            }
        }
        listed.sort_unstable();
        expected.sort_unstable();
        (listed == expected)
            .then_some(())
            .ok_or_else(|| format!("the dead letters are {listed:?}, not {expected:?}"))
    }
}

/// The task in a record of the input or the reroute topic. Receipts hold none.
pub fn task_in(topic: Topic, record: &Record) -> Option<Task> {
    if topic.is_input() {
        return Some(Task::Decide(record.timestamp_ms as usize));
    }
    let Request { kind, record, .. } = Request::decode(record)?;
    let serial = record.timestamp_ms as usize;
    Some(match kind {
        Kind::Event => Task::Decide(serial),
        Kind::Replay => Task::Replay(serial),
        Kind::Resend => Task::Resend(serial),
        Kind::Forget => Task::Forget(str::from_utf8(record.key?).unwrap().parse().unwrap()),
    })
}
