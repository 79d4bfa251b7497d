//! Writing records.

use std::collections::BTreeMap;

use bytes::Bytes;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ProduceRequest, TopicName};
use kafka_protocol::records::Compression;

use super::brokers::Brokers;
use super::error::{check_partition, gravest};
use super::records::Stamp;
use super::{Error, Producer, by_topic};
use crate::event::Record;
use crate::gate::{Offsets, Place, Topic};

const ALL_REPLICAS: i16 = -1;

impl Producer {
    /// Returns the end of what it wrote to each place.
    ///
    /// A partition has one batch under way at a time, so a retry cannot change the order.
    pub fn write(&mut self, mut unsent: Vec<(Place, &[Record])>) -> Result<Offsets, Error> {
        let mut ends = Offsets::new();
        while !unsent.is_empty() {
            let mut round = BTreeMap::new();
            for (place, records) in &mut unsent {
                let (batch, count) = self.encode(*place, records)?;
                *records = &records[count..];
                round.insert(*place, (batch, count));
            }
            unsent.retain(|(_, records)| !records.is_empty());
            let request = ProduceRequest::default()
                .with_transactional_id(self.transactional_id.clone())
                .with_acks(ALL_REPLICAS)
                .with_timeout_ms(self.timeout.as_millis() as i32);
            (self.brokers).persist(self.timeout, |brokers| {
                deliver(brokers, &self.names, &request, &mut round, &mut ends)
            })?;
        }
        Ok(ends)
    }

    fn encode(&mut self, place: Place, records: &[Record]) -> Result<(Bytes, usize), Error> {
        let sequence = self.sequences.entry(place).or_default();
        let stamp = Stamp {
            producer_id: self.id.0,
            epoch: self.epoch,
            sequence: *sequence,
            is_transactional: self.transactional_id.is_some(),
        };
        // The changelog is mostly hashes, which do not compress.
        let codec = if place.topic == Topic::Changelog { Compression::None } else { self.codec };
        let (batch, count) =
            self.encoder.encode(records, stamp, codec, self.max_bytes[place.topic as usize])?;
        *sequence = sequence.wrapping_add(count as i32) & i32::MAX;
        Ok((batch, count))
    }
}

/// Sends each leader its batches in one request, and takes those that it acknowledges out of `round`.
fn deliver(
    brokers: &mut Brokers,
    names: &[TopicName],
    blank: &ProduceRequest,
    round: &mut BTreeMap<Place, (Bytes, usize)>,
    ends: &mut Offsets,
) -> Result<(), Error> {
    let mut shares: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (&place, (batch, _)) in round.iter() {
        let data = PartitionProduceData::default().with_index(place.partition as i32);
        let leader = brokers.leader(&names[place.topic as usize], data.index)?;
        shares.entry(leader).or_default().push((place, data.with_records(Some(batch.clone()))));
    }
    let requests = shares.into_iter().map(|(leader, share)| {
        let topics = by_topic(names, share.into_iter())
            .map(|(name, data)| TopicProduceData::default().with_name(name).with_partition_data(data));
        (leader, blank.clone().with_topic_data(topics.collect()))
    });
    let mut outcomes = Vec::new();
    for answer in brokers.ask_each(&requests.collect()) {
        let topics = answer.map(|answer| answer.responses).map_err(|error| outcomes.push(Err(error)));
        for topic in topics.unwrap_or_default() {
            let role = Topic::ALL.into_iter().find(|&role| names[role as usize] == topic.name);
            for it in &topic.partition_responses {
                if let Err(error) = check_partition(&topic.name, it.index, it.error_code) {
                    outcomes.push(Err(error.explained(it.error_message.as_ref())));
                } else if let Some((place, (_, count))) =
                    role.and_then(|role| round.remove_entry(&role.at(it.index as u32)))
                {
                    ends.insert(place, it.base_offset + count as i64);
                }
            }
        }
    }
    gravest(outcomes.into_iter())?;
    if round.is_empty() { Ok(()) } else { Err(Error::local("a broker left a partition out of its answer")) }
}
