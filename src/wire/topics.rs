//! The topics that a client uses, under the caller's own keys.

use std::collections::BTreeMap;
use std::fmt::Display;

use kafka_protocol::messages::TopicName;

use super::{Error, RecordLimits, text};

/// The caller's key for a partition. Its order must keep each topic's partitions together.
pub trait TopicPartition: Copy + Ord + Display + Send + Sync + 'static {
    type Topic: Copy + Ord + Send + Sync + 'static;

    fn new(topic: Self::Topic, index: i32) -> Self;
    fn topic(self) -> Self::Topic;
    fn index(self) -> i32;
}

#[derive(Default)]
pub struct TopicOptions {
    pub read_limits: RecordLimits,
    /// The topic's `max.message.bytes`.
    pub max_message_bytes: usize,
    /// Whether `compression.type` applies to what is written to it.
    pub is_compressed: bool,
    /// Whether it has `LogAppendTime`, so that its produce responses tell the broker's time.
    pub has_append_time: bool,
}

/// A client panics if it is given a partition of any other topic.
pub struct Topics<P: TopicPartition>(BTreeMap<P::Topic, (TopicName, TopicOptions)>);

impl<P: TopicPartition> Topics<P> {
    pub fn new<'a>(topics: impl IntoIterator<Item = (P::Topic, &'a str, TopicOptions)>) -> Self {
        Self(topics.into_iter().map(|(topic, name, options)| (topic, (text(name), options))).collect())
    }

    pub(super) fn name(&self, topic: P::Topic) -> &TopicName {
        &self.0[&topic].0
    }

    pub(super) fn options(&self, partition: P) -> &TopicOptions {
        &self.0[&partition.topic()].1
    }

    /// The key of a partition that a response names.
    pub(super) fn find(&self, name: &TopicName, index: i32) -> Option<P> {
        self.0.iter().find(|(_, (own, _))| own == name).map(|(&topic, _)| P::new(topic, index))
    }

    /// Adds the partition's name to an error.
    pub(super) fn locate(&self, partition: P, error: Error) -> Error {
        error.at(self.name(partition.topic()), partition.index())
    }

    /// Groups neighbouring entries by topic, as requests list them.
    pub(super) fn group<T>(
        &self,
        entries: impl Iterator<Item = (P, T)>,
    ) -> impl Iterator<Item = (TopicName, Vec<T>)> {
        let mut entries = entries.peekable();
        std::iter::from_fn(move || {
            let topic = entries.peek()?.0.topic();
            let same = std::iter::from_fn(|| entries.next_if(|(partition, _)| partition.topic() == topic));
            Some((self.name(topic).clone(), same.map(|(_, entry)| entry).collect()))
        })
    }
}
