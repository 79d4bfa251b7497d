//! Writing records.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use kafka_protocol::records::Compression;

use super::clock::BrokerClocks;
use super::encoder::HeaderIter;
use super::unacknowledged::Unacknowledged;
use super::{Producer, ProducerRecord};
use crate::wire::batch::{ProducerStamp, TRANSACTIONAL};
use crate::wire::brokers::Brokers;
use crate::wire::connection::Address;
use crate::wire::error::most_severe;
use crate::wire::{Error, TopicPartition, Topics};

const ALL_REPLICAS: i16 = -1;
/// A batch must fit a log segment, and no segment is smaller than this.
const MAX_BATCH_BYTES: usize = 1 << 20;
/// A broker detects duplicates only among a producer's last five batches.
const MAX_IN_FLIGHT: usize = 5;
/// Once a record is refused, the search for more may take an eighth of the transaction's timeout.
const SEARCH_SHARE: u32 = 8;

pub enum ProduceResult<P> {
    /// The offset after the last record in each partition.
    Written(BTreeMap<P, i64>),
    /// Each refused record's partition, and its index there. The transaction must not commit.
    Refused(Vec<(P, usize, Error)>),
}

impl<P: TopicPartition> Producer<P> {
    /// Each partition may be listed only once.
    pub fn write<'a>(
        &mut self,
        records: &[(P, Vec<ProducerRecord<'a, impl HeaderIter<'a>>>)],
    ) -> Result<ProduceResult<P>, Error> {
        let template = ProduceRequest::default()
            .with_transactional_id(self.transactional_id.clone())
            .with_acks(ALL_REPLICAS)
            .with_timeout_ms(self.timeout.as_millis() as i32);
        let sequence = |partition| self.sequences.get(partition).copied().unwrap_or(0);
        let mut pending: BTreeMap<_, _> =
            records.iter().map(|(it, own)| (*it, Unacknowledged::new(own.len(), sequence(it)))).collect();
        let started = Instant::now();
        while !pending.values().all(Unacknowledged::is_done) {
            let must_abort = pending.values().any(|own| !own.refused.is_empty());
            if must_abort && started.elapsed() > self.timeout / SEARCH_SHARE {
                break;
            }
            for (partition, records) in records {
                pending.get_mut(partition).map_or(Ok(()), |own| self.encode(*partition, records, own))?;
            }
            self.brokers.retry(self.timeout, |brokers| {
                let requests = requests(brokers, &self.topics, &template, &pending)?;
                let responses = brokers.ask_each(&requests, |response| response.throttle_time_ms);
                acknowledge(requests.keys().zip(responses), &self.topics, &mut pending, &mut self.clocks)
            })?;
        }
        let (mut ends, mut refused) = (BTreeMap::new(), Vec::new());
        for (partition, own) in pending {
            self.sequences.insert(partition, own.sequence);
            ends.insert(partition, own.end);
            refused.extend(own.refused.into_iter().map(|(index, error)| (partition, index, error)));
        }
        Ok(if refused.is_empty() { ProduceResult::Written(ends) } else { ProduceResult::Refused(refused) })
    }

    fn encode<'a>(
        &mut self,
        partition: P,
        records: &[ProducerRecord<'a, impl HeaderIter<'a>>],
        own: &mut Unacknowledged,
    ) -> Result<(), Error> {
        let is_transactional = self.transactional_id.is_some();
        // A broker accepts any sequence number in a producer's first batch, so batches can land out of order,
        // which only an abort can undo. A broker that throttles would not read the later batches.
        let in_flight = if is_transactional && self.brokers.throttle().is_zero() { MAX_IN_FLIGHT } else { 1 };
        let attributes = if is_transactional { TRANSACTIONAL } else { 0 };
        let options = self.topics.options(partition);
        let codec = if options.is_compressed { self.codec } else { Compression::None };
        // A broker that recompresses a batch can make it a little longer.
        let max_bytes = (options.max_message_bytes / 32 * 31).min(MAX_BATCH_BYTES);
        own.fill(in_flight, |range, sequence| {
            let stamp = ProducerStamp { producer_id: self.id.0, epoch: self.epoch, sequence };
            self.encoder.encode(&records[range], stamp, attributes, codec, max_bytes)
        })
    }
}

/// For each leader, a request with each of its partitions' first batches, one with the second, and so on.
fn requests<P: TopicPartition>(
    brokers: &mut Brokers,
    topics: &Topics<P>,
    template: &ProduceRequest,
    pending: &BTreeMap<P, Unacknowledged>,
) -> Result<BTreeMap<Address, Vec<ProduceRequest>>, Error> {
    let mut by_leader: BTreeMap<_, [Vec<_>; MAX_IN_FLIGHT]> = BTreeMap::new();
    for (&partition, own) in pending.iter().filter(|(_, own)| !own.batches.is_empty()) {
        let leader = brokers.leader(topics.name(partition.topic()), partition.index())?;
        for (round, batch) in by_leader.entry(leader).or_default().iter_mut().zip(&own.batches) {
            let data = PartitionProduceData::default().with_index(partition.index());
            round.push((partition, data.with_records(Some(batch.bytes.clone()))));
        }
    }
    let request = |round: Vec<_>| {
        let data = (topics.group(round.into_iter()))
            .map(|(name, data)| TopicProduceData::default().with_name(name).with_partition_data(data));
        template.clone().with_topic_data(data.collect())
    };
    let in_use = |rounds: [Vec<_>; MAX_IN_FLIGHT]| rounds.into_iter().filter(|round| !round.is_empty());
    Ok(by_leader
        .into_iter()
        .map(|(leader, rounds)| (leader, in_use(rounds).map(request).collect()))
        .collect())
}

/// Applies each partition's responses up to its first error. The later batches are sent again, and the
/// broker accepts them only in the order of their sequence numbers.
fn acknowledge<'a, P: TopicPartition>(
    responses: impl Iterator<Item = (&'a Address, Result<Vec<ProduceResponse>, Error>)>,
    topics: &Topics<P>,
    pending: &mut BTreeMap<P, Unacknowledged>,
    clocks: &mut BrokerClocks,
) -> Result<(), Error> {
    let (mut errors, mut stopped) = (Vec::new(), BTreeSet::new());
    let mut is_answered = pending.values().all(|own| own.batches.is_empty());
    for (broker, responses) in responses {
        let responses = responses.map_err(|error| errors.push(error)).unwrap_or_default();
        for topic in responses.iter().flat_map(|response| &response.responses) {
            for it in &topic.partition_responses {
                let Some(partition) = topics.find(&topic.name, it.index) else { continue };
                let Some(own) = pending.get_mut(&partition).filter(|_| !stopped.contains(&partition)) else {
                    continue;
                };
                is_answered = true;
                match own.acknowledge(it) {
                    // For a duplicate batch, a topic with `CreateTime` responds with the records' own time.
                    Ok(true) if !topics.options(partition).has_append_time => {}
                    Ok(true) => clocks.note(broker, it.log_append_time_ms),
                    outcome => {
                        errors.extend(outcome.err().map(|error| topics.locate(partition, error)));
                        stopped.insert(partition);
                    }
                }
            }
        }
    }
    most_severe(errors)?;
    if is_answered { Ok(()) } else { Err(Error::local("a broker left a partition out of its response")) }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::ResponseError::{NotLeaderOrFollower, OutOfOrderSequenceNumber};
    use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};

    use super::*;
    use crate::wire::text;

    impl TopicPartition for i32 {
        type Topic = ();

        fn new((): (), index: i32) -> Self {
            index
        }

        fn topic(self) {}

        fn index(self) -> i32 {
            self
        }
    }

    #[test]
    fn nothing_after_a_partitions_first_error_counts() {
        let topics = Topics::<i32>::new([((), "output", Default::default())]);
        let response = |codes: [i16; 2]| {
            let partition =
                |(index, code)| PartitionProduceResponse::default().with_index(index).with_error_code(code);
            let topic = TopicProduceResponse::default().with_name(text("output"));
            let partitions = (0..).zip(codes).map(partition).collect();
            ProduceResponse::default().with_responses(vec![topic.with_partition_responses(partitions)])
        };
        let mut pending = BTreeMap::from([0, 1].map(|index| (index, Unacknowledged::new(4, 0))));
        for own in pending.values_mut() {
            own.fill(MAX_IN_FLIGHT, |_, _| Ok((Default::default(), 1))).unwrap();
        }
        let codes = [0, NotLeaderOrFollower.code(), OutOfOrderSequenceNumber.code(), 0];
        let responses = [(&Address::parse("kafka"), Ok(codes.map(|code| response([0, code])).into()))];
        let outcome = acknowledge(responses.into_iter(), &topics, &mut pending, &mut BrokerClocks::default());
        assert!(outcome.unwrap_err().is_retriable());
        assert_eq!(Vec::from_iter(pending.values().map(|it| it.batches.len())), [0, 3]);
    }
}
