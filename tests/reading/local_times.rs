//! Times without an offset, and padded ones.

use chrono::DateTime;
use serde_json::json;

use crate::support::{Gate, Sample, TIME_NS, compile, with_data};

fn in_zone(zone: &str) -> Gate {
    Gate::new(json!({"time": "data", "time_zone": zone, "max_future": "off"}))
}

fn instant(text: &str) -> i128 {
    DateTime::parse_from_rfc3339(text).unwrap().timestamp_nanos_opt().unwrap().into()
}

#[test]
fn a_time_without_an_offset_is_in_the_zone() {
    for (zone, data) in [
        ("Europe/Oslo", r#""2026-03-14 10:20:01.000000""#),
        ("Europe/Oslo", r#""2026-03-14T09:20:01Z""#),
        ("America/New_York", r#""2026-03-14T05:20:01""#),
        ("+05:30", r#""2026-03-14T14:50:01""#),
        ("UTC", "[2026, 3, 14, 9, 20, 1]"),
        ("Europe/Oslo", r#""[2026,3,14,10,20,1,0]""#),
    ] {
        assert_eq!(in_zone(zone).time(&with_data(data)), TIME_NS, "{data}");
    }
    assert_eq!(in_zone("UTC").time(&with_data("[2026,3,14,9,20]")), TIME_NS - 1_000_000_000);
    assert_eq!(in_zone("UTC").time(&with_data("[2026,3,14,9,20,1,5]")), TIME_NS + 5);
    assert!(in_zone("Europe/Oslo").time(&with_data(r#""9999-12-31 23:59:59""#)) > TIME_NS);
}

#[test]
fn in_a_repeated_hour_the_records_timestamp_chooses() {
    let (summer, winter) = ("2025-10-26T00:30:00Z", "2025-10-26T01:30:00Z");
    let read = |timestamp_ms| {
        in_zone("Europe/Oslo").time(&Sample { timestamp_ms, ..with_data(r#""2025-10-26 02:30:00""#) })
    };
    for (produced, expected) in
        [("2025-10-26T00:59:00Z", summer), ("2025-10-26T01:01:00Z", winter), ("2025-11-01T00:00:00Z", winter)]
    {
        assert_eq!(read((instant(produced) / 1_000_000) as i64), instant(expected));
    }
    assert_eq!(read(-1), instant(summer));
}

#[test]
fn a_skipped_hour_keeps_the_offset_before_it() {
    let time = in_zone("Europe/Oslo").time(&with_data(r#""2026-03-29 02:30:00""#));
    assert_eq!(time, instant("2026-03-29T02:30:00+01:00"));
}

#[test]
fn without_a_zone_the_message_names_the_setting() {
    for data in [r#""2026-05-02 09:30:00""#, "[2026,5,2,9,30]"] {
        Gate::new(json!({"time": "data"})).refuses(&with_data(data), "invalid-time", "rule.time_zone");
    }
    for zone in ["Oslo", "", "Etc/Unknown"] {
        assert!(compile(json!({"time_zone": zone})).unwrap_err().contains("rule.time_zone"));
    }
}

#[test]
fn an_array_that_is_no_time_is_refused() {
    for data in [
        "[]",
        "[2026,5,2]",
        "[2026,2,30,9,30]",
        "[2026,5,2,24,0]",
        "[2026,5,2,9,30,61]",
        "[2026,5,2,9,30,0,1000000000]",
        "[2026,5,2,9,30,0,0,0]",
        "[2026,5,2,9,-1]",
        "[10000,5,2,9,30]",
    ] {
        in_zone("UTC").refuses(&with_data(data), "invalid-time", "");
    }
}

#[test]
fn a_unix_time_may_be_padded_with_zeros() {
    let mut gate = Gate::new(json!({"time": "data", "time_format": "unix-ms"}));
    assert_eq!(gate.time(&with_data(r#""0000000000000000000001773480001000""#)), TIME_NS);
    assert_eq!(gate.time(&with_data(r#""000.5""#)), 500_000);
    assert_eq!(gate.time(&with_data(r#""0000""#)), 0);
}
