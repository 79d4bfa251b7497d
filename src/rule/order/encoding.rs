//! Encodes one part of an order so that its bytes compare as its value does. The bytes are stored.
//!
//! | Part | Tag | Then | Bytes |
//! |---|---|---|---|
//! | negative number | 1 | as for a positive one, with every bit inverted | 34 |
//! | zero | 2 | zeros | 34 |
//! | positive number | 3 | 128 + e for 0.DIGITS × 10^e, and the digits, two to a byte | 34 |
//! | time | 4 | nanoseconds since 1970 with the sign bit inverted, big-endian | 34 |
//! | `hex:` | 5 | the number, big-endian | 34 |
//! | `text:` | 6 | the text, padded with zeros, and its length | 66 |
//!
//! No tag is zero, so an id that has only had a tombstone sorts before every event.

use smallvec::{SmallVec, smallvec};

use crate::event::{Field, time_text};

pub const MAX_DIGITS: usize = 64;
pub const MAX_TEXT_BYTES: usize = 64;
pub const NUMBER_BYTES: usize = 2 + MAX_DIGITS / 2;
pub const TEXT_BYTES: usize = 2 + MAX_TEXT_BYTES;

const NEGATIVE: u8 = 1;
const ZERO: u8 = 2;
const POSITIVE: u8 = 3;
const TIME: u8 = 4;
const HEX: u8 = 5;
const TEXT: u8 = 6;

pub type Encoded = SmallVec<[u8; 96]>;

/// A JSON number, or a text of digits that may have a sign and a fraction.
pub fn number(field: Field) -> Option<Encoded> {
    let text = field.text()?;
    let text = str::from_utf8(&text).ok()?;
    // In a text, `12e4` is more likely hexadecimal.
    let is_json_number = matches!(field, Field::Json([b'-' | b'0'..=b'9', ..]));
    let (decimal, exponent) = text.split_once('e').filter(|_| is_json_number).unwrap_or((text, "0"));
    let magnitude = decimal.strip_prefix('-').unwrap_or(decimal);
    let (integer, fraction) = magnitude.split_once('.').unwrap_or((magnitude, "0"));
    if [integer, fraction].iter().any(|part| part.is_empty() || !part.bytes().all(|it| it.is_ascii_digit())) {
        return None;
    }
    let digits = integer.bytes().chain(fraction.trim_end_matches('0').bytes()).map(|digit| digit - b'0');
    let leading_zeros = digits.clone().take_while(|&digit| digit == 0).count();
    let count = digits.clone().count() - leading_zeros;
    if count == 0 {
        return Some(tagged(ZERO, NUMBER_BYTES));
    }
    let exponent = i64::from(exponent.parse::<i32>().ok()?) + integer.len() as i64 - leading_zeros as i64;
    let mut encoded = tagged(POSITIVE, NUMBER_BYTES);
    encoded[1] = u8::try_from(128 + exponent).ok().filter(|_| count <= MAX_DIGITS)?;
    pack(digits.skip(leading_zeros), &mut encoded[2..]);
    if decimal.starts_with('-') {
        encoded.iter_mut().for_each(|byte| *byte = !*byte);
        encoded[0] = NEGATIVE;
    }
    Some(encoded)
}

pub fn time(time_ns: i128) -> Encoded {
    let mut encoded = tagged(TIME, NUMBER_BYTES);
    encoded[1..17].copy_from_slice(&(time_ns ^ i128::MIN).to_be_bytes());
    encoded
}

pub fn hex(text: &[u8]) -> Option<Encoded> {
    let text = text.strip_prefix(b"0x").or(text.strip_prefix(b"0X")).unwrap_or(text);
    let digits = &text[text.iter().take_while(|&&digit| digit == b'0').count()..];
    let padding = MAX_DIGITS.checked_sub(digits.len())?;
    if text.is_empty() || !digits.iter().all(u8::is_ascii_hexdigit) {
        return None;
    }
    let values = digits.iter().filter_map(|&digit| Some(char::from(digit).to_digit(16)? as u8));
    let mut encoded = tagged(HEX, NUMBER_BYTES);
    pack(std::iter::repeat_n(0, padding).chain(values), &mut encoded[2..]);
    Some(encoded)
}

pub fn text(text: &[u8]) -> Option<Encoded> {
    let mut encoded = tagged(TEXT, TEXT_BYTES);
    encoded[1..=MAX_TEXT_BYTES].get_mut(..text.len())?.copy_from_slice(text);
    encoded[TEXT_BYTES - 1] = text.len() as u8;
    Some(encoded)
}

/// Splits an order into its parts. The zeros of an id without an order have none.
pub fn parts(mut order: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || match order.first()? {
        0 => None,
        &TEXT => order.split_off(..TEXT_BYTES),
        _ => order.split_off(..NUMBER_BYTES),
    })
}

pub fn is_time(part: &[u8]) -> bool {
    part[0] == TIME
}

/// Each part of an order, as people read it.
pub fn describe(order: &[u8]) -> Vec<String> {
    let describe_part = |part: &[u8]| match part[0] {
        NEGATIVE => format!("-{}", decimal_text(&Vec::from_iter(part.iter().map(|byte| !byte)))),
        POSITIVE => decimal_text(part),
        TIME => {
            let time_ns = i128::from_be_bytes(std::array::from_fn(|index| part[index + 1])) ^ i128::MIN;
            time_text(time_ns).unwrap_or_default()
        }
        HEX => format!("0x{:0>1}", unpack(&part[2..]).trim_start_matches('0')),
        TEXT => String::from_utf8_lossy(&part[1..=MAX_TEXT_BYTES.min(part[TEXT_BYTES - 1].into())]).into(),
        _ => "0".into(),
    };
    parts(order).map(describe_part).collect()
}

fn decimal_text(part: &[u8]) -> String {
    let exponent = i32::from(part[1]) - 128;
    let point = exponent.max(0) as usize;
    let digits =
        "0".repeat(exponent.min(0).unsigned_abs() as usize) + unpack(&part[2..]).trim_end_matches('0');
    match digits.split_at_checked(point) {
        Some((integer, fraction)) if !fraction.is_empty() => format!("{integer:0>1}.{fraction}"),
        _ => format!("{digits:0<point$}"),
    }
}

fn tagged(tag: u8, width: usize) -> Encoded {
    let mut encoded = smallvec![0; width];
    encoded[0] = tag;
    encoded
}

fn pack(digits: impl Iterator<Item = u8>, out: &mut [u8]) {
    for (index, digit) in digits.enumerate() {
        out[index / 2] |= if index % 2 == 0 { digit << 4 } else { digit };
    }
}

fn unpack(packed: &[u8]) -> String {
    packed.iter().map(|byte| format!("{byte:02x}")).collect()
}
