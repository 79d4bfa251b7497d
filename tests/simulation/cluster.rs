//! The broker as the component's code sees it.
//!
//! Around each call of a command the rest of the world moves on, and the command may crash: that call
//! and all later ones fail, and an open transaction stays open. A gate's calls take no time.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use dedup_gate::component::cluster::{
    Attempt, ClusterApi, CommandProducer, Config, ConfigEntry, Description, NewTopic, Ranges, TopicRefusal,
};
use dedup_gate::engine::{Batch, Fault, Isolation, Layout, Offsets, Partition, Topic};
use dedup_gate::event::Record;
use dedup_gate::kafka::Names;
use uuid::Uuid;

use crate::broker::{Author, Broker, GATE_GROUP, Producer};
use crate::world::World;

/// Each one undoes a step or an ordering that a command relies on, so the judge must object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// A replay stores its position in a later transaction than the records that it moved.
    ReplayPositionLast,
    /// A replay purges the dead letters before it has moved them.
    ReplayPurgesFirst,
    /// A reset moves the offsets in an earlier transaction than its last copies.
    ResetOffsetsFirst,
    ResetLeavesChangelog,
    /// The binding says `Resetting` to commands, but not to gates.
    GatesIgnoreReset,
    /// The gate cannot see that the adopted group has read on.
    AdoptedGroupUnwatched,
    RequestSentTwice,
    /// A command reports success although its transaction was aborted.
    RequestAborted,
    /// The gates keep ids for longer, or shorter, than the retention.
    LateExpiry,
    EarlyExpiry,
}

pub struct SimulatedCluster {
    /// Whether this command may crash.
    pub is_fragile: bool,
    /// The step at which it did.
    pub crashed_at: Cell<Option<&'static str>>,
    /// Runs before each step of a command, so that another command can come in between.
    pub interlude: Option<Box<dyn Fn()>>,
    broker: Rc<RefCell<Broker>>,
    /// Only for a command. A gate is called by the world, and cannot wait for it.
    world: Option<Rc<RefCell<World>>>,
    names: Names,
    random: RefCell<fastrand::Rng>,
    slept: Cell<Duration>,
}

impl SimulatedCluster {
    pub fn new(
        broker: Rc<RefCell<Broker>>,
        world: Option<Rc<RefCell<World>>>,
        random: fastrand::Rng,
    ) -> Self {
        Self {
            is_fragile: false,
            crashed_at: Cell::default(),
            interlude: None,
            broker,
            world,
            names: Names::new("sim").with_inputs(&["input"]).with(Topic::Output, Some("output")),
            random: random.into(),
            slept: Cell::default(),
        }
    }

    fn one_in(&self, chances: u32) -> bool {
        self.random.borrow_mut().u32(..chances) == 0
    }

    fn has(&self, sabotage: Sabotage) -> bool {
        self.broker.borrow().sabotage == Some(sabotage)
    }

    /// Lets some time pass, and then crashes at `step` with a chance of one in `chances`.
    fn reach(&self, step: &'static str, chances: u32) -> Result<(), Fault> {
        if self.crashed_at.get().is_none() {
            self.interlude.iter().for_each(|interlude| interlude());
            while self.world.is_some() && self.one_in(3) {
                self.wait()?;
            }
            self.crashed_at.set((self.is_fragile && self.one_in(chances)).then_some(step));
        }
        self.crashed_at.get().map_or(Ok(()), |step| Err(Fault::Kafka(format!("crashed {step}"))))
    }

    fn wait(&self) -> Result<(), Fault> {
        let world = self.world.as_ref().ok_or(Fault::Kafka("timed out".into()))?;
        world.borrow_mut().step().map_err(Fault::Fatal)
    }

    fn ask<T>(&self, question: impl FnOnce(&Broker) -> T) -> Result<T, Fault> {
        self.reach("while reading", 150)?;
        Ok(question(&self.broker.borrow()))
    }

    /// A crash can come before the change takes effect, or after.
    fn change<T>(
        &self,
        [before, after]: [&'static str; 2],
        change: impl FnOnce(&mut Broker) -> T,
    ) -> Result<T, Fault> {
        self.reach(before, 12)?;
        let result = change(&mut self.broker.borrow_mut());
        self.reach(after, 12).map(|()| result)
    }
}

impl ClusterApi for SimulatedCluster {
    fn names(&self) -> &Names {
        &self.names
    }

    fn check_brokers(&self) -> Result<(), Fault> {
        self.ask(|_| ())
    }

    fn describe(&self, topics: &[Topic]) -> Result<Vec<Option<Description>>, Fault> {
        let describe = |broker: &Broker, topic: &Topic| {
            let (id, partitions) = (format!("id-of-{}", topic.name()), broker.partition_count(*topic)?);
            Some(Description { id, partitions, replicas: 1, readable: true, writable: true })
        };
        self.ask(|broker| topics.iter().map(|topic| describe(broker, topic)).collect())
    }

    fn configs(&self, topics: &[Topic]) -> Result<Vec<Config>, Fault> {
        self.ask(|broker| topics.iter().map(|topic| broker.topics[topic].1.clone()).collect())
    }

    fn create(&self, topics: &[NewTopic], attempt: Attempt) -> Result<Vec<Option<TopicRefusal>>, Fault> {
        for new in topics.iter().filter(|_| attempt == Attempt::Real) {
            let topic = self.names.in_use().find(|&topic| self.names.topic(topic) == new.name).unwrap();
            self.change(["before creating", "after creating"], |broker| {
                broker.topics.entry(topic).or_insert((new.partitions, config(&new.config)));
            })?;
        }
        Ok(topics.iter().map(|_| None).collect())
    }

    fn grow(&self, topic: Topic, partitions: u32) -> Result<(), Fault> {
        self.change(["before growing", "after growing"], |broker| {
            broker.topics.get_mut(&topic).unwrap().0 = partitions
        })
    }

    fn set_config(&self, topic: Topic, name: &str, _: &str, _: Attempt) -> Result<(), Fault> {
        panic!("{name} of {topic:?} was changed, although the settings never change")
    }

    fn purge(&self, before: &Offsets) -> Result<(), Fault> {
        if self.has(Sabotage::ResetLeavesChangelog) && before.contains_key(&Topic::Changelog.at(0)) {
            return Ok(());
        }
        self.change(["before the purge", "after the purge"], |broker| broker.purge(before))
    }

    fn ranges(&self, partitions: &[Partition], isolation: Isolation) -> Result<Ranges, Fault> {
        self.ask(|broker| partitions.iter().map(|&it| (it, broker.range(it, isolation))).collect())
    }

    fn offsets_at_time(&self, partitions: &[Partition], time_ms: i64) -> Result<Offsets, Fault> {
        let first = |broker: &Broker, partition| {
            let is_late = |&offset: &i64| broker.record(partition, offset).unwrap().timestamp_ms >= time_ms;
            Some((partition, broker.range(partition, Isolation::Committed).find(is_late)?))
        };
        self.ask(|broker| partitions.iter().filter_map(|&partition| first(broker, partition)).collect())
    }

    fn read(
        &self,
        ranges: &Ranges,
        visit: &mut dyn FnMut(Partition, i64, &Record) -> bool,
    ) -> Result<(), Fault> {
        for (partition, range) in ranges.iter().filter(|(_, range)| !range.is_empty()) {
            while self.ask(|broker| broker.last_stable(*partition))? < range.end {
                self.wait()?;
            }
            for offset in range.clone() {
                // A copy, since `visit` may let the world move on.
                let mut packed = Vec::new();
                let broker = self.broker.borrow();
                broker.check_held(*partition, offset)?;
                broker.committed_record(*partition, offset).inspect(|record| record.pack(&mut packed));
                drop(broker);
                let Some(record) = Record::unpack(&mut &packed[..]) else { continue };
                let is_hidden = self.has(Sabotage::GatesIgnoreReset)
                    && self.world.is_none()
                    && String::from_utf8_lossy(&packed).contains("resetting");
                if !is_hidden && !visit(*partition, offset, &record) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn committed(&self, group: &str, partitions: &[Partition]) -> Result<Offsets, Fault> {
        self.ask(|broker| broker.committed(group, partitions))
    }

    fn stable_offsets(&self, group: &str, partitions: &[Partition]) -> Result<Option<Offsets>, Fault> {
        self.ask(|broker| broker.is_stable(group, partitions).then(|| broker.committed(group, partitions)))
    }

    fn foreign_offsets(&self, group: &str, partitions: &[Partition]) -> Result<Option<Offsets>, Fault> {
        self.stable_offsets(group, if self.has(Sabotage::AdoptedGroupUnwatched) { &[] } else { partitions })
    }

    fn resume_offsets(&self, partitions: &[Partition]) -> Result<Offsets, Fault> {
        self.committed(GATE_GROUP, partitions)
    }

    fn commit(&self, group: &str, offsets: &Offsets) -> Result<(), Fault> {
        self.change(["before setting offsets", "after setting offsets"], |broker| {
            let is_empty = broker.member_count(group) == 0;
            is_empty.then(|| broker.commit(group, offsets)).ok_or(Fault::Rebalanced)
        })?
    }

    fn member_count(&self, group: &str) -> Result<usize, Fault> {
        self.ask(|broker| broker.member_count(group))
    }

    fn send(&self, batch: &Batch) -> Result<(), Fault> {
        self.change(["before writing the binding", "after writing the binding"], |broker| {
            broker.write(None, batch, &Topic::WRITTEN);
        })
    }

    fn producer(&self, _: &Layout, id: &str, _: &str) -> Result<Box<dyn CommandProducer + '_>, Fault> {
        let producer = self.change(["before fencing", "after fencing"], |broker| broker.init_producer(id))?;
        let author = if id.ends_with("reset") { Author::Reset } else { Author::OtherCommand };
        Ok(Box::new(SimulatedProducer { cluster: self, producer, author }))
    }

    fn fault(&self, doing: &str, problem: &str) -> Fault {
        Fault::Kafka(format!("cannot {doing}: {problem}"))
    }

    fn sleep(&self, duration: Duration) {
        let until = self.elapsed() + duration;
        while self.elapsed() < until && self.wait().is_ok() {}
        self.slept.update(|slept| slept + until.saturating_sub(self.elapsed()));
    }

    fn elapsed(&self) -> Duration {
        Duration::from_millis(self.broker.borrow().now_ms) + self.slept.get()
    }

    fn new_uuid(&self) -> Uuid {
        Uuid::from_u128(self.random.borrow_mut().u128(..))
    }
}

struct SimulatedProducer<'a> {
    cluster: &'a SimulatedCluster,
    producer: Producer,
    author: Author,
}

impl SimulatedProducer<'_> {
    /// As in Kafka, a non-member's transaction may hold a group's offsets even while the group has members.
    fn transact(&self, group: &str, offsets: &Offsets, batch: &Batch, topics: &[Topic]) -> Result<(), Fault> {
        let (cluster, fenced) = (self.cluster, || Fault::Kafka("fenced".into()));
        while cluster.ask(|broker| broker.is_busy(self.producer))? {
            cluster.wait()?;
        }
        let transaction = cluster.change(["before a transaction", "inside a transaction"], |broker| {
            let transaction = broker.begin(self.producer, self.author, group, offsets)?;
            broker.write(Some(transaction), batch, topics);
            Some(transaction)
        })?;
        let (transaction, commits) =
            (transaction.ok_or_else(fenced)?, !cluster.has(Sabotage::RequestAborted));
        let was_open = cluster.change(["inside a transaction", "after a transaction"], |broker| {
            broker.end(transaction, commits || !offsets.is_empty())
        })?;
        was_open.then_some(()).ok_or_else(fenced)
    }
}

impl CommandProducer for SimulatedProducer<'_> {
    fn broker_time_ms(&mut self) -> Result<i64, Fault> {
        self.cluster.ask(|broker| broker.now_ms as i64)
    }

    /// So small that a few records need several transactions.
    fn max_batch_bytes(&self) -> usize {
        400
    }

    fn commit(&mut self, group: &str, batch: &Batch) -> Result<(), Fault> {
        let (none, is_reset) = (Offsets::new(), self.author == Author::Reset);
        let sabotage = self.cluster.broker.borrow().sabotage;
        match sabotage {
            Some(Sabotage::ReplayPositionLast) if group != GATE_GROUP => {
                self.transact(group, &none, batch, &[Topic::Reroute, Topic::DeadLetter])?;
                return self.transact(group, &batch.offsets, batch, &[Topic::Meta]);
            }
            Some(Sabotage::ResetOffsetsFirst) if is_reset => {
                self.transact(group, &batch.offsets, batch, &[])?;
                return self.transact(group, &none, batch, &Topic::WRITTEN);
            }
            Some(Sabotage::ReplayPurgesFirst) if group != GATE_GROUP => self.cluster.purge(&batch.offsets)?,
            Some(Sabotage::RequestSentTwice) if group == GATE_GROUP && !is_reset => {
                self.transact(group, &none, batch, &Topic::WRITTEN)?;
            }
            _ => {}
        }
        self.transact(group, &batch.offsets, batch, &Topic::WRITTEN)
    }

    fn close(self: Box<Self>) {}
}

pub fn config(entries: &[(&str, &str)]) -> Config {
    let entry = |value: &str| ConfigEntry { value: value.into(), is_set_on_topic: false };
    entries.iter().map(|&(name, value)| (name.into(), entry(value))).collect()
}
