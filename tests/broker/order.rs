//! Guarantee 3: order. The checker holds every test to each id's order, and these to a partition's.

use crate::support::{Cluster, Evidence, Isolation, Keying, Pipeline, Workload, wait_until_balanced};

#[track_caller]
fn assert_whole_order(pipeline: &Pipeline) {
    pipeline.assert_exact();
    let [input, output] =
        [&pipeline.input, &pipeline.output].map(|topic| pipeline.cluster.seen(topic, Isolation::Committed));
    assert_eq!(Evidence { input: &input, output: &output, ..Evidence::default() }.overtaken(), []);
}

#[test]
fn one_instance_keeps_each_partitions_whole_order_however_it_is_keyed() {
    let (pipeline, mut workload) = (Pipeline::new(Cluster::shared(), 4), Workload::contended(1));
    for keying in [Keying::Keyless, Keying::Unrelated] {
        let other_ids = u32::from(keying == Keying::Keyless) << 20;
        let events = workload.by_ref().take(20_000).map(|mut event| {
            event.id += other_ids;
            event
        });
        pipeline.send(events, keying);
    }
    pipeline.pass_through(&pipeline.instance().set("threads=3"));
    assert_whole_order(&pipeline);
}

#[test]
fn input_partition_placement_keeps_each_partitions_whole_order_across_rebalances() {
    let pipeline = Pipeline::new(Cluster::shared(), 4);
    let records = Workload::contended(2).map(|event| event.record().in_partition((event.id % 4) as i32));
    let mut gates = Vec::new();
    pipeline.with_traffic(records, 1000, || {
        for _ in 0..2 {
            gates.push(pipeline.instance().attentive().set("state.placement=input-partition").spawn());
            wait_until_balanced(&mut gates, 4);
            pipeline.catch_up();
        }
        gates.remove(0).stop_cleanly();
    });
    assert_whole_order(&pipeline);
}
