//! A producer's identity. Each of its requests is safe to repeat, and each call returns only once a
//! broker has acknowledged all of it.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::{InitProducerIdRequest, ProducerId, TopicName, TransactionalId};
use kafka_protocol::records::Compression;

use super::brokers::{Brokers, Coordinator};
use super::records::Encoder;
use super::transaction::Scope;
use super::{Error, text};
use crate::gate::{Layout, Place, Topic};
use crate::kafka::connection::{TIMEOUT, TRANSACTION_TIMEOUT};
use crate::kafka::{Connection, Names};

/// A batch must fit a log segment, and none is smaller than this.
const MAX_BATCH_BYTES: usize = 1 << 20;

/// After any error it may only abort.
pub struct Producer {
    pub(super) brokers: Brokers,
    pub(super) encoder: Encoder,
    pub(super) codec: Compression,
    pub(super) names: [TopicName; Topic::ALL.len()],
    pub(super) max_bytes: [usize; Topic::ALL.len()],
    pub(super) timeout: Duration,
    pub(super) transactional_id: Option<TransactionalId>,
    pub(super) id: ProducerId,
    pub(super) epoch: i16,
    pub(super) sequences: BTreeMap<Place, i32>,
    /// Of the last transaction that was begun.
    pub(super) scope: Scope,
}

impl Producer {
    /// It can write after [`Producer::start_epoch`].
    pub fn new(
        connection: &Connection,
        names: &Names,
        layout: &Layout,
        transactional_id: Option<&str>,
    ) -> Result<Self, Error> {
        use Compression::{Gzip, Lz4, Snappy, Zstd};
        let codecs = [("none", Compression::None), ("gzip", Gzip), ("snappy", Snappy), ("zstd", Zstd)];
        let chosen = codecs.into_iter().find(|(name, _)| connection.is_one_of("compression.type", &[name]));
        Ok(Self {
            brokers: Brokers::new(connection)?,
            encoder: Encoder::new(),
            codec: chosen.map_or(Lz4, |(_, codec)| codec),
            names: Topic::ALL.map(|topic| text(names.topic(topic))),
            // A broker that compresses a batch anew can make it a little longer.
            max_bytes: layout.targets.map(|target| (target.max_bytes / 32 * 31).min(MAX_BATCH_BYTES)),
            timeout: Duration::from_millis(connection.number(TRANSACTION_TIMEOUT)),
            transactional_id: transactional_id.map(text),
            id: ProducerId(-1),
            epoch: -1,
            sequences: BTreeMap::new(),
            scope: Scope::default(),
        })
    }

    /// The broker settles what the last epoch left open, and refuses its requests from then on. It
    /// gives no new epoch to a producer that another has fenced.
    pub fn start_epoch(&mut self) -> Result<(), Error> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(self.transactional_id.clone())
            .with_transaction_timeout_ms(self.timeout.as_millis() as i32)
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch);
        (self.id, self.epoch) = self.brokers.persist(TIMEOUT * 2, |brokers| {
            let answer = match &self.transactional_id {
                Some(id) => brokers.ask_coordinator(Coordinator::Transaction, id, &request)?,
                None => brokers.ask_any(&request)?,
            };
            Error::check(answer.error_code).map(|()| (answer.producer_id, answer.producer_epoch))
        })?;
        self.sequences.clear();
        self.brokers.has_strays = false;
        Ok(())
    }
}
