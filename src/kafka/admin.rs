//! Describing, creating and changing a component's topics.

use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;

use super::Cluster;
use super::faults::is_retriable_for_admin;
use super::native::{self, Attempt, Config, Description, NewTopic};
use crate::engine::{Fault, Offsets, Topic};
use crate::wire::TIMEOUT;

/// Creating hundreds of partitions takes a while.
const CHANGE_TIMEOUT: Duration = TIMEOUT.saturating_mul(3);

/// A broker's refusal that no retry cures.
pub type Refusal = native::Error;

impl Cluster {
    /// `None` for a topic that does not exist.
    pub fn describe(&self, topics: &[Topic]) -> Result<Vec<Option<Description>>, Fault> {
        let names: Vec<_> = topics.iter().map(|&topic| self.names.topic(topic)).collect();
        let admin = self.admin()?;
        let answers = native::describe_topics(admin.client(), &names, TIMEOUT).map_err(|error| {
            self.fault(&format!("reach the brokers at {}", self.connection.brokers), error)
        })?;
        let interpret = |(name, answer): (&&str, Result<_, native::Error>)| match answer {
            Ok(description) => Ok(Some(description)),
            Err(error) if error.code == RDKafkaErrorCode::UnknownTopicOrPartition => Ok(None),
            Err(error) => Err(self.failed_with(&format!("describe the topic {name}"), error.code)),
        };
        names.iter().zip(answers).map(interpret).collect()
    }

    pub(crate) fn configs(&self, topics: &[Topic]) -> Result<Vec<Config>, Fault> {
        let names: Vec<_> = topics.iter().map(|&topic| self.names.topic(topic)).collect();
        let admin = self.admin()?;
        let answers = native::describe_configs(admin.client(), &names, TIMEOUT)
            .map_err(|error| self.admin_fault("read topic settings", error))?;
        let interpret = |(name, answer): (&&str, Result<_, native::Error>)| {
            answer.map_err(|error| match error.code {
                RDKafkaErrorCode::TopicAuthorizationFailed => Fault::Fatal(format!(
                    "not authorized to read the settings of {name}. Grant DescribeConfigs on it"
                )),
                RDKafkaErrorCode::UnknownTopicOrPartition => {
                    Fault::Kafka(format!("the topic {name} has gone"))
                }
                // A running gate asks this all the time, and must not stop for one unexpected error.
                _ => self.fault(&format!("read the settings of {name}"), error),
            })
        };
        names.iter().zip(answers).map(interpret).collect()
    }

    /// Returns each topic's refusal, if any. An existing topic is none, since instances race to create it.
    pub(crate) fn create(
        &self,
        topics: &[NewTopic],
        attempt: Attempt,
    ) -> Result<Vec<Option<Refusal>>, Fault> {
        let admin = self.admin()?;
        let answers = native::create_topics(admin.client(), topics, attempt, CHANGE_TIMEOUT)
            .map_err(|error| self.admin_fault("create topics", error))?;
        // With too few brokers there, the others may be restarting.
        let lacks_brokers = |topic: &NewTopic| {
            let metadata = admin.fetch_metadata(Some(self.names.topic(Topic::FIRST_INPUT)), TIMEOUT).ok();
            metadata.is_none_or(|metadata| metadata.brokers().len() < topic.replicas as usize)
        };
        let interpret = |(topic, answer): (&NewTopic, Result<(), native::Error>)| match answer.err() {
            Some(error) if error.code == RDKafkaErrorCode::TopicAlreadyExists => Ok(None),
            Some(error)
                if is_retriable_for_admin(error.code)
                    || (error.code == RDKafkaErrorCode::InvalidReplicationFactor && lacks_brokers(topic)) =>
            {
                Err(self.fault(&format!("create the topic {}", topic.name), error))
            }
            refusal => Ok(refusal),
        };
        topics.iter().zip(answers).map(interpret).collect()
    }

    pub(crate) fn grow(&self, topic: Topic, partitions: u32) -> Result<(), Fault> {
        let (admin, name) = (self.admin()?, self.names.topic(topic));
        match native::create_partitions(admin.client(), name, partitions, CHANGE_TIMEOUT) {
            // Another process may have been quicker.
            Err(error) if self.describe(&[topic])?.remove(0).is_none_or(|it| it.partitions < partitions) => {
                Err(self.admin_fault(&format!("add partitions to {name}"), error))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn set_config(
        &self,
        topic: Topic,
        (name, value): (&str, &str),
        attempt: Attempt,
    ) -> Result<(), Fault> {
        let (admin, topic) = (self.admin()?, self.names.topic(topic));
        native::set_topic_config(admin.client(), topic, (name, value), attempt, TIMEOUT)
            .map_err(|error| self.admin_fault(&format!("set {name}={value} on {topic}"), error))
    }

    /// Deletes the records before these offsets.
    pub fn purge(&self, before: &Offsets) -> Result<(), Fault> {
        if before.is_empty() {
            return Ok(());
        }
        let (admin, list) = (self.admin()?, self.names.offset_list(before)?);
        let deleted = native::delete_records(admin.client(), &list, CHANGE_TIMEOUT);
        let deleted = deleted.map_err(|error| self.failed_with("delete records", error.code))?;
        deleted.map_err(|error| self.fault("delete records", error))
    }
}

pub(crate) fn quoted(refusal: &Refusal) -> String {
    format!("{:?} ({:?})", refusal.to_string(), refusal.code)
}
