//! Avro and Protobuf. A tab parts the input into a schema and a payload.
#![no_main]

use std::sync::{Arc, LazyLock};

use dedup_gate_fuzz::event::schema::{Decoded, Schema, SchemaFrame, SchemaId, SchemaSource};
use dedup_gate_fuzz::event::{Field, Invalid, Record, json};
use dedup_gate_fuzz::rule::{Rule, Scratch};

const SETTINGS: [&str; 3] = [
    r#"{"id":["timestamp"],"mode":"first-seen","content":["value"],"exclude":["value:/a/b","value:/b/*/a"]}"#,
    r#"{"id":["value:/a/a | value:/b/0 | key:"],"time":"value:/c | timestamp","time_zone":"Europe/Oslo"}"#,
    r#"{"id":["timestamp"],"time":"timestamp","content":["value:/a","value:/b","value:/c","value:/d/a"]}"#,
];

static RULES: LazyLock<[Rule; 3]> = LazyLock::new(|| {
    SETTINGS.map(|settings| Rule::compile(&serde_json::from_str(settings).unwrap()).unwrap())
});

#[derive(Debug)]
struct OneSchema(Arc<Schema>);

impl SchemaSource for OneSchema {
    fn schema(&self, _: SchemaId) -> Result<Arc<Schema>, Invalid> {
        Ok(self.0.clone())
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(tab) = memchr::memchr(b'\t', input) else { return };
    let text = String::from_utf8_lossy(&input[..tab]);
    let schema_type = if text.starts_with(['{', '[', '"']) { "AVRO" } else { "PROTOBUF" };
    let Ok(schema) = Schema::compile(schema_type, &text, &[]).map(Arc::new) else { return };
    let value = [&[0, 0, 0, 0, 1], &input[tab + 1..]].concat();

    // Whatever decodes reads as valid JSON, and what does not is refused under every rule.
    let decoded = Decoded::new(schema.clone(), SchemaFrame::find(None, &value).unwrap().unwrap(), &value);
    if let Some(Field::Json(text)) = decoded.as_ref().ok().and_then(|decoded| decoded.field(&value, None)) {
        // A message's unknown fields add one level of nesting.
        let skipped = json::skip(text, 0);
        assert!(skipped == Ok((text, text.len())) || skipped == Err(json::Error::TOO_DEEP));
    }
    let record = Record { key: Some(&value), value: Some(&value), ..Record::default() };
    let mut used = Scratch::default();
    for rule in &*RULES {
        let rule = rule.clone().with_schemas(Some(Arc::new(OneSchema(schema.clone()))));
        let read = rule.read(&record, 1 << 42, &mut used, &mut Vec::new());
        assert_eq!(read, rule.read(&record, 1 << 42, &mut Scratch::default(), &mut Vec::new()));
        match read {
            Ok(_) => assert!(decoded.is_ok()),
            Err(invalid) => {
                assert!(invalid.message.len() < 600 && !invalid.message.contains(char::is_control))
            }
        }
    }
});
