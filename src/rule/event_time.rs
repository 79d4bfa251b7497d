//! A record's time.

use super::TimeFormat;
use super::parsed::Parsed;
use super::plan::{Location, Part};
use crate::event::schema::SchemaTime;
use crate::event::time::{TimeError, Zone, in_range, parse_local, parse_rfc3339, parse_unix};
use crate::event::{Field, Invalid, excerpt};

const MILLISECOND_NS: i128 = 1_000_000;

#[inline]
pub fn read(part: &Part, format: TimeFormat, zone: Option<&Zone>, parsed: &Parsed) -> Result<i128, Invalid> {
    let part = match &part.location {
        Location::Alternatives(parts) => parsed.choose(parts).unwrap_or(part),
        _ => part,
    };
    if let Location::Timestamp = part.location {
        let timestamp_ms = parsed.record.timestamp_ms;
        if timestamp_ms < 0 {
            return Err(parsed.missing(part));
        }
        return in_range(i128::from(timestamp_ms) * MILLISECOND_NS).map_err(|error| {
            unusable(part, format, Field::Text(timestamp_ms.to_string().as_bytes()), error)
        });
    }
    // Proto3 cannot tell a time that was never set from 1970, which would make the event stale.
    if let Location::Slot(root, slot) = part.location
        && parsed.payload(root).is_default(slot)
    {
        return Err(parsed.missing(part));
    }
    // A schema gives its time's unit. A local time without a zone is left to a numeric `format`.
    if let Some(time) = parsed.schema_time(part)
        && (!time.is_local || zone.is_some() || format == TimeFormat::Rfc3339)
    {
        return match schema_instant(time, zone, parsed) {
            Ok(time_ns) => Ok(time_ns),
            Err(error) => Err(unusable(part, format, parsed.require(part)?, error)),
        };
    }
    let field = parsed.require(part)?;
    let time = field.text().ok_or(TimeError::Malformed).and_then(|text| match format {
        TimeFormat::Rfc3339 => parse_rfc3339(&text),
        TimeFormat::UnixS => parse_unix(&text, 9),
        TimeFormat::UnixMs => parse_unix(&text, 6),
        TimeFormat::UnixUs => parse_unix(&text, 3),
        TimeFormat::UnixNs => parse_unix(&text, 0),
    });
    time.or_else(|error| local_instant(field, zone, parsed).unwrap_or(Err(error)))
        .map_err(|error| unusable(part, format, field, error))
}

fn schema_instant(time: SchemaTime, zone: Option<&Zone>, parsed: &Parsed) -> Result<i128, TimeError> {
    let time_ns = in_range(time.time_ns)?;
    if !time.is_local {
        return Ok(time_ns);
    }
    zone.ok_or(TimeError::NoOffset)?.instant(time_ns, parsed.record.timestamp_ms)
}

/// Reads `field` as a time in `zone`. `None` unless it is a time without an offset.
#[inline(never)]
pub fn local_instant(field: Field, zone: Option<&Zone>, parsed: &Parsed) -> Option<Result<i128, TimeError>> {
    let local_ns = parse_local(&field.text().unwrap_or(field.bytes().into())).ok()?;
    Some(zone.ok_or(TimeError::NoOffset).and_then(|zone| zone.instant(local_ns, parsed.record.timestamp_ms)))
}

#[cold]
fn unusable(part: &Part, format: TimeFormat, field: Field, error: TimeError) -> Invalid {
    let text = field.text().unwrap_or(field.bytes().into());
    let problem = match (error, format) {
        (TimeError::NoOffset, _) => {
            "has no offset, such as Z or +01:00: set rule.time_zone to the producer's zone"
        }
        (TimeError::OutOfRange, _) => "is outside the years 0000 to 9999: check the unit in rule.time_format",
        (_, TimeFormat::Rfc3339) if parse_unix(&text, 0).is_ok() => {
            "is a number: set rule.time_format to unix-s, unix-ms, unix-us or unix-ns"
        }
        (_, TimeFormat::Rfc3339) => "is not an RFC 3339 time, such as 2026-03-14T09:20:01Z",
        _ => "is not the number that rule.time_format asks for",
    };
    Invalid::new("invalid-time", format!("Invalid {}: {} {problem}", part.title(), excerpt(&text)))
}

#[inline]
pub fn check_not_ahead(part: &Part, time_ns: i128, now_ms: i64, max_future_ns: i128) -> Result<(), Invalid> {
    if time_ns - i128::from(now_ms) * MILLISECOND_NS <= max_future_ns {
        return Ok(());
    }
    let time = chrono::DateTime::from_timestamp_millis((time_ns / MILLISECOND_NS) as i64).unwrap_or_default();
    Err(Invalid::new(
        "future-time",
        format!(
            "Invalid {}: {time:?} is further in the future than rule.max_future allows, \
             and would make every later update stale",
            part.title()
        ),
    ))
}
