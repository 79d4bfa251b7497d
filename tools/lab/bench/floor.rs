//! The floor: a copy from topic to topic in transactions, on plain rdkafka, that decides nothing.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message};

use crate::support::PATIENCE;

const RECORDS_A_TRANSACTION: usize = 10_000;

#[derive(clap::Args)]
pub struct Options {
    brokers: String,
    group: String,
    input: String,
    output: String,
}

pub fn copy(Options { brokers, group, input, output }: &Options) {
    let config = |properties: &[(&str, &str)]| -> ClientConfig {
        let shared = [("bootstrap.servers", brokers.as_str()), ("retry.backoff.ms", "5")];
        shared.iter().chain(properties).map(|&(name, value)| (name.into(), value.into())).collect()
    };
    let reading = [
        ("group.id", group.as_str()),
        ("enable.auto.commit", "false"),
        ("auto.offset.reset", "earliest"),
        ("fetch.max.bytes", "1048576"),
        ("queued.min.messages", "10000"),
        ("fetch.queue.backoff.ms", "2"),
    ];
    let writing = [("transactional.id", group.as_str()), ("compression.type", "lz4"), ("linger.ms", "500")];
    let consumer: BaseConsumer = config(&reading).create().expect("a consumer");
    let producer: BaseProducer = config(&writing).create().expect("a producer");
    consumer.subscribe(&[input]).expect("a subscription");
    producer.init_transactions(PATIENCE).expect("transactions");
    loop {
        let messages = std::iter::from_fn(|| consumer.poll(Duration::from_millis(100)));
        let mut messages = messages.take(RECORDS_A_TRANSACTION).map(|it| it.expect("a record")).peekable();
        if messages.peek().is_none() {
            continue;
        }
        producer.begin_transaction().expect("a transaction");
        for message in messages {
            let (key, payload, partition) = (message.key(), message.payload(), Some(message.partition()));
            let record = BaseRecord { key, payload, partition, ..BaseRecord::to(output) };
            producer.send(record).map_err(|(error, _)| error).expect("room in the queue");
        }
        // A longer flush, and the one in the commit, would sleep 100 ms at a time.
        while producer.flush(Duration::from_millis(1)).is_err() {}
        let (offsets, member) = (consumer.position().expect("offsets"), consumer.group_metadata());
        producer.send_offsets_to_transaction(&offsets, &member.expect("a group"), PATIENCE).expect("offsets");
        producer.commit_transaction(PATIENCE).expect("a commit");
    }
}
