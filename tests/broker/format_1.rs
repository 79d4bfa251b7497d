//! What release 0.1 stored opens whole.
//!
//! That release wrote `tests/fixtures/format-1`: its topics and its state directory. Its broker reported no topic
//! ids, so the binding fits any broker. The gate was given the ids 0 to 7, a newer version of 1, a stale one of
//! 2 and a broken event, and forgot 3. After it had stopped, the id 8 and a request to forget 4 arrived.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;

use crate::support::{Cluster, Event, Instance, Isolation, Keying, Pipeline, Record, copy_dir};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

#[derive(Deserialize)]
struct SavedTopic {
    name: String,
    /// For each partition.
    ends: Vec<i64>,
    settings: BTreeMap<String, String>,
    /// The gate's offsets, if it reads the topic.
    committed: Option<Vec<i64>>,
    records: Vec<SavedRecord>,
}

/// Its bytes are in base64.
#[derive(Deserialize)]
struct SavedRecord {
    partition: i32,
    offset: i64,
    key: Option<String>,
    value: Option<String>,
    headers: Vec<(String, Option<String>)>,
}

impl SavedRecord {
    fn record(&self) -> Record {
        let decode = |text: &Option<String>| text.as_ref().map(|text| BASE64_STANDARD.decode(text).unwrap());
        let headers = self.headers.iter().map(|(name, value)| (name.clone(), decode(value))).collect();
        Record { key: decode(&self.key), value: decode(&self.value), headers, ..Record::default() }
            .in_partition(self.partition)
    }
}

fn load(pipeline: &Pipeline, topic: &SavedTopic) {
    let settings = Vec::from_iter(topic.settings.iter().map(|(name, value)| (&**name, &**value)));
    pipeline.cluster.create_topic(&topic.name, topic.ends.len(), &settings);
    let mut records = Vec::from_iter(topic.records.iter().map(SavedRecord::record));
    if topic.name == pipeline.own("changelog") {
        // The state directory holds changelog offsets. Where a marker stood, the record before it fills in.
        let last_at = |partition, offset| {
            topic
                .records
                .iter()
                .rfind(|saved| saved.partition == partition && saved.offset <= offset)
                .unwrap()
        };
        let all = (0..)
            .zip(&topic.ends)
            .flat_map(|(partition, &end)| (0..end).map(move |at| last_at(partition, at)));
        records = all.map(SavedRecord::record).collect();
    }
    pipeline.cluster.produce(&topic.name, records);
    if let Some(committed) = &topic.committed {
        pipeline.cluster.offsets(&pipeline.own("run"), Isolation::Uncommitted).commit(&topic.name, committed);
    }
}

/// Sends the first version of each id again, and returns the ids that the gate forwards.
fn forwarded_of_a_replay(pipeline: &Pipeline, instance: &Instance) -> Vec<u32> {
    let before = pipeline.forwarded_events();
    pipeline.send((0..9).map(|id| Event::new(id, 1000, 1)), Keying::Subject);
    let mut gate = instance.start();
    pipeline.settle();
    let log = gate.stop().assert(0, &[]).stderr;
    assert!(!log.contains("Rebuilding"), "{log}");
    let added = pipeline.forwarded_events().into_iter().filter(|event| !before.contains(event));
    let mut ids = Vec::from_iter(added.map(|event| event.id));
    ids.sort_unstable();
    ids
}

#[test]
fn topics_and_a_state_directory_of_format_1_open_whole() {
    let pipeline = Pipeline::named(Cluster::shared(), "format-1", "format-1.raw");
    let saved = std::fs::read(Path::new(FIXTURE).join("topics.json")).unwrap();
    serde_json::from_slice::<Vec<SavedTopic>>(&saved)
        .unwrap()
        .iter()
        .for_each(|topic| load(&pipeline, topic));
    let changelog = pipeline.own("changelog");
    // Each partition ends in a commit marker, which the state directory has not come to.
    let saved_ends = Vec::from_iter(pipeline.cluster.ends(&changelog).iter().map(|end| end - 1));
    let instance = || pipeline.instance().set("state.retention=36500d");

    let inspect = |id| pipeline.run(&["inspect", &Event::new(id, 0, 1).subject()]).stdout;
    assert!(inspect(1).contains("2024-01-01T00:00:02Z"));
    assert!(inspect(2).contains("StaleData"));
    assert!(inspect(3).contains("forgotten"));
    assert!(pipeline.run(&["dead-letters", "list"]).stdout.contains("CloudEvent.Subject"));
    assert_eq!(forwarded_of_a_replay(&pipeline, &instance()), [3, 4, 8]);

    // Now only the old state directory knows the ids that the old release forwarded.
    pipeline.cluster.purge_before(&changelog, &saved_ends);
    let upgraded = instance();
    copy_dir(&Path::new(FIXTURE).join("state"), &upgraded.state_dir);
    assert_eq!(forwarded_of_a_replay(&pipeline, &upgraded), [0; 0]);
    assert!(pipeline.cluster.read(&pipeline.own("meta")).iter().all(|meta| meta.json()["format"] == 1));
}
