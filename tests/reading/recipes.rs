//! The recipes in docs/rules.md do what the page says.

use dedup_gate::rule::Reason::{self, NewerData, NoPreviousData, SameData, StaleData, Tombstone};
use serde_json::{Value, json};

use crate::support::{Gate, Sample, plain, structured, with_data};

#[track_caller]
fn follow(heading: &str, steps: &[(Sample, Reason)]) {
    let (_, section) = include_str!("../../docs/rules.md").split_once(&format!("### {heading}\n")).unwrap();
    let recipe = section.split("```").nth(1).unwrap().strip_prefix("toml").unwrap();
    Gate::new(toml::from_str::<Value>(recipe).unwrap()["rule"].take()).expect(steps);
}

#[test]
fn versioned_entities() {
    let order = |n| with_data(&json!({"sentAt": n, "lines": [{"sku": "a", "checkedAt": n}]}).to_string());
    follow("Versioned entities", &[(order(1), NoPreviousData), (order(2), SameData)]);
}

#[test]
fn once_for_each_invoice_and_action() {
    let invoice = |action, amount| {
        structured(&format!(
            r#""time":null,"type":"{action}","data":{{"invoiceNumber":7,"amount":{amount}}}"#
        ))
    };
    let steps = [
        (invoice("sent", 1), NoPreviousData),
        (invoice("paid", 1), NoPreviousData),
        (invoice("paid", 2), StaleData),
    ];
    follow("Once for each invoice and action", &steps);
}

#[test]
fn plain_json_topics() {
    let order = |at, total| plain(json!({"orderNumber": 7, "updatedAt": at, "total": total}).to_string());
    follow(
        "Plain JSON topics",
        &[(order(1, 1), NoPreviousData), (order(2, 1), SameData), (order(3, 2), NewerData)],
    );
}

#[test]
fn an_outbox() {
    let row = |minute, payload: Value| {
        let value =
            json!({"createdAt": format!("2026-03-14 10:{minute}:01"), "payload": payload.to_string()});
        plain(value.to_string()).key(r#"{"orderId":7}"#)
    };
    let stream = |sent_at| {
        [
            row(20, json!({"orderId": 7, "total": 12, "sentAt": sent_at})),
            row(21, json!({"orderId": 7, "total": 15, "sentAt": sent_at})),
            row(22, json!({"cancelled": true, "sentAt": sent_at})),
        ]
    };
    let reasons = [NoPreviousData, NewerData, NewerData, StaleData, StaleData, SameData];
    follow("An outbox", &Vec::from_iter(stream(1).into_iter().chain(stream(2)).zip(reasons)));
}

#[test]
fn dapr() {
    let order = |total| structured(&format!(r#""subject":null,"data":{{"orderId":7,"total":{total}}}"#));
    follow("Dapr", &[(order(1), NoPreviousData), (order(1), SameData), (order(2), NewerData)]);
}

#[test]
fn debezium() {
    let key = r#"{"id":7}"#;
    let change = |op, at, after| {
        plain(json!({"op": op, "source": {"ts_ms": at}, "after": after}).to_string()).key(key)
    };
    let row = |total| json!({"id": 7, "total": total});
    follow(
        "Debezium",
        &[
            (change("c", 1, row(1)), NoPreviousData),
            (change("u", 1, row(2)), NewerData),
            (change("r", 2, row(2)), SameData),
            (change("d", 3, Value::Null), NewerData),
            (Sample::default().key(key), Tombstone),
            (change("c", 4, row(2)), NewerData),
        ],
    );
}
