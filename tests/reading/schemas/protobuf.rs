use dedup_gate::event::schema::Schema;
use serde_json::json;

use super::{assert_finds, fixture, framed, gate, gate_with, sorts_into};
use crate::support::{Gate, Sample, TIME_NS};

const SMALL: &str = r#"syntax = "proto3";
    message M { int32 n = 1; M inner = 2; repeated int32 list = 3; oneof pick { int32 a = 4; int32 b = 5; } }"#;

fn small() -> Gate {
    gate_with("PROTOBUF", SMALL, json!({}))
}

/// A record of the schema's first message.
fn message(fields: &[u8]) -> Sample {
    framed([&[0], fields].concat())
}

#[test]
fn pointers_find_each_kind_of_value() {
    for name in ["protobuf", "protobuf-evolved", "protobuf-header"] {
        assert_finds(
            name,
            &[
                ("/id", "o-7"),
                ("/at", "2026-03-14T09:20:01Z"),
                ("/at/seconds", "1773480001"),
                ("/weight", "1.5"),
                ("/tags/a", "1"),
                ("/lines/1/qty", "2"),
                ("/bin_numbers/0", "-1"),
                ("/binNumbers/1", "300"),
            ],
        );
        assert_eq!(gate(json!({"time": "value:/at"})).time(&fixture(name)), TIME_NS);
    }
    assert_finds(
        "protobuf-kinds",
        &[
            ("/high", "18446744073709551615"),
            ("/negative", "-5"),
            ("/small", "-6"),
            ("/wide", "7"),
            ("/yes", "true"),
            ("/raw", "/wA="),
            ("/children/-3/card", "c"),
            ("/count", "0"),
            ("/extra/color/0", "red"),
            ("/extra/color/2", "2"),
            ("/account", "0"),
        ],
    );
    assert_finds("protobuf-nested", &[("/id", "o-7")]);
    assert_finds("protobuf-descriptor", &[("/id", "o-7"), ("/qty", "0"), ("/part/1/n", "2")]);
}

#[test]
fn a_pointer_finds_the_zero_that_proto3_leaves_out() {
    assert_finds("protobuf-empty", &[("/version", "0"), ("/status", "NEW"), ("/version | timestamp", "0")]);
    assert_finds("protobuf-evolved", &[("/coupon | value:/id", "o-7")]);
    for unset in ["value:/note", "value:/at", "value:/id"] {
        gate(json!({"id": [unset]})).refuses(&fixture("protobuf-empty"), "missing-field", unset);
    }
}

#[test]
fn content_compares_by_meaning() {
    let same = ["protobuf", "protobuf-evolved", "protobuf-header"];
    let others = ["empty", "retry", "paid", "note", "coupon", "unknown-5", "unknown-6"]
        .map(|name| format!("protobuf-{name}"));
    let others = others.each_ref().map(String::as_str);
    sorts_into(json!({}), &Vec::from_iter([&same[..]].into_iter().chain(others.chunks(1))));
    sorts_into(json!({"content": ["value:/coupon", "value:/tags"]}), &[&same, &["protobuf-coupon"]]);
    sorts_into(
        json!({"exclude": ["value:/at", "value:/version"]}),
        &[&["protobuf", "protobuf-retry", "protobuf-evolved"], &["protobuf-paid"], &["protobuf-unknown-5"]],
    );
}

#[test]
fn each_way_to_write_a_message_is_alike() {
    small().sorts_into(&[
        &[
            message(&[]),
            message(&[0x08, 0]),
            message(&[0x08, 1, 0x08, 0]),
            message(&[0x1a, 0]),
            framed([2, 0]),
        ],
        &[message(&[0x08, 1]), message(&[0x08, 0x81, 0]), message(&[0x08, 2, 0x08, 1])],
        &[message(&[0x12, 0])],
        &[message(&[0x12, 4, 0x08, 1, 0x18, 2]), message(&[0x12, 2, 0x18, 2, 0x12, 2, 0x08, 1])],
        &[message(&[0x1a, 2, 1, 2]), message(&[0x18, 1, 0x08, 0, 0x18, 2]), message(&[0x1a, 1, 1, 0x18, 2])],
        &[message(&[0x1a, 2, 2, 1])],
        &[message(&[0x20, 0]), message(&[0x28, 1, 0x20, 0])],
        &[message(&[0x28, 0])],
    ]);
}

#[test]
fn unknown_fields_count_but_their_order_does_not() {
    small().sorts_into(&[
        &[message(&[])],
        &[message(&[0x30, 1, 0x38, 2]), message(&[0x38, 2, 0x30, 1])],
        &[message(&[0x30, 2, 0x38, 1])],
        &[message(&[0x30, 1, 0x30, 2])],
        &[message(&[0x30, 2, 0x30, 1])],
        &[message(&[0x12, 2, 0x30, 1])],
        &[message(&[0x0a, 1, 1])],
        &[message(&[0x33, 0x08, 1, 0x34])],
    ]);
}

#[test]
fn schemas_are_read_as_registries_print_them() {
    let text = r#"syntax = "proto3"; package a.b;
        import "confluent/meta.proto"; import "google/type/dayofweek.proto";
        message Outer {
          map<string, int32> counts = 1;
          message Inner {
            option (confluent.message_meta) = { doc: "x" };
            repeated TagsEntry tags = 1 [(confluent.field_meta) = { tags: ["PII"] }];
            .google.type.DayOfWeek day = 2;
            message TagsEntry { option map_entry = true; string key = 1; string value = 2; }
          }
        }"#;
    let mut gate = gate_with("PROTOBUF", text, json!({"id": ["value:/tags/k", "value:/day"]}));
    assert_eq!(gate.id(&framed(b"\x04\0\0\x0a\x06\x0a\x01k\x12\x01v\x10\x03")), r#"["v","3"]"#);
}

#[test]
fn broken_bytes_are_refused() {
    for fields in
        [&[0x08][..], &[0x12, 5, 0], &[0x12, 1, 0x08, 1], &[0, 0], &[0x0f], &[0x34], &[0x33], &[0x33, 0x3c]]
    {
        small().refuses(&message(fields), "invalid-encoding", "Protobuf with schema 1000");
    }
    for indexes in [&[2, 2][..], &[4, 0, 0]] {
        small().refuses(
            &framed(indexes),
            "invalid-encoding",
            "names a message that the schema does not have",
        );
    }
}

#[test]
fn depth_and_size_are_limited() {
    let wrap = |inner: Vec<u8>, _| {
        [&[0x12, inner.len() as u8 | 0x80, (inner.len() >> 7) as u8], &inner[..]].concat()
    };
    let nested = |depth| message(&(1..depth).fold(Vec::new(), wrap));
    assert!(small().read(&nested(512)).is_ok());
    small().refuses(&nested(513), "too-deep", "512");
    small().refuses(&message(&[0x33; 100_000]), "too-deep", "512");
    small().refuses(&message(&[0x18, 1].repeat(3_000_000)), "too-large", "decodes to more");
}

#[test]
fn a_schema_that_cannot_be_read_says_why() {
    for (text, says) in [
        ("message M {", "expected"),
        (r#"syntax = "proto3"; message M { shop.Line line = 1; }"#, "shop.Line is not defined"),
        (r#"edition = "2023"; message M {}"#, "editions"),
        (&"message M {".repeat(100_000), "recursion"),
    ] {
        let error = Schema::compile("PROTOBUF", text, &[]).unwrap_err();
        assert!(error.contains(says), "{error}");
    }
}
