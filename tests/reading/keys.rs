//! `key:/pointer`.

use dedup_gate::rule::Reason::{NewerData, NoPreviousData, SameData, Tombstone};
use serde_json::json;

use crate::support::{Gate, Sample, binary, plain};

fn forwarding(id: &[&str]) -> Gate {
    let time = "value:/at";
    Gate::new(
        json!({"id": id, "time": time, "time_format": "unix-s", "content": ["value:/state"], "tombstones": "forward"}),
    )
}

fn tombstone(key: &str) -> Sample {
    Sample::default().key(key)
}

#[test]
fn a_tombstone_meets_its_row_however_the_key_is_spelled() {
    for id in [&["key:/site", "key:/bin"][..], &["key:"], &["value:/bin | key:/bin"]] {
        forwarding(id).expect(&[
            (plain(r#"{"at":1,"state":"a"}"#).key(r#"{"site":"n","bin":5}"#), NoPreviousData),
            (plain(r#"{"at":1,"state":"a"}"#).key(r#"{"bin":5.0, "site":"n"}"#), SameData),
            (tombstone(r#"{"bin":5,"site":"n"}"#), Tombstone),
            (plain(r#"{"at":2,"state":"a"}"#).key(r#"{"site":"n","bin":5}"#), NewerData),
        ]);
    }
}

#[test]
fn a_tombstone_has_its_key_as_its_id_when_the_rule_does_not_read_the_key() {
    assert_eq!(forwarding(&["value:/a | value:/b"]).id(&tombstone("7.0")), "7.0");
    assert_eq!(forwarding(&["header:h | key"]).id(&tombstone("7").header("h", "8")), "8");
}

#[test]
fn a_tombstone_without_its_id_is_invalid() {
    let mut gate = forwarding(&["key:/site", "key:/bin"]);
    gate.refuses(&tombstone(r#"{"site":"n"}"#), "missing-field", "key:/bin");
    gate.refuses(&tombstone("n-5"), "not-json", "the key is not valid JSON");
    gate.refuses(&Sample::default(), "tombstone", "key");
}

#[test]
fn the_key_may_be_content() {
    Gate::new(json!({"content": ["key:"], "exclude": ["key:/try"]})).sorts_into(&[
        &[binary("").key(r#"{"n":1,"try":1}"#), binary("").key(r#"{"try":2,"n":1}"#)],
        &[binary("").key(r#"{"n":2}"#)],
        &[binary("").key("text")],
        &[binary("")],
    ]);
}
