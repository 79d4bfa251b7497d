//! Writing records.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, TopicName};
use kafka_protocol::records::Compression;

use super::Producer;
use super::clock::Clocks;
use super::unacknowledged::Unacknowledged;
use crate::engine::{Offsets, Partition, Topic};
use crate::event::Record;
use crate::wire::batch::{Stamp, TRANSACTIONAL};
use crate::wire::brokers::Brokers;
use crate::wire::error::gravest;
use crate::wire::link::Address;
use crate::wire::{Error, by_topic};

const ALL_REPLICAS: i16 = -1;
/// A broker knows a copy of any of a producer's last five batches.
const MAX_IN_FLIGHT: usize = 5;
/// Once a record is refused, the search for more gets this part of the transaction's timeout.
const SEARCH_SHARE: u32 = 8;

type Partitions<'a> = BTreeMap<Partition, Unacknowledged<'a>>;

pub enum Written {
    /// With the end of what went to each place.
    All(Offsets),
    /// Brokers refused these, each given by its index in its place. The transaction must not commit.
    Except(Vec<(Partition, usize, Error)>),
}

impl Producer {
    pub fn write(&mut self, records: &[(Partition, Vec<Record>)]) -> Result<Written, Error> {
        let blank = ProduceRequest::default()
            .with_transactional_id(self.transactional_id.clone())
            .with_acks(ALL_REPLICAS)
            .with_timeout_ms(self.timeout.as_millis() as i32);
        let sequence = |place| self.sequences.get(place).copied().unwrap_or(0);
        let mut partitions: Partitions =
            records.iter().map(|(place, it)| (*place, Unacknowledged::new(it, sequence(place)))).collect();
        let started = Instant::now();
        while !partitions.values().all(Unacknowledged::is_done) {
            let is_doomed = partitions.values().any(|partition| !partition.refused.is_empty());
            if is_doomed && started.elapsed() > self.timeout / SEARCH_SHARE {
                break;
            }
            for (&place, partition) in &mut partitions {
                self.encode(place, partition)?;
            }
            self.brokers.persist(self.timeout, |brokers| {
                let requests = requests(brokers, &self.names, &blank, &partitions)?;
                let answers = brokers.ask_each_until_throttled(&requests, |answer| answer.throttle_time_ms);
                settle(requests.keys().zip(answers), &self.names, &mut partitions, &mut self.clocks)
            })?;
        }
        let (mut ends, mut refused) = (Offsets::new(), Vec::new());
        for (place, partition) in partitions {
            self.sequences.insert(place, partition.sequence);
            ends.insert(place, partition.end);
            refused.extend(partition.refused.into_iter().map(|(index, error)| (place, index, error)));
        }
        Ok(if refused.is_empty() { Written::All(ends) } else { Written::Except(refused) })
    }

    fn encode(&mut self, place: Partition, partition: &mut Unacknowledged) -> Result<(), Error> {
        let is_transactional = self.transactional_id.is_some();
        // A broker takes any batch for a producer's first, and only a transaction can take that back.
        // Under a quota, it would not read the later ones.
        let in_flight = if is_transactional && self.brokers.throttle().is_zero() { MAX_IN_FLIGHT } else { 1 };
        let attributes = if is_transactional { TRANSACTIONAL } else { 0 };
        // The changelog is mostly hashes, which do not compress.
        let codec = if place.topic == Topic::Changelog { Compression::None } else { self.codec };
        partition.fill(in_flight, |records, sequence| {
            let stamp = Stamp { producer_id: self.id.0, epoch: self.epoch, sequence };
            self.encoder.encode(records, stamp, attributes, codec, self.max_bytes[place.topic as usize])
        })
    }
}

/// For each leader, a request with each of its partitions' first batches, one with the second, and so on.
fn requests(
    brokers: &mut Brokers,
    names: &[TopicName],
    blank: &ProduceRequest,
    partitions: &Partitions,
) -> Result<BTreeMap<Address, Vec<ProduceRequest>>, Error> {
    let mut shares: BTreeMap<_, [Vec<_>; MAX_IN_FLIGHT]> = BTreeMap::new();
    for (&place, partition) in partitions.iter().filter(|(_, it)| !it.batches.is_empty()) {
        let index = place.number as i32;
        let waves = shares.entry(brokers.leader(&names[place.topic as usize], index)?).or_default();
        for (wave, batch) in waves.iter_mut().zip(&partition.batches) {
            wave.push((
                place,
                PartitionProduceData::default().with_index(index).with_records(Some(batch.bytes.clone())),
            ));
        }
    }
    let request = |wave: Vec<_>| {
        let topics = by_topic(names, wave.into_iter())
            .map(|(name, data)| TopicProduceData::default().with_name(name).with_partition_data(data));
        blank.clone().with_topic_data(topics.collect())
    };
    let in_use = |waves: [Vec<_>; MAX_IN_FLIGHT]| waves.into_iter().filter(|wave| !wave.is_empty());
    Ok(shares.into_iter().map(|(leader, waves)| (leader, in_use(waves).map(request).collect())).collect())
}

/// Counts each partition's answers up to its first error. The rest is sent again, and the broker takes
/// it only in the order of its sequence numbers.
fn settle<'a>(
    answers: impl Iterator<Item = (&'a Address, Result<Vec<ProduceResponse>, Error>)>,
    names: &[TopicName],
    partitions: &mut Partitions,
    clocks: &mut Clocks,
) -> Result<(), Error> {
    let (mut errors, mut stopped) = (Vec::new(), BTreeSet::new());
    let mut is_answered = partitions.values().all(|partition| partition.batches.is_empty());
    for (broker, answers) in answers {
        let answers = answers.map_err(|error| errors.push(error)).unwrap_or_default();
        for topic in answers.iter().flat_map(|answer| &answer.responses) {
            let role = Topic::ALL.into_iter().find(|&role| names[role as usize] == topic.name);
            for it in &topic.partition_responses {
                let place =
                    role.map(|role| role.at(it.index as u32)).filter(|place| !stopped.contains(place));
                let Some(partition) = place.and_then(|place| partitions.get_mut(&place)) else { continue };
                is_answered = true;
                match partition.settle(it) {
                    // For a copy of a batch, a topic with `CreateTime` answers with the records' own time.
                    Ok(true) if role.is_some_and(Topic::has_append_time) => {
                        clocks.note(broker, it.log_append_time_ms)
                    }
                    Ok(true) => {}
                    outcome => {
                        errors.extend(outcome.err().map(|error| error.at(&topic.name, it.index)));
                        stopped.extend(place);
                    }
                }
            }
        }
    }
    gravest(errors.into_iter().map(Err))?;
    if is_answered { Ok(()) } else { Err(Error::local("a broker left a partition out of its answer")) }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::ResponseError::{NotLeaderOrFollower, OutOfOrderSequenceNumber};
    use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};

    use super::*;
    use crate::wire::text;

    #[test]
    fn nothing_after_a_partitions_first_error_counts() {
        let names = Topic::ALL.map(|topic| text::<TopicName>(topic.name()));
        let answer = |codes: [i16; 2]| {
            let partition =
                |(index, code)| PartitionProduceResponse::default().with_index(index).with_error_code(code);
            let topic = TopicProduceResponse::default().with_name(text("output"));
            let partitions = (0..).zip(codes).map(partition).collect();
            ProduceResponse::default().with_responses(vec![topic.with_partition_responses(partitions)])
        };
        let records = [Record::default(); 4];
        let mut partitions =
            Partitions::from([0, 1].map(|index| (Topic::Output.at(index), Unacknowledged::new(&records, 0))));
        for partition in partitions.values_mut() {
            partition.fill(MAX_IN_FLIGHT, |_, _| Ok((Default::default(), 1))).unwrap();
        }
        let codes = [0, NotLeaderOrFollower.code(), OutOfOrderSequenceNumber.code(), 0];
        let answers = [(&Address::parse("kafka"), Ok(codes.map(|code| answer([0, code])).into()))];
        let settled = settle(answers.into_iter(), &names, &mut partitions, &mut Clocks::default());
        assert!(settled.unwrap_err().may_pass());
        assert_eq!(Vec::from_iter(partitions.values().map(|it| it.batches.len())), [0, 3]);
    }
}
