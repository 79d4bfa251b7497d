//! Guarantee 5: every record is forwarded, repeats forwarded content, or is kept with its reason.

use crate::support::{Cluster, Event, Keying, Pipeline, Record, Shape, Workload, start_group};

fn ids(records: &[Record]) -> Vec<u32> {
    records.iter().map(|record| Event::of(record).unwrap().id).collect()
}

/// `kept` is `original` with the gate's headers after its own.
#[track_caller]
fn assert_kept(kept: &Record, original: &Record, topic: &str) {
    assert_eq!((&kept.key, &kept.value), (&original.key, &original.value));
    assert!(kept.headers.starts_with(&original.headers));
    let source =
        ["topic", "partition", "offset", "timestamp"].map(|name| kept.header(&format!("dedup-gate.{name}")));
    let numbers = [original.partition.unwrap().into(), original.offset, original.timestamp.unwrap()];
    let [partition, offset, timestamp] = numbers.map(|number| number.to_string());
    assert_eq!(source, [topic, &partition, &offset, &timestamp].map(Some));
}

/// The output refuses `refused`. It must become one dead letter that names `cause`, and stop no other.
#[track_caller]
fn assert_set_aside(pipeline: &Pipeline, refused: impl Fn(Event) -> Record, cause: &str) {
    let order = |id| Event::new(id, 10, 1);
    pipeline.send_records([order(1).record(), refused(order(2)), order(3).record()]);
    let _gate = pipeline.instance().start();
    pipeline.settle();
    let dead_letters = pipeline.dead_letters();
    assert_eq!((ids(&pipeline.forwarded()), ids(&dead_letters)), (vec![1, 3], vec![2]));
    assert_kept(&dead_letters[0], &pipeline.cluster.read(&pipeline.input)[1], &pipeline.input);
    let error = dead_letters[0].header("dedup-gate.error").unwrap();
    assert!(error.contains(cause), "{error}");

    pipeline.send([order(2)], Keying::Subject);
    pipeline.settle();
    assert_eq!(ids(&pipeline.forwarded()), [1, 3, 2], "what was never forwarded must not be remembered");
}

fn with_output(input: &[(&str, &str)], output: &[(&str, &str)]) -> Pipeline<'static> {
    let pipeline = Pipeline::with_input_settings(Cluster::shared(), 1, input);
    pipeline.cluster.create_topic(&pipeline.output, 1, output);
    pipeline
}

#[test]
fn a_record_that_cannot_be_decided_is_a_dead_letter_that_names_the_cause() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let unusable = [
        (Event::broken(1).record().with_header("own", "header"), "Missing required CloudEvent.Subject"),
        (
            Record::new(r#"{"specversion":"1.0","type":"t","subject":"s"}"#),
            "Missing required CloudEvent.Time",
        ),
        (Record::new([0xff, 0, 0xfe]), "CloudEvent"),
        (Record::default().with_key("deleted"), "rule.tombstones"),
    ];
    let next = Event::new(2, 10, 1);
    pipeline.send_records(unusable.iter().map(|(record, _)| record.clone()).chain([next.record()]));
    pipeline.pass_through(&pipeline.instance());
    let (input, dead_letters) = (pipeline.cluster.read(&pipeline.input), pipeline.dead_letters());
    assert_eq!((pipeline.forwarded_events(), dead_letters.len()), (vec![next], unusable.len()));
    for ((dead_letter, original), (_, cause)) in dead_letters.iter().zip(&input).zip(unusable) {
        assert_kept(dead_letter, original, &pipeline.input);
        assert!(dead_letter.header("dedup-gate.error").unwrap().contains(cause), "{cause}");
        assert!(dead_letter.header("dedup-gate.code").is_some());
    }
}

#[test]
fn an_ignored_record_names_its_source_also_after_a_reroute() {
    let pipeline = Pipeline::new(Cluster::shared(), 2);
    let _gates = start_group(&[(); 2].map(|()| pipeline.instance().attentive()), 2);
    let versions =
        |id| [Event::new(id, 10, 1), Event::new(id, 5, 2)].map(|event| event.record().in_partition(1));
    pipeline.send_records((0..20).flat_map(versions));
    pipeline.assert_exact();
    let input = pipeline.cluster.read(&pipeline.input);
    for ignored in pipeline.ignored() {
        let event = Event::of(&ignored).unwrap();
        assert_kept(&ignored, &input[event.id as usize * 2 + 1], &pipeline.input);
        assert_eq!(ignored.header("dedup-gate.id"), Some(event.subject().as_str()));
        assert_eq!(ignored.header("dedup-gate.reason"), Some("StaleData"));
    }
}

#[test]
fn keep_ignored_chooses_which_ignores_are_kept() {
    let source = Pipeline::new(Cluster::shared(), 1);
    source.send([Event::new(1, 10, 1), Event::new(1, 11, 1), Event::new(1, 5, 2)], Keying::Subject);
    for (choice, reasons) in
        [("all", &["SameData", "StaleData"][..]), ("stale", &["StaleData"]), ("none", &[])]
    {
        let pipeline = Pipeline::reading(source.cluster, &source.input);
        pipeline.pass_through(&pipeline.instance().set(&format!("output.keep_ignored={choice}")));
        let ignored = pipeline.ignored();
        let kept: Vec<_> = ignored.iter().filter_map(|record| record.header("dedup-gate.reason")).collect();
        assert_eq!(kept, reasons, "{choice}");
    }
}

#[test]
fn on_invalid_stop_commits_all_before_the_record_and_names_it() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    pipeline.send([Event::new(1, 10, 1), Event::broken(2), Event::new(3, 10, 1)], Keying::Subject);
    let instance = pipeline.instance();
    for _ in 0..2 {
        instance
            .clone()
            .set("rule.on_invalid=stop")
            .spawn()
            .wait()
            .assert(1, &["CloudEvent.Subject", "record 0:1"]);
        assert_eq!((ids(&pipeline.forwarded()), pipeline.committed()), (vec![1], vec![1]));
    }
    pipeline.pass_through(&instance);
    pipeline.assert_exact();
}

#[test]
fn a_record_too_large_for_the_output_is_a_dead_letter() {
    let pipeline = with_output(&[], &[("max.message.bytes", "20000")]);
    assert_set_aside(
        &pipeline,
        |event| Shape::Large(500_000).render(event, Keying::Subject),
        "max.message.bytes",
    );
}

#[test]
fn a_keyless_record_for_a_compacted_output_is_a_dead_letter() {
    let pipeline = with_output(&[], &[("cleanup.policy", "compact")]);
    assert_set_aside(&pipeline, |event| Shape::Structured.render(event, Keying::Keyless), "compact");
}

#[test]
fn a_timestamp_further_ahead_than_the_output_allows_is_a_dead_letter() {
    const LIMIT: &str = "message.timestamp.after.max.ms";
    let pipeline = with_output(&[(LIMIT, "999999999")], &[(LIMIT, "3600000")]);
    let in_two_hours = chrono::Utc::now().timestamp_millis() + 7_200_000;
    assert_set_aside(&pipeline, |event| event.record().with_timestamp(in_two_hours), "timestamp");
}

#[test]
fn a_timestamp_older_than_the_output_allows_is_a_dead_letter() {
    let pipeline = with_output(&[], &[("message.timestamp.before.max.ms", "3600000")]);
    let two_hours_ago = chrono::Utc::now().timestamp_millis() - 7_200_000;
    assert_set_aside(&pipeline, |event| event.record().with_timestamp(two_hours_ago), "timestamp");
}

#[test]
fn small_records_pass_an_output_that_takes_only_small_batches() {
    let pipeline = with_output(&[], &[("max.message.bytes", "20000")]);
    pipeline.send(Workload::standard(1).take(5000), Keying::Subject);
    pipeline.pass_through(&pipeline.instance());
    pipeline.assert_exact();
}

#[test]
fn a_record_that_fits_the_input_only_compressed_is_forwarded_or_kept() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let large = |event| Shape::Large(5_000_000).render(event, Keying::Subject);
    let (fresh, next) = (Event::new(1, 10, 1), Event::new(3, 10, 1));
    let records = [large(fresh), large(Event::broken(2)), next.record()];
    pipeline.cluster.writer(&[("compression.type", "zstd")]).send_all(&pipeline.input, records);
    pipeline.pass_through(&pipeline.instance());
    let mut accounted_for = ids(&[pipeline.forwarded(), pipeline.dead_letters()].concat());
    accounted_for.sort_unstable();
    assert_eq!(accounted_for, [1, 2, 3]);
}

#[test]
fn an_output_limit_lowered_under_a_running_gate_stalls_nothing() {
    let pipeline = with_output(&[], &[]);
    let _gate = pipeline.instance().start();
    pipeline.cluster.replace_topic_settings(&pipeline.output, &[("max.message.bytes", "20000")]);
    let large = Shape::Large(500_000).render(Event::new(1, 10, 1), Keying::Subject);
    pipeline.send_records([large, Event::new(2, 10, 1).record()]);
    pipeline.settle();
    assert_eq!((ids(&pipeline.forwarded()), ids(&pipeline.dead_letters())), (vec![2], vec![1]));
}

#[test]
fn a_record_with_more_headers_than_librdkafka_reads_stalls_nothing() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let with_headers = |(id, count)| Record {
        headers: vec![(String::new(), None); count],
        ..Event::new(id, 10, 1).record()
    };
    pipeline.send_records([(1, 50_000), (2, 50_001), (3, 100_001), (4, 0)].map(with_headers));
    let _gate = pipeline.instance().start();
    pipeline.settle();
    pipeline.run(&["dead-letters", "replay"]).assert(0, &[]);
    let (forwarded, dead_letters) = (pipeline.forwarded(), pipeline.dead_letters());
    assert_eq!((ids(&forwarded), forwarded[0].headers.len()), (vec![1, 4], 50_000));
    assert_eq!(ids(&dead_letters), [2, 3]);
    assert_eq!(dead_letters[1].header("dedup-gate.code"), Some("too-large"));
}
