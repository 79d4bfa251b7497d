//! `dead-letters list` and `dead-letters replay`.
//!
//! A replay moves dead letters to the reroute topic. Each of its transactions also stores a
//! [`ReplayPosition`], and the topic is purged after the last one. The first release stored that
//! position only in a group's offsets, so those are still read and written too.

use tracing::warn;

use super::requests::{self, RequestStatus};
use super::{OnProgress, record_counter, unread};
use crate::component::binding::{Meta, ReplayPosition, TopicSnapshot};
use crate::component::cluster::{ClusterApi, Ranges, ends, offset_count, starts};
use crate::component::transactions::{CommandWriter, REPLAY_ID, replay_group};
use crate::engine::{Fault, Isolation, Layout, Offsets, Topic};
use crate::event::{HeadersBuf, Record};
use crate::gate::kept::Kept;
use crate::gate::reroute::{Kind, Request};

pub struct ReplayResult {
    pub replayed: u64,
    /// The dead letters that wait now: those that failed again or could not be replayed, and new ones.
    pub remaining: u64,
    pub status: RequestStatus,
}

/// Calls `visit` with each dead letter that has not been replayed, and the record that holds it.
pub fn list<E: From<Fault>>(
    cluster: &dyn ClusterApi,
    meta: &Meta,
    on_progress: OnProgress,
    mut visit: impl FnMut(Kept, &Record) -> Result<(), E>,
) -> Result<(), E> {
    let topic_id = TopicSnapshot::of(cluster, vec![Topic::DeadLetter])?.dead_letters_id(meta);
    let waiting = waiting(cluster, &topic_id)?;
    let mut count_record = record_counter(on_progress, "Reading", Some(offset_count(&waiting)));
    cluster.try_scan(&waiting, |_, _, record| {
        count_record();
        Kept::read(record).map_or(Ok(()), |letter| visit(letter, record))
    })
}

/// Sends each dead letter through the gate once more.
pub fn replay(cluster: &dyn ClusterApi, meta: Meta, on_progress: OnProgress) -> Result<ReplayResult, Fault> {
    let (meta, layout) = requests::prepare(cluster, meta)?;
    let topic_id = meta.dead_letters_id.as_deref().unwrap_or_default();
    let replayed = move_to_reroute(cluster, &meta, &layout, topic_id, on_progress).map_err(|fault| {
        Fault::Fatal(format!(
            "the replay stopped, perhaps because another took over. Nothing is lost or sent twice. \
             Run it again to finish: {fault}"
        ))
    })?;
    // Wait even if nothing was moved, since an interrupted replay may have left requests.
    let status = requests::await_gate(cluster, meta.shards, on_progress)?;
    let remaining = cluster.count(&waiting(cluster, topic_id)?, |_| true)?;
    Ok(ReplayResult { replayed, remaining, status })
}

fn move_to_reroute(
    cluster: &dyn ClusterApi,
    meta: &Meta,
    layout: &Layout,
    topic_id: &str,
    on_progress: OnProgress,
) -> Result<u64, Fault> {
    // The writer comes first: it fences any other replay, whose position could otherwise still move.
    let mut writer = CommandWriter::new(cluster, layout, REPLAY_ID, replay_group(cluster.names(), topic_id))?;
    let waiting = waiting(cluster, topic_id)?;
    let add_position = |writer: &mut CommandWriter, reached: &Offsets| {
        writer.batch.offsets.clone_from(reached);
        let position = ReplayPosition {
            dead_letters_id: topic_id.into(),
            offsets: reached.iter().map(|(partition, &offset)| (partition.number, offset)).collect(),
        };
        meta.write_replay_position(position, &mut writer.batch)
    };
    let mut count_record = record_counter(on_progress, "Replaying", Some(offset_count(&waiting)));
    let mut reached = starts(&waiting);
    let (mut moved, mut skipped) = (0, 0);
    let (mut headers, mut buffer) = (HeadersBuf::default(), Vec::new());
    cluster.try_scan(&waiting, |partition, offset, record| {
        count_record();
        let request = Kept::read(record).and_then(|letter| {
            let record = letter.original(&mut headers)?;
            let request = Request { kind: Kind::Replay, origin: letter.origin(&layout.input_names), record };
            Some((letter.partition % layout.shards, request.encode(&mut buffer)))
        });
        if let Some((shard, request)) = request.filter(|(_, it)| layout.of(Topic::Reroute).fits(it)) {
            writer.batch.write(Topic::Reroute, shard, &request);
            moved += 1;
        } else {
            // Copy it to the end of its partition, so that the purge does not delete it.
            writer.batch.write(partition.topic, partition.number, record);
            skipped += 1;
        }
        reached.insert(partition, offset + 1);
        if writer.is_full() {
            add_position(&mut writer, &reached).and_then(|()| writer.commit())
        } else {
            Ok(())
        }
    })?;
    add_position(&mut writer, &ends(&waiting))?;
    writer.commit_and_close()?;
    cluster.purge(&purgeable(cluster, ends(&waiting))?)?;
    if skipped > 0 {
        warn!("Dead letters that stay, as too large to replay or not written by the gate: {skipped}");
    }
    Ok(moved)
}

/// The dead letters that have not been replayed.
fn waiting(cluster: &dyn ClusterApi, topic_id: &str) -> Result<Ranges, Fault> {
    let partitions = cluster.partitions(Topic::DeadLetter)?;
    let mut reached = cluster.await_offsets(&replay_group(cluster.names(), topic_id), &partitions)?;
    let position = Meta::last_replay_position(cluster)?.filter(|it| it.dead_letters_id == topic_id);
    for (number, offset) in position.into_iter().flat_map(|position| position.offsets) {
        let furthest = reached.entry(Topic::DeadLetter.at(number)).or_default();
        *furthest = offset.max(*furthest);
    }
    unread::after(cluster, &partitions, &reached)
}

/// Lowers each of `ends` to the first record that is too large to read, since that record was not copied.
fn purgeable(cluster: &dyn ClusterApi, mut ends: Offsets) -> Result<Offsets, Fault> {
    let mut ranges = cluster.ranges(&Vec::from_iter(ends.keys().copied()), Isolation::Committed)?;
    ranges.iter_mut().for_each(|(partition, range)| range.end = range.end.min(ends[partition]));
    cluster.scan(&ranges, |partition, offset, record| {
        if let Some(size) = record.headers.stand_in_for()
            && offset < ends[&partition]
        {
            warn!(
                "Offset {offset} of {partition} has {size} bytes, too many to read, so nothing from there on \
                 is purged. Once you no longer need the record, delete it with kafka-delete-records.sh"
            );
            ends.insert(partition, offset);
        }
    })?;
    Ok(ends)
}
