//! Each piece of advice comes with an example and a setting, and goes away once that is set.

use std::collections::HashSet;

use dedup_gate::rule::Placement;
use serde_json::{Value, json};

use crate::support::{Keying, Shape, Workload};
use crate::{dry_run, event, lines};

/// Silences the advice on keys, which is about traffic and not about the rule.
pub const ANY_KEYS: &str = "state.placement=input-partition";

pub fn summary(file: &str, settings: &[&str]) -> String {
    let settings = settings.iter().flat_map(|setting| ["--set", setting]);
    dry_run(file, &settings.chain(["--json"]).collect::<Vec<_>>()).stderr
}

#[track_caller]
fn advises(file: &str, settings: &[&str], words: &[&str], remedy: &str) {
    let before = summary(file, settings);
    assert!(
        before.matches("Advice:").count() == 1 && words.iter().all(|word| before.contains(word)),
        "{before}"
    );
    let after = summary(file, &[settings, &[remedy]].concat());
    assert!(!after.contains("Advice:"), "{after}");
}

#[track_caller]
fn advises_setting(file: &str, settings: &[&str], example: &str, setting: &str) {
    advises(file, settings, &[example, setting], &setting.replace(" = ", "="));
}

pub fn with(mut event: Value, name: &str, value: impl Into<Value>) -> Value {
    event[name] = value.into();
    event
}

fn kcat(key: &str, partition: u32, event: &Value) -> Value {
    json!({"topic": "t", "partition": partition, "offset": 0, "key": key, "payload": event.to_string()})
}

#[test]
fn healthy_traffic_gets_no_advice() {
    let line = |event| {
        String::from_utf8(Shape::Structured.render(event, Keying::Subject).value.unwrap()).unwrap() + "\n"
    };
    let mut times = HashSet::new();
    let events = Workload::standard(1).take(5000).filter(|event| times.insert((event.id, event.time)));
    let file: String = events.map(line).collect();
    let summary = summary(&file, &[]);
    assert!(!summary.contains("Advice:"), "{summary}");
}

#[test]
fn an_id_that_is_new_for_each_delivery() {
    let deliveries = |count: u32| {
        let order = |delivery: u32| event(&format!("d{delivery}"), 1, json!({"orderId": delivery / 2}));
        (0..count).map(order)
    };
    let setting = r#"rule.id = ["data:/orderId"]"#;
    advises_setting(
        &lines(deliveries(4)),
        &[],
        r#"line 1 and line 2 have the same content, under the ids "d0" and "d1""#,
        setting,
    );
    advises_setting(&lines(deliveries(30_000)), &[], "same content", setting);
    let by_event_id = (0..6).map(|delivery| with(event("a", 1, json!(1)), "id", format!("e{delivery}")));
    advises_setting(&lines(by_event_id), &["rule.id=id"], "\"e1\"", r#"rule.id = ["subject"]"#);
}

#[test]
fn a_field_that_is_the_only_difference() {
    let version = |n: u32| {
        event("a", n, json!({"total": 1, "try": n, "lines": [{"q": 1, "sent/at": n}, {"sent/at": n + 1}]}))
    };
    let setting = r#"rule.exclude = ["data:/try","data:/lines/*/sent~1at"]"#;
    advises_setting(
        &lines((0..5).map(version)),
        &["rule.exclude=data:/try"],
        r#"have "0" and "1" there"#,
        setting,
    );

    let plain = |n: u32| json!({"number": n % 2, "total": 1, "at": n});
    let rule =
        ["rule.id=value:/number", "rule.time=value:/at", "rule.time_format=unix-s", "rule.content=value"];
    advises_setting(&lines((0..8).map(plain)), &rule, "6 of the 6", r#"rule.exclude = ["value:/at"]"#);
}

#[test]
fn several_fields_of_noise_are_excluded_together() {
    let payload = |n| json!({"total": 1, "trace_id": format!("t{n}"), "publishedAt": n}).to_string();
    let file = lines((0..5).map(|n| event("a", n, json!({"payload": payload(n)}))));
    let setting = r#"rule.exclude = ["data:/payload/publishedAt","data:/payload/trace_id"]"#;
    advises_setting(&file, &[], "4 of the 4", setting);
}

#[test]
fn a_field_that_is_the_real_change_is_not_noise() {
    for name in ["status", "count", "price", "deliveredAt", "emailSentAt", "loginAttempt", "assigneeId", "on"]
    {
        let file = lines((0..5).map(|n| event("a", n, json!({name: n, "unit": "kg"}))));
        assert!(!summary(&file, &[]).contains("Advice:"), "{name}");
    }
    let sent =
        |n: u32| event(&format!("a{}", n / 2), n, json!({"n": n / 2, "sentAt": (n % 2 == 1).then_some(n)}));
    assert!(!summary(&lines((0..10).map(sent)), &[]).contains("Advice:"));
    let only_a_stamp = lines((0..5).map(|n| event("7", n, json!({"id": 7, "updatedAt": n}))));
    assert!(!summary(&only_a_stamp, &[]).contains("Advice:"));
}

#[test]
fn other_content_at_an_equal_time() {
    let first = event("a", 1, json!(1));
    let two_types = lines([first.clone(), with(first.clone(), "type", "paid")]);
    advises_setting(&two_types, &[], r#"the types "updated" and "paid""#, r#"rule.id = ["subject","type"]"#);
    advises_setting(&lines([first, event("a", 1, json!(2))]), &[], "line 2", r#"rule.same_time = "proceed""#);
}

#[test]
fn keys_that_are_not_ids() {
    let file = lines([kcat("tenant", 0, &event("a", 1, json!(1)))]);
    let example = r#"line 1 has the id "a" and the key "tenant""#;
    advises_setting(&file, &[], example, r#"state.placement = "input-partition""#);
    advises_setting(&file, &["rule.tombstones=forward"], "wrong id", r#"rule.id = ["key"]"#);

    let keyed_by_json = lines([kcat(r#"{"id":"a"}"#, 0, &event("a", 1, json!(1)))]);
    let into_key = summary(&keyed_by_json, &["rule.tombstones=forward", "rule.id=key:/id", ANY_KEYS]);
    assert!(!into_key.contains("Advice:"), "{into_key}");

    let spread = lines([0, 1].map(|partition| kcat("a", partition, &event("a", 1, json!(1)))));
    advises_setting(
        &spread,
        &["state.placement=input-partition"],
        "partitions 0 and 1",
        r#"state.placement = "murmur2""#,
    );
}

#[test]
fn another_producers_partitioner() {
    for placement in [Placement::Crc32, Placement::Fnv1a] {
        let record = |n: u32| {
            let id = format!("order-{n}");
            kcat(&id, placement.home(id.as_bytes(), 6).unwrap(), &event(&id, 1, json!(n)))
        };
        advises_setting(
            &lines((0..40).map(record)),
            &[],
            " of 6",
            &format!("state.placement = \"{}\"", placement.name()),
        );
    }
}

#[test]
fn a_content_selector_that_never_finds_anything() {
    let file = lines([1, 2].map(|total| event("a", total, json!({"total": total}))));
    advises(
        &file,
        &["rule.content=data:/totl"],
        &["data:/totl found no value", "rule.content"],
        "rule.content=data:/total",
    );
}
