//! A record of a dry run, and its decision.

use std::fmt;

use crate::rule::{Invalid, Reason};

/// Where a record was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Line(u64),
    /// `topic` is set if there are several.
    Topic {
        topic: Option<&'static str>,
        partition: u32,
        offset: i64,
    },
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(line) => write!(formatter, "line {line}"),
            Self::Topic { topic: None, partition, offset } => {
                write!(formatter, "record {partition}:{offset}")
            }
            Self::Topic { topic: Some(topic), partition, offset } => {
                write!(formatter, "record {topic}:{partition}:{offset}")
            }
        }
    }
}

/// What is known of a record besides its bytes.
#[derive(Clone, Copy)]
pub struct Provenance {
    pub source: Source,
    pub partition: Option<u32>,
    /// Whether a file gave only the record's value, so that its key is unknown.
    pub is_value_only: bool,
}

pub struct Row<'a> {
    pub source: Source,
    pub reason: Reason,
    pub id: Result<&'a [u8], &'a Invalid>,
}
