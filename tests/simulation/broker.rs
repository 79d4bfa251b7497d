//! Logs, transactions and committed offsets, as Kafka keeps them.

use std::collections::{BTreeMap, BTreeSet};

use dedup_gate::engine::{Offsets, Partition, Topic};
use dedup_gate::event::Record;

use crate::group::Group;

const TRANSACTION_TIMEOUT_MS: u64 = 3000;

#[derive(Debug)]
pub struct Broker {
    pub now_ms: u64,
    pub group: Group,
    pub offsets: Offsets,
    logs: BTreeMap<Partition, Vec<Entry>>,
    transactions: Vec<Transaction>,
    /// Those that are open, or whose markers have not all arrived.
    unsettled: BTreeSet<usize>,
    /// The current epoch of each transactional id.
    epochs: BTreeMap<u64, u64>,
    commits: usize,
}

#[derive(Debug)]
struct Entry {
    transaction: Option<usize>,
    /// `None` for a marker.
    packed: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    id: u64,
    epoch: u64,
}

#[derive(Debug)]
struct Transaction {
    producer: Producer,
    began_ms: u64,
    state: State,
    /// Pending until their own marker arrives.
    offsets: Offsets,
    /// Where it wrote and no marker has arrived, with its first offset there.
    unmarked: BTreeMap<Partition, i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Open,
    /// With its place in the order of all commits.
    Committed(usize),
    Aborted,
}

impl Broker {
    pub fn new(shards: u32) -> Self {
        let places = [Topic::Input, Topic::Reroute].map(|topic| topic.partitions(shards)).concat();
        Self {
            now_ms: 0,
            group: Group::new(shards),
            offsets: places.into_iter().map(|place| (place, 0)).collect(),
            logs: BTreeMap::new(),
            transactions: Vec::new(),
            unsettled: BTreeSet::new(),
            epochs: BTreeMap::new(),
            commits: 0,
        }
    }

    pub fn append(&mut self, transaction: Option<usize>, place: Partition, record: &Record) -> i64 {
        let (offset, mut packed) = (self.high_watermark(place), Vec::new());
        record.pack(&mut packed);
        self.logs.entry(place).or_default().push(Entry { transaction, packed: Some(packed) });
        if let Some(transaction) = transaction {
            self.transactions[transaction].unmarked.entry(place).or_insert(offset);
        }
        offset
    }

    pub fn high_watermark(&self, place: Partition) -> i64 {
        self.logs.get(&place).map_or(0, Vec::len) as i64
    }

    pub fn last_stable(&self, place: Partition) -> i64 {
        let held = self.unsettled.iter().filter_map(|&index| self.transactions[index].unmarked.get(&place));
        held.copied().min().unwrap_or(self.high_watermark(place))
    }

    /// A committed record, with its transaction's place in the order of commits.
    pub fn committed_record(&self, place: Partition, offset: i64) -> Option<(usize, Record<'_>)> {
        let entry = &self.logs[&place][offset as usize];
        let State::Committed(order) =
            entry.transaction.map_or(State::Committed(0), |index| self.transactions[index].state)
        else {
            return None;
        };
        Some((order, Record::unpack(&mut entry.packed.as_deref()?)?))
    }

    pub fn committed_records(&self, topic: Topic) -> impl Iterator<Item = (usize, Record<'_>)> {
        let logs = self.logs.iter().filter(move |(place, _)| place.topic == topic);
        logs.flat_map(move |(&place, log)| {
            (0..log.len() as i64).filter_map(move |offset| self.committed_record(place, offset))
        })
    }

    pub fn aborted_records(&self, topic: Topic) -> usize {
        let entries = self.logs.iter().filter(|(place, _)| place.topic == topic).flat_map(|(_, log)| log);
        entries.filter(|entry| entry.packed.is_some()).count() - self.committed_records(topic).count()
    }

    pub fn is_stable(&self, place: &Partition) -> bool {
        self.unsettled.iter().all(|&index| !self.transactions[index].offsets.contains_key(place))
    }

    /// Whether all input and all that was rerouted is decided for good.
    pub fn is_finished(&self) -> bool {
        let mut sources =
            self.logs.keys().filter(|place| matches!(place.topic, Topic::Input | Topic::Reroute));
        self.unsettled.is_empty()
            && sources.all(|place| self.offsets.get(place) == Some(&self.high_watermark(*place)))
    }

    /// Fences the id's earlier producers, and waits for what they left.
    pub fn init_producer(&mut self, id: u64) -> Producer {
        for index in self.unsettled.clone() {
            if self.transactions[index].producer.id == id {
                self.end(index, false);
                while self.unsettled.contains(&index) {
                    self.write_marker(index, 0);
                }
            }
        }
        Producer { id, epoch: *self.epochs.entry(id).and_modify(|epoch| *epoch += 1).or_default() }
    }

    /// Whether the producer's last transaction is still being completed, so that it cannot begin.
    pub fn is_busy(&self, producer: Producer) -> bool {
        self.unsettled.iter().any(|&index| self.transactions[index].producer == producer)
    }

    pub fn begin(&mut self, producer: Producer, offsets: &Offsets) -> Option<usize> {
        (self.epochs[&producer.id] == producer.epoch).then(|| {
            let (began_ms, offsets) = (self.now_ms, offsets.clone());
            self.transactions.push(Transaction {
                producer,
                began_ms,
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

    pub fn end(&mut self, transaction: usize, commit: bool) {
        if self.is_open(transaction) {
            self.commits += 1;
            self.transactions[transaction].state =
                if commit { State::Committed(self.commits) } else { State::Aborted };
        }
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
                *self.epochs.get_mut(&transaction.producer.id).unwrap() += 1;
                self.end(index, false);
            }
        }
        self.group.tick(self.now_ms, random);
    }

    fn write_marker(&mut self, index: usize, choice: usize) {
        let transaction = &mut self.transactions[index];
        let choices = transaction.unmarked.len() + usize::from(!transaction.offsets.is_empty());
        if let Some(&place) = transaction.unmarked.keys().nth(choice % choices.max(1)) {
            transaction.unmarked.remove(&place);
            self.logs.get_mut(&place).unwrap().push(Entry { transaction: Some(index), packed: None });
        } else if let (offsets, State::Committed(_)) =
            (std::mem::take(&mut transaction.offsets), transaction.state)
        {
            self.offsets.extend(offsets);
        }
        if transaction.unmarked.is_empty() && transaction.offsets.is_empty() {
            self.unsettled.remove(&index);
        }
    }
}
