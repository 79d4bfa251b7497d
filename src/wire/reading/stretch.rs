//! One partition's share of an answer, without markers and aborted batches.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use bytes::Bytes;
use kafka_protocol::messages::fetch_response::AbortedTransaction;

use super::epochs::NO_EPOCH;
use crate::engine::Partition;
use crate::wire::Error;
use crate::wire::batch::{HEADER_BYTES, Header, MARKER, TRANSACTIONAL};

pub struct Stretch {
    pub place: Partition,
    /// Each with its records, still compressed.
    pub batches: VecDeque<(Header, Bytes)>,
    /// The offset after the last batch of any kind, and that batch's epoch.
    pub end: i64,
    pub leader_epoch: i32,
    /// Each epoch among its batches, and the end of the batch before. Offsets that compaction removed
    /// count for the later epoch, since the earlier may have ended before them.
    pub epochs: Vec<(i32, i64)>,
    /// What it keeps in memory.
    pub bytes: usize,
}

impl Stretch {
    pub fn new(
        place: Partition,
        mut log: Bytes,
        mut aborted: Vec<AbortedTransaction>,
    ) -> Result<Self, Error> {
        let mut stretch = Self {
            place,
            batches: VecDeque::new(),
            end: 0,
            leader_epoch: NO_EPOCH,
            epochs: Vec::new(),
            bytes: log.len(),
        };
        aborted.sort_unstable_by_key(|transaction| Reverse(transaction.first_offset));
        let mut aborting = BTreeSet::new();
        loop {
            let (header, size) = match Header::read(&log) {
                Ok(Some(whole)) => whole,
                // What lies before a bad batch is read first.
                Err(error) if stretch.end == 0 => return Err(error),
                _ => break,
            };
            let (records, producer) = (log.split_to(size).slice(HEADER_BYTES..), header.stamp.producer_id);
            if stretch.epochs.is_empty() || header.leader_epoch != stretch.leader_epoch {
                stretch.epochs.push((header.leader_epoch, stretch.end));
            }
            (stretch.end, stretch.leader_epoch) = (header.next_offset(), header.leader_epoch);
            while let Some(transaction) = aborted.pop_if(|it| it.first_offset < stretch.end) {
                aborting.insert(transaction.producer_id.0);
            }
            if header.has(MARKER) {
                aborting.remove(&producer);
            } else if header.count > 0 && !(header.has(TRANSACTIONAL) && aborting.contains(&producer)) {
                stretch.batches.push_back((header, records));
            }
        }
        stretch.bytes += stretch.batches.capacity() * size_of::<(Header, Bytes)>();
        Ok(stretch)
    }
}
