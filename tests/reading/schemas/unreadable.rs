//! Decoded records in which a selector must not take a value for absent, or a stand-in for the value.

use dedup_gate::rule::Reason::{NewerData, NoPreviousData, Tombstone};
use serde_json::json;

use super::{framed, gate_with};
use crate::support::{Sample, plain};

const OPAQUE: &str = r#"syntax = "proto3";
    import "google/protobuf/any.proto"; import "google/type/postal_address.proto";
    message M { google.protobuf.Any any = 1; google.type.PostalAddress address = 2; bytes raw = 3; string text = 4; }"#;

#[test]
fn a_pointer_into_what_is_not_decoded_makes_a_dead_letter() {
    let content = |selector: &str| gate_with("PROTOBUF", OPAQUE, json!({"content": [selector]}));
    let any = b"\0\x0a\x09\x0a\x03t/x\x12\x02\x08\x01";
    for (pointer, payload, says) in [
        ("value:/any/total", &any[..], "google.protobuf.Any"),
        ("value:/any/value/total", any, "bytes that the gate cannot decode"),
        ("value:/address/postal_code", b"\0\x12\x03\x22\x011", "bytes that the gate cannot decode"),
        ("value:/raw/total", b"\0\x1a\x02\x08\x01", "bytes that the gate cannot decode"),
        ("value:/text/total", b"\0\x22\x02{1", "a string that is not valid JSON"),
    ] {
        for selector in [pointer, &format!("{pointer} | timestamp")] {
            content(selector).refuses(&framed(payload), "not-json", says);
            assert!(content(selector).read(&framed([0])).is_ok(), "{selector}");
        }
    }
    assert_eq!(gate_with("PROTOBUF", OPAQUE, json!({"id": ["value:/any/typeUrl"]})).id(&framed(any)), "t/x");
    content("value:/raw/n")
        .sorts_into(&[&[framed([0]), framed(b"\0\x1a\x02{}")], &[framed(b"\0\x1a\x07{\"n\":1}")]]);
}

#[test]
fn an_unset_protobuf_time_is_missing() {
    let schema = r#"syntax = "proto3"; message M { int64 at = 1; int64 sent = 2; }"#;
    for time in ["value:/at", "value:/sent | value:/at"] {
        let mut gate = gate_with("PROTOBUF", schema, json!({"time": time, "time_format": "unix-ms"}));
        assert_eq!(gate.time(&framed([0, 0x08, 5])), 5_000_000);
        gate.refuses(&framed([0]), "missing-field", "rule.time");
    }
}

#[test]
fn a_tombstone_with_a_framed_key_meets_its_row_or_is_a_dead_letter() {
    let schema = r#"{"type":"record","name":"Key","fields":[{"name":"id","type":"long"}]}"#;
    let forwarding = |id| gate_with("AVRO", schema, json!({"id": [id], "tombstones": "forward"}));
    let tombstone = Sample { key: framed([14]).value, ..Sample::default() };
    let row = |timestamp_ms| Sample { key: tombstone.key.clone(), timestamp_ms, ..plain(r#"{"id":7}"#) };
    for id in ["key", "key:", "key:/id", "key:/other | key", "value:/id | key:/id"] {
        forwarding(id).expect(&[
            (row(1), NoPreviousData),
            (tombstone.clone(), Tombstone),
            (row(2), NewerData),
        ]);
    }
    let with_header = Sample::default().key([14]).header("__key_schema_id", framed([]).value.unwrap());
    for id in ["value:/id", "value:/id | key", "value:/id | key:"] {
        forwarding(id).refuses(&tombstone, "tombstone", "key:/FIELD");
        forwarding(id).refuses(&with_header, "tombstone", "key:/FIELD");
        assert_eq!(forwarding(id).id(&Sample::default().key("7")), "7");
    }
}
