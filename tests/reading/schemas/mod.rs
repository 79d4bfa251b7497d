//! Avro, Protobuf and JSON Schema. `make_fixtures.py` says what each named record holds.

mod avro;
mod debezium;
mod framing;
mod positions;
mod protobuf;
mod types;
mod unreadable;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use dedup_gate::event::Invalid;
use dedup_gate::event::schema::{Schema, SchemaId, SchemaSource};
use serde_json::{Value, json};

use crate::support::{Gate, Sample, plain};

static FIXTURES: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("fixtures.json")).unwrap());

/// The id of the schema that [`gate_with`] is given.
const OWN_ID: u32 = 1000;

#[derive(Debug)]
struct Schemas(HashMap<String, Arc<Schema>>);

impl SchemaSource for Schemas {
    fn schema(&self, id: SchemaId) -> Result<Arc<Schema>, Invalid> {
        self.0.get(&id.to_string()).cloned().ok_or_else(|| Invalid::waiting(format!("for {id}")))
    }
}

fn fixture_schemas() -> Schemas {
    let routes = &FIXTURES["routes"];
    let text = |answer: &Value| answer["schema"].as_str().unwrap().to_owned();
    let compile = |(route, answer): (&String, &Value)| {
        let references = answer["references"].as_array().into_iter().flatten().map(|reference| {
            text(&routes[format!("/subjects/{}/versions/1", reference["subject"].as_str().unwrap())])
        });
        let schema_type = answer["schemaType"].as_str().unwrap_or("AVRO");
        let schema = Schema::compile(schema_type, &text(answer), &Vec::from_iter(references)).unwrap();
        (route.rsplit('/').next().unwrap().into(), Arc::new(schema))
    };
    Schemas(
        routes
            .as_object()
            .unwrap()
            .iter()
            .filter(|(route, _)| route.starts_with("/schemas"))
            .map(compile)
            .collect(),
    )
}

/// A rule that needs nothing but a value, unless `settings` say more.
fn gate_on(schemas: Schemas, mut settings: Value) -> Gate {
    for (name, default) in
        [("id", json!(["timestamp"])), ("time", json!("timestamp")), ("content", json!(["value"]))]
    {
        settings.as_object_mut().unwrap().entry(name).or_insert(default);
    }
    Gate::new(settings).with_schemas(Arc::new(schemas))
}

fn gate(settings: Value) -> Gate {
    gate_on(fixture_schemas(), settings)
}

/// For records from [`framed`].
fn gate_with(schema_type: &str, text: &str, settings: Value) -> Gate {
    let schema = Schema::compile(schema_type, text, &[]).unwrap();
    gate_on(Schemas([(OWN_ID.to_string(), Arc::new(schema))].into()), settings)
}

fn framed(payload: impl AsRef<[u8]>) -> Sample {
    plain([&[0][..], &OWN_ID.to_be_bytes(), payload.as_ref()].concat())
}

fn fixture(name: &str) -> Sample {
    let fixture = FIXTURES["records"].get(name).unwrap();
    let bytes = |text: &Value| text.as_str().map(|text| BASE64.decode(text).unwrap());
    let sample = Sample { key: bytes(&fixture["key"]), value: bytes(&fixture["value"]), ..Sample::default() };
    let headers = fixture["headers"].as_array().into_iter().flatten();
    headers.fold(sample, |sample, pair| sample.header(pair[0].as_str().unwrap(), bytes(&pair[1]).unwrap()))
}

/// The fixtures of one group hash alike, and those of different groups do not.
#[track_caller]
fn sorts_into(settings: Value, groups: &[&[&str]]) {
    let groups =
        Vec::from_iter(groups.iter().map(|names| Vec::from_iter(names.iter().map(|name| fixture(name)))));
    gate(settings).sorts_into(&Vec::from_iter(groups.iter().map(Vec::as_slice)));
}

#[track_caller]
fn assert_finds(name: &str, expected: &[(&str, &str)]) {
    for (pointer, text) in expected {
        assert_eq!(gate(json!({"id": [format!("value:{pointer}")]})).id(&fixture(name)), *text, "{pointer}");
    }
}
