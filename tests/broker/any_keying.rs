//! Guarantee 2: it holds however the input is keyed or partitioned, on any number of instances.

use crate::support::{
    Cluster, Event, Gate, Instance, Keying, Pipeline, Workload, eventually, start_group, wait_until_balanced,
};

fn instances<const N: usize>(pipeline: &Pipeline) -> [Instance; N] {
    [(); N].map(|()| pipeline.instance().attentive())
}

fn rerouted(gates: &[Gate]) -> u64 {
    gates.iter().map(|gate| gate.metrics().count("rerouted_total", &[])).sum()
}

#[test]
fn keyless_input_on_three_instances_that_start_a_new_component_at_once() {
    let pipeline = Pipeline::new(Cluster::shared(), 6);
    let gates = start_group(&instances::<3>(&pipeline), 6);
    pipeline.send(Workload::contended(1).take(10_000), Keying::Keyless);
    pipeline.assert_exact();
    assert!(rerouted(&gates) > 5000);
}

#[test]
fn keys_unrelated_to_ids_on_more_instances_than_partitions() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let _gates = start_group(&instances::<3>(&pipeline), 2);
    pipeline.send(Workload::contended(2).take(5000), Keying::Unrelated);
    pipeline.assert_exact();
}

#[test]
fn the_reroute_topic_is_purged_as_it_is_consumed() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let _gates = start_group(&instances::<2>(&pipeline), 2);
    pipeline.send(Workload::contended(3).take(2000), Keying::Keyless);
    pipeline.assert_exact();
    let reroute = pipeline.own("reroute");
    assert!(pipeline.cluster.ends(&reroute).iter().all(|&end| end > 100));
    eventually("the purge", || pipeline.cluster.read(&reroute).is_empty());
}

#[test]
fn one_instance_reroutes_nothing() {
    let pipeline = Pipeline::new(Cluster::shared(), 4);
    pipeline.send(Workload::contended(4).take(2000), Keying::Keyless);
    let gate = pipeline.instance().start();
    pipeline.assert_exact();
    assert_eq!(rerouted(&[gate]), 0);
}

#[test]
fn input_keyed_by_id_reroutes_nothing_under_its_producers_placement() {
    // librdkafka's `fnv1a` is its copy of Sarama's partitioner.
    for (placement, partitioner) in [("murmur2", "murmur2"), ("crc32", "consistent"), ("fnv1a", "fnv1a")] {
        let pipeline = Pipeline::new(Cluster::shared(), 5);
        let placed = instances::<2>(&pipeline).map(|it| it.set(&format!("state.placement={placement}")));
        let gates = start_group(&placed, 5);
        let records = Workload::contended(5).take(2000).map(Event::record);
        pipeline.cluster.writer(&[("partitioner", partitioner)]).send_all(&pipeline.input, records);
        pipeline.assert_exact();
        assert_eq!(rerouted(&gates), 0, "{placement}");
    }
}

#[test]
fn input_from_javas_producer_reroutes_nothing() {
    let pipeline = Pipeline::new(Cluster::shared(), 5);
    let by_key = |it: Instance| {
        it.set("rule.mode=first-seen").set(r#"rule.id=["key"]"#).set(r#"rule.content=["value"]"#)
    };
    let gates = start_group(&instances::<2>(&pipeline).map(by_key), 5);
    let arguments = ["--topic", &pipeline.input, "--max-messages", "2400", "--repeating-keys", "1200"];
    pipeline.cluster.tool("org.apache.kafka.tools.VerifiableProducer", &arguments).assert(0, &[]);
    pipeline.settle();
    assert_eq!((pipeline.forwarded().len(), rerouted(&gates)), (1200, 0));
}

#[test]
fn through_scaling_out_and_in() {
    let pipeline = Pipeline::new(Cluster::shared(), 6);
    let mut gates = Vec::new();
    pipeline.with_events(Workload::contended(6), Keying::Keyless, || {
        for instance in instances::<3>(&pipeline) {
            gates.push(instance.impatient().spawn());
            wait_until_balanced(&mut gates, 6);
        }
        gates.remove(0).stop_cleanly();
        wait_until_balanced(&mut gates, 6);
        gates.remove(0).kill();
        wait_until_balanced(&mut gates, 6);
    });
    pipeline.assert_exact();
}

#[test]
fn partitions_added_to_a_live_input_are_read_and_no_id_is_forgotten() {
    let (pipeline, mut workload) = (Pipeline::new(Cluster::shared(), 2), Workload::contended(7));
    let _gates = start_group(&instances::<2>(&pipeline), 2);
    pipeline.send(workload.by_ref().take(2000), Keying::Subject);
    pipeline.settle();
    pipeline.cluster.grow_topic(&pipeline.input, 5);
    pipeline.send(workload.take(2000), Keying::Subject);
    pipeline.assert_exact();
}

#[test]
fn partitions_added_while_stopped_are_read_from_their_beginning() {
    let (pipeline, mut workload) = (Pipeline::new(Cluster::shared(), 2), Workload::contended(8));
    let instance = pipeline.instance().set("input.start=latest");
    pipeline.pass_through(&instance);
    pipeline.send(workload.by_ref().take(1000), Keying::Subject);
    pipeline.cluster.grow_topic(&pipeline.input, 3);
    pipeline.send(workload.take(1000), Keying::Subject);
    pipeline.pass_through(&instance);
    pipeline.assert_exact();
}

#[test]
fn input_partition_placement_stops_when_partitions_are_added() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let instance = pipeline.instance().set("state.placement=input-partition");
    let mut gate = instance.start();
    pipeline.cluster.grow_topic(&pipeline.input, 3);
    gate.wait().assert(1, &["input-partition", "reset"]);
    instance.spawn().wait().assert(1, &["input-partition", "reset"]);
}
