//! `validate` says what `run` would meet, and changes nothing.

use super::{assert_says, orders, run, run_gate};
use crate::security::secured::administer;
use crate::support::{
    Cluster, Event, Instance, Keying, Pipeline, Process, Record, eventually, free_port, gate_command,
};

/// Asserts the exit code, and that the findings other than `ok` are these, as a status and some words each.
#[track_caller]
fn assert_finds(instance: &Instance, code: i32, expected: &[(&str, &str)]) {
    let mut findings = run(instance, &["validate", "--json"]).assert(code, &[]).json_lines();
    findings.retain(|finding| finding["status"] != "ok");
    let matches = findings.iter().zip(expected).all(|(finding, (status, words))| {
        finding["status"] == *status && finding["message"].as_str().unwrap().contains(words)
    });
    assert!(matches && findings.len() == expected.len(), "expected {expected:?}, found {findings:#?}");
}

#[track_caller]
fn assert_created_nothing(pipeline: &Pipeline) {
    let is_ours = |topic: &&String| **topic == pipeline.output || topic.starts_with(&pipeline.own(""));
    assert_eq!(pipeline.cluster.topics().iter().find(is_ours), None);
    assert!(pipeline.committed().iter().all(|&offset| offset == 0));
}

#[test]
fn offline_it_needs_all_settings_and_no_broker() {
    let validate =
        |flags: &str| Process::run(gate_command().args(["validate", "--offline"]).args(flags.split(' ')));
    let complete = format!("-b 127.0.0.1:{} --component c --input a --output b", free_port());
    assert_says(&validate(&complete).assert(0, &[]), &["ok", "settings"]);
    validate("--component c").assert(2, &["kafka.brokers", "input.topic", "output.topic"]);
    validate(&format!("{complete} --set rule.id=data:order")).assert(2, &["rule.id"]);
}

#[test]
fn it_creates_nothing_and_leaves_a_running_gate_alone() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let instance = pipeline.instance();
    assert_finds(&instance, 0, &[("warning", "It is empty")]);
    pipeline.send(orders(0..10), Keying::Subject);
    let text = pipeline.run(&["validate"]).assert(0, &[]);
    assert_says(&text, &["It is new", "the gate can create it", "10 NoPreviousData"]);
    assert_created_nothing(&pipeline);

    let gate = instance.start();
    assert_finds(&instance, 0, &[]);
    pipeline.send(orders(10..20), Keying::Subject);
    pipeline.assert_exact();
    assert!(!gate.log().contains("Failed"), "{}", gate.log());
}

#[test]
fn it_finds_what_run_would_refuse() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let (cluster, instance) = (pipeline.cluster, pipeline.instance());
    assert_finds(&instance.clone().flag("--input", "no-such-topic"), 1, &[("error", "does not exist")]);
    pipeline.send(orders(0..2), Keying::Subject);
    run_gate(&pipeline, &instance);
    assert_finds(
        &instance.clone().set("rule.mode=first-seen"),
        2,
        &[("error", "first started with rule.mode")],
    );
    let wider = instance.clone().set("rule.content=data").set("state.retention=90d");
    assert_finds(&wider, 0, &[("warning", "may proceed once more")]);

    pipeline.send(orders(2..5), Keying::Subject);
    cluster.purge_before(&pipeline.input, &[4]);
    cluster.replace_topic_settings(&pipeline.own("dead-letter"), &[("retention.ms", "1000")]);
    cluster.replace_topic_settings(&pipeline.output, &[("message.timestamp.type", "LogAppendTime")]);
    let expected =
        [("error", "out of range"), ("error", "retention.ms=-1"), ("warning", "lose their timestamps")];
    assert_finds(&instance, 1, &expected);
}

#[test]
fn it_tries_the_rule_on_the_input() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let (instance, stopping) = (pipeline.instance(), pipeline.instance().set("rule.on_invalid=stop"));
    let no_subject = ("warning", "1 missing-subject, first at record 0:0");
    pipeline.send([Event::broken(1)], Keying::Subject);
    assert_finds(&instance, 1, &[("error", "none is valid"), no_subject]);

    pipeline.send([Event::new(1, 1000, 1), Event::new(1, 1000, 2)], Keying::Subject);
    let advice = ("warning", "rule.same_time");
    assert_finds(&stopping, 1, &[no_subject, ("error", "would stop at record 0:0"), advice]);
    run_gate(&pipeline, &instance);
    assert_finds(&stopping, 0, &[no_subject, advice]);

    pipeline.cluster.replace_topic_settings(&pipeline.output, &[("cleanup.policy", "compact")]);
    pipeline.send_records([Record { key: None, ..Event::new(2, 1000, 1).record() }]);
    assert_finds(&instance, 0, &[("warning", "key-required"), no_subject, advice]);
}

#[test]
fn it_names_the_preset_for_a_debezium_stream_as_the_dead_letter_does() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let change = r#"{"op":"c","after":{"id":1},"source":{"connector":"postgresql","lsn":7,"ts_ms":1}}"#;
    pipeline.send_records([Record { key: Some(r#"{"id":1}"#.into()), ..Record::new(change) }]);
    let (instance, setting) = (pipeline.instance(), r#"rule.preset = "debezium-postgres""#);
    assert_finds(&instance, 1, &[("error", "none is valid"), ("warning", setting), ("warning", setting)]);
    assert_finds(&instance.clone().set(&setting.replace(' ', "")), 0, &[]);
    run_gate(&pipeline, &instance);
    assert_says(&pipeline.run(&["dead-letters", "list"]).assert(0, &[]), &[setting]);
}

#[test]
fn on_a_new_cluster_it_passes_and_then_names_each_missing_right() {
    let cluster = Cluster::with(&[
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found=true",
        "auto.create.topics.enable=true",
    ]);
    let pipeline = Pipeline::new(&cluster, 1);
    pipeline.run(&["validate"]).assert(0, &[]);
    assert_created_nothing(&pipeline);

    // A resource with any ACL allows nothing else, and this right alone is of no use.
    let acl = format!(
        "--add --allow-principal User:ANONYMOUS --operation Describe --topic {} --topic {} --transactional-id {}",
        pipeline.input,
        pipeline.output,
        pipeline.own("validate")
    );
    cluster.create_topic(&pipeline.output, 1, &[]);
    administer(&cluster, "AclCommand", &Vec::from_iter(acl.split(' ')));
    let acl = format!("--add --deny-principal User:ANONYMOUS --group {}", pipeline.own("run"));
    administer(&cluster, "AclCommand", &Vec::from_iter(acl.split(' ')));
    let expected = [
        "Grant All on groups".into(),
        "Grant All on transactional ids".into(),
        format!("{} cannot be used. Grant Read", pipeline.input),
        format!("{} cannot be used. Grant Write", pipeline.output),
        format!("{}. Grant DescribeConfigs", pipeline.output),
    ];
    let mut last = None;
    eventually("the ACLs to apply", || last.insert(pipeline.run(&["validate"])).code != Some(0));
    assert_says(&last.unwrap().assert(1, &[]), &expected.each_ref().map(String::as_str));
}
