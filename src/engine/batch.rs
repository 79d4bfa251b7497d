//! All that one transaction writes, and the order in which it does.

use super::{Offsets, Partition, Topic};
use crate::event::Record;

/// What a record costs in memory beyond its bytes, on its way to the broker and to the state.
const RECORD_WEIGHT: usize = 96;

/// Only a large record makes a batch longer than this.
const MOST_KEPT_BYTES: usize = 12 << 20;

#[derive(Debug, Default)]
pub struct Batch {
    /// For every owned input and reroute partition, also those that did not move. The next owner
    /// of a partition waits for exactly those transactions that hold its offset.
    pub offsets: Offsets,
    /// Set after a recovery, whose cause may still be there.
    pub output_last: bool,
    packed: Vec<u8>,
    count: usize,
    /// The records that were read, each with the start in `packed` of those written for it.
    sources: Vec<(usize, Partition, i64)>,
    /// Where each record is in `packed`, by topic and partition.
    starts: [Vec<Vec<usize>>; Topic::ALL.len()],
}

/// Each ends with the broker's acknowledgement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Begins the transaction. It is the one point where the broker checks group membership.
    SendOffsets,
    Write(&'static [Topic]),
    Commit,
}

impl Batch {
    /// Offsets go first, so that a fenced member fails before it writes anything that a
    /// `read_uncommitted` reader could see. With `output_last`, so does one whose own topics are broken.
    pub fn steps(&self) -> &'static [Step] {
        use Step::{Commit, SendOffsets, Write};
        use Topic::{Changelog, DeadLetter, Ignored, Incident, Meta, Output, Reroute};
        if self.output_last {
            const OWN: &[Topic] = &[Changelog, Reroute, Ignored, DeadLetter, Meta];
            &[SendOffsets, Write(OWN), Write(&[Output, Incident]), Commit]
        } else {
            &[SendOffsets, Write(&Topic::ALL), Commit]
        }
    }

    #[inline]
    pub fn write(&mut self, topic: Topic, partition: u32, record: &Record) {
        let (starts, partition) = (&mut self.starts[topic as usize], partition as usize);
        if starts.len() <= partition {
            starts.resize_with(partition + 1, Vec::new);
        }
        starts[partition].push(self.packed.len());
        record.pack(&mut self.packed);
        self.count += 1;
    }

    /// What is written from now on is for the record that was read at `offset` of `place`.
    #[inline]
    pub fn begin_source(&mut self, place: Partition, offset: i64) {
        self.sources.pop_if(|(start, ..)| *start == self.packed.len());
        self.sources.push((self.packed.len(), place, offset));
    }

    /// Where the record was read for which the `index`-th of `place` is written.
    pub fn source(&self, place: Partition, index: usize) -> Option<(Partition, i64)> {
        let start = *self.starts[place.topic as usize].get(place.number as usize)?.get(index)?;
        let &(_, place, offset) = self.sources[..self.sources.partition_point(|it| it.0 <= start)].last()?;
        Some((place, offset))
    }

    /// Those that have records, in order.
    pub fn places(&self) -> impl Iterator<Item = Partition> {
        Topic::ALL.into_iter().zip(&self.starts).flat_map(|(topic, partitions)| {
            let written = (0..).zip(partitions).filter(|(_, starts)| !starts.is_empty());
            written.map(move |(partition, _)| topic.at(partition))
        })
    }

    pub fn records(&self, place: Partition) -> impl Iterator<Item = Record<'_>> {
        let starts = self.starts[place.topic as usize].get(place.number as usize);
        let starts = starts.map(Vec::as_slice).unwrap_or_default().iter();
        starts.map(|&start| Record::unpack(&mut &self.packed[start..]).unwrap_or_default())
    }

    /// About the memory that its records take.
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
