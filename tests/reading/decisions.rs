use dedup_gate::rule::Reason::{Invalid, NewerData, NoPreviousData, SameData, StaleData, Tombstone};
use dedup_gate::rule::{Action, Decision, Situation, Stored};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{Gate, Sample, binary, compile, seeded, structured};

fn event(data: &str, second: u32) -> Sample {
    binary(data).header("ce_time", format!("2026-03-14T09:20:{second:02}Z"))
}

fn tombstone() -> Sample {
    Sample::default().key("s")
}

#[test]
fn only_other_content_at_a_later_time_proceeds_and_a_kept_repeat_changes_nothing() {
    Gate::new(json!({"on_repeat": "keep"})).expect(&[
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
fn a_later_repeat_makes_what_lies_before_it_stale() {
    Gate::default().expect(&[
        (event("1", 0), NoPreviousData),
        (event("1", 20), SameData),
        (event("1", 5), SameData),
        (event("2", 10), StaleData),
        (event("2", 21), NewerData),
    ]);
}

proptest! {
    #![proptest_config(seeded(300))]

    /// Guarantee 7. Version `n` has the time `n`, and arrives up to twice.
    #[test]
    fn in_any_order_the_last_event_forwarded_has_the_latest_content(
        contents in prop::collection::vec(0..3u8, 8),
        arrivals in Just(Vec::from_iter((0..8u32).chain(2..7))).prop_shuffle(),
    ) {
        let mut gate = Gate::default();
        let mut forwarded = None;
        let mut latest = 0;
        for version in arrivals {
            let content = contents[version as usize];
            if gate.decide(&event(&content.to_string(), version)).action() == Action::Proceed {
                forwarded = Some(content);
            }
            latest = latest.max(version);
            prop_assert_eq!(forwarded, Some(contents[latest as usize]));
        }
    }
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

/// What `event("1", second)` leaves behind.
fn stored(second: u32, expires_ms: i64) -> Stored {
    let facts = Gate::default().read(&event("1", second)).unwrap().1;
    Stored::new(facts.hash.as_ref(), facts.time_ns, expires_ms)
}

/// Decides on top of `stored(10, 100)`, at a time when a new record would expire at 200.
fn decide(settings: Value, event: &Sample, is_forced: bool) -> Decision {
    let facts = Gate::default().read(event).unwrap().1;
    let situation =
        Situation { stored: Some(stored(10, 100)), expires_ms: 200, is_forced, ..Situation::default() };
    compile(settings).unwrap().decide(&facts, situation).unwrap()
}

#[test]
fn only_other_content_at_an_equal_time_is_a_conflict() {
    let conflict = |settings, data, second| decide(settings, &event(data, second), false).same_time_conflict;
    assert!(conflict(json!({}), "2", 10) && conflict(json!({"same_time": "proceed"}), "2", 10));
    assert!(
        !conflict(json!({}), "1", 10)
            && !conflict(json!({}), "2", 9)
            && !conflict(json!({"mode": "first-seen"}), "2", 10)
    );
}

#[test]
fn a_forced_event_never_moves_the_time_back() {
    let after = |second| decide(json!({}), &event("1", second), true).stored;
    assert_eq!((after(5), after(15)), (Some(stored(10, 200)), Some(stored(15, 200))));
}

#[test]
fn only_a_later_repeat_is_stored_and_it_keeps_the_expiry() {
    let after = |second| decide(json!({}), &event("1", second), false).stored;
    assert_eq!((after(9), after(10), after(11)), (None, None, Some(stored(11, 100))));
}
