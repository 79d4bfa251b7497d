//! Guarantee 1: a `read_committed` reader sees each proceeding event exactly once, through any fault.

use std::thread::sleep;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;

use crate::support::{Cluster, Event, Keying, Model, Pipeline, Reason, Workload, eventually, start_group};

const COMMIT_STEPS: [&str; 5] =
    ["before-offsets", "after-offsets", "after-own-topics", "after-output", "after-commit"];

#[test]
fn decisions_and_their_counts_are_the_models() {
    let pipeline = Pipeline::new(Cluster::shared(), 3);
    let (events, mut model) = (Workload::contended(1).take(5000).collect::<Vec<_>>(), Model::default());
    let reasons: Vec<_> = events.iter().map(|&event| model.decide(event)).collect();
    pipeline.send(events, Keying::Subject);
    let mut gate = pipeline.instance().start();
    pipeline.assert_exact();
    let expected = Reason::ALL.map(|reason| reasons.iter().filter(|&&found| found == reason).count() as u64);
    eventually("every decision to be counted", || gate.metrics().count("events_total", &[]) >= 5000);
    assert_eq!(Reason::ALL.map(|reason| gate.metrics().events(&reason.name())), expected);
    gate.stop_cleanly();
}

#[test]
fn through_kill_9_at_random_moments() {
    let pipeline = Pipeline::new(Cluster::shared(), 3);
    let (instance, mut random) = (pipeline.instance().impatient(), fastrand::Rng::with_seed(1));
    pipeline.with_events(Workload::contended(2), Keying::Subject, || {
        for _ in 0..4 {
            let mut gate = instance.start();
            sleep(Duration::from_millis(random.u64(..500)));
            gate.kill();
        }
    });
    pipeline.pass_through(&instance);
    pipeline.assert_exact();
}

#[test]
fn through_a_crash_at_each_step_of_a_commit() {
    let pipeline = Pipeline::new(Cluster::shared(), 3);
    let instance = pipeline.instance().impatient();
    pipeline.with_events(Workload::contended(3), Keying::Subject, || {
        for step in COMMIT_STEPS {
            let crashed = instance.clone().env("DEDUP_FAULT", &format!("crash:{step}:3")).spawn().wait();
            assert_eq!(crashed.code, None, "no crash at {step}: {}", crashed.stderr);
        }
    });
    pipeline.pass_through(&instance);
    pipeline.assert_exact();
}

#[test]
fn through_an_error_at_each_step_of_a_commit() {
    let (pipeline, mut workload) = (Pipeline::new(Cluster::shared(), 3), Workload::contended(4));
    let instance = pipeline.instance();
    for step in COMMIT_STEPS {
        pipeline.send(workload.by_ref().take(500), Keying::Subject);
        let mut gate = instance.clone().env("DEDUP_FAULT", &format!("fail:{step}")).start();
        gate.wait_for_log("Failed to commit");
        pipeline.settle();
        assert!(gate.metrics().count("events_total", &[]) <= 500, "a retry after {step} counted twice");
        gate.stop_cleanly();
    }
    pipeline.assert_exact();
}

#[test]
fn when_a_frozen_instance_wakes_at_each_step_of_a_commit_after_its_takeover() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let [sleeper, heir] = [(); 2].map(|()| pipeline.instance().impatient());
    let mut workload = Workload::contended(5);
    for step in COMMIT_STEPS {
        pipeline.send(workload.by_ref().take(500), Keying::Keyless);
        let mut frozen = sleeper.clone().env("DEDUP_FAULT", &format!("freeze:{step}")).spawn();
        eventually("the freeze", || frozen.is_frozen());
        let mut heir = heir.start();
        pipeline.settle();
        frozen.signal("CONT");
        pipeline.send(workload.by_ref().take(200), Keying::Keyless);
        eventually("the woken instance to rejoin", || frozen.metrics().shards("active") == 1);
        frozen.stop_cleanly();
        heir.stop_cleanly();
    }
    pipeline.pass_through(&heir);
    pipeline.assert_exact();
}

#[test]
fn through_a_deleted_state_directory() {
    let (pipeline, mut workload) = (Pipeline::new(Cluster::shared(), 3), Workload::contended(6));
    let instance = pipeline.instance();
    for _ in 0..3 {
        pipeline.send(workload.by_ref().take(2000), Keying::Subject);
        pipeline.pass_through(&instance);
        instance.lose_disk();
    }
    pipeline.assert_exact();
}

#[test]
fn through_a_full_disk() {
    let (pipeline, mut workload) = (Pipeline::new(Cluster::shared(), 2), Workload::standard(7));
    let instance = pipeline.instance().set("state.memory=16MiB");
    let mut gate = instance.start();
    gate.fill_disk();
    eventually("the gate to meet its full disk", || {
        pipeline.send(workload.by_ref().take(20_000), Keying::Subject);
        gate.log().contains("Failed to check idempotency")
    });
    assert!(gate.log().contains("File too large"), "the cause is not named");
    gate.free_disk();
    pipeline.settle();
    gate.stop_cleanly();
    pipeline.send(workload.take(2000), Keying::Subject);
    pipeline.pass_through(&instance);
    pipeline.assert_exact();
}

#[test]
fn through_lost_answers_to_commits_and_broker_restarts() {
    let cluster = Cluster::proxied();
    let pipeline = Pipeline::new(&cluster, 4);
    let gates = start_group(&[(); 2].map(|()| pipeline.instance().impatient()), 4);
    pipeline.with_events(Workload::contended(8), Keying::Keyless, || {
        // The gate asks again for twice the transaction timeout.
        for outage in [Duration::from_millis(200), Duration::from_secs(12)] {
            cluster.proxy().cut_at_next(ApiKey::EndTxn);
            eventually("a commit", || cluster.proxy().is_cut());
            sleep(outage);
            assert!(gates.iter().all(|gate| gate.get("/healthz").unwrap().status == 200));
            cluster.proxy().heal();
            pipeline.catch_up();
        }
        assert!(gates.iter().any(|gate| gate.log().contains("Failed to commit")));
        for signal in ["TERM", "KILL"] {
            cluster.node(0).signal(signal);
            cluster.node(0).wait();
            cluster.restart_node(0);
            cluster.wait_until_up();
            pipeline.catch_up();
        }
    });
    pipeline.assert_exact();
}

#[test]
fn aborted_input_is_neither_forwarded_nor_remembered() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let producer = pipeline.cluster.writer(&[("transactional.id", &pipeline.input)]);
    producer.send(&pipeline.input, &Event::new(1, 20, 2).record());
    producer.abort();
    let committed = Event::new(1, 10, 1);
    pipeline.send([committed], Keying::Subject);
    pipeline.pass_through(&pipeline.instance());
    assert_eq!(pipeline.forwarded_events(), [committed]);
}

#[test]
fn a_record_expires_after_its_own_retention_also_across_a_restore() {
    const RETENTION: Duration = Duration::from_secs(2);
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let (lasting, expiring) = (Event::new(1, 10, 1), Event::new(2, 10, 1));
    pipeline.send([lasting], Keying::Subject);
    pipeline.pass_through(&pipeline.instance());

    let forgetful = || pipeline.instance().set(&format!("state.retention={}s", RETENTION.as_secs()));
    let mut gate = forgetful().start();
    let repeats = [Event::new(2, 5, 1), Event::new(2, 5, 1)];
    let expire_and_repeat = |repeat| {
        pipeline.settle();
        sleep(RETENTION + Duration::from_millis(1100));
        pipeline.send([Event::new(1, 10, 1), repeat], Keying::Subject);
    };
    pipeline.send([expiring], Keying::Subject);
    expire_and_repeat(repeats[0]);
    pipeline.settle();
    gate.stop_cleanly();
    expire_and_repeat(repeats[1]);
    pipeline.pass_through(&forgetful());
    assert_eq!(pipeline.forwarded_events(), [lasting, expiring, repeats[0], repeats[1]]);
}

#[test]
fn two_components_on_one_input_share_nothing() {
    let first = Pipeline::new(Cluster::shared(), 2);
    let second = Pipeline::reading(first.cluster, &first.input);
    first.send(Workload::contended(9).take(2000), Keying::Subject);
    let _gates = [&first, &second].map(|pipeline| {
        let gate = pipeline.instance().start();
        pipeline.assert_exact();
        gate
    });
    assert_eq!(first.forwarded_events().len(), second.forwarded_events().len());
}
