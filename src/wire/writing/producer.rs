//! A producer's id and epoch. Each of its requests is safe to repeat, and each call returns only once a
//! broker has acknowledged all of it.

use std::collections::BTreeMap;

use std::time::Duration;

use kafka_protocol::messages::{GroupId, InitProducerIdRequest, ProducerId, TransactionalId};
use kafka_protocol::records::Compression;

use super::clock::{BrokerClocks, BrokerTime};
use super::encoder::Encoder;

use crate::wire::brokers::{Brokers, Coordinator};
use crate::wire::{ConnectionConfig, Error, TIMEOUT, TopicPartition, Topics, text};

const MOST_EPOCHS_AT_ONCE: usize = 3;
/// Epochs end at 32,767. The epochs above this one are kept for repairs.
const LAST_ORDINARY_EPOCH: i16 = 32_700;

/// After any error it may only abort.
pub struct Producer<P: TopicPartition> {
    pub(super) brokers: Brokers,
    pub(super) encoder: Encoder,
    pub(super) codec: Compression,
    pub(super) topics: Topics<P>,
    pub(super) timeout: Duration,
    pub(super) transactional_id: Option<TransactionalId>,
    pub(super) id: ProducerId,
    pub(super) epoch: i16,
    pub(super) sequences: BTreeMap<P, i32>,
    /// The group and the partitions of the last transaction that was begun: they get its markers.
    pub(super) group: GroupId,
    pub(super) partitions: Vec<P>,
    /// The leader epochs as the transaction coordinator last saw them. It sends markers by that view.
    pub(super) leader_epochs: BTreeMap<P, i32>,
    pub(super) clocks: BrokerClocks,
}

impl<P: TopicPartition> Producer<P> {
    /// It can write after [`Producer::start_epoch`], or with an id [`Producer::take_over`].
    pub fn new(
        config: &ConnectionConfig,
        topics: Topics<P>,
        transactional_id: Option<&str>,
    ) -> Result<Self, Error> {
        use Compression::{Gzip, Lz4, Snappy, Zstd};
        let codecs = [("none", Compression::None), ("gzip", Gzip), ("snappy", Snappy), ("zstd", Zstd)];
        let chosen = codecs.into_iter().find(|(name, _)| config.is_one_of("compression.type", &[name]));
        Ok(Self {
            brokers: Brokers::new(config)?,
            encoder: Encoder::default(),
            codec: chosen.map_or(Lz4, |(_, codec)| codec),
            topics,
            timeout: config.transaction_timeout(),
            transactional_id: transactional_id.map(text),
            id: ProducerId(-1),
            epoch: -1,
            sequences: BTreeMap::new(),
            group: GroupId::default(),
            partitions: Vec::new(),
            leader_epochs: BTreeMap::new(),
            clocks: BrokerClocks::default(),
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

    /// Bumps the epoch, unless this producer was fenced. Brokers then refuse the old epoch's requests, and
    /// the coordinator forgets how the last transaction ended. So call it only when no marker is missing.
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
        // An unanswered copy of this request could still bump the epoch. One more bump fences that copy.
        for _ in 0..MOST_EPOCHS_AT_ONCE {
            let request = InitProducerIdRequest::default()
                .with_transactional_id(self.transactional_id.clone())
                .with_transaction_timeout_ms(timeout_ms)
                .with_producer_id(self.id)
                .with_producer_epoch(self.epoch);
            let ask = |brokers: &mut Brokers| ask_for_epoch(brokers, &request);
            let had_unanswered = std::mem::take(&mut self.brokers.has_unanswered);
            let response = match limit {
                Some(limit) => self.brokers.retry(limit, ask),
                None => self.brokers.once(ask),
            };
            (self.id, self.epoch) =
                response.inspect_err(|_| self.brokers.has_unanswered |= had_unanswered)?;
            if !self.brokers.has_unanswered {
                break;
            }
        }
        self.sequences.clear();
        Ok(())
    }
}

fn ask_for_epoch(brokers: &mut Brokers, request: &InitProducerIdRequest) -> Result<(ProducerId, i16), Error> {
    let response = match &request.transactional_id {
        Some(id) => brokers.ask_coordinator(Coordinator::Transaction, id, request)?,
        None => brokers.ask_any(request)?,
    };
    Error::check(response.error_code).map(|()| (response.producer_id, response.producer_epoch))
}
