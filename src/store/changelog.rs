//! The changelog's records. Their timestamp is the commit time.
//!
//! An [`Entry`] says what was last forwarded for an id. Its key is the id, and this is its value:
//!
//! ```text
//! version | kind | SHA-256 | time, ns | expiry, ms | input partition | input offset
//!    1       1       32        10           8              4               8         bytes, little-endian
//! ```
//!
//! That is version 1. In version 2, which a rule with an order or a preset writes, the position follows.
//!
//! A forgotten id's record ends after its kind. It is not a Kafka tombstone, because compaction
//! could remove a tombstone before an instance that was offline has read it.
//!
//! An **update** changes an id's state when nothing is forwarded, as after a repeat with a later time.
//! Its key is the byte 0xff and the id's hash, so compaction keeps both the id's last entry and its last
//! update, and the later of the two counts. The new [`Value`] is in the header `state`. The record's own
//! value is that of a forgotten id, so release 0.1 can share the changelog: it forgets an id that
//! does not exist.

use super::format::{EXPIRY_BYTES, Value};
use super::stored::{TIME_BYTES, decode_time, encode_time};
use crate::event::{HeadersBuf, Record};
use crate::rule::{IdHash, Reason, Stored};

const UPDATE_PREFIX: u8 = 0xff;
const UPDATE_HEADER: &str = "state";
const VERSION: u8 = 1;
const VERSION_WITH_POSITION: u8 = 2;
const FORGOTTEN: u8 = 0;
/// The kind byte of a forwarded event is its reason's index in this list, plus one.
const PROCEEDS: [Reason; 4] = [Reason::NoPreviousData, Reason::NewerData, Reason::Tombstone, Reason::Forced];

/// A record of the changelog, decoded.
#[derive(Debug, PartialEq, Eq)]
pub enum Logged<'a> {
    Entry { id: &'a [u8], entry: Entry },
    Update { id: IdHash, value: Value },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Forwarded(Forwarded),
    Forgotten,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forwarded {
    pub reason: Reason,
    /// `None` for a tombstone, which is written as zeros.
    pub hash: Option<[u8; 32]>,
    pub time_ns: i128,
    pub position: Box<[u8]>,
    pub expires_ms: i64,
    pub partition: u32,
    pub offset: i64,
}

impl<'a> Logged<'a> {
    /// `None` for a later version's record, or one that the gate did not write.
    #[inline]
    pub fn decode(record: &Record<'a>) -> Option<Self> {
        let (id, entry) = (record.key?, Entry::decode(record.value?)?);
        if let (Entry::Forgotten, [UPDATE_PREFIX, hash @ ..]) = (&entry, id)
            && let Some(value) = record.headers.get(UPDATE_HEADER).filter(|it| it.len() >= EXPIRY_BYTES)
        {
            return Some(Self::Update { id: IdHash(hash.try_into().ok()?), value: Value::new(value) });
        }
        Some(Self::Entry { id, entry })
    }

    /// The id that the record is about, and the id's state after it.
    #[inline]
    pub fn into_state(self) -> (IdHash, Value) {
        match self {
            Self::Entry { id, entry } => (IdHash::of(id), Value::from(&entry.stored())),
            Self::Update { id, value } => (id, value),
        }
    }
}

/// Holds the bytes of one update's record at a time.
#[derive(Default)]
pub struct UpdateEncoder {
    key: [u8; 17],
    headers: HeadersBuf,
}

impl UpdateEncoder {
    #[inline]
    pub fn encode(&mut self, id: IdHash, value: &Value) -> Record<'_> {
        self.key[0] = UPDATE_PREFIX;
        self.key[1..].copy_from_slice(&id.0);
        self.headers.clear();
        self.headers.push(UPDATE_HEADER.as_bytes(), Some(value.bytes()));
        Record {
            key: Some(&self.key),
            value: Some(&[VERSION, FORGOTTEN]),
            headers: self.headers.as_headers(),
            ..Record::default()
        }
    }
}

impl Entry {
    #[inline]
    pub fn stored(&self) -> Stored {
        match self {
            Self::Forwarded(event) => Stored {
                position: event.position.clone(),
                ..Stored::new(event.hash.as_ref(), event.time_ns, event.expires_ms)
            },
            Self::Forgotten => Stored::new(None, Stored::NO_TIME, 0),
        }
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        let Self::Forwarded(event) = self else { return out.extend_from_slice(&[VERSION, FORGOTTEN]) };
        let kind = PROCEEDS.iter().take_while(|&&reason| reason != event.reason).count() as u8 + 1;
        out.extend_from_slice(&[
            if event.position.is_empty() { VERSION } else { VERSION_WITH_POSITION },
            kind,
        ]);
        out.extend_from_slice(&event.hash.unwrap_or_default());
        out.extend_from_slice(&encode_time(event.time_ns));
        out.extend_from_slice(&event.expires_ms.to_le_bytes());
        out.extend_from_slice(&event.partition.to_le_bytes());
        out.extend_from_slice(&event.offset.to_le_bytes());
        out.extend_from_slice(&event.position);
    }

    #[inline]
    fn decode(value: &[u8]) -> Option<Self> {
        let [version, kind, rest @ ..] = value else { return None };
        if *kind == FORGOTTEN {
            return (*version == VERSION && rest.is_empty()).then_some(Self::Forgotten);
        }
        let (hash, rest) = rest.split_first_chunk()?;
        let (time, rest) = rest.split_first_chunk::<TIME_BYTES>()?;
        let (expiry, rest) = rest.split_first_chunk()?;
        let (partition, rest) = rest.split_first_chunk()?;
        let (offset, position) = rest.split_first_chunk()?;
        if !matches!((*version, position), (VERSION, []) | (VERSION_WITH_POSITION, [_, ..])) {
            return None;
        }
        Some(Self::Forwarded(Forwarded {
            reason: *PROCEEDS.get(usize::from(kind - 1))?,
            hash: (*hash != [0; 32]).then_some(*hash),
            time_ns: decode_time(time),
            position: position.into(),
            expires_ms: i64::from_le_bytes(*expiry),
            partition: u32::from_le_bytes(*partition),
            offset: i64::from_le_bytes(*offset),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(position: &[u8]) -> Forwarded {
        Forwarded {
            reason: Reason::NewerData,
            hash: Some([9; 32]),
            time_ns: 3,
            position: position.into(),
            expires_ms: 4,
            partition: 5,
            offset: 6,
        }
    }

    fn encoded(entry: &Entry) -> Vec<u8> {
        let mut bytes = Vec::new();
        entry.encode(&mut bytes);
        bytes
    }

    #[test]
    fn the_stored_bytes_are_pinned() {
        let expected = [&[1, 2][..], &[9; 32], &[3], &[0; 9], &[4], &[0; 7], &[5, 0, 0, 0, 6], &[0; 7]];
        assert_eq!(encoded(&Entry::Forwarded(event(&[]))), expected.concat());
        assert_eq!(encoded(&Entry::Forwarded(event(&[7]))), [&[2], &expected.concat()[1..], &[7]].concat());
        assert_eq!(encoded(&Entry::Forgotten), [1, 0]);
    }

    #[test]
    fn an_update_is_pinned_and_reads_as_a_forgotten_id_without_its_header() {
        let (id, value, mut encoder) = (IdHash([3; 16]), Value::new(&[4; 32]), UpdateEncoder::default());
        let record = encoder.encode(id, &value);
        let key = [&[0xff][..], &[3; 16]].concat();
        assert_eq!((record.key, record.value), (Some(&key[..]), Some(&[1, 0][..])));
        assert_eq!(record.headers.get("state"), Some(value.bytes()));
        assert_eq!(Logged::decode(&record), Some(Logged::Update { id, value }));
        let bare = Record { key: record.key, value: record.value, ..Record::default() };
        assert_eq!(Logged::decode(&bare), Some(Logged::Entry { id: &key, entry: Entry::Forgotten }));
    }

    #[test]
    fn every_kind_reads_back_and_no_cut_or_later_record_does() {
        let proceeds = PROCEEDS.map(|reason| Entry::Forwarded(Forwarded { reason, ..event(&[]) }));
        let cleared = Entry::Forwarded(Forwarded { hash: None, ..event(&[7]) });
        for entry in proceeds.into_iter().chain([cleared, Entry::Forgotten]) {
            let mut bytes = encoded(&entry);
            assert_eq!(Entry::decode(&bytes), Some(entry));
            assert!((0..bytes.len()).all(|length| Entry::decode(&bytes[..length]).is_none()));
            bytes[0] = 3;
            assert_eq!(Entry::decode(&bytes), None);
        }
    }
}
