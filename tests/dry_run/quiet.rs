//! A rule that fits gets no advice, even with retries, late events and a replay.

use serde_json::{Value, json};

use crate::advice::{ANY_KEYS, summary, with};
use crate::{event, lines};

#[track_caller]
fn assert_quiet(name: &str, records: Vec<Value>, settings: &[String]) -> String {
    let settings = Vec::from_iter(settings.iter().map(String::as_str).chain([ANY_KEYS]));
    let summary = summary(&lines(records).repeat(2), &settings);
    assert!(!summary.contains("Advice:"), "{name}: {summary}");
    summary
}

/// One delivery of an order's version, as the recipe's producer would send it.
fn delivery(recipe: &str, order: u32, version: u32, serial: u32) -> Value {
    let status = ["new", "paid", "packed", "shipped"][version as usize];
    let data = json!({"orderId": order, "status": status});
    let event = |data| with(event(&format!("o{order}"), version, data), "id", format!("e{serial}"));
    match recipe {
        "Versioned entities" => event(with(data, "sentAt", serial)),
        "Once for each invoice and action" => {
            with(event(json!({"invoiceNumber": order, "amount": 5, "sentAt": serial})), "type", status)
        }
        "Plain JSON topics" => json!({"orderNumber": order, "updatedAt": version, "status": status}),
        "An outbox" => json!({
            "createdAt": format!("2026-03-14 10:20:0{version}"),
            "payload": with(data, "sentAt", serial).to_string(),
        }),
        "Version numbers" => event(with(data, "version", version)),
        "Dapr" => with(event(with(data, "seq", version)), "subject", Value::Null),
        "Debezium" => {
            let source = json!({"connector": "postgresql", "lsn": 1 + order * 4 + version, "ts_ms": 1});
            json!({"key": {"id": order}, "value": {"op": "u", "source": source, "after": data}})
        }
        _ => panic!("add records for the recipe {recipe:?}"),
    }
}

#[test]
fn each_recipe_of_the_docs() {
    let (_, page) = include_str!("../../docs/rules.md").split_once("\n## Recipes\n").unwrap();
    let recipes = Vec::from_iter(page.split("\n## ").next().unwrap().split("\n### ").skip(1));
    assert!(recipes.len() >= 7);
    for section in recipes {
        let name = section.lines().next().unwrap();
        let recipe: Value =
            toml::from_str(section.split("```").nth(1).unwrap().strip_prefix("toml").unwrap()).unwrap();
        let rule = recipe["rule"].as_object().unwrap();
        let settings = Vec::from_iter(rule.iter().map(|(setting, value)| format!("rule.{setting}={value}")));
        let arrivals = (0..10).flat_map(|order| [0, 0, 1, 3, 2, 3].map(|version| (order, version)));
        let records =
            arrivals.zip(0..).map(|((order, version), serial)| delivery(name, order, version, serial));
        let summary = assert_quiet(name, records.collect(), &settings);
        assert!(!summary.contains("Invalid") && !summary.contains("Note:"), "{name}: {summary}");
    }
}

#[test]
fn each_preset_and_each_stream_with_its_own_rule() {
    let files =
        [include_str!("../fixtures/cases/debezium.jsonl"), include_str!("../fixtures/cases/rules.jsonl")];
    for line in files.into_iter().flat_map(str::lines) {
        let case: Value = serde_json::from_str(line).unwrap();
        let (name, records, settings): (String, _, Vec<String>) =
            serde_json::from_value(json!([case["name"], case["records"], case["settings"]])).unwrap();
        assert_quiet(&name, records, &settings);
    }
}
