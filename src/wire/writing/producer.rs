//! A producer's identity. Each of its requests is safe to repeat, and each call returns only once a
//! broker has acknowledged all of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::{InitProducerIdRequest, ProducerId, TransactionalId};
use kafka_protocol::records::Compression;

use super::clock::{BrokerTime, Clocks};
use super::encoder::Encoder;
use super::transaction::Scope;
use crate::engine::{Layout, Partition, Topic};
use crate::kafka::connection::{TIMEOUT, TRANSACTION_TIMEOUT};
use crate::kafka::{ConnectionConfig, Names};
use crate::wire::brokers::{Brokers, Coordinator};
use crate::wire::dialer::Dialer;
use crate::wire::{Error, TopicNames, text, topic_names};

/// A batch must fit a log segment, and none is smaller than this.
const MAX_BATCH_BYTES: usize = 1 << 20;

const MOST_EPOCHS_AT_ONCE: usize = 3;
/// Epochs end at 32,767. A repair takes fewer than lie between.
const LAST_ORDINARY_EPOCH: i16 = 32_700;

/// After any error it may only abort.
pub struct Producer {
    pub(super) brokers: Brokers,
    pub(super) encoder: Encoder,
    pub(super) codec: Compression,
    pub(super) names: TopicNames,
    pub(super) max_bytes: [usize; Topic::ALL.len()],
    pub(super) timeout: Duration,
    pub(super) transactional_id: Option<TransactionalId>,
    pub(super) id: ProducerId,
    pub(super) epoch: i16,
    pub(super) sequences: BTreeMap<Partition, i32>,
    /// Of the last transaction that was begun.
    pub(super) scope: Scope,
    /// Of the partitions written, as the transaction's coordinator last saw them. Its view decides on markers.
    pub(super) leader_epochs: BTreeMap<Partition, i32>,
    pub(super) clocks: Clocks,
}

impl Producer {
    /// It can write after [`Producer::start_epoch`], or with an id [`Producer::take_over`].
    pub fn new(
        connection: &ConnectionConfig,
        names: &Names,
        layout: &Layout,
        transactional_id: Option<&str>,
    ) -> Result<Self, Error> {
        use Compression::{Gzip, Lz4, Snappy, Zstd};
        let codecs = [("none", Compression::None), ("gzip", Gzip), ("snappy", Snappy), ("zstd", Zstd)];
        let chosen = codecs.into_iter().find(|(name, _)| connection.is_one_of("compression.type", &[name]));
        Ok(Self {
            brokers: Brokers::new(Arc::new(Dialer::new(connection)?)),
            encoder: Encoder::default(),
            codec: chosen.map_or(Lz4, |(_, codec)| codec),
            names: topic_names(names),
            // A broker that compresses a batch anew can make it a little longer.
            max_bytes: layout.topics.map(|target| (target.max_bytes / 32 * 31).min(MAX_BATCH_BYTES)),
            timeout: Duration::from_millis(connection.number(TRANSACTION_TIMEOUT)),
            transactional_id: transactional_id.map(text),
            id: ProducerId(-1),
            epoch: -1,
            sequences: BTreeMap::new(),
            scope: Scope::default(),
            leader_epochs: BTreeMap::new(),
            clocks: Clocks::default(),
        })
    }

    /// Known once a topic with `LogAppendTime` has been written.
    pub fn broker_time(&self) -> Option<BrokerTime> {
        self.clocks.time()
    }

    /// How long the brokers' quotas want the next transaction to wait.
    pub fn throttle(&self) -> Duration {
        self.brokers.throttle()
    }

    /// The broker refuses the last epoch's requests from then on, and forgets how its last transaction
    /// ended. So call it only when no marker is missing. A producer that another has fenced gets no epoch.
    pub fn start_epoch(&mut self) -> Result<(), Error> {
        self.start_epoch_with(self.ordinary_timeout_ms(), Some(TIMEOUT * 2))?;
        // After the last epoch comes a new producer id, whose markers close nothing of the old one's.
        // That must happen here, and never in a repair.
        while self.epoch > LAST_ORDINARY_EPOCH {
            self.start_epoch_with(self.ordinary_timeout_ms(), Some(TIMEOUT * 2))?;
        }
        Ok(())
    }

    /// Without a `limit`, it asks once.
    pub(super) fn start_epoch_with(&mut self, timeout_ms: i32, limit: Option<Duration>) -> Result<(), Error> {
        // A late copy of this request acts again until the epoch after, so one more is taken after a silence.
        for _ in 0..MOST_EPOCHS_AT_ONCE {
            let request = self.epoch_request(timeout_ms);
            let ask = |brokers: &mut Brokers| ask_for_epoch(brokers, &request);
            let had_strays = std::mem::take(&mut self.brokers.has_strays);
            let answer = match limit {
                Some(limit) => self.brokers.persist(limit, ask),
                None => self.brokers.once(ask),
            };
            (self.id, self.epoch) = answer.inspect_err(|_| self.brokers.has_strays |= had_strays)?;
            if !self.brokers.has_strays {
                break;
            }
        }
        self.sequences.clear();
        Ok(())
    }

    fn epoch_request(&self, timeout_ms: i32) -> InitProducerIdRequest {
        InitProducerIdRequest::default()
            .with_transactional_id(self.transactional_id.clone())
            .with_transaction_timeout_ms(timeout_ms)
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch)
    }
}

fn ask_for_epoch(brokers: &mut Brokers, request: &InitProducerIdRequest) -> Result<(ProducerId, i16), Error> {
    let answer = match &request.transactional_id {
        Some(id) => brokers.ask_coordinator(Coordinator::Transaction, id, request)?,
        None => brokers.ask_any(request)?,
    };
    Error::check(answer.error_code).map(|()| (answer.producer_id, answer.producer_epoch))
}
