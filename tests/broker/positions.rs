//! `rule.order` and `rule.preset`, whose wider state must survive restarts and lost disks.

use serde_json::{Value, json};

use crate::support::{Cluster, Instance, Pipeline, Process, Record, start_group, unique};

/// A stream that Debezium wrote, and the indexes of the records that must proceed.
fn captured(name: &str) -> (Vec<Record>, Vec<usize>) {
    let cases = include_str!("../fixtures/cases/debezium.jsonl").lines().map(serde_json::from_str::<Value>);
    let case = cases.map(Result::unwrap).find(|case| case["name"] == name).unwrap();
    let bytes = |text: &Value| text.as_str().map(Vec::from);
    // The timestamp travels with the record, so it serves as its index.
    let record = |(record, index): (&Value, i64)| {
        Record { key: bytes(&record["key"]), value: bytes(&record["value"]), ..Record::default() }
            .with_timestamp(index)
    };
    let records = case["records"].as_array().unwrap().iter().zip(1..).map(record).collect();
    (records, serde_json::from_value(case["first"].clone()).unwrap())
}

fn forwarded_indexes(pipeline: &Pipeline) -> Vec<usize> {
    pipeline.forwarded().iter().map(|record| record.timestamp.unwrap() as usize - 1).collect()
}

fn json_of(instance: &Instance, words: &[&str]) -> Vec<Value> {
    Process::run(instance.command(words).arg("--json")).assert(0, &[]).json_lines()
}

#[test]
fn an_order_is_restored_inspected_and_fixed_at_the_first_start() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let instance = |order| {
        pipeline
            .instance()
            .set("rule.id=key")
            .set("rule.content=value:/state")
            .set(&format!("rule.order={order}"))
    };
    let ordered = || instance(r#"["value:/version", "text:value:/writer"]"#);
    let record = |(version, state): (u32, &str)| {
        Record::new(json!({"version": version, "writer": "w", "state": state}).to_string()).with_key("k")
    };
    let kept_disk = ordered();
    for (instance, events) in [
        (&kept_disk, [(9, "a"), (20, "a")]),
        (&kept_disk, [(10, "b"), (9, "a")]),
        (&ordered(), [(19, "c"), (20, "d")]),
    ] {
        pipeline.send_records(events.map(record));
        pipeline.pass_through(instance);
    }
    assert_eq!(pipeline.forwarded().len(), 1);
    let inspected = json_of(&pipeline.instance(), &["inspect", "k"]).remove(0);
    assert_eq!([&inspected["order"], &inspected["repeat_order"]], [&json!(["9", "w"]), &json!(["20", "w"])]);
    assert!(pipeline.cluster.read(&pipeline.own("meta")).iter().all(|meta| meta.json()["format"] == 2));

    instance("value:/version").spawn().wait().assert(2, &["rule.order", "dedup-gate reset"]);
    pipeline.run(&["forget", "k"]).assert(0, &[]);
    pipeline.pass_through(&kept_disk);
    pipeline.send_records([(1, "e"), (2, "f")].map(record));
    pipeline.pass_through(&kept_disk);
    assert_eq!(pipeline.forwarded().len(), 3);
}

#[test]
fn a_preset_forwards_each_change_once_across_restarts_and_lost_disks() {
    let pipeline = Pipeline::with_input_settings(Cluster::shared(), 1, &[("retention.ms", "-1")]);
    pipeline.cluster.create_topic(&pipeline.output, 1, &[("retention.ms", "-1")]);
    let instance = pipeline.instance().set("rule.preset=debezium-mysql");
    let (records, first) = captured("mysql-open");
    // The gate restarts before a resend, after a truncate, and between a delete and its tombstone.
    for (part, range) in [0..24, 24..53, 53..60, 60..records.len()].into_iter().enumerate() {
        if part != 2 {
            instance.lose_disk();
        }
        pipeline.send_records(records[range].to_vec());
        pipeline.pass_through(&instance);
    }
    assert_eq!(forwarded_indexes(&pipeline), first);
    let inspected = json_of(&pipeline.instance(), &["inspect", r#"{"id":2}"#]).remove(0);
    assert_eq!(inspected["order"], json!(["file 3 pos 9571"]));
    let other = pipeline.instance().set("rule.preset=debezium-postgres");
    other.spawn().wait().assert(2, &["rule.preset", "dedup-gate reset"]);
}

#[test]
fn in_several_partitions_a_truncate_is_a_dead_letter_and_dry_run_agrees() {
    let pipeline = Pipeline::with_input_settings(Cluster::shared(), 3, &[("retention.ms", "-1")]);
    pipeline.cluster.create_topic(&pipeline.output, 3, &[("retention.ms", "-1")]);
    // With another partitioner than the producer's, most rows are rerouted.
    let instance =
        || pipeline.instance().attentive().set("rule.preset=debezium-mysql").set("state.placement=crc32");
    let _gates = start_group(&[instance(), instance()], 3);
    let (records, mut first) = captured("mysql-open");
    first.retain(|&index| records[index].key.is_some());
    pipeline.send_records(records);
    pipeline.settle();

    let mut forwarded = forwarded_indexes(&pipeline);
    forwarded.sort_unstable();
    assert_eq!(forwarded, first);
    let letters = pipeline.dead_letters();
    assert_eq!(Vec::from_iter(letters.iter().map(|it| it.header("dedup-gate.code"))), [Some("truncate"); 2]);
    let rows = json_of(&instance(), &["dry-run"]);
    let count = |action: &str| rows.iter().filter(|row| row["action"] == action).count();
    assert_eq!([count("proceed"), count("dead_letter")], [first.len(), 2]);
}

#[test]
fn a_truncate_is_a_dead_letter_when_only_the_output_or_the_state_has_several_partitions() {
    let forever = [("retention.ms", "-1")];
    for (shards, output_partitions) in [(1, 3), (3, 1)] {
        let first = Pipeline::new(Cluster::shared(), shards);
        first.cluster.create_topic(&first.output, output_partitions, &forever);
        let successor = Pipeline { input: unique("successor"), ..first.clone() };
        first.cluster.create_topic(&successor.input, 1, &forever);
        let instance =
            |input: &str| first.instance().flag("--input", input).set("rule.preset=debezium-postgres");
        first.pass_through(&instance(&first.input));
        successor.pass_through(&instance(&format!("{},{}", first.input, successor.input)));
        successor.send_records(captured("postgres-truncate-gap").0);
        successor.pass_through(&instance(&successor.input));
        let letters = successor.dead_letters();
        assert_eq!(Vec::from_iter(letters.iter().map(|it| it.header("dedup-gate.code"))), [Some("truncate")]);
    }
}
