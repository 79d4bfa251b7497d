//! Logs of every kind. librdkafka says what they hold.

use std::thread::sleep;
use std::time::Duration;

use dedup_gate::engine::{Fault, Topic};
use dedup_gate::kafka;

use super::rig::{Properties, connection, names};
use crate::support::{Cluster, Event, Keying, Pipeline, Process, Record, Workload, eventually, kafka_script};

/// Every batch is then an answer of its own.
const SMALL_FETCHES: Properties = &[("max.partition.fetch.bytes", "1")];

/// For an input of one partition.
#[track_caller]
fn assert_read_alike(pipeline: &Pipeline, starts: &[i64]) {
    let (end, records) = (pipeline.cluster.ends(&pipeline.input)[0], pipeline.cluster.read(&pipeline.input));
    for properties in [&[], SMALL_FETCHES] {
        let cluster = connect(pipeline, properties);
        for &start in starts {
            let mut read = Vec::new();
            let scanned = cluster.scan(&[(Topic::FIRST_INPUT.at(0), start..end)], |_, offset, it| {
                let headers = it.headers.map(|header| {
                    (String::from_utf8(header.name.into()).unwrap(), header.value.map(Vec::from))
                });
                read.push(Record {
                    key: it.key.map(Vec::from),
                    value: it.value.map(Vec::from),
                    headers: headers.collect(),
                    timestamp: Some(it.timestamp_ms),
                    partition: Some(0),
                    offset,
                });
                Ok::<_, Fault>(())
            });
            scanned.unwrap();
            let expected = &records[records.partition_point(|record| record.offset < start)..];
            assert!(!expected.is_empty() && read == expected, "from {start}, with {properties:?}");
        }
    }
}

fn connect(pipeline: &Pipeline, properties: Properties) -> kafka::Cluster {
    kafka::Cluster::connect(connection(pipeline.cluster.brokers(), properties), names(pipeline)).unwrap()
}

#[test]
fn what_javas_producer_writes_is_read_alike_also_after_a_deletion_in_mid_batch() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/kafka/SampleProducer.java");
    Process::run(kafka_script("tool").args([source, pipeline.cluster.brokers(), &pipeline.input]))
        .assert(0, &[]);
    // Of three transactions for each of five codecs, one is aborted.
    assert_eq!(pipeline.cluster.read(&pipeline.input).len(), 5 * 2 * 200);
    assert_eq!(pipeline.cluster.read_uncommitted(&pipeline.input).len(), 5 * 3 * 200);
    assert_read_alike(&pipeline, &[0, 700, 1500]);
    // Within an aborted transaction, and then within a committed one.
    for start in [850, 1700] {
        pipeline.cluster.purge_before(&pipeline.input, &[start]);
        assert_read_alike(&pipeline, &[start]);
    }
}

#[test]
fn every_compression_is_read_as_librdkafka_and_as_the_broker_write_it() {
    let records = || {
        let ordinary = Workload::standard(1).take(1500).map(Event::record);
        let odd = [Record::new(vec![b'x'; 300_000]), Record::new("").with_timestamp(1), Record::default()];
        let mut headed =
            Record::new("x").with_key("").with_header("a", "1").with_header("a", "").with_header("", "é");
        headed.headers.push(("null".into(), None));
        ordinary.chain(odd).chain([headed])
    };
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let by_broker = if codec == "none" { "uncompressed" } else { codec };
        let other = if codec == "lz4" { "zstd" } else { "lz4" };
        for (written, stored) in [(codec, "producer"), (other, by_broker)] {
            let pipeline =
                Pipeline::with_input_settings(Cluster::shared(), 1, &[("compression.type", stored)]);
            let writer = pipeline.cluster.writer(&[("compression.type", written), ("linger.ms", "50")]);
            writer.send_all(&pipeline.input, records());
            assert_read_alike(&pipeline, &[0, 700]);
        }
    }
}

#[test]
fn a_brokers_timestamps_count_where_it_sets_them() {
    let settings = [("message.timestamp.type", "LogAppendTime")];
    let pipeline = Pipeline::with_input_settings(Cluster::shared(), 1, &settings);
    pipeline.send_records([1, 2].map(|time| Record::new("x").with_timestamp(time)));
    assert_read_alike(&pipeline, &[0]);
}

#[test]
fn interleaved_transactions_are_told_apart_before_and_after_compaction() {
    const KEYS: usize = 20;
    let cluster = Cluster::with(&["log.cleaner.backoff.ms=50"]);
    let (pipeline, mut random) = (Pipeline::new(&cluster, 1), fastrand::Rng::with_seed(1));
    let input = &pipeline.input;
    let mut keys = (0..KEYS).cycle();
    let mut some =
        |value: &str| [(); 3].map(|()| Record::new(value).with_key(keys.next().unwrap().to_string()));
    for _ in 0..6 {
        let mut writers = ["a", "b", "c"].map(|id| cluster.writer(&[("transactional.id", id)]));
        for _ in 0..2 {
            random.shuffle(&mut writers);
            writers.iter().for_each(|writer| writer.send_all(input, some("in a transaction")));
        }
        for writer in writers {
            if random.bool() {
                writer.commit()
            } else {
                writer.abort()
            }
            cluster.produce(input, some("outside"));
        }
    }
    cluster.produce(input, (0..KEYS).step_by(2).map(|key| Record::new("last").with_key(key.to_string())));
    let starts = Vec::from_iter((0..cluster.ends(input)[0]).step_by(7));
    assert_read_alike(&pipeline, &starts);

    let compact = [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0.0")];
    cluster.replace_topic_settings(input, &compact);
    eventually("compaction", || {
        cluster.produce(input, [Record::new("rolls the segment").with_key("roll")]);
        sleep(Duration::from_millis(200));
        // The last of these is in the active segment, and the one before it is the last that is not.
        cluster.read(input).len() == KEYS + 2
    });
    assert_read_alike(&pipeline, &starts);
}

#[test]
fn offsets_that_retention_removed_are_an_error_and_never_skipped() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    pipeline.send(Workload::standard(1).take(10), Keying::Subject);
    pipeline.cluster.purge_before(&pipeline.input, &[5]);
    let scanned =
        connect(&pipeline, &[]).scan(&[(Topic::FIRST_INPUT.at(0), 4..10)], |_, _, _| Ok::<_, Fault>(()));
    let text = scanned.unwrap_err().to_string();
    assert!(text.contains(&pipeline.input) && text.contains("offset 4: OffsetOutOfRange"), "{text}");
}
