//! What a reader's threads share: each partition's state, and the fetched records that wait to be read.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use parking_lot::{Condvar, Mutex};
use tracing::{debug, warn};
use uuid::Uuid;

use super::completed_fetch::CompletedFetch;
use super::partition_state::{FetchSource, PartitionState};
use crate::wire::connection::Address;
use crate::wire::{ConnectionConfig, Error, TopicPartition, Topics};

/// Longer than a change of leader takes.
const REPORT_AFTER: Duration = Duration::from_secs(5);
/// Longer than the cluster takes to replace a dead leader.
const WARN_AFTER: Duration = Duration::from_secs(15);

pub struct ReaderContext<P: TopicPartition> {
    pub config: ConnectionConfig,
    pub topics: Topics<P>,
    pub state: Mutex<FetchState<P>>,
    /// A partition was started or needs another broker, or the reader was dropped.
    pub sources_changed: Condvar,
    /// The caller's hold has ended.
    pub released: Condvar,
    pub room_made: Condvar,
    /// The caller's thread.
    pub waiter: Thread,
}

pub struct FetchState<P: TopicPartition> {
    pub partitions: BTreeMap<P, PartitionState>,
    /// The ids as first seen. Offsets mean nothing in another topic of the same name.
    pub topic_ids: BTreeMap<P::Topic, Uuid>,
    pub queue: VecDeque<CompletedFetch<P>>,
    /// The size of the queue, and of the responses that are being received.
    pub bytes: usize,
    /// Counts the times that a partition was served, to order the partitions in a request.
    serve_count: u64,
    /// The first error that no retry cures.
    pub error: Option<(P, Error)>,
    pub is_held: bool,
    /// The brokers whose fetchers paused after their last response.
    pub paused: BTreeSet<Address>,
    /// The brokers that were paused when the hold ended, until their next response.
    pub catching_up: BTreeSet<Address>,
    /// When each fetch in flight should have been answered.
    pub responses_due: BTreeMap<Address, Instant>,
    pub throttled: Duration,
    pub is_closed: bool,
}

impl<P: TopicPartition> ReaderContext<P> {
    pub fn new(config: &ConnectionConfig, topics: Topics<P>) -> Self {
        let [sources_changed, released, room_made] = Default::default();
        let state = Mutex::new(FetchState {
            partitions: BTreeMap::new(),
            topic_ids: BTreeMap::new(),
            queue: VecDeque::new(),
            bytes: 0,
            serve_count: 0,
            error: None,
            is_held: false,
            paused: BTreeSet::new(),
            catching_up: BTreeSet::new(),
            responses_due: BTreeMap::new(),
            throttled: Duration::ZERO,
            is_closed: false,
        });
        let waiter = thread::current();
        Self { config: config.clone(), topics, state, sources_changed, released, room_made, waiter }
    }

    /// Wakes every thread, so the steady flow of records does not use it.
    pub fn update(&self, change: impl FnOnce(&mut FetchState<P>)) {
        let mut state = self.state.lock();
        change(&mut state);
        for event in [&self.sources_changed, &self.released, &self.room_made] {
            event.notify_all();
        }
        if state.error.is_some() {
            self.waiter.unpark();
        }
    }

    /// A partition's error comes after its queued records, once the caller `has_handled_all` of them.
    pub fn next_fetch(&self, has_handled_all: bool) -> Result<Option<CompletedFetch<P>>, Error> {
        let mut state = self.state.lock();
        if let Some((partition, error)) = &state.error
            && state.queue.iter().all(|fetch| fetch.partition != *partition)
        {
            self.waiter.unpark();
            return if has_handled_all { Err(error.clone()) } else { Ok(None) };
        }
        let Some(fetch) = state.queue.pop_front() else { return Ok(None) };
        state.bytes -= fetch.bytes;
        self.room_made.notify_all();
        Ok(Some(fetch))
    }

    /// Looks for the partition's broker again, while the others go on. A follower's error is never final.
    pub fn fail(&self, state: &mut FetchState<P>, partition: P, error: Error, since: Instant) {
        let Some(own) = state.partitions.get_mut(&partition) else { return };
        // A broker answers UnknownServerError when a read from remote storage fails.
        let is_retriable = error.is_retriable() || error.is(ResponseError::UnknownServerError);
        if own.follower.take().is_none() && !is_retriable {
            state.error.get_or_insert((partition, self.topics.locate(partition, error.clone())));
        }
        self.log_failure(partition, own, error, since);
        own.request_metadata();
    }

    pub fn log_failure(&self, partition: P, own: &mut PartitionState, error: Error, since: Instant) {
        let text = self.topics.locate(partition, error.clone());
        let failure = own.note_failure(error, since);
        if failure.since.elapsed() > WARN_AFTER && !std::mem::replace(&mut failure.has_warned, true) {
            warn!("Still trying to read {text}");
        } else {
            debug!("Failed to read {text}");
        }
    }
}

impl<P: TopicPartition> FetchState<P> {
    pub fn stop(&mut self, partition: P) {
        self.partitions.remove(&partition);
        self.queue.retain(|fetch| {
            self.bytes -= if fetch.partition == partition { fetch.bytes } else { 0 };
            fetch.partition != partition
        });
    }

    /// Queues the fetch if it holds anything new, and says whether it does. `is_first_with_records` means
    /// that no partition before it in the request could use up the response's size limit.
    pub fn enqueue(&mut self, fetch: CompletedFetch<P>, is_first_with_records: bool) -> bool {
        let Some(own) = self.partitions.get_mut(&fetch.partition) else { return false };
        let has_records = fetch.end > own.offset;
        if has_records || is_first_with_records {
            self.serve_count += 1;
            own.served = self.serve_count;
        }
        if has_records || fetch.stable_offset <= own.offset {
            own.failure = None;
        }
        own.is_blocked = (fetch.stable_offset..fetch.high_watermark).contains(&own.offset.max(fetch.end));
        if has_records {
            own.offset = fetch.end;
            own.last_fetched_epoch = fetch.leader_epoch;
            self.bytes += fetch.bytes;
            self.queue.push_back(fetch);
        }
        has_records
    }

    pub fn lasting_failure(&self) -> Option<(P, Error)> {
        self.partitions.iter().find_map(|(&partition, own)| {
            let silence = || {
                let FetchSource::Broker(address) = &own.source else { return None };
                let is_silent = self.responses_due.get(address)?.elapsed() > REPORT_AFTER;
                is_silent.then(|| Error::local("no answer").context(address))
            };
            Some((partition, own.failure_longer_than(REPORT_AFTER).or_else(silence)?))
        })
    }
}
