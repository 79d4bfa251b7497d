//! Everything that a component asks of the outside world.

mod kafka;

use std::ops::Range;
use std::time::Duration;

use uuid::Uuid;

use crate::engine::{Batch, Fault, Isolation, Layout, Offsets, Partition, Topic};
use crate::event::Record;
use crate::kafka::Names;
pub use crate::kafka::native::{Attempt, Config, ConfigEntry, Description, NewTopic};

/// Longer than a dead producer's transaction stays open.
const STABLE_OFFSETS_TIMEOUT: Duration = Duration::from_secs(30);
const MIN_POLL_PAUSE: Duration = Duration::from_millis(10);
const MAX_POLL_PAUSE: Duration = Duration::from_millis(200);

/// At most one range of offsets for each partition.
pub type Ranges = Vec<(Partition, Range<i64>)>;

/// Why the cluster will not create a topic.
pub struct TopicRefusal {
    /// The broker's own words, in quotes.
    pub quoted: String,
    /// The error to report if no other settings help.
    pub fault: Fault,
}

/// Every call blocks until it has an answer.
pub trait ClusterApi {
    fn names(&self) -> &Names;
    /// Refuses brokers that are too old for the gate's guarantees.
    fn check_brokers(&self) -> Result<(), Fault>;

    /// `None` for a topic that does not exist.
    fn describe(&self, topics: &[Topic]) -> Result<Vec<Option<Description>>, Fault>;
    fn configs(&self, topics: &[Topic]) -> Result<Vec<Config>, Fault>;
    /// One answer for each topic. A topic that already exists counts as created.
    fn create(&self, topics: &[NewTopic], attempt: Attempt) -> Result<Vec<Option<TopicRefusal>>, Fault>;
    fn grow(&self, topic: Topic, partitions: u32) -> Result<(), Fault>;
    fn set_config(&self, topic: Topic, name: &str, value: &str, attempt: Attempt) -> Result<(), Fault>;
    /// Deletes the records before these offsets.
    fn purge(&self, before: &Offsets) -> Result<(), Fault>;

    /// From each partition's first offset to its last stable offset, or to its high watermark under
    /// [`Isolation::Uncommitted`].
    fn ranges(&self, partitions: &[Partition], isolation: Isolation) -> Result<Ranges, Fault>;
    /// The first offset at or after a time, for the partitions that have one.
    fn offsets_at_time(&self, partitions: &[Partition], time_ms: i64) -> Result<Offsets, Fault>;
    /// Calls `visit` with each committed record in `ranges`, for as long as `visit` returns true.
    fn read(
        &self,
        ranges: &Ranges,
        visit: &mut dyn FnMut(Partition, i64, &Record) -> bool,
    ) -> Result<(), Fault>;

    /// The group's last committed offsets, whatever transactions are open.
    fn committed(&self, group: &str, partitions: &[Partition]) -> Result<Offsets, Fault>;
    /// The group's offsets, or `None` while an open transaction holds one of them.
    fn stable_offsets(&self, group: &str, partitions: &[Partition]) -> Result<Option<Offsets>, Fault>;
    /// The stable offsets of another application's group, or `None` if an ACL hides that group.
    fn foreign_offsets(&self, group: &str, partitions: &[Partition]) -> Result<Option<Offsets>, Fault>;
    /// The gate's committed offsets, moved back wherever a log was truncated.
    fn resume_offsets(&self, partitions: &[Partition]) -> Result<Offsets, Fault>;
    /// Commits as a non-member. Fails with [`Fault::Rebalanced`] while the group has members.
    fn commit(&self, group: &str, offsets: &Offsets) -> Result<(), Fault>;
    fn member_count(&self, group: &str) -> Result<usize, Fault>;

    /// Writes the batch's records outside any transaction.
    fn send(&self, batch: &Batch) -> Result<(), Fault>;
    /// Starts a producer whose transactions hold offsets of `group`. This fences every earlier producer
    /// with the transactional `id`, and aborts the transaction that such a producer left open.
    fn producer(
        &self,
        layout: &Layout,
        id: &str,
        group: &str,
    ) -> Result<Box<dyn CommandProducer + '_>, Fault>;

    /// The error "cannot `doing`: `problem`", with the last connection error if there was one.
    fn fault(&self, doing: &str, problem: &str) -> Fault;
    fn sleep(&self, duration: Duration);
    /// Monotonic time since some fixed moment.
    fn elapsed(&self) -> Duration;
    fn new_uuid(&self) -> Uuid;

    /// What a `read_committed` consumer can read of `topic` now.
    fn topic_ranges(&self, topic: Topic) -> Result<Ranges, Fault> {
        self.ranges(&self.partitions(topic)?, Isolation::Committed)
    }

    /// What a `read_committed` consumer can read of the inputs now.
    fn input_ranges(&self) -> Result<Ranges, Fault> {
        self.ranges(&self.input_partitions()?, Isolation::Committed)
    }

    fn input_partitions(&self) -> Result<Vec<Partition>, Fault> {
        let each: Result<Vec<_>, _> = self.names().inputs().map(|input| self.partitions(input)).collect();
        Ok(each?.concat())
    }

    /// The partition count of the input that has the most.
    fn widest_input(&self) -> Result<u32, Fault> {
        Ok(self.input_partitions()?.iter().map(|partition| partition.number + 1).max().unwrap_or(0))
    }

    fn partitions(&self, topic: Topic) -> Result<Vec<Partition>, Fault> {
        Ok(topic.partitions(self.description(topic)?.partitions))
    }

    /// Describes a topic that must exist.
    fn description(&self, topic: Topic) -> Result<Description, Fault> {
        self.describe(&[topic])?.remove(0).ok_or_else(|| {
            let (role, name) = (topic.name(), self.names().topic(topic));
            Fault::Fatal(format!("the {role} topic {name} does not exist. Check its name, or create it"))
        })
    }
}

/// A transactional producer. After any error it must be dropped.
pub trait CommandProducer {
    fn broker_time_ms(&mut self) -> Result<i64, Fault>;
    /// A command with more to write than this uses several transactions, if it may.
    fn max_batch_bytes(&self) -> usize;
    /// Writes the batch's records, and its offsets for `group`, in one transaction.
    fn commit(&mut self, group: &str, batch: &Batch) -> Result<(), Fault>;
    /// Tells the next producer with this id that the last transaction is complete.
    fn close(self: Box<Self>);
}

impl dyn ClusterApi + '_ {
    /// Repeats `attempt` until it has an answer, with growing pauses. Returns `None` after `timeout`.
    pub(super) fn poll<T>(
        &self,
        timeout: Duration,
        mut attempt: impl FnMut() -> Result<Option<T>, Fault>,
    ) -> Result<Option<T>, Fault> {
        let started = self.elapsed();
        loop {
            let answer = attempt()?;
            let waited = self.elapsed() - started;
            if answer.is_some() || waited >= timeout {
                return Ok(answer);
            }
            self.sleep((waited / 4).clamp(MIN_POLL_PAUSE, MAX_POLL_PAUSE));
        }
    }

    /// The group's offsets, once no open transaction holds any of them.
    pub(super) fn await_offsets(&self, group: &str, partitions: &[Partition]) -> Result<Offsets, Fault> {
        self.poll(STABLE_OFFSETS_TIMEOUT, || self.stable_offsets(group, partitions))?.ok_or_else(|| {
            self.fault(&format!("read the offsets of the group {group}"), "a transaction still holds them")
        })
    }

    pub(super) fn high_watermarks(&self, partitions: &[Partition]) -> Result<Offsets, Fault> {
        Ok(ends(&self.ranges(partitions, Isolation::Uncommitted)?))
    }

    /// Calls `visit` with each committed record in `ranges`.
    pub(super) fn scan(
        &self,
        ranges: &Ranges,
        mut visit: impl FnMut(Partition, i64, &Record),
    ) -> Result<(), Fault> {
        self.read(ranges, &mut |partition, offset, record| {
            visit(partition, offset, record);
            true
        })
    }

    /// Like `scan`, but stops at the first error of `visit`.
    pub(super) fn try_scan<E: From<Fault>>(
        &self,
        ranges: &Ranges,
        mut visit: impl FnMut(Partition, i64, &Record) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut result = Ok(());
        self.read(ranges, &mut |partition, offset, record| {
            result = visit(partition, offset, record);
            result.is_ok()
        })?;
        result
    }

    /// Reads the records to count them, since transaction markers and aborted records take offsets too.
    pub(super) fn count(&self, ranges: &Ranges, filter: impl Fn(&Record) -> bool) -> Result<u64, Fault> {
        let mut count = 0;
        self.scan(ranges, |_, _, record| count += u64::from(filter(record)))?;
        Ok(count)
    }
}

pub(super) fn starts(ranges: &Ranges) -> Offsets {
    ranges.iter().map(|(partition, range)| (*partition, range.start)).collect()
}

pub(super) fn ends(ranges: &Ranges) -> Offsets {
    ranges.iter().map(|(partition, range)| (*partition, range.end)).collect()
}

pub fn offset_count(ranges: &Ranges) -> u64 {
    ranges.iter().map(|(_, range)| (range.end - range.start).max(0) as u64).sum()
}
