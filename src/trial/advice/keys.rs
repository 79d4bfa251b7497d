//! Whether records arrive on the partition that is their id's home.

use indicatif::HumanCount;

use super::sample::Sample;
use super::{Advice, Observed};
use crate::rule::{Placement, RuleSettings, Tombstones, id_text};
use crate::trial::Source;

const PARTITIONERS: [(Placement, &str); 3] =
    [(Placement::Murmur2, "Java"), (Placement::Crc32, "librdkafka"), (Placement::Fnv1a, "Sarama")];
/// Fewer ids could match a partitioner by chance.
const MIN_IDS: usize = 8;
/// A file may show none of a topic's last partitions, so this many more are tried.
const UNSEEN_PARTITIONS: u32 = 8;

struct Arrival {
    source: Source,
    id: Vec<u8>,
    partition: u32,
    keyed_by_id: bool,
}

pub struct Keys {
    placement: Placement,
    records: u64,
    other_keys: u64,
    other_key_example: Option<String>,
    arrivals: Sample<Arrival>,
    /// An id that came on two partitions.
    spread_example: Option<String>,
}

impl Keys {
    pub fn new(placement: Placement) -> Self {
        let arrivals = Sample::default();
        Self { placement, records: 0, other_keys: 0, other_key_example: None, arrivals, spread_example: None }
    }

    #[inline]
    pub fn observe(&mut self, &Observed { provenance, record, id, id_hash, .. }: &Observed) {
        if provenance.is_value_only {
            return;
        }
        let (source, keyed_by_id) = (provenance.source, record.key == Some(id));
        self.records += 1;
        if !keyed_by_id {
            self.other_keys += 1;
            self.other_key_example.get_or_insert_with(|| {
                let key =
                    record.key.map_or("no key".into(), |key| format!("the key {}", id_text::excerpt(key)));
                format!("{source} has the id {} and {key}", id_text::excerpt(id))
            });
        }
        let Some(partition) = provenance.partition.filter(|_| self.arrivals.follows(&id_hash.0)) else {
            return;
        };
        match self.arrivals.get(&id_hash.0) {
            None => self.arrivals.insert(
                id_hash.0,
                Arrival { source, id: id.into(), partition, keyed_by_id },
                id.len(),
            ),
            Some(first) if first.partition != partition && self.spread_example.is_none() => {
                let partitions = format!("partitions {} and {partition}", first.partition);
                self.spread_example = Some(format!(
                    "the id {} is on {partitions}, at {} and {source}",
                    id_text::excerpt(id),
                    first.source
                ));
            }
            Some(_) => {}
        }
    }

    pub fn key_advice(&self, settings: &RuleSettings) -> Option<Advice> {
        if self.placement == Placement::InputPartition
            && let Some(example) = &self.spread_example
        {
            return Some(Advice {
                finding: "Ids come on more than one partition, so duplicates would get through.".into(),
                example: example.clone(),
                remedy: "Set state.placement = \"murmur2\", which is right however producers key.".into(),
            });
        }
        let example = self.other_key_example.clone()?;
        // Selectors that reach into the key read a tombstone's id too.
        let reads_key = settings.id.iter().any(|selector| selector.contains("key:"));
        let (effect, remedy) = match (settings.tombstones, self.placement) {
            (Tombstones::Forward, _) if !reads_key => (
                "A tombstone would clear the wrong id",
                "Set rule.id = [\"key\"], or rule.tombstones = \"invalid\"",
            ),
            (_, Placement::InputPartition) => return None,
            _ if self.spread_example.is_some() => {
                (REROUTED, "Key the input by id to spare that; state.placement is right as it is.")
            }
            _ => (
                REROUTED,
                "Key the input by id. Or, if an id's records always share a partition, set state.placement = \"input-partition\"",
            ),
        };
        let (other_keys, records) = (HumanCount(self.other_keys), HumanCount(self.records));
        let finding = format!("The key differs from the id in {other_keys} of {records} records. {effect}.");
        Some(Advice { finding, example, remedy: remedy.into() })
    }

    pub fn partitioner_advice(&self, partitions: Option<u32>) -> Option<Advice> {
        let arrivals: Vec<_> = self.arrivals.values().filter(|arrival| arrival.keyed_by_id).collect();
        let least = arrivals.iter().map(|arrival| arrival.partition.saturating_add(1)).max()?;
        let counts =
            partitions.map_or(least..=least.saturating_add(UNSEEN_PARTITIONS), |known| known..=known);
        let is_home = |placement: Placement, count, arrival: &Arrival| {
            placement.home(&arrival.id, count).is_none_or(|home| home == arrival.partition)
        };
        let fitting_count = |placement| {
            let at_home =
                |count| arrivals.iter().filter(|arrival| is_home(placement, count, arrival)).count();
            counts.clone().find(|&count| at_home(count) * 10 >= arrivals.len() * 9)
        };
        if arrivals.len() < MIN_IDS || fitting_count(self.placement).is_some() {
            return None;
        }
        let fits = |(placement, client)| Some((placement, client, fitting_count(placement)?));
        let (placement, client, count) = PARTITIONERS.into_iter().find_map(fits)?;
        let away = arrivals.iter().filter(|arrival| !is_home(self.placement, count, arrival));
        let Arrival { source, id, partition, .. } = away.min_by_key(|arrival| &arrival.id)?;
        let (ours, theirs) = (self.placement.name(), placement.name());
        Some(Advice {
            finding: format!(
                "Keys are partitioned by {theirs}, as {client} does it, and not by {ours}. {REROUTED}."
            ),
            example: format!(
                "{source} has the id {} on partition {partition} of {count}",
                id_text::excerpt(id)
            ),
            remedy: format!("Before the first start, set state.placement = \"{theirs}\""),
        })
    }
}

const REROUTED: &str = "Decisions stay right, but several instances would reroute records to each other";
