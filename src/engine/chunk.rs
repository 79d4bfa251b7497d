//! The records of one poll: from any number of partitions, and each partition's in order.

use super::Partition;
use crate::event::Record;

#[derive(Debug, Default)]
pub struct Chunk {
    pub fetched: Vec<Fetched>,
    /// Makes the chunk count as full at fewer bytes than usual.
    pub limit_bytes: Option<usize>,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct Fetched {
    pub partition: Partition,
    pub offset: i64,
    start: usize,
}

impl Chunk {
    const MAX_RECORDS: usize = 1024;
    const MAX_BYTES: usize = 1 << 20;

    #[inline]
    pub fn push(&mut self, partition: Partition, offset: i64, record: &Record) {
        self.fetched.push(Fetched { partition, offset, start: self.bytes.len() });
        record.pack(&mut self.bytes);
    }

    #[inline]
    pub fn record(&self, fetched: &Fetched) -> Record<'_> {
        Record::unpack(&mut &self.bytes[fetched.start..]).unwrap_or_default()
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_full(&self) -> bool {
        self.fetched.len() >= Self::MAX_RECORDS
            || self.bytes.len()
                >= self.limit_bytes.map_or(Self::MAX_BYTES, |limit| limit.clamp(1, Self::MAX_BYTES))
    }

    pub fn clear(&mut self) {
        self.fetched.clear();
        if self.bytes.len() > Self::MAX_BYTES + Record::LARGE_BYTES {
            self.bytes = Vec::new();
        }
        self.bytes.clear();
    }
}
