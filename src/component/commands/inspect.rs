//! `inspect`. It reads the changelog and the ignored topic, so it needs neither a running gate nor its disks.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use super::{OnProgress, StepProgress, record_counter};
use crate::component::binding::Meta;
use crate::component::cluster::{ClusterApi, offset_count};
use crate::engine::{Fault, Isolation, Partition, Topic};
use crate::gate::NamedOrigin;
use crate::gate::kept::{self, Kept};
use crate::rule::IdHash;
use crate::store::Value;
use crate::store::changelog::{Entry, Logged};

/// A changelog partition is searched backwards, in windows of offsets that double between these sizes.
const MIN_WINDOW: i64 = 100_000;
const MAX_WINDOW: i64 = 32 * MIN_WINDOW;
/// A busy id can have millions.
const MAX_IGNORES: usize = 1000;

#[derive(Default)]
pub struct IdHistory {
    pub last: Option<LoggedEntry>,
    /// The latest of the id's `ignore_count` records in the ignored topic, oldest first.
    pub ignores: VecDeque<IgnoredEvent>,
    pub ignore_count: usize,
}

/// An id's newest changelog entry.
pub struct LoggedEntry {
    pub entry: Entry,
    pub commit_ms: i64,
    /// The id's state, if an ignored event has changed it since the entry.
    pub update: Option<Value>,
}

pub struct IgnoredEvent {
    pub reason: String,
    pub commit_ms: i64,
    pub origin: NamedOrigin,
}

pub fn run(
    cluster: &dyn ClusterApi,
    meta: &Meta,
    id: &[u8],
    on_progress: OnProgress,
) -> Result<IdHistory, Fault> {
    let last = last_entries(cluster, meta, &[id], on_progress)?.remove(id);
    let mut history = IdHistory { last, ..IdHistory::default() };
    let homes = meta.placement.homes(id, meta.shards).map(|shard| Topic::Ignored.at(shard));
    let ranges = cluster.ranges(&Vec::from_iter(homes), Isolation::Committed)?;
    let input_names = meta.input_names();
    let mut count_record = record_counter(on_progress, "Reading ignores", Some(offset_count(&ranges)));
    cluster.scan(&ranges, |_, _, record| {
        count_record();
        if record.headers.get(kept::ID) == Some(id)
            && let Some(kept) = Kept::read(record)
        {
            history.ignore_count += 1;
            if history.ignores.len() == MAX_IGNORES {
                history.ignores.pop_front();
            }
            let reason = kept.text(kept::REASON);
            history.ignores.push_back(IgnoredEvent {
                reason,
                commit_ms: record.timestamp_ms,
                origin: kept.named_origin(&input_names),
            });
        }
    })?;
    Ok(history)
}

/// Each id's newest changelog entry. No offset is read twice, however many ids there are.
pub(super) fn last_entries<'a>(
    cluster: &dyn ClusterApi,
    meta: &Meta,
    ids: &[&'a [u8]],
    on_progress: OnProgress,
) -> Result<HashMap<&'a [u8], LoggedEntry>, Fault> {
    let mut ids_by_partition = BTreeMap::<Partition, HashSet<&[u8]>>::new();
    for id in ids {
        for shard in meta.placement.homes(id, meta.shards) {
            ids_by_partition.entry(Topic::Changelog.at(shard)).or_default().insert(id);
        }
    }
    let ranges = cluster.ranges(&Vec::from_iter(ids_by_partition.keys().copied()), Isolation::Committed)?;
    let mut progress = StepProgress { step: "Searching", count: 0, total: Some(offset_count(&ranges)) };
    let mut newest = HashMap::<_, LoggedEntry>::new();
    for ((partition, mut unsearched), mut ids) in ranges.into_iter().zip(ids_by_partition.into_values()) {
        let mut window = MIN_WINDOW;
        // Each id's last update, with its offset.
        let mut updates: HashMap<_, Option<(i64, Value)>> =
            ids.iter().map(|id| (IdHash::of(id), None)).collect();
        while !ids.is_empty() && !unsearched.is_empty() {
            on_progress(progress);
            let start = (unsearched.end - window).max(unsearched.start);
            let mut in_window = HashMap::new();
            cluster.scan(
                &vec![(partition, start..unsearched.end)],
                |_, offset, record| match Logged::decode(record) {
                    Some(Logged::Entry { id, entry }) if let Some(&id) = ids.get(id) => {
                        in_window.insert(id, (offset, record.timestamp_ms, entry));
                    }
                    Some(Logged::Update { id, value })
                        if let Some(last) = updates.get_mut(&id)
                            && last.as_ref().is_none_or(|&(last_offset, _)| last_offset < offset) =>
                    {
                        *last = Some((offset, value));
                    }
                    _ => {}
                },
            )?;
            for (id, (offset, commit_ms, entry)) in in_window {
                ids.remove(id);
                let update = updates.remove(&IdHash::of(id)).flatten().filter(|update| update.0 > offset);
                if newest.get(id).is_none_or(|other| other.commit_ms <= commit_ms) {
                    newest
                        .insert(id, LoggedEntry { entry, commit_ms, update: update.map(|(_, value)| value) });
                }
            }
            progress.count += (unsearched.end - start) as u64;
            unsearched.end = start;
            window = (window * 2).min(MAX_WINDOW);
        }
    }
    Ok(newest)
}
