use dedup_gate::rule::Reason::{Invalid, NewerData, NoPreviousData, SameData, StaleData, Tombstone};
use dedup_gate::rule::{Decision, Facts, Stored};
use serde_json::json;

use crate::support::{Gate, Sample, binary, compile, structured};

fn event(data: &str, second: u32) -> Sample {
    binary(data).header("ce_time", format!("2026-03-14T09:20:{second:02}Z"))
}

fn tombstone() -> Sample {
    Sample::default().key("s")
}

#[test]
fn only_other_content_at_a_later_time_proceeds_and_an_ignore_changes_nothing() {
    Gate::new(json!({})).expect(&[
        (event("1", 10), NoPreviousData),
        (event("1", 5), SameData),
        (event("1", 50), SameData),
        (event("2", 10), StaleData),
        (event("2", 9), StaleData),
        (event("2", 11), NewerData),
        (event("1", 12), NewerData),
        (event("1", 1).header("ce_subject", "other"), NoPreviousData),
        (tombstone(), Invalid),
    ]);
}

#[test]
fn same_time_may_let_changed_content_through() {
    Gate::new(json!({"same_time": "proceed"})).expect(&[
        (event("1", 10), NoPreviousData),
        (event("2", 10), NewerData),
        (event("2", 10), SameData),
        (event("3", 9), StaleData),
    ]);
}

#[test]
fn first_seen_lets_an_id_through_once_and_needs_no_time() {
    Gate::new(json!({"mode": "first-seen", "same_time": "proceed", "tombstones": "forward"})).expect(&[
        (structured(r#""time":null,"data":1"#), NoPreviousData),
        (event("1", 10), SameData),
        (event("2", 11), StaleData),
        (structured(r#""time":"soon","data":3"#), StaleData),
        (tombstone(), Tombstone),
        (event("1", 1), NewerData),
    ]);
}

#[test]
fn a_replay_of_create_delete_create_ends_created() {
    Gate::new(json!({"tombstones": "forward"})).expect(&[
        (event("1", 10), NoPreviousData),
        (tombstone(), Tombstone),
        (event("2", 20), NewerData),
        (event("1", 10), StaleData),
        (tombstone(), Tombstone),
        (event("1", 10), StaleData),
        (event("2", 20), NewerData),
        (Sample::default(), Invalid),
    ]);
}

#[test]
fn a_tombstone_for_an_unknown_id_holds_back_no_time() {
    let ancient = binary("1").header("ce_time", "0001-01-01T00:00:00Z");
    Gate::new(json!({"tombstones": "forward"})).expect(&[(tombstone(), Tombstone), (ancient, NewerData)]);
}

#[test]
fn only_other_content_at_an_equal_time_is_a_conflict() {
    let stored = Some(Stored::new(Some(&[1; 32]), 10, 0));
    let conflict = |settings, hash, time_ns| {
        compile(settings)
            .unwrap()
            .decide(&Facts { time_ns, hash: Some([hash; 32]) }, stored)
            .same_time_conflict
    };
    assert!(conflict(json!({}), 2, 10) && conflict(json!({"same_time": "proceed"}), 2, 10));
    assert!(
        !conflict(json!({}), 1, 10)
            && !conflict(json!({}), 2, 9)
            && !conflict(json!({"mode": "first-seen"}), 2, 10)
    );
}

#[test]
fn a_forced_event_never_moves_the_time_back() {
    let stored = Some(Stored::new(Some(&[1; 32]), 10, 0));
    let time = |time_ns| Decision::forced(&Facts { time_ns, hash: Some([2; 32]) }, stored).time_ns;
    assert_eq!((time(5), time(15)), (10, 15));
}

#[test]
fn a_record_expires_at_its_expiry() {
    let stored = Stored::new(None, 0, 1000);
    assert_eq!((stored.live_at(999), stored.live_at(1000)), (Some(stored), None));
}
