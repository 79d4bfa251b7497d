//! Topics, logs, transactions and committed offsets, as Kafka keeps them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use dedup_gate::component::cluster::Config;
use dedup_gate::engine::{Batch, Fault, Isolation, Offsets, Partition, Topic};
use dedup_gate::event::Record;

use crate::cluster::{Sabotage, config};
use crate::group::Group;
use crate::judge::Happening;

pub const GATE_GROUP: &str = "dedup-gate.sim.run";
/// The group that `adopt` takes over.
pub const CONSUMER_GROUP: &str = "billing";
const TRANSACTION_TIMEOUT_MS: u64 = 3000;

#[derive(Debug)]
pub struct Broker {
    pub now_ms: u64,
    /// The gate's group. It also holds the input's partition count.
    pub group: Group,
    pub consumer_is_running: bool,
    /// By group.
    pub offsets: BTreeMap<String, Offsets>,
    /// Each topic's partition count and settings.
    pub topics: BTreeMap<Topic, (u32, Config)>,
    /// Every commit, and what the operator did in between.
    pub history: Vec<Happening>,
    /// The serial numbers of the events of which a record was refused.
    pub refused: BTreeSet<usize>,
    pub sabotage: Option<Sabotage>,
    /// Purged records stay in `logs`, for the judge.
    log_starts: Offsets,
    logs: BTreeMap<Partition, Vec<Entry>>,
    transactions: Vec<Transaction>,
    /// Those that are open, or whose markers have not all arrived.
    unsettled: BTreeSet<usize>,
    /// Each transactional id, with its current epoch.
    epochs: Vec<(String, u64)>,
}

#[derive(Debug)]
struct Entry {
    transaction: Option<usize>,
    /// `None` for a marker.
    packed: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    /// An index into the broker's `epochs`.
    id: usize,
    epoch: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// The gate made the transaction's decisions between these two times.
    Gate {
        decided_ms: [u64; 2],
        is_learning: bool,
    },
    Reset,
    OtherCommand,
}

#[derive(Debug)]
struct Transaction {
    producer: Producer,
    author: Author,
    began_ms: u64,
    records: Vec<(Partition, i64)>,
    group: String,
    state: State,
    /// Pending until their own marker arrives.
    offsets: Offsets,
    /// Where it wrote and no marker has arrived, with its first offset there.
    unmarked: BTreeMap<Partition, i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Open,
    Committed,
    Aborted,
}

impl Broker {
    pub fn new(shards: u32) -> Self {
        let partitions = [Topic::FIRST_INPUT, Topic::Reroute].map(|topic| topic.partitions(shards)).concat();
        let input =
            [("cleanup.policy", "delete"), ("retention.ms", "-1"), ("message.timestamp.type", "CreateTime")];
        Self {
            now_ms: 0,
            group: Group::new(shards),
            consumer_is_running: false,
            offsets: [(GATE_GROUP.into(), partitions.into_iter().map(|partition| (partition, 0)).collect())]
                .into(),
            topics: [(Topic::FIRST_INPUT, (shards, config(&input)))].into(),
            history: Vec::new(),
            refused: BTreeSet::new(),
            sabotage: None,
            log_starts: Offsets::new(),
            logs: BTreeMap::new(),
            transactions: Vec::new(),
            unsettled: BTreeSet::new(),
            epochs: Vec::new(),
        }
    }

    pub fn partition_count(&self, topic: Topic) -> Option<u32> {
        self.topics
            .get(&topic)
            .map(|(count, _)| if topic == Topic::FIRST_INPUT { self.group.partitions } else { *count })
    }

    /// Appends the batch's records for `topics`, and returns where they end in each partition.
    pub fn write(&mut self, transaction: Option<usize>, batch: &Batch, topics: &[Topic]) -> Offsets {
        let mut ends = Offsets::new();
        for partition in batch.partitions().filter(|partition| topics.contains(&partition.topic)) {
            for record in batch.records(partition) {
                ends.insert(partition, self.append(transaction, partition, &record) + 1);
            }
        }
        ends
    }

    pub fn append(&mut self, transaction: Option<usize>, partition: Partition, record: &Record) -> i64 {
        let (offset, mut packed) = (self.high_watermark(partition), Vec::new());
        let timestamp_ms =
            if partition.topic.has_append_time() { self.now_ms as i64 } else { record.timestamp_ms };
        Record { timestamp_ms, ..*record }.pack(&mut packed);
        self.logs.entry(partition).or_default().push(Entry { transaction, packed: Some(packed) });
        if let Some(transaction) = transaction {
            self.transactions[transaction].unmarked.entry(partition).or_insert(offset);
            self.transactions[transaction].records.push((partition, offset));
        }
        offset
    }

    pub fn high_watermark(&self, partition: Partition) -> i64 {
        self.logs.get(&partition).map_or(0, Vec::len) as i64
    }

    pub fn last_stable(&self, partition: Partition) -> i64 {
        let held =
            self.unsettled.iter().filter_map(|&index| self.transactions[index].unmarked.get(&partition));
        held.copied().min().unwrap_or(self.high_watermark(partition))
    }

    pub fn range(&self, partition: Partition, isolation: Isolation) -> Range<i64> {
        let end = if isolation == Isolation::Committed { Self::last_stable } else { Self::high_watermark };
        let start = self.log_start(partition);
        start..end(self, partition).max(start)
    }

    fn log_start(&self, partition: Partition) -> i64 {
        self.log_starts.get(&partition).copied().unwrap_or(0)
    }

    pub fn check_held(&self, partition: Partition, offset: i64) -> Result<(), Fault> {
        if offset < self.log_start(partition) {
            Err(Fault::Kafka("offset out of range".into()))
        } else {
            Ok(())
        }
    }

    pub fn purge(&mut self, before: &Offsets) {
        for (&partition, &offset) in before {
            self.log_starts.insert(partition, offset.max(self.log_start(partition)));
        }
    }

    /// `None` for a marker.
    pub fn record(&self, partition: Partition, offset: i64) -> Option<Record<'_>> {
        Record::unpack(&mut self.logs[&partition][offset as usize].packed.as_deref()?)
    }

    pub fn committed_record(&self, partition: Partition, offset: i64) -> Option<Record<'_>> {
        let transaction = self.logs[&partition][offset as usize].transaction;
        let is_committed = transaction.is_none_or(|index| self.transactions[index].state == State::Committed);
        self.record(partition, offset).filter(|_| is_committed)
    }

    pub fn aborted_records(&self, topic: Topic) -> usize {
        let aborted = self.transactions.iter().filter(|transaction| transaction.state == State::Aborted);
        aborted
            .flat_map(|transaction| &transaction.records)
            .filter(|(partition, _)| partition.topic == topic)
            .count()
    }

    pub fn member_count(&self, group: &str) -> usize {
        match group {
            GATE_GROUP => self.group.members.len(),
            _ => usize::from(group == CONSUMER_GROUP && self.consumer_is_running),
        }
    }

    pub fn commit(&mut self, group: &str, offsets: &Offsets) {
        self.offsets.entry(group.into()).or_default().extend(offsets);
    }

    pub fn committed(&self, group: &str, partitions: &[Partition]) -> Offsets {
        partitions
            .iter()
            .filter_map(|partition| Some((*partition, *self.offsets.get(group)?.get(partition)?)))
            .collect()
    }

    /// Whether no transaction holds the group's offset for any of these partitions.
    pub fn is_stable(&self, group: &str, partitions: &[Partition]) -> bool {
        let mut pending = self.unsettled.iter().map(|&index| &self.transactions[index]);
        !pending.any(|it| {
            it.group == group && partitions.iter().any(|partition| it.offsets.contains_key(partition))
        })
    }

    pub fn is_settled(&self) -> bool {
        self.unsettled.is_empty()
    }

    /// Whether all input and all that was rerouted is decided for good.
    pub fn is_finished(&self) -> bool {
        let mut sources =
            self.logs.keys().filter(|partition| matches!(partition.topic, Topic::Input(_) | Topic::Reroute));
        let offset = |partition| self.offsets.get(GATE_GROUP)?.get(partition).copied();
        self.is_settled()
            && sources.all(|partition| offset(partition) == Some(self.high_watermark(*partition)))
    }

    /// Fences the id's earlier producers, and waits for what they left.
    pub fn init_producer(&mut self, name: &str) -> Producer {
        let id = self.epochs.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
            self.epochs.push((name.into(), 0));
            self.epochs.len() - 1
        });
        for index in self.unsettled.clone() {
            if self.transactions[index].producer.id == id {
                self.end(index, false);
                while self.unsettled.contains(&index) {
                    self.write_marker(index, 0);
                }
            }
        }
        self.epochs[id].1 += 1;
        Producer { id, epoch: self.epochs[id].1 }
    }

    /// Whether the producer's last transaction is still being completed, so that it cannot begin.
    pub fn is_busy(&self, producer: Producer) -> bool {
        self.unsettled.iter().any(|&index| self.transactions[index].producer == producer)
    }

    pub fn begin(
        &mut self,
        producer: Producer,
        author: Author,
        group: &str,
        offsets: &Offsets,
    ) -> Option<usize> {
        (self.epochs[producer.id].1 == producer.epoch).then(|| {
            let (began_ms, offsets) = (self.now_ms, offsets.clone());
            self.transactions.push(Transaction {
                producer,
                author,
                began_ms,
                records: Vec::new(),
                group: group.into(),
                state: State::Open,
                offsets,
                unmarked: BTreeMap::new(),
            });
            self.unsettled.insert(self.transactions.len() - 1);
            self.transactions.len() - 1
        })
    }

    pub fn is_open(&self, transaction: usize) -> bool {
        self.transactions[transaction].state == State::Open
    }

    /// Returns whether the transaction was still open.
    pub fn end(&mut self, index: usize, commit: bool) -> bool {
        let Transaction { state: state @ State::Open, author, offsets, records, .. } =
            &mut self.transactions[index]
        else {
            return false;
        };
        *state = if commit { State::Committed } else { State::Aborted };
        if commit {
            self.history.push(Happening::Commit {
                author: *author,
                offsets: offsets.clone(),
                records: records.clone(),
            });
        }
        true
    }

    /// Times transactions out, and lets markers arrive one by one in any order.
    pub fn tick(&mut self, random: &mut fastrand::Rng) {
        for index in self.unsettled.clone() {
            let transaction = &self.transactions[index];
            if transaction.state != State::Open {
                while self.unsettled.contains(&index) && random.u8(..8) < [1, 6, 7, 7][index % 4] {
                    self.write_marker(index, random.usize(..));
                }
            } else if self.now_ms - transaction.began_ms > TRANSACTION_TIMEOUT_MS {
                self.epochs[transaction.producer.id].1 += 1;
                self.end(index, false);
            }
        }
        self.group.tick(self.now_ms, random);
    }

    fn write_marker(&mut self, index: usize, choice: usize) {
        let transaction = &mut self.transactions[index];
        let choices = transaction.unmarked.len() + usize::from(!transaction.offsets.is_empty());
        if let Some(&partition) = transaction.unmarked.keys().nth(choice % choices.max(1)) {
            transaction.unmarked.remove(&partition);
            self.logs.get_mut(&partition).unwrap().push(Entry { transaction: Some(index), packed: None });
        } else if let (offsets, State::Committed) =
            (std::mem::take(&mut transaction.offsets), transaction.state)
        {
            self.offsets.entry(transaction.group.clone()).or_default().extend(offsets);
        }
        if transaction.unmarked.is_empty() && transaction.offsets.is_empty() {
            self.unsettled.remove(&index);
        }
    }
}
