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
    let sample = with_data(r#"{"a|b":1,"a":2,"a | b":4,"a|key":5,"a~|b":6}"#).header("x|y", "3");
    for (selector, id) in [
        ("data:/a|b", "1"),
        ("header:x|y", "3"),
        ("data:/c | data:/a|b", "1"),
        ("data:/a ~| b", "4"),
        ("data:/a~|key | key", "5"),
        ("data:/a~0|b", "6"),
    ] {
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

#[test]
fn a_bar_that_could_be_part_of_a_name_is_refused() {
    for (selector, says) in [
        ("value:/Price | EUR", "attribute:NAME"),
        ("value:/a |b", "attribute:NAME"),
        ("header:x | Y", "attribute:NAME"),
        ("key | value:/a | b c", "attribute:NAME"),
        ("value:/a|value", "spaces around the bar"),
        ("data:/event|time | key", "spaces around the bar"),
    ] {
        for setting in ["id", "content", "exclude"] {
            let error = compile(json!({setting: [selector]})).unwrap_err();
            assert!(error.contains("~|") && error.contains(says), "{error}");
        }
    }
}

#[test]
fn any_selector_can_follow_a_pointer() {
    let sample = binary("{}").key("7").header("ce_tenant", "n");
    for (selector, id) in [
        ("data:/a|key:", "7"),
        ("data:/a | subject", "s"),
        ("data:/a | attribute:tenant", "n"),
        ("data:/a | tenant", "n"),
        ("header:x|attribute:tenant", "n"),
        ("region | tenant", "n"),
    ] {
        assert_eq!(Gate::new(json!({"id": [selector]})).id(&sample), id, "{selector}");
    }
    Gate::new(json!({"id": ["attribute:region"]})).refuses(&sample, "missing-field", "CloudEvent.Region");
}

#[test]
fn broken_json_is_not_passed_over() {
    for (first, value) in [
        ("value:/n", r#"{"n":1,"r":NaN}"#),
        ("value:/body/n", r#"{"body":"{\"n\":1,\"r\":NaN}"}"#),
        ("subject", r#"{"subject":"s","data":NaN,"specversion":"1.0"}"#),
        ("data:/n", r#"{"data":{"n":1,"r":NaN},"specversion":"1.0"}"#),
    ] {
        let selector = format!("{first} | timestamp");
        for (setting, selector) in [
            ("id", json!([selector])),
            ("time", json!(selector)),
            ("order", json!([selector])),
            ("content", json!([selector])),
            ("hash_from", json!(selector)),
        ] {
            let time = if setting == "order" { "time" } else { "timestamp" };
            let mut settings = json!({"id": ["key"], "time": time});
            settings[setting] = selector;
            let invalid = Gate::new(settings).read(&plain(value).key("k")).unwrap_err();
            let is_envelope_time = setting == "time" && !first.starts_with("value");
            assert_eq!(
                invalid.code,
                if is_envelope_time { "not-a-cloudevent" } else { "not-json" },
                "{invalid:?}"
            );
        }
    }
}

#[test]
fn content_passes_over_what_is_not_json_only_for_a_value_that_includes_it() {
    Gate::new(json!({"content": ["data:/n | type"]})).refuses(&binary("<a/>"), "not-json", "data:/n");
    Gate::new(json!({"content": ["data:/n | data"]})).sorts_into(&[&[binary("<a/>")], &[binary("<b/>")]]);
    Gate::new(json!({"content": ["data:/body/n | data:/body"]}))
        .sorts_into(&[&[binary(r#"{"body":"{1"}"#)], &[binary(r#"{"body":"{2"}"#)]]);
}

#[test]
fn content_reads_a_plain_record_as_its_data() {
    let record = |value| plain(value).key("k");
    Gate::new(json!({"id": ["key"], "time": "timestamp", "content": ["data:/n | key"]})).sorts_into(&[
        &[record(r#"{"n":1}"#)],
        &[record(r#"{"n":2}"#)],
        &[record("{}")],
    ]);
}
