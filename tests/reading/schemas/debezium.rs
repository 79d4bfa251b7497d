//! A preset on what Debezium's Avro converter writes.

use std::sync::Arc;

use dedup_gate::event::schema::Schema;
use dedup_gate::rule::Reason::{NewerData, NoPreviousData, SameData, StaleData, Tombstone};
use serde_json::{Value, json};

use super::Schemas;
use crate::support::{Gate, Sample, plain};

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields = Vec::from_iter(fields.iter().map(|(name, kind)| json!({"name": name, "type": kind})));
    json!({"type": "record", "name": name, "fields": fields})
}

/// The schemas 1 and 2 are keys, and 3 and 4 envelopes. The second of each is from after an `ALTER TABLE`.
fn schemas() -> Schemas {
    let envelope = |columns: &[(&str, Value)]| {
        let source = record("Source", &[("ts_ms", json!("long")), ("lsn", json!(["null", "long"]))]);
        let before = json!(["null", record("Value", columns)]);
        record(
            "Envelope",
            &[
                ("before", before),
                ("after", json!(["null", "Value"])),
                ("source", source),
                ("op", json!("string")),
            ],
        )
    };
    let schemas = [
        record("Key", &[("id", json!("int"))]),
        record("Key", &[("id", json!("long"))]),
        envelope(&[("qty", json!("int"))]),
        envelope(&[("qty", json!("int")), ("note", json!(["null", "string"]))]),
    ];
    let compile = |(id, schema): (u8, Value)| {
        (id.to_string(), Arc::new(Schema::compile("AVRO", &schema.to_string(), &[]).unwrap()))
    };
    Schemas((1..).zip(schemas).map(compile).collect())
}

/// The row 7. Avro writes a small number as its double, in one byte.
fn change(is_altered: bool, op: u8, lsn: u8, qty: Option<u8>) -> Sample {
    let mut value = vec![0, 0, 0, 0, 3 + u8::from(is_altered), 0];
    match qty {
        Some(qty) => value.extend([2, qty * 2].into_iter().chain(is_altered.then_some(0))),
        None => value.push(0),
    }
    value.extend([lsn * 2, 2, lsn * 2, 2, op]);
    plain(value).key([0, 0, 0, 0, 1 + u8::from(is_altered), 14])
}

#[test]
fn a_new_schema_changes_neither_a_rows_id_nor_its_content() {
    let mut gate = Gate::new(json!({"preset": "debezium-postgres"})).with_schemas(Arc::new(schemas()));
    let tombstone = Sample { value: None, ..change(true, b'd', 0, None) };
    assert_eq!(gate.id(&tombstone), r#"{"id":7}"#);
    gate.expect(&[
        (change(false, b'c', 1, Some(1)), NoPreviousData),
        (change(false, b'u', 2, Some(2)), NewerData),
        (change(true, b'c', 1, Some(1)), StaleData),
        (change(true, b'r', 3, Some(2)), SameData),
        (change(true, b'r', 4, Some(3)), NewerData),
        (change(true, b'd', 5, None), NewerData),
        (tombstone.clone(), Tombstone),
        (tombstone, StaleData),
        (Sample { key: None, ..change(true, b't', 6, None) }, NoPreviousData),
    ]);
}
