use dedup_gate::event::schema::Schema;
use serde_json::json;

use super::{assert_finds, fixture, framed, gate, gate_with, sorts_into};
use crate::support::{Sample, TIME_NS, plain};

#[test]
fn pointers_find_each_kind_of_value() {
    for name in ["avro", "avro-evolved", "avro-header", "avro-reference"] {
        assert_finds(
            name,
            &[
                ("/id", "o-7"),
                ("/at", "1773480001000"),
                ("/version", "1"),
                ("/status", "NEW"),
                ("/total", "12.5"),
                ("/weight", "1.5"),
                ("/tags/b", "2"),
                ("/lines/1/sku", "y"),
            ],
        );
        gate(json!({"id": ["value:/note"]})).refuses(&fixture(name), "missing-field", "value:/note");
    }
    assert_finds(
        "avro-kinds",
        &[
            ("/yes", "true"),
            ("/low", "-9223372036854775808"),
            ("/ratio", "0.1"),
            ("/nan", "NaN"),
            ("/raw", "/wA="),
            ("/four", "YWJjZA=="),
            ("/huge", "-1234567890123456789012345678901234567890.125"),
            ("/payload/n", "7"),
            ("/next/next/n", "2"),
        ],
    );
    assert_finds("avro-bytes", &[("/n", "7")]);
    let mut uuid = gate_with(
        "AVRO",
        r#"{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}"#,
        json!({"id": ["value"]}),
    );
    assert_eq!(
        uuid.id(&framed(0x0123_4567_89ab_cdef_u128.to_be_bytes())),
        "00000000-0000-0000-0123-456789abcdef"
    );
}

#[test]
fn content_compares_by_meaning() {
    let same = ["avro", "avro-evolved", "avro-header", "avro-reference"];
    let others = ["avro-retry", "avro-paid", "avro-coupon", "avro-lines-swapped", "avro-total", "avro-tag"];
    let groups = Vec::from_iter([&same[..]].into_iter().chain(others.chunks(1)));
    sorts_into(json!({}), &groups);
    sorts_into(
        json!({"content": ["value:/tags", "value:/coupon", "value:/total"]}),
        &[&["avro", "avro-evolved", "avro-paid"], &["avro-coupon"], &["avro-total"], &["avro-tag"]],
    );
}

#[test]
fn exclude_reaches_into_records_arrays_maps_and_strings() {
    let exclude = [
        "value:/at",
        "value:/version",
        "value:/tags/a",
        "value:/tags/b",
        "value:/lines/*/sku",
        "value:/lines/*/qty",
    ];
    sorts_into(
        json!({"exclude": exclude}),
        &[&["avro", "avro-retry", "avro-tag", "avro-lines-swapped"], &["avro-paid"]],
    );
    sorts_into(json!({}), &[&["avro-kinds"], &["avro-kinds-resent"]]);
    for content in ["value", "value:/payload"] {
        let settings = json!({"content": [content], "exclude": ["value:/payload/sent"]});
        sorts_into(settings, &[&["avro-kinds", "avro-kinds-resent"]]);
    }
}

#[test]
fn events_that_differ_only_in_their_type_are_not_alike() {
    sorts_into(json!({}), &[&["avro-shipped"], &["avro-returned"]]);
    sorts_into(json!({"content": ["value:/event"]}), &[&["avro-union-shipped"], &["avro-union-returned"]]);
}

#[test]
fn chosen_scalars_hash_as_they_do_in_json() {
    let content = ["value:/status", "value:/total", "value:/weight", "value:/id"];
    gate(json!({"content": content})).sorts_into(&[&[
        fixture("avro"),
        plain(r#"{"id":"o-7","status":"NEW","total":12.50,"weight":1.5}"#),
    ]]);
}

#[test]
fn a_timestamp_needs_no_time_format() {
    assert_eq!(gate(json!({"time": "value:/at"})).time(&fixture("avro")), TIME_NS);
    assert_eq!(
        gate(json!({"time": "value:/micros", "time_format": "unix-ms"})).time(&fixture("avro-kinds")),
        TIME_NS
    );
    assert_eq!(
        gate(json!({"time": "value:/local", "time_zone": "Europe/Oslo"})).time(&fixture("avro-kinds")),
        TIME_NS
    );
    gate(json!({"time": "value:/local"})).refuses(&fixture("avro-kinds"), "invalid-time", "rule.time_zone");
}

#[test]
fn a_key_gives_one_id_under_any_schema_also_in_a_tombstone() {
    let mut columns = gate(json!({"id": ["key:/site", "key:/bin"]}));
    assert_eq!(columns.id(&fixture("avro")), columns.id(&plain("1").key(r#"{"site":"n","bin":5}"#)));
    for id in [json!(["key:"]), json!(["key:/site", "key:/bin"])] {
        let mut gate = gate(json!({"id": id, "tombstones": "forward"}));
        let first = gate.id(&fixture("avro"));
        for record in ["avro", "avro-evolved", "avro-header"].map(fixture) {
            assert_eq!(gate.id(&record), first);
            assert_eq!(gate.id(&Sample { value: None, ..record }), first);
        }
    }
    assert_eq!(gate(json!({"id": ["key:"]})).id(&fixture("avro-reference")), "o-7");
    assert_eq!(gate(json!({"id": ["key"]})).read(&fixture("avro")).unwrap().0, fixture("avro").key.unwrap());
}

#[test]
fn blocks_and_repeated_keys_do_not_count() {
    gate_with("AVRO", r#"{"type":"array","items":"int"}"#, json!({})).sorts_into(&[
        &[framed([4, 2, 4, 0]), framed([2, 2, 2, 4, 0]), framed([3, 4, 2, 4, 0])],
        &[framed([4, 4, 2, 0])],
        &[framed([0])],
    ]);
    gate_with("AVRO", r#"{"type":"map","values":["null","int"]}"#, json!({})).sorts_into(&[
        &[framed(b"\x02\x02a\x02\x04\0"), framed(b"\x04\x02a\x02\x02\x02a\x02\x04\0")],
        &[framed(b"\x02\x02a\0\0")],
        &[framed([0])],
    ]);
}

#[test]
fn broken_bytes_are_refused() {
    let (mut orders, whole) = (gate(json!({})), fixture("avro").value.unwrap());
    for length in 5..whole.len() {
        orders.refuses(
            &plain(&whole[..length]),
            "invalid-encoding",
            "Avro with schema 3, the payload ends too early",
        );
    }
    orders.refuses(&plain([&whole[..], &[0]].concat()), "invalid-encoding", "left over");
    for (schema, payload) in [
        (r#""boolean""#, &[2][..]),
        (r#""string""#, &[1]),
        (r#"["null","int"]"#, &[4]),
        (r#"{"type":"enum","name":"E","symbols":["A"]}"#, &[2]),
        (r#""long""#, &[0xff; 11]),
    ] {
        gate_with("AVRO", schema, json!({})).refuses(&framed(payload), "invalid-encoding", "not possible");
    }
}

#[test]
fn depth_and_size_are_limited() {
    let list = r#"{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"]}]}"#;
    let nested = |depth: usize| framed([vec![2; depth - 1], vec![0]].concat());
    assert!(gate_with("AVRO", list, json!({"id": ["value"]})).read(&nested(512)).is_ok());
    gate_with("AVRO", list, json!({})).refuses(&nested(513), "too-deep", "512");
    let endless = r#"{"type":"record","name":"L","fields":[{"name":"next","type":"L"}]}"#;
    gate_with("AVRO", endless, json!({})).refuses(&framed([]), "too-deep", "512");
    let billions = framed([0xfe, 0xff, 0xff, 0xff, 0x7f, 0]);
    gate_with("AVRO", r#"{"type":"array","items":"null"}"#, json!({})).refuses(
        &billions,
        "too-large",
        "limit",
    );
}

#[test]
fn a_schema_that_cannot_be_read_says_why() {
    for (text, says) in [
        ("{", "not JSON"),
        (r#"{"type":"array"}"#, "a type is missing"),
        (r#"["null","shop.Line"]"#, "shop.Line is not defined"),
        (r#"{"type":"fixed","name":"F"}"#, "size"),
        (&"[".repeat(100_000), "recursion"),
    ] {
        let error = Schema::compile("AVRO", text, &[]).unwrap_err();
        assert!(error.contains(says), "{error}");
    }
}
