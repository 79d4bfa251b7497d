//! At a limit a record is read; past it, it is refused. Large inputs would time out here if any
//! step were quadratic.

use dedup_gate::event::json::MAX_DEPTH;
use dedup_gate::rule::{MAX_ID_BYTES, MAX_RECORD_BYTES};
use proptest::prelude::*;
use serde_json::json;

use crate::support::{Gate, Sample, binary, plain, seeded, with_data};

fn nested(depth: usize, leaf: &str) -> String {
    format!("{}{leaf}{}", r#"{"z":0,"a":"#.repeat(depth), "}".repeat(depth))
}

#[test]
fn an_id_may_have_4_kib() {
    let subject = |length| binary("1").header("ce_subject", "s".repeat(length));
    assert_eq!(Gate::default().id(&subject(4096)).len(), MAX_ID_BYTES);
    Gate::default().refuses(&subject(4097), "id-too-long", "4096");
    Gate::new(json!({"id": ["subject", "subject"]})).refuses(&subject(2048), "id-too-long", "4096");
    Gate::new(json!({"tombstones": "forward"})).refuses(
        &Sample::default().key([1; 4097]),
        "id-too-long",
        "4096",
    );
}

#[test]
fn data_may_nest_512_deep_in_either_mode() {
    let mut gate = Gate::default();
    gate.sorts_into(&[&[with_data(&nested(MAX_DEPTH, "1")), binary(nested(512, "1.0"))]]);
    for data in [nested(513, "1"), "[".repeat(1_000_000)] {
        gate.refuses(&with_data(&data), "too-deep", "512");
        gate.refuses(&binary(&data), "too-deep", "512");
        assert!(gate.read(&binary(&data).labelled("text/plain")).is_ok());
    }
}

#[test]
fn a_record_may_have_16_mib() {
    let room = MAX_RECORD_BYTES - binary("").record().size();
    assert!(Gate::default().read(&binary(vec![b'x'; room])).is_ok());
    Gate::default().refuses(&binary(vec![b'x'; room + 1]), "too-large", "16777216");
}

#[test]
fn huge_values_still_compare_by_meaning() {
    let mut members: Vec<_> =
        (0..100_000).map(|index| format!(r#""a-long-shared-prefix-{index}":{index}"#)).collect();
    let object = |members: &[String]| with_data(&format!("{{{}}}", members.join(",")));
    let forwards = object(&members);
    members.reverse();
    let leaf = |last| format!("\"{}{last}\"", "x".repeat(10_000_000));
    Gate::default().sorts_into(&[
        &[forwards, object(&members)],
        &[object(&members[1..])],
        &[with_data(&nested(512, &leaf("a"))), binary(nested(512, &leaf("\\u0061")))],
        &[with_data(&nested(512, &leaf("b")))],
        &[with_data(&format!("1{}", "0".repeat(1_000_000))), with_data("1e1000000")],
        &[with_data("1e999999999"), with_data("10e999999998")],
    ]);
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn any_bytes_give_facts_or_a_short_printable_message(
        name in "(ce_(time|subject|specversion|datacontenttype)|content-type)",
        prefix in "(application/cloudevents|\"|2026-03-14T09:20)?",
        bytes in prop::collection::vec(any::<u8>(), 0..5000),
    ) {
        let bytes = [prefix.as_bytes(), &bytes].concat();
        let in_envelope = plain([br#"{"specversion":"1.0","data":"#, &bytes[..]].concat());
        for sample in [binary(&bytes).header(&name, &bytes), in_envelope, plain(&bytes)] {
            if let Err(invalid) = Gate::default().read(&sample) {
                prop_assert!(invalid.message.len() < 500 && !invalid.message.contains(char::is_control));
            }
        }
    }
}
