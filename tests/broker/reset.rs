//! `reset` moves a stopped gate's offsets, and clears or keeps its state.

use chrono::{DateTime, SecondsFormat, Utc};

use crate::support::{
    Cluster, Event, Instance, Isolation, Keying, Pipeline, Workload, eventually, start_group,
};

const MINUTE_MS: i64 = 60_000;

/// A stopped component that has forwarded orders 0 to 5, which were written a minute apart from `start_ms`.
struct Scene {
    pipeline: Pipeline<'static>,
    instance: Instance,
    start_ms: i64,
}

impl Scene {
    fn new() -> Self {
        let pipeline = Pipeline::new(Cluster::shared(), 1);
        let (instance, start_ms) = (pipeline.instance(), Utc::now().timestamp_millis() - 10 * MINUTE_MS);
        let order = |id| Event::new(id, 10, 1).record().with_timestamp(start_ms + i64::from(id) * MINUTE_MS);
        pipeline.send_records((0..6).map(order));
        pipeline.pass_through(&instance);
        Self { pipeline, instance, start_ms }
    }

    fn send(&self, ids: &[u32]) {
        self.pipeline.send(ids.iter().map(|&id| Event::new(id, 10, 1)), Keying::Subject);
    }

    fn reset(&self, flags: &[&str]) {
        self.pipeline.run(&[&["reset", "--yes"], flags].concat()).assert(0, &[]);
    }

    /// Runs the same instance again, with the disk that it had, and returns the ids that follow the six.
    fn forwarded_since(&self) -> Vec<u32> {
        self.pipeline.pass_through(&self.instance);
        self.pipeline.forwarded_events().iter().skip(6).map(|event| event.id).collect()
    }
}

#[test]
fn to_earliest_sends_everything_again() {
    let scene = Scene::new();
    scene.reset(&["--to", "earliest"]);
    assert_eq!(scene.forwarded_since(), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn to_latest_skips_what_waits_and_forgets() {
    let scene = Scene::new();
    scene.send(&[6]);
    scene.reset(&["--to", "latest"]);
    scene.send(&[0, 7]);
    assert_eq!(scene.forwarded_since(), [0, 7]);
}

#[test]
fn to_a_time_starts_at_the_first_record_from_then_on() {
    let scene = Scene::new();
    let time = DateTime::from_timestamp_millis(scene.start_ms + 3 * MINUTE_MS - 1000).unwrap();
    scene.reset(&["--to", &time.to_rfc3339_opts(SecondsFormat::Millis, true)]);
    assert_eq!(scene.forwarded_since(), [3, 4, 5]);
}

#[test]
fn keep_state_reads_again_and_forwards_nothing_twice() {
    let scene = Scene::new();
    scene.send(&[6]);
    scene.reset(&["--to", "earliest", "--keep-state"]);
    assert_eq!(scene.pipeline.committed(), [0]);
    assert_eq!(scene.forwarded_since(), [6]);
}

#[test]
fn does_nothing_without_yes_or_beside_a_running_gate() {
    let scene = Scene::new();
    scene.pipeline.run(&["reset", "--to", "earliest"]).assert(2, &["--yes"]);
    let mut gate = scene.instance.start();
    scene.pipeline.run(&["reset", "--to", "earliest", "--yes"]).assert(1, &["running"]);
    gate.stop_cleanly();
    scene.send(&[0, 6]);
    assert_eq!(scene.forwarded_since(), [6]);
}

#[test]
fn keep_state_keeps_the_events_that_wait_in_the_reroute_topic() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let mut gates = start_group(&[(); 2].map(|()| pipeline.instance().attentive()), 2);
    gates[1].kill();
    pipeline.send(Workload::contended(1).take(1000), Keying::Keyless);
    eventually("events to be rerouted", || gates[0].metrics().count("rerouted_total", &[]) > 0);
    gates[0].kill();
    let read = pipeline.committed();
    let reset = ["reset", "--to", "latest", "--keep-state", "--yes"];
    eventually("the dead members to leave", || pipeline.run(&reset).code == Some(0));
    pipeline.pass_through(&pipeline.instance());

    let mut input = pipeline.cluster.seen(&pipeline.input, Isolation::Committed);
    let skipped_from = |partition: u32| read[partition as usize];
    input.retain(|seen| i64::from(seen.offset) < skipped_from(seen.partition));
    let verdict = pipeline.verdict_on(&input);
    assert_eq!((verdict.inputs > 0, verdict.lost), (true, vec![]));
}
