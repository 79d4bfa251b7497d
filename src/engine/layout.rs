//! The shape of a component's topics, and what each of them accepts.

use super::Topic;
use crate::event::Record;
use crate::rule::{Invalid, murmur2_partition};

/// Room for the batch header and the record's own lengths.
const RECORD_OVERHEAD_BYTES: usize = 128;
/// Allows for the time that a record takes to reach the broker.
const TRANSIT_MS: i64 = 60_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// The input's partition count at the first start.
    pub shards: u32,
    /// Names the changelog and the last reset. Local state from any other origin is worthless.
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

    #[inline]
    pub fn output_partition(&self, record: &Record, id: &[u8], input_partition: u32) -> u32 {
        let partitions = self.of(Topic::Output).partitions;
        match record.key {
            Some(_) if self.keeps_partitions => input_partition % partitions,
            key => murmur2_partition(key.unwrap_or(id), partitions),
        }
    }

    /// Why the broker would refuse this record as output. Sending it would fail every retry of its batch.
    #[inline]
    pub fn output_refuses(&self, record: &Record, now_ms: i64) -> Option<Invalid> {
        let output = self.of(Topic::Output);
        let ahead_ms = if record.timestamp_ms == -1 { 0 } else { record.timestamp_ms.saturating_sub(now_ms) };
        let timestamp = |side: &str| {
            let message = format!(
                "The record's timestamp is too far from now for the output topic. \
                 Raise its message.timestamp.{side}.max.ms, then replay"
            );
            Some(Invalid { code: "timestamp-refused", message })
        };
        if !output.fits(record) {
            Some(too_large(record, Topic::Output))
        } else if output.compacted && record.key.is_none() {
            let message = "The record has no key, and the output topic is compacted. \
                           Set its cleanup.policy to delete, then replay";
            Some(Invalid { code: "key-required", message: message.into() })
        } else if ahead_ms > output.max_ahead_ms {
            timestamp("after")
        } else if ahead_ms < TRANSIT_MS.min(output.max_behind_ms / 2) - output.max_behind_ms {
            timestamp("before")
        } else {
            None
        }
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

pub fn too_large(record: &Record, topic: Topic) -> Invalid {
    let message = format!(
        "The record's {} bytes do not fit the {} topic. Raise its max.message.bytes, then replay",
        record.size(),
        topic.name()
    );
    Invalid { code: "too-large", message }
}

/// A little more than the producer's lz4 makes of the record.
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
