//! The streams of `tests/fixtures/cases`, one a line. Their right decisions are model-labelled.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{dry_run, lines};

#[derive(Deserialize)]
struct Case {
    name: String,
    settings: Vec<String>,
    records: Vec<Value>,
    #[serde(flatten)]
    expected: Expected,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Expected {
    /// Each record's reason, or else its action.
    Decisions { expect: Vec<String> },
    /// `first` lists the records that must proceed, and `table` the rows that they leave.
    Table { first: Vec<usize>, table: BTreeMap<String, Value> },
}

fn cases(file: &str) -> Vec<Case> {
    file.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn decide(settings: &[String], records: &[Value]) -> Vec<Value> {
    let arguments = settings.iter().flat_map(|setting| ["--set", setting]).chain(["--json"]);
    dry_run(lines(records.to_vec()), &Vec::from_iter(arguments)).json_lines()
}

/// Keys, values, and MongoDB's ids and documents are strings of JSON. A schema around the JSON is dropped.
fn parse(value: &Value) -> Value {
    let json = value.as_str().map_or_else(|| value.clone(), |text| serde_json::from_str(text).unwrap());
    json.get("payload").unwrap_or(&json).clone()
}

fn rebuild<'a>(records: impl Iterator<Item = &'a Value>) -> BTreeMap<String, Value> {
    let mut table = BTreeMap::new();
    for record in records {
        let id = parse(&parse(&record["key"])["id"]).to_string();
        let value = parse(&record["value"]);
        match parse(&value["after"]) {
            _ if value["op"] == "t" => table.clear(),
            Value::Null => drop(table.remove(&id)),
            row => drop(table.insert(id, row)),
        }
    }
    table
}

fn check(Case { name, settings, records, expected }: Case) {
    match expected {
        Expected::Decisions { expect } => {
            let rows = decide(&settings, &records);
            let field = if expect[0] == "proceed" { "action" } else { "reason" };
            assert_eq!(Value::from_iter(rows.iter().map(|row| row[field].clone())), json!(expect), "{name}");
        }
        Expected::Table { first, table } => {
            let with_replay = [&records[..], &records].concat();
            let rows = decide(&settings, &with_replay);
            assert!(rows.iter().all(|row| row["reason"] != "Invalid"), "{name}");
            let proceeded =
                Vec::from_iter((0..rows.len()).filter(|&index| rows[index]["action"] == "proceed"));
            assert_eq!(proceeded, first, "{name}");
            assert_eq!(rebuild(proceeded.iter().map(|&index| &records[index])), table, "{name}");
        }
    }
}

#[test]
fn streams_like_those_in_public_reports_get_their_decisions() {
    cases(include_str!("../fixtures/cases/rules.jsonl")).into_iter().for_each(check);
}

#[test]
fn what_debezium_wrote_proceeds_once_even_when_the_topic_is_replayed() {
    cases(include_str!("../fixtures/cases/debezium.jsonl")).into_iter().for_each(check);
}

/// Captured with made-up rows from Kafka Connect 4.4 in standalone mode, with the JSON converter. For the resend,
/// the worker got `kill -9` and an earlier copy of its offsets file. Each case's `why` lists the versions and the
/// writes, and its `table` was read from the database at the end. Headers are left out.
#[test]
fn what_debezium_wrote_for_mongodb_and_with_schemas_proceeds_once() {
    cases(include_str!("../fixtures/cases/debezium-mongodb-and-schemas.jsonl")).into_iter().for_each(check);
}

#[test]
fn a_truncate_is_invalid_when_the_file_shows_a_second_partition() {
    let all = cases(include_str!("../fixtures/cases/debezium.jsonl"));
    let Case { settings, mut records, .. } =
        all.into_iter().find(|it| it.name == "postgres-truncate-gap").unwrap();
    records[1]["partition"] = 1.into();
    assert_eq!(decide(&settings, &records)[2]["code"], "truncate");
}
