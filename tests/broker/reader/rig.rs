//! A reader by itself, and proxies that make one real broker look like several.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use dedup_gate::engine::{Chunk, Partition, Topic};
use dedup_gate::kafka::{ConnectionConfig, Names, Reader};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{BrokerId, FetchRequest, MetadataRequest};

use crate::support::{PATIENCE, Pipeline, Proxy, Record, within};

pub type Properties<'a> = &'a [(&'a str, &'a str)];

pub const FIRST: Partition = Partition { topic: Topic::FIRST_INPUT, number: 0 };
pub const SECOND: Partition = Partition { topic: Topic::FIRST_INPUT, number: 1 };

pub fn connection(brokers: &str, properties: Properties) -> ConnectionConfig {
    let properties = properties.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    ConnectionConfig::new(brokers, properties)
}

pub fn names(pipeline: &Pipeline) -> Names {
    Names::new(&pipeline.component).with_inputs(&[&pipeline.input])
}

/// Each in a batch of its own.
pub fn send(pipeline: &Pipeline, partition: Partition, count: usize) {
    let records = vec![Record::new("x").in_partition(partition.number as i32); count];
    pipeline.cluster.writer(&[("batch.num.messages", "1")]).send_all(&pipeline.input, records);
}

/// The offsets that it read on the way to `end`, and the error that stopped it, if any did.
#[track_caller]
pub fn try_read(
    reader: &mut Reader,
    (partition, end): (Partition, i64),
    limit: Duration,
) -> (Vec<i64>, Option<String>) {
    let mut offsets = Vec::new();
    let error = within(limit, &format!("offset {end} of {partition}"), || {
        let mut chunk = Chunk::default();
        if let Err(error) = reader.read(&mut chunk) {
            return Some(Some(error.to_string()));
        }
        offsets.extend(chunk.fetched.iter().filter(|it| it.partition == partition).map(|it| it.offset));
        (reader.positions()[&partition] >= end).then_some(None)
    });
    (offsets, error)
}

#[track_caller]
pub fn assert_reads(reader: &mut Reader, partition: Partition, offsets: std::ops::Range<i64>) {
    assert_eq!(try_read(reader, (partition, offsets.end), PATIENCE), (offsets.collect(), None));
}

#[track_caller]
pub fn assert_fails(reader: &mut Reader, partition: Partition, words: &str) {
    let (offsets, error) = try_read(reader, (partition, reader.positions()[&partition] + 1), PATIENCE);
    assert!(
        offsets.is_empty() && error.as_ref().is_some_and(|it| it.contains(words)),
        "{offsets:?} {error:?}"
    );
}

pub fn freeze() {
    thread::sleep(PATIENCE);
}

/// Two proxies, which their metadata presents as the brokers 0 and 1.
pub struct Fronts {
    pub proxies: [Proxy; 2],
    pub names: Names,
    view: Arc<Mutex<View>>,
}

#[derive(Clone, Copy)]
pub struct View {
    pub ports: [u16; 2],
    /// Of the first two partitions.
    pub leaders: [i32; 2],
    pub epoch: Option<i32>,
    pub has_topic_ids: bool,
    pub times_shown: usize,
}

impl Fronts {
    pub fn new(pipeline: &Pipeline) -> Self {
        let port = pipeline.cluster.brokers().rsplit(':').next().unwrap().parse().unwrap();
        let proxies = [Proxy::default(), Proxy::default()];
        let ports = proxies.each_ref().map(|proxy| proxy.forward_to(port));
        let view = View { ports, leaders: [0, 0], epoch: None, has_topic_ids: true, times_shown: 0 };
        let view = Arc::new(Mutex::new(view));
        for (proxy, view) in proxies.iter().zip([view.clone(), view.clone()]) {
            proxy.rewrite::<MetadataRequest>(move |_, answer| {
                let (mut view, Some(real)) = (view.lock().unwrap(), answer.brokers.pop()) else { return };
                view.times_shown += 1;
                let front =
                    |(id, port): (_, u16)| real.clone().with_node_id(BrokerId(id)).with_port(port.into());
                answer.brokers = (0..).zip(view.ports).map(front).collect();
                for topic in &mut answer.topics {
                    topic.topic_id = if view.has_topic_ids { topic.topic_id } else { Default::default() };
                    for partition in topic.partitions.iter_mut().filter(|it| it.leader_id.0 >= 0) {
                        partition.leader_id = BrokerId(view.leaders[partition.partition_index as usize % 2]);
                        partition.leader_epoch = view.epoch.unwrap_or(partition.leader_epoch);
                        partition.isr_nodes = vec![BrokerId(0), BrokerId(1)];
                    }
                }
            });
        }
        Self { proxies, names: names(pipeline), view }
    }

    pub fn view<T>(&self, change: impl FnOnce(&mut View) -> T) -> T {
        change(&mut self.view.lock().unwrap())
    }

    pub fn address(&self, broker: usize) -> String {
        format!("127.0.0.1:{}", self.view(|view| view.ports[broker]))
    }

    pub fn connection(&self, properties: Properties) -> ConnectionConfig {
        connection(&self.address(0), properties)
    }

    /// From offset 0.
    pub fn reader(&self, partitions: &[Partition], properties: Properties) -> Reader {
        let mut reader = Reader::new(&self.connection(properties), &self.names).unwrap();
        reader.start(&partitions.iter().map(|&partition| (partition, 0)).collect());
        reader
    }

    /// Lets `change` alter each partition's share of that broker's answers.
    pub fn alter(
        &self,
        broker: usize,
        change: impl Fn(&FetchRequest, &mut PartitionData) + Send + Sync + 'static,
    ) {
        self.proxies[broker].rewrite::<FetchRequest>(move |request, answer| {
            answer.responses.iter_mut().flat_map(|it| &mut it.partitions).for_each(|it| change(request, it));
        });
    }
}
