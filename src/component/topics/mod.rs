//! Creating a component's topics, and checking that their settings are safe.

mod creation;
mod required;

use std::time::Duration;

use tracing::{info, warn};

use super::cluster::{Attempt, ClusterApi, Config, Description};
use crate::engine::{Fault, Topic, TopicLimits};
pub use creation::create;
use required::{MIN_IN_SYNC, RETENTION_MS, Requirement, TIMESTAMP_TYPE, number, value};

/// How long a broker may take to hear of a new topic or partition.
const METADATA_DELAY: Duration = Duration::from_secs(2);
/// The topics with a partition for each shard.
const SHARDED: [Topic; 4] = [Topic::Changelog, Topic::Reroute, Topic::Ignored, Topic::DeadLetter];

/// Creates the topics in use that are missing.
pub fn create_missing(cluster: &dyn ClusterApi, shards: u32, retention_ms: i64) -> Result<(), Fault> {
    let missing = missing(cluster, &Vec::from_iter(cluster.names().in_use()))?;
    if missing.is_empty() {
        return Ok(());
    }
    for warning in create(cluster, &missing, shards, retention_ms, Attempt::Real)? {
        warn!("{warning}");
    }
    let names = Vec::from_iter(missing.iter().map(|&topic| cluster.names().topic(topic)));
    if let Some(late) = await_descriptions(cluster, &missing, 1)?.iter().position(Option::is_none) {
        return Err(Fault::Kafka(format!("the new topic {} is not there yet", names[late])));
    }
    info!("Created {}", names.join(", "));
    Ok(())
}

/// Gives the gate's topics a partition for each of `shards`.
pub fn grow(cluster: &dyn ClusterApi, shards: u32) -> Result<(), Fault> {
    for topic in SHARDED {
        if cluster.description(topic)?.partitions < shards {
            cluster.grow(topic, shards)?;
        }
    }
    await_descriptions(cluster, &SHARDED, shards).map(drop)
}

pub fn missing(cluster: &dyn ClusterApi, topics: &[Topic]) -> Result<Vec<Topic>, Fault> {
    let described = topics.iter().zip(cluster.describe(topics)?);
    Ok(described.filter_map(|(&topic, description)| description.is_none().then_some(topic)).collect())
}

/// Describes the topics, after a short wait for any that is missing or has fewer than `partitions`.
pub fn await_descriptions(
    cluster: &dyn ClusterApi,
    topics: &[Topic],
    partitions: u32,
) -> Result<Vec<Option<Description>>, Fault> {
    let is_ready = |topic: &Option<Description>| topic.as_ref().is_some_and(|it| it.partitions >= partitions);
    let ready = cluster.poll(METADATA_DELAY, || {
        Ok(Some(cluster.describe(topics)?).filter(|all| all.iter().all(is_ready)))
    })?;
    ready.map_or_else(|| cluster.describe(topics), Ok)
}

/// Refuses unsafe settings, and returns each topic's limits. For a deleted topic it fails with
/// [`Fault::Rebalanced`]: the recovery that follows decides whether the gate can do without the topic.
pub fn check(
    cluster: &dyn ClusterApi,
    topics: &[Topic],
    shards: u32,
    retention_ms: i64,
) -> Result<Vec<TopicLimits>, Fault> {
    let mut limits = vec![TopicLimits::default(); Topic::WRITTEN.len() + cluster.names().inputs().count()];
    let descriptions = await_descriptions(cluster, topics, 1)?;
    let descriptions: Vec<_> = descriptions.into_iter().collect::<Option<_>>().ok_or(Fault::Rebalanced)?;
    for ((&topic, Description { partitions, .. }), config) in
        topics.iter().zip(descriptions).zip(cluster.configs(topics)?)
    {
        let unmet = unmet(topic, &config, retention_ms);
        let mut lacks = Vec::from_iter(unmet.iter().map(|requirement| requirement.against(&config)));
        if SHARDED.contains(&topic) && partitions < shards {
            lacks.push(format!("{shards} partitions (not {partitions})"));
        }
        if !lacks.is_empty() {
            let why = unmet.first().map(|requirement| {
                format!(
                    ", or {}. A cluster that refuses this setting cannot keep the gate's guarantees",
                    requirement.reason()
                )
            });
            return Err(Fault::Fatal(format!(
                "the topic {} is unsafe as it is. Give it {}{}",
                cluster.names().topic(topic),
                lacks.join(", "),
                why.unwrap_or_default()
            )));
        }
        limits[topic.index()].partitions = partitions;
        if !topic.is_input() {
            read_limits(&config, &mut limits[topic.index()]);
        }
    }
    Ok(limits)
}

fn unmet(topic: Topic, config: &Config, retention_ms: i64) -> Vec<Requirement> {
    required::of(topic, retention_ms).into_iter().filter(|requirement| !requirement.is_met(config)).collect()
}

/// A warning if the output or the incident topic is less durable than the gate's own topics.
pub fn durability_warning(cluster: &dyn ClusterApi, topic: Topic) -> Result<Option<String>, Fault> {
    if !matches!(topic, Topic::Output | Topic::Incident) {
        return Ok(None);
    }
    let (input, description) = (cluster.description(Topic::FIRST_INPUT)?, cluster.description(topic)?);
    let configs = cluster.configs(&[Topic::FIRST_INPUT, topic])?;
    let in_sync = required::in_sync_replicas(&configs[0], input.replicas.max(description.replicas));
    let config = &configs[1];
    let election = Requirement::clean_election();
    let lacks = [
        (!election.is_met(config)).then(|| election.against(config)),
        (i64::from(description.replicas) < in_sync)
            .then(|| format!("{} replicas (not {})", input.replicas, description.replicas)),
        number(config, MIN_IN_SYNC)
            .filter(|&least| least < in_sync)
            .map(|least| format!("{MIN_IN_SYNC}={in_sync} (not {least})")),
    ];
    let lacks = Vec::from_iter(lacks.into_iter().flatten());
    Ok((!lacks.is_empty()).then(|| {
        format!(
            "When a broker fails, {} can lose records that the gate will not write again. Give it {}",
            cluster.names().topic(topic),
            lacks.join(", ")
        )
    }))
}

fn read_limits(config: &Config, limits: &mut TopicLimits) {
    limits.max_bytes = number(config, "max.message.bytes").map_or(usize::MAX, |bytes| bytes as usize);
    limits.compacted = value(config, "cleanup.policy").is_some_and(|policy| policy.contains("compact"));
    limits.restamps = value(config, TIMESTAMP_TYPE) == Some("LogAppendTime");
    if !limits.restamps {
        let limit = |name| {
            number(config, name).or(number(config, "message.timestamp.difference.max.ms")).unwrap_or(i64::MAX)
        };
        limits.max_ahead_ms = limit("message.timestamp.after.max.ms");
        limits.max_behind_ms = limit("message.timestamp.before.max.ms");
    }
}

/// Makes the changelog and the ignored topic keep records for a longer `state.retention`.
pub fn lengthen_retention(
    cluster: &dyn ClusterApi,
    retention_ms: i64,
    attempt: Attempt,
) -> Result<(), Fault> {
    let topics = [Topic::Changelog, Topic::Ignored];
    for (topic, config) in topics.into_iter().zip(cluster.configs(&topics)?) {
        for requirement in
            unmet(topic, &config, retention_ms).iter().filter(|requirement| requirement.name == RETENTION_MS)
        {
            cluster.set_config(topic, requirement.name, &requirement.value, attempt)?;
        }
    }
    Ok(())
}
