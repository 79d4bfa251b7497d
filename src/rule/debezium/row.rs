//! What is remembered of a row, besides its content. It is stored as the fields in order, big-endian.

use bytes::{Buf, BufMut};

use super::position::Moment;
use crate::rule::Preset;

pub const ROW_BYTES: usize = 2 * Moment::BYTES + 3 * 4 + 4 * 8 + 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowState {
    /// Of the last streamed change that was forwarded. No read raises it.
    pub changed: Moment,
    pub index: u32,
    /// Of the latest read, whether that was forwarded or not.
    pub read: Moment,
    pub read_fingerprint: u64,
    /// That of the last truncate before the row was forwarded.
    pub generation: u64,
    pub at_position: ChangesAtPosition,
    pub tombstone: NextTombstone,
}

/// The changes that were forwarded at the row's position, for connectors that can give several the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChangesAtPosition {
    pub last_fingerprint: u64,
    /// A Bloom filter of all their fingerprints.
    pub fingerprints: u64,
    /// Where the last of them came from, and that partition's count of rewinds when it last came.
    pub input_partition: u32,
    pub rewinds: u32,
    /// Whether each had a higher index than the one before, as in an uncompressed MySQL transaction.
    pub indexes_rose: bool,
    /// Whether no higher position had come from their input partition.
    pub were_at_head: bool,
}

/// What the next tombstone of the row's key belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NextTombstone {
    #[default]
    Resent = 0,
    /// The delete that was forwarded last.
    Due = 1,
    /// An older delete that was resent. The one after it is due.
    ResentThenDue = 2,
}

impl ChangesAtPosition {
    pub fn add(&mut self, fingerprint: u64) {
        self.last_fingerprint = fingerprint;
        self.fingerprints |= filter_bits(fingerprint);
    }

    pub fn may_include(&self, fingerprint: u64) -> bool {
        filter_bits(fingerprint) & !self.fingerprints == 0
    }
}

fn filter_bits(fingerprint: u64) -> u64 {
    fingerprint.to_be_bytes()[..4].iter().fold(0, |bits, byte| bits | 1 << (byte % 64))
}

impl RowState {
    pub fn encode(&self) -> Box<[u8]> {
        let mut out = Vec::with_capacity(ROW_BYTES);
        self.changed.encode(&mut out);
        out.put_u32(self.index);
        self.read.encode(&mut out);
        out.put_u64(self.read_fingerprint);
        out.put_u64(self.generation);
        out.put_u64(self.at_position.last_fingerprint);
        out.put_u64(self.at_position.fingerprints);
        out.put_u32(self.at_position.input_partition);
        out.put_u32(self.at_position.rewinds);
        out.put_u8(self.at_position.indexes_rose.into());
        out.put_u8(self.at_position.were_at_head.into());
        out.put_u8(self.tombstone as u8);
        out.into()
    }

    pub fn decode(mut bytes: &[u8]) -> Self {
        if bytes.len() != ROW_BYTES {
            return Self::default();
        }
        Self {
            changed: Moment::decode(&mut bytes),
            index: bytes.get_u32(),
            read: Moment::decode(&mut bytes),
            read_fingerprint: bytes.get_u64(),
            generation: bytes.get_u64(),
            at_position: ChangesAtPosition {
                last_fingerprint: bytes.get_u64(),
                fingerprints: bytes.get_u64(),
                input_partition: bytes.get_u32(),
                rewinds: bytes.get_u32(),
                indexes_rose: bytes.get_u8() != 0,
                were_at_head: bytes.get_u8() != 0,
            },
            tombstone: match bytes.get_u8() {
                1 => NextTombstone::Due,
                2 => NextTombstone::ResentThenDue,
                _ => NextTombstone::Resent,
            },
        }
    }
}

/// The position of a row's last change, or of the last truncate, whose record starts the same way.
pub fn describe(preset: Preset, stored: &[u8]) -> Option<String> {
    let position = RowState::decode(stored).changed.position;
    position.is_known().then(|| position.describe(preset))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rule::debezium::position::LogPosition;

    #[test]
    fn the_stored_bytes_are_pinned() {
        let moment = |major, minor, time_us| Moment { position: LogPosition { major, minor }, time_us };
        let at_position = ChangesAtPosition {
            last_fingerprint: 10,
            fingerprints: 11,
            input_partition: 12,
            rewinds: 13,
            indexes_rose: true,
            were_at_head: false,
        };
        let row = RowState {
            changed: moment(1, 2, 3),
            index: 4,
            read: moment(5, LogPosition::MAX_PART, 7),
            read_fingerprint: 8,
            generation: 9,
            at_position,
            tombstone: NextTombstone::ResentThenDue,
        };
        let fields = [
            (1, 10),
            (2, 10),
            (3, 8),
            (4, 4),
            (5, 10),
            (u128::MAX, 10),
            (7, 8),
            (8, 8),
            (9, 8),
            (10, 8),
            (11, 8),
            (12, 4),
            (13, 4),
        ];
        let expected = fields.iter().flat_map(|&(value, width)| value.to_be_bytes()[16 - width..].to_vec());
        assert_eq!(*row.encode(), Vec::from_iter(expected.chain([1, 0, 2])));
        assert_eq!(RowState::decode(&row.encode()), row);
    }
}
