//! Guarantee 4: a forwarded record keeps its bytes, and goes to a partition that readers can foresee.

use std::collections::BTreeMap;

use crate::support::{Cluster, Event, Keying, Pipeline, Record, Shape, start_group, unique};

fn orders() -> impl Iterator<Item = Event> {
    (0..200).map(|id| Event::new(id, 10, 1))
}

fn by_id(records: Vec<Record>) -> BTreeMap<u32, Record> {
    let entry = |record: Record| (Event::of(&record).unwrap().id, Record { offset: 0, ..record });
    records.into_iter().map(entry).collect()
}

fn partitions_by_id(records: Vec<Record>) -> Vec<Option<i32>> {
    by_id(records).into_values().map(|record| record.partition).collect()
}

/// Where a producer's murmur2 partitioner puts these keyed records.
fn partitioned_by_a_producer(records: impl Iterator<Item = Record>, partitions: usize) -> Vec<Option<i32>> {
    let (cluster, topic) = (Cluster::shared(), unique("reference"));
    cluster.create_topic(&topic, partitions, &[]);
    cluster.produce(&topic, records.map(|record| Record { partition: None, ..record }));
    partitions_by_id(cluster.read(&topic))
}

fn awkward(event: Event) -> Record {
    let shape = [Shape::Pretty, Shape::Escaped, Shape::Binary][event.id as usize % 3];
    let key = [vec![], vec![0xff, 0, 0xfe], event.subject().into()][event.id as usize / 3 % 3].clone();
    let mut record = shape
        .render(event, Keying::Keyless)
        .with_key(key)
        .with_timestamp(1_700_000_000_000 + i64::from(event.id));
    record.headers.insert(0, ("null".into(), None));
    let record = record
        .with_header("twice", "1")
        .with_header("empty", "")
        .with_header("", [0xff, 0])
        .with_header("twice", "2");
    record.with_header("dedup-gate.offset", "the producer's own").in_partition((event.id % 4) as i32)
}

#[test]
fn key_value_headers_timestamp_and_partition_survive_also_a_reroute() {
    let pipeline = Pipeline::with_input_settings(Cluster::shared(), 4, &[("retention.ms", "-1")]);
    let _gates = start_group(&[(); 2].map(|()| pipeline.instance().attentive()), 4);
    let sent: Vec<_> = orders().map(awkward).collect();
    pipeline.send_records(sent.clone());
    pipeline.settle();
    assert!(pipeline.cluster.ends(&pipeline.own("reroute")).iter().all(|&end| end > 0));
    assert_eq!(by_id(pipeline.forwarded()), by_id(sent));
}

#[test]
fn a_keyed_record_goes_by_its_key_to_an_output_of_another_size() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    pipeline.cluster.create_topic(&pipeline.output, 5, &[]);
    let sent: Vec<_> = orders().map(|event| Shape::Structured.render(event, Keying::Unrelated)).collect();
    pipeline.send_records(sent.clone());
    pipeline.pass_through(&pipeline.instance());
    assert_eq!(partitions_by_id(pipeline.forwarded()), partitioned_by_a_producer(sent.into_iter(), 5));
}

#[test]
fn a_keyless_record_goes_by_its_id_and_stays_keyless() {
    let pipeline = Pipeline::new(Cluster::shared(), 5);
    pipeline.send(orders(), Keying::Keyless);
    pipeline.pass_through(&pipeline.instance().set("state.placement=crc32"));
    pipeline.assert_exact();
    assert_eq!(
        partitions_by_id(pipeline.forwarded()),
        partitioned_by_a_producer(orders().map(Event::record), 5)
    );
}

#[test]
fn a_record_from_an_added_partition_keeps_its_number_modulo_the_outputs_count() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let instance = pipeline.instance();
    pipeline.pass_through(&instance);
    pipeline.cluster.grow_topic(&pipeline.input, 4);
    pipeline.send_records(orders().map(|event| event.record().in_partition((event.id % 4) as i32)));
    pipeline.pass_through(&instance);
    assert_eq!(partitions_by_id(pipeline.forwarded()), (0..200).map(|id| Some(id % 2)).collect::<Vec<_>>());
}

#[test]
fn input_in_every_compression_is_read() {
    let (pipeline, mut orders) = (Pipeline::new(Cluster::shared(), 1), orders());
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let writer = pipeline.cluster.writer(&[("compression.type", codec)]);
        writer.send_all(&pipeline.input, orders.by_ref().take(40).map(Event::record));
    }
    pipeline.pass_through(&pipeline.instance());
    pipeline.assert_exact();
}

#[test]
fn values_of_ten_megabytes_pass_also_through_a_reroute() {
    let pipeline = Pipeline::with_input_settings(Cluster::shared(), 2, &[("max.message.bytes", "12000000")]);
    let _gates = start_group(&[(); 2].map(|()| pipeline.instance().attentive()), 2);
    let large =
        |event, partition| Shape::Large(10_000_000).render(event, Keying::Keyless).in_partition(partition);
    let (first, late, broken) = (Event::new(1, 10, 1), Event::new(1, 5, 2), Event::broken(2));
    let records = [large(first, 0), large(late, 0), large(Event::new(1, 11, 1), 1), large(broken, 1)];
    pipeline.cluster.writer(&[("compression.type", "none")]).send_all(&pipeline.input, records);
    pipeline.assert_exact();
    assert_eq!(
        [pipeline.forwarded(), pipeline.ignored(), pipeline.dead_letters()].map(|all| all.len()),
        [1; 3]
    );
}

#[test]
fn a_header_name_that_is_not_utf8_and_the_timestamps_zero_and_none_are_forwarded_as_they_are() {
    const NAME: &[u8] = b"\xff\xfe\0name";
    for timestamp_ms in [0, -1_i64] {
        let pipeline = Pipeline::with_input_settings(Cluster::shared(), 1, &[("retention.ms", "-1")]);
        pipeline.cluster.create_topic(&pipeline.output, 1, &[("retention.ms", "-1")]);
        let value = Event::new(1, 10, 1).record().value.unwrap();
        pipeline.cluster.produce_raw(&pipeline.input, &value, NAME, timestamp_ms);
        pipeline.pass_through(&pipeline.instance().property("compression.type=none"));
        let log = pipeline.cluster.log(&pipeline.output);
        assert!(memchr::memmem::find(&log, NAME).is_some());
        assert_eq!(log[27..35], timestamp_ms.to_be_bytes(), "the first batch's timestamp");
    }
}
