//! The shape of a component's topics, and what each of them accepts.

use super::Topic;
use crate::event::Record;

/// Room for the batch header and the record's own lengths.
const RECORD_OVERHEAD_BYTES: usize = 128;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// The input's partition count at the first start.
    pub shards: u32,
    /// Identifies the changelog topic and the last reset. Local state that was built from another is deleted.
    pub state_origin: String,
    /// Whether input and output had the same partition count at the first start.
    pub keeps_partitions: bool,
    /// Indexed by `Topic as usize`.
    pub topics: [TopicLimits; Topic::ALL.len()],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicLimits {
    pub partitions: u32,
    pub max_bytes: usize,
    pub compacted: bool,
    /// Whether the broker replaces timestamps with its own.
    pub restamps: bool,
    /// How far a record's timestamp may be from the broker's clock.
    pub max_ahead_ms: i64,
    pub max_behind_ms: i64,
}

impl Default for TopicLimits {
    fn default() -> Self {
        Self {
            partitions: 1,
            max_bytes: usize::MAX,
            compacted: false,
            restamps: false,
            max_ahead_ms: i64::MAX,
            max_behind_ms: i64::MAX,
        }
    }
}

impl Layout {
    pub fn of(&self, topic: Topic) -> &TopicLimits {
        &self.topics[topic as usize]
    }
}

impl TopicLimits {
    /// The broker's limit is on compressed bytes, so a record that came in compressed may well fit.
    #[inline]
    pub fn fits(&self, record: &Record) -> bool {
        let room = self.max_bytes.saturating_sub(RECORD_OVERHEAD_BYTES);
        record.size() <= room || compressed_size(record) <= room
    }
}

/// The record's size after the producer's lz4, estimated a little high.
fn compressed_size(record: &Record) -> usize {
    const BLOCK_BYTES: usize = 64 << 10;
    let mut packed = Vec::new();
    Record { value: None, ..*record }.pack(&mut packed);
    let sizes = packed
        .chunks(BLOCK_BYTES)
        .chain(record.value.unwrap_or_default().chunks(BLOCK_BYTES))
        .map(|part| lz4::block::compress(part, None, false).map_or(part.len(), |block| block.len()));
    sizes.map(|size| size + size / 32 + 8).sum()
}
