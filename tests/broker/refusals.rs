//! Where going on would lose or repeat events, the gate refuses, and names the way on.

use crate::support::{Cluster, Event, Instance, Keying, Pipeline, Process};

fn orders(ids: std::ops::Range<u32>) -> impl Iterator<Item = Event> {
    ids.map(|id| Event::new(id, 10, 1))
}

/// A component that has forwarded ten orders, and is stopped.
fn established() -> (Pipeline<'static>, Instance) {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let instance = pipeline.instance();
    pipeline.send(orders(0..10), Keying::Subject);
    pipeline.pass_through(&instance);
    (pipeline, instance)
}

#[track_caller]
fn assert_refused(pipeline: &Pipeline, instance: &Instance, code: i32, words: &[&str]) {
    let before = pipeline.cluster.read_uncommitted(&pipeline.output).len();
    instance.spawn().wait().assert(code, words);
    assert_eq!(pipeline.cluster.read_uncommitted(&pipeline.output).len(), before);
}

/// The gate refuses for `cause`. After the `reset` that it names, it runs and has forwarded `in_all`.
#[track_caller]
fn assert_needs_reset(pipeline: &Pipeline, instance: &Instance, cause: &str, flags: &[&str], in_all: usize) {
    assert_refused(pipeline, instance, 1, &[cause, "reset"]);
    assert_runs_after_reset(pipeline, instance, flags, in_all);
}

#[track_caller]
fn assert_runs_after_reset(pipeline: &Pipeline, instance: &Instance, flags: &[&str], in_all: usize) {
    let reset = instance.command(&[&["reset", "--to", "earliest", "--yes"], flags].concat());
    Process::run(&reset).assert(0, &[]);
    pipeline.pass_through(instance);
    assert_eq!(pipeline.forwarded().len(), in_all);
}

fn recreate(cluster: &Cluster, topic: &str, settings: &[(&str, &str)]) {
    cluster.delete_topic(topic);
    cluster.create_topic(topic, 1, settings);
}

#[test]
fn lost_offsets() {
    let (pipeline, instance) = established();
    pipeline.cluster.delete_group(&pipeline.own("run"));
    pipeline.send(orders(10..15), Keying::Subject);
    assert_needs_reset(&pipeline, &instance, "offset", &["--keep-state"], 15);
}

#[test]
fn input_deleted_before_it_was_read() {
    let (pipeline, instance) = established();
    pipeline.send(orders(10..20), Keying::Subject);
    pipeline.cluster.purge_before(&pipeline.input, &[15]);
    assert_needs_reset(&pipeline, &instance, "offset", &["--keep-state"], 15);
}

#[test]
fn a_recreated_input_even_when_it_has_grown_past_the_old_offset() {
    let (pipeline, instance) = established();
    recreate(pipeline.cluster, &pipeline.input, &[]);
    pipeline.send(orders(5..25), Keying::Subject);
    assert_needs_reset(&pipeline, &instance, &pipeline.input, &["--keep-state"], 25);
}

#[test]
fn a_deleted_changelog() {
    let (pipeline, instance) = established();
    pipeline.cluster.delete_topic(&pipeline.own("changelog"));
    assert_needs_reset(&pipeline, &instance, "changelog", &[], 20);
}

#[test]
fn a_recreated_changelog() {
    let (pipeline, instance) = established();
    let safe = [
        ("cleanup.policy", "compact,delete"),
        ("retention.ms", "-1"),
        ("message.timestamp.type", "LogAppendTime"),
    ];
    recreate(pipeline.cluster, &pipeline.own("changelog"), &safe);
    assert_needs_reset(&pipeline, &instance, "changelog", &[], 20);
}

#[test]
fn offsets_that_outlive_all_of_the_gates_topics() {
    let (pipeline, instance) = established();
    for topic in ["meta", "changelog", "reroute", "ignored", "dead-letter"] {
        pipeline.cluster.delete_topic(&pipeline.own(topic));
    }
    assert_needs_reset(&pipeline, &instance, "has run before", &[], 20);
}

#[test]
fn a_changelog_deleted_under_a_running_gate() {
    let (pipeline, instance) = established();
    let mut gate = instance.impatient().start();
    pipeline.cluster.delete_topic(&pipeline.own("changelog"));
    pipeline.send(orders(10..11), Keying::Subject);
    gate.wait().assert(1, &["changelog", "reset"]);
    assert_eq!(pipeline.forwarded().len(), 10);
}

#[test]
fn a_changed_fixed_setting() {
    let (pipeline, instance) = established();
    for change in ["rule.time=timestamp", "rule.mode=first-seen", "state.placement=crc32", "rule.id=['key']"]
    {
        let (name, _) = change.split_once('=').unwrap();
        assert_refused(&pipeline, &instance.clone().set(change), 2, &[name, "reset"]);
    }
    assert_runs_after_reset(&pipeline, &instance.set("rule.id=['key']"), &[], 20);
}

#[test]
fn but_changed_content_is_only_a_warning() {
    let (_, instance) = established();
    instance.set(r#"rule.exclude=["data:/note"]"#).start().stop().assert(0, &["rule.exclude", "once more"]);
}

#[test]
fn another_teams_gate_under_the_same_component_name() {
    let (ours, instance) = established();
    let _ours = instance.start();
    let theirs = Pipeline::new(ours.cluster, 1);
    assert_refused(
        &ours,
        &theirs.instance().flag("--component", &ours.component),
        2,
        &[&ours.input, "component"],
    );
    assert!(!ours.cluster.topics().contains(&theirs.output), "a refused gate created a topic");
    ours.send(orders(5..15), Keying::Subject);
    ours.assert_exact();
}

#[test]
fn unsafe_settings_on_topics_made_beforehand() {
    let append_time = ("message.timestamp.type", "LogAppendTime");
    for (topic, unsafe_setting, others) in [
        (
            "changelog",
            ("retention.bytes", "1000000"),
            [("cleanup.policy", "compact,delete"), ("retention.ms", "-1")],
        ),
        ("reroute", ("retention.ms", "3600000"), [("cleanup.policy", "delete"), ("retention.bytes", "-1")]),
        ("reroute", ("cleanup.policy", "compact"), [("retention.ms", "-1"), ("retention.bytes", "-1")]),
        ("dead-letter", ("cleanup.policy", "compact"), [("retention.ms", "-1"), ("retention.bytes", "-1")]),
        ("meta", ("cleanup.policy", "delete"), [("retention.ms", "3600000"), ("retention.bytes", "-1")]),
    ] {
        let pipeline = Pipeline::new(Cluster::shared(), 1);
        pipeline.cluster.create_topic(
            &pipeline.own(topic),
            1,
            &[unsafe_setting, others[0], others[1], append_time],
        );
        pipeline.instance().spawn().wait().assert(1, &[&pipeline.own(topic), unsafe_setting.0]);
    }
}

#[test]
fn a_missing_input_topic() {
    let pipeline = Pipeline::reading(Cluster::shared(), "no-such-topic");
    pipeline.instance().spawn().wait().assert(1, &["no-such-topic"]);
}
