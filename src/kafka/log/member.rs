//! Membership of the gate's consumer group. This consumer reads nothing: it only learns which input
//! partitions are this instance's, and lends its generation to each transaction.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};
use tracing::{info, warn};

use crate::engine::{Fault, Rebalance, Topic};
use crate::kafka::Cluster;
use crate::kafka::client::Client;
use crate::kafka::connection_errors::{ConnectionErrors, serve_events};
use crate::kafka::native::member_in_generation;
use crate::wire::Membership;

const LEAVE_WAIT: Duration = Duration::from_secs(3);
/// Between tries to make a consumer with renewed certificates.
const RENEWAL_PAUSE: Duration = Duration::from_secs(5);

const DEFAULTS: [(&str, &str); 3] = [
    // Members learn of a rebalance from a heartbeat, and a handover takes two rebalances.
    ("heartbeat.interval.ms", "500"),
    // How soon added partitions are noticed.
    ("topic.metadata.refresh.interval.ms", "5000"),
    ("max.poll.interval.ms", "120000"),
];

type GroupConsumer = Arc<Client<BaseConsumer<GroupContext>>>;

pub struct Member {
    cluster: Cluster,
    client_id: String,
    pub topic: Topic,
    waiter: Thread,
    consumer: Mutex<GroupConsumer>,
    succession: Mutex<Succession>,
}

/// Renewed certificates need a new consumer, which is a new member.
struct Succession {
    /// It joins once the engine has given up all partitions of the old consumer.
    successor: Option<GroupConsumer>,
    not_before: Instant,
}

struct GroupContext {
    causes: ConnectionErrors,
    pending: Mutex<Option<Rebalance>>,
    /// The member id under which the last assignment was received.
    assigned_to: Mutex<Option<String>>,
    leaving: AtomicBool,
    /// Dropped when the consumer has closed.
    closing: Mutex<Option<mpsc::Sender<()>>>,
}

impl Member {
    pub fn join(cluster: &Cluster, topic: Topic, client_id: &str) -> Result<Self, Fault> {
        let waiter = thread::current();
        let member = Self {
            consumer: Mutex::new(new_consumer(cluster, client_id, waiter.clone())?),
            succession: Mutex::new(Succession { successor: None, not_before: Instant::now() }),
            cluster: cluster.clone(),
            client_id: client_id.into(),
            topic,
            waiter,
        };
        member.subscribe().map_err(|error| cluster.fault("join the group", error))?;
        Ok(member)
    }

    fn consumer(&self) -> GroupConsumer {
        self.consumer.lock().clone()
    }

    fn subscribe(&self) -> KafkaResult<()> {
        self.consumer().subscribe(&[self.cluster.names.topic(self.topic)])
    }

    /// The rebalance that waits to be accepted, or else the consumer's last error.
    pub fn poll(&self) -> Result<Option<Rebalance>, KafkaError> {
        let consumer = self.consumer();
        let outcome = serve_events(&consumer).map(|()| None);
        self.renew_if_outdated(&consumer);
        self.pending().map_or(outcome, |rebalance| Ok(Some(rebalance)))
    }

    pub fn pending(&self) -> Option<Rebalance> {
        match self.succession.lock().successor {
            Some(_) => Some(Rebalance::Lost),
            None => self.consumer().context().pending.lock().clone(),
        }
    }

    fn renew_if_outdated(&self, consumer: &GroupConsumer) {
        let mut succession = self.succession.lock();
        if succession.successor.is_none()
            && consumer.is_outdated(&self.cluster.connection)
            && succession.not_before <= Instant::now()
        {
            match new_consumer(&self.cluster, &self.client_id, self.waiter.clone()) {
                Ok(successor) => {
                    info!("Leaving the group, to join it with the renewed certificates");
                    succession.successor = Some(successor);
                }
                Err(fault) => {
                    warn!("Staying in the group with the last certificates: {fault}");
                    succession.not_before = Instant::now() + RENEWAL_PAUSE;
                }
            }
        }
    }

    /// No batch is committing by now, so a batch never commits under the successor's member id.
    pub fn accept(&self) -> KafkaResult<()> {
        let Some(successor) = self.succession.lock().successor.take() else {
            return answer_pending(&self.consumer());
        };
        retire(&std::mem::replace(&mut *self.consumer.lock(), successor));
        self.subscribe()
    }

    /// After an eviction librdkafka reports an empty member id, with which the broker checks nothing. So this
    /// fails unless the member id is the one that got the assignment.
    pub fn membership(&self) -> Result<Membership, Fault> {
        let consumer = self.consumer();
        let (member, generation) = member_in_generation(consumer.client())
            .filter(|(member, _)| consumer.context().assigned_to.lock().as_ref() == Some(member))
            .ok_or(Fault::Rebalanced)?;
        Ok(Membership { group: self.cluster.names.group(), member, generation })
    }

    /// Lets the other members take over at once. If the brokers are down, it returns after a few seconds.
    pub fn leave(self: Arc<Self>) {
        let (closing, closed) = mpsc::channel();
        *self.consumer().context().closing.lock() = Some(closing);
        retire(&self.consumer());
        drop(self);
        let _ = closed.recv_timeout(LEAVE_WAIT);
    }
}

fn new_consumer(cluster: &Cluster, client_id: &str, waiter: Thread) -> Result<GroupConsumer, Fault> {
    let group = cluster.names.group();
    let fixed = [
        ("group.id", group.as_str()),
        ("client.id", client_id),
        // The newer protocol takes at least 45 s to notice a dead member.
        ("group.protocol", "classic"),
        ("partition.assignment.strategy", "cooperative-sticky"),
        ("enable.auto.commit", "false"),
    ];
    let context = GroupContext {
        causes: cluster.connection_errors.clone(),
        pending: Mutex::default(),
        assigned_to: Mutex::default(),
        leaving: AtomicBool::new(false),
        closing: Mutex::default(),
    };
    Client::new(&cluster.connection, &DEFAULTS, &fixed, context, |consumer: &mut BaseConsumer<_>| {
        consumer.set_nonempty_callback(move || waiter.unpark());
    })
}

/// From now on the consumer accepts rebalances by itself. It leaves the group when it is dropped.
fn retire(consumer: &GroupConsumer) {
    consumer.context().leaving.store(true, Ordering::Relaxed);
    let _ = answer_pending(consumer);
}

fn answer_pending(consumer: &GroupConsumer) -> KafkaResult<()> {
    let rebalance = consumer.context().pending.lock().take();
    rebalance.map_or(Ok(()), |rebalance| answer(consumer, &rebalance))
}

/// librdkafka remembers the group's assignment whatever it is told here. An empty list keeps it from fetching.
fn answer(consumer: &BaseConsumer<GroupContext>, rebalance: &Rebalance) -> KafkaResult<()> {
    match rebalance {
        Rebalance::Assigned { .. } => consumer.incremental_assign(&TopicPartitionList::new()),
        Rebalance::Revoked(_) | Rebalance::Lost => consumer.incremental_unassign(&TopicPartitionList::new()),
    }
}

impl ConsumerContext for GroupContext {
    /// The answer waits for [`Member::accept`], and until then the member does not join again.
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let partitions = list.elements().iter().map(|entry| entry.partition() as u32).collect();
        let rebalance = if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let member = member_in_generation(consumer.client()).map(|(member, _)| member);
            let before = std::mem::replace(&mut *self.assigned_to.lock(), member.clone());
            Rebalance::Assigned { partitions, new_member: before != member }
        } else if consumer.assignment_lost() {
            *self.assigned_to.lock() = None;
            Rebalance::Lost
        } else {
            Rebalance::Revoked(partitions)
        };
        if self.leaving.load(Ordering::Relaxed) {
            let _ = answer(consumer, &rebalance);
        } else {
            *self.pending.lock() = Some(rebalance);
        }
    }
}

impl ClientContext for GroupContext {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.causes.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.causes.error(error, reason);
    }
}
