//! [`ClusterApi`] on a real cluster.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;
use uuid::Uuid;

use super::{Attempt, ClusterApi, CommandProducer, Config, Description, NewTopic, Ranges, TopicRefusal};
use crate::engine::{Batch, Fault, Isolation, Layout, Offsets, Partition, Topic};
use crate::event::Record;
use crate::kafka::admin::quoted;
use crate::kafka::connection_errors::serve_events;
use crate::kafka::{Cluster, Names, Writer};

impl ClusterApi for Cluster {
    fn names(&self) -> &Names {
        &self.names
    }

    fn check_brokers(&self) -> Result<(), Fault> {
        Cluster::check_brokers(self)
    }

    fn describe(&self, topics: &[Topic]) -> Result<Vec<Option<Description>>, Fault> {
        Cluster::describe(self, topics)
    }

    fn configs(&self, topics: &[Topic]) -> Result<Vec<Config>, Fault> {
        Cluster::configs(self, topics)
    }

    fn create(&self, topics: &[NewTopic], attempt: Attempt) -> Result<Vec<Option<TopicRefusal>>, Fault> {
        let answers = Cluster::create(self, topics, attempt)?.into_iter().zip(topics);
        let refusals = answers.map(|(error, topic)| {
            let doing = format!("create the topic {}", topic.name);
            error.map(|error| TopicRefusal { quoted: quoted(&error), fault: self.admin_fault(&doing, error) })
        });
        Ok(refusals.collect())
    }

    fn grow(&self, topic: Topic, partitions: u32) -> Result<(), Fault> {
        Cluster::grow(self, topic, partitions)
    }

    fn set_config(&self, topic: Topic, name: &str, value: &str, attempt: Attempt) -> Result<(), Fault> {
        Cluster::set_config(self, topic, (name, value), attempt)
    }

    fn purge(&self, before: &Offsets) -> Result<(), Fault> {
        Cluster::purge(self, before)
    }

    fn ranges(&self, partitions: &[Partition], isolation: Isolation) -> Result<Ranges, Fault> {
        Ok(partitions.iter().copied().zip(self.bounds(partitions, isolation)?).collect())
    }

    fn offsets_at_time(&self, partitions: &[Partition], time_ms: i64) -> Result<Offsets, Fault> {
        Cluster::offsets_at_time(self, partitions, time_ms)
    }

    fn read(
        &self,
        ranges: &Ranges,
        visit: &mut dyn FnMut(Partition, i64, &Record) -> bool,
    ) -> Result<(), Fault> {
        // The error is `None` when `visit` has stopped the scan.
        let scanned = self.scan(ranges, |partition, offset, record| {
            visit(partition, offset, record).then_some(()).ok_or(None)
        });
        scanned.err().flatten().map_or(Ok(()), Err)
    }

    fn committed(&self, group: &str, partitions: &[Partition]) -> Result<Offsets, Fault> {
        Cluster::committed(self, group, partitions)
    }

    fn stable_offsets(&self, group: &str, partitions: &[Partition]) -> Result<Option<Offsets>, Fault> {
        Cluster::stable_offsets(self, group, partitions)
    }

    fn foreign_offsets(&self, group: &str, partitions: &[Partition]) -> Result<Option<Offsets>, Fault> {
        // Short-lived clients, since a client whose group is denied keeps asking for the coordinator.
        let cluster = Cluster::connect(self.connection.clone(), self.names.clone())?;
        may_describe(&cluster, group)?
            .then(|| <dyn ClusterApi>::await_offsets(&cluster, group, partitions))
            .transpose()
    }

    fn resume_offsets(&self, partitions: &[Partition]) -> Result<Offsets, Fault> {
        Cluster::resume_offsets(self, partitions)
    }

    fn commit(&self, group: &str, offsets: &Offsets) -> Result<(), Fault> {
        Cluster::commit(self, group, offsets)
    }

    fn member_count(&self, group: &str) -> Result<usize, Fault> {
        Ok(self.members(group)?.len())
    }

    fn send(&self, batch: &Batch) -> Result<(), Fault> {
        Writer::send(self, &Layout::default(), batch)
    }

    fn producer(
        &self,
        layout: &Layout,
        id: &str,
        group: &str,
    ) -> Result<Box<dyn CommandProducer + '_>, Fault> {
        Ok(Box::new(Writer::new(self, layout, id, group)?))
    }

    fn fault(&self, doing: &str, problem: &str) -> Fault {
        Cluster::fault(self, doing, problem)
    }

    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }

    fn elapsed(&self) -> Duration {
        static FIRST_CALL: LazyLock<Instant> = LazyLock::new(Instant::now);
        FIRST_CALL.elapsed()
    }

    fn new_uuid(&self) -> Uuid {
        Uuid::new_v4()
    }
}

impl CommandProducer for Writer {
    fn broker_time_ms(&mut self) -> Result<i64, Fault> {
        Writer::broker_time_ms(self, &[Topic::Reroute.at(0)])
    }

    fn max_batch_bytes(&self) -> usize {
        4 << 20
    }

    fn commit(&mut self, group: &str, batch: &Batch) -> Result<(), Fault> {
        self.commit_for(group, batch)
    }

    fn close(self: Box<Self>) {
        Writer::close(*self);
    }
}

/// For a denied group, librdkafka lets the request time out and reports the denial as an event.
/// Events show only between requests, so the first timeouts are short.
fn may_describe(cluster: &Cluster, group: &str) -> Result<bool, Fault> {
    let client = cluster.consumer(Some(group), Isolation::Uncommitted)?;
    let list = cluster.names.list([(Topic::FIRST_INPUT.at(0), Offset::Invalid)])?;
    for timeout in [250, 500, 1000, 2000, 4000].map(Duration::from_millis) {
        let Err(error) = client.committed_offsets(list.clone(), timeout) else { return Ok(true) };
        let mut errors = serve_events(&client).err().into_iter().chain([error]);
        if errors.any(|error| error.rdkafka_error_code() == Some(RDKafkaErrorCode::GroupAuthorizationFailed))
        {
            return Ok(false);
        }
    }
    Err(cluster.fault(&format!("read the offsets of the group {group}"), "timed out"))
}
