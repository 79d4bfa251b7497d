//! Which broker to ask, the connections to them, and asking again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, MetadataRequest, TopicName};
use kafka_protocol::protocol::{Request, StrBytes};
use uuid::Uuid;

use super::dialer::Dialer;
use super::link::{Address, Link};
use super::{Cause, Error};
use crate::kafka::connection::TIMEOUT;

/// Short, since the usual wait is for a transaction's markers.
const FIRST_PAUSE: Duration = Duration::from_micros(300);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// For a question that another broker could answer too. It doubles with each silence.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
/// A connection that is throttled for longer is given up, since a transaction cannot wait for it.
const LONGEST_THROTTLE_WAIT: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coordinator {
    Group = 0,
    Transaction = 1,
}

/// A quota holds up a whole connection, and must not hold up the end of a transaction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Records,
    Control,
}

pub struct Routes {
    pub topic_id: Uuid,
    /// Those that have a leader.
    pub partitions: BTreeMap<i32, Route>,
}

pub struct Route {
    pub leader: Address,
    pub epoch: i32,
    pub in_sync: BTreeMap<BrokerId, Address>,
}

pub struct Brokers {
    dialer: Arc<Dialer>,
    /// Whom to ask for the way, the next one last.
    guides: Vec<Address>,
    links: BTreeMap<(Address, Lane), Link>,
    coordinators: BTreeMap<(Coordinator, StrBytes), Address>,
    routes: BTreeMap<TopicName, Routes>,
    deadline: Instant,
    patience: Duration,
    /// Set when a request got no answer, and so may still be on its way.
    pub has_strays: bool,
    throttled_until: Instant,
}

impl Brokers {
    /// Connects to none yet.
    pub fn new(dialer: Arc<Dialer>) -> Self {
        Self {
            dialer,
            guides: Vec::new(),
            links: BTreeMap::new(),
            coordinators: BTreeMap::new(),
            routes: BTreeMap::new(),
            deadline: Instant::now(),
            patience: FIRST_PATIENCE,
            has_strays: false,
            throttled_until: Instant::now(),
        }
    }

    /// Repeats `attempt` for up to `limit`, while its errors are of a kind that passes.
    pub fn persist<T>(
        &mut self,
        limit: Duration,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.deadline = Instant::now() + limit;
        let mut pause = FIRST_PAUSE;
        loop {
            match attempt(self) {
                Err(error) if error.may_pass() && Instant::now() + pause < self.deadline => {
                    if !error.is_early() {
                        self.coordinators.clear();
                        self.routes.clear();
                        self.turn_to_next_guide();
                        pause = pause.max(LONGEST_PAUSE / 20);
                    }
                }
                outcome => return outcome,
            }
            thread::sleep(pause);
            pause = (pause * 3 / 2).min(LONGEST_PAUSE);
        }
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
        self.with_coordinator(kind, key, |link| link.ask(request))
    }

    pub fn with_coordinator<T>(
        &mut self,
        kind: Coordinator,
        key: &StrBytes,
        work: impl FnOnce(&mut Link) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let address = self.coordinator(kind, key)?;
        self.with_broker(&address, work)
    }

    pub fn with_broker<T>(
        &mut self,
        address: &Address,
        work: impl FnOnce(&mut Link) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.on_link((address, Lane::Control), TIMEOUT, work)
    }

    /// Sends to all brokers before it waits for the first answer.
    pub fn ask_each<R: Request>(
        &mut self,
        requests: &BTreeMap<Address, Vec<R>>,
    ) -> Vec<Result<Vec<R::Response>, Error>> {
        self.ask_each_until_throttled(requests, |_| 0)
    }

    /// The same, but a broker's answers end with one that announces a long throttle. It reads nothing
    /// more from that connection meanwhile, so the rest of a transaction must take a new one.
    pub fn ask_each_until_throttled<R: Request>(
        &mut self,
        requests: &BTreeMap<Address, Vec<R>>,
        throttle_ms: fn(&R::Response) -> i32,
    ) -> Vec<Result<Vec<R::Response>, Error>> {
        let send = |(address, requests): (_, &Vec<R>)| {
            self.on_link((address, Lane::Records), Duration::MAX, |link| {
                requests.iter().try_for_each(|request| link.queue(request))?;
                link.write_ahead()
            })
        };
        let sent: Vec<_> = requests.iter().map(send).collect();
        let receive = |((address, requests), sent): ((&Address, &Vec<R>), Result<(), Error>)| {
            sent?;
            let mut answers = Vec::new();
            while answers.len() < requests.len() {
                let answer = self.on_link((address, Lane::Records), Duration::MAX, |link| {
                    link.write_ahead().and_then(|()| link.receive::<R>())
                })?;
                let throttle = self.note_throttle(throttle_ms(&answer));
                answers.push(answer);
                if throttle > LONGEST_THROTTLE_WAIT {
                    self.links.remove(&(address.clone(), Lane::Records));
                    self.has_strays |= answers.len() < requests.len();
                    break;
                }
            }
            Ok(answers)
        };
        requests.iter().zip(sent).map(receive).collect()
    }

    pub fn note_throttle(&mut self, throttle_ms: i32) -> Duration {
        let throttle = Duration::from_millis(throttle_ms.max(0) as u64);
        self.throttled_until = self.throttled_until.max(Instant::now() + throttle);
        throttle
    }

    /// How much longer a broker wants this client to hold its requests back.
    pub fn throttle(&self) -> Duration {
        self.throttled_until.saturating_duration_since(Instant::now())
    }

    pub fn ask_any<R: Request>(&mut self, request: &R) -> Result<R::Response, Error> {
        if self.guides.is_empty() {
            self.guides.clone_from(&self.dialer.bootstrap);
        }
        let guide = self.guides.pop().ok_or_else(|| Error::local("kafka.brokers names no broker"))?;
        let answer = self.on_link((&guide, Lane::Control), self.patience, |link| link.ask(request))?;
        self.guides.push(guide);
        Ok(answer)
    }

    /// A broker that is cut off from the others goes on giving old directions.
    pub fn turn_to_next_guide(&mut self) {
        let turn = self.guides.len().min(1);
        self.guides.rotate_right(turn);
    }

    pub fn leader(&mut self, topic: &TopicName, partition: i32) -> Result<Address, Error> {
        if !self.routes.contains_key(topic) {
            let routes = self.find_routes(topic).map_err(|error| error.about(topic.as_str()))?;
            self.routes.insert(topic.clone(), routes);
        }
        let leader = self.routes[topic].partitions.get(&partition).map(|route| route.leader.clone());
        leader.ok_or_else(|| Error::from(ResponseError::LeaderNotAvailable).at(topic, partition))
    }

    /// Every broker that is in the cluster now.
    pub fn all(&mut self) -> Result<Vec<Address>, Error> {
        let brokers = self.ask_any(&leaders_request([].into_iter()))?.brokers.into_iter();
        Ok(brokers.map(|broker| Address { host: broker.host, port: broker.port as u16 }).collect())
    }

    pub fn find_routes(&mut self, topic: &TopicName) -> Result<Routes, Error> {
        self.find_all_routes(&[topic])?(topic)
    }

    /// Asks one broker, once, and returns what tells each topic's routes from its answer.
    pub fn find_all_routes(
        &mut self,
        topics: &[&TopicName],
    ) -> Result<impl Fn(&TopicName) -> Result<Routes, Error> + use<>, Error> {
        let answer = self.ask_any(&leaders_request(topics.iter().copied()))?;
        let addresses: BTreeMap<_, _> = (answer.brokers.into_iter())
            .map(|broker| (broker.node_id, Address { host: broker.host, port: broker.port as u16 }))
            .collect();
        // The bootstrap brokers may all have left the cluster by the time that a guide is needed.
        let unknown: Vec<_> = addresses.values().filter(|it| !self.guides.contains(it)).cloned().collect();
        self.guides.splice(..0, unknown);
        Ok(move |topic: &TopicName| {
            let found = answer.topics.iter().find(|it| it.name.as_ref() == Some(topic));
            let found = found.ok_or(ResponseError::UnknownTopicOrPartition)?;
            Error::check(found.error_code)?;
            let partitions = found.partitions.iter().filter_map(|it| {
                let in_sync = it.isr_nodes.iter().filter_map(|id| Some((*id, addresses.get(id)?.clone())));
                let leader = addresses.get(&it.leader_id)?.clone();
                Some((
                    it.partition_index,
                    Route { leader, epoch: it.leader_epoch, in_sync: in_sync.collect() },
                ))
            });
            Ok(Routes { topic_id: found.topic_id, partitions: partitions.collect() })
        })
    }

    fn coordinator(&mut self, kind: Coordinator, key: &StrBytes) -> Result<Address, Error> {
        if let Some(address) = self.coordinators.get(&(kind, key.clone())) {
            return Ok(address.clone());
        }
        let answer = self.ask_any(&coordinator_request(kind, key))?;
        Error::check(answer.error_code)?;
        let address = Address { host: answer.host, port: answer.port as u16 };
        self.coordinators.insert((kind, key.clone()), address.clone());
        Ok(address)
    }

    fn on_link<T>(
        &mut self,
        (address, lane): (&Address, Lane),
        patience: Duration,
        work: impl FnOnce(&mut Link) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (key, deadline) = ((address.clone(), lane), self.deadline);
        let left = || deadline.saturating_duration_since(Instant::now()).max(LONGEST_PAUSE);
        let link = self.dialer.renew(self.links.remove(&key), address, self.patience.min(left()));
        let outcome = link.and_then(|mut link| {
            link.wait_at_most(patience.min(left()))?;
            let outcome = work(&mut link)?;
            self.links.insert(key, link);
            Ok(outcome)
        });
        outcome.map_err(|error| {
            if error.cause == Cause::Unanswered {
                (self.has_strays, self.patience) = (true, (self.patience * 2).min(TIMEOUT));
            }
            error.about(address)
        })
    }
}

pub fn leaders_request<'a>(topics: impl Iterator<Item = &'a TopicName>) -> MetadataRequest {
    let topics = topics.map(|topic| MetadataRequestTopic::default().with_name(Some(topic.clone())));
    MetadataRequest::default().with_topics(Some(topics.collect())).with_allow_auto_topic_creation(false)
}

pub fn coordinator_request(kind: Coordinator, key: &StrBytes) -> FindCoordinatorRequest {
    FindCoordinatorRequest::default().with_key_type(kind as i8).with_key(key.clone())
}
