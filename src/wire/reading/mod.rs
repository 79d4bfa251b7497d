//! Reads committed records from given offsets, outside any group.
//!
//! librdkafka decompresses all that it fetches, from every broker at once, and fetches as often as it
//! can. This reader queues responses compressed, within one limit, and paces fetches by the commits.
//!
//! A metadata thread finds each partition's broker, a fetcher thread for each broker fills the queue,
//! and the caller's thread decodes.

mod completed_fetch;
mod epochs;
mod fetch_state;
mod fetcher;
mod metadata;
mod partition_state;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use completed_fetch::CompletedFetch;
use epochs::EpochHistory;
pub use epochs::{Position, find_epochs, rewind_truncated};
use fetch_state::ReaderContext;
use metadata::MetadataUpdater;
use partition_state::PartitionState;

use super::batch::{ConsumedRecord, HeaderBuffer, RecordDecoder};
use super::{ConnectionConfig, Error, TopicPartition, Topics, spawn};

/// Skipped records do not fill the sink, so this bounds the time of one [`PartitionReader::read`].
const BYTES_PER_READ: usize = 32 << 20;

/// Where a reader puts records.
pub trait RecordSink {
    type Partition: TopicPartition;
    type Headers: HeaderBuffer;

    fn is_empty(&self) -> bool;
    fn is_full(&self) -> bool;
    fn accept(&mut self, partition: Self::Partition, record: ConsumedRecord<Self::Headers>);
}

/// After any error it must be dropped. Its threads end soon after that.
pub struct PartitionReader<S: RecordSink> {
    context: Arc<ReaderContext<S::Partition>>,
    positions: BTreeMap<S::Partition, i64>,
    histories: BTreeMap<S::Partition, EpochHistory>,
    current: Option<CompletedFetch<S::Partition>>,
    decoder: RecordDecoder<S::Headers>,
}

impl<P: TopicPartition, S: RecordSink<Partition = P>> PartitionReader<S> {
    /// The calling thread is unparked when there is something to read.
    pub fn new(config: &ConnectionConfig, topics: impl Into<Topics<P>>) -> Result<Self, Error> {
        let context = Arc::new(ReaderContext::new(config, topics.into()));
        let updater = MetadataUpdater::new(context.clone())?;
        spawn("metadata", move || updater.run())?;
        let (positions, histories, decoder) = Default::default();
        Ok(Self { context, positions, histories, current: None, decoder })
    }

    pub fn start(&mut self, from: &BTreeMap<P, i64>) {
        self.resume(&from.iter().map(|(&it, &offset)| (it, Position::without_epoch(offset))).collect());
    }

    /// Reading fails if a log has lost records from before its position. See [`rewind_truncated`].
    pub fn resume(&mut self, from: &BTreeMap<P, Position>) {
        self.stop(from.keys());
        self.context.update(|state| {
            for (&partition, &position) in from {
                self.positions.insert(partition, position.offset);
                self.histories.insert(partition, EpochHistory::new(position));
                state.partitions.insert(partition, PartitionState::new(position));
            }
        });
    }

    /// Also drops what was fetched for these partitions and not yet read.
    pub fn stop<'a>(&mut self, partitions: impl IntoIterator<Item = &'a P>) {
        self.context.update(|state| {
            for &partition in partitions.into_iter().filter(|it| self.positions.remove(it).is_some()) {
                state.stop(partition);
                self.histories.remove(&partition);
                if self.current.take_if(|fetch| fetch.partition == partition).is_some() {
                    self.decoder = RecordDecoder::default();
                }
            }
        });
    }

    /// Delays fetches of up-to-date partitions while the caller commits. A backlog is still fetched.
    pub fn hold(&self, is_held: bool) {
        let mut state = self.context.state.lock();
        state.is_held = is_held;
        if !is_held {
            state.catching_up = std::mem::take(&mut state.paused);
            self.context.released.notify_all();
        }
    }

    /// Whether records that the last hold delayed are still to come.
    pub fn is_catching_up(&self) -> bool {
        let state = self.context.state.lock();
        !state.catching_up.is_empty() || !state.queue.is_empty()
    }

    /// Adds what has arrived to `sink`, without waiting.
    pub fn read(&mut self, sink: &mut S) -> Result<(), Error> {
        let is_held = self.context.state.lock().is_held;
        let mut budget_bytes = BYTES_PER_READ;
        while !sink.is_full() {
            if self.current.is_none() {
                self.current = self.context.next_fetch(sink.is_empty())?;
            }
            let Some(partition) = self.current.as_ref().map(|fetch| fetch.partition) else { break };
            self.decode(sink, is_held, &mut budget_bytes).map_err(|error| {
                let error =
                    Error::local(error).context(format!("from offset {} on", self.positions[&partition]));
                self.context.topics.locate(partition, error)
            })?;
            if self.current.is_some() {
                break;
            }
        }
        if budget_bytes == 0 {
            self.context.waiter.unpark();
        }
        Ok(())
    }

    /// Decodes from the current fetch, and drops the fetch at its end.
    fn decode(&mut self, sink: &mut S, is_held: bool, budget_bytes: &mut usize) -> io::Result<()> {
        let Some(fetch) = &mut self.current else { return Ok(()) };
        let limits = self.context.topics.options(fetch.partition).read_limits;
        let position = self.positions.entry(fetch.partition).or_default();
        if let Some(history) = self.histories.get_mut(&fetch.partition) {
            fetch.epochs.drain(..).for_each(|(epoch, start)| history.note(epoch, start.max(*position)));
        }
        while !sink.is_full() && *budget_bytes > 0 {
            if !self.decoder.has_more() {
                let Some((header, records)) = fetch.batches.pop_front() else {
                    self.decoder.close();
                    *position = fetch.end;
                    self.current = None;
                    break;
                };
                self.decoder.open(header, records)?;
            }
            let is_large = self.decoder.is_next_large()?;
            if is_large {
                // A large record is copied several times until its commit, so only one may be in flight.
                if is_held {
                    break;
                }
                release_freed_memory();
            }
            let bytes = self.decoder.next(&limits, |record| {
                // A broker sends the whole batch that holds the fetch offset.
                if record.offset >= *position {
                    *position = record.offset + 1;
                    sink.accept(fetch.partition, record);
                }
            })?;
            *budget_bytes = budget_bytes.saturating_sub(bytes);
            if is_large {
                release_freed_memory();
            }
        }
        Ok(())
    }

    /// How far [`PartitionReader::read`] has come, counting markers, aborted records and what compaction removed.
    pub fn positions(&self) -> &BTreeMap<P, i64> {
        &self.positions
    }

    /// Adds the leader epochs to an offset that reading has reached or passed.
    pub fn position_at(&self, partition: P, offset: i64) -> Position {
        self.histories.get(&partition).map_or(Position::without_epoch(offset), |history| history.at(offset))
    }

    /// A partition that has been unreadable for longer than a change of leader takes, and why.
    pub fn trouble(&self) -> Option<String> {
        let (partition, error) = self.context.state.lock().lasting_failure()?;
        Some(format!("cannot read {}", self.context.topics.locate(partition, error)))
    }

    /// For how long brokers have throttled fetches since the last call.
    pub fn take_throttled(&self) -> Duration {
        std::mem::take(&mut self.context.state.lock().throttled)
    }
}

impl<S: RecordSink> Drop for PartitionReader<S> {
    fn drop(&mut self) {
        self.context.update(|state| {
            state.partitions.clear();
            state.queue.clear();
            state.is_closed = true;
        });
    }
}

/// The allocator keeps freed memory for a second, in which a large record's copies would pile up.
#[cold]
fn release_freed_memory() {
    mimalloc::collect(true);
}
