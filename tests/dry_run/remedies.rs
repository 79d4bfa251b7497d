//! Records that a rule would lose or cannot read. Each test applies the settings that the advice prints.

use serde_json::{Value, json};

use crate::advice::{ANY_KEYS, summary, with};
use crate::support::{Record, StubRegistry};
use crate::{column, event, lines};

fn flags(settings: &[impl AsRef<str>]) -> Vec<&str> {
    settings.iter().flat_map(|setting| ["--set", setting.as_ref()]).collect()
}

/// Each `table.name = value` in `text`, as `--set` takes it.
fn printed_settings(text: &str) -> Vec<String> {
    let setting = |(at, _): (usize, &str)| {
        let name = text[..at].rsplit(' ').next().unwrap();
        let value = serde_json::Deserializer::from_str(&text[at + 3..]).into_iter::<Value>().next().unwrap();
        format!("{name}={}", value.unwrap())
    };
    text.match_indices(" = ").map(setting).collect()
}

/// Returns the settings after following the one piece of advice, which has `words`.
#[track_caller]
fn follow(file: &str, settings: &[&str], words: &[&str]) -> Vec<String> {
    let before = summary(file, settings);
    assert_eq!(before.matches("Advice:").count(), 1, "{before}");
    let (_, advice) = before.split_once("Advice:").unwrap();
    assert!(words.iter().all(|word| advice.contains(word)), "{advice}");
    let kept = if advice.contains("eplace the rule") { &[] } else { settings };
    let followed = Vec::from_iter(kept.iter().map(|&it| it.into()).chain(printed_settings(advice)));
    let after = summary(&file.repeat(2), &Vec::from_iter(followed.iter().map(String::as_str)));
    assert!(!after.contains("Advice:") && !after.contains("Invalid"), "{followed:?}\n{after}");
    followed
}

/// The indexes of the records that proceed, when the file is sent twice.
fn proceeding(file: &str, settings: &[impl AsRef<str>]) -> Vec<usize> {
    let actions = column(file.repeat(2), &flags(settings), "action");
    let actions = actions.as_array().unwrap();
    (0..actions.len()).filter(|&index| actions[index] == "proceed").collect()
}

/// The rule loses an event, and the advised one forwards each record once.
#[track_caller]
fn mends(file: &str, settings: &[&str], words: &[&str]) {
    let all = Vec::from_iter(0..file.lines().count());
    assert_ne!(proceeding(file, settings), all);
    assert_eq!(proceeding(file, &follow(file, settings, words)), all);
}

fn debezium_case(name: &str) -> (Vec<Value>, Vec<usize>) {
    let cases = include_str!("../fixtures/cases/debezium.jsonl").lines();
    let mut cases = cases.map(|line| serde_json::from_str::<Value>(line).unwrap());
    let case = cases.find(|case| case["name"] == name).unwrap();
    serde_json::from_value(json!([case["records"], case["first"]])).unwrap()
}

fn envelope(record: &Value) -> Option<Value> {
    serde_json::from_str(record["value"].as_str()?).ok()
}

/// As Debezium's `CloudEventsConverter` writes it: `source` becomes extensions, whose values are strings.
fn as_cloud_event(envelope: &Value) -> Value {
    let data = json!({"before": envelope["before"], "after": envelope["after"]});
    let mut event = json!({
        "specversion": "1.0",
        "type": "io.debezium.connector.DataChangeEvent",
        "time": "2026-03-14T09:00:00Z",
        "iodebeziumop": envelope["op"],
        "data": if envelope["op"] == "t" { Value::Null } else { data },
    });
    for (name, value) in envelope["source"].as_object().unwrap() {
        event[format!("iodebezium{}", name.replace('_', ""))] =
            if value.is_number() { value.to_string().into() } else { value.clone() };
    }
    event
}

#[test]
fn a_debezium_stream_leads_to_its_preset_whatever_the_rule() {
    let by_time = ["rule.id=key", "rule.time=value:/source/ts_ms", "rule.time_format=unix-ms"];
    for (name, preset) in [("postgres-open", "debezium-postgres"), ("mysql-open", "debezium-mysql")] {
        let (records, first) = debezium_case(name);
        let file = lines(records.clone());
        for settings in [&[][..], &by_time, &["rule.preset=debezium-sqlserver"]] {
            assert_eq!(proceeding(&file, &follow(&file, settings, &[preset])), first);
        }
        let wrap = |record: Value| match envelope(&record) {
            Some(envelope) => with(record, "value", json!({"schema": {}, "payload": envelope})),
            None => record,
        };
        let file = lines(records.into_iter().map(wrap));
        assert_eq!(proceeding(&file, &follow(&file, &[], &[preset, "with schemas on"])), first);
    }
}

#[test]
fn a_dead_letter_names_the_preset_of_each_connector() {
    for (connector, says) in [
        ("postgresql", r#"rule.preset = "debezium-postgres""#),
        ("mysql", r#"rule.preset = "debezium-mysql""#),
        ("sqlserver", r#"rule.preset = "debezium-sqlserver""#),
        ("mongodb", r#"rule.preset = "debezium-mongodb""#),
        ("oracle", "no preset"),
    ] {
        let errors = column(lines([json!({"op": "c", "source": {"connector": connector}})]), &[], "error");
        assert!(errors[0].as_str().unwrap().contains(says), "{errors}");
    }
}

#[test]
fn a_long_cause_gives_way_to_the_settings() {
    let change = as_cloud_event(&json!({"op": "c", "source": {"connector": "mysql"}}));
    let file = lines([with(change, "time", "\u{1}".repeat(48))]);
    let error = column(file, &["--set", "rule.id=type"], "error")[0].take();
    assert!(
        error.as_str().is_some_and(|error| error.len() < 600 && error.contains("rule.id = [")),
        "{error}"
    );
}

#[test]
fn debezium_as_cloud_events_forwards_each_change_once() {
    for name in ["postgres-open", "mysql-open"] {
        let (records, first) = debezium_case(name);
        let changes = Vec::from_iter(
            records.iter().enumerate().filter_map(|(index, record)| Some((index, envelope(record)?, record))),
        );
        let convert = |(_, envelope, record): &(_, Value, &Value)| {
            with((*record).clone(), "value", as_cloud_event(envelope))
        };
        let file = lines(changes.iter().map(convert));
        for settings in [&[][..], &["rule.id=key"], &["rule.preset=debezium-postgres"]] {
            let proceeded = proceeding(&file, &follow(&file, settings, &["as a CloudEvent"]));
            assert!(proceeded.iter().all(|&position| position < changes.len()));
            for (position, (index, envelope, _)) in changes.iter().enumerate() {
                // A new snapshot's reads all proceed, also those that a preset would ignore.
                let is_free = envelope["op"] == "r" && !first.contains(index);
                assert!(is_free || proceeded.contains(&position) == first.contains(index), "{name} {index}");
            }
        }
    }
}

#[test]
fn registry_framing_leads_to_the_registry() {
    let line = |name| {
        let record = Record::fixture(name);
        let headers = record.headers.iter().map(|(name, _)| json!([name, "\0\0\0\0\u{3}"]));
        let line = with(serde_json::from_str(&record.line()).unwrap(), "headers", Value::from_iter(headers));
        lines([with(line, "timestamp", 1)])
    };
    let registry = StubRegistry::start();
    let by_pointers = ["rule.id=value:/id", "rule.time=value:/at", "rule.content=value:/id"];
    for (name, framing) in [("avro", "prefix"), ("protobuf", "prefix"), ("avro-header", "header")] {
        let file = line(name);
        let before = summary(&file, &by_pointers);
        assert!(before.contains(&format!("its {framing} names schema")), "{before}");
        assert_eq!(before.matches("set schema.registry").count(), 2, "as the error and as advice: {before}");
        let after = summary(&file, &[&by_pointers[..], &[&registry.setting(), ANY_KEYS]].concat());
        assert!(after.contains("NoPreviousData") && !after.contains("Advice:"), "{after}");
    }
    let by_bytes = summary(&line("avro"), &["rule.id=key", "rule.time=timestamp", "rule.content=value"]);
    assert!(by_bytes.contains("set schema.registry") && by_bytes.contains("a replay"), "{by_bytes}");
}

#[test]
fn debezium_in_avro_leads_to_the_registry_and_then_to_its_preset() {
    let file =
        String::from_iter(["debezium-create", "debezium-update"].map(|name| Record::fixture(name).line()));
    assert!(summary(&file, &[]).contains("set schema.registry to"));
    let registry = StubRegistry::start();
    let setting = r#"rule.preset = "debezium-postgres""#;
    assert!(summary(&file, &[&registry.setting()]).contains(setting));
    assert_eq!(proceeding(&file, &[registry.setting(), setting.replace(' ', "")]), [0, 1]);
}

#[test]
fn notifications_that_hold_only_an_id() {
    for data in [Value::Null, json!({"orderId": 7}), json!({"id": "7", "url": "https://shop.example/7"})] {
        let file = lines([1, 2, 3].map(|second| event("orders/7", second, data.clone())));
        mends(&file, &[], &["only an id", r#"rule.content = ["type","data","time"]"#]);
    }
    let none_repeats_yet = lines([1, 2].map(|n| event(&format!("o{n}"), n, Value::Null)));
    follow(&none_repeats_yet, &[], &["only an id"]);

    let plain = lines([1, 2, 3].map(|at| json!({"order_id": 7, "event": "changed", "updated_at": at})));
    let recipe = [
        "rule.id=value:/order_id",
        "rule.time=value:/updated_at",
        "rule.time_format=unix-s",
        "rule.content=value",
        "rule.exclude=value:/updated_at",
    ];
    mends(&plain, &recipe, &["only an id", "rule.exclude = []"]);
}

#[test]
fn notifications_that_the_rule_cannot_read() {
    for file in [
        lines([1, 2].map(|at| json!({"orderId": 7, "updatedAt": at}))),
        lines([1, 2].map(|at| json!({"key": "7", "value": {"id": 7}, "timestamp": at}))),
        lines([1, 2].map(|second| event("", second, json!({"orderId": 7})))),
    ] {
        mends(&file, &[], &["only an id"]);
        let error = column(&file, &[], "error")[0].take();
        assert_eq!(proceeding(&file, &printed_settings(error.as_str().unwrap())), [0, 1], "{error}");
    }
}

#[test]
fn content_that_leaves_out_the_change() {
    let order = |n, status| event("a", n, json!({"total": 1, "status": status, "sentAt": n}));
    let file = lines([order(1, "new"), order(2, "paid")]);
    mends(&file, &["rule.content=data:/total"], &["differ in data:/status", r#""new" and "paid""#]);
    mends(&file, &[r#"rule.exclude=["data:/status","data:/sentAt"]"#], &[r#"= ["data:/sentAt"]"#]);
    assert!(summary(&file, &["rule.hash_from=data:/total"]).contains("remove rule.hash_from"));
    let types = lines([order(1, "new"), with(order(2, "new"), "type", "deleted")]);
    mends(&types, &["rule.content=data:/total"], &["differ in type"]);
}

#[test]
fn an_id_that_distinct_events_share() {
    let payment = |second, number| event("customer", second, json!({"paymentId": number, "amount": 5}));
    mends(&lines([payment(2, 1), payment(1, 2)]), &[], &[r#"rule.id = ["subject","data:/paymentId"]"#]);

    let [a, b] = ["a", "b"].map(|subject| with(event(subject, 1, json!({"n": 1})), "source", "/shop"));
    mends(&lines([a.clone(), b]), &["rule.id=source"], &["differ in subject"]);

    let first_seen = ["rule.mode=first-seen"];
    mends(&lines([a.clone(), with(a, "type", "paid")]), &first_seen, &["differ in type"]);
    let deposits = [1, 2].map(|n| event("a", n, json!({"amount": n})));
    mends(&lines(deposits.clone()), &first_seen, &["differ in data:/amount"]);
    let with_ids = deposits.map(|event| with(event.clone(), "id", event["time"].clone()));
    mends(&lines(with_ids), &first_seen, &[r#"rule.id = ["subject","id"]"#]);
}

#[test]
fn equal_events_with_ids_of_their_own() {
    let deposit = |n: u32, kind: &str| {
        let event = with(event("account", n, json!({"amount": 10})), "id", format!("e{n}"));
        with(with(event, "type", kind), "source", "/bank")
    };
    let maybe_retries = summary(&lines([1, 2].map(|n| deposit(n, "deposited"))), &[]);
    assert!(
        maybe_retries.contains("Note: Events with a CloudEvent id") && !maybe_retries.contains("Advice:")
    );
    let file = lines([1, 1, 2].map(|n| deposit(n, "deposited")));
    assert_eq!(proceeding(&file, &follow(&file, &[], &[r#"ids "e1" and "e2""#])), [0, 2]);
    assert!(
        !summary(&lines([1, 1, 2].map(|n| deposit(n, "balance.updated"))), &[]).contains("CloudEvent id")
    );
}

#[test]
fn a_pointer_that_takes_the_first_of_several_events() {
    let rule = [
        "rule.id=value:/Records/0/key",
        "rule.order=hex:value:/Records/0/seq",
        "rule.content=value:/Records/0/key",
    ];
    let record = |keys: &[&str]| json!({"Records": Value::from_iter(keys.iter().map(|key| json!({"key": key, "seq": "0A"})))});
    assert!(!summary(&lines([record(&["a"]), record(&["b", "b"])]), &rule).contains("Advice:"));
    let file = lines([record(&["a"]), record(&["a", "b"])]);
    mends(&file, &rule, &["first element of value:/Records", r#"line 2 has "a""#]);

    let point = lines([event("a", 1, json!({"at": [3, 4]}))]);
    assert!(!summary(&point, &[r#"rule.content=["data:/at/0","data:/at/1"]"#]).contains("Advice:"));
}
