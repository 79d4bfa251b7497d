//! What the engine needs of Kafka.

use std::ops::Range;
use std::time::Duration;

use super::{Batch, Chunk, Fault, Layout, Offsets, Partition};

/// A change to this instance's assignment, by partition number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rebalance {
    /// `new_member` is set when the instance has had no assignment under this member id before.
    Assigned {
        partitions: Vec<u32>,
        new_member: bool,
    },
    Revoked(Vec<u32>),
    /// The group has evicted this member.
    Lost,
}

impl Rebalance {
    /// False for a rebalance that moves only other members' partitions.
    pub fn changes_ownership(&self) -> bool {
        match self {
            Self::Assigned { partitions, new_member } => *new_member || !partitions.is_empty(),
            Self::Revoked(partitions) => !partitions.is_empty(),
            Self::Lost => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isolation {
    Committed,
    Uncommitted,
}

/// A transaction that has committed.
#[derive(Clone, Debug, Default)]
pub struct Committed {
    /// The offset after its last record in each changelog partition.
    pub changelog_ends: Offsets,
    /// How long the brokers' quotas want the next transaction to wait.
    pub throttle: Duration,
}

/// The result of a call that takes round trips, or `None` while the call is under way. The engine then
/// repeats the call until it has a result, or calls [`Log::start_over`].
pub type Polled<T> = Result<Option<T>, Fault>;

/// No method waits for a broker.
pub trait Log {
    /// Stops all reading, and drops fetched records and the call under way.
    fn start_over(&mut self);

    /// Verifies that the topics are still the ones that the component is bound to, and describes them.
    fn check(&mut self) -> Polled<Layout>;

    /// Milliseconds since 1970 by the brokers' clocks. It is known once a producer has been started.
    fn broker_time_ms(&self) -> Option<i64>;

    /// A fault that was noticed in the background, such as a deleted topic.
    fn take_fault(&mut self) -> Option<Fault>;

    /// Joins the group, unless the instance has already.
    fn join(&mut self) -> Result<(), Fault>;

    /// The group's rebalance goes no further until the engine accepts this.
    fn pending_rebalance(&mut self) -> Option<Rebalance>;

    fn accept_rebalance(&mut self) -> Result<(), Fault>;

    /// Starts a new producer, which ends any transaction that this instance left open.
    fn renew_producer(&mut self) -> Polled<()>;

    /// The group's offsets, without those that are missing. With [`Isolation::Committed`] there is no
    /// result while an open transaction holds one of them. Where a log was truncated below the committed
    /// offset, the result is the point of truncation.
    fn committed(&mut self, partitions: &[Partition], isolation: Isolation) -> Polled<Offsets>;

    /// Each partition's first offset and its end.
    fn bounds(&mut self, partitions: &[Partition], isolation: Isolation) -> Polled<Vec<Range<i64>>>;

    /// Adds these partitions to those that are read, as `read_committed`.
    fn start_reading(&mut self, from: &Offsets) -> Result<(), Fault>;

    fn stop_reading(&mut self, partitions: &[Partition]);

    /// Adds the records that have arrived to `chunk`.
    fn read(&mut self, chunk: &mut Chunk) -> Result<(), Fault>;

    /// Why a partition has been unreadable for some seconds, if one has. If [`Log::start_over`] is called
    /// meanwhile, the next producer writes a transaction marker to each partition that it may write.
    fn read_trouble(&self) -> Option<String>;

    /// How long the brokers' quotas have held reading back since the last call.
    fn take_read_throttle(&mut self) -> Duration;

    /// Fetching may pause during a commit. This is true until the records from that pause have arrived.
    fn is_catching_up(&self) -> bool;

    /// How far [`Log::read`] has come, counting transaction markers and aborted records.
    fn positions(&self) -> Offsets;

    /// Starts on the batch's [`Batch::steps`]. Only one batch commits at a time.
    fn submit(&mut self, batch: Batch);

    /// Gives the batch back when its transaction has ended.
    fn outcome(&mut self) -> Option<(Batch, Result<Committed, Fault>)>;
}
