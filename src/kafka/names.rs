//! A component's names in Kafka.

use rdkafka::{Offset, TopicPartitionList};

use crate::engine::{Fault, Offsets, Partition, Topic};

#[derive(Clone, Debug)]
pub struct Names {
    component: String,
    /// Indexed by [`Topic::index`]. Empty for a topic that is not in use.
    topics: Vec<String>,
}

impl Names {
    pub const OWN_TOPICS: [Topic; 5] =
        [Topic::Meta, Topic::Changelog, Topic::Reroute, Topic::Ignored, Topic::DeadLetter];

    pub fn new(component: &str) -> Self {
        let mut names =
            Self { component: component.into(), topics: vec![String::new(); Topic::WRITTEN.len()] };
        for topic in Self::OWN_TOPICS {
            names.topics[topic.index()] = names.own(topic.name());
        }
        names
    }

    pub fn with(mut self, topic: Topic, name: Option<&str>) -> Self {
        self.topics[topic.index()] = name.unwrap_or_default().into();
        self
    }

    pub fn with_inputs(mut self, names: &[&str]) -> Self {
        self.topics.splice(Topic::WRITTEN.len().., names.iter().map(|&name| name.into()));
        self
    }

    pub fn input_names(&self) -> &[String] {
        &self.topics[Topic::WRITTEN.len()..]
    }

    pub fn inputs(&self) -> impl Iterator<Item = Topic> + use<> {
        (0..self.input_names().len() as u16).map(Topic::Input)
    }

    pub fn input_named(&self, name: &str) -> Option<Topic> {
        self.inputs().find(|&input| self.topic(input) == name)
    }

    /// For messages.
    pub fn describe(&self, partition: Partition) -> String {
        partition.describe(self.topic(partition.topic))
    }

    pub fn component(&self) -> &str {
        &self.component
    }

    /// A name under the prefix that one ACL covers.
    pub fn own(&self, suffix: &str) -> String {
        format!("dedup-gate.{}.{suffix}", self.component)
    }

    /// The gate's consumer group.
    pub fn group(&self) -> String {
        self.own("run")
    }

    pub fn topic(&self, topic: Topic) -> &str {
        &self.topics[topic.index()]
    }

    pub fn in_use(&self) -> impl Iterator<Item = Topic> {
        self.inputs().chain(Topic::WRITTEN).filter(|&topic| !self.topic(topic).is_empty())
    }

    pub(crate) fn list(
        &self,
        offsets: impl IntoIterator<Item = (Partition, Offset)>,
    ) -> Result<TopicPartitionList, Fault> {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in offsets {
            let mut entry = list.add_partition(self.topic(partition.topic), partition.number as i32);
            entry.set_offset(offset).map_err(|error| Fault::Kafka(format!("{partition}: {error}")))?;
        }
        Ok(list)
    }

    pub(crate) fn offset_list(&self, offsets: &Offsets) -> Result<TopicPartitionList, Fault> {
        self.list(offsets.iter().map(|(&partition, &offset)| (partition, Offset::Offset(offset))))
    }

    /// The entries that hold a number. An entry's error fails them all, so that it is never taken
    /// for a missing offset.
    pub(crate) fn offsets(&self, list: &TopicPartitionList) -> Result<Offsets, Fault> {
        let mut offsets = Offsets::new();
        for entry in list.elements() {
            let (name, partition) = (entry.topic(), entry.partition());
            entry
                .error()
                .map_err(|error| Fault::Kafka(format!("partition {partition} of {name}: {error}")))?;
            if let Some(topic) = self.in_use().find(|&topic| self.topic(topic) == name)
                && let Offset::Offset(offset) = entry.offset()
            {
                offsets.insert(topic.at(partition as u32), offset);
            }
        }
        Ok(offsets)
    }
}
