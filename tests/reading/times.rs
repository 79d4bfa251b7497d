use chrono::{DateTime, FixedOffset, SecondsFormat};
use dedup_gate::rule::Stored;
use proptest::prelude::*;
use serde_json::json;

use crate::support::{Gate, Sample, TIME_NS, binary, seeded, structured, with_data};

fn at(time: &str) -> Sample {
    binary("1").header("ce_time", time)
}

#[test]
fn near_forms_of_rfc_3339_give_the_same_instant() {
    for time in [
        "2026-03-14t09:20:01z",
        "2026-03-14 09:20:01+00:00",
        "2026-03-14T09:20:01.000000000999Z",
        "2026-03-14T09:20:01,0-00:00",
        "\"2026-03-14T09:20:01Z\"",
        "2026-03-14T09:20:01GMT",
        "2026-03-14 09:20:01 UTC",
        "2026-03-14T10:20:01GMT+01:00",
        "2026-03-14T10:20:01+0100",
        "2026-03-14 10:20:01+01",
        "2026-03-14T10:20:01+01:00[Europe/Oslo]",
        "2026-03-14 10:20:01 +0100 CET",
        "2026-03-13T23:50:01-09:30",
    ] {
        assert_eq!(Gate::default().time(&at(time)), TIME_NS, "{time}");
    }
    assert_eq!(Gate::default().time(&at("2026-03-14T09:20Z")), TIME_NS - 1_000_000_000);
}

#[test]
fn a_leap_second_lies_between_its_neighbours() {
    let times = ["2016-12-31T23:59:59.9Z", "2016-12-31T15:59:60.5-08:00", "2017-01-01T00:00:00Z"];
    assert!(times.map(|time| Gate::default().time(&at(time))).is_sorted_by(|a, b| a < b));
}

#[test]
fn times_that_name_no_instant_are_refused() {
    let mut gate = Gate::default();
    for time in [
        "2026-03-14",
        "2026-13-01T00:00:00Z",
        "2026-04-31T00:00:00Z",
        "2026-03-14T24:00:00Z",
        "2026-03-14T09:20:60Z",
        "2026-03-14T09:20:01.Z",
        "2026-03-14T09:20:01+24:00",
        "2026-03-14T09:20:01 PST",
        "2026-03-14T09:20:01[Europe/Oslo]",
        "2026-03-14T09:20:01Z\n",
        "12026-03-14T09:20:01Z",
    ] {
        gate.refuses(&at(time), "invalid-time", "Invalid CloudEvent.Time");
    }
    gate.refuses(&at("2026-03-14T09:20:01.5"), "invalid-time", "no offset");
    gate.refuses(&structured(r#""time":1773480001"#), "invalid-time", "rule.time_format");
}

#[test]
fn unix_times_are_exact_as_numbers_or_text() {
    let time =
        |format, data| Gate::new(json!({"time": "data", "time_format": format})).time(&with_data(data));
    assert_eq!(time("unix-s", "1773480001.000000001"), TIME_NS + 1);
    assert_eq!(time("unix-s", "1.773480001E9"), TIME_NS);
    assert_eq!(time("unix-s", "-1.5"), -1_500_000_000);
    assert_eq!(time("unix-ms", r#""1773480001000""#), TIME_NS);
    assert_eq!(time("unix-us", "1773480001000001"), TIME_NS + 1000);
    assert_eq!(time("unix-ns", "1773480001000000001.9"), TIME_NS + 1);
    let mut seconds = Gate::new(json!({"time": "data", "time_format": "unix-s", "max_future": "off"}));
    for data in ["1773480001000", "1e30", "1e999999999", "-1e12"] {
        seconds.refuses(&with_data(data), "invalid-time", "outside the years");
    }
    seconds.refuses(&with_data("true"), "invalid-time", "not the number");
}

#[test]
fn the_records_timestamp_needs_no_format() {
    let mut gate = Gate::new(json!({"time": "timestamp"}));
    let stamped = |timestamp_ms| Sample { timestamp_ms, ..binary("1") };
    assert_eq!(gate.time(&stamped(1_773_480_001_000)), TIME_NS);
    gate.refuses(&stamped(-1), "missing-field", "timestamp");
    gate.refuses(&stamped(i64::MAX), "invalid-time", "outside the years");
}

#[test]
fn a_time_beyond_max_future_is_refused() {
    assert!(Gate::default().read(&at("2026-06-02T00:00:00Z")).is_ok());
    Gate::default().refuses(&at("2026-06-02T00:00:00.000000001Z"), "future-time", "rule.max_future");
    Gate::new(json!({"max_future": "5m"})).refuses(&at("2026-06-01T00:06:00Z"), "future-time", "00:06:00Z");
}

#[test]
fn the_first_and_last_years_fit_the_store() {
    let mut gate = Gate::new(json!({"max_future": "off"}));
    assert!(gate.time(&at("0000-01-01T00:00:00+23:59")) > Stored::NO_TIME);
    assert!(gate.time(&at("9999-12-31T23:59:59.999999999-23:59")) < -Stored::NO_TIME);
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_time_that_chrono_writes_is_read_back(
        seconds in -62_000_000_000..253_000_000_000_i64,
        nanoseconds in 0..1_000_000_000_u32,
        offset_minutes in -1439..=1439,
    ) {
        let zone = FixedOffset::east_opt(offset_minutes * 60).unwrap();
        let time = DateTime::from_timestamp(seconds, nanoseconds).unwrap().with_timezone(&zone);
        let read = Gate::new(json!({"max_future": "off"})).time(&at(&time.to_rfc3339_opts(SecondsFormat::AutoSi, true)));
        prop_assert_eq!(read, i128::from(seconds) * 1_000_000_000 + i128::from(nanoseconds));
    }
}
