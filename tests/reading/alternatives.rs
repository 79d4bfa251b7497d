//! `A | B`.

use serde_json::json;

use crate::support::{Gate, Sample, TIME_NS, binary, compile, plain, structured, with_data};

#[test]
fn an_id_comes_from_the_first_selector_with_a_value() {
    for selector in ["data:/after/n | data:/before/n | key", "data:/after/n|data:/before/n |key"] {
        let mut gate = Gate::new(json!({"id": [selector]}));
        for (data, id) in [
            (r#"{"before":{"n":1},"after":{"n":0}}"#, "0"),
            (r#"{"before":{"n":1},"after":{"n":false}}"#, "false"),
            (r#"{"before":{"n":1},"after":null}"#, "1"),
            (r#"{"before":{"n":1},"after":{"n":null}}"#, "1"),
            (r#"{"before":{"n":1},"after":{"n":""}}"#, "1"),
            ("not JSON", "k"),
        ] {
            assert_eq!(gate.id(&binary(data).key("k")), id, "{data}");
        }
        gate.refuses(&binary("{}"), "missing-field", &format!("{selector} (in rule.id)"));
        gate.refuses(&binary("<a/>"), "not-json", selector);
    }
}

#[test]
fn one_rule_reads_events_and_plain_records() {
    let mut gate = Gate::new(json!({"id": ["subject|value:/n"], "time": "time | timestamp"}));
    let record = Sample { timestamp_ms: 5, ..plain(r#"{"n":7}"#) };
    assert_eq!((gate.id(&record).as_str(), gate.time(&record)), ("7", 5_000_000));
    assert_eq!((gate.id(&structured("")).as_str(), gate.time(&structured(""))), ("s", TIME_NS));
    gate.refuses(&structured(r#""time":"soon""#), "invalid-time", "CloudEvent.Time");
    Gate::new(json!({"id": ["subject | data:/n"]})).refuses(&record, "not-a-cloudevent", "");
}

#[test]
fn a_bar_within_a_name_stays_part_of_it() {
    let sample = with_data(r#"{"a|b":1,"a":2}"#).header("x|y", "3");
    for (selector, id) in [("data:/a|b", "1"), ("header:x|y", "3"), ("data:/c | data:/a|b", "1")] {
        assert_eq!(Gate::new(json!({"id": [selector]})).id(&sample), id);
    }
}

#[test]
fn content_is_the_chosen_value_less_what_is_excluded() {
    let mut gate = Gate::new(json!({"content": ["data:/new | data:/old"], "exclude": ["data:/old/at"]}));
    gate.sorts_into(&[
        &[with_data(r#"{"new":{"n":1},"old":2}"#), with_data(r#"{"new":null,"old":{"at":5,"n":1.0}}"#)],
        &[with_data(r#"{"old":"x"}"#)],
        &[with_data(r#"{"new":"","old":"x"}"#)],
        &[with_data(r#"{"new":null}"#)],
        &[with_data("{}")],
    ]);
    gate.refuses(&binary("<a/>"), "not-json", "data:/new");
    Gate::new(json!({"content": ["etag | data"], "exclude": ["data:/at"]})).sorts_into(&[
        &[binary("1").header("ce_etag", "a"), binary("2").header("ce_etag", "a")],
        &[binary(r#"{"n":1,"at":1}"#), with_data(r#"{"at":2,"n":1}"#)],
        &[binary("text")],
    ]);
}

#[test]
fn a_broken_alternative_is_refused() {
    for (settings, says) in [
        (json!({"id": ["subject | "]}), "is not a selector"),
        (json!({"id": ["subject | data:n"]}), "starts with /"),
        (json!({"exclude": ["data:/a | data:/b"]}), "on its own"),
    ] {
        let error = compile(settings).unwrap_err();
        assert!(error.contains(says), "{error}");
    }
}
