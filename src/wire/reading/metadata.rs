//! The thread that finds the broker to read each partition from, and starts a fetcher for each broker.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::debug;

use super::fetch_state::{FetchState, ReaderContext};
use super::fetcher::Fetcher;
use super::partition_state::{FetchSource, PartitionState};
use crate::wire::brokers::{Brokers, TopicLeaders};
use crate::wire::connection::Address;
use crate::wire::{Error, TopicPartition, spawn};

/// A leader that is frozen or cut off from the cluster never says that it has been replaced.
const REFRESH_EVERY: Duration = Duration::from_secs(5);

pub struct MetadataUpdater<P: TopicPartition> {
    context: Arc<ReaderContext<P>>,
    brokers: Brokers,
    fetchers: BTreeSet<Address>,
}

impl<P: TopicPartition> MetadataUpdater<P> {
    pub fn new(context: Arc<ReaderContext<P>>) -> Result<Self, Error> {
        Ok(Self { brokers: Brokers::new(&context.config)?, context, fetchers: BTreeSet::new() })
    }

    pub fn run(mut self) {
        let context = self.context.clone();
        while let Some(topics) = self.wait_for_work() {
            let asked_at = Instant::now();
            let names = topics.iter().map(|&topic| context.topics.name(topic));
            let metadata = self.brokers.once(|brokers| brokers.metadata(names));
            for topic in topics {
                let metadata = metadata.as_ref().map_err(Error::clone);
                let leaders = metadata.and_then(|it| TopicLeaders::new(it, context.topics.name(topic)));
                context.update(|state| {
                    for partition in
                        Vec::from_iter(state.partitions.keys().copied().filter(|it| it.topic() == topic))
                    {
                        self.apply(state, partition, &leaders, asked_at);
                    }
                });
            }
        }
    }

    /// Returns all topics in use, so that one partition that keeps failing cannot delay the others' refresh.
    fn wait_for_work(&mut self) -> Option<BTreeSet<P::Topic>> {
        let refresh_at = Instant::now() + REFRESH_EVERY;
        let due_at = |own: &PartitionState| match own.source {
            FetchSource::AwaitingMetadata { not_before } => not_before,
            FetchSource::Broker(_) => refresh_at,
        };
        let mut state = self.context.state.lock();
        while !state.is_closed {
            let now = Instant::now();
            let due = state.partitions.values().filter(|own| due_at(own) <= now);
            if let Some(has_failure) = due.map(|own| own.failure.is_some()).max() {
                if has_failure || refresh_at <= now {
                    self.brokers.rotate_metadata_broker();
                }
                return Some(state.partitions.keys().map(|partition| partition.topic()).collect());
            }
            let next = state.partitions.values().map(due_at).min();
            self.context.sources_changed.wait_until(&mut state, next.unwrap_or(now + REFRESH_EVERY));
        }
        None
    }

    fn apply(
        &mut self,
        state: &mut FetchState<P>,
        partition: P,
        leaders: &Result<TopicLeaders, Error>,
        asked_at: Instant,
    ) {
        let has_broker = match state.partitions[&partition].source {
            FetchSource::AwaitingMetadata { not_before } if not_before > asked_at => return,
            FetchSource::AwaitingMetadata { .. } => false,
            FetchSource::Broker(_) => true,
        };
        match leaders.as_ref().map_err(Error::clone).and_then(|it| self.choose_broker(state, partition, it)) {
            // If the partition has really moved, its fetches will fail.
            Err(error) if has_broker && error.is_retriable() => {}
            Err(error) => self.context.fail(state, partition, error, asked_at),
            Ok(()) => {}
        }
    }

    fn choose_broker(
        &mut self,
        state: &mut FetchState<P>,
        partition: P,
        leaders: &TopicLeaders,
    ) -> Result<(), Error> {
        // Older brokers have no topic ids, and an upgrade gives one to each topic.
        let id = leaders.topic_id;
        if !id.is_nil() && *state.topic_ids.entry(partition.topic()).or_insert(id) != id {
            return Err(Error::local("the topic was deleted and created again"));
        }
        let Some(own) = state.partitions.get_mut(&partition) else { return Ok(()) };
        let leader = leaders.get(partition.index(), own.current_epoch)?;
        // A new leader is asked before any follower, since only the leader can tell where the logs diverge.
        let is_new = std::mem::replace(&mut own.current_epoch, leader.epoch) != leader.epoch;
        own.follower.take_if(|follower| is_new || !leader.in_sync.contains_key(follower));
        let address = own.follower.map_or(&leader.address, |follower| &leader.in_sync[&follower]);
        let source = FetchSource::Broker(address.clone());
        if own.source != source {
            debug!("Reading {partition} from {address}");
            own.source = source;
            own.last_broker = Some(address.clone());
        }
        if self.fetchers.insert(address.clone()) {
            let fetcher = Fetcher::new(self.context.clone(), address.clone());
            spawn("fetcher", move || fetcher.run())?;
        }
        Ok(())
    }
}
