//! One partition's part of a fetch response, without markers and aborted batches.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::io;

use bytes::Bytes;
use kafka_protocol::messages::fetch_response::PartitionData;

use super::epochs::NO_EPOCH;
use crate::wire::Error;
use crate::wire::batch::{BatchHeader, CONTROL, HEADER_BYTES, TRANSACTIONAL};

pub struct CompletedFetch<P> {
    pub partition: P,
    /// Each with its records, still compressed.
    pub batches: VecDeque<(BatchHeader, Bytes)>,
    /// The offset after the last batch of any kind, and that batch's epoch.
    pub end: i64,
    pub leader_epoch: i32,
    /// Each epoch among the batches, with the end of the batch before it. Offsets that compaction removed
    /// count for the later epoch, since the earlier one may have ended before them.
    pub epochs: Vec<(i32, i64)>,
    pub stable_offset: i64,
    pub high_watermark: i64,
    /// The memory that it takes.
    pub bytes: usize,
}

impl<P> CompletedFetch<P> {
    pub fn new(partition: P, data: PartitionData) -> Result<Self, Error> {
        let mut log = data.records.unwrap_or_default();
        let mut fetch = Self {
            partition,
            batches: VecDeque::new(),
            end: 0,
            leader_epoch: NO_EPOCH,
            epochs: Vec::new(),
            stable_offset: data.last_stable_offset,
            high_watermark: data.high_watermark,
            bytes: log.len(),
        };
        let mut aborted = data.aborted_transactions.unwrap_or_default();
        aborted.sort_unstable_by_key(|transaction| Reverse(transaction.first_offset));
        let mut aborting = BTreeSet::new();
        loop {
            let (header, size) = match BatchHeader::read(&log) {
                Ok(Some(whole)) => whole,
                // The batches before a bad one are read first. The next fetch then starts with the bad one.
                Err(error) if fetch.end == 0 => {
                    let is_fatal = error.kind() == io::ErrorKind::Unsupported;
                    return Err(if is_fatal { Error::fatal(error) } else { Error::local(error) });
                }
                _ => break,
            };
            let (records, producer) = (log.split_to(size).slice(HEADER_BYTES..), header.stamp.producer_id);
            if fetch.epochs.is_empty() || header.leader_epoch != fetch.leader_epoch {
                fetch.epochs.push((header.leader_epoch, fetch.end));
            }
            (fetch.end, fetch.leader_epoch) = (header.next_offset(), header.leader_epoch);
            while let Some(transaction) = aborted.pop_if(|it| it.first_offset < fetch.end) {
                aborting.insert(transaction.producer_id.0);
            }
            if header.has(CONTROL) {
                aborting.remove(&producer);
            } else if header.count > 0 && !(header.has(TRANSACTIONAL) && aborting.contains(&producer)) {
                fetch.batches.push_back((header, records));
            }
        }
        fetch.bytes += fetch.batches.capacity() * size_of::<(BatchHeader, Bytes)>();
        Ok(fetch)
    }
}
