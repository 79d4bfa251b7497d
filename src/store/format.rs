//! The bytes of a local record: a [`Key`] and a [`Value`].

use smallvec::SmallVec;

use crate::rule::IdHash;

/// The highest shard number is kept for the store's own records.
pub const MAX_SHARDS: u32 = u16::MAX as u32;

pub const KEY_BYTES: usize = 18;
pub const EXPIRY_BYTES: usize = 6;
/// The expiry has 47 bits. The bit above them is free for the decider.
pub const MAX_EXPIRY_MS: i64 = (1 << (EXPIRY_BYTES * 8 - 1)) - 1;

/// A shard's number, then an id's hash, so that a shard is one range of keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key([u8; KEY_BYTES]);

impl Key {
    #[inline]
    pub fn new(shard: u32, id: IdHash) -> Self {
        let mut bytes = [0; KEY_BYTES];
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
}

impl AsRef<[u8]> for Key {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn shard_prefix(shard: u32) -> [u8; 2] {
    (shard as u16).to_be_bytes()
}

/// What a decider stores for a key. The store and the engine read only the last six bytes, which are
/// the expiry in milliseconds, little-endian.
///
/// A store's values all have one width. It pads a shorter value with zeros in front.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value(SmallVec<Narrow>);

/// A value of the default rule's width. It is copied as an array, which is much faster than as a slice.
pub type Narrow = [u8; 32];

impl Value {
    #[inline]
    pub fn new(bytes: &[u8]) -> Self {
        Self(Narrow::try_from(bytes).map_or_else(|_| bytes.to_vec().into(), SmallVec::from_buf))
    }

    #[inline]
    pub fn joined(front: &[u8], back: Narrow) -> Self {
        Self(if front.is_empty() { back.into() } else { [front, &back].concat().into() })
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    #[inline]
    pub fn is_live_at(&self, now_ms: i64) -> bool {
        now_ms < expires_ms(&self.0)
    }
}

#[inline]
pub fn expires_ms(value: &[u8]) -> i64 {
    let mut expiry = [0; 8];
    expiry[..EXPIRY_BYTES].copy_from_slice(value.last_chunk().unwrap_or(&[0; EXPIRY_BYTES]));
    i64::from_le_bytes(expiry) & MAX_EXPIRY_MS
}

#[inline]
pub fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| bytes[index])
}
