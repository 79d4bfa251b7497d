//! `rule.order`.

use dedup_gate::rule::Reason::{Invalid, NewerData, NoPreviousData, SameData, StaleData, Tombstone};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{Gate, NOW_MS, Sample, compile, plain, seeded};

fn settings(order: &[&str]) -> Value {
    json!({"id": ["key"], "order": order, "content": ["value:/state"], "tombstones": "forward"})
}

/// `version` is JSON.
fn event(version: &str, state: u32) -> Sample {
    plain(format!(r#"{{"v":{version},"state":{state}}}"#)).key("k")
}

fn order(selector: &str, version: &str) -> Box<[u8]> {
    Gate::new(settings(&[selector])).read(&event(version, 0)).unwrap().1.order
}

/// Each group's spellings are equal, greater than the group before, and described as the group's first.
#[track_caller]
fn assert_rising(selector: &str, groups: &[&[&str]]) {
    let rule = compile(settings(&[selector])).unwrap();
    assert!(groups.iter().map(|group| order(selector, group[0])).is_sorted_by(|a, b| a < b));
    for group in groups {
        let first = order(selector, group[0]);
        assert_eq!(first.len(), rule.position_bytes());
        assert_eq!(rule.describe_position(&first), [group[0].trim_matches('"')]);
        group.iter().for_each(|spelling| assert_eq!(order(selector, spelling), first, "{spelling}"));
    }
}

#[test]
fn numbers_compare_exactly_however_they_are_written() {
    let (most_digits, largest) = ("9".repeat(64), format!("1{}", "0".repeat(63)));
    let padded = format!("\"{}7\"", "0".repeat(200));
    assert_rising(
        "value:/v",
        &[
            &["-100", r#""-0100""#],
            &["-99.5"],
            &["-0.05"],
            &["0", "-0", "0.0", r#""000""#],
            &["0.001", "1e-3"],
            &["0.5", r#""0.50""#],
            &["7", "7.0", r#""7""#, &padded],
            &["10", "1e1"],
            &["10.25"],
            &["18446744073709551616"],
            &["18446744073709551617", r#""018446744073709551617""#],
            &[&largest, "1e63"],
            &[&most_digits],
        ],
    );
}

#[test]
fn times_compare_as_instants() {
    assert_rising(
        "value:/v",
        &[
            &[r#""1969-12-31T23:59:59Z""#],
            &[r#""2026-03-14T09:20:01Z""#, r#""2026-03-14T10:20:01+01:00""#],
            &[r#""2026-03-14T09:20:01.000000001Z""#],
        ],
    );
    let mut gate = Gate::new(settings(&["value:/v | timestamp"]));
    gate.refuses(&event(r#""2036-01-01T00:00:00Z""#, 0), "future-time", "rule.max_future");
    gate.refuses(&event(r#""2026-01-01T00:00:00""#, 0), "invalid-time", "rule.time_zone");
    let stamped = |timestamp_ms, state| Sample { timestamp_ms, ..event("null", state) };
    gate.expect(&[
        (event(r#""2026-03-14T09:20:01Z""#, 1), NoPreviousData),
        (stamped(1, 2), StaleData),
        (stamped(NOW_MS, 2), NewerData),
    ]);
}

#[test]
fn hex_is_a_number_and_text_is_bytes() {
    let widest = format!("\"0x{}\"", "f".repeat(64));
    let groups: [&[&str]; 5] = [
        &[r#""0x0""#, r#""00""#],
        &[r#""0x9""#, "9"],
        &[r#""0xff""#, r#""00FF""#],
        &[r#""0x100""#],
        &[&widest],
    ];
    assert_rising("hex:value:/v", &groups);
    assert_rising("hex:value:/absent | hex:value:/v", &groups);
    let longest = format!("\"{}\"", "z".repeat(64));
    assert_rising(
        "text:value:/v",
        &[&[r#""10""#], &[r#""9""#], &[r#""B""#], &[r#""a""#], &[r#""ab""#], &[&longest]],
    );
    assert!(order("text:value:/v", r#""a""#) < order("text:value:/v", r#""a\u0000""#));
}

#[test]
fn anything_else_is_invalid_and_the_message_names_the_prefixes() {
    let too_long = format!("\"{}\"", "1".repeat(65));
    let cases: [(_, &[&str]); 3] = [
        (
            "value:/v",
            &[r#""1.2.3""#, r#""12e4""#, r#""""#, r#""-""#, "true", "[1]", "1e999999999999", &too_long],
        ),
        ("hex:value:/v", &[r#""xyz""#, r#""""#, r#""0x""#, "{}", &too_long]),
        ("text:value:/v", &["[]", &too_long]),
    ];
    for (selector, versions) in cases {
        let mut gate = Gate::new(settings(&[selector]));
        for version in versions {
            gate.refuses(
                &event(version, 0),
                "invalid-order",
                "hex:SELECTOR a hexadecimal number, and text:SELECTOR",
            );
        }
        gate.refuses(&event("null", 0), "missing-field", "rule.order");
    }
}

#[test]
fn an_order_takes_the_times_place_in_the_decision_table() {
    let pair = |first: &str, second, state| event(&json!([first, second]).to_string(), state);
    Gate::new(settings(&["text:value:/v/0", "value:/v/1"])).expect(&[
        (Sample::default().key("k"), Tombstone),
        (pair("a", -9, 1), NewerData),
        (pair("a", 10, 2), NewerData),
        (pair("a", 10, 3), StaleData),
        (pair("ab", 0, 3), NewerData),
        (pair("ab", 20, 3), SameData),
        (pair("ab", 19, 4), StaleData),
        (Sample::default().key("k"), Tombstone),
        (pair("ab", 19, 4), StaleData),
        (pair("ab", 20, 3), NewerData),
    ]);
}

#[test]
fn a_number_is_not_compared_with_a_time() {
    Gate::new(settings(&["value:/v"])).expect(&[
        (event(r#""2026-03-14T09:20:01Z""#, 1), NoPreviousData),
        (event("1773480002000", 2), Invalid),
    ]);
}

#[test]
fn settings_that_contradict_an_order_are_refused() {
    for (settings, says) in [
        (json!({"order": ["time"], "time": "timestamp"}), "replaces rule.time"),
        (json!({"order": ["time"], "mode": "first-seen"}), "first-seen"),
        (json!({"order": vec!["time"; 9]}), "at most 8"),
        (json!({"order": ["hex:"]}), "not a selector"),
    ] {
        let error = compile(settings).unwrap_err();
        assert!(error.starts_with("rule.order") && error.contains(says), "{error}");
    }
}

#[test]
fn the_stored_bytes_are_pinned() {
    let padded = |start: &[u8], fill, width| [start, &vec![fill; width - start.len()]].concat();
    assert_eq!(*order("value:/v", "123"), padded(&[3, 131, 0x12, 0x30], 0, 34));
    assert_eq!(*order("value:/v", "-123"), padded(&[1, 124, 0xed, 0xcf], 0xff, 34));
    assert_eq!(*order("value:/v", r#""1970-01-01T00:00:00Z""#), padded(&[4, 0x80], 0, 34));
    assert_eq!(*order("hex:value:/v", r#""abc""#), [&padded(&[5], 0, 32)[..], &[0x0a, 0xbc]].concat());
    assert_eq!(*order("text:value:/v", r#""ab""#), [&padded(b"\x06ab", 0, 65)[..], &[2]].concat());
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn any_two_numbers_compare_as_their_values(a: i128, b: i128, shifts in [0..127u32, 0..127], exponent in -80..20) {
        let (a, b) = (a >> shifts[0], b >> shifts[1]);
        let encoded = |number| order("value:/v", &format!("{number}e{exponent}"));
        prop_assert_eq!(encoded(a).cmp(&encoded(b)), a.cmp(&b));
    }
}
