//! `inspect`. It reads the changelog and the ignored topic, so it needs neither a running gate nor its disks.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use super::{OnProgress, StepProgress, record_counter};
use crate::component::binding::Meta;
use crate::component::cluster::{ClusterApi, offset_count};
use crate::engine::{Fault, Isolation, Partition, Topic};
use crate::gate::NamedOrigin;
use crate::gate::kept::{self, Kept};
use crate::store::changelog::Entry;

/// A changelog partition is searched backwards, in windows of offsets that double between these sizes.
const MIN_WINDOW: i64 = 100_000;
const MAX_WINDOW: i64 = 32 * MIN_WINDOW;
/// A busy id can have millions.
const MAX_IGNORES: usize = 1000;

#[derive(Default)]
pub struct IdHistory {
    /// The id's newest changelog entry, with its commit time.
    pub last: Option<(i64, Entry)>,
    /// The latest of the id's `ignore_count` records in the ignored topic, oldest first.
    pub ignores: VecDeque<IgnoredEvent>,
    pub ignore_count: usize,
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

/// Each id's newest changelog entry, with its commit time. No offset is read twice, however many ids there are.
pub(super) fn last_entries<'a>(
    cluster: &dyn ClusterApi,
    meta: &Meta,
    ids: &[&'a [u8]],
    on_progress: OnProgress,
) -> Result<HashMap<&'a [u8], (i64, Entry)>, Fault> {
    let mut ids_by_partition = BTreeMap::<Partition, HashSet<&[u8]>>::new();
    for id in ids {
        for shard in meta.placement.homes(id, meta.shards) {
            ids_by_partition.entry(Topic::Changelog.at(shard)).or_default().insert(id);
        }
    }
    let ranges = cluster.ranges(&Vec::from_iter(ids_by_partition.keys().copied()), Isolation::Committed)?;
    let mut progress = StepProgress { step: "Searching", count: 0, total: Some(offset_count(&ranges)) };
    let mut newest = HashMap::new();
    for ((partition, mut unsearched), mut ids) in ranges.into_iter().zip(ids_by_partition.into_values()) {
        let mut window = MIN_WINDOW;
        while !ids.is_empty() && !unsearched.is_empty() {
            on_progress(progress);
            let start = (unsearched.end - window).max(unsearched.start);
            let mut in_window = HashMap::new();
            cluster.scan(&vec![(partition, start..unsearched.end)], |_, _, record| {
                if let Some(&id) = record.key.and_then(|key| ids.get(key))
                    && let Some(entry) = record.value.and_then(Entry::decode)
                {
                    in_window.insert(id, (record.timestamp_ms, entry));
                }
            })?;
            for (id, last) in in_window {
                ids.remove(id);
                if newest.get(id).is_none_or(|&(commit_ms, _)| commit_ms <= last.0) {
                    newest.insert(id, last);
                }
            }
            progress.count += (unsearched.end - start) as u64;
            unsearched.end = start;
            window = (window * 2).min(MAX_WINDOW);
        }
    }
    Ok(newest)
}
