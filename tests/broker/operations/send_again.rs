//! Sending everything again with `reset`.

use serde_json::json;

use super::{object, orders, run, run_gate, two_gates};
use crate::support::{Cluster, Event, Keying, Pipeline};

const RESET: [&str; 4] = ["reset", "--to", "earliest", "--yes"];
/// Of two partitions, the one that is not order 1's home.
const AWAY: i32 = 1;

#[test]
fn a_changed_rule_decides_the_whole_input_again() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let events = [Event::new(1, 1000, 1), Event::new(1, 2000, 2), Event::new(1, 3000, 2)];
    pipeline.send(events, Keying::Subject);
    let first_seen = pipeline.instance().set("rule.mode=first-seen");
    run_gate(&pipeline, &first_seen);
    let versioned = pipeline.instance();
    versioned.spawn().wait().assert(2, &["rule.mode", "reset"]);

    let report = object(&first_seen, &RESET, 0);
    let (component, input) = (&pipeline.component, &pipeline.input);
    assert_eq!(report, json!({ "component": component, "input": input, "offsets": [0], "state": "cleared" }));
    pipeline.run(&["inspect", &events[0].subject()]).assert(3, &[]);
    // This one has no state to keep, so the rule is still free.
    run(&first_seen, &[&RESET[..], &["--keep-state"]].concat()).assert(0, &[]);
    run_gate(&pipeline, &versioned);
    assert_eq!(pipeline.forwarded_events(), [events[0], events[0], events[1]]);
}

/// One id's versions 1 to 4 are in the input. The first two are forwarded, and the rest wait in the
/// reroute topic for an instance that is dead. Returns them, with no gate running.
fn with_rerouted_events(pipeline: &Pipeline) -> Vec<Event> {
    let mut gates = two_gates(|| pipeline.instance().impatient().property("session.timeout.ms=7000"));
    let events = Vec::from_iter((1..=4).map(|version| Event::new(1, version, version)));
    let home = gates.iter().position(|gate| gate.get("/ids/order-00000001").unwrap().status == 404).unwrap();
    let send = |events: &[Event]| {
        pipeline.send_records(events.iter().map(|event| event.record().in_partition(AWAY)));
        pipeline.catch_up();
    };
    send(&events[..2]);
    pipeline.settle();
    gates[home].kill();
    send(&events[2..]);
    gates[1 - home].kill();
    assert_eq!(pipeline.forwarded_events(), events[..2], "the rest should still wait");
    events
}

#[test]
fn rerouted_events_do_not_overtake_the_input_that_is_read_again() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let events = with_rerouted_events(&pipeline);
    pipeline.run(&RESET).assert(0, &[]);
    run_gate(&pipeline, &pipeline.instance());
    assert_eq!(pipeline.forwarded_events(), [&events[..2], &events].concat());
}

#[test]
fn rerouted_events_outlive_their_input_through_any_number_of_resets() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let events = with_rerouted_events(&pipeline);
    pipeline.cluster.delete_topic(&pipeline.input);
    pipeline.cluster.create_topic(&pipeline.input, 2, &[]);
    // Other records now stand at the offsets that the waiting ones came from.
    let others = orders(10..15);
    pipeline.send_records(others.iter().map(|event| event.record().in_partition(AWAY)));
    for _ in 0..2 {
        pipeline.run(&RESET).assert(0, &[]);
    }
    run_gate(&pipeline, &pipeline.instance());
    assert_eq!(pipeline.forwarded_events(), [events, others].concat());
}
