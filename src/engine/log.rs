//! What the gate needs of Kafka.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use super::{Batch, Layout};
use crate::event::{Invalid, Record};
use crate::store::StoreError;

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
        (0..count).map(|partition| self.at(partition)).collect()
    }
}

/// One partition of one topic.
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

/// For each place, the offset of the next record.
pub type Offsets = BTreeMap<Partition, i64>;

/// Records from any number of partitions, each partition's in order.
#[derive(Debug, Default)]
pub struct Chunk {
    pub fetched: Vec<Fetched>,
    /// Makes it full with fewer bytes than usual.
    pub limit_bytes: Option<usize>,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct Fetched {
    pub partition: Partition,
    pub offset: i64,
    start: usize,
}

impl Chunk {
    const MAX_RECORDS: usize = 1024;
    const MAX_BYTES: usize = 1 << 20;

    #[inline]
    pub fn push(&mut self, place: Partition, offset: i64, record: &Record) {
        self.fetched.push(Fetched { partition: place, offset, start: self.bytes.len() });
        record.pack(&mut self.bytes);
    }

    #[inline]
    pub fn record(&self, fetched: &Fetched) -> Record<'_> {
        Record::unpack(&mut &self.bytes[fetched.start..]).unwrap_or_default()
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_full(&self) -> bool {
        self.fetched.len() >= Self::MAX_RECORDS
            || self.bytes.len()
                >= self.limit_bytes.map_or(Self::MAX_BYTES, |limit| limit.clamp(1, Self::MAX_BYTES))
    }

    pub fn clear(&mut self) {
        self.fetched.clear();
        if self.bytes.len() > Self::MAX_BYTES + Record::LARGE_BYTES {
            self.bytes = Vec::new();
        }
        self.bytes.clear();
    }
}

/// The group's word on which input partitions this instance owns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rebalance {
    /// `new_member` is set when the group did not know this member at its last assignment.
    Assigned {
        partitions: Vec<u32>,
        new_member: bool,
    },
    Revoked(Vec<u32>),
    /// The group has moved on without this member.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isolation {
    Committed,
    Uncommitted,
}

/// A transaction that has committed.
#[derive(Clone, Debug, Default)]
pub struct Committed {
    /// The end of what it wrote to each changelog partition.
    pub changelog_ends: Offsets,
    /// How long the brokers' quotas want the next one to wait.
    pub throttle: Duration,
}

/// A record of a batch that a broker does not take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefusedRecord {
    pub partition: Partition,
    /// Among the batch's records for `place`.
    pub index: usize,
    pub why: Invalid,
}

/// Sorted by the response that each needs. A bad record is a verdict, not a fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Routine: recover, and say nothing.
    #[error("the group is rebalancing")]
    Rebalanced,
    /// Recover after a pause.
    #[error("{0}")]
    Kafka(String),
    /// Recover at once, and decide the batch again without writing these.
    #[error("{}", .0.first().map_or("", |refusal| &refusal.why.message))]
    RecordsRefused(Vec<RefusedRecord>),
    /// Close the store, then recover.
    #[error(transparent)]
    State(#[from] StoreError),
    /// Stop: going on could lose or repeat events. The text names the way on.
    #[error("{0}")]
    Fatal(String),
    /// Stop: the settings contradict what is stored.
    #[error("{0}")]
    Misconfigured(String),
}

impl Fault {
    pub fn lost_offset(place: Partition) -> Self {
        Self::needs_reset(
            place,
            "has no committed offset: offsets expire when the gate is stopped for a week",
        )
    }

    pub fn check_range(place: Partition, offset: i64, bounds: &Range<i64>) -> Result<(), Self> {
        if (bounds.start..=bounds.end).contains(&offset) {
            return Ok(());
        }
        Err(Self::needs_reset(
            place,
            &format!("holds offsets {bounds:?}, so the committed offset {offset} is out of range"),
        ))
    }

    fn needs_reset(place: Partition, problem: &str) -> Self {
        Self::Fatal(format!(
            "{place} {problem}. Choose where to go on with `dedup-gate reset --to earliest|latest|TIME --keep-state --yes`"
        ))
    }
}

/// The answer to a call that takes round trips, or `None` while it is under way. The caller then makes
/// the same call again, unless it calls [`Log::start_over`].
pub type Polled<T> = Result<Option<T>, Fault>;

/// No method waits for a broker.
pub trait Log {
    /// Stops all reading, and drops whatever was fetched or asked for.
    fn start_over(&mut self);

    /// Verifies that the topics are still the ones that the component is bound to, and describes them.
    fn check(&mut self) -> Polled<Layout>;

    /// Milliseconds since 1970 by the brokers' clocks. It is known from the first new producer on.
    fn broker_time_ms(&self) -> Option<i64>;

    /// Trouble that was noticed in the background.
    fn alarm(&mut self) -> Option<Fault>;

    /// Joins the group, unless it has already.
    fn join(&mut self) -> Result<(), Fault>;

    /// The change that the group waits for this instance to [`Log::accept`].
    fn change(&mut self) -> Option<Rebalance>;

    fn accept(&mut self) -> Result<(), Fault>;

    /// Starts a new producer, which settles any transaction that this instance left open.
    fn renew_producer(&mut self) -> Polled<()>;

    /// The group's offsets, without those that are missing. With [`Isolation::Committed`] there is no
    /// answer while an open transaction holds one of them. Where a log has lost its end, the offset is
    /// where that loss begins.
    fn committed(&mut self, places: &[Partition], isolation: Isolation) -> Polled<Offsets>;

    /// Each place's first offset and its end.
    fn bounds(&mut self, places: &[Partition], isolation: Isolation) -> Polled<Vec<Range<i64>>>;

    /// Adds to what is read. Only committed records are.
    fn start_reading(&mut self, from: &Offsets) -> Result<(), Fault>;

    fn stop_reading(&mut self, places: &[Partition]);

    /// Adds what has arrived to `chunk`, without waiting.
    fn read(&mut self, chunk: &mut Chunk) -> Result<(), Fault>;

    /// Why a partition has been unreadable for some seconds, if one has. If [`Log::start_over`] comes
    /// then, the next producer writes a marker to each of the gate's partitions.
    fn read_trouble(&self) -> Option<String>;

    /// How long the brokers' quotas have held reading back since the last call.
    fn take_read_throttle(&mut self) -> Duration;

    /// Reading may slow down while a batch is under way. This says that it has yet to make up for that.
    fn is_catching_up(&self) -> bool;

    /// How far [`Log::read`] has come, counting transaction markers and aborted records.
    fn positions(&self) -> Offsets;

    /// Starts on the batch's [`Batch::steps`]. Only one batch is under way at a time.
    fn submit(&mut self, batch: Batch);

    /// Gives the batch back when it is done.
    fn outcome(&mut self) -> Option<(Batch, Result<Committed, Fault>)>;
}
