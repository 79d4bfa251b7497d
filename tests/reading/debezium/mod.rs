//! `rule.preset`. `tests/dry_run/cases.rs` runs it on what real connectors wrote.

mod database;
mod model;
mod records;

use dedup_gate::rule::Preset;
use dedup_gate::rule::Reason::{Forced, NewerData, NoPreviousData, SameData, StaleData, Tombstone};
use serde_json::{Value, json};

use crate::support::{Gate, Sample, compile, plain};

const PRESETS: [Preset; 4] = [Preset::Postgres, Preset::Mysql, Preset::Sqlserver, Preset::Mongodb];
const KEY: &str = r#"{"id":1}"#;

fn gate(preset: Preset) -> Gate {
    Gate::new(json!({"preset": preset.name()}))
}

fn change(op: &str, source: Value, after: Option<u32>) -> Sample {
    plain(json!({"op": op, "source": source, "after": after.map(|qty| json!({"qty": qty}))}).to_string())
        .key(KEY)
}

fn postgres(op: &str, lsn: u32, after: Option<u32>) -> Sample {
    change(op, json!({"connector": "postgresql", "lsn": lsn, "ts_ms": lsn}), after)
}

fn tombstone() -> Sample {
    Sample::default().key(KEY)
}

#[test]
fn a_rows_id_is_its_keys_columns_however_they_are_written() {
    let id = |key: &[u8]| gate(Preset::Postgres).id(&postgres("c", 1, Some(1)).key(key));
    let spellings: [&[u8]; 4] = [
        br#"{"site":"a","bin":12345678901234567890123}"#,
        br#"{ "bin": 12345678901234567890123, "added": null, "site": "a" }"#,
        br#"{"schema":{"type":"struct"},"payload":{"site":"a","bin":12345678901234567890123}}"#,
        b"\0\0\0\0\x07{\"site\":\"a\",\"bin\":12345678901234567890123}",
    ];
    spellings.iter().for_each(|key| assert_eq!(id(key), r#"{"bin":12345678901234567890123,"site":"a"}"#));
    assert_eq!(id(br#"{"site":"\u00e9\n"}"#), id(r#"{"site":"é\u000a"}"#.as_bytes()));
    assert_eq!(id(br#"{"schema":"a","payload":1}"#), r#"{"payload":1,"schema":"a"}"#);
    assert_eq!(
        [id(b"7"), id(br#"{"schema":{},"payload":7}"#), id(b"Struct{id=7}")],
        ["7", "7", "Struct{id=7}"]
    );
}

#[test]
fn what_a_preset_cannot_read_is_invalid_with_the_cause() {
    let mut gate = gate(Preset::Mysql);
    gate.refuses(&postgres("c", 1, Some(1)), "not-debezium", "rule.preset = \"debezium-postgres\"");
    gate.refuses(&postgres("m", 1, None), "not-debezium", "no change to a table");
    gate.refuses(&plain(r#"{"id":1,"qty":2}"#).key(KEY), "not-debezium", "ExtractNewRecordState");
    gate.refuses(&plain(b"\x01\x02").key(KEY), "not-json", "not valid JSON");
    for key in [None, Some(br#"{"schema":null,"payload":null}"#.into())] {
        gate.refuses(&Sample { key, ..postgres("c", 1, Some(1)) }, "missing-field", "message.key.columns");
    }
}

#[test]
fn a_preset_refuses_the_settings_that_it_would_override() {
    let error =
        compile(json!({"preset": "debezium-mysql", "id": ["key"], "same_time": "proceed"})).unwrap_err();
    assert!(error.ends_with("remove rule.id, rule.same_time"), "{error}");
    assert!(compile(json!({"preset": "debezium-mysql", "on_invalid": "stop"})).is_ok());
}

#[test]
fn a_tombstone_proceeds_once_after_the_delete_that_proceeded() {
    gate(Preset::Postgres).expect(&[
        (postgres("d", 1, None), NoPreviousData),
        (plain(r#"{"schema":null,"payload":null}"#).key(KEY), Tombstone),
        (postgres("c", 2, Some(1)), NewerData),
        (tombstone(), StaleData),
        (postgres("d", 3, None), NewerData),
        (postgres("d", 1, None), StaleData),
        (tombstone(), StaleData),
        (postgres("d", 3, None), SameData),
        (tombstone(), Tombstone),
        (tombstone(), StaleData),
    ]);
    gate(Preset::Postgres).expect(&[(tombstone(), Tombstone), (tombstone(), StaleData)]);
}

#[test]
fn after_a_late_truncate_the_changes_that_follow_it_proceed_again() {
    gate(Preset::Postgres).expect(&[
        (postgres("c", 3, Some(1)), NoPreviousData),
        (postgres("t", 2, None), NoPreviousData),
        (postgres("u", 1, Some(2)).key(r#"{"id":2}"#), StaleData),
        (postgres("c", 3, Some(1)), NewerData),
        (postgres("t", 2, None), SameData),
        (postgres("c", 3, Some(1)), SameData),
    ]);
}

#[test]
fn a_forced_change_lowers_no_position_and_the_next_read_corrects_the_row() {
    let mut gate = gate(Preset::Postgres);
    gate.expect(&[(postgres("u", 5, Some(2)), NoPreviousData)]);
    assert_eq!(gate.try_decide(&postgres("c", 1, Some(1)), true), Ok(Forced));
    gate.expect(&[(postgres("u", 5, Some(2)), SameData), (postgres("r", 6, Some(2)), NewerData)]);
}

#[test]
fn a_read_that_was_turned_into_a_create_raises_no_position() {
    let read = change("c", json!({"lsn": 9, "snapshot": "true"}), Some(1));
    gate(Preset::Postgres).expect(&[(read, NoPreviousData), (postgres("u", 5, Some(2)), NewerData)]);
}

#[test]
fn the_rows_of_one_mysql_statement_are_told_apart_by_their_number() {
    let row = |row, after| change("u", json!({"file": "binlog.000001", "pos": 4, "row": row}), Some(after));
    gate(Preset::Mysql).expect(&[
        (row(0, 1), NoPreviousData),
        (row(1, 2), NewerData),
        (row(2, 1), NewerData),
        (row(0, 1), StaleData),
        (row(1, 2), StaleData),
        (row(2, 1), SameData),
        // The next statement of a compressed transaction.
        (row(0, 3), NewerData),
    ]);
}

#[test]
fn a_resend_from_before_a_cut_transaction_forwards_only_the_rest_of_it() {
    let update = |ord, qty| change("u", json!({"ts_ms": 1000, "ord": ord}), Some(qty));
    gate(Preset::Mongodb).expect(&[
        (update(1, 0).key(r#"{"id":2}"#), NoPreviousData),
        (update(2, 1), NoPreviousData),
        (update(2, 2), NewerData),
        (update(1, 0).key(r#"{"id":2}"#), SameData),
        (update(2, 1), StaleData),
        (update(2, 2), SameData),
        (update(2, 1), NewerData),
    ]);
}

#[test]
fn a_read_inside_a_compressed_transaction_loses_none_of_its_changes() {
    let update = |row, before, after| {
        let source = json!({"file": "binlog.000001", "pos": 4, "row": row});
        let value = json!({"op": "u", "source": source, "before": {"qty": before}, "after": {"qty": after}});
        plain(value.to_string()).key(KEY)
    };
    gate(Preset::Mysql).expect(&[
        (update(0, 1, 2), NoPreviousData),
        (update(1, 2, 1), NewerData),
        (change("r", json!({"file": "binlog.000001", "pos": 9}), Some(2)), NewerData),
        (update(0, 1, 2), NewerData),
    ]);
}

#[test]
fn an_insert_that_waited_for_a_delete_proceeds_once_with_its_lower_lsn() {
    for later_us in [1, 1400] {
        let at = |op, previous_commit: u32, lsn: u32, time_us: u64, after| {
            let sequence = json!([previous_commit.to_string(), lsn.to_string()]).to_string();
            change(
                op,
                json!({"lsn": lsn, "sequence": sequence, "ts_ms": time_us / 1000, "ts_us": time_us}),
                after,
            )
        };
        // Another transaction commits at 35, before these two do.
        let [insert, delete] = [at("c", 35, 10, 5000, Some(1)), at("d", 35, 30, 5000, None)];
        let waited = at("c", 40, 20, 5000 + later_us, Some(2));
        let mut gate = gate(Preset::Postgres);
        gate.expect(&[
            (insert.clone(), NoPreviousData),
            (delete.clone(), NewerData),
            (insert.clone(), StaleData),
            (waited.clone(), NewerData),
            (insert, StaleData),
            (delete, SameData),
            (tombstone(), StaleData),
            (waited, StaleData),
        ]);
        let restarted = gate.try_decide(&at("c", 5, 8, 9000, Some(3)), false);
        assert_eq!(restarted.unwrap_err().code, "position-restarted");
    }
}

#[test]
fn a_second_snapshot_at_one_position_corrects_what_older_changes_did() {
    let read = |time_ms| change("r", json!({"lsn": 100, "ts_ms": time_ms}), Some(1));
    for (older, reason) in
        [(postgres("t", 80, None), NoPreviousData), (postgres("u", 80, Some(2)), NewerData)]
    {
        gate(Preset::Postgres).expect(&[
            (read(100), NoPreviousData),
            (older, reason),
            (read(100), StaleData),
            (read(200), NewerData),
            (postgres("u", 250, Some(3)), NewerData),
            (read(300), StaleData),
        ]);
    }
}

#[test]
fn a_mongodb_transaction_can_replace_a_document_twice_with_the_same_content() {
    let replace = |ord, transaction: Option<u32>| {
        change("u", json!({"ts_ms": 1000, "ord": ord, "txnNumber": transaction}), Some(1))
    };
    gate(Preset::Mongodb).expect(&[
        (replace(1, Some(7)), NoPreviousData),
        (replace(1, Some(7)), NewerData),
        (replace(2, None), NewerData),
        (replace(2, None), SameData),
        (replace(1, Some(7)), StaleData),
    ]);
}
