//! What a value's type means for its hash, its id and its order.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use dedup_gate::event::schema::Schema;
use dedup_gate::rule::Reason::{Invalid, NewerData, NoPreviousData, SameData, StaleData};
use serde_json::{Value, json};

use super::{Schemas, gate_on};
use crate::support::{Gate, Sample, plain};

/// Gives each record a schema id of its own.
#[derive(Default)]
struct Topic(HashMap<String, Arc<Schema>>);

impl Topic {
    fn add(&mut self, schema_type: &str, text: &str, payload: &[u8]) -> Sample {
        let id = self.0.len() as u32 + 1;
        self.0.insert(id.to_string(), Arc::new(Schema::compile(schema_type, text, &[]).unwrap()));
        plain([&[0][..], &id.to_be_bytes(), payload].concat())
    }

    /// A record whose one field `f` is of this type.
    fn avro(&mut self, field: &Value, payload: &[u8]) -> Sample {
        self.add("AVRO", &record("R", field).to_string(), payload)
    }

    /// `payload` starts with the message indexes.
    fn protobuf(&mut self, messages: &str, payload: &[u8]) -> Sample {
        self.add("PROTOBUF", &format!(r#"syntax = "proto3"; {messages}"#), payload)
    }

    fn gate(&self, settings: Value) -> Gate {
        gate_on(Schemas(self.0.clone()), settings)
    }

    /// As the whole value, and under a pointer to the field `f`.
    #[track_caller]
    fn sorts_into(&self, groups: &[&[Sample]]) {
        for content in ["value", "value:/f"] {
            self.gate(json!({"content": [content]})).sorts_into(groups);
        }
    }
}

fn record(name: &str, field: &Value) -> Value {
    json!({"type": "record", "name": name, "fields": [{"name": "f", "type": field}]})
}

fn event(name: &str) -> Value {
    record(name, &json!("long"))
}

fn failed(name: &str) -> Value {
    json!({"type": "enum", "name": name, "symbols": ["FAILED"]})
}

fn logical(base: &str, name: &str) -> Value {
    json!({"type": base, "logicalType": name})
}

fn long(value: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::encode_varint((value << 1 ^ value >> 63) as u64, &mut bytes);
    bytes
}

/// A length-delimited Protobuf field.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, bytes.len() as u8], bytes].concat()
}

#[test]
fn branches_with_like_values_differ_in_content_and_id() {
    let fixed = |name| json!({"type": "fixed", "name": name, "size": 1});
    let one = [&[6][..], &1_f64.to_le_bytes()].concat();
    let unions: [(Value, &[&[u8]]); 5] = [
        (json!([event("a.Event"), event("b.Event"), event("Other")]), &[&[0, 14], &[2, 14], &[4, 14]]),
        (json!([event("Event"), {"type": "map", "values": "long"}]), &[&[0, 14], b"\x02\x02\x02f\x0e\0"]),
        (
            json!([failed("a.Payment"), failed("b.Payment"), failed("Shipping"), "string"]),
            &[&[0, 0], &[2, 0], &[4, 0], b"\x06\x0cFAILED"],
        ),
        (json!([fixed("A"), fixed("B"), "string", "bytes"]), &[b"\0a", b"\x02a", b"\x04\x02a", b"\x06\x02a"]),
        (
            json!([logical("int", "date"), "long", logical("bytes", "decimal"), "double"]),
            &[&[0, 2], &[2, 2], &[4, 2, 1], &one],
        ),
    ];
    for (union, payloads) in unions {
        let mut topic = Topic::default();
        let samples = Vec::from_iter(payloads.iter().map(|payload| topic.avro(&union, payload)));
        topic.sorts_into(&Vec::from_iter(samples.chunks(1)));
        for id in ["key:", "key:/f", "key:/none | key:/f"] {
            let mut gate = topic.gate(json!({"id": [id]}));
            let keyed = samples.iter().map(|sample| plain("1").key(sample.value.as_ref().unwrap()));
            let ids = HashSet::<String>::from_iter(keyed.map(|sample| gate.id(&sample)));
            assert_eq!(ids.len(), samples.len(), "{id} of {union}");
        }
    }
}

#[test]
fn a_union_may_grow_or_change_its_order() {
    let mut topic = Topic::default();
    let [a, b] = ["A", "B"].map(event);
    let records = [
        topic.avro(&a, &[14]),
        topic.avro(&json!(["null", a]), &[2, 14]),
        topic.avro(&json!(["null", a, b]), &[2, 14]),
        topic.avro(&json!([b, a]), &[2, 14]),
    ];
    let other = [topic.avro(&json!([b, a]), &[0, 14])];
    let texts =
        [topic.avro(&json!("string"), b"\x02a"), topic.avro(&json!(["bytes", "string"]), b"\x02\x02a")];
    let numbers = [topic.avro(&json!("int"), &[2]), topic.avro(&json!(["double", "long"]), &[2, 2])];
    topic.sorts_into(&[&records, &other, &texts, &numbers]);
}

#[test]
fn pointers_go_on_into_a_named_branch() {
    let mut topic = Topic::default();
    let union = json!([event("a.Event"), event("b.Event")]);
    let samples = [topic.avro(&union, &[2, 14]), topic.avro(&union, &[2, 16])];
    assert_eq!(topic.gate(json!({"id": ["value:/f/f"]})).id(&samples[0]), "7");
    topic.gate(json!({"exclude": ["value:/f/f"]})).sorts_into(&[&samples]);
    let time = topic.avro(&json!(["int", logical("long", "timestamp-micros")]), &[2, 14]);
    assert_eq!(topic.gate(json!({"time": "value:/f"})).time(&time), 7000);
}

#[test]
fn the_type_at_the_top_counts_in_content_and_id() {
    let mut topic = Topic::default();
    let nested = "package p; message Shipped { message Event { int64 id = 1; } }
        message Returned { message Event { int64 id = 1; } }";
    let samples = [
        topic.add("AVRO", &event("CustomerKey").to_string(), &[14]),
        topic.add("AVRO", &event("OrderKey").to_string(), &[14]),
        topic.add("AVRO", &failed("Payment").to_string(), &[0]),
        topic.add("AVRO", &failed("Shipping").to_string(), &[0]),
        topic.protobuf(nested, &[4, 0, 0, 8, 7]),
        topic.protobuf(nested, &[4, 2, 0, 8, 7]),
    ];
    let mut gate = topic.gate(json!({"id": ["value"]}));
    gate.sorts_into(&Vec::from_iter(samples.chunks(1)));
    assert_eq!(
        HashSet::<String>::from_iter(samples.iter().map(|sample| gate.id(sample))).len(),
        samples.len()
    );
}

#[test]
fn a_timestamps_unit_counts_neither_in_order_nor_in_content() {
    const MS: i64 = 1_700_000_000_000;
    let mut topic = Topic::default();
    let mut at = |unit: &str, count| topic.avro(&logical("long", &format!("timestamp-{unit}")), &long(count));
    let first = [at("millis", MS), at("micros", MS * 1000), at("nanos", MS * 1_000_000)];
    let second = [at("micros", MS * 1000 + 10), at("nanos", MS * 1_000_000 + 10_000)];
    let third = [at("millis", MS + 1)];
    let same_number = [at("micros", MS)];
    let without_unit = topic.avro(&json!("long"), &long(MS + 2));
    topic.sorts_into(&[&first, &second, &third, &same_number]);
    topic.gate(json!({"time": "time", "order": ["value:/f"]})).expect(&[
        (first[0].clone(), NoPreviousData),
        (second[0].clone(), NewerData),
        (second[1].clone(), SameData),
        (third[0].clone(), NewerData),
        (first[2].clone(), StaleData),
        (without_unit, Invalid),
    ]);
}

#[test]
fn a_decimals_scale_never_counts() {
    let mut topic = Topic::default();
    let mut avro = |unscaled: i128, scale: u8| {
        let decimal = json!({"type": "bytes", "logicalType": "decimal", "scale": scale});
        topic.avro(&decimal, &[&[32][..], &unscaled.to_be_bytes()].concat())
    };
    let e18 = 10_i128.pow(18);
    let groups = [
        [avro(1250, 2), avro(125 * e18 / 10, 18)],
        [avro(-1250, 2), avro(-125 * e18, 19)],
        [avro(700, 0), avro(700 * e18, 18)],
        [avro(70 * e18, 0), avro(7000 * e18, 2)],
        [avro(70 * e18 + 1, 1), avro(700 * e18 + 10, 2)],
    ];
    topic.sorts_into(&groups.each_ref().map(|group| &group[..]));

    let mut confluent = |unscaled: i16, scale: i64| {
        let mut decimal = [field(1, &unscaled.to_be_bytes()), vec![0x18]].concat();
        prost::encoding::encode_varint(scale as u64, &mut decimal);
        topic.protobuf("message M { confluent.type.Decimal f = 1; }", &[vec![0], field(1, &decimal)].concat())
    };
    let groups = [
        [confluent(125, 1), confluent(1250, 2)],
        [confluent(125, 2), confluent(1250, 3)],
        [confluent(700, 0), confluent(7, -2)],
        [confluent(0, 0), confluent(0, -2)],
    ];
    topic.sorts_into(&groups.each_ref().map(|group| &group[..]));
    assert_eq!(topic.gate(json!({"id": ["value:/f"]})).id(&groups[0][1]), "12.5");
}

#[test]
fn a_float_equals_the_double_that_it_is_promoted_to() {
    let mut topic = Topic::default();
    let float = topic.avro(&json!("float"), &0.1_f32.to_le_bytes());
    let [promoted, nearer] =
        [0.1_f32.into(), 0.1_f64].map(|it| topic.avro(&json!("double"), &it.to_le_bytes()));
    topic.sorts_into(&[&[float, promoted], &[nearer]]);
}

#[test]
fn a_wrapper_that_is_written_twice_is_merged() {
    let text = |text: &[u8]| field(3, text);
    let member = |key: &[u8], value: &[u8]| field(1, &[field(1, key), field(2, &text(value))].concat());
    let (a, other_a, b) = (member(b"a", b"1"), member(b"a", b"2"), member(b"b", b"1"));
    let as_value = |members: &[u8]| field(5, members);
    for (name, [first, other_first, second]) in [
        ("Struct", [a.clone(), other_a.clone(), b.clone()]),
        ("Value", [as_value(&a), as_value(&other_a), as_value(&b)]),
        ("ListValue", [b"1", b"2", b"3"].map(|element| field(1, &text(element)))),
        ("Int32Value", [vec![8, 1], vec![8, 2], vec![]]),
        ("Int32Value", [vec![8, 1], vec![8, 2], vec![0x10, 1]]),
    ] {
        let mut topic = Topic::default();
        let schema = format!("message M {{ google.protobuf.{name} f = 1; }}");
        let mut written = |fields: &[Vec<u8>]| topic.protobuf(&schema, &[vec![0], fields.concat()].concat());
        let once = written(&[field(1, &[&first[..], &second].concat())]);
        let twice = written(&[field(1, &first), field(1, &second)]);
        let other = written(&[field(1, &other_first), field(1, &second)]);
        topic.sorts_into(&[&[once, twice], &[other]]);
    }
}

#[test]
fn a_map_key_must_be_a_scalar() {
    for key in ["M", "repeated int32", "google.protobuf.Struct"] {
        let text = format!(
            r#"syntax = "proto3";
            message M {{ message E {{ option map_entry = true; {key} key = 1; int32 value = 2; }} repeated E m = 1; }}"#
        );
        let error = Schema::compile("PROTOBUF", &text, &[]).unwrap_err();
        assert!(error.contains("M.E needs a scalar key"), "{error}");
    }
}

#[test]
fn a_nested_message_is_read_only_if_its_index_has_one_meaning() {
    const MESSAGES: &str = "message Shipped { int32 shipped = 1; } message Returned { int32 returned = 1; }";
    const MAP: &str = "map<string, string> tags = 1;";
    const ENTRY: &str = "message TagsEntry { option map_entry = true; string key = 1; string value = 2; }";
    for (body, meanings) in [
        (format!("{MAP} {MESSAGES}"), [Ok("shipped"), Err("could mean several"), Ok("returned")]),
        (format!("{MESSAGES} {MAP}"), [Ok("shipped"), Ok("returned"), Err("does not have")]),
        (
            format!("message First {{ int32 first = 1; }} {ENTRY} {MESSAGES}"),
            [Ok("first"), Ok(""), Ok("shipped")],
        ),
    ] {
        for (index, meaning) in (0..).zip(meanings) {
            let mut topic = Topic::default();
            let sample = topic.protobuf(&format!("message Outer {{ {body} }}"), &[4, 0, index * 2, 8, 7]);
            match meaning {
                Ok("") => {
                    topic.gate(json!({"id": ["value:/shipped"]})).refuses(&sample, "missing-field", "shipped")
                }
                Ok(field) => {
                    assert_eq!(topic.gate(json!({"id": [format!("value:/{field}")]})).id(&sample), "7")
                }
                Err(says) => topic.gate(json!({})).refuses(&sample, "invalid-encoding", says),
            }
        }
    }
}

#[test]
fn exclude_may_use_both_names_of_a_field() {
    let mut topic = Topic::default();
    let schema =
        "message M { repeated I meta_data = 1; } message I { int32 a = 1; int32 b = 2; int32 c = 3; }";
    let [first, retry, changed] = [[8, 1, 16, 1, 24, 1], [8, 2, 16, 2, 24, 1], [8, 1, 16, 1, 24, 2]]
        .map(|inner| topic.protobuf(schema, &[vec![0], field(1, &inner)].concat()));
    let exclude = ["value:/meta_data/*/a", "value:/metaData/0/b"];
    topic.gate(json!({"exclude": exclude})).sorts_into(&[&[first, retry], &[changed]]);
}
