//! The records that brokers have refused. Their batch is aborted and decided again, and then they go
//! elsewhere.

use std::collections::BTreeMap;

use crate::engine::{Batch, Fault, Offsets, Partition, RefusedRecord, Topic};
use crate::rule::Invalid;

/// By where each record was read. An entry lasts until that record's offset is committed, so a replay
/// tries the broker again.
#[derive(Default)]
pub struct Refusals(BTreeMap<(Partition, i64), Vec<(Topic, Invalid)>>);

/// The topics that have refused what was written for one record.
#[derive(Clone, Copy, Default)]
pub struct Refused<'a>(&'a [(Topic, Invalid)]);

impl Refusals {
    /// A second refusal by one topic is of a mere pointer or request, and the gate has no way around it.
    pub fn add(&mut self, batch: &Batch, refusals: &[RefusedRecord]) -> Result<(), Fault> {
        for RefusedRecord { partition: place, index, why } in refusals {
            let stop = || {
                Fault::Fatal(format!(
                    "{}. Change that topic so that it takes the gate's records",
                    why.message
                ))
            };
            let known = self.0.entry(batch.source(*place, *index).ok_or_else(stop)?).or_default();
            Refused(known).by(place.topic).map_err(|_| stop())?;
            known.push((place.topic, why.clone()));
        }
        Ok(())
    }

    #[inline]
    pub fn of(&self, place: Partition, offset: i64) -> Refused<'_> {
        Refused(self.0.get(&(place, offset)).map_or(&[], Vec::as_slice))
    }

    /// `committed` holds every owned partition.
    pub fn keep_uncommitted(&mut self, committed: &Offsets) {
        self.0.retain(|(place, offset), _| committed.get(place).is_some_and(|next| offset >= next));
    }
}

impl Refused<'_> {
    #[inline]
    pub fn by(self, topic: Topic) -> Result<(), Invalid> {
        self.0.iter().find(|(refusing, _)| *refusing == topic).map_or(Ok(()), |(_, why)| Err(why.clone()))
    }
}
