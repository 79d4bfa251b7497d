//! Which shard is an id's home. The hashes are those of producers' partitioners, so that input
//! keyed by id is already where it belongs.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Placement {
    /// Java's default.
    #[default]
    Murmur2,
    /// librdkafka's default.
    Crc32,
    /// Sarama's default.
    Fnv1a,
    InputPartition,
}

impl Placement {
    pub fn name(self) -> &'static str {
        match self {
            Self::Murmur2 => "murmur2",
            Self::Crc32 => "crc32",
            Self::Fnv1a => "fnv1a",
            Self::InputPartition => "input-partition",
        }
    }

    /// The home of `id` among `shards`, or `None` when that is wherever its events arrive.
    #[inline]
    pub fn home(self, id: &[u8], shards: u32) -> Option<u32> {
        match self {
            Self::Murmur2 => Some(murmur2_partition(id, shards)),
            Self::Crc32 => Some(crc32fast::hash(id) % shards),
            Self::Fnv1a => Some((fnv1a(id) as i32).unsigned_abs() % shards),
            Self::InputPartition => None,
        }
    }

    /// The shards that may hold a record of `id`.
    pub fn homes(self, id: &[u8], shards: u32) -> Range<u32> {
        self.home(id, shards).map_or(0..shards, |home| home..home + 1)
    }
}

/// The partition that Java's producer picks for `key`.
pub fn murmur2_partition(key: &[u8], partitions: u32) -> u32 {
    const MIX: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash.wrapping_mul(MIX) ^ (word ^ (word >> 24)).wrapping_mul(MIX)
    });
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))).wrapping_mul(MIX);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MIX);
    ((hash ^ (hash >> 15)) & 0x7fff_ffff) % partitions
}

fn fnv1a(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
