//! The thread that fetches from one broker.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{BrokerId, FetchRequest, FetchResponse};

use super::completed_fetch::CompletedFetch;
use super::epochs::{self, EpochQueries, NO_EPOCH, Position};
use super::fetch_state::ReaderContext;
use super::partition_state::{FetchSource, PartitionState};
use crate::wire::connection::{Address, BrokerConnection};
use crate::wire::{ConnectionConfig, Error, TIMEOUT, TopicPartition, millis, text};

const READ_COMMITTED: i8 = 1;
const FIRST_VERSION_WITH_EPOCHS: i16 = 12;
const LAST_VERSION_WITH_NAMES: i16 = 12;
/// `max_wait_ms` grows to this while a broker has records and sends none.
const LONGEST_WAIT_MS: i32 = 5000;
/// Long enough for a slow disk. A partition that gets a new leader does not wait for it.
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
/// Time for the caller to process a few records and start their commit, which holds the next fetch.
const PROCESSING_TIME: Duration = Duration::from_millis(1);
/// Fetching goes on during a long commit, so that little is left to process when it ends.
const LONGEST_HOLD: Duration = Duration::from_millis(10);

/// The partitions' states at the time of a request.
type Requested<P> = BTreeMap<P, PartitionState>;
type PartitionReplies<P> = Vec<(P, Result<PartitionReply<P>, Error>)>;

enum PartitionReply<P> {
    Records(CompletedFetch<P>),
    /// A new leader still has all that was read.
    Validated,
    PreferredReplica(BrokerId),
}

/// The user's fetch properties.
struct FetchConfig {
    template: FetchRequest,
    partition_bytes: i32,
    queue_bytes: usize,
}

impl FetchConfig {
    fn new(config: &ConnectionConfig) -> Self {
        let template = FetchRequest::default()
            .with_isolation_level(READ_COMMITTED)
            // Short, since a newly started partition waits for the fetch in flight.
            .with_max_wait_ms(config.number("fetch.wait.max.ms", 100) as i32)
            .with_min_bytes(config.number("fetch.min.bytes", 1) as i32)
            .with_max_bytes(config.number("fetch.max.bytes", 1 << 20) as i32)
            .with_rack_id(text(config.property("client.rack").unwrap_or_default()));
        Self {
            template,
            partition_bytes: config.number("max.partition.fetch.bytes", 1 << 20) as i32,
            queue_bytes: config.number("queued.max.messages.kbytes", 3072) as usize * 1024,
        }
    }
}

pub struct Fetcher<P: TopicPartition> {
    context: Arc<ReaderContext<P>>,
    config: FetchConfig,
    address: Address,
    connection: Option<BrokerConnection>,
    /// Whether the connection is limited to a version that identifies topics by name.
    uses_names: bool,
    /// What the response being received adds to the fetch state's bytes.
    incoming_bytes: usize,
    wait_ms: i32,
    throttle: Duration,
}

impl<P: TopicPartition> Fetcher<P> {
    pub fn new(context: Arc<ReaderContext<P>>, address: Address) -> Self {
        let config = FetchConfig::new(&context.config);
        let (wait_ms, throttle) = (config.template.max_wait_ms, Duration::ZERO);
        Self {
            context,
            config,
            address,
            connection: None,
            uses_names: false,
            incoming_bytes: 0,
            wait_ms,
            throttle,
        }
    }

    pub fn run(mut self) {
        while let Some((requested, request)) = self.next_request() {
            let hold_until = Instant::now() + LONGEST_HOLD;
            let replies = (self.ask(&requested, request))
                .unwrap_or_else(|error| requested.keys().map(|&it| (it, Err(error.clone()))).collect());
            if self.apply(replies, &requested) {
                thread::sleep(PROCESSING_TIME);
                let mut state = self.context.state.lock();
                self.context.released.wait_while_until(&mut state, |state| state.is_held, hold_until);
            }
            // A broker that enforces a quota ignores the connection for this long.
            thread::sleep(std::mem::take(&mut self.throttle));
        }
    }

    /// Waits until there is something to fetch from this broker.
    fn next_request(&self) -> Option<(Requested<P>, FetchRequest)> {
        let here = FetchSource::Broker(self.address.clone());
        let mut state = self.context.state.lock();
        self.context.sources_changed.wait_while(&mut state, |state| {
            !state.is_closed && state.partitions.values().all(|own| own.source != here)
        });
        let mut assigned: Vec<_> = state.partitions.iter().filter(|(_, own)| own.source == here).collect();
        assigned.sort_by_key(|(_, own)| own.fetch_order());
        let topics = assigned.chunk_by(|(a, _), (b, _)| a.topic() == b.topic()).map(|run| {
            let partitions = run.iter().map(|(partition, own)| {
                FetchPartition::default()
                    .with_partition(partition.index())
                    .with_fetch_offset(own.offset)
                    .with_current_leader_epoch(own.current_epoch)
                    .with_last_fetched_epoch(own.last_fetched_epoch)
                    .with_partition_max_bytes(self.config.partition_bytes)
            });
            let topic = run[0].0.topic();
            FetchTopic::default()
                .with_topic(self.context.topics.name(topic).clone())
                .with_topic_id(state.topic_ids.get(&topic).copied().unwrap_or_default())
                .with_partitions(partitions.collect())
        });
        let request =
            self.config.template.clone().with_max_wait_ms(self.wait_ms).with_topics(topics.collect());
        let requested = assigned.into_iter().map(|(&partition, own)| (partition, own.clone())).collect();
        state.responses_due.insert(self.address.clone(), Instant::now() + millis(self.wait_ms));
        (!state.is_closed).then_some((requested, request))
    }

    fn ask(
        &mut self,
        requested: &Requested<P>,
        mut request: FetchRequest,
    ) -> Result<PartitionReplies<P>, Error> {
        let lacks_ids = request.topics.iter().any(|topic| topic.topic_id.is_nil());
        let last = self.connection.take().filter(|_| lacks_ids || !self.uses_names);
        let mut connection = self.context.config.connect(last, &self.address, TIMEOUT)?;
        self.uses_names = lacks_ids;
        if lacks_ids {
            connection.limit_version::<FetchRequest>(LAST_VERSION_WITH_NAMES);
        }
        connection.set_timeout(FETCH_TIMEOUT + millis(self.wait_ms))?;
        // An older broker does not validate positions in a fetch, so a new leader is asked separately.
        let mut queries = EpochQueries::new();
        if connection.version::<FetchRequest>()? < FIRST_VERSION_WITH_EPOCHS {
            let partitions = request.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
            partitions.for_each(|partition| partition.last_fetched_epoch = NO_EPOCH);
            let unvalidated = requested.iter().filter(|(_, own)| own.needs_validation());
            queries.extend(unvalidated.map(|(&it, own)| (it, (own.position(), own.current_epoch))));
        }
        let replies = if queries.is_empty() {
            let response = self.fetch(&mut connection, &request)?;
            self.split(response, &request, requested)
        } else {
            let response = connection.ask(&epochs::request(&queries, &self.context.topics))?;
            let rewound = epochs::rewound_positions(&queries, &self.context.topics, &response);
            Ok(rewound.map(|(it, kept)| (it, kept.and_then(|kept| validate(queries[&it].0, kept)))).collect())
        };
        self.connection = Some(connection);
        replies
    }

    /// The response stays in the socket until the queue has room for it.
    fn fetch(
        &mut self,
        connection: &mut BrokerConnection,
        request: &FetchRequest,
    ) -> Result<FetchResponse, Error> {
        connection.send(request)?;
        let response = connection.receive_after::<FetchRequest>(|bytes| {
            let (mut state, limit) = (self.context.state.lock(), self.config.queue_bytes);
            state.responses_due.remove(&self.address);
            self.context.room_made.wait_while(&mut state, |state| state.bytes >= limit && !state.is_closed);
            state.responses_due.insert(self.address.clone(), Instant::now());
            // A broker that freezes in mid-response must leave room for the others.
            self.incoming_bytes = bytes.min(limit / 2);
            state.bytes += self.incoming_bytes;
        })?;
        self.throttle = millis(response.throttle_time_ms);
        Ok(response)
    }

    fn split(
        &self,
        response: FetchResponse,
        request: &FetchRequest,
        requested: &Requested<P>,
    ) -> Result<PartitionReplies<P>, Error> {
        Error::check(response.error_code)?;
        let mut replies = Vec::new();
        for part in response.responses {
            // Newer brokers respond with the topic's id, and older ones with its name.
            let by_id =
                request.topics.iter().find(|it| it.topic_id == part.topic_id && part.topic.is_empty());
            let name = by_id.map_or(&part.topic, |it| &it.topic);
            replies.extend(part.partitions.into_iter().filter_map(|data| {
                let partition = self.context.topics.find(name, data.partition_index)?;
                Some((partition, parse_reply(partition, requested.get(&partition)?.offset, data)))
            }));
        }
        Ok(replies)
    }

    /// Returns whether new records came and no partition has a backlog, so that the next fetch can wait.
    fn apply(&mut self, mut replies: PartitionReplies<P>, requested: &Requested<P>) -> bool {
        let (context, now) = (&self.context, Instant::now());
        let mut state = context.state.lock();
        state.bytes -= std::mem::take(&mut self.incoming_bytes);
        state.throttled += self.throttle;
        let since = state.responses_due.remove(&self.address).map_or(now, |due| due.min(now));
        let (mut has_records, mut has_backlog, mut has_room) = (false, false, true);
        replies.sort_by_key(|(partition, _)| (requested[partition].fetch_order(), *partition));
        for (partition, reply) in replies {
            let before = &requested[&partition];
            let is_behind =
                matches!(&reply, Ok(PartitionReply::Records(it)) if it.stable_offset > before.offset);
            let is_first = is_behind && std::mem::take(&mut has_room);
            // The partition may have been stopped or moved to another broker during the fetch.
            let own = state.partitions.get_mut(&partition);
            let Some(own) = own.filter(|it| it.position() == before.position() && it.source == before.source)
            else {
                continue;
            };
            if reply.is_ok() {
                own.validated_epoch = before.current_epoch;
            }
            match reply {
                Ok(PartitionReply::Records(fetch)) => {
                    let available = before.offset..fetch.stable_offset;
                    has_backlog |= fetch.end.max(available.start) < available.end;
                    if state.enqueue(fetch, is_first) {
                        has_records = true;
                    } else if let Some(own) = state.partitions.get_mut(&partition).filter(|_| is_first) {
                        // Before Kafka 3.8 the wait is also the deadline for a read from remote storage.
                        let longer_ms = self.wait_ms.saturating_mul(4).clamp(1, LONGEST_WAIT_MS);
                        self.wait_ms = self.wait_ms.max(longer_ms);
                        // The offsets are never skipped: the broker's remote storage may only be down.
                        let error = Error::local(format!(
                            "{} has offsets {available:?}, and sends none of them. If they are in remote \
                             storage, check that storage. If they hold no records, reading goes on at the \
                             next write to the partition",
                            self.address
                        ));
                        context.log_failure(partition, own, error, since);
                    }
                    continue;
                }
                Ok(PartitionReply::Validated) => continue,
                Ok(PartitionReply::PreferredReplica(follower)) => own.redirect(follower),
                Err(error) => context.fail(&mut state, partition, error.context(&self.address), since),
            }
            context.sources_changed.notify_all();
        }
        if !has_backlog {
            self.wait_ms = self.config.template.max_wait_ms;
        }
        context.room_made.notify_all();
        let pauses = has_records && !has_backlog;
        if pauses {
            state.paused.insert(self.address.clone());
        } else {
            state.paused.remove(&self.address);
        }
        if state.catching_up.remove(&self.address) || has_records || state.error.is_some() {
            context.waiter.unpark();
        }
        pauses
    }
}

fn parse_reply<P>(partition: P, offset: i64, data: PartitionData) -> Result<PartitionReply<P>, Error> {
    Error::check(data.error_code).map_err(|error| error.context(format!("offset {offset}")))?;
    if data.diverging_epoch.end_offset >= 0 {
        Err(truncated(offset))
    } else if data.preferred_read_replica.0 >= 0 {
        Ok(PartitionReply::PreferredReplica(data.preferred_read_replica))
    } else {
        CompletedFetch::new(partition, data).map(PartitionReply::Records)
    }
}

fn validate<P>(read: Position, kept: Position) -> Result<PartitionReply<P>, Error> {
    let is_truncated = kept.offset < read.offset || (0..read.epoch).contains(&kept.epoch);
    if is_truncated { Err(truncated(read.offset)) } else { Ok(PartitionReply::Validated) }
}

fn truncated(offset: i64) -> Error {
    Error::local(format!(
        "the log was truncated: Kafka has lost records that were read before offset {offset}"
    ))
}
