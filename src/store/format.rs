//! The bytes of a local record.

use crate::rule::{IdHash, Stored};

/// The highest shard number is kept for the store's own records.
pub const MAX_SHARDS: u32 = u16::MAX as u32;

pub const TIME_BYTES: usize = 10;
const EXPIRY_BYTES: usize = 6;

/// The expiry's top bit, set when a tombstone has cleared the content.
const CLEARED: i64 = 1 << (EXPIRY_BYTES * 8 - 1);

/// A shard's number, then an id's hash, so that a shard is one range of keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key([u8; 18]);

impl Key {
    #[inline]
    pub fn new(shard: u32, id: IdHash) -> Self {
        let mut bytes = [0; 18];
        bytes[..2].copy_from_slice(&shard_prefix(shard));
        bytes[2..].copy_from_slice(&id.0);
        Self(bytes)
    }

    pub fn shard(&self) -> u32 {
        u32::from(u16::from_be_bytes(array(&self.0)))
    }

    #[inline]
    pub fn id_hash(&self) -> IdHash {
        IdHash(array(&self.0[2..]))
    }

    /// The id hash's first bits, which are as good as random.
    #[inline]
    pub fn id_bits(&self) -> u64 {
        u64::from_be_bytes(array(&self.0[2..]))
    }

    /// Orders keys as their bytes do, apart from rare ties.
    pub(super) fn prefix(&self) -> u64 {
        u64::from_be_bytes(array(&self.0))
    }
}

impl AsRef<[u8]> for Key {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn shard_prefix(shard: u32) -> [u8; 2] {
    (shard as u16).to_be_bytes()
}

/// Content, time and expiry.
pub type Value = [u8; 16 + TIME_BYTES + EXPIRY_BYTES];

#[inline]
pub fn encode(stored: &Stored) -> Value {
    let cleared = if stored.content.is_none() { CLEARED } else { 0 };
    let mut value = Value::default();
    value[..16].copy_from_slice(&stored.content.unwrap_or_default());
    value[16..26].copy_from_slice(&encode_time(stored.time_ns));
    value[26..].copy_from_slice(&(stored.expires_ms.clamp(0, CLEARED - 1) | cleared).to_le_bytes()[..6]);
    value
}

#[inline]
pub fn decode(value: &Value) -> Stored {
    let mut expiry = [0; 8];
    expiry[..EXPIRY_BYTES].copy_from_slice(&value[26..]);
    let expiry = i64::from_le_bytes(expiry);
    Stored {
        content: (expiry & CLEARED == 0).then(|| array(value)),
        time_ns: decode_time(&array(&value[16..])),
        expires_ms: expiry & !CLEARED,
    }
}

#[inline]
pub fn encode_time(time_ns: i128) -> [u8; TIME_BYTES] {
    array(&time_ns.to_le_bytes())
}

#[inline]
pub fn decode_time(bytes: &[u8; TIME_BYTES]) -> i128 {
    // Loading into the top and shifting down brings the sign along.
    let mut wide = [0; 16];
    wide[16 - TIME_BYTES..].copy_from_slice(bytes);
    i128::from_le_bytes(wide) >> ((16 - TIME_BYTES) * 8)
}

#[inline]
fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| bytes[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extreme_records_survive_encoding() {
        for time_ns in [Stored::NO_TIME, -1, 0, 253_402_300_799_999_999_999] {
            for content in [None, Some([0; 16]), Some([0xff; 16])] {
                let stored = Stored { content, time_ns, expires_ms: CLEARED - 1 };
                assert_eq!(decode(&encode(&stored)), stored);
            }
        }
    }

    #[test]
    fn the_stored_bytes_are_pinned() {
        let stored = Stored { content: Some([7; 16]), time_ns: -2, expires_ms: 0x0102 };
        let expected = [&[7; 16][..], &[0xfe], &[0xff; 9], &[2, 1, 0, 0, 0, 0]].concat();
        assert_eq!(encode(&stored), *expected);
        assert_eq!(Key::new(258, IdHash::of(b"abc")).as_ref()[..6], [1, 2, 0xba, 0x78, 0x16, 0xbf]);
    }
}
