//! Where in the input a record was read.

use std::fmt;

use serde::Serialize;

use crate::engine::{Layout, Partition, Topic};

/// In stored records, the input's number takes the bits above the partition's.
const PARTITION_BITS: u32 = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    /// An index into [`Layout::input_names`].
    pub input: u16,
    pub partition: u32,
    pub offset: i64,
}

/// An [`Origin`] for people. It prints as `PARTITION:OFFSET`, with `TOPIC:` in front if there are several inputs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct NamedOrigin {
    pub topic: String,
    pub partition: u32,
    pub offset: i64,
    #[serde(skip)]
    shows_topic: bool,
}

impl Origin {
    /// How many different inputs a component can have in its life.
    pub const MAX_INPUTS: usize = 1 << (u32::BITS - PARTITION_BITS);

    #[inline]
    pub fn new(layout: &Layout, partition: Partition, offset: i64) -> Self {
        let input = layout.input(partition.topic).map_or(0, |input| input.number);
        Self { input, partition: partition.number, offset }
    }

    /// `None` if the record's topic is no longer read.
    pub fn input_partition(self, layout: &Layout) -> Option<Partition> {
        let index = layout.inputs.iter().position(|input| input.number == self.input)?;
        Some(Topic::Input(index as u16).at(self.partition))
    }

    #[inline]
    pub fn stored_partition(self) -> u32 {
        u32::from(self.input) << PARTITION_BITS | self.partition
    }

    #[inline]
    pub fn from_stored(partition: u32, offset: i64) -> Self {
        Self {
            input: (partition >> PARTITION_BITS) as u16,
            partition: partition % (1 << PARTITION_BITS),
            offset,
        }
    }

    pub fn topic(self, input_names: &[String]) -> &str {
        input_names.get(usize::from(self.input)).map_or("", String::as_str)
    }

    pub fn named(self, input_names: &[String]) -> NamedOrigin {
        let Self { partition, offset, .. } = self;
        NamedOrigin {
            topic: self.topic(input_names).into(),
            partition,
            offset,
            shows_topic: input_names.len() > 1,
        }
    }
}

impl fmt::Display for NamedOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.shows_topic {
            write!(f, "{}:", self.topic)?;
        }
        write!(f, "{}:{}", self.partition, self.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_input_is_stored_as_its_partition_and_the_others_above_it() {
        for (input, stored) in [(0, 7), (1, 0x10_0007), (4095, 0xfff0_0007)] {
            let origin = Origin { input, partition: 7, offset: 9 };
            assert_eq!((origin.stored_partition(), Origin::from_stored(stored, 9)), (stored, origin));
        }
    }
}
