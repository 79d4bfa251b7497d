//! Finds leaders and coordinators, keeps the connections to them, and retries requests.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, BlockingRetryable, ExponentialBuilder};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    BrokerId, FindCoordinatorRequest, MetadataRequest, MetadataResponse, TopicName,
};
use kafka_protocol::protocol::{Request, StrBytes};
use uuid::Uuid;

use super::connection::{Address, BrokerConnection};
use super::{ConnectionConfig, Error, ErrorKind, TIMEOUT, millis};

/// It starts short, since the usual wait is for a transaction's markers, on every commit.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_micros(300))
    .with_factor(1.5)
    .with_max_delay(Duration::from_millis(100))
    .without_max_times();
/// The shortest pause after any other error.
const MIN_ERROR_PAUSE: Duration = Duration::from_millis(5);
/// A request gets this long even at the deadline.
const MIN_REQUEST_TIMEOUT: Duration = Duration::from_millis(100);
/// A connection that is throttled for longer is closed, since a transaction cannot wait for it.
const LONGEST_THROTTLE_WAIT: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coordinator {
    Group = 0,
    Transaction = 1,
}

/// Each broker gets two connections: a quota throttles a whole connection, and must not delay `EndTxn`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Traffic {
    Records,
    Control,
}

pub struct TopicLeaders {
    pub topic_id: Uuid,
    /// Only the partitions that have a leader.
    pub partitions: BTreeMap<i32, PartitionLeader>,
}

pub struct PartitionLeader {
    pub address: Address,
    pub epoch: i32,
    pub in_sync: BTreeMap<BrokerId, Address>,
}

pub struct Brokers {
    config: ConnectionConfig,
    bootstrap: Vec<Address>,
    /// The brokers to ask for metadata. The last one is asked next.
    metadata_brokers: Vec<Address>,
    connections: BTreeMap<(Address, Traffic), BrokerConnection>,
    coordinators: BTreeMap<(Coordinator, StrBytes), Address>,
    leaders: BTreeMap<TopicName, TopicLeaders>,
    deadline: Instant,
    /// For connecting, and for requests that any broker can answer. It doubles with each network error.
    short_timeout: Duration,
    /// Set when a request got no response, and so may still reach its broker.
    pub has_unanswered: bool,
    throttled_until: Instant,
}

impl Brokers {
    /// Opens no connection yet.
    pub fn new(config: &ConnectionConfig) -> Result<Self, Error> {
        Ok(Self {
            config: config.clone(),
            bootstrap: config.bootstrap()?,
            metadata_brokers: Vec::new(),
            connections: BTreeMap::new(),
            coordinators: BTreeMap::new(),
            leaders: BTreeMap::new(),
            deadline: Instant::now(),
            short_timeout: Duration::from_secs(1),
            has_unanswered: false,
            throttled_until: Instant::now(),
        })
    }

    /// Repeats `attempt` for up to `limit`, while its errors are retriable.
    pub fn retry<T>(
        &mut self,
        limit: Duration,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let deadline = Instant::now() + limit;
        self.deadline = deadline;
        let attempt = || {
            attempt(self).inspect_err(|error| {
                if error.is_retriable() && !error.awaits_markers() {
                    self.coordinators.clear();
                    self.leaders.clear();
                    self.rotate_metadata_broker();
                }
            })
        };
        let extend_pause = |error: &Error, pause| {
            if !error.awaits_markers() {
                thread::sleep(MIN_ERROR_PAUSE.saturating_sub(pause));
            }
        };
        let pauses = BACKOFF.build().take_while(move |&pause| Instant::now() + pause < deadline);
        attempt.retry(pauses).when(Error::is_retriable).notify(extend_pause).call()
    }

    pub fn once<T>(&mut self, attempt: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        self.deadline = Instant::now() + TIMEOUT;
        attempt(self)
    }

    pub fn ask_coordinator<R: Request>(
        &mut self,
        kind: Coordinator,
        key: &StrBytes,
        request: &R,
    ) -> Result<R::Response, Error> {
        self.with_coordinator(kind, key, |connection| connection.ask(request))
    }

    pub fn with_coordinator<T>(
        &mut self,
        kind: Coordinator,
        key: &StrBytes,
        work: impl FnOnce(&mut BrokerConnection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let entry = (kind, key.clone());
        if !self.coordinators.contains_key(&entry) {
            let found = self.ask_any(&coordinator_request(kind, key))?;
            Error::check(found.error_code)?;
            self.coordinators.insert(entry.clone(), Address::new(&found.host, found.port));
        }
        self.with_broker(&self.coordinators[&entry].clone(), work)
    }

    pub fn with_broker<T>(
        &mut self,
        address: &Address,
        work: impl FnOnce(&mut BrokerConnection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.with_connection(address, Traffic::Control, TIMEOUT, work)
    }

    /// Sends to all brokers before it waits for the first response.
    ///
    /// A broker's responses end early with one that announces a long throttle. That broker reads nothing
    /// from the connection meanwhile, so the rest of a transaction must take a new one.
    pub fn ask_each<R: Request>(
        &mut self,
        requests: &BTreeMap<Address, Vec<R>>,
        throttle_ms: fn(&R::Response) -> i32,
    ) -> Vec<Result<Vec<R::Response>, Error>> {
        let send = |(address, requests): (_, &Vec<R>)| {
            self.with_connection(address, Traffic::Records, Duration::MAX, |connection| {
                requests.iter().try_for_each(|request| connection.queue(request))?;
                connection.write_ahead()
            })
        };
        let sent: Vec<_> = requests.iter().map(send).collect();
        let receive = |((address, requests), sent): ((&Address, &Vec<R>), Result<(), Error>)| {
            sent?;
            let mut responses = Vec::new();
            while responses.len() < requests.len() {
                let response =
                    self.with_connection(address, Traffic::Records, Duration::MAX, |connection| {
                        connection.write_ahead().and_then(|()| connection.receive::<R>())
                    })?;
                let throttle = self.note_throttle(throttle_ms(&response));
                responses.push(response);
                if throttle > LONGEST_THROTTLE_WAIT {
                    self.connections.remove(&(address.clone(), Traffic::Records));
                    self.has_unanswered |= responses.len() < requests.len();
                    break;
                }
            }
            Ok(responses)
        };
        requests.iter().zip(sent).map(receive).collect()
    }

    pub fn note_throttle(&mut self, throttle_ms: i32) -> Duration {
        self.throttled_until = self.throttled_until.max(Instant::now() + millis(throttle_ms));
        millis(throttle_ms)
    }

    /// How much longer a broker wants this client to hold its requests back.
    pub fn throttle(&self) -> Duration {
        self.throttled_until.saturating_duration_since(Instant::now())
    }

    pub fn ask_any<R: Request>(&mut self, request: &R) -> Result<R::Response, Error> {
        if self.metadata_brokers.is_empty() {
            self.metadata_brokers.clone_from(&self.bootstrap);
        }
        let broker = self.metadata_brokers.pop().ok_or_else(|| Error::local("kafka.brokers is empty"))?;
        let response =
            self.with_connection(&broker, Traffic::Control, self.short_timeout, |it| it.ask(request))?;
        self.metadata_brokers.push(broker);
        Ok(response)
    }

    /// A broker that is cut off from the cluster keeps serving stale metadata, so another is asked next.
    pub fn rotate_metadata_broker(&mut self) {
        let steps = self.metadata_brokers.len().min(1);
        self.metadata_brokers.rotate_right(steps);
    }

    pub fn leader(&mut self, topic: &TopicName, partition: i32) -> Result<Address, Error> {
        if !self.leaders.contains_key(topic) {
            let leaders = self.find_leaders(topic)?;
            self.leaders.insert(topic.clone(), leaders);
        }
        let leader = self.leaders[topic].partitions.get(&partition).map(|leader| leader.address.clone());
        leader.ok_or_else(|| Error::from(ResponseError::LeaderNotAvailable).at(topic, partition))
    }

    /// Every broker that is in the cluster now.
    pub fn all(&mut self) -> Result<Vec<Address>, Error> {
        Ok(addresses(&self.ask_any(&metadata_request([]))?).into_values().collect())
    }

    pub fn find_leaders(&mut self, topic: &TopicName) -> Result<TopicLeaders, Error> {
        let leaders = self.metadata([topic]).and_then(|metadata| TopicLeaders::new(&metadata, topic));
        leaders.map_err(|error| error.context(topic.as_str()))
    }

    pub fn metadata<'a>(
        &mut self,
        topics: impl IntoIterator<Item = &'a TopicName>,
    ) -> Result<MetadataResponse, Error> {
        let metadata = self.ask_any(&metadata_request(topics))?;
        // The bootstrap brokers may all have left the cluster by the next request.
        let unknown = addresses(&metadata).into_values().filter(|it| !self.metadata_brokers.contains(it));
        let unknown = Vec::from_iter(unknown);
        self.metadata_brokers.splice(..0, unknown);
        Ok(metadata)
    }

    fn with_connection<T>(
        &mut self,
        address: &Address,
        traffic: Traffic,
        timeout: Duration,
        work: impl FnOnce(&mut BrokerConnection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (key, deadline) = ((address.clone(), traffic), self.deadline);
        let left = || deadline.saturating_duration_since(Instant::now()).max(MIN_REQUEST_TIMEOUT);
        let last = self.connections.remove(&key);
        let outcome =
            self.config.connect(last, address, self.short_timeout.min(left())).and_then(|mut it| {
                it.set_timeout(timeout.min(left()))?;
                let outcome = work(&mut it)?;
                self.connections.insert(key, it);
                Ok(outcome)
            });
        outcome.map_err(|error| {
            if error.kind == ErrorKind::Network {
                self.has_unanswered = true;
                self.short_timeout = (self.short_timeout * 2).min(TIMEOUT);
            }
            error.context(address)
        })
    }
}

impl TopicLeaders {
    pub fn new(metadata: &MetadataResponse, topic: &TopicName) -> Result<Self, Error> {
        let found = metadata.topics.iter().find(|it| it.name.as_ref() == Some(topic));
        let found = found.ok_or(ResponseError::UnknownTopicOrPartition)?;
        Error::check(found.error_code)?;
        let addresses = addresses(metadata);
        let partitions = found.partitions.iter().filter_map(|it| {
            let in_sync =
                it.isr_nodes.iter().filter_map(|id| Some((*id, addresses.get(id)?.clone()))).collect();
            let address = addresses.get(&it.leader_id)?.clone();
            Some((it.partition_index, PartitionLeader { address, epoch: it.leader_epoch, in_sync }))
        });
        Ok(Self { topic_id: found.topic_id, partitions: partitions.collect() })
    }

    /// Refuses a leader from before `known_epoch`, which a broker with stale metadata names.
    pub fn get(&self, partition: i32, known_epoch: i32) -> Result<&PartitionLeader, Error> {
        let leader = self.partitions.get(&partition).ok_or(ResponseError::LeaderNotAvailable)?;
        if (0..known_epoch).contains(&leader.epoch) {
            return Err(Error::from(ResponseError::LeaderNotAvailable).context(format!(
                "{} is named as the leader in epoch {}, but there has been an epoch {known_epoch}. \
                 If the topic was replaced, choose where to go on with `dedup-gate reset`",
                leader.address, leader.epoch
            )));
        }
        Ok(leader)
    }
}

fn addresses(metadata: &MetadataResponse) -> BTreeMap<BrokerId, Address> {
    metadata.brokers.iter().map(|broker| (broker.node_id, Address::new(&broker.host, broker.port))).collect()
}

pub fn metadata_request<'a>(topics: impl IntoIterator<Item = &'a TopicName>) -> MetadataRequest {
    let topics = topics.into_iter().map(|it| MetadataRequestTopic::default().with_name(Some(it.clone())));
    MetadataRequest::default().with_topics(Some(topics.collect())).with_allow_auto_topic_creation(false)
}

pub fn coordinator_request(kind: Coordinator, key: &StrBytes) -> FindCoordinatorRequest {
    FindCoordinatorRequest::default().with_key_type(kind as i8).with_key(key.clone())
}
