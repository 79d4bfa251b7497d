//! Consuming.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message, Offset};

use super::admin::{numbers, partition_list};
use super::cluster::client_config;
use super::{Cluster, PATIENCE, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    Committed,
    Uncommitted,
}

impl Cluster {
    /// A topic's committed records, by partition and offset. It waits for open transactions to end.
    pub fn read(&self, topic: &str) -> Vec<Record> {
        self.collect(topic, Isolation::Committed)
    }

    /// All of a topic's records, also aborted ones and those of open transactions.
    pub fn read_uncommitted(&self, topic: &str) -> Vec<Record> {
        self.collect(topic, Isolation::Uncommitted)
    }

    /// Visits each record from `starts` to the topic's present end.
    pub fn scan(
        &self,
        topic: &str,
        starts: &[i64],
        isolation: Isolation,
        mut visit: impl FnMut(&BorrowedMessage<'_>),
    ) {
        let ends = self.ends(topic);
        if starts.iter().zip(&ends).all(|(start, end)| start >= end) {
            return;
        }
        let consumer = self.follow(topic, starts, isolation);
        let mut last_progress = Instant::now();
        // A log may end in markers or aborted records, so only the position tells that it has been read.
        // Its start counts too, since a gate may purge it in the meantime.
        while !has_reached(&consumer, starts, &ends) && !has_reached(&consumer, &self.starts(topic), &ends) {
            assert!(last_progress.elapsed() < PATIENCE, "{topic} could not be read to {ends:?}");
            while let Some(Ok(message)) = consumer.poll(Duration::from_millis(10)) {
                if message.offset() >= ends[message.partition() as usize] {
                    break;
                }
                visit(&message);
                last_progress = Instant::now();
            }
        }
    }

    /// A consumer of the topic from `starts`, in no group.
    pub fn follow(&self, topic: &str, starts: &[i64], isolation: Isolation) -> BaseConsumer {
        let consumer: BaseConsumer = self.consumer_config(isolation).create().expect("a consumer");
        let list = partition_list(topic, starts.iter().map(|&start| Offset::Offset(start)));
        consumer.assign(&list).expect("the partitions are assigned");
        consumer
    }

    pub fn consumer_config(&self, isolation: Isolation) -> ClientConfig {
        consumer_config(self.brokers(), isolation)
    }

    fn collect(&self, topic: &str, isolation: Isolation) -> Vec<Record> {
        let mut records = Vec::new();
        self.scan(topic, &self.starts(topic), isolation, |message| records.push(Record::from(message)));
        records.sort_by_key(|record| record.partition);
        records
    }
}

pub(super) fn consumer_config(brokers: &str, isolation: Isolation) -> ClientConfig {
    let level = if isolation == Isolation::Committed { "read_committed" } else { "read_uncommitted" };
    let mut config = client_config(brokers);
    config
        .set("group.id", "lab")
        .set("isolation.level", level)
        .set("enable.auto.commit", "false")
        .set("auto.offset.reset", "earliest")
        .set("fetch.wait.max.ms", "50")
        .set("fetch.error.backoff.ms", "20")
        .set("fetch.queue.backoff.ms", "2");
    config
}

fn has_reached(consumer: &BaseConsumer, starts: &[i64], ends: &[i64]) -> bool {
    let positions = consumer.position().ok().and_then(|list| numbers(&list));
    positions.is_some_and(|positions| {
        positions.iter().zip(starts).zip(ends).all(|((position, start), end)| position.max(start) >= end)
    })
}
