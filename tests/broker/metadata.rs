//! librdkafka goes for minutes by its last word on a partition that was missing or had no leader.

use dedup_gate::engine::{Isolation, Topic};
use dedup_gate::kafka::{self, ConnectionConfig, Names};

use crate::support::{self, Cluster, Pipeline, eventually};

#[test]
fn the_gate_and_the_harness_both_look_again() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let connection = ConnectionConfig::new(pipeline.cluster.brokers(), Default::default());
    let names = Names::new(&pipeline.component).with_inputs(&[&pipeline.input]);
    let gates = kafka::Cluster::connect(connection, names).unwrap();
    let gate_sees =
        |count| gates.ends(&Topic::FIRST_INPUT.partitions(count), Isolation::Committed).unwrap().len();
    let harness = pipeline.cluster.offsets("nobody", support::Isolation::Uncommitted);
    assert_eq!((gate_sees(1), harness.ends(&pipeline.input, 1)), (1, Some(vec![0])));
    pipeline.cluster.grow_topic(&pipeline.input, 2);
    assert_eq!(gate_sees(2), 2);
    eventually("the harness to see it", || harness.ends(&pipeline.input, 2).is_some());
}
