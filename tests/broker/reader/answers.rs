//! Answers that Apache Kafka gives rarely, or that only other brokers give.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use dedup_gate::engine::Fault;
use dedup_gate::kafka;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;

use super::rig::{FIRST, Fronts, SECOND, assert_reads, send, try_read};
use crate::support::{Batch, Cluster, PATIENCE, Pipeline, Record, eventually, unique};

fn before_three_records() -> Fronts {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    send(&pipeline, FIRST, 3);
    Fronts::new(&pipeline)
}

#[test]
fn what_lies_before_a_damaged_batch_is_read_first() {
    let fronts = before_three_records();
    fronts.alter(0, |_, data| {
        let mut log = data.records.take().unwrap_or_default().to_vec();
        log.last_mut().into_iter().for_each(|byte| *byte ^= 1);
        data.records = Some(log.into());
    });
    let mut reader = fronts.reader(&[FIRST], &[]);
    // The reader asks for the way again after the error, which so is there before anything is read.
    eventually("the error", || fronts.view(|view| view.times_shown) > 1);
    let (offsets, error) = try_read(&mut reader, (FIRST, 3), PATIENCE);
    assert_eq!(offsets, [0, 1]);
    assert!(error.unwrap().contains("offset 2 is damaged"));
}

#[test]
fn an_unknown_codec_and_an_old_record_format_are_refused_for_good() {
    let unknown_codec = Batch { codec: 5, count: 1, timestamp_ms: 0, records: b"?" }.bytes();
    let mut old_format = unknown_codec.clone();
    old_format[16] = 1;
    for (batch, words) in [(unknown_codec, "compression 5"), (old_format, "record format 1")] {
        let (fronts, batch) = (before_three_records(), Bytes::from(batch));
        fronts.alter(0, move |_, data| data.records = Some(batch.clone()));
        let cluster = kafka::Cluster::connect(fronts.connection(&[]), fronts.names.clone()).unwrap();
        let scanned = cluster.scan(&[(FIRST, 0..3)], |_, _, _| Ok::<_, Fault>(()));
        assert!(matches!(&scanned, Err(Fault::Fatal(text)) if text.contains(words)), "{scanned:?}");
    }
}

#[test]
fn an_unknown_server_error_is_tried_again() {
    let (fronts, answers) = (before_three_records(), AtomicUsize::new(0));
    fronts.alter(0, move |_, data| {
        if answers.fetch_add(1, Relaxed) < 3 {
            data.error_code = ResponseError::UnknownServerError.code();
        }
    });
    assert_reads(&mut fronts.reader(&[FIRST], &[]), FIRST, 0..3);
}

#[test]
fn throttled_time_is_counted_once() {
    let (fronts, answers) = (before_three_records(), AtomicUsize::new(0));
    fronts.proxies[0].rewrite::<FetchRequest>(move |_, answer| {
        answer.throttle_time_ms = if answers.fetch_add(1, Relaxed) == 0 { 70 } else { 0 };
    });
    let mut reader = fronts.reader(&[FIRST], &[]);
    assert_reads(&mut reader, FIRST, 0..3);
    assert_eq!([(); 2].map(|()| reader.take_throttled()), [70, 0].map(Duration::from_millis));
}

/// Kafka 3.6 and 3.7 give a read from remote storage up when the fetch's wait is over.
#[test]
fn slow_remote_storage_is_waited_for() {
    let fronts = before_three_records();
    fronts.alter(0, |request, data| _ = data.records.take_if(|_| request.max_wait_ms < 900));
    assert_reads(&mut fronts.reader(&[FIRST], &[]), FIRST, 0..3);
}

/// Redpanda gives all of an answer's room to the first partition that is behind its high watermark.
#[test]
fn a_partition_behind_an_open_transaction_starves_no_other() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let open = pipeline.cluster.writer(&[("transactional.id", &unique("open"))]);
    open.send_all(&pipeline.input, [Record::new("x").in_partition(0)]);
    send(&pipeline, SECOND, 3);
    let fronts = Fronts::new(&pipeline);
    fronts.alter(0, |request, data| {
        let first = &request.topics[0].partitions[0];
        data.records
            .take_if(|_| (first.partition, first.fetch_offset) == (0, 0) && data.partition_index == 1);
    });
    let mut reader = fronts.reader(&[FIRST, SECOND], &[("max.partition.fetch.bytes", "1")]);
    // Sooner than the broker would abort the transaction.
    assert_eq!(try_read(&mut reader, (SECOND, 3), Duration::from_secs(40)), (vec![0, 1, 2], None));
    open.commit();
    assert_reads(&mut reader, FIRST, 0..1);
}
