//! A component's topics, by their roles, and their partitions.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    Input,
    Output,
    Incident,
    Changelog,
    Reroute,
    Ignored,
    DeadLetter,
    Meta,
}

impl Topic {
    /// In the order of their discriminants, so `topic as usize` indexes a table of them.
    pub const ALL: [Self; 8] = [
        Self::Input,
        Self::Output,
        Self::Incident,
        Self::Changelog,
        Self::Reroute,
        Self::Ignored,
        Self::DeadLetter,
        Self::Meta,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Output => "output",
            Self::Incident => "incident",
            Self::Changelog => "changelog",
            Self::Reroute => "reroute",
            Self::Ignored => "ignored",
            Self::DeadLetter => "dead-letter",
            Self::Meta => "meta",
        }
    }

    /// Whether the gate requires `message.timestamp.type=LogAppendTime` of it.
    pub fn has_append_time(self) -> bool {
        matches!(self, Self::Changelog | Self::Reroute | Self::Ignored | Self::DeadLetter)
    }

    pub fn at(self, number: u32) -> Partition {
        Partition { topic: self, number }
    }

    pub fn partitions(self, count: u32) -> Vec<Partition> {
        (0..count).map(|number| self.at(number)).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub topic: Topic,
    pub number: u32,
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} partition {}", self.topic.name(), self.number)
    }
}

/// For each partition, the offset of the next record.
pub type Offsets = BTreeMap<Partition, i64>;
