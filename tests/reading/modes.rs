//! Which mode a record is in, and what its attributes are.

use dedup_gate::event::attribute;

use crate::support::{Gate, Sample, binary, plain, structured, with_data};

#[test]
fn a_content_type_outranks_headers_and_headers_outrank_the_value() {
    let envelope = structured(r#""subject":"inner""#).value.unwrap();
    let mut gate = Gate::default();
    assert_eq!(gate.id(&binary(&envelope).labelled("application/cloudevents+json; charset=UTF-8")), "inner");
    assert_eq!(gate.id(&binary(&envelope).labelled("application/json")), "s");
    let mut null_header = plain(&envelope);
    null_header.headers.push(b"ce_subject", None);
    assert_eq!(gate.id(&null_header), "inner");
    let no_subject =
        binary(structured(r#""subject":null"#).value.unwrap()).labelled("application/cloudevents+json");
    gate.refuses(&no_subject, "missing-subject", "Missing required CloudEvent.Subject");
}

#[test]
fn frames_and_byte_order_marks_before_an_envelope_are_skipped() {
    let envelope = with_data("1").value.unwrap();
    let prefixes: [&[u8]; 5] =
        [b"", b"\xef\xbb\xbf", b"\0\0\0\0{", b"\0\0\0\0\0\0\0\0\x07", b"\x010123456789abcdef"];
    Gate::default().sorts_into(&[&prefixes.map(|prefix| plain([prefix, &envelope].concat()))]);
}

#[test]
fn the_last_header_wins_in_any_case_and_a_null_one_is_absent() {
    let mut gate = Gate::default();
    let mut sample = binary("1").header("Ce-Subject", "later");
    assert_eq!(gate.id(&sample), "later");
    sample.headers.push(b"\xff\xfe", Some(b"\xff"));
    sample.headers.push(b"ce_subject", None);
    gate.refuses(&sample, "missing-subject", "Subject");
}

#[test]
fn quotes_are_undone_only_where_every_header_has_them() {
    let mut gate = Gate::default();
    let quoted = binary("1").header("ce_subject", r#""caf\u00e9""#);
    assert_eq!(gate.id(&quoted), r#""caf\u00e9""#);
    let all_quoted = quoted.header("ce_specversion", r#""1.0""#).header("ce_type", r#""t""#);
    assert_eq!(gate.id(&all_quoted), "café");
    gate.sorts_into(&[&[all_quoted, binary("1")]]);
}

#[test]
fn envelope_names_and_values_may_be_escaped() {
    let sample = structured(r#""\u0073ubject":"a\/b","d\u0061ta":1,"time":"2026-03-14T10:20:01\u002B01:00""#);
    let mut gate = Gate::default();
    assert_eq!(gate.read(&sample), gate.read(&binary("1").header("ce_subject", "a/b")));
}

#[test]
fn only_the_attributes_in_use_are_checked() {
    let sample =
        structured(r##""id":null,"source":[1],"dataschema":"#","Odd Name":{"subject":"x"},"n":1e99"##);
    assert_eq!(Gate::default().id(&sample), "s");
}

#[test]
fn what_cannot_be_read_is_refused_with_its_cause() {
    let mut gate = Gate::default();
    gate.refuses(&structured(r#""time":null"#), "missing-time", "Missing required CloudEvent.Time");
    gate.refuses(&structured(r#""specversion":"2.0""#), "unsupported-version", "\"2.0\"");
    gate.refuses(&binary("1").header("ce_specversion", "0.2"), "unsupported-version", "\"0.2\"");
    gate.refuses(&plain("[]").labelled("application/cloudevents-batch+json"), "unsupported-format", "batch");
    gate.refuses(&plain("x").labelled("application/cloudevents+protobuf"), "unsupported-format", "+protobuf");
    gate.refuses(&plain(r#"{"subject":"s"}"#), "not-a-cloudevent", "value:/name");
    gate.refuses(&plain(r#"{"specversion":"1.0","data":{"#), "invalid-json", "ends too early");
    gate.refuses(&with_data("1} trailing {"), "invalid-json", "unexpected \"trailing {}\" at byte 86");
    gate.refuses(&Sample::default().key("s"), "tombstone", "rule.tombstones");
}

#[test]
fn an_attribute_can_be_had_even_from_an_invalid_event() {
    let get = |sample: Sample, name| attribute(&sample.record(), name);
    assert_eq!(get(structured(r#""traceParent":"00-1""#), "traceparent").as_deref(), Some("00-1"));
    assert_eq!(get(binary("").header("ce_traceparent", "00-1"), "traceparent").as_deref(), Some("00-1"));
    assert_eq!(get(with_data("{"), "subject").as_deref(), Some("s"));
    assert_eq!(get(plain(r#"{"subject":"s"}"#), "subject"), None);
}
