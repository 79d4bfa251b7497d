//! Questions to the cluster about one component's topics and groups, and changes to them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::Offset;
use rdkafka::admin::{
    AdminClient, AdminOptions, ConfigEntry, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
    TopicResult,
};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use tokio::runtime::Runtime;

use super::causes::{Causes, drop_in_background, serve_events};
use super::connection::{TIMEOUT, cannot_create, isolation_level};
use super::native::{self, Description};
use super::{Connection, Names};
use crate::gate::{Fault, Isolation, Offsets, Place, Topic};

/// Short, since the gate has the group to attend to between tries.
const STABLE_WAIT: Duration = Duration::from_millis(1000);

/// Between tries, while brokers hear of a change.
pub(super) const SETTLING_PAUSES_MS: [u64; 7] = [10, 20, 50, 100, 300, 500, 1000];
const LEADERLESS: [RDKafkaErrorCode; 5] = {
    use RDKafkaErrorCode::*;
    [NotLeaderForPartition, LeaderNotAvailable, OffsetNotAvailable, UnknownTopicOrPartition, UnknownPartition]
};

pub type Config = BTreeMap<String, ConfigEntry>;
pub type NewConfig = Vec<(&'static str, String)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Creation {
    Real,
    /// The broker only says whether it would create the topics.
    Trial,
}

/// Clones share their clients.
#[derive(Clone)]
pub struct Cluster {
    pub names: Names,
    pub(super) connection: Connection,
    pub(super) causes: Causes,
    clients: Arc<Clients>,
}

/// A consumer that only asks for offsets.
type Asker = BaseConsumer<Causes>;
/// By group and isolation.
type Askers = BTreeMap<(Option<String>, Isolation), Arc<Asker>>;

struct Clients {
    admin: Option<AdminClient<Causes>>,
    askers: Mutex<Askers>,
    runtime: Runtime,
}

impl Drop for Clients {
    fn drop(&mut self) {
        drop_in_background((self.admin.take(), std::mem::take(&mut self.askers)));
    }
}

impl Cluster {
    /// Waits for no broker.
    pub fn connect(connection: Connection, names: Names) -> Result<Self, Fault> {
        let causes = Causes::default();
        let admin = connection.config(&[], &[]).create_with_context(causes.clone()).map_err(cannot_create)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .map_err(|error| causes.fault("start", error))?;
        let clients = Arc::new(Clients { admin: Some(admin), askers: Mutex::default(), runtime });
        let cluster = Self { names, connection, causes, clients };
        // It connects while the first question is asked, and so learns why if that fails.
        cluster.asker(None, Isolation::Uncommitted)?;
        Ok(cluster)
    }

    /// `None` for a topic that does not exist.
    pub fn describe(&self, topics: &[Topic]) -> Result<Vec<Option<Description>>, Fault> {
        let names: Vec<_> = topics.iter().map(|&topic| self.names.topic(topic)).collect();
        let asker = self.asker(None, Isolation::Uncommitted)?;
        let answers = native::describe_topics(asker.client(), &names, TIMEOUT).map_err(|error| {
            self.fault(&format!("reach the brokers at {}", self.connection.brokers), error)
        })?;
        let interpret = |(name, answer): (&&str, Result<_, native::Error>)| match answer {
            Ok(description) => Ok(Some(description)),
            Err(error) if error.code == RDKafkaErrorCode::UnknownTopicOrPartition => Ok(None),
            Err(error) => Err(self.denied_or_failed(&format!("describe the topic {name}"), error.code)),
        };
        names.iter().zip(answers).map(interpret).collect()
    }

    /// For a topic that must exist.
    pub fn description(&self, topic: Topic) -> Result<Description, Fault> {
        self.describe(&[topic])?.remove(0).ok_or_else(|| {
            let (role, name) = (topic.name(), self.names.topic(topic));
            Fault::Refused(format!("the {role} topic {name} does not exist. Check its name, or create it"))
        })
    }

    pub fn configs(&self, topics: &[Topic]) -> Result<Vec<Config>, Fault> {
        let wanted: Vec<_> =
            topics.iter().map(|&topic| ResourceSpecifier::Topic(self.names.topic(topic))).collect();
        let answers =
            self.admin("read topic settings", |admin, options| admin.describe_configs(&wanted, &options))?;
        let interpret = |(&topic, answer): (&Topic, rdkafka::admin::ConfigResourceResult)| {
            // A refusal arrives as a topic without settings.
            let entries = answer.ok().map(|resource| resource.entries).filter(|entries| !entries.is_empty());
            let entries = entries.ok_or_else(|| {
                let name = self.names.topic(topic);
                Fault::Kafka(format!("cannot read the settings of {name}. Grant DescribeConfigs on it"))
            })?;
            Ok(entries.into_iter().map(|entry| (entry.name.clone(), entry)).collect())
        };
        topics.iter().zip(answers).map(interpret).collect()
    }

    /// Another instance may be creating the same topics.
    pub fn create(
        &self,
        topics: &[(Topic, u32, NewConfig)],
        replicas: u32,
        creation: Creation,
    ) -> Result<(), Fault> {
        let topics: Vec<_> = (topics.iter())
            .map(|(topic, partitions, config)| {
                let new = NewTopic::new(
                    self.names.topic(*topic),
                    *partitions as i32,
                    TopicReplication::Fixed(replicas as i32),
                );
                config.iter().fold(new, |new, (name, value)| new.set(name, value))
            })
            .collect();
        let results = self.admin("create topics", |admin, options| {
            admin.create_topics(&topics, &options.validate_only(creation == Creation::Trial))
        })?;
        self.check_each("create the topic", results, RDKafkaErrorCode::TopicAlreadyExists)
    }

    pub fn grow(&self, topic: Topic, partitions: u32) -> Result<(), Fault> {
        let wanted = [NewPartitions::new(self.names.topic(topic), partitions as usize)];
        let results =
            self.admin("add partitions", |admin, options| admin.create_partitions(&wanted, &options))?;
        self.check_each("add partitions to", results, RDKafkaErrorCode::InvalidPartitions)
    }

    pub fn set_config(&self, topic: Topic, name: &str, value: &str) -> Result<(), Fault> {
        let (asker, topic) = (self.asker(None, Isolation::Uncommitted)?, self.names.topic(topic));
        native::set_topic_config(asker.client(), topic, (name, value), TIMEOUT)
            .map_err(|error| self.denied_or_failed(&format!("set {name}={value} on {topic}"), error.code))
    }

    /// Deletes the records before these offsets.
    pub fn purge(&self, before: &Offsets) -> Result<(), Fault> {
        if before.is_empty() {
            return Ok(());
        }
        let list = self.names.offset_list(before)?;
        self.names
            .offsets(&self.admin("delete records", |admin, options| admin.delete_records(&list, &options))?)
            .map(drop)
    }

    /// Each place's first offset and its end.
    pub fn bounds(&self, places: &[Place], isolation: Isolation) -> Result<Vec<Range<i64>>, Fault> {
        let starts = self.offsets_at(places, Offset::Beginning, isolation)?;
        let ends = self.ends(places, isolation)?;
        let bounds = |place| Some(*starts.get(place)?..*ends.get(place)?);
        let unknown = |place| Fault::Kafka(format!("cannot list the offsets of {place}"));
        places.iter().map(|place| bounds(place).ok_or_else(|| unknown(place))).collect()
    }

    pub fn ends(&self, places: &[Place], isolation: Isolation) -> Result<Offsets, Fault> {
        let ends = self.offsets_at(places, Offset::End, isolation)?;
        match places.iter().find(|place| !ends.contains_key(place)) {
            Some(place) => Err(Fault::Kafka(format!("cannot find the end of {place}"))),
            None => Ok(ends),
        }
    }

    /// The first offset at or after a time, for the places that have one.
    pub fn offsets_at_time(&self, places: &[Place], time_ms: i64) -> Result<Offsets, Fault> {
        self.offsets_at(places, Offset::Offset(time_ms.max(0)), Isolation::Committed)
    }

    fn offsets_at(&self, places: &[Place], time: Offset, isolation: Isolation) -> Result<Offsets, Fault> {
        if places.is_empty() {
            return Ok(Offsets::new());
        }
        let list = self.names.list(places.iter().map(|&place| (place, time)))?;
        let asker = self.asker(None, isolation)?;
        let mut pauses = SETTLING_PAUSES_MS.into_iter().map(Duration::from_millis);
        loop {
            let answer = asker.offsets_for_times(list.clone(), TIMEOUT);
            let error = match &answer {
                Ok(list) => list.elements().iter().find_map(|entry| entry.error().err()),
                Err(error) => Some(error.clone()),
            };
            // A new partition or a new leader takes a moment to answer.
            let code = error.as_ref().and_then(KafkaError::rdkafka_error_code);
            match pauses.next() {
                Some(pause) if code.is_some_and(|code| LEADERLESS.contains(&code)) => thread::sleep(pause),
                _ => return self.names.offsets(&answer.map_err(|error| self.fault("list offsets", error))?),
            }
            // librdkafka would go by its last word on a missing partition or leader for minutes.
            for topic in BTreeSet::from_iter(places.iter().map(|place| place.topic)) {
                let refreshed = asker.fetch_metadata(Some(self.names.topic(topic)), TIMEOUT);
                refreshed.map_err(|error| self.fault("list offsets", error))?;
            }
        }
    }

    /// The group's last committed offsets, whatever transactions are open.
    pub fn committed(&self, group: &str, places: &[Place]) -> Result<Offsets, Fault> {
        self.fetch_offsets(group, places, Isolation::Uncommitted, TIMEOUT)?
            .ok_or_else(|| self.fault(&format!("read the offsets of the group {group}"), "timed out"))
    }

    /// `None` while an open transaction holds one of them.
    pub fn stable_offsets(&self, group: &str, places: &[Place]) -> Result<Option<Offsets>, Fault> {
        self.fetch_offsets(
            group,
            places,
            Isolation::Committed,
            STABLE_WAIT.max(self.connection.session_timeout() / 4),
        )
    }

    fn fetch_offsets(
        &self,
        group: &str,
        places: &[Place],
        isolation: Isolation,
        wait: Duration,
    ) -> Result<Option<Offsets>, Fault> {
        use RDKafkaErrorCode::{OperationTimedOut, UnstableOffsetCommit};
        if places.is_empty() {
            return Ok(Some(Offsets::new()));
        }
        let list = self.names.list(places.iter().map(|&place| (place, Offset::Invalid)))?;
        let is_unstable = |error: &KafkaError| {
            matches!(error.rdkafka_error_code(), Some(OperationTimedOut | UnstableOffsetCommit))
        };
        match self.asker(Some(group), isolation)?.committed_offsets(list, wait) {
            Ok(list)
                if list
                    .elements()
                    .iter()
                    .any(|entry| entry.error().is_err_and(|error| is_unstable(&error))) =>
            {
                Ok(None)
            }
            Ok(list) => self.names.offsets(&list).map(Some),
            Err(error) if is_unstable(&error) => Ok(None),
            Err(error) => Err(self.failed(&format!("read the offsets of the group {group}"), error)),
        }
    }

    /// Fails with [`Fault::Rebalanced`] while the group has members.
    pub fn commit(&self, group: &str, offsets: &Offsets) -> Result<(), Fault> {
        let committed = self
            .asker(Some(group), Isolation::Uncommitted)?
            .commit(&self.names.offset_list(offsets)?, CommitMode::Sync);
        committed.map_err(|error| match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::UnknownMemberId) => Fault::Rebalanced,
            _ => self.failed(&format!("set the offsets of the group {group}"), error),
        })
    }

    /// The client id of each member. It asks every broker, since librdkafka's request to the group's
    /// coordinator alone can abort the process.
    pub fn members(&self, group: &str) -> Result<Vec<String>, Fault> {
        let listed = self.asker(None, Isolation::Uncommitted)?.fetch_group_list(Some(group), TIMEOUT);
        let listed = listed.map_err(|error| self.failed(&format!("describe the group {group}"), error))?;
        let members = listed.groups().iter().flat_map(|group| group.members());
        Ok(members.map(|member| member.client_id().to_owned()).collect())
    }

    /// Makes the client on first use, so calling it early lets it connect in the meantime.
    pub(super) fn asker(&self, group: Option<&str>, isolation: Isolation) -> Result<Arc<Asker>, Fault> {
        let mut askers = self.clients.askers.lock();
        let key = (group.map(str::to_owned), isolation);
        if let Some(asker) = askers.get(&key) {
            return Ok(asker.clone());
        }
        let mut config =
            self.connection.config(&[], &[isolation_level(isolation), ("enable.auto.commit", "false")]);
        if let Some(group) = group {
            config.set("group.id", group);
        }
        let asker = Arc::new(config.create_with_context(self.causes.clone()).map_err(cannot_create)?);
        Ok(askers.entry(key).or_insert(asker).clone())
    }

    fn admin<'a, T, F: Future<Output = KafkaResult<T>>>(
        &'a self,
        doing: &str,
        ask: impl FnOnce(&'a AdminClient<Causes>, AdminOptions) -> F,
    ) -> Result<T, Fault> {
        let admin = self.clients.admin.as_ref().ok_or_else(|| self.fault(doing, "closed"))?;
        // Creating hundreds of partitions takes a while.
        let options =
            AdminOptions::new().request_timeout(Some(TIMEOUT * 3)).operation_timeout(Some(TIMEOUT * 2));
        self.clients.runtime.block_on(ask(admin, options)).map_err(|error| self.failed(doing, error))
    }

    fn check_each(
        &self,
        doing: &str,
        results: Vec<TopicResult>,
        harmless: RDKafkaErrorCode,
    ) -> Result<(), Fault> {
        let failure = results.into_iter().filter_map(Result::err).find(|(_, code)| *code != harmless);
        failure.map_or(Ok(()), |(name, code)| Err(self.denied_or_failed(&format!("{doing} {name}"), code)))
    }

    fn failed(&self, doing: &str, error: KafkaError) -> Fault {
        match error.rdkafka_error_code() {
            Some(code) => self.denied_or_failed(doing, code),
            None => self.fault(doing, error),
        }
    }

    fn denied_or_failed(&self, doing: &str, code: RDKafkaErrorCode) -> Fault {
        use RDKafkaErrorCode::{
            GroupAuthorizationFailed, InvalidConfig, PolicyViolation, TopicAuthorizationFailed,
        };
        match code {
            TopicAuthorizationFailed | GroupAuthorizationFailed => Fault::Refused(format!(
                "not authorized to {doing}. Grant the ACLs that docs/security.md lists"
            )),
            InvalidConfig | PolicyViolation => Fault::Refused(format!(
                "the cluster does not let the gate {doing}: {code}. Do it by hand, as docs/operations.md describes"
            )),
            _ => self.fault(doing, code),
        }
    }

    pub(super) fn fault(&self, doing: &str, error: impl Display) -> Fault {
        self.hear_errors();
        self.causes.fault(doing, error)
    }

    /// The askers queue their errors until they are polled.
    pub(super) fn hear_errors(&self) {
        for asker in self.clients.askers.lock().values() {
            let _ = serve_events(asker);
        }
    }
}
