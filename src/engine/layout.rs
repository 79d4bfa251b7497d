//! The shape of a component's topics, and what each of them accepts.

use super::{Partition, Topic};
use crate::event::Record;

/// Room for the batch header and the record's own lengths.
const RECORD_OVERHEAD_BYTES: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The input's partition count at the first start.
    pub shards: u32,
    /// Identifies the changelog topic and the last reset. Local state that was built from another is deleted.
    pub state_origin: String,
    /// Whether input and output had the same partition count at the first start.
    pub keeps_partitions: bool,
    /// Indexed by [`Topic::index`].
    pub topics: Vec<TopicLimits>,
    pub subscription: Subscription,
    /// The inputs that this instance reads, in the order of [`Topic::Input`].
    pub inputs: Vec<InputLayout>,
    /// Every input that the component has had, by its number.
    pub input_names: Vec<String>,
}

/// What the group subscribes to. The member that is assigned partition h of that topic owns shard h.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subscription {
    /// The only input. Each member reads the partitions that it is assigned.
    Input,
    /// Nothing, until the last member that subscribes to the input has left.
    Changing,
    /// The reroute topic. The owner of shard h reads each input partition p for which p % shards = h.
    Shards,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InputLayout {
    /// Names the input in stored records.
    pub number: u16,
    /// By partition, where to start while the group has no offset. Without an entry, at the beginning.
    pub starts: Vec<i64>,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            shards: 0,
            state_origin: String::new(),
            keeps_partitions: false,
            topics: vec![TopicLimits::default(); Topic::FIRST_INPUT.index() + 1],
            subscription: Subscription::Input,
            inputs: vec![InputLayout::default()],
            input_names: vec![String::new()],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicLimits {
    pub partitions: u32,
    pub max_bytes: usize,
    pub compacted: bool,
    /// Whether the broker replaces timestamps with its own.
    pub restamps: bool,
    /// How far a record's timestamp may be from the broker's clock.
    pub max_ahead_ms: i64,
    pub max_behind_ms: i64,
}

impl Default for TopicLimits {
    fn default() -> Self {
        Self {
            partitions: 1,
            max_bytes: usize::MAX,
            compacted: false,
            restamps: false,
            max_ahead_ms: i64::MAX,
            max_behind_ms: i64::MAX,
        }
    }
}

impl Layout {
    pub fn of(&self, topic: Topic) -> &TopicLimits {
        &self.topics[topic.index()]
    }

    #[inline]
    pub fn input(&self, topic: Topic) -> Option<&InputLayout> {
        if let Topic::Input(position) = topic { self.inputs.get(usize::from(position)) } else { None }
    }

    pub fn input_partitions(&self) -> impl Iterator<Item = Partition> {
        (0..self.inputs.len() as u16)
            .map(Topic::Input)
            .flat_map(|input| input.partitions(self.of(input).partitions))
    }

    /// For messages.
    pub fn describe(&self, partition: Partition) -> String {
        partition
            .describe(self.input(partition.topic).map_or("", |it| &self.input_names[usize::from(it.number)]))
    }

    /// The offset at which to start a partition that has no committed one. `None` if the partition got an
    /// offset at the component's first start, so that its offset must have been lost.
    pub fn first_offset(&self, partition: Partition) -> Option<i64> {
        let starts = &self.input(partition.topic)?.starts;
        let may_be_new = self.subscription != Subscription::Input || partition.number >= self.shards;
        may_be_new.then(|| starts.get(partition.number as usize).copied().unwrap_or(0))
    }
}

impl TopicLimits {
    /// The broker's limit is on compressed bytes, so a record that came in compressed may well fit.
    #[inline]
    pub fn fits(&self, record: &Record) -> bool {
        let room = self.max_bytes.saturating_sub(RECORD_OVERHEAD_BYTES);
        record.size() <= room || compressed_size(record) <= room
    }
}

/// The record's size after the producer's lz4, estimated a little high.
fn compressed_size(record: &Record) -> usize {
    const BLOCK_BYTES: usize = 64 << 10;
    let mut packed = Vec::new();
    Record { value: None, ..*record }.pack(&mut packed);
    let sizes = packed
        .chunks(BLOCK_BYTES)
        .chain(record.value.unwrap_or_default().chunks(BLOCK_BYTES))
        .map(|part| lz4::block::compress(part, None, false).map_or(part.len(), |block| block.len()));
    sizes.map(|size| size + size / 32 + 8).sum()
}
