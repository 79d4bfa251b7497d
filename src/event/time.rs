//! Times as nanoseconds since 1970. Digits past the nanosecond are dropped.

use std::ops::Range;

use chrono::NaiveDate;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{Timestamp, civil};

use super::json::number;

const SECOND_NS: i64 = 1_000_000_000;
const DAY_MINUTES: i64 = 24 * 60;

/// The years 0000 to 9999, with a day to spare for offsets.
const RANGE_NS: Range<i128> = -62_167_305_600 * SECOND_NS as i128..253_402_387_200 * SECOND_NS as i128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeError {
    Malformed,
    NoOffset,
    OutOfRange,
}

/// RFC 3339, and the near forms that producers write.
#[inline]
pub fn parse_rfc3339(text: &[u8]) -> Result<i128, TimeError> {
    let (local, zone) = LocalTime::parse(without_quotes(text)).ok_or(TimeError::Malformed)?;
    let offset_minutes = match zone {
        b"Z" => 0,
        b"" => return Err(TimeError::NoOffset),
        _ => offset_minutes(zone).ok_or(TimeError::Malformed)?,
    };
    local.at_offset(offset_minutes)
}

/// A time like those of [`parse_rfc3339`] with no offset, or Jackson's `[year, month, day, hour, minute]`
/// with an optional second and nanosecond. The result is the time as if it were UTC: see [`Zone::instant`].
pub fn parse_local(text: &[u8]) -> Result<i128, TimeError> {
    let local = match LocalTime::parse(without_quotes(text)) {
        Some((local, b"")) => Some(local),
        _ => LocalTime::of_array(text),
    };
    local.ok_or(TimeError::Malformed)?.at_offset(0)
}

/// The time zone of times that have no offset.
#[derive(Clone, Debug)]
pub struct Zone(TimeZone);

impl Zone {
    /// A name from the IANA database, or a fixed offset such as `+01:00`.
    pub fn named(name: &str) -> Option<Self> {
        let zone = match offset_minutes(name.as_bytes()) {
            Some(minutes) => Offset::from_seconds(minutes as i32 * 60).ok()?.to_time_zone(),
            None => TimeZone::get(name).ok().filter(|zone| !zone.is_unknown())?,
        };
        Some(Self(zone))
    }

    /// The instant at which the zone's clocks show `local_ns`. In an hour that occurs twice, it is the
    /// one nearer `near_ms`, or the earlier one when that is -1. A skipped hour keeps the offset before it.
    pub fn instant(&self, local_ns: i128, near_ms: i64) -> Result<i128, TimeError> {
        let local = civil_time(local_ns).ok_or(TimeError::OutOfRange)?;
        let at = |offset: Offset| local_ns - i128::from(offset.seconds()) * i128::from(SECOND_NS);
        let distance = |offset| at(offset).abs_diff(i128::from(near_ms) * 1_000_000);
        in_range(at(match self.0.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Fold { before, after } if near_ms >= 0 && distance(after) < distance(before) => {
                after
            }
            AmbiguousOffset::Fold { before, .. } | AmbiguousOffset::Gap { before, .. } => before,
        }))
    }
}

fn civil_time(local_ns: i128) -> Option<civil::DateTime> {
    let seconds = i64::try_from(local_ns.div_euclid(SECOND_NS.into())).ok()?;
    // jiff's timestamps end a day before the year 9999 does, and no zone changes its offset on that day.
    Some(Offset::UTC.to_datetime(Timestamp::from_second(seconds.min(Timestamp::MAX.as_second())).ok()?))
}

/// A decimal count of units since 1970, where a unit is ten to the power of `unit_digits` nanoseconds.
pub fn parse_unix(text: &[u8], unit_digits: usize) -> Result<i128, TimeError> {
    let number = number::normal(without_padding(without_quotes(text))).ok_or(TimeError::Malformed)?;
    let (sign, magnitude) = number.strip_prefix(b"-").map_or((1, &number[..]), |rest| (-1, rest));
    let mut parts = magnitude.split(|&byte| byte == b'.');
    let (integer, fraction) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    if integer.len() > 24 || integer.contains(&b'e') {
        return Err(TimeError::OutOfRange);
    }
    let digits = integer.iter().chain(fraction.iter().chain(&[b'0'; 9]).take(unit_digits));
    in_range(sign * digits.fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0')))
}

pub fn in_range(time_ns: i128) -> Result<i128, TimeError> {
    if RANGE_NS.contains(&time_ns) { Ok(time_ns) } else { Err(TimeError::OutOfRange) }
}

#[inline]
fn without_quotes(text: &[u8]) -> &[u8] {
    match text {
        [b'"', inner @ .., b'"'] => inner,
        _ => text,
    }
}

/// Drops the zeros that pad a number to a fixed width, which JSON's grammar forbids.
#[inline]
pub fn without_padding(mut number: &[u8]) -> &[u8] {
    while let [b'0', b'0'..=b'9', ..] = number {
        number = &number[1..];
    }
    number
}

struct LocalTime {
    minutes: i64,
    second: i64,
    fraction_ns: i64,
}

impl LocalTime {
    /// Also returns the text that follows.
    #[inline]
    fn parse(text: &[u8]) -> Option<(Self, &[u8])> {
        let (head, rest) = text.split_first_chunk::<16>()?;
        let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1, b'T' | b't' | b' ', h0, h1, b':', n0, n1] = *head
        else {
            return None;
        };
        let year = two_digits(y0, y1)? * 100 + two_digits(y2, y3)?;
        let date =
            NaiveDate::from_ymd_opt(year as i32, two_digits(m0, m1)? as u32, two_digits(d0, d1)? as u32)?;
        let minutes = i64::from(date.to_epoch_days()) * DAY_MINUTES + clock_minutes([h0, h1], [n0, n1])?;
        let (second, (fraction_ns, rest)) = match rest {
            [b':', s0, s1, b'.' | b',', rest @ ..] => (two_digits(*s0, *s1)?, fraction_ns(rest)?),
            [b':', s0, s1, rest @ ..] => (two_digits(*s0, *s1)?, (0, rest)),
            _ => (0, (0, rest)),
        };
        Some((Self { minutes, second, fraction_ns }, rest))
    }

    fn of_array(json: &[u8]) -> Option<Self> {
        const LONGEST_BYTES: usize = 256;
        let numbers: Vec<u32> = serde_json::from_slice(json.get(..LONGEST_BYTES).unwrap_or(json)).ok()?;
        let (&[year @ 0..=9999, month, day, hour @ 0..24, minute @ 0..60], rest) =
            numbers.split_first_chunk()?
        else {
            return None;
        };
        let (second, fraction_ns) = match *rest {
            [] => (0, 0),
            [second] => (second, 0),
            [second, fraction_ns @ 0..1_000_000_000] => (second, fraction_ns),
            _ => return None,
        };
        let days = NaiveDate::from_ymd_opt(year as i32, month, day)?.to_epoch_days();
        let minutes = i64::from(days) * DAY_MINUTES + i64::from(hour * 60 + minute);
        Some(Self { minutes, second: second.into(), fraction_ns: fraction_ns.into() })
    }

    #[inline(always)]
    fn at_offset(&self, offset_minutes: i64) -> Result<i128, TimeError> {
        let minutes = self.minutes - offset_minutes;
        let within_minute_ns = match self.second {
            0..60 => self.second * SECOND_NS + self.fraction_ns,
            // A leap second sorts after all of its day, and before the next.
            60 if (minutes + 1) % DAY_MINUTES == 0 => 60 * SECOND_NS - 1,
            _ => return Err(TimeError::Malformed),
        };
        Ok(i128::from(minutes) * i128::from(60 * SECOND_NS) + i128::from(within_minute_ns))
    }
}

#[inline(always)]
fn two_digits(tens: u8, ones: u8) -> Option<i64> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| i64::from(tens * 10 + ones))
}

#[inline(always)]
fn clock_minutes(hour: [u8; 2], minute: [u8; 2]) -> Option<i64> {
    let (hour, minute) = (two_digits(hour[0], hour[1])?, two_digits(minute[0], minute[1])?);
    (hour < 24 && minute < 60).then_some(hour * 60 + minute)
}

#[inline]
fn fraction_ns(text: &[u8]) -> Option<(i64, &[u8])> {
    const PLACES: [i64; 9] = [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let sum = digits.iter().zip(PLACES).map(|(digit, place)| i64::from(digit - b'0') * place).sum();
    (!digits.is_empty()).then_some((sum, rest))
}

fn offset_minutes(zone: &[u8]) -> Option<i64> {
    let zone = zone.strip_prefix(b" ").unwrap_or(zone);
    // Java adds `[Europe/Oslo]` to an offset, and Go ` CET`. Neither changes the instant.
    let (zone, name) =
        zone.split_at(zone.iter().position(|byte| matches!(byte, b'[' | b' ')).unwrap_or(zone.len()));
    match name {
        [] | [b'[', .., b']'] => {}
        [b' ', letters @ ..] if !letters.is_empty() && letters.iter().all(u8::is_ascii_uppercase) => {}
        _ => return None,
    }
    if matches!(zone, b"Z" | b"z" | b"GMT" | b"UTC") {
        return Some(0);
    }
    let (sign, clock) =
        zone.strip_prefix(b"GMT").or(zone.strip_prefix(b"UTC")).unwrap_or(zone).split_first()?;
    let minutes = match *clock {
        [h0, h1, b':', m0, m1] | [h0, h1, m0, m1] => clock_minutes([h0, h1], [m0, m1])?,
        [h0, h1] => clock_minutes([h0, h1], *b"00")?,
        _ => return None,
    };
    match sign {
        b'+' => Some(minutes),
        b'-' => Some(-minutes),
        _ => None,
    }
}
