//! Membership of the gate's consumer group. This consumer reads nothing: it only learns which input
//! partitions are this instance's, and lends its generation to each transaction.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use super::Cluster;
use super::causes::{Causes, drop_in_background, serve_events};
use super::connection::cannot_create;
use super::native::member_in_generation;
use super::wire::Membership;
use crate::gate::{Change, Fault, Topic};

const LEAVE_WAIT: Duration = Duration::from_secs(3);

const DEFAULTS: [(&str, &str); 3] = [
    // Members learn of a rebalance from a heartbeat, and a handover takes two rebalances.
    ("heartbeat.interval.ms", "500"),
    // How soon added partitions are noticed.
    ("topic.metadata.refresh.interval.ms", "5000"),
    ("max.poll.interval.ms", "120000"),
];

pub struct Member {
    consumer: BaseConsumer<Context>,
    group: String,
}

struct Context {
    causes: Causes,
    pending: Mutex<Option<Change>>,
    /// The member id under which the last assignment was received.
    assigned_to: Mutex<Option<String>>,
    leaving: AtomicBool,
}

impl Member {
    pub fn join(cluster: &Cluster, client_id: &str) -> Result<Self, Fault> {
        let group = cluster.names.group();
        let fixed = [
            ("group.id", group.as_str()),
            ("client.id", client_id),
            // The newer protocol takes at least 45 s to notice a dead member.
            ("group.protocol", "classic"),
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("enable.auto.commit", "false"),
        ];
        let context = Context {
            causes: cluster.causes.clone(),
            pending: Mutex::default(),
            assigned_to: Mutex::default(),
            leaving: AtomicBool::new(false),
        };
        let config = cluster.connection.config(&DEFAULTS, &fixed);
        let mut consumer: BaseConsumer<_> = config.create_with_context(context).map_err(cannot_create)?;
        let waiter = thread::current();
        consumer.set_nonempty_callback(move || waiter.unpark());
        consumer
            .subscribe(&[cluster.names.topic(Topic::Input)])
            .map_err(|error| cluster.fault("join the group", error))?;
        Ok(Self { consumer, group })
    }

    /// The change that the group waits for, or else the last error that it reported.
    pub fn poll(&self) -> Result<Option<Change>, KafkaError> {
        let outcome = serve_events(&self.consumer).map(|()| None);
        self.consumer.context().pending.lock().clone().map_or(outcome, |change| Ok(Some(change)))
    }

    pub fn accept(&self) -> KafkaResult<()> {
        let change = self.consumer.context().pending.lock().take();
        change.map_or(Ok(()), |change| answer(&self.consumer, &change))
    }

    /// After it loses its membership, librdkafka hands out metadata that the broker takes for an
    /// outsider's and does not check. Only the member that got the assignment may commit.
    pub fn membership(&self) -> Result<Membership, Fault> {
        let (member, generation) = member_in_generation(self.consumer.client())
            .filter(|(member, _)| self.consumer.context().assigned_to.lock().as_ref() == Some(member))
            .ok_or(Fault::Rebalanced)?;
        Ok(Membership { group: self.group.clone(), member, generation })
    }

    /// Lets the others take over at once. With brokers down it gives up soon.
    pub fn leave(self: Arc<Self>) {
        self.consumer.context().leaving.store(true, Ordering::Relaxed);
        let _ = self.accept();
        let (closing, closed) = mpsc::channel::<()>();
        drop_in_background((self, closing));
        let _ = closed.recv_timeout(LEAVE_WAIT);
    }
}

/// librdkafka tracks what the group assigned by itself. An empty answer keeps it from fetching.
fn answer(consumer: &BaseConsumer<Context>, change: &Change) -> KafkaResult<()> {
    match change {
        Change::Assigned { .. } => consumer.incremental_assign(&TopicPartitionList::new()),
        Change::Revoked(_) | Change::Lost => consumer.incremental_unassign(&TopicPartitionList::new()),
    }
}

impl ConsumerContext for Context {
    /// The answer waits for [`Member::accept`], and until then the member does not join again.
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let partitions = list.elements().iter().map(|entry| entry.partition() as u32).collect();
        let change = if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let member = member_in_generation(consumer.client()).map(|(member, _)| member);
            let before = std::mem::replace(&mut *self.assigned_to.lock(), member.clone());
            Change::Assigned { partitions, new_member: before != member }
        } else if consumer.assignment_lost() {
            *self.assigned_to.lock() = None;
            Change::Lost
        } else {
            Change::Revoked(partitions)
        };
        if self.leaving.load(Ordering::Relaxed) {
            let _ = answer(consumer, &change);
        } else {
            *self.pending.lock() = Some(change);
        }
    }
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.causes.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.causes.error(error, reason);
    }
}
