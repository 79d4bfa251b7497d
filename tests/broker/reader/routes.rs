//! Finding the broker to read from, while brokers freeze, move and give old directions.

use std::io::{self, Read};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use dedup_gate::engine::{Partition, Topic};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{BrokerId, FetchRequest};

use super::rig::{FIRST, Fronts, SECOND, assert_fails, assert_reads, freeze, send, try_read};
use crate::support::{
    Cluster, ClusterOptions, Keying, PATIENCE, Pipeline, Record, Workload, eventually, wait_for,
};

/// After that the reader gives a fetch up, which would hide the faults that these tests look for.
const BEFORE_TIMEOUT: Duration = Duration::from_secs(28);

fn count_fetches(fronts: &Fronts, broker: usize) -> Arc<AtomicUsize> {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    fronts.proxies[broker].watch::<FetchRequest>(move |_| _ = counter.fetch_add(1, Relaxed));
    count
}

#[test]
fn a_frozen_leader_is_left_once_it_is_replaced_even_while_another_partition_is_sought() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    send(&pipeline, FIRST, 3);
    let missing = Topic::Changelog.at(0);
    let readers = [&[FIRST] as &[Partition], &[FIRST, missing]].map(|partitions| {
        let fronts = Fronts::new(&pipeline);
        let fetches = count_fetches(&fronts, 0);
        fronts.proxies[0].watch::<FetchRequest>(|_| freeze());
        let reader = fronts.reader(partitions, &[]);
        eventually("a fetch", || fetches.load(Relaxed) > 0);
        fronts.view(|view| view.leaders[0] = 1);
        reader
    });
    for mut reader in readers {
        assert_eq!(try_read(&mut reader, (FIRST, 3), BEFORE_TIMEOUT), (vec![0, 1, 2], None));
    }
}

#[test]
fn a_leader_from_an_earlier_epoch_is_not_asked() {
    let fronts = Fronts::new(&Pipeline::new(Cluster::shared(), 1));
    let (epochs, second) = (Arc::new(Mutex::new(Vec::new())), count_fetches(&fronts, 1));
    let named = epochs.clone();
    fronts.proxies[0].watch::<FetchRequest>(move |request| {
        named.lock().unwrap().push(request.topics[0].partitions[0].current_leader_epoch);
    });
    // The real broker knows none of these epochs, so the reader keeps asking for the way.
    fronts.view(|view| view.epoch = Some(5));
    let _reader = fronts.reader(&[FIRST], &[]);
    assert_eq!(wait_for("a fetch", || epochs.lock().unwrap().pop()), 5);
    fronts.view(|view| (view.epoch, view.leaders[0], view.times_shown) = (Some(4), 1, 0));
    eventually("old directions", || fronts.view(|view| view.times_shown) > 5);
    assert_eq!(second.load(Relaxed), 0);
    fronts.view(|view| view.epoch = Some(6));
    eventually("a fetch from the new leader", || second.load(Relaxed) > 0);
}

#[test]
fn a_broker_that_freezes_in_mid_answer_leaves_room_for_the_others() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let large = Record::new(vec![b'x'; 500_000]).in_partition(1);
    pipeline.cluster.writer(&[("compression.type", "none")]).send_all(&pipeline.input, [large]);
    let (fronts, listener) = (Fronts::new(&pipeline), TcpListener::bind("127.0.0.1:0").unwrap());
    let (behind, (froze, frozen)) = (fronts.address(1), mpsc::channel());
    fronts.view(|view| (view.ports[1], view.leaders[1]) = (listener.local_addr().unwrap().port(), 1));
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (broker, froze) = (TcpStream::connect(&behind).unwrap(), froze.clone());
            let (mut from, mut to) = (client.try_clone().unwrap(), broker.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
            thread::spawn(move || io::copy(&mut broker.take(100_000), &mut &client).map(|_| froze.send(())));
        }
    });
    let mut reader = fronts.reader(&[FIRST, SECOND], &[("queued.max.messages.kbytes", "64")]);
    frozen.recv_timeout(PATIENCE).unwrap();
    for end in 1..4 {
        send(&pipeline, FIRST, 1);
        assert_eq!(try_read(&mut reader, (FIRST, end), BEFORE_TIMEOUT), (vec![end - 1], None));
    }
}

#[test]
fn only_a_leaders_word_is_final() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    send(&pipeline, FIRST, 3);
    let fronts = Fronts::new(&pipeline);
    let refusals = count_fetches(&fronts, 1);
    fronts.alter(1, |_, data| data.error_code = ResponseError::OffsetOutOfRange.code());
    fronts.alter(0, move |_, data| {
        if refusals.load(Relaxed) == 0 {
            (data.preferred_read_replica, data.records) = (BrokerId(1), None);
        }
    });
    let mut reader = fronts.reader(&[FIRST], &[]);
    assert_reads(&mut reader, FIRST, 0..3);
    fronts.alter(0, |_, data| data.error_code = ResponseError::OffsetOutOfRange.code());
    assert_fails(&mut reader, FIRST, "OffsetOutOfRange");
}

#[test]
fn a_topic_that_gains_an_id_is_the_same_and_one_that_is_created_again_is_not() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    send(&pipeline, FIRST, 3);
    let fronts = Fronts::new(&pipeline);
    fronts.view(|view| view.has_topic_ids = false);
    let mut reader = fronts.reader(&[FIRST], &[]);
    assert_reads(&mut reader, FIRST, 0..3);

    let while_away = |change: &dyn Fn()| {
        fronts.proxies.iter().for_each(|proxy| proxy.cut());
        change();
        fronts.proxies.iter().for_each(|proxy| proxy.heal());
    };
    while_away(&|| {
        fronts.view(|view| view.has_topic_ids = true);
        send(&pipeline, FIRST, 2);
    });
    assert_reads(&mut reader, FIRST, 3..5);
    while_away(&|| {
        pipeline.cluster.delete_topic(&pipeline.input);
        pipeline.cluster.create_topic(&pipeline.input, 1, &[]);
        send(&pipeline, FIRST, 8);
    });
    assert_fails(&mut reader, FIRST, "deleted and created again");
}

#[test]
fn lasting_trouble_names_the_partition_the_broker_and_the_cause_until_it_is_over() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let causes = ["no answer", "disconnected|reset|Broken pipe", "LeaderNotAvailable", "sends none of them"];
    let all = causes.map(|_| Fronts::new(&pipeline));
    let mut readers = all.each_ref().map(|fronts| fronts.reader(&[FIRST], &[]));
    send(&pipeline, FIRST, 1);
    readers.iter_mut().for_each(|reader| assert_reads(reader, FIRST, 0..1));
    assert!(readers.iter().all(|reader| reader.trouble().is_none()));

    let ([frozen, down, leaderless, hiding], is_mended) = (&all, Arc::new(AtomicUsize::new(0)));
    let until_mended = || {
        let is_mended = is_mended.clone();
        move || is_mended.load(Relaxed) == 0
    };
    let (is_frozen, is_leaderless, is_hiding) = (until_mended(), until_mended(), until_mended());
    frozen.proxies[0].rewrite::<FetchRequest>(move |_, _| eventually("the thaw", || !is_frozen()));
    down.proxies.iter().for_each(|proxy| proxy.cut());
    leaderless.view(|view| view.leaders[0] = -1);
    leaderless.alter(0, move |_, data| {
        data.error_code = if is_leaderless() { ResponseError::NotLeaderOrFollower.code() } else { 0 };
    });
    hiding.alter(0, move |_, data| _ = data.records.take_if(|_| is_hiding()));
    send(&pipeline, FIRST, 1);
    for ((reader, fronts), cause) in readers.iter().zip(&all).zip(causes) {
        let trouble = wait_for(cause, || reader.trouble());
        let partition = format!("partition 0 of {}", pipeline.input);
        assert!(trouble.contains(&partition) && trouble.contains(&fronts.address(0)), "{trouble}");
        assert!(cause.split('|').any(|words| trouble.contains(words)), "{trouble}");
    }

    is_mended.store(1, Relaxed);
    down.proxies.iter().for_each(|proxy| proxy.heal());
    leaderless.view(|view| view.leaders[0] = 0);
    for reader in &mut readers {
        assert_reads(reader, FIRST, 1..2);
        assert_eq!(reader.trouble(), None);
    }
}

#[test]
fn with_a_rack_the_gate_reads_from_its_follower_for_as_long_as_that_lives() {
    let selector = "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector";
    let properties = vec![selector.into(), "broker.rack=rack-{node}".into()];
    let cluster = Cluster::start(ClusterOptions { nodes: 3, properties, ..ClusterOptions::default() });
    let (pipeline, mut workload) = (Pipeline::new(&cluster, 1), Workload::contended(1));
    let follower = (cluster.leader(&pipeline.input) + 1) % 3;
    let instance = pipeline.instance().property(&format!("client.rack=rack-{follower}"));
    let gate = instance.set("log.level=debug").start();
    pipeline.send(workload.by_ref().take(500), Keying::Subject);
    let address = cluster.brokers().split(',').nth(follower).unwrap();
    gate.wait_for_log(&format!("Reading input partition 0 from {address}"));
    pipeline.settle();
    cluster.node(follower).stop();
    pipeline.send(workload.take(500), Keying::Subject);
    pipeline.settle();
    pipeline.assert_exact();
}
