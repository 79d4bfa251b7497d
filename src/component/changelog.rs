//! Looking ids up in the changelog, which needs neither a running gate nor its disks.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::meta::Meta;
use crate::engine::{Fault, Partition, Topic};
use crate::kafka::Cluster;
use crate::store::changelog::Entry;

/// A partition is searched from its end, in stretches that start at this size and grow.
const FIRST_STRETCH: i64 = 100_000;

/// Each id's newest record, with its commit time. No partition is read twice, however many ids it has.
/// `on_progress` hears how many offsets are searched, and of how many at most.
pub fn last_entries<'a>(
    cluster: &Cluster,
    meta: &Meta,
    ids: impl IntoIterator<Item = &'a [u8]>,
    mut on_progress: impl FnMut(u64, u64),
) -> Result<HashMap<&'a [u8], (i64, Entry)>, Fault> {
    let mut sought = BTreeMap::<Partition, HashSet<&[u8]>>::new();
    for id in ids {
        for shard in meta.placement.homes(id, meta.shards) {
            sought.entry(Topic::Changelog.at(shard)).or_default().insert(id);
        }
    }
    let stretches = cluster.held(&Vec::from_iter(sought.keys().copied()))?;
    let (mut searched, all) =
        (0, stretches.iter().map(|(_, held)| (held.end - held.start).max(0) as u64).sum());
    let mut newest = HashMap::new();
    for ((place, held), mut ids) in stretches.into_iter().zip(sought.into_values()) {
        let (mut end, mut length) = (held.end, FIRST_STRETCH);
        while !ids.is_empty() && end > held.start {
            let (start, mut found) = ((end - length).max(held.start), HashMap::new());
            cluster.scan(&[(place, start..end)], |_, _, record| {
                if let Some(&id) = record.key.and_then(|key| ids.get(key))
                    && let Some(entry) = record.value.and_then(Entry::decode)
                {
                    found.insert(id, (record.timestamp_ms, entry));
                }
                Ok::<_, Fault>(())
            })?;
            for (id, last) in found {
                ids.remove(id);
                if newest.get(id).is_none_or(|&(commit_ms, _)| commit_ms <= last.0) {
                    newest.insert(id, last);
                }
            }
            searched += (end - start) as u64;
            on_progress(searched, all);
            (end, length) = (start, (length * 2).min(FIRST_STRETCH * 32));
        }
    }
    Ok(newest)
}
