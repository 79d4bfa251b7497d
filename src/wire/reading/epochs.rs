//! Leader epochs, by which a reader notices that a log is no longer the one that it read.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{BrokerId, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::blame;
use super::router::current_route;
use crate::engine::Partition;
use crate::kafka::connection::TIMEOUT;
use crate::kafka::{ConnectionConfig, Names};
use crate::wire::brokers::Brokers;
use crate::wire::dialer::Dialer;
use crate::wire::link::Address;
use crate::wire::{Error, TopicNames, by_topic, topic_names};

pub const NO_EPOCH: i32 = -1;
const MOST_EPOCHS_BACK: usize = 4;
const CONSUMER: BrokerId = BrokerId(-1);

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Position {
    /// The next to read.
    pub offset: i64,
    /// The leader epoch of the batch before `offset`, or -1 if that is unknown.
    pub epoch: i32,
    /// The first offset that was read in that epoch.
    pub epoch_start: i64,
    /// The epoch that was read before that one, or -1.
    pub earlier_epoch: i32,
}

/// The epochs in which one partition was read, oldest first, each with its first offset.
pub struct History(Vec<(i32, i64)>);

/// For each place, a position to check and the epoch of the leader that is asked.
pub type Questions = BTreeMap<Partition, (Position, i32)>;

impl Position {
    pub fn without_epoch(offset: i64) -> Self {
        Self { offset, epoch: NO_EPOCH, epoch_start: offset, earlier_epoch: NO_EPOCH }
    }

    /// `epoch` is the newest in the leader's log that is no newer than this position's. It ends at `end`.
    fn rewound(self, epoch: i32, end: i64) -> Self {
        if epoch < 0 || end < 0 {
            // The leader keeps no epochs, and would refuse a fetch that names one.
            Self::without_epoch(self.offset)
        } else if epoch < self.epoch {
            // It has nothing of this epoch, though it may have other records at those offsets.
            let offset = end.min(self.epoch_start).min(self.offset);
            // Nor was any epoch read between the two, so the next question is about the earlier one.
            let epoch = if self.earlier_epoch < 0 { epoch } else { epoch.min(self.earlier_epoch) };
            Self { epoch, ..Self::without_epoch(offset) }
        } else {
            // An epoch that retention removed ends at the log's start, which is past all of its offsets.
            Self { offset: self.offset.min(end), epoch_start: self.epoch_start.min(end), ..self }
        }
    }
}

impl History {
    pub fn new(from: Position) -> Self {
        Self(vec![(from.earlier_epoch, i64::MIN), (from.epoch, from.epoch_start)])
    }

    pub fn note(&mut self, epoch: i32, start: i64) {
        if self.0.last().is_none_or(|last| last.0 != epoch) {
            self.0.push((epoch, start));
        }
    }

    pub fn at(&self, offset: i64) -> Position {
        // The first entry only stands before the one in which reading began.
        let index = self.0.iter().rposition(|(_, start)| *start < offset).unwrap_or(0).max(1);
        let ((earlier_epoch, _), (epoch, epoch_start)) = (self.0[index - 1], self.0[index]);
        if epoch < 0 {
            Position::without_epoch(offset)
        } else {
            Position { offset, epoch, epoch_start, earlier_epoch }
        }
    }
}

type Positions = BTreeMap<Partition, Position>;

/// Moves each position back to where its leader's log parts from the one that was read.
pub fn rewind_truncated(
    connection: &ConnectionConfig,
    names: &Names,
    positions: Positions,
) -> Result<Positions, Error> {
    let rewound = rewind_once(connection, names, positions.clone())?;
    let has_older_epoch =
        rewound.iter().any(|(place, position)| (0..positions[place].epoch).contains(&position.epoch));
    if has_older_epoch { rewind_truncated(connection, names, rewound) } else { Ok(rewound) }
}

/// Gives positions without an epoch the one that their leader's log has there now, so that a later
/// truncation shows also in a partition from which nothing is read meanwhile.
pub fn find_epochs(
    connection: &ConnectionConfig,
    names: &Names,
    mut positions: Positions,
) -> Result<Positions, Error> {
    let end_of = |epoch| Position { epoch, ..Position::without_epoch(i64::MAX) };
    let unknown = positions.iter().filter(|(_, position)| position.epoch < 0 && position.offset > 0);
    let unknown: Positions = unknown.map(|(&place, _)| (place, end_of(0))).collect();
    if unknown.is_empty() {
        return Ok(positions);
    }
    let (mut brokers, topics) = (Brokers::new(Arc::new(Dialer::new(connection)?)), topic_names(names));
    let leaders = brokers.persist(TIMEOUT, |brokers| by_leader(brokers, &topics, &unknown))?;
    let mut asked: Positions =
        leaders.into_values().flatten().map(|(place, (_, current))| (place, end_of(current))).collect();
    // From the current epoch back, to the first that reaches the offset. A later one is safe too.
    for _ in 0..MOST_EPOCHS_BACK {
        for (place, end) in rewind_once(connection, names, std::mem::take(&mut asked))? {
            let reaches = |it: &&mut Position| end.epoch >= 0 && (it.offset..i64::MAX).contains(&end.offset);
            if let Some(position) = positions.get_mut(&place).filter(reaches) {
                position.epoch = end.epoch;
                asked.insert(place, end_of(end.epoch - 1));
            }
        }
    }
    Ok(positions)
}

fn rewind_once(
    connection: &ConnectionConfig,
    topics: &Names,
    mut positions: Positions,
) -> Result<Positions, Error> {
    if positions.values().all(|position| position.epoch < 0) {
        return Ok(positions);
    }
    let (mut brokers, names) = (Brokers::new(Arc::new(Dialer::new(connection)?)), topic_names(topics));
    let rewound = brokers.persist(TIMEOUT, |brokers| {
        let questions = by_leader(brokers, &names, &positions)?;
        let requests = questions.iter().map(|(leader, own)| (leader.clone(), vec![request(own, &names)]));
        let mut rewound = Vec::new();
        for ((leader, own), answers) in questions.iter().zip(brokers.ask_each(&requests.collect())) {
            let has_one_epoch = own.values().all(|(position, current)| position.epoch >= *current);
            let answers = match answers {
                // A service that never elects a leader need not know the request.
                Err(error) if has_one_epoch && !error.may_pass() => continue,
                answers => answers?,
            };
            for (place, position) in answers.iter().flat_map(|answer| verdicts(own, &names, answer)) {
                rewound.push((place, position.map_err(|error| blame(&names, place, error.about(leader)))?));
            }
        }
        Ok(rewound)
    })?;
    positions.extend(rewound);
    Ok(positions)
}

fn by_leader(
    brokers: &mut Brokers,
    names: &TopicNames,
    positions: &BTreeMap<Partition, Position>,
) -> Result<BTreeMap<Address, Questions>, Error> {
    let mut questions = BTreeMap::<Address, Questions>::new();
    let known = positions.iter().filter(|(_, position)| position.epoch >= 0);
    for (topic, own) in by_topic(names, known.map(|(&place, &position)| (place, (place, position)))) {
        let routes = brokers.find_routes(&topic).map_err(|error| error.about(topic.as_str()))?;
        for (place, position) in own {
            let route =
                current_route(&routes, place, position.epoch).map_err(|error| blame(names, place, error))?;
            questions.entry(route.leader.clone()).or_default().insert(place, (position, route.epoch));
        }
    }
    Ok(questions)
}

/// It names the leader's own epoch, so that one which has been replaced refuses to answer.
pub fn request(questions: &Questions, names: &TopicNames) -> OffsetForLeaderEpochRequest {
    let partitions = questions.iter().map(|(&place, (position, current))| {
        let partition = OffsetForLeaderPartition::default().with_partition(place.number as i32);
        (place, partition.with_leader_epoch(position.epoch).with_current_leader_epoch(*current))
    });
    let topics = by_topic(names, partitions).map(|(name, partitions)| {
        OffsetForLeaderTopic::default().with_topic(name).with_partitions(partitions)
    });
    OffsetForLeaderEpochRequest::default().with_replica_id(CONSUMER).with_topics(topics.collect())
}

/// Where to go on in each place that was asked about.
pub fn verdicts(
    questions: &Questions,
    names: &TopicNames,
    answer: &OffsetForLeaderEpochResponse,
) -> Vec<(Partition, Result<Position, Error>)> {
    let ends = answer.topics.iter().flat_map(|it| it.partitions.iter().map(move |end| (&it.topic, end)));
    let ends: BTreeMap<_, _> = ends.map(|(topic, end)| ((topic, end.partition), end)).collect();
    let verdict = |place: Partition, position: Position| {
        let end = ends.get(&(&names[place.topic as usize], place.number as i32));
        let end = end.ok_or(ResponseError::UnknownTopicOrPartition)?;
        Error::check(end.error_code).map(|()| position.rewound(end.leader_epoch, end.end_offset))
    };
    questions.iter().map(|(&place, &(position, _))| (place, verdict(place, position))).collect()
}
