//! A log that loses records which were read, and cases that only look like that.

use std::collections::BTreeMap;
use std::fs::{self, File};

use dedup_gate::engine::{Partition, Topic};
use dedup_gate::kafka::{Position, Reader, rewind_truncated};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, OffsetForLeaderEpochRequest};

use super::rig::{FIRST, Fronts, SECOND, assert_fails, assert_reads, send};
use crate::support::{Cluster, Pipeline};

fn rewind(fronts: &Fronts, partition: Partition, position: Position) -> Result<Position, String> {
    let rewound = rewind_truncated(&fronts.connection(&[]), &fronts.names, [(partition, position)].into());
    rewound.map(|positions| positions[&partition]).map_err(|error| error.to_string())
}

fn resume(fronts: &Fronts, partition: Partition, position: Position) -> Reader {
    let mut reader = fronts.reader(&[], &[]);
    reader.resume(&BTreeMap::from([(partition, position)]));
    assert_eq!(reader.position_at(partition, position.offset), position);
    reader
}

#[test]
fn a_truncated_log_is_noticed_with_any_version_of_fetch_and_read_again_from_where_it_parts() {
    let cluster = Cluster::with(&["broker.session.timeout.ms=2000"]);
    let (pipeline, third) = (Pipeline::new(&cluster, 3), Topic::FIRST_INPUT.at(2));
    send(&pipeline, FIRST, 6);
    let kept_bytes = cluster.log(&pipeline.input).len() as u64;
    [(FIRST, 4), (SECOND, 10), (third, 10)].into_iter().for_each(|(at, count)| send(&pipeline, at, count));
    let all = [13, 11].map(|version| {
        let fronts = Fronts::new(&pipeline);
        fronts.proxies[0].cap_version(ApiKey::Fetch, Some(version));
        let mut readers = [FIRST, SECOND].map(|partition| (partition, fronts.reader(&[partition], &[])));
        readers.iter_mut().for_each(|(partition, reader)| assert_reads(reader, *partition, 0..10));
        fronts.proxies.iter().for_each(|proxy| proxy.cut());
        (fronts, readers.map(|(_, reader)| reader))
    });

    // An orderly stop ends the leader's epoch, which a quick restart after a kill need not do.
    // The broker then comes back as from a power cut, without what was not yet on the disk.
    cluster.node(0).stop();
    fs::remove_file(cluster.log_dir(0).join(".kafka_cleanshutdown")).unwrap();
    let segment = cluster.log_dir(0).join(format!("{}-0/{:020}.log", pipeline.input, 0));
    File::options().write(true).open(segment).unwrap().set_len(kept_bytes).unwrap();
    cluster.restart_node(0);
    cluster.wait_until_up();
    [FIRST, SECOND, third].into_iter().for_each(|partition| send(&pipeline, partition, 10));
    pipeline.cluster.purge_before(&pipeline.input, &[0, 0, 10]);

    let before = Position { offset: 10, epoch: 0, epoch_start: 0, earlier_epoch: -1 };
    for (fronts, [mut truncated, mut whole]) in all {
        fronts.proxies.iter().for_each(|proxy| proxy.heal());
        assert_fails(&mut truncated, FIRST, "truncated");
        assert_eq!(truncated.position_at(FIRST, 10), before);
        assert_fails(&mut resume(&fronts, FIRST, before), FIRST, "truncated");
        let parted = rewind(&fronts, FIRST, before).unwrap();
        assert_eq!(parted, Position { offset: 6, ..before });
        assert_reads(&mut resume(&fronts, FIRST, parted), FIRST, 6..16);

        assert_reads(&mut whole, SECOND, 10..20);
        assert_eq!(rewind(&fronts, SECOND, before), Ok(before));
        // Retention has removed the whole epoch here.
        assert_eq!(rewind(&fronts, third, before), Ok(before));
        assert_reads(&mut resume(&fronts, third, before), third, 10..20);

        let mut in_one_fetch = fronts.reader(&[SECOND], &[]);
        assert_reads(&mut in_one_fetch, SECOND, 0..20);
        let [start, old, new] = [0, 10, 11].map(|offset| in_one_fetch.position_at(SECOND, offset));
        assert_eq!((start.epoch, old, new.epoch_start), (-1, before, 10));
        assert!(new.epoch > 0 && new.earlier_epoch == 0);
        assert_eq!(rewind(&fronts, SECOND, new), Ok(new));
    }
}

#[test]
fn an_epoch_that_the_leader_never_had_is_read_again_from_its_start() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let position = Position { offset: 30, epoch: 2, epoch_start: 20, earlier_epoch: -1 };
    for (end, expected) in [(50, 20), (25, 20), (10, 10)] {
        let fronts = Fronts::new(&pipeline);
        fronts.view(|view| view.epoch = Some(3));
        fronts.proxies[0].rewrite::<OffsetForLeaderEpochRequest>(move |_, answer| {
            let it = &mut answer.topics[0].partitions[0];
            (it.error_code, it.leader_epoch, it.end_offset) = (0, 1, end);
        });
        let rewound = Position { offset: expected, epoch: 1, epoch_start: expected, earlier_epoch: -1 };
        assert_eq!(rewind(&fronts, FIRST, position), Ok(rewound));
    }
}

/// After two unclean elections, the leader has an epoch 4 that the gate never read, from offset 800 on.
#[test]
fn an_epoch_that_only_the_leader_had_is_read_from_its_start() {
    let fronts = Fronts::new(&Pipeline::new(Cluster::shared(), 1));
    fronts.view(|view| view.epoch = Some(6));
    fronts.proxies[0].rewrite::<OffsetForLeaderEpochRequest>(|request, answer| {
        let it = &mut answer.topics[0].partitions[0];
        (it.error_code, it.leader_epoch, it.end_offset) =
            if request.topics[0].partitions[0].leader_epoch >= 4 { (0, 4, 950) } else { (0, 3, 800) };
    });
    let position = Position { offset: 1000, epoch: 5, epoch_start: 900, earlier_epoch: 3 };
    assert_eq!(rewind(&fronts, FIRST, position).map(|it| (it.offset, it.epoch)), Ok((800, 3)));
}

#[test]
fn a_stale_leader_moves_no_position_and_one_without_an_epoch_needs_no_broker() {
    let pipeline = Pipeline::new(Cluster::shared(), 1);
    let position = Position { offset: 30, epoch: 2, epoch_start: 20, earlier_epoch: -1 };
    // The real broker is in epoch 0. It is named as that epoch's leader, and then as a later one's.
    let stale = [
        (None, "there has been an epoch 2".into()),
        (Some(2), ResponseError::UnknownLeaderEpoch.to_string()),
    ];
    std::thread::scope(|scope| {
        for (epoch, words) in stale {
            let fronts = Fronts::new(&pipeline);
            fronts.view(|view| view.epoch = epoch);
            scope.spawn(move || {
                let outcome = rewind(&fronts, FIRST, position);
                assert!(outcome.as_ref().is_err_and(|error| error.contains(&words)), "{outcome:?}");
                fronts.proxies.iter().for_each(|proxy| proxy.cut());
                let unknown = Position::without_epoch(30);
                assert_eq!(rewind(&fronts, FIRST, unknown), Ok(unknown));
            });
        }
    });
}
