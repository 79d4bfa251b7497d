//! Whole records under several rules. Tabs part the input into a value, then header names and values.
#![no_main]

use std::sync::LazyLock;

use dedup_gate_fuzz::event::{self, HeadersBuf, Record};
use dedup_gate_fuzz::rule::{MAX_ID_BYTES, Rule, Scratch};

const SETTINGS: [&str; 11] = [
    "{}",
    r#"{"id":["data:/a","type"],"exclude":["data:/a/b","data:/b/*/a","data:/b/0"]}"#,
    r#"{"id":["value:/a"],"time":"value:/b","time_format":"unix-ms","content":["value","data:/b/1"]}"#,
    r#"{"id":["data"],"mode":"first-seen","content":["data:/b","ext","header:h"],"exclude":["data:/b/a"]}"#,
    r#"{"id":["key"],"time":"timestamp","hash_from":"data:/a"}"#,
    r#"{"id":["value:/a/a | data:/b/0/a | key:"],"time":"value:/b | time","time_zone":"Europe/Oslo","content":["data:/a | value"]}"#,
    r#"{"id":["key"],"order":["value:/a","hex:value:/b/0","text:value:/b/1 | key"],"content":["value"]}"#,
    r#"{"preset":"debezium-postgres"}"#,
    r#"{"preset":"debezium-mysql"}"#,
    r#"{"preset":"debezium-sqlserver"}"#,
    r#"{"preset":"debezium-mongodb"}"#,
];

static RULES: LazyLock<[Rule; 11]> = LazyLock::new(|| {
    SETTINGS.map(|settings| Rule::compile(&serde_json::from_str(settings).unwrap()).unwrap())
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.trim_ascii_end().split(|&byte| byte == b'\t');
    let (value, mut headers) = (parts.next(), HeadersBuf::default());
    while let Some(name) = parts.next() {
        headers.push(name, parts.next());
    }
    let record = Record { key: Some(b"k"), value, headers: headers.as_headers(), timestamp_ms: 0 };
    let mut used = Scratch::default();
    for rule in &*RULES {
        let mut id = Vec::new();
        let read = rule.read(&record, 1 << 42, &mut used, &mut id);
        assert_eq!(read, rule.read(&record, 1 << 42, &mut Scratch::default(), &mut Vec::new()));
        match read {
            Ok(_) => assert!((1..=MAX_ID_BYTES).contains(&id.len())),
            Err(invalid) => assert!(
                id.is_empty() && invalid.message.len() < 600 && !invalid.message.contains(char::is_control)
            ),
        }
    }
    let _ = (event::attribute(&record, "ext"), event::data(&record));
});
