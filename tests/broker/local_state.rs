//! Local state only saves time. When it is wrong in any way, the gate rebuilds it from the changelog.

use std::fs;
use std::path::Path;
use std::time::Duration;

use crate::support::{
    Cluster, Event, Instance, Keying, Pipeline, Workload, copy_dir, eventually, start_group,
    wait_until_balanced,
};

/// Lets `damage` at the state of a stopped gate, which must then go on as if nothing had happened.
#[track_caller]
fn assert_survives(damage: impl FnOnce(&Path)) {
    let (pipeline, mut workload) = (Pipeline::new(Cluster::shared(), 2), Workload::contended(1));
    let instance = pipeline.instance();
    pipeline.send(workload.by_ref().take(3000), Keying::Subject);
    pipeline.pass_through(&instance);
    damage(&instance.state_dir);
    pipeline.send(workload.take(3000), Keying::Subject);
    pipeline.pass_through(&instance);
    pipeline.assert_exact();
}

/// Changes each of the database's files whose name holds `name_part`.
fn rewrite(state_dir: &Path, name_part: &str, change: fn(&mut Vec<u8>)) {
    let files = fs::read_dir(state_dir.join("db")).unwrap().map(Result::unwrap);
    let files: Vec<_> = files.filter(|file| file.file_name().to_string_lossy().contains(name_part)).collect();
    assert!(!files.is_empty(), "no {name_part} file");
    for file in files {
        let mut bytes = fs::read(file.path()).unwrap();
        change(&mut bytes);
        fs::write(file.path(), bytes).unwrap();
    }
}

#[test]
fn a_corrupt_manifest_is_rebuilt() {
    assert_survives(|dir| rewrite(dir, "MANIFEST", |bytes| bytes.fill(0x5a)));
}

#[test]
fn truncated_tables_are_rebuilt() {
    assert_survives(|dir| rewrite(dir, ".sst", |bytes| bytes.truncate(bytes.len() / 2)));
}

#[test]
fn a_corrupt_block_that_only_a_lookup_meets_is_rebuilt() {
    assert_survives(|dir| rewrite(dir, ".sst", |bytes| *bytes.iter_mut().take(6000).last().unwrap() ^= 0xff));
}

#[test]
fn an_emptied_instance_file_is_replaced() {
    assert_survives(|dir| fs::write(dir.join("instance"), "").unwrap());
}

#[test]
fn another_components_state_is_rebuilt() {
    let other = Pipeline::new(Cluster::shared(), 2);
    other.send((0..2000).map(|id| Event::new(id, u32::MAX, 1)), Keying::Subject);
    let foreign = other.instance();
    other.pass_through(&foreign);
    assert_survives(|dir| {
        fs::remove_dir_all(dir).unwrap();
        copy_dir(&foreign.state_dir, dir);
    });
}

#[test]
fn state_older_than_the_changelogs_start_is_rebuilt() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let (absent, changelog) = (pipeline.instance(), pipeline.own("changelog"));
    let pass = |instance: &Instance, events: &[Event]| {
        pipeline.send(events.to_vec(), Keying::Subject);
        pipeline.pass_through(instance);
    };
    let [first, second, kept, first_again] =
        [(1, 10, 1), (1, 20, 2), (2, 10, 1), (1, 30, 1)].map(|(i, t, c)| Event::new(i, t, c));
    pass(&absent, &[first]);
    pass(&pipeline.instance(), &[second]);
    pipeline.cluster.purge_before(&changelog, &pipeline.cluster.ends(&changelog));
    pass(&pipeline.instance(), &[kept]);
    pass(&absent, &[Event::new(2, 11, 1), first_again]);
    assert_eq!(pipeline.forwarded_events(), [first, second, kept, first_again]);
}

#[test]
fn a_second_process_on_one_state_directory_is_refused() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let instance = pipeline.instance();
    let _first = instance.start();
    instance.spawn().wait().assert(1, &[&instance.state_dir.to_string_lossy(), "--state-dir"]);
    pipeline.send(Workload::contended(2).take(100), Keying::Subject);
    pipeline.assert_exact();
}

#[test]
fn of_two_instances_with_a_copied_state_directory_one_stops_and_says_why() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let twins = [(); 2].map(|()| pipeline.instance().attentive());
    pipeline.pass_through(&twins[0]);
    copy_dir(&twins[0].state_dir, &twins[1].state_dir);
    let mut gates = [twins[0].start(), twins[1].spawn()];
    pipeline.with_events(Workload::contended(3), Keying::Keyless, || {
        eventually("one twin to stop", || gates.iter_mut().any(|gate| gate.exit_status().is_some()));
    });
    pipeline.assert_exact();
    gates
        .iter_mut()
        .find_map(|gate| gate.exit_status().map(|_| gate.wait()))
        .unwrap()
        .assert(1, &["cop", "instance"]);
}

#[test]
fn a_standby_keeps_the_shards_of_others_warm() {
    let pipeline = Pipeline::new(Cluster::shared(), 4);
    let mut gates =
        start_group(&[(); 2].map(|()| pipeline.instance().impatient().set("state.standby=true")), 4);
    pipeline.with_events(Workload::contended(4), Keying::Keyless, || {
        eventually("warm shards", || gates.iter().all(|gate| gate.metrics().shards("standby") == 2));
        pipeline.catch_up();
        gates.remove(0).kill();
        wait_until_balanced(&mut gates, 4);
    });
    pipeline.assert_exact();
}

/// Counts the bytes that gates fetch, which shows how much they replay whatever the machine's speed.
#[test]
fn only_a_lost_disk_costs_a_whole_replay_and_that_may_be_interrupted() {
    let cluster = Cluster::proxied();
    let (pipeline, mut workload) = (Pipeline::new(&cluster, 2), Workload::standard(5));
    let carried = || cluster.proxy().bytes_carried();
    let (owner, standby) =
        (pipeline.instance().impatient(), pipeline.instance().impatient().set("state.standby=true"));
    let bytes_to_start = |instance: &Instance| {
        let (before, gate) = (carried(), instance.start());
        (carried() - before, gate)
    };
    pipeline.send(workload.by_ref().take(50_000), Keying::Subject);
    pipeline.pass_through(&owner);
    let (with_disk, mut gate) = bytes_to_start(&owner);
    let (whole, mut standby_gate) = bytes_to_start(&standby);
    assert!(with_disk < whole / 10, "{with_disk} of {whole} bytes with the state on disk");

    let before = carried();
    gate.stop_cleanly();
    eventually("the takeover", || standby_gate.metrics().shards("active") == 2);
    assert!(carried() - before < whole / 10, "a standby replayed {} of {whole} bytes", carried() - before);
    standby_gate.stop_cleanly();

    owner.lose_disk();
    cluster.proxy().delay(Duration::from_millis(20));
    for signal in ["TERM", "KILL"] {
        let (before, mut gate) =
            (carried(), owner.clone().property("max.partition.fetch.bytes=10000").spawn());
        eventually("part of a restore", || carried() - before > whole / 10);
        gate.signal(signal);
        gate.wait();
    }
    cluster.proxy().delay(Duration::ZERO);
    pipeline.send(workload.take(5000), Keying::Subject);
    pipeline.pass_through(&owner);
    pipeline.assert_exact();
}
