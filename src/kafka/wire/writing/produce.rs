//! Writing records.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, TopicName};
use kafka_protocol::records::Compression;

use super::Producer;
use crate::event::Record;
use crate::gate::{Offsets, Place, Topic};
use crate::kafka::wire::batch::{Stamp, TRANSACTIONAL};
use crate::kafka::wire::brokers::Brokers;
use crate::kafka::wire::error::{check_partition, gravest};
use crate::kafka::wire::link::Address;
use crate::kafka::wire::{Error, by_topic};

const ALL_REPLICAS: i16 = -1;
/// A broker knows a copy of any of a producer's last five batches.
const MAX_IN_FLIGHT: usize = 5;

/// For each place, the batches that are not yet acknowledged, each with its number of records.
type Round = BTreeMap<Place, Vec<(Bytes, usize)>>;

impl Producer {
    /// Returns the end of what it wrote to each place.
    pub fn write(&mut self, mut unsent: Vec<(Place, &[Record])>) -> Result<Offsets, Error> {
        let blank = ProduceRequest::default()
            .with_transactional_id(self.transactional_id.clone())
            .with_acks(ALL_REPLICAS)
            .with_timeout_ms(self.timeout.as_millis() as i32);
        // A broker takes any batch for a producer's first, and only a transaction can take that back.
        let in_flight = if self.transactional_id.is_some() { MAX_IN_FLIGHT } else { 1 };
        let mut ends = Offsets::new();
        while !unsent.is_empty() {
            let mut round = Round::new();
            for (place, records) in &mut unsent {
                let batches = round.entry(*place).or_default();
                while !records.is_empty() && batches.len() < in_flight {
                    let (batch, count) = self.encode(*place, records)?;
                    *records = &records[count..];
                    batches.push((batch, count));
                }
            }
            unsent.retain(|(_, records)| !records.is_empty());
            self.brokers.persist(self.timeout, |brokers| {
                let requests = requests(brokers, &self.names, &blank, &round)?;
                settle(brokers.ask_each(&requests), &self.names, &mut round, &mut ends)
            })?;
        }
        Ok(ends)
    }

    fn encode(&mut self, place: Place, records: &[Record]) -> Result<(Bytes, usize), Error> {
        let sequence = self.sequences.entry(place).or_default();
        let stamp = Stamp { producer_id: self.id.0, epoch: self.epoch, sequence: *sequence };
        let attributes = if self.transactional_id.is_some() { TRANSACTIONAL } else { 0 };
        // The changelog is mostly hashes, which do not compress.
        let codec = if place.topic == Topic::Changelog { Compression::None } else { self.codec };
        let (batch, count) =
            self.encoder.encode(records, stamp, attributes, codec, self.max_bytes[place.topic as usize])?;
        *sequence = sequence.wrapping_add(count as i32) & i32::MAX;
        Ok((batch, count))
    }
}

/// For each leader, a request with each of its partitions' first batches, one with the second, and so on.
fn requests(
    brokers: &mut Brokers,
    names: &[TopicName],
    blank: &ProduceRequest,
    round: &Round,
) -> Result<BTreeMap<Address, Vec<ProduceRequest>>, Error> {
    let mut shares: BTreeMap<_, [Vec<_>; MAX_IN_FLIGHT]> = BTreeMap::new();
    for (&place, batches) in round {
        let index = place.partition as i32;
        let waves = shares.entry(brokers.leader(&names[place.topic as usize], index)?).or_default();
        for (wave, (batch, _)) in waves.iter_mut().zip(batches) {
            wave.push((
                place,
                PartitionProduceData::default().with_index(index).with_records(Some(batch.clone())),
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

/// Takes out of `round` what each partition acknowledged before its first error. The rest is sent
/// again, and the broker takes it only in the order of its sequence numbers.
fn settle(
    answers: Vec<Result<Vec<ProduceResponse>, Error>>,
    names: &[TopicName],
    round: &mut Round,
    ends: &mut Offsets,
) -> Result<(), Error> {
    let (mut errors, mut failed) = (Vec::new(), BTreeSet::new());
    for answers in answers {
        let answers = answers.map_err(|error| errors.push(error)).unwrap_or_default();
        for topic in answers.iter().flat_map(|answer| &answer.responses) {
            let role = Topic::ALL.into_iter().find(|&role| names[role as usize] == topic.name);
            for it in &topic.partition_responses {
                let place = role.map(|role| role.at(it.index as u32)).filter(|place| !failed.contains(place));
                let Some(Entry::Occupied(mut batches)) = place.map(|place| round.entry(place)) else {
                    continue;
                };
                if let Err(error) = check_partition(&topic.name, it.index, it.error_code) {
                    errors.push(error.explained(it.error_message.as_ref()));
                    failed.insert(*batches.key());
                    continue;
                }
                let (_, count) = batches.get_mut().remove(0);
                ends.insert(*batches.key(), it.base_offset + count as i64);
                if batches.get().is_empty() {
                    batches.remove();
                }
            }
        }
    }
    gravest(errors.into_iter().map(Err))?;
    if round.is_empty() { Ok(()) } else { Err(Error::local("a broker left a partition out of its answer")) }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::ResponseError::{NotLeaderOrFollower, OutOfOrderSequenceNumber};
    use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};

    use super::*;
    use crate::kafka::wire::text;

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
        let batches = |counts: &[usize]| Vec::from_iter(counts.iter().map(|&count| (Bytes::new(), count)));
        let mut round = Round::from([0, 1].map(|index| (Topic::Output.at(index), batches(&[1, 2, 3, 4]))));
        let codes = [0, NotLeaderOrFollower.code(), OutOfOrderSequenceNumber.code(), 0];
        let answers = vec![Ok(codes.map(|code| answer([0, code])).into())];
        assert!(settle(answers, &names, &mut round, &mut Offsets::new()).unwrap_err().may_pass());
        assert_eq!(round, Round::from([(Topic::Output.at(1), batches(&[2, 3, 4]))]));
    }
}
