//! Records that a broker has refused. Their batch is aborted, and its input is decided again. This time
//! the decider is told of the refusal, and writes something else, such as a dead letter.

use std::collections::BTreeMap;

use super::{Batch, Fault, Offsets, Partition, Topic};
use crate::event::Invalid;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefusedRecord {
    pub partition: Partition,
    /// Among the batch's records for `partition`.
    pub index: usize,
    pub why: Invalid,
}

/// By the partition and offset of the record that caused each write. An entry is dropped when that offset
/// is committed, so replaying the dead letter tries the broker again.
#[derive(Default)]
pub struct Refusals(BTreeMap<(Partition, i64), Vec<(Topic, Invalid)>>);

/// The topics that have refused what was written for one record.
#[derive(Clone, Copy, Default)]
pub struct Refused<'a>(&'a [(Topic, Invalid)]);

impl Refusals {
    /// Fails if a topic also refuses the second try, since the decider has nothing smaller to write.
    pub fn add(&mut self, batch: &Batch, records: &[RefusedRecord]) -> Result<(), Fault> {
        for RefusedRecord { partition, index, why } in records {
            let stop = || {
                Fault::Fatal(format!(
                    "{}. Change that topic so that it takes the gate's records",
                    why.message
                ))
            };
            let known = self.0.entry(batch.source(*partition, *index).ok_or_else(stop)?).or_default();
            Refused(known).by(partition.topic).map_err(|_| stop())?;
            known.push((partition.topic, why.clone()));
        }
        Ok(())
    }

    #[inline]
    pub fn of(&self, partition: Partition, offset: i64) -> Refused<'_> {
        Refused(self.0.get(&(partition, offset)).map_or(&[], Vec::as_slice))
    }

    /// `committed` holds every owned partition.
    pub fn keep_uncommitted(&mut self, committed: &Offsets) {
        self.0.retain(|(partition, offset), _| committed.get(partition).is_some_and(|next| offset >= next));
    }
}

impl Refused<'_> {
    #[inline]
    pub fn by(self, topic: Topic) -> Result<(), Invalid> {
        self.0.iter().find(|(refusing, _)| *refusing == topic).map_or(Ok(()), |(_, why)| Err(why.clone()))
    }
}
