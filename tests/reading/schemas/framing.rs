use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use dedup_gate::rule::Reason::{NewerData, NoPreviousData, SameData, StaleData};
use serde_json::{Value, json};

use super::{fixture, framed, gate, sorts_into};
use crate::support::{Gate, Sample, binary, plain, structured};

#[test]
fn json_schema_records_compare_by_meaning() {
    sorts_into(json!({"id": ["value:/id"]}), &[&["json", "json-evolved", "json-header"], &["json-changed"]]);
    gate(json!({})).sorts_into(&[&[fixture("json"), plain(r#"{"n":1,"id":"o-7"}"#)]]);
}

#[test]
fn a_cloudevents_data_is_decoded_however_it_is_carried() {
    let (order, in_header) = (fixture("avro").value.unwrap(), fixture("avro-header"));
    let frame = in_header.record().headers.get("__value_schema_id").unwrap();
    let carriers = [
        binary(&order).labelled("application/avro"),
        binary(in_header.value.as_ref().unwrap()).header("__value_schema_id", frame),
        structured(&format!(r#""data_base64":"{}""#, BASE64.encode(fixture("avro-retry").value.unwrap()))),
    ];
    let mut gate =
        gate(json!({"id": ["data:/id"], "content": ["data"], "exclude": ["data:/at", "data:/version"]}));
    assert!(carriers.iter().all(|sample| gate.id(sample) == "o-7"));
    gate.sorts_into(&[&carriers, &[binary(fixture("avro-paid").value.unwrap())]]);
}

#[test]
fn the_last_header_wins_and_a_null_one_leaves_the_prefix() {
    let mut gate = gate(json!({"id": ["value:/id"]}));
    let prefixed = fixture("avro").value.unwrap();
    let (frame, bare) = prefixed.split_at(5);
    assert_eq!(
        gate.id(&plain(bare).header("__value_schema_id", "x").header("__value_schema_id", frame)),
        "o-7"
    );
    let mut null_header = plain(&prefixed);
    null_header.headers.push(b"__value_schema_id", None);
    assert_eq!(gate.id(&null_header), "o-7");
    gate.refuses(
        &plain(&prefixed).header("__value_schema_id", "x"),
        "invalid-encoding",
        "holds no schema id",
    );
}

#[test]
fn a_record_without_a_frame_is_read_as_without_a_registry() {
    let settings = json!({"id": ["key"], "time": "timestamp", "content": ["value"]});
    for value in [&br#"{"n":1}"#[..], b"text", b"\0\0\0", b"\0\0\0\0\0\0\0\0\x07{}"] {
        let sample = plain(value).key(b"\0\0\0\x07\xd0");
        assert_eq!(gate(settings.clone()).read(&sample), Gate::new(settings.clone()).read(&sample));
    }
}

#[test]
fn a_record_waits_only_for_a_schema_that_the_rule_needs() {
    let unknown = framed("x");
    assert!(gate(json!({})).read(&unknown).unwrap_err().is_waiting());
    assert!(gate(json!({"hash_from": "timestamp"})).read(&unknown).is_ok());
    let tombstone = Sample { key: unknown.value, ..Sample::default() };
    assert!(
        gate(json!({"id": ["key:/n"], "tombstones": "forward"})).read(&tombstone).unwrap_err().is_waiting()
    );
}

#[test]
fn without_a_registry_the_dead_letter_names_the_setting() {
    for name in ["avro", "avro-header"] {
        Gate::default().refuses(&fixture(name), "not-a-cloudevent", "set schema.registry");
        for id in ["value:/id", "key:/bin"] {
            Gate::new(json!({"id": [id]})).refuses(&fixture(name), "not-json", "set schema.registry");
        }
    }
    let with_registry = gate(json!({"id": ["subject"]})).read(&fixture("avro")).unwrap_err();
    assert!(!with_registry.message.contains("schema.registry"), "{with_registry:?}");
}

/// State holds these hashes, so a change to them needs a new format.
#[test]
fn hashes_stay_as_they_are() {
    let hashes = ["avro", "avro-kinds", "protobuf-unknown-5", "protobuf-kinds"]
        .map(|name| BASE64.encode(&gate(json!({})).hash(&fixture(name))[..12]));
    assert_eq!(hashes, ["P6hTh0kGfbRz1rpm", "whz8rFsmWm+uSM5/", "H4SnfTGeXhnw5kFk", "FQOhGpddseHg2upO"]);
}

#[test]
fn the_recipe_in_the_manual_ignores_a_full_replay() {
    let recipe =
        include_str!("../../../docs/schemas.md").split("```").nth(1).unwrap().strip_prefix("toml").unwrap();
    for format in ["avro", "protobuf"] {
        let stream = ["", "-header", "-paid", "-evolved", "-retry", "-paid"]
            .map(|name| fixture(&format!("{format}{name}")));
        let reasons = [NoPreviousData, SameData, NewerData, StaleData, StaleData, SameData];
        let replayed = [StaleData, StaleData, SameData, StaleData, StaleData, SameData];
        let steps = stream.iter().cycle().cloned().zip(reasons.into_iter().chain(replayed));
        gate(toml::from_str::<Value>(recipe).unwrap()["rule"].take()).expect(&Vec::from_iter(steps));
    }
}
