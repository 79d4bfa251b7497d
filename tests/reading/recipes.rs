//! The recipes in docs/rules.md do what the page says, and forward nothing when their input is replayed.

use dedup_gate::rule::Action;
use dedup_gate::rule::Reason::{self, NewerData, NoPreviousData, SameData, StaleData, Tombstone};
use serde_json::{Value, json};

use crate::support::{Gate, Sample, plain, structured};

#[track_caller]
fn follow(heading: &str, steps: &[(Sample, Reason)]) {
    let (_, section) = include_str!("../../docs/rules.md").split_once(&format!("### {heading}\n")).unwrap();
    let recipe = section.split("```").nth(1).unwrap().strip_prefix("toml").unwrap();
    let mut gate = Gate::new(toml::from_str::<Value>(recipe).unwrap()["rule"].take());
    gate.expect(steps);
    for (step, (sample, _)) in steps.iter().enumerate() {
        assert_eq!(gate.decide(sample).action(), Action::Ignore, "step {step} of the replay");
    }
}

fn event(second: u32, data: Value) -> Sample {
    structured(&format!(r#""time":"2026-03-14T09:20:{second:02}Z","data":{data}"#))
}

#[test]
fn versioned_entities() {
    let order = |at, sku| event(at, json!({"sentAt": at, "lines": [{"sku": sku, "checkedAt": at}]}));
    let steps = [
        (order(1, "a"), NoPreviousData),
        (order(2, "a"), SameData),
        (order(3, "b"), NewerData),
        (order(4, "a"), NewerData),
    ];
    follow("Versioned entities", &steps);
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
fn version_numbers() {
    let order = |at, version| event(at, json!({"version": version}));
    let steps = [(order(5, 9), NoPreviousData), (order(4, 10), NewerData), (order(6, 9), StaleData)];
    follow("Version numbers", &steps);
}

#[test]
fn dapr() {
    let order = |at, seq, total| event(at, json!({"orderId": 7, "seq": seq, "total": total}));
    let steps = [
        (order(1, 1, 10), NoPreviousData),
        (order(1, 2, 20), NewerData),
        (order(1, 3, 10), NewerData),
        // A retry overtakes the next change.
        (order(3, 3, 10), SameData),
        (order(2, 4, 30), NewerData),
        (order(4, 5, 40), NewerData),
    ];
    follow("Dapr", &steps);
}

#[test]
fn debezium() {
    let key = r#"{"id":7}"#;
    let change = |op, lsn, total: Option<u32>| {
        let after = total.map(|total| json!({"id": 7, "total": total}));
        plain(json!({"op": op, "source": {"lsn": lsn, "ts_ms": lsn}, "after": after}).to_string()).key(key)
    };
    follow(
        "Debezium",
        &[
            (change("c", 1, Some(1)), NoPreviousData),
            (change("u", 2, Some(1)), NewerData),
            (change("r", 3, Some(1)), SameData),
            (change("d", 4, None), NewerData),
            (Sample::default().key(key), Tombstone),
            (change("c", 5, Some(2)), NewerData),
            (Sample { key: None, ..change("t", 6, None) }, NoPreviousData),
            (change("r", 7, Some(2)), NewerData),
        ],
    );
}
