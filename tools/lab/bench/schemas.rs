//! The CPU of one order as JSON, Avro and Protobuf.

use fastrand::Rng;
use serde_json::{Value, json};

use super::commands::time;
use super::rig::Site;
use crate::support::{Pipeline, Process, Record, StubRegistry, gate_command, scratch_dir};
use crate::table::Table;

const AVRO: &str = r#"{"type": "record", "name": "Order", "fields": [
    {"name": "id", "type": "string"}, {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    {"name": "status", "type": "string"}, {"name": "currency", "type": "string"}, {"name": "note", "type": "string"},
    {"name": "customer", "type": {"type": "record", "name": "Customer", "fields": [
        {"name": "name", "type": "string"}, {"name": "email", "type": "string"}]}},
    {"name": "lines", "type": {"type": "array", "items": {"type": "record", "name": "Line", "fields": [
        {"name": "sku", "type": "string"}, {"name": "quantity", "type": "int"}, {"name": "price", "type": "double"}]}}}]}"#;

const PROTOBUF: &str = r#"syntax = "proto3";
    message Order {
      string id = 1; int64 at = 2; string status = 3; string currency = 4; string note = 5;
      Customer customer = 6; repeated Line lines = 7;
    }
    message Customer { string name = 1; string email = 2; }
    message Line { string sku = 1; int32 quantity = 2; double price = 3; }"#;

/// The order of the fields in each of the schemas' records.
const FIELDS: [&str; 12] = [
    "id", "at", "status", "currency", "note", "customer", "lines", "name", "email", "sku", "quantity",
    "price",
];

const RULE: [&str; 5] = [
    "rule.id=value:/id",
    "rule.time=value:/at",
    "rule.time_format=unix-ms",
    "rule.content=value",
    "rule.exclude=value:/at",
];

pub fn cpu(site: &Site) -> Table {
    let (rig, registry) = (site.rig(), StubRegistry::start());
    registry.state().routes.extend([
        ("/schemas/ids/1".into(), json!({"schema": AVRO})),
        ("/schemas/ids/2".into(), json!({"schema": PROTOBUF, "schemaType": "PROTOBUF"})),
    ]);
    let registry_setting = registry.setting();
    let flags =
        Vec::from_iter(RULE.into_iter().chain([&*registry_setting]).flat_map(|setting| ["--set", setting]));
    let events = site.options.events / 5;
    let mut table = Table::new(
        "dry-run of one stream in each format",
        &["", "Events", "Time", "CPU an event", "Peak memory"],
    );
    let mut first_decisions = None;
    for format in ["JSON", "Avro", "Protobuf"] {
        let encode = |order: Value| match format {
            "Avro" => [vec![0, 0, 0, 0, 1], avro(&order)].concat(),
            "Protobuf" => [vec![0, 0, 0, 0, 2, 0], protobuf(&order)].concat(),
            _ => order.to_string().into_bytes(),
        };
        let records = || (0..events).map(|serial| Record::new(encode(order(serial))));
        let path = scratch_dir("file").join("events.jsonl");
        let write = |count| {
            let lines = String::from_iter(records().take(count).map(|record| record.line()));
            std::fs::write(&path, lines).expect("room for the file");
        };
        write(1000);
        let rows = Process::run(gate_command().args(["dry-run", "--json"]).arg(&path).args(&flags))
            .assert(0, &[])
            .stdout;
        assert!(!rows.contains("Invalid"), "{format} is not read");
        assert_eq!(
            *first_decisions.get_or_insert_with(|| rows.clone()),
            rows,
            "{format} is decided otherwise"
        );

        let pipeline = Pipeline::new(&rig.cluster, 1);
        pipeline.send_records(records());
        table.row(time(
            &format!("{format}, from a topic"),
            pipeline.instance().command(&["dry-run"]).args(&flags),
            events,
        ));
        rig.cluster.delete_topic(&pipeline.input);

        write(usize::MAX);
        table.row(time(
            &format!("{format}, from a file of base64"),
            gate_command().arg("dry-run").arg(&path).args(&flags),
            events,
        ));
        std::fs::remove_file(path).expect("the file is removed");
    }
    table
}

/// Each id has four events, and every second one repeats the one before it.
fn order(serial: u32) -> Value {
    let mut random = Rng::with_seed((serial / 2).into());
    let customer = random.u32(100_000..1_000_000);
    let line = |_| {
        let price = f64::from(random.u32(1000..10_000)) / 100.0;
        json!({"sku": format!("SKU-{}", random.u32(10_000..100_000)), "quantity": random.u8(1..10), "price": price})
    };
    json!({
        "id": format!("order-{:08}", serial / 4),
        "at": 1_773_480_001_000 + u64::from(serial),
        "status": "paid",
        "currency": "EUR",
        "note": "Leave at the front door",
        "customer": {"name": format!("Customer {customer}"), "email": format!("c{customer}@example.com")},
        "lines": Vec::from_iter((0..3).map(line)),
    })
}

fn fields(object: &Value) -> impl Iterator<Item = &Value> {
    FIELDS.iter().filter_map(|name| object.get(name))
}

fn varint(value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::encode_varint(value, &mut bytes);
    bytes
}

/// No number is negative, so doubling it gives its zigzag form.
fn avro(value: &Value) -> Vec<u8> {
    match value {
        Value::String(text) => [varint(2 * text.len() as u64), text.as_bytes().into()].concat(),
        Value::Array(items) => {
            [varint(2 * items.len() as u64), items.iter().flat_map(avro).collect(), vec![0]].concat()
        }
        Value::Object(_) => fields(value).flat_map(avro).collect(),
        number => number.as_u64().map_or_else(|| double(number), |integer| varint(2 * integer)),
    }
}

fn protobuf(message: &Value) -> Vec<u8> {
    fields(message).zip(1..).flat_map(|(value, number)| protobuf_field(number, value)).collect()
}

fn protobuf_field(number: u8, value: &Value) -> Vec<u8> {
    let delimited = |bytes: Vec<u8>| [vec![number << 3 | 2], varint(bytes.len() as u64), bytes].concat();
    match value {
        Value::String(text) => delimited(text.as_bytes().into()),
        Value::Array(items) => items.iter().flat_map(|item| protobuf_field(number, item)).collect(),
        Value::Object(_) => delimited(protobuf(value)),
        other => match other.as_u64() {
            Some(integer) => [vec![number << 3], varint(integer)].concat(),
            None => [vec![number << 3 | 1], double(other)].concat(),
        },
    }
}

fn double(number: &Value) -> Vec<u8> {
    number.as_f64().expect("a number").to_le_bytes().into()
}
