//! Guarantee 7: whatever order an id's versions arrive in, the last one forwarded has the latest content.

use std::collections::BTreeMap;

use crate::support::{Cluster, Event, Keying, Pipeline, start_group};

#[test]
fn shuffled_versions_end_on_the_latest_content() {
    let (pipeline, mut random) = (Pipeline::new(Cluster::shared(), 4), fastrand::Rng::with_seed(1));
    let mut events = Vec::from_iter((0..6000).map(|n| Event::new(n % 1000, n, random.u32(1..4))));
    let last_contents = |events: &[Event]| BTreeMap::from_iter(events.iter().map(|it| (it.id, it.content)));
    let latest = last_contents(&events);
    random.shuffle(&mut events);
    let (early, late) = events.split_at(3000);
    // The second half meets state that other instances have restored from the changelog.
    for half in [early, late] {
        let mut gates = start_group(&[pipeline.instance().attentive(), pipeline.instance().attentive()], 4);
        pipeline.send(half.to_vec(), Keying::Keyless);
        pipeline.settle();
        gates.iter_mut().for_each(|gate| gate.stop_cleanly());
    }
    pipeline.assert_exact();
    assert_eq!(last_contents(&pipeline.forwarded_events()), latest);
}

#[test]
fn repeats_share_one_changelog_record_and_leave_the_forwarded_events_record() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let first = Event::new(1, 0, 1);
    let inspect =
        || pipeline.run(&["inspect", &first.subject(), "--json"]).assert(0, &[]).json_lines().remove(0);
    pipeline.send([first], Keying::Subject);
    pipeline.pass_through(&pipeline.instance());
    let mut expected = inspect();

    let repeats = [10, 20, 15].map(|time| Event::new(1, time, 1));
    pipeline.send(repeats, Keying::Subject);
    pipeline.pass_through(&pipeline.instance());
    expected["repeat_time"] = repeats[1].rfc3339().into();
    assert_eq!(inspect(), expected);
    // Compaction keeps the last record of each key, and so both of these.
    let changelog = pipeline.cluster.read(&pipeline.own("changelog"));
    assert!(matches!(&changelog[..], [entry, update] if entry.key != update.key), "{changelog:?}");

    let newer = Event::new(1, 21, 2);
    pipeline.send([Event::new(1, 19, 3), newer], Keying::Subject);
    pipeline.pass_through(&pipeline.instance());
    assert_eq!(pipeline.forwarded_events(), [first, newer]);
    assert_eq!(inspect().get("repeat_time"), None);
}

#[test]
fn on_repeat_may_change_without_a_reset() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let events =
        [(0, 1), (20, 1), (10, 2), (40, 2), (30, 3)].map(|(time, content)| Event::new(1, time, content));
    pipeline.send(events[..3].to_vec(), Keying::Subject);
    pipeline.pass_through(&pipeline.instance().set("rule.on_repeat=keep"));
    pipeline.send(events[3..].to_vec(), Keying::Subject);
    pipeline.pass_through(&pipeline.instance());
    assert_eq!(pipeline.forwarded_events(), [events[0], events[2]]);
    assert!(pipeline.cluster.read(&pipeline.own("meta")).iter().all(|meta| meta.json()["format"] == 1));
}
