//! The gate's own producer, when answers get lost and requests come late.

use kafka_protocol::messages::ApiKey;

use crate::quiet::most_sightings;
use crate::support::{Cluster, ClusterOptions, Event, Keying, Pipeline, Workload, eventually};

#[test]
fn a_request_that_loses_its_answer_is_repeated_and_acts_once() {
    use ApiKey::{AddOffsetsToTxn, AddPartitionsToTxn, EndTxn, Produce, TxnOffsetCommit};
    let cluster = Cluster::proxied();
    let (pipeline, mut workload) = (Pipeline::new(&cluster, 3), Workload::contended(1));
    // So that several requests are under way for a partition.
    cluster.create_topic(&pipeline.output, 3, &[("max.message.bytes", "3000")]);
    let gate = pipeline.instance().start();
    let mut send = || pipeline.send(workload.by_ref().take(100), Keying::Subject);
    for request in [AddOffsetsToTxn, AddPartitionsToTxn, TxnOffsetCommit, Produce, EndTxn] {
        cluster.proxy().cut_at_next(request);
        send();
        eventually("the request", || cluster.proxy().is_cut());
        cluster.proxy().heal();
        pipeline.settle();
    }
    pipeline.assert_exact();
    assert_eq!(most_sightings(&pipeline), 1);
    assert!(!gate.log().contains("Failed to commit"), "{}", gate.log());

    // That request names the epoch but not the transaction, so a copy of it could end a later one.
    send();
    pipeline.settle();
    let answer = cluster.ask_raw(&cluster.proxy().last_unanswered());
    let (error_code, producer_fenced) = (&answer[4 + 4 + 1 + 4..][..2], 90_i16);
    assert_eq!(error_code, producer_fenced.to_be_bytes(), "the broker took a late copy of a commit request");
}

/// Kafka 4 completes such a transaction without the marker that lets readers see it.
#[test]
fn output_whose_partition_has_no_leader_at_the_commit_reaches_its_readers() {
    enum Death {
        Never,
        BeforeTheRepair,
        InTheRepair,
    }
    use Death::{BeforeTheRepair, InTheRepair, Never};
    // The first telltale timeout is too long for this cluster.
    let properties = vec!["transaction.max.timeout.ms=300000".into()];
    let cluster =
        Cluster::start(ClusterOptions { nodes: 3, proxied: true, properties, ..ClusterOptions::default() });
    for death in [Never, BeforeTheRepair, InTheRepair] {
        let pipeline = Pipeline::new(&cluster, 1);
        cluster.create_with_replicas(&pipeline.output, 1, 1, &[("min.insync.replicas", "1")]);
        let node = cluster.leaders(&pipeline.output)[0].unwrap();
        let instance = pipeline.instance().impatient().property("transaction.timeout.ms=60000");
        pipeline.send([Event::new(1, 10, 1)], Keying::Subject);
        let mut gate = instance.clone().env("DEDUP_FAULT", "freeze:after-output").spawn();
        eventually("the freeze", || gate.is_frozen());
        cluster.node(node).stop();
        gate.signal("CONT");
        let offsets = pipeline.offsets();
        eventually("the commit", || offsets.committed(&pipeline.input, 1) == Some(vec![1]));
        match death {
            Never => {}
            BeforeTheRepair => {
                gate.kill();
                gate = instance.spawn();
            }
            InTheRepair => cluster.proxy().cut_at_next(ApiKey::AddPartitionsToTxn),
        }
        cluster.restart_node(node);
        cluster.wait_until_up();
        if let InTheRepair = death {
            eventually("the repair", || cluster.proxy().is_cut());
            gate.kill();
            cluster.proxy().heal();
            gate = instance.spawn();
        }
        gate.wait_until_ready();
        pipeline.assert_exact();
        eventually("the node to catch up", || cluster.is_replicated());
    }
}

#[test]
fn output_is_written_in_the_chosen_compression() {
    for (code, codec) in (0..).zip(["none", "gzip", "snappy", "lz4", "zstd"]) {
        let pipeline = Pipeline::new(Cluster::shared(), 1);
        pipeline.send((0..200).map(|id| Event::new(id, 10, 1)), Keying::Subject);
        pipeline.pass_through(&pipeline.instance().property(&format!("compression.type={codec}")));
        pipeline.assert_exact();
        let attributes = pipeline.cluster.log(&pipeline.output)[22];
        assert_eq!(attributes & 7, code, "{codec}");
    }
}
