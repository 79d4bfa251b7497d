//! All that one transaction writes, and the order in which it does.

use super::{Offsets, Topic};
use crate::event::Record;

/// What a record costs in memory beyond its bytes, mostly inside librdkafka.
const RECORD_WEIGHT: usize = 128;

#[derive(Debug, Default)]
pub struct Batch {
    /// For every owned input and reroute partition, also those that did not move. The next owner
    /// of a partition waits for exactly those transactions that hold its offset.
    pub offsets: Offsets,
    /// Set after a recovery, whose cause may still be there.
    pub output_last: bool,
    writes: [Writes; Topic::ALL.len()],
}

/// The records for one topic.
#[derive(Debug, Default)]
pub struct Writes {
    packed: Vec<u8>,
    count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Begins the transaction. It is the one point where the broker checks group membership.
    SendOffsets,
    Write(&'static [Topic]),
    AwaitDelivery,
    Commit,
}

impl Step {
    pub const WRITE_OWN_TOPICS: Self =
        Self::Write(&[Topic::Changelog, Topic::Reroute, Topic::Ignored, Topic::DeadLetter, Topic::Meta]);
    pub const WRITE_OUTPUT: Self = Self::Write(&[Topic::Output, Topic::Incident]);
}

impl Batch {
    /// Offsets go first, so that a fenced member fails before it writes anything that a
    /// `read_uncommitted` reader could see. With `output_last`, so does one whose own topics are broken.
    pub fn steps(&self) -> &'static [Step] {
        use Step::{AwaitDelivery, Commit, SendOffsets};
        if self.output_last {
            &[SendOffsets, Step::WRITE_OWN_TOPICS, AwaitDelivery, Step::WRITE_OUTPUT, AwaitDelivery, Commit]
        } else {
            &[SendOffsets, Step::WRITE_OWN_TOPICS, Step::WRITE_OUTPUT, AwaitDelivery, Commit]
        }
    }

    #[inline]
    pub fn write(&mut self, topic: Topic, partition: u32, record: &Record) {
        let writes = &mut self.writes[topic as usize];
        writes.packed.extend_from_slice(&partition.to_le_bytes());
        record.pack(&mut writes.packed);
        writes.count += 1;
    }

    pub fn writes(&self, topic: Topic) -> &Writes {
        &self.writes[topic as usize]
    }

    /// About the memory that its records take.
    pub fn weight(&self) -> usize {
        self.writes.iter().map(|writes| writes.packed.len() + writes.count * RECORD_WEIGHT).sum()
    }

    pub fn clear(&mut self) {
        self.offsets.clear();
        for writes in &mut self.writes {
            // Keeps the room that steady traffic needs, and gives back what a burst took.
            writes.packed.shrink_to((writes.packed.len() * 4).max(1 << 20));
            writes.packed.clear();
            writes.count = 0;
        }
    }
}

impl Writes {
    /// Each record with its partition.
    pub fn iter(&self) -> impl Iterator<Item = (u32, Record<'_>)> {
        let mut rest = self.packed.as_slice();
        std::iter::from_fn(move || {
            let partition;
            (partition, rest) = rest.split_first_chunk()?;
            Some((u32::from_le_bytes(*partition), Record::unpack(&mut rest)?))
        })
    }
}
