//! A component's topics, by their roles, and their partitions.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    /// By its position in `input.topic`.
    Input(u16),
    Output,
    Incident,
    Changelog,
    Reroute,
    Ignored,
    DeadLetter,
    Meta,
}

impl Topic {
    /// Its settings are the model for the topics that the gate creates.
    pub const FIRST_INPUT: Self = Self::Input(0);

    /// All but the inputs.
    pub const WRITTEN: [Self; 7] = [
        Self::Output,
        Self::Incident,
        Self::Changelog,
        Self::Reroute,
        Self::Ignored,
        Self::DeadLetter,
        Self::Meta,
    ];

    /// Its position in a table of [`Topic::WRITTEN`] followed by the inputs.
    #[inline]
    pub fn index(self) -> usize {
        match self {
            Self::Output => 0,
            Self::Incident => 1,
            Self::Changelog => 2,
            Self::Reroute => 3,
            Self::Ignored => 4,
            Self::DeadLetter => 5,
            Self::Meta => 6,
            Self::Input(position) => Self::WRITTEN.len() + usize::from(position),
        }
    }

    #[inline]
    pub fn is_input(self) -> bool {
        matches!(self, Self::Input(_))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Input(_) => "input",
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

impl Partition {
    /// For messages. `input_name` is shown if this is an input's partition.
    pub fn describe(self, input_name: &str) -> String {
        if self.topic.is_input() { format!("{self} of {input_name}") } else { self.to_string() }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} partition {}", self.topic.name(), self.number)
    }
}

/// For each partition, the offset of the next record.
pub type Offsets = BTreeMap<Partition, i64>;
