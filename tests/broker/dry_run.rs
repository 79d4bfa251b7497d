//! `dry-run` on a topic.

use std::collections::HashSet;

use crate::support::{Cluster, Event, Isolation, Keying, Pipeline, Process, Workload, gate_command, unique};

#[test]
fn dry_run_foretells_what_the_gate_forwards_and_writes_nothing() {
    let cluster = Cluster::shared();
    let pipeline = Pipeline::new(cluster, 3);
    pipeline.send(Workload::contended(1).take(3000), Keying::Subject);

    let rows = pipeline.run(&["dry-run", "--json"]).assert(0, &["Distinct ids"]).json_lines();
    assert_eq!(rows.len(), 3000);
    assert!(cluster.topics().iter().all(|topic| !topic.contains(&pipeline.component)));

    let _gate = pipeline.instance().start();
    pipeline.settle();
    let forwarded: HashSet<_> = pipeline.forwarded_events().iter().map(|event| event.serial).collect();
    for seen in cluster.seen(&pipeline.input, Isolation::Committed) {
        let row = rows
            .iter()
            .find(|row| row["partition"] == seen.partition && row["offset"] == seen.offset)
            .unwrap();
        assert_eq!(row["action"] == "proceed", forwarded.contains(&seen.event.serial), "{row}");
    }
}

#[test]
fn dry_run_needs_no_component_skips_aborted_records_and_spots_the_partitioner() {
    let cluster = Cluster::shared();
    let pipeline = Pipeline::new(cluster, 4);
    let dry_run = |topic: &str| {
        Process::run(gate_command().args(["dry-run", "-b", cluster.brokers(), "--input", topic]))
    };
    assert!(dry_run(&pipeline.input).assert(0, &[]).stdout.starts_with("Records "));

    let events = |first: u32| (first..first + 50).map(|id| Event::new(id, 1, 1).record());
    let writer = || cluster.writer(&[("partitioner", "consistent"), ("transactional.id", &unique("writer"))]);
    let (committed, aborted) = (writer(), writer());
    committed.send_all(&pipeline.input, events(0));
    committed.commit();
    aborted.send_all(&pipeline.input, events(100));
    aborted.abort();

    let report = dry_run(&pipeline.input).assert(0, &[]).stdout;
    assert_eq!(report.matches("proceed      NoPreviousData").count(), 50, "{report}");
    assert!(report.contains(r#"state.placement = "crc32""#), "{report}");
    dry_run("no-such-topic").assert(1, &["no-such-topic"]);
}
