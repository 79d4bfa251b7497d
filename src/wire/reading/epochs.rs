//! Leader epochs, by which a reader detects that a log was truncated.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{BrokerId, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use crate::wire::brokers::Brokers;
use crate::wire::connection::Address;
use crate::wire::{ConnectionConfig, Error, TIMEOUT, TopicPartition, Topics};

pub const NO_EPOCH: i32 = -1;
const MOST_EPOCHS_BACK: usize = 4;
const CONSUMER: BrokerId = BrokerId(-1);

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Position {
    /// The next offset to read.
    pub offset: i64,
    /// The leader epoch of the batch before `offset`, or -1 if that is unknown.
    pub epoch: i32,
    /// The first offset that was read in that epoch.
    pub epoch_start: i64,
    /// The epoch that was read before that one, or -1.
    pub earlier_epoch: i32,
}

/// The epochs in which one partition was read, oldest first, each with its first offset.
pub struct EpochHistory(Vec<(i32, i64)>);

type PositionMap<P> = BTreeMap<P, Position>;
/// For each partition, the position to validate and the current leader epoch.
pub type EpochQueries<P> = BTreeMap<P, (Position, i32)>;

impl Position {
    pub fn without_epoch(offset: i64) -> Self {
        Self { offset, epoch: NO_EPOCH, epoch_start: offset, earlier_epoch: NO_EPOCH }
    }

    /// Applies a leader's response: its newest `epoch` that is not after this position's ends at `end`.
    fn rewound(self, epoch: i32, end: i64) -> Self {
        if epoch < 0 || end < 0 {
            // The leader keeps no epochs, and would refuse a fetch that names one.
            Self::without_epoch(self.offset)
        } else if epoch < self.epoch {
            // The leader has nothing of this position's epoch, but may have other records at its offsets.
            let offset = end.min(self.epoch_start).min(self.offset);
            // No epoch between `earlier_epoch` and this one was read, so the next query skips them.
            let epoch = if self.earlier_epoch < 0 { epoch } else { epoch.min(self.earlier_epoch) };
            Self { epoch, ..Self::without_epoch(offset) }
        } else {
            // An epoch that retention removed ends at the log's start, which is past all of its offsets.
            Self { offset: self.offset.min(end), epoch_start: self.epoch_start.min(end), ..self }
        }
    }
}

impl EpochHistory {
    pub fn new(from: Position) -> Self {
        Self(vec![(from.earlier_epoch, i64::MIN), (from.epoch, from.epoch_start)])
    }

    pub fn note(&mut self, epoch: i32, start: i64) {
        if self.0.last().is_none_or(|last| last.0 != epoch) {
            self.0.push((epoch, start));
        }
    }

    pub fn at(&self, offset: i64) -> Position {
        // Entry 0 only supplies the `earlier_epoch` of the epoch in which reading began.
        let index = self.0.iter().rposition(|(_, start)| *start < offset).unwrap_or(0).max(1);
        let ((earlier_epoch, _), (epoch, epoch_start)) = (self.0[index - 1], self.0[index]);
        if epoch < 0 {
            Position::without_epoch(offset)
        } else {
            Position { offset, epoch, epoch_start, earlier_epoch }
        }
    }
}

/// Moves each position back to where its leader's log diverges from the log that was read.
pub fn rewind_truncated<P: TopicPartition>(
    config: &ConnectionConfig,
    topics: impl Into<Topics<P>>,
    mut positions: PositionMap<P>,
) -> Result<PositionMap<P>, Error> {
    let (mut brokers, topics) = (Brokers::new(config)?, topics.into());
    loop {
        let rewound = rewind_once(&mut brokers, &topics, &positions)?;
        let has_older_epoch = rewound.iter().any(|(it, now)| (0..positions[it].epoch).contains(&now.epoch));
        positions.extend(rewound);
        if !has_older_epoch {
            return Ok(positions);
        }
    }
}

/// Gives each position without an epoch the epoch that its leader's log has at that offset. A later
/// truncation is then detected even in a partition from which nothing is read meanwhile.
pub fn find_epochs<P: TopicPartition>(
    config: &ConnectionConfig,
    topics: impl Into<Topics<P>>,
    mut positions: PositionMap<P>,
) -> Result<PositionMap<P>, Error> {
    let (mut brokers, topics) = (Brokers::new(config)?, topics.into());
    let end_of = |epoch| Position { epoch, ..Position::without_epoch(i64::MAX) };
    let unknown = positions.iter().filter(|(_, position)| position.epoch < 0 && position.offset > 0);
    let unknown = unknown.map(|(&partition, _)| (partition, end_of(0))).collect();
    let queries = brokers.retry(TIMEOUT, |brokers| by_leader(brokers, &topics, &unknown))?;
    let mut asked = queries.into_values().flatten().map(|(it, (_, current))| (it, end_of(current))).collect();
    // Goes back from the current epoch to the first one that reaches the offset. A later one is safe too.
    for _ in 0..MOST_EPOCHS_BACK {
        for (partition, end) in rewind_once(&mut brokers, &topics, &std::mem::take(&mut asked))? {
            let reaches = |it: &&mut Position| end.epoch >= 0 && (it.offset..i64::MAX).contains(&end.offset);
            if let Some(position) = positions.get_mut(&partition).filter(reaches) {
                position.epoch = end.epoch;
                asked.insert(partition, end_of(end.epoch - 1));
            }
        }
    }
    Ok(positions)
}

/// Returns only the positions that a leader has checked.
fn rewind_once<P: TopicPartition>(
    brokers: &mut Brokers,
    topics: &Topics<P>,
    positions: &PositionMap<P>,
) -> Result<PositionMap<P>, Error> {
    brokers.retry(TIMEOUT, |brokers| {
        let queries = by_leader(brokers, topics, positions)?;
        let requests = queries.iter().map(|(leader, own)| (leader.clone(), vec![request(own, topics)]));
        let mut rewound = PositionMap::new();
        for ((leader, own), responses) in queries.iter().zip(brokers.ask_each(&requests.collect(), |_| 0)) {
            let has_one_epoch = own.values().all(|(position, current)| position.epoch >= *current);
            let responses = match responses {
                // A service that never elects a leader need not support the request.
                Err(error) if has_one_epoch && !error.is_retriable() => continue,
                responses => responses?,
            };
            for (partition, kept) in responses.iter().flat_map(|it| rewound_positions(own, topics, it)) {
                rewound.insert(partition, kept.map_err(|it| topics.locate(partition, it.context(leader)))?);
            }
        }
        Ok(rewound)
    })
}

/// Leaves out the positions without an epoch.
fn by_leader<P: TopicPartition>(
    brokers: &mut Brokers,
    topics: &Topics<P>,
    positions: &PositionMap<P>,
) -> Result<BTreeMap<Address, EpochQueries<P>>, Error> {
    let mut queries = BTreeMap::<Address, EpochQueries<P>>::new();
    let known = positions.iter().filter(|(_, position)| position.epoch >= 0);
    for (topic, own) in topics.group(known.map(|entry| (*entry.0, entry))) {
        let leaders = brokers.find_leaders(&topic)?;
        for (&partition, &position) in own {
            let leader = leaders.get(partition.index(), position.epoch);
            let leader = leader.map_err(|error| topics.locate(partition, error))?;
            queries.entry(leader.address.clone()).or_default().insert(partition, (position, leader.epoch));
        }
    }
    Ok(queries)
}

/// The request names the current leader epoch, so that a leader that has been replaced refuses it.
pub fn request<P: TopicPartition>(
    queries: &EpochQueries<P>,
    topics: &Topics<P>,
) -> OffsetForLeaderEpochRequest {
    let entries = queries.iter().map(|(&partition, (position, current))| {
        let entry = OffsetForLeaderPartition::default().with_partition(partition.index());
        (partition, entry.with_leader_epoch(position.epoch).with_current_leader_epoch(*current))
    });
    let topics = (topics.group(entries))
        .map(|(name, entries)| OffsetForLeaderTopic::default().with_topic(name).with_partitions(entries));
    OffsetForLeaderEpochRequest::default().with_replica_id(CONSUMER).with_topics(topics.collect())
}

/// Where to go on reading in each queried partition.
pub fn rewound_positions<P: TopicPartition>(
    queries: &EpochQueries<P>,
    topics: &Topics<P>,
    response: &OffsetForLeaderEpochResponse,
) -> impl Iterator<Item = (P, Result<Position, Error>)> {
    let ends = response.topics.iter().flat_map(|it| it.partitions.iter().map(move |end| (&it.topic, end)));
    let ends: BTreeMap<_, _> = ends.map(|(name, end)| (topics.find(name, end.partition), end)).collect();
    let rewind = move |partition: P, position: Position| {
        let end = ends.get(&Some(partition)).ok_or(ResponseError::UnknownTopicOrPartition)?;
        Error::check(end.error_code).map(|()| position.rewound(end.leader_epoch, end.end_offset))
    };
    queries.iter().map(move |(&partition, &(position, _))| (partition, rewind(partition, position)))
}
