//! One instance's view of the broker. Its commits move on by themselves, a step at a time, so that
//! anything can happen between two steps.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use dedup_gate::component::binding::InstanceBinding;
use dedup_gate::engine::{
    Batch, Chunk, Committed, Fault, Isolation, Layout, Log, Offsets, Partition, Polled, Rebalance,
    RefusedRecord, Step, Topic,
};
use dedup_gate::event::Invalid;
use dedup_gate::gate::kept::Kept;

use crate::broker::{Author, Broker, GATE_GROUP, Producer};
use crate::cluster::SimulatedCluster;
use crate::judge::{Task, task_in};

pub struct Client {
    /// The chance in a thousand that a call fails.
    pub failure_rate: u16,
    /// Whether the broker also refuses records, at that same rate.
    pub refuses_records: bool,
    pub is_learning: bool,
    /// Without it, every check finds `layout`.
    pub binding: Option<InstanceBinding<SimulatedCluster>>,
    /// The result of a check, on its way to the engine.
    checked: Option<Result<Layout, Fault>>,
    /// When the first record of the next batch was read.
    first_read_ms: Option<u64>,
    broker: Rc<RefCell<Broker>>,
    layout: Layout,
    transactional_id: u64,
    random: fastrand::Rng,
    /// Its member id and generation, as it last heard them.
    membership: Option<(u64, u64)>,
    is_lost: bool,
    producer: Option<Producer>,
    reading: Offsets,
    commit: Option<Commit>,
}

struct Commit {
    batch: Batch,
    author: Author,
    /// A slow committer does not start at once.
    start_ms: u64,
    membership: Option<(u64, u64)>,
    steps_done: usize,
    transaction: usize,
    changelog_ends: Offsets,
    outcome: Option<Result<(), Fault>>,
}

impl Client {
    pub fn new(
        broker: Rc<RefCell<Broker>>,
        layout: Layout,
        transactional_id: u64,
        random: fastrand::Rng,
    ) -> Self {
        Self {
            failure_rate: 0,
            refuses_records: false,
            is_learning: false,
            binding: None,
            checked: None,
            first_read_ms: None,
            broker,
            layout,
            transactional_id,
            random,
            membership: None,
            is_lost: false,
            producer: None,
            reading: Offsets::new(),
            commit: None,
        }
    }

    pub fn heartbeat(&mut self) {
        let Broker { group, now_ms, .. } = &mut *self.broker.borrow_mut();
        let Some((id, generation)) = &mut self.membership else { return };
        match group.members.get_mut(id) {
            Some(member) => (member.heard_ms, *generation) = (*now_ms, group.generation),
            None if self.random.u8(..8) == 0 => (self.membership, self.is_lost) = (None, true),
            None => {}
        }
    }

    pub fn has_joined(&self) -> bool {
        self.membership.is_some()
    }

    /// The broker drops the member, which does not know yet.
    pub fn leave(&mut self) {
        self.membership.iter().for_each(|(id, _)| self.broker.borrow_mut().group.remove(*id));
    }

    pub fn advance_commit(&mut self) {
        let Some(mut commit) = self.commit.take() else { return };
        if commit.outcome.is_none() && self.broker.borrow().now_ms >= commit.start_ms {
            // A step can fail before it takes effect, or after: then its outcome is unknown.
            let stepped =
                self.may_fail().and_then(|()| self.take_step(&mut commit)).and_then(|()| self.may_fail());
            commit.outcome =
                (stepped.is_err() || commit.steps_done == commit.batch.steps().len()).then_some(stepped);
        }
        self.commit = Some(commit);
    }

    fn take_step(&mut self, commit: &mut Commit) -> Result<(), Fault> {
        let (shared, producer) = (self.broker.clone(), self.producer.unwrap());
        let mut broker = shared.borrow_mut();
        let Some(membership) = commit.membership else {
            commit.membership = Some(self.membership.ok_or(Fault::Rebalanced)?);
            return Ok(());
        };
        let fenced = || Fault::Kafka("fenced".into());
        match commit.batch.steps()[commit.steps_done] {
            Step::SendOffsets if broker.is_busy(producer) => return Ok(()),
            Step::SendOffsets if !commit.batch.offsets.is_empty() && !broker.group.admits(membership) => {
                return Err(Fault::Rebalanced);
            }
            Step::SendOffsets => {
                commit.transaction = broker
                    .begin(producer, commit.author, GATE_GROUP, &commit.batch.offsets)
                    .ok_or_else(fenced)?
            }
            _ if !broker.is_open(commit.transaction) => return Err(fenced()),
            Step::Write(topics) => {
                self.may_refuse(&mut broker, &commit.batch, topics)?;
                let ends = broker.write(Some(commit.transaction), &commit.batch, topics);
                commit.changelog_ends.extend(ends.iter().filter(|(it, _)| it.topic == Topic::Changelog));
            }
            Step::Commit => drop(broker.end(commit.transaction, true)),
        }
        commit.steps_done += 1;
        Ok(())
    }

    /// Only records that hold a whole event are refused, since the gate stops if any other is.
    fn may_refuse(&mut self, broker: &mut Broker, batch: &Batch, topics: &[Topic]) -> Result<(), Fault> {
        if !self.refuses_records || self.may_fail().is_ok() {
            return Ok(());
        }
        let mut refused = Vec::new();
        for partition in batch.partitions().filter(|it| topics.contains(&it.topic)) {
            for (index, record) in batch.records(partition).enumerate().filter(|_| self.random.bool()) {
                let serial = match (partition.topic, task_in(Topic::Reroute, &record), Kept::read(&record)) {
                    (Topic::Output, ..) => record.timestamp_ms as usize,
                    (Topic::Reroute, Some(Task::Decide(it) | Task::Replay(it) | Task::Resend(it)), _) => it,
                    (.., Some(kept)) if record.value.is_some() => kept.timestamp_ms as usize,
                    _ => continue,
                };
                broker.refused.insert(serial);
                let why = Invalid { code: "refused", message: "The broker refuses the record".into() };
                refused.push(RefusedRecord { partition, index, why });
            }
        }
        if refused.is_empty() { Ok(()) } else { Err(Fault::RecordsRefused(refused)) }
    }

    /// A call that takes round trips may have no answer yet.
    fn answer<T>(&mut self, answer: impl FnOnce(&mut Self) -> T) -> Polled<T> {
        self.may_fail()?;
        Ok((self.random.u8(..4) > 0).then(|| answer(self)))
    }

    fn may_fail(&mut self) -> Result<(), Fault> {
        if self.random.u16(..1000) < self.failure_rate {
            Err(Fault::Kafka("disconnected".into()))
        } else {
            Ok(())
        }
    }
}

impl Log for Client {
    fn start_over(&mut self) {
        self.reading.clear();
        self.checked = None;
        self.first_read_ms = None;
    }

    fn check(&mut self) -> Polled<Layout> {
        let check =
            || self.binding.as_ref().map_or(Ok(self.layout.clone()), InstanceBinding::bind_or_recheck);
        self.checked = self.checked.clone().or_else(|| Some(check()));
        self.answer(|client| client.checked.take().unwrap())?.transpose()
    }

    fn broker_time_ms(&self) -> Option<i64> {
        self.producer.map(|_| self.broker.borrow().now_ms as i64)
    }

    fn take_fault(&mut self) -> Option<Fault> {
        None
    }

    fn join(&mut self) -> Result<(), Fault> {
        let Broker { group, now_ms, .. } = &mut *self.broker.borrow_mut();
        if !self.is_lost {
            self.membership.get_or_insert_with(|| (group.join(*now_ms), 0));
        }
        Ok(())
    }

    fn pending_rebalance(&mut self) -> Option<Rebalance> {
        if self.is_lost {
            return Some(Rebalance::Lost);
        }
        self.broker.borrow().group.members.get(&self.membership?.0)?.pending.clone()
    }

    fn accept_rebalance(&mut self) -> Result<(), Fault> {
        if let Some((id, _)) = self.membership {
            self.broker.borrow_mut().group.members.get_mut(&id).unwrap().pending = None;
        }
        self.is_lost = false;
        // librdkafka joins again by itself.
        self.join()
    }

    fn renew_producer(&mut self) -> Polled<()> {
        assert!(self.commit.is_none(), "a producer was replaced during a commit");
        self.producer = None;
        self.answer(|it| {
            it.producer = Some(it.broker.borrow_mut().init_producer(&it.transactional_id.to_string()))
        })
    }

    fn committed(&mut self, partitions: &[Partition], isolation: Isolation) -> Polled<Offsets> {
        self.may_fail()?;
        let broker = self.broker.borrow();
        let is_ready = isolation == Isolation::Uncommitted || broker.is_stable(GATE_GROUP, partitions);
        Ok(is_ready.then(|| broker.committed(GATE_GROUP, partitions)))
    }

    fn bounds(&mut self, partitions: &[Partition], isolation: Isolation) -> Polled<Vec<Range<i64>>> {
        self.answer(|it| {
            partitions.iter().map(|&partition| it.broker.borrow().range(partition, isolation)).collect()
        })
    }

    fn start_reading(&mut self, from: &Offsets) -> Result<(), Fault> {
        assert!(
            from.keys().all(|partition| !self.reading.contains_key(partition)),
            "a partition was started twice"
        );
        self.reading.extend(from);
        Ok(())
    }

    fn stop_reading(&mut self, partitions: &[Partition]) {
        self.reading.retain(|partition, _| !partitions.contains(partition));
    }

    /// Partitions arrive at different speeds.
    fn read(&mut self, chunk: &mut Chunk) -> Result<(), Fault> {
        let broker = self.broker.borrow();
        for (&partition, position) in &mut self.reading {
            broker.check_held(partition, *position)?;
            let end = broker.last_stable(partition).min(*position + self.random.i64(-4..8));
            for offset in *position..end {
                broker
                    .committed_record(partition, offset)
                    .iter()
                    .for_each(|record| chunk.push(partition, offset, record));
                *position = offset + 1;
            }
        }
        if chunk.fetched.iter().any(|fetched| fetched.partition.topic != Topic::Changelog) {
            self.first_read_ms.get_or_insert(broker.now_ms);
        }
        drop(broker);
        if chunk.fetched.is_empty() { Ok(()) } else { self.may_fail() }
    }

    fn read_trouble(&self) -> Option<String> {
        None
    }

    fn take_read_throttle(&mut self) -> Duration {
        Duration::ZERO
    }

    fn is_catching_up(&self) -> bool {
        self.broker.borrow().now_ms.is_multiple_of(2)
    }

    fn positions(&self) -> Offsets {
        self.reading.clone()
    }

    fn submit(&mut self, batch: Batch) {
        let delay_ms = if self.random.u8(..8) == 0 { self.random.u64(..600) } else { 0 };
        let now_ms = self.broker.borrow().now_ms;
        let decided_ms = [self.first_read_ms.take().unwrap_or(now_ms), now_ms];
        let commit = Commit {
            batch,
            author: Author::Gate { decided_ms, is_learning: self.is_learning },
            start_ms: now_ms + delay_ms,
            membership: None,
            steps_done: 0,
            transaction: 0,
            changelog_ends: Offsets::new(),
            outcome: None,
        };
        assert!(self.commit.replace(commit).is_none(), "two batches were under way");
    }

    fn outcome(&mut self) -> Option<(Batch, Result<Committed, Fault>)> {
        let commit = self.commit.take_if(|commit| commit.outcome.is_some())?;
        let throttle =
            Duration::from_millis(if self.random.u8(..16) == 0 { self.random.u64(..1000) } else { 0 });
        let committed = Committed { changelog_ends: commit.changelog_ends, throttle };
        Some((commit.batch, commit.outcome?.map(|()| committed)))
    }
}
