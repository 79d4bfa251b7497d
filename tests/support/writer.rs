//! Producing.

use std::sync::OnceLock;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};

use super::{Cluster, PATIENCE, Record, eventually};

/// An idempotent producer that partitions as Java's does, and spreads keyless records one by one.
pub struct Writer(ThreadedProducer<FirstFailure>);

#[derive(Default)]
struct FirstFailure(OnceLock<KafkaError>);

impl ClientContext for FirstFailure {}

impl ProducerContext for FirstFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            let _ = self.0.set(error.clone());
        }
    }
}

impl Cluster {
    /// With a `transactional.id` among the properties, it has a transaction open.
    pub fn writer(&self, properties: &[(&str, &str)]) -> Writer {
        let mut config = self.client_config();
        config
            .set("enable.idempotence", "true")
            .set("compression.type", "lz4")
            .set("partitioner", "murmur2_random")
            .set("sticky.partitioning.linger.ms", "0")
            .set("delivery.report.only.error", "true");
        for (name, value) in properties {
            config.set(*name, *value);
        }
        let writer = Writer(config.create_with_context(FirstFailure::default()).expect("a producer"));
        if config.get("transactional.id").is_some() {
            writer.0.init_transactions(PATIENCE).expect("transactions are initialised");
            writer.0.begin_transaction().expect("a transaction begins");
        }
        writer
    }

    pub fn produce(&self, topic: &str, records: impl IntoIterator<Item = Record>) {
        self.writer(&[]).send_all(topic, records);
    }
}

impl Writer {
    /// Queues a record, and waits only when the queue is full.
    pub fn send(&self, topic: &str, record: &Record) {
        let headers = (!record.headers.is_empty()).then(|| {
            record.headers.iter().fold(OwnedHeaders::new(), |headers, (key, value)| {
                headers.insert(Header { key, value: value.as_deref() })
            })
        });
        let mut unsent = BaseRecord::<[u8], [u8]> {
            topic,
            partition: record.partition,
            key: record.key.as_deref(),
            payload: record.value.as_deref(),
            timestamp: record.timestamp,
            headers,
            delivery_opaque: (),
        };
        while let Err((error, returned)) = self.0.send(unsent) {
            assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull), "sending to {topic}");
            std::thread::sleep(Duration::from_millis(2));
            unsent = returned;
        }
    }

    pub fn send_all(&self, topic: &str, records: impl IntoIterator<Item = Record>) {
        records.into_iter().for_each(|record| self.send(topic, &record));
        self.flush();
    }

    pub fn flush(&self) {
        eventually("the records to be delivered", || self.0.in_flight_count() == 0);
        assert_eq!(self.0.context().0.get(), None, "a record was not delivered");
    }

    pub fn commit(self) {
        self.flush();
        self.0.commit_transaction(PATIENCE).expect("the transaction commits");
    }

    pub fn abort(self) {
        self.flush();
        self.0.abort_transaction(PATIENCE).expect("the transaction aborts");
    }
}
