//! Several inputs share one state and one output, and come and go without a reset.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::support::{
    Cluster, Event, Isolation, Keying, Pipeline, Record, Workload, eventually, start_group, unique,
    wait_until_balanced,
};

/// The same component, with another input that has `partitions`.
fn other_input(pipeline: &Pipeline<'static>, partitions: usize) -> Pipeline<'static> {
    let input = unique("mirror");
    pipeline.cluster.create_topic(&input, partitions, &[]);
    Pipeline { input, ..pipeline.clone() }
}

/// The component with all these inputs in its settings.
fn listing(inputs: &[&Pipeline<'static>]) -> Pipeline<'static> {
    let names = Vec::from_iter(inputs.iter().map(|it| it.input.as_str()));
    Pipeline { input: names.join(","), ..inputs[0].clone() }
}

fn orders(ids: std::ops::Range<u32>, version: u32) -> impl Iterator<Item = Event> {
    ids.map(move |id| Event::new(id, version, version))
}

#[track_caller]
fn assert_forwarded_once(inputs: &[&Pipeline], expected: impl IntoIterator<Item = Event>) {
    inputs.iter().for_each(|input| input.settle());
    let sorted = |events: Vec<Event>| {
        let mut versions = Vec::from_iter(events.iter().map(|event| (event.id, event.content)));
        versions.sort_unstable();
        versions
    };
    assert_eq!(sorted(inputs[0].forwarded_events()), sorted(Vec::from_iter(expected)));
}

#[test]
fn mirrors_with_other_partition_counts_forward_each_version_once_and_in_order_through_a_kill() {
    let eu = Pipeline::new(Cluster::shared(), 2);
    let (us, asia) = (other_input(&eu, 5), other_input(&eu, 3));
    let all = listing(&[&eu, &us, &asia]);
    let mut gates = start_group(&[(); 3].map(|()| all.instance().impatient()), 5);
    let versions = || (1..=6).flat_map(|version| orders(0..300, version));
    eu.send(versions(), Keying::Subject);
    us.send(versions(), Keying::Subject);
    gates[0].kill();
    asia.send(versions(), Keying::Subject);
    assert_forwarded_once(&[&eu, &us, &asia], versions());

    let mut arrivals = BTreeMap::<_, Vec<_>>::new();
    for record in eu.forwarded() {
        let event = Event::of(&record).unwrap();
        arrivals.entry(event.id).or_default().push((record.partition, event.content));
    }
    for (id, arrivals) in arrivals {
        assert_eq!(arrivals, Vec::from_iter((1..=6).map(|version| (arrivals[0].0, version))), "id {id}");
    }
}

#[test]
fn a_rolling_restart_adds_an_input_and_another_removes_the_first_which_is_then_deleted() {
    let old = Pipeline::new(Cluster::shared(), 4);
    let new = other_input(&old, 7);
    let mut instances = [(); 3].map(|()| old.instance().attentive());
    let mut gates = start_group(&instances, 4);
    let mut roll = |inputs: &Pipeline| {
        for index in 0..instances.len() {
            gates[index].stop_cleanly();
            instances[index] = instances[index].clone().flag("--input", &inputs.input);
            gates[index] = instances[index].start();
            wait_until_balanced(&mut gates, 4);
        }
    };
    new.send(orders(1_000_000..1_000_100, 1), Keying::Keyless);
    old.with_events(Workload::contended(1), Keying::Keyless, || roll(&listing(&[&old, &new])));
    old.settle();
    new.settle();
    let seen = |input: &Pipeline| input.cluster.seen(&input.input, Isolation::Committed);
    let verdict = old.verdict_on(&[seen(&old), seen(&new)].concat());
    assert!(verdict.is_exact() && verdict.forwarded > 100, "{verdict}");

    let before = old.forwarded().len();
    roll(&new);
    old.cluster.delete_topic(&old.input);
    new.send(orders(1_000_050..1_000_150, 1), Keying::Keyless);
    gates[0].stop_cleanly();
    new.settle();
    assert_eq!(old.forwarded().len(), before + 50);
    new.run(&["forget", &Event::new(1_000_000, 1, 1).subject()]).assert_prints(&["1 id forgotten"]);
    new.run(&["validate"]).assert_prints(&["agree"]);
}

#[test]
fn no_instance_decides_by_the_new_ownership_while_one_with_the_old_is_in_the_group() {
    let first = Pipeline::new(Cluster::shared(), 2);
    let second = other_input(&first, 2);
    let mut frozen = first.instance().property("session.timeout.ms=60000").start();
    frozen.signal("STOP");
    let mut newcomer = listing(&[&first, &second]).instance().spawn();
    newcomer.wait_for_log("waiting for the other instances to leave the group");
    assert_eq!(newcomer.metrics().count("shards", &[]), 0);

    frozen.signal("CONT");
    newcomer.wait_until_ready();
    let mut gates = [frozen, newcomer];
    wait_until_balanced(&mut gates, 2);
    first.send(Workload::contended(2).take(2000), Keying::Keyless);
    first.assert_exact();
}

#[test]
fn an_input_that_is_added_with_latest_skips_what_it_held_and_no_more() {
    let first = Pipeline::new(Cluster::shared(), 2);
    let second = other_input(&first, 3);
    first.pass_through(&first.instance());
    second.send(orders(0..20, 1), Keying::Subject);
    let both = listing(&[&second, &first]).instance().set("input.start=latest");
    both.start().kill();
    second.send(orders(20..40, 1), Keying::Subject);
    second.cluster.grow_topic(&second.input, 4);
    second.send_records([Event::new(40, 1, 1).record().in_partition(3)]);
    let _gate = both.start();
    assert_forwarded_once(&[&first, &second], orders(20..41, 1));
}

#[test]
fn commands_dead_letters_and_metrics_name_the_topic() {
    let first = Pipeline::new(Cluster::shared(), 1);
    let second = other_input(&first, 2);
    first.pass_through(&first.instance());
    // The order of the list is not the order in which the inputs were added.
    let both = listing(&[&second, &first]);
    let gate = both.instance().start();
    first.send_records([Event::new(1, 5, 5).record()]);
    first.settle();
    let records = [Event::new(2, 5, 5).record(), Event::new(1, 4, 4).record(), Record::new("{")];
    second.send_records(records.map(|record| record.in_partition(1)));
    second.settle();

    let (at, subject) =
        (|offset: i64| format!("{}:1:{offset}", second.input), |id| Event::new(id, 0, 0).subject());
    both.run(&["inspect", &subject(1)]).assert_prints(&[&format!("{}:0:0", first.input), &at(1)]);
    let found = both.run(&["inspect", &subject(2), "--json"]).json_lines().remove(0);
    assert_eq!((&found["topic"], &found["partition"]), (&json!(second.input), &json!(1)));
    both.run(&["dead-letters", "list"]).assert_prints(&[&at(2)]);
    both.run(&["dead-letters", "replay"]).assert_prints(&["1 failed again"]);
    assert_eq!(both.run(&["dead-letters", "list", "--json"]).json_lines()[0]["topic"], json!(second.input));
    both.run(&["dry-run"]).assert_prints(&[&at(2)]);
    both.run(&["resend", "1:1"]).assert(2, &["TOPIC:PARTITION:OFFSET", &second.input]);
    both.run(&["resend", &at(1)]).assert_prints(&["1 record forwarded"]);
    assert_forwarded_once(&[&first], [Event::new(1, 5, 5), Event::new(2, 5, 5), Event::new(1, 4, 4)]);
    let read = |input: &Pipeline| gate.metrics().count("input_records_total", &[("topic", &input.input)]);
    assert_eq!((read(&first), read(&second)), (1, 3));
    let has_lag = |input: &Pipeline| {
        gate.metrics().0.lines().any(|it| it.contains("lag_records") && it.contains(&input.input))
    };
    eventually("the lag of both", || has_lag(&first) && has_lag(&second));
}

#[test]
fn adopt_and_reset_cover_every_input() {
    let first = Pipeline::new(Cluster::shared(), 2);
    let second = other_input(&first, 1);
    let (both, group) = (listing(&[&first, &second]), unique("billing"));
    first.send(orders(0..10, 1), Keying::Subject);
    second.send(orders(10..20, 1), Keying::Subject);
    for input in [&first, &second] {
        input
            .cluster
            .offsets(&group, Isolation::Committed)
            .commit(&input.input, &input.cluster.ends(&input.input));
    }
    let state_dir = both.instance().state_dir;
    both.run(&["adopt", "--group", &group, "--finish", "--state-dir", state_dir.to_str().unwrap()])
        .assert_prints(&[&format!("{} up to offsets [10]", second.input)]);
    second.send(orders(0..25, 1), Keying::Subject);
    let mut gate = both.instance().start();
    assert_forwarded_once(&[&first, &second], orders(20..25, 1));
    gate.stop_cleanly();

    both.run(&["reset", "--to", "earliest", "--yes"])
        .assert_prints(&[&format!("{} from offsets [0]", second.input)]);
    let _gate = both.instance().start();
    assert_forwarded_once(&[&first, &second], orders(20..25, 1).chain(orders(0..25, 1)));
}

#[test]
fn a_list_that_cannot_work_is_refused_and_changes_nothing() {
    let first = Pipeline::new(Cluster::shared(), 2);
    let wider = other_input(&first, 3);
    let by_partition = |inputs: &Pipeline| inputs.instance().set("state.placement=input-partition");
    first.pass_through(&by_partition(&first));
    let binding = || BTreeSet::from_iter(first.cluster.read(&first.own("meta")).into_iter().map(|it| it.key));
    let before = binding();
    let misspelt = Pipeline { input: unique("missing"), ..first.clone() };
    by_partition(&listing(&[&first, &misspelt]))
        .spawn()
        .wait()
        .assert(1, &[&misspelt.input, "does not exist"]);
    by_partition(&listing(&[&first, &wider]))
        .spawn()
        .wait()
        .assert(1, &[&wider.input, "one partition count"]);
    by_partition(&wider).spawn().wait().assert(2, &["list the old and the new one together"]);
    assert_eq!(binding(), before);
}

#[test]
fn a_recreated_input_is_reset_alone_and_a_deleted_one_does_not_stop_commands() {
    let first = Pipeline::new(Cluster::shared(), 2);
    let second = other_input(&first, 2);
    let both = listing(&[&first, &second]);
    first.send(orders(0..10, 1), Keying::Subject);
    second.send(orders(10..20, 1), Keying::Subject);
    let mut gate = both.instance().start();
    assert_forwarded_once(&[&first, &second], orders(0..20, 1));
    gate.stop_cleanly();

    second.cluster.delete_topic(&second.input);
    both.run(&["forget", "nobody"]).assert_prints(&["0 ids"]);
    second.cluster.create_topic(&second.input, 3, &[]);
    first.send(orders(20..30, 1), Keying::Subject);
    second.send(orders(30..40, 1), Keying::Subject);
    both.instance().spawn().wait().assert(1, &[&second.input, "--only TOPIC"]);
    both.run(&["reset", "--to", "latest", "--keep-state", "--only", &second.input, "--yes"]).assert(0, &[]);
    let _gate = both.instance().start();
    assert_forwarded_once(&[&first, &second], orders(0..30, 1));
}

#[test]
fn first_offsets_go_to_the_topic_that_they_were_chosen_for_whatever_the_order_of_the_list() {
    let first = Pipeline::new(Cluster::shared(), 1);
    let second = other_input(&first, 1);
    first.send(orders(0..5, 1), Keying::Subject);
    second.send(orders(5..15, 1), Keying::Subject);
    first.pass_through(&first.instance().set("input.start=latest"));
    // As if that start had crashed after it wrote its first binding.
    let mut bindings = first.cluster.read(&first.own("meta"));
    let mut starting = bindings.remove(0).json();
    starting["revision"] = json!(100);
    first.cluster.produce(&first.own("meta"), [Record::new(starting.to_string()).with_key("100/")]);
    first.cluster.delete_group(&first.own("run"));

    let _gate = listing(&[&second, &first]).instance().start();
    assert_forwarded_once(&[&first, &second], orders(5..15, 1));
}
