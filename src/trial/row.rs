//! A record of a dry run, and its decision.

use std::fmt;

use crate::gate::Origin;
use crate::rule::{Invalid, Reason};

/// Where a record was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Line(u64),
    Topic(Origin),
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(line) => write!(formatter, "line {line}"),
            Self::Topic(origin) => write!(formatter, "record {origin}"),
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
