//! What `rpk topic consume` prints, and what kafka-ui saves.

use serde_json::{Value, json};

use crate::{column, dry_run, event, lines, story, story_reasons};

const BY_TIMESTAMP: [&str; 4] = ["--set", "rule.time=timestamp", "--set", "rule.tombstones=forward"];

fn pretty(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record:#}\n")).collect()
}

fn kafka_ui(offset: usize, value: &Value) -> Value {
    json!({"Value": value.to_string(), "Offset": offset, "Partition": 0, "Headers": {}})
}

#[test]
fn rpk_leaves_out_what_is_null() {
    let headers = json!([{"key": "ce_specversion", "value": "1.0"}, {"key": "ce_subject", "value": "a"}]);
    let records = [
        json!({"key": "a", "value": "{\"n\":1}", "headers": headers, "timestamp": 2000}),
        json!({"key": "a", "value": "{\"n\":2}", "headers": headers, "timestamp": 1000}),
        json!({"value": event("a", 1, json!({"n": 3})).to_string(), "timestamp": 3000}),
        json!({"key": "a", "timestamp": 4000}),
        json!({"timestamp": 5000}),
    ]
    .map(|mut record| {
        record["topic"] = "t".into();
        record["partition"] = 0.into();
        record["offset"] = 0.into();
        record
    });
    for file in [pretty(records.clone()), lines(records)] {
        let reasons = json!(["NoPreviousData", "StaleData", "NewerData", "Tombstone", "Invalid"]);
        assert_eq!(column(&file, &BY_TIMESTAMP, "reason"), reasons);
        assert_eq!(column(&file, &BY_TIMESTAMP, "code")[4], "tombstone");
    }
}

#[test]
fn kafka_ui_has_capitals_and_writes_the_timestamp_as_text() {
    let headers = json!({"ce_specversion": "1.0", "ce_subject": "a"});
    let records = [
        json!({"Value": "1", "Key": "a", "Headers": headers, "Timestamp": "2026-05-02T07:30:00.002Z"}),
        json!({"Content": "2", "Headers": headers, "Timestamp": "2026-05-02T07:30:00.001Z"}),
        json!({"Value": "3", "Headers": headers, "Timestamp": "2026-05-02T07:30:00.003Z"}),
        json!({"Key": "a", "Headers": {}, "Timestamp": "2026-05-02T07:30:00.004Z"}),
    ]
    .map(|mut record| {
        record["Partition"] = 0.into();
        record["Offset"] = 0.into();
        record
    });
    for file in [pretty(records.clone()).replace("  ", "\t"), format!("{:#}", json!(records))] {
        let reasons = json!(["NoPreviousData", "StaleData", "NewerData", "Tombstone"]);
        assert_eq!(column(file, &BY_TIMESTAMP, "reason"), reasons);
    }
}

#[test]
fn plain_json_may_have_members_of_the_same_names() {
    let file = lines([
        json!({"n": 1, "Key": "k", "Value": 5}),
        json!({"n": 2, "partition": 1, "offset": 2, "value": 5}),
        json!({"n": 3, "topic": "t", "Content": "text"}),
    ]);
    let rule = ["--set", "rule.id=value:/n", "--set", "rule.mode=first-seen"];
    assert_eq!(column(file, &rule, "id"), json!(["1", "2", "3"]));
}

#[test]
fn an_export_that_lacks_the_bytes_says_how_to_get_them() {
    let rpk = |rest| format!(r#"{{"topic":"t","partition":0,"offset":0,{rest}}}"#);
    for (file, way_on) in [
        (rpk(r#""key":"a","value_size":7"#), "without --meta-only"),
        (rpk(r#""value":"\u0000\u0000\u0000\u0000\u0003\ufffd""#), "--input, and set schema.registry"),
        ("Value,Offset,Key,Partition,Headers,Timestamp".into(), "export as JSON"),
    ] {
        let errors = column(file, &BY_TIMESTAMP, "error");
        assert!(errors[0].as_str().unwrap().contains(way_on), "{errors}");
    }
}

#[test]
fn an_unwrapped_array_and_falling_offsets_are_noted() {
    let mut records = Vec::from_iter(story().iter().enumerate().map(|(offset, it)| kafka_ui(offset, it)));
    assert!(!dry_run(lines(records.clone()), &[]).stdout.contains("Note:"));
    let array = format!("\n{:#}", json!(records));
    assert_eq!(column(&array, &[], "reason"), story_reasons());
    let report = dry_run(array, &[]).stdout;
    assert!(report.contains("Unwrapped the JSON array on line 2") && !report.contains("newest"), "{report}");
    records.reverse();
    assert!(dry_run(lines(records), &[]).stdout.contains("newest record first"));
}
