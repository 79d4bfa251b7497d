//! How a rule's [`Stored`] is laid out in a [`Value`].
//!
//! ```text
//! position | content | time, ns | expiry, ms
//!              16         10          6        bytes, little-endian
//! ```
//!
//! The position's width depends on the rule. It is zero unless the rule has an order or a preset.

use super::format::{EXPIRY_BYTES, MAX_EXPIRY_MS, Value, array, expires_ms};
use crate::rule::{Content, Rule, Stored};

pub const TIME_BYTES: usize = 10;
const TIME_BITS: usize = TIME_BYTES * 8;
const TIME_AT: usize = size_of::<Content>();
const EXPIRY_AT: usize = TIME_AT + TIME_BYTES;
/// Without a position.
pub const VALUE_BYTES: usize = EXPIRY_AT + EXPIRY_BYTES;

/// The bit of the last byte that is set when a tombstone has cleared the content.
const CLEARED: u8 = 0x80;

pub fn value_bytes(rule: &Rule) -> usize {
    rule.position_bytes() + VALUE_BYTES
}

impl From<&Stored> for Value {
    #[inline]
    fn from(stored: &Stored) -> Self {
        // Built in registers: reading back narrow writes as one wide value stalls the processor.
        let cleared = if stored.content.is_none() { u128::from(CLEARED) << 120 } else { 0 };
        let expiry = (stored.expires_ms.clamp(0, MAX_EXPIRY_MS) as u128) << TIME_BITS;
        let time = stored.time_ns as u128 & ((1 << TIME_BITS) - 1);
        let mut value = [0; VALUE_BYTES];
        value[..TIME_AT].copy_from_slice(&stored.content.unwrap_or_default());
        value[TIME_AT..].copy_from_slice(&(time | expiry | cleared).to_le_bytes());
        Self::joined(&stored.position, value)
    }
}

impl From<&Value> for Stored {
    #[inline]
    fn from(value: &Value) -> Self {
        let (position, value) = value.bytes().split_last_chunk().unwrap_or((&[], &[0; VALUE_BYTES]));
        Self {
            content: (value[VALUE_BYTES - 1] & CLEARED == 0).then(|| array(value)),
            time_ns: decode_time(&array(&value[TIME_AT..])),
            position: if position.is_empty() { Box::default() } else { position.into() },
            expires_ms: expires_ms(value),
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rule::IdHash;
    use crate::store::Key;

    #[test]
    fn extreme_records_survive_encoding() {
        for time_ns in [Stored::NO_TIME, -1, 0, 253_402_300_799_999_999_999] {
            for content in [None, Some([0; 16]), Some([0xff; 16])] {
                let stored = Stored { content, ..Stored::new(None, time_ns, MAX_EXPIRY_MS) };
                assert_eq!(Stored::from(&Value::from(&stored)), stored);
            }
        }
    }

    #[test]
    fn the_stored_bytes_are_pinned() {
        let stored = Stored::new(Some(&[7; 32]), -2, 0x0102);
        let expected = [&[7; 16][..], &[0xfe], &[0xff; 9], &[2, 1, 0, 0, 0, 0]].concat();
        assert_eq!(Value::from(&stored).bytes(), expected);
        let wide = Stored { position: [5, 6].into(), ..stored };
        assert_eq!(Value::from(&wide).bytes(), [&[5, 6], &expected[..]].concat());
        assert_eq!(Stored::from(&Value::from(&wide)), wide);
        assert_eq!(Key::new(258, IdHash::of(b"abc")).as_ref()[..6], [1, 2, 0xba, 0x78, 0x16, 0xbf]);
    }

    #[test]
    fn a_record_expires_at_its_expiry() {
        let value = Value::from(&Stored::new(None, 0, 1000));
        assert!(value.is_live_at(999) && !value.is_live_at(1000));
    }
}
