//! The value of a changelog record. Its key is the id, and its timestamp the commit time.
//!
//! ```text
//! version | kind | SHA-256 | time, ns | expiry, ms | input partition | input offset
//!    1       1       32        10           8              4               8         bytes, little-endian
//! ```
//!
//! A forgotten id's record ends after its kind. It is not a Kafka tombstone, because compaction
//! could remove a tombstone before an instance that was offline has read it.

use super::format::{TIME_BYTES, decode_time, encode_time};
use crate::rule::{Reason, Stored};

const VERSION: u8 = 1;
const FORGOTTEN: u8 = 0;
/// The kind byte of a forwarded event is its reason's index in this list, plus one.
const PROCEEDS: [Reason; 4] = [Reason::NoPreviousData, Reason::NewerData, Reason::Tombstone, Reason::Forced];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Forwarded(Forwarded),
    Forgotten,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forwarded {
    pub reason: Reason,
    /// `None` for a tombstone, which is written as zeros.
    pub hash: Option<[u8; 32]>,
    pub time_ns: i128,
    pub expires_ms: i64,
    pub partition: u32,
    pub offset: i64,
}

impl Entry {
    #[inline]
    pub fn stored(&self) -> Stored {
        match self {
            Self::Forwarded(event) => Stored::new(event.hash.as_ref(), event.time_ns, event.expires_ms),
            Self::Forgotten => Stored::new(None, Stored::NO_TIME, 0),
        }
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        let Self::Forwarded(event) = self else { return out.extend_from_slice(&[VERSION, FORGOTTEN]) };
        let kind = PROCEEDS.iter().take_while(|&&reason| reason != event.reason).count() as u8 + 1;
        out.extend_from_slice(&[VERSION, kind]);
        out.extend_from_slice(&event.hash.unwrap_or_default());
        out.extend_from_slice(&encode_time(event.time_ns));
        out.extend_from_slice(&event.expires_ms.to_le_bytes());
        out.extend_from_slice(&event.partition.to_le_bytes());
        out.extend_from_slice(&event.offset.to_le_bytes());
    }

    /// `None` for a later version's record, or one that the gate did not write.
    #[inline]
    pub fn decode(value: &[u8]) -> Option<Self> {
        let [VERSION, kind, rest @ ..] = value else { return None };
        if *kind == FORGOTTEN {
            return rest.is_empty().then_some(Self::Forgotten);
        }
        let (hash, rest) = rest.split_first_chunk()?;
        let (time, rest) = rest.split_first_chunk::<TIME_BYTES>()?;
        let (expiry, rest) = rest.split_first_chunk()?;
        let (partition, offset) = rest.split_first_chunk()?;
        Some(Self::Forwarded(Forwarded {
            reason: *PROCEEDS.get(usize::from(kind - 1))?,
            hash: (*hash != [0; 32]).then_some(*hash),
            time_ns: decode_time(time),
            expires_ms: i64::from_le_bytes(*expiry),
            partition: u32::from_le_bytes(*partition),
            offset: i64::from_le_bytes(offset.try_into().ok()?),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVENT: Forwarded = Forwarded {
        reason: Reason::NewerData,
        hash: Some([9; 32]),
        time_ns: 3,
        expires_ms: 4,
        partition: 5,
        offset: 6,
    };

    fn encoded(entry: Entry) -> Vec<u8> {
        let mut bytes = Vec::new();
        entry.encode(&mut bytes);
        bytes
    }

    #[test]
    fn the_stored_bytes_are_pinned() {
        let expected = [&[1, 2][..], &[9; 32], &[3], &[0; 9], &[4], &[0; 7], &[5, 0, 0, 0, 6], &[0; 7]];
        assert_eq!(encoded(Entry::Forwarded(EVENT)), expected.concat());
        assert_eq!(encoded(Entry::Forgotten), [1, 0]);
    }

    #[test]
    fn every_kind_reads_back_and_no_cut_or_later_record_does() {
        let proceeds = PROCEEDS.map(|reason| Entry::Forwarded(Forwarded { reason, ..EVENT }));
        let cleared = Entry::Forwarded(Forwarded { hash: None, ..EVENT });
        for entry in proceeds.into_iter().chain([cleared, Entry::Forgotten]) {
            let mut bytes = encoded(entry);
            assert_eq!(Entry::decode(&bytes), Some(entry));
            assert!((0..bytes.len()).all(|length| Entry::decode(&bytes[..length]).is_none()));
            bytes[0] = 2;
            assert_eq!(Entry::decode(&bytes), None);
        }
    }
}
