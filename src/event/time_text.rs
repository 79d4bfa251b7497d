//! Times as users read them.

use chrono::{DateTime, SecondsFormat};

/// RFC 3339 in UTC. `None` for a time outside any calendar, such as that of an event without one.
pub fn time_text(time_ns: i128) -> Option<String> {
    let (seconds, nanos) = (time_ns.div_euclid(1_000_000_000), time_ns.rem_euclid(1_000_000_000));
    let time = DateTime::from_timestamp(seconds.try_into().ok()?, nanos.try_into().ok()?)?;
    Some(time.to_rfc3339_opts(SecondsFormat::AutoSi, true))
}

pub fn millis_text(time_ms: i64) -> String {
    time_text(i128::from(time_ms) * 1_000_000).unwrap_or_else(|| format!("{time_ms} ms"))
}
