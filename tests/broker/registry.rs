//! Avro and Protobuf on a broker, with a schema registry that fails in each way.

use crate::support::{
    Cluster, Gate, Instance, Outage, Pipeline, Process, Record, StubRegistry, eventually, start_group,
};

fn instance(pipeline: &Pipeline, registry: &StubRegistry) -> Instance {
    let rule = ["rule.id=value:/id", "rule.time=value:/at", "rule.content=value", "rule.same_time=proceed"];
    rule.into_iter().fold(pipeline.instance().impatient(), Instance::set).set(&registry.setting())
}

fn send(pipeline: &Pipeline, names: &[&str]) {
    pipeline.send_records(names.iter().map(|name| Record::fixture(name).in_partition(0)));
}

#[track_caller]
fn assert_forwarded(pipeline: &Pipeline, names: &[&str]) {
    let parts = |record: Record| (record.key, record.value, record.headers);
    let expected = Vec::from_iter(names.iter().map(|name| parts(Record::fixture(name))));
    assert_eq!(Vec::from_iter(pipeline.forwarded().into_iter().map(parts)), expected);
}

#[track_caller]
fn wait_until_paused(gate: &Gate, reason: &str) {
    eventually(&format!("the gate to say {reason:?}"), || {
        gate.get("/readyz").is_some_and(|reply| reply.status == 503 && reply.body.contains(reason))
    });
}

#[test]
fn the_gate_pauses_while_the_registry_gives_no_answer_and_loses_nothing() {
    let (pipeline, registry) = (Pipeline::new(Cluster::shared(), 1), StubRegistry::start());
    let instance = instance(&pipeline, &registry).set("rule.on_invalid=stop");
    let mut gate = instance.start();
    send(&pipeline, &["avro"]);
    pipeline.settle();

    // Records of a known schema go on, up to the first that needs the registry.
    registry.state().outage = Outage::HangsUp;
    send(&pipeline, &["avro", "avro-evolved", "avro", "avro-paid", "avro-header"]);
    wait_until_paused(&gate, "waiting for schema 5: cannot reach the schema registry");
    gate.wait_for_log("The gate is paused until it gets schema 5");
    eventually("the records before the pause to be committed", || pipeline.committed() == [2]);

    // The timeout of a request is longer than that of the gate's session.
    registry.state().outage = Outage::Silent;
    wait_until_paused(&gate, "timed out");
    assert_eq!((gate.metrics().shards("active"), gate.get("/healthz").unwrap().status), (1, 200));
    gate.stop_cleanly();

    registry.state().login = Some("another".into());
    registry.state().outage = Outage::None;
    let mut gate = instance.spawn();
    wait_until_paused(&gate, "refuses the login");
    assert_eq!(pipeline.committed(), [2]);

    registry.state().login = None;
    pipeline.settle();
    gate.wait_until_ready();
    assert_forwarded(&pipeline, &["avro", "avro-paid"]);
    assert_eq!(pipeline.dead_letters(), []);
}

#[test]
fn an_unknown_id_and_broken_bytes_are_dead_letters_and_rerouted_records_are_decoded() {
    let (pipeline, registry) = (Pipeline::new(Cluster::shared(), 2), StubRegistry::start());
    let _gates = start_group(&[instance(&pipeline, &registry), instance(&pipeline, &registry)], 2);
    let (unknown, broken) = (Record::new(b"\0\0\0\x07\xd0x"), Record::new(b"\0\0\0\0\x03\x06o"));
    pipeline.send_records([unknown.clone(), unknown, broken].map(|record| record.in_partition(0)));
    for partition in [0, 1] {
        let names = ["protobuf-header", "protobuf", "protobuf-paid", "protobuf-evolved"];
        pipeline.send_records(names.map(|name| Record::fixture(name).in_partition(partition)));
        pipeline.settle();
    }
    assert_forwarded(&pipeline, &["protobuf-header", "protobuf-paid"]);
    assert!(!pipeline.cluster.ends(&pipeline.own("reroute")).iter().all(|end| *end == 0));
    let dead_letters = pipeline.dead_letters();
    let codes = Vec::from_iter(dead_letters.iter().filter_map(|record| record.header("dedup-gate.code")));
    assert_eq!(codes, ["unknown-schema", "unknown-schema", "invalid-encoding"]);
    assert_eq!(registry.state().requests.iter().filter(|path| *path == "/schemas/ids/2000").count(), 1);
}

#[test]
fn validate_and_resend_use_the_registry() {
    let (pipeline, registry) = (Pipeline::new(Cluster::shared(), 1), StubRegistry::start());
    let instance = instance(&pipeline, &registry);
    let run = |words: &[&str]| Process::run(&instance.command(words));
    send(&pipeline, &["avro", "avro-evolved"]);
    assert!(run(&["validate"]).assert(0, &[]).stdout.contains("1 NoPreviousData, 1 SameData"));
    let _gate = instance.start();
    pipeline.settle();

    registry.state().outage = Outage::Status(503);
    assert!(run(&["validate"]).assert(1, &[]).stdout.contains("The gate would pause"));
    run(&["resend", "0:1"]).assert(1, &["nothing was sent", "answers 503"]);
    pipeline.run(&["resend", "0:1"]).assert(1, &["set schema.registry"]);
    registry.state().outage = Outage::None;
    run(&["resend", "0:1"]).assert(0, &[]);
    assert_forwarded(&pipeline, &["avro", "avro-evolved"]);
}
