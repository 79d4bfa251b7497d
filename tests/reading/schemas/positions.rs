//! `rule.order` and the Debezium presets on decoded records.

use std::sync::Arc;

use dedup_gate::rule::Reason::{NewerData, NoPreviousData, SameData, StaleData, Tombstone};
use serde_json::json;

use super::{fixture, fixture_schemas, framed, gate, gate_with};
use crate::support::{Gate, Sample, plain};

#[test]
fn rule_order_reads_timestamps_and_numbers() {
    for (format, order) in [("avro", "at"), ("avro", "version"), ("protobuf", "at"), ("protobuf", "version")]
    {
        let record = |suffix: &str| fixture(&format!("{format}{suffix}"));
        gate(json!({"time": "time", "order": [format!("value:/{order}")]})).expect(&[
            (record(""), NoPreviousData),
            (record("-coupon"), StaleData),
            (record("-paid"), NewerData),
            (record("-evolved"), StaleData),
        ]);
    }
}

#[test]
fn a_protobuf_version_may_start_at_zero() {
    let schema = r#"syntax = "proto3"; message M { int64 version = 1; }"#;
    gate_with("PROTOBUF", schema, json!({"time": "time", "order": ["value:/version"]})).expect(&[
        (framed([0]), NoPreviousData),
        (framed([0, 0x08, 1]), NewerData),
        (framed([0]), StaleData),
    ]);
}

#[test]
fn a_preset_ignores_resent_avro_changes_also_in_a_new_schema() {
    let preset = || Gate::new(json!({"preset": "debezium-postgres"}));
    let [create, update, delete, evolved] =
        ["create", "update", "delete", "update-evolved"].map(|name| fixture(&format!("debezium-{name}")));
    let tombstone = Sample { value: None, ..delete.clone() };
    preset().refuses(&create, "not-json", "set schema.registry");

    let mut gate = preset().with_schemas(Arc::new(fixture_schemas()));
    assert_eq!(gate.id(&create), gate.id(&plain("null").key(r#"{"bin":5}"#)));
    assert_eq!(gate.hash(&update), gate.hash(&evolved));
    gate.expect(&[
        (create.clone(), NoPreviousData),
        (update, NewerData),
        (evolved.clone(), SameData),
        (delete.clone(), NewerData),
        (tombstone.clone(), Tombstone),
        (create, StaleData),
        (evolved, StaleData),
        (delete, SameData),
        (tombstone, StaleData),
    ]);
}
