//! The records and offsets of one transaction, and the order in which they are sent.

use super::{Offsets, Partition, Topic};
use crate::event::Record;

/// What a record costs in memory beyond its bytes, on its way to the broker and to the state.
const RECORD_WEIGHT: usize = 96;

/// A batch gets this long only through a large record, and then its buffer is freed.
const MOST_KEPT_BYTES: usize = 12 << 20;

#[derive(Debug, Default)]
pub struct Batch {
    /// For every owned input and reroute partition, also those that did not move. The next owner
    /// of a partition waits for exactly those transactions that hold its offset.
    pub offsets: Offsets,
    /// Set for the first batches after a recovery, in case the fault that caused it is still there.
    pub output_last: bool,
    packed: Vec<u8>,
    count: usize,
    /// The records that were read, each with the start in `packed` of those written for it.
    sources: Vec<(usize, Partition, i64)>,
    /// Where each record is in `packed`, by topic and partition.
    starts: [Vec<Vec<usize>>; Topic::WRITTEN.len()],
}

/// One part of a transaction. The next begins only when the brokers have acknowledged it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Begins the transaction. It is the one point where the broker checks group membership.
    SendOffsets,
    Write(&'static [Topic]),
    Commit,
}

impl Batch {
    /// Offsets go first, so that a fenced member fails before it writes anything that a
    /// `read_uncommitted` reader could see. With `output_last`, a failure in the gate's own topics also
    /// comes before any output.
    pub fn steps(&self) -> &'static [Step] {
        use Step::{Commit, SendOffsets, Write};
        use Topic::{Changelog, DeadLetter, Ignored, Incident, Meta, Output, Reroute};
        if self.output_last {
            const OWN: &[Topic] = &[Changelog, Reroute, Ignored, DeadLetter, Meta];
            &[SendOffsets, Write(OWN), Write(&[Output, Incident]), Commit]
        } else {
            &[SendOffsets, Write(&Topic::WRITTEN), Commit]
        }
    }

    #[inline]
    pub fn write(&mut self, topic: Topic, number: u32, record: &Record) {
        let (starts, number) = (&mut self.starts[topic.index()], number as usize);
        if starts.len() <= number {
            starts.resize_with(number + 1, Vec::new);
        }
        starts[number].push(self.packed.len());
        record.pack(&mut self.packed);
        self.count += 1;
    }

    /// Notes that the writes from now on are caused by the record at `offset` of `partition`.
    #[inline]
    pub fn begin_source(&mut self, partition: Partition, offset: i64) {
        self.sources.pop_if(|(start, ..)| *start == self.packed.len());
        self.sources.push((self.packed.len(), partition, offset));
    }

    /// The partition and offset of the record that caused the `index`-th write to `partition`.
    pub fn source(&self, partition: Partition, index: usize) -> Option<(Partition, i64)> {
        let start = *self.starts[partition.topic.index()].get(partition.number as usize)?.get(index)?;
        let &(_, partition, offset) =
            self.sources[..self.sources.partition_point(|it| it.0 <= start)].last()?;
        Some((partition, offset))
    }

    /// The partitions that the batch writes to, in order.
    pub fn partitions(&self) -> impl Iterator<Item = Partition> {
        Topic::WRITTEN.into_iter().zip(&self.starts).flat_map(|(topic, partitions)| {
            let written = (0..).zip(partitions).filter(|(_, starts)| !starts.is_empty());
            written.map(move |(number, _)| topic.at(number))
        })
    }

    pub fn records(&self, partition: Partition) -> impl Iterator<Item = Record<'_>> {
        let starts = self.starts[partition.topic.index()].get(partition.number as usize);
        let starts = starts.map(Vec::as_slice).unwrap_or_default().iter();
        starts.map(|&start| Record::unpack(&mut &self.packed[start..]).unwrap_or_default())
    }

    /// Roughly how much memory the batch's records take.
    pub fn weight(&self) -> usize {
        self.packed.len() + self.count * RECORD_WEIGHT
    }

    /// Keeps the room that steady traffic needs, and gives back what a burst took.
    pub fn clear(&mut self) {
        self.offsets.clear();
        if self.packed.len() > MOST_KEPT_BYTES {
            self.packed = Vec::new();
        }
        self.packed.shrink_to((self.packed.len() * 4).max(1 << 20));
        self.packed.clear();
        self.count = 0;
        self.sources.shrink_to((self.sources.len() * 4).max(64));
        self.sources.clear();
        for starts in self.starts.iter_mut().flatten() {
            starts.shrink_to((starts.len() * 4).max(64));
            starts.clear();
        }
    }
}
