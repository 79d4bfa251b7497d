//! One partition's records on their way to its leader, and the search for any that the leader refuses.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_response::PartitionProduceResponse;

use crate::wire::{Error, ErrorKind};

/// It knows the records only by their indexes.
pub struct Unacknowledged {
    count: usize,
    /// The first record that is in no batch yet.
    next: usize,
    /// The next batch's sequence number.
    pub sequence: i32,
    pub batches: VecDeque<EncodedBatch>,
    /// The most records in a batch. Each refusal halves it, down to the one record at fault.
    most_records: Option<usize>,
    /// By each record's index.
    pub refused: BTreeMap<usize, Error>,
    /// The offset after the last acknowledged record.
    pub end: i64,
}

pub struct EncodedBatch {
    pub bytes: Bytes,
    records: Range<usize>,
    sequence: i32,
}

impl Unacknowledged {
    pub fn new(count: usize, sequence: i32) -> Self {
        let (batches, refused) = Default::default();
        Self { count, next: 0, sequence, batches, most_records: None, refused, end: -1 }
    }

    pub fn is_done(&self) -> bool {
        self.batches.is_empty() && self.next == self.count
    }

    /// Encodes batches until `in_flight` of them wait, or only one during the search for refused records.
    /// `encode` gets the records and the first sequence number, and says how many records it took.
    pub fn fill(
        &mut self,
        in_flight: usize,
        mut encode: impl FnMut(Range<usize>, i32) -> Result<(Bytes, usize), Error>,
    ) -> Result<(), Error> {
        let in_flight = if self.most_records.is_some() { 1 } else { in_flight };
        loop {
            while self.refused.contains_key(&self.next) {
                self.next += 1;
            }
            if self.next == self.count || self.batches.len() >= in_flight {
                return Ok(());
            }
            let end = self.refused.range(self.next..).next().map_or(self.count, |(index, _)| *index);
            let end = self.most_records.map_or(end, |most| end.min(self.next + most));
            let (bytes, count) = encode(self.next..end, self.sequence)?;
            let records = self.next..self.next + count;
            self.next = records.end;
            self.batches.push_back(EncodedBatch { bytes, records, sequence: self.sequence });
            self.sequence = self.sequence.wrapping_add(count as i32) & i32::MAX;
        }
    }

    /// Takes the response to the oldest batch. Returns whether the responses to later ones still count.
    pub fn acknowledge(&mut self, response: &PartitionProduceResponse) -> Result<bool, Error> {
        let Some(EncodedBatch { records, sequence, .. }) = self.batches.front() else { return Ok(false) };
        let (records, sequence) = (records.clone(), *sequence);
        let Err(error) = Error::check(response.error_code) else {
            self.end = response.base_offset + records.len() as i64;
            self.most_records = self.most_records.map(|most| (most * 2).min(self.count));
            self.batches.pop_front();
            return Ok(true);
        };
        let named = response.record_errors.iter().filter_map(|it| {
            let index = records.clone().nth(usize::try_from(it.batch_index).ok()?)?;
            Some((index, error.clone().with_message(it.batch_index_error_message.as_ref())))
        });
        let named = Vec::from_iter(named);
        let error = error.with_message(response.error_message.as_ref());
        if named.is_empty() && !blames_records(&error) {
            return Err(error);
        }
        // A refused batch uses up no sequence numbers, so the broker refuses those behind it too.
        (self.next, self.sequence) = (records.start, sequence);
        self.batches.clear();
        self.most_records = Some(if named.is_empty() { records.len().div_ceil(2) } else { records.len() });
        if records.len() == 1 && named.is_empty() {
            self.refused.insert(records.start, error);
        }
        self.refused.extend(named);
        Ok(false)
    }
}

fn blames_records(error: &Error) -> bool {
    use ResponseError::*;
    matches!(
        error.kind,
        ErrorKind::Broker(
            MessageTooLarge | RecordListTooLarge | InvalidRecord | InvalidTimestamp | PolicyViolation
        )
    )
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::produce_response::BatchIndexAndErrorMessage;

    use super::*;

    /// A batch's bytes are its records' indexes.
    #[test]
    fn exactly_the_refused_records_are_found_and_the_rest_is_written_in_sequence() {
        let mut random = fastrand::Rng::with_seed(1);

        for round in 0..200 {
            let bad = Vec::from_iter((0..200).filter(|_| random.u8(..) < round));
            let (mut partition, mut log) = (Unacknowledged::new(200, 0), Vec::<u8>::new());
            while !partition.is_done() {
                let encode = |records: Range<usize>, _| {
                    let batch = Bytes::from_iter(records.take(30).map(|index| index as u8));
                    Ok((batch.clone(), batch.len()))
                };
                partition.fill(5, encode).unwrap();
                let Some(batch) = partition.batches.front() else { break };
                let mut response = PartitionProduceResponse::default();
                for (index, _) in (0..).zip(&batch.bytes).filter(|(_, record)| bad.contains(record)) {
                    response.error_code = ResponseError::InvalidRecord.code();
                    let named = BatchIndexAndErrorMessage::default().with_batch_index(index);
                    response.record_errors.extend((round % 2 == 0).then_some(named));
                }
                if response.error_code == 0 {
                    assert_eq!(batch.sequence as usize, log.len());
                    log.extend(&batch.bytes);
                }
                partition.acknowledge(&response).unwrap();
            }
            assert_eq!(Vec::from_iter(partition.refused.keys().map(|&index| index as u8)), bad);
            assert_eq!(log, Vec::from_iter((0..200_u8).filter(|record| !bad.contains(record))));
        }
    }
}
