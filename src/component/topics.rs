//! Checking a component's topics, and keeping them fit for it.

use std::thread;

use tracing::{info, warn};

pub use super::creation::create;
use super::needs::{self, MIN_IN_SYNC, Need, RETENTION_MS, TIMESTAMP_TYPE, number, value};
use crate::engine::{Fault, Topic, TopicLimits};
use crate::kafka::native::Config;
use crate::kafka::{Attempt, Cluster, Description, metadata_backoff};

/// The topics with a partition for each shard.
const SHARDED: [Topic; 4] = [Topic::Changelog, Topic::Reroute, Topic::Ignored, Topic::DeadLetter];

/// Creates the topics in use that are missing.
pub fn create_missing(cluster: &Cluster, shards: u32, retention_ms: i64) -> Result<(), Fault> {
    let missing = missing(cluster, &Vec::from_iter(cluster.names.in_use()))?;
    if missing.is_empty() {
        return Ok(());
    }
    for shortfall in create(cluster, &missing, shards, retention_ms, Attempt::Real)? {
        warn!("{shortfall}");
    }
    let names = Vec::from_iter(missing.iter().map(|&topic| cluster.names.topic(topic)));
    if let Some(late) = described(cluster, &missing, 1)?.iter().position(Option::is_none) {
        return Err(Fault::Kafka(format!("the new topic {} is not there yet", names[late])));
    }
    info!("Created {}", names.join(", "));
    Ok(())
}

/// Gives the gate's topics a partition for each of `shards`.
pub fn grow(cluster: &Cluster, shards: u32) -> Result<(), Fault> {
    for topic in SHARDED {
        if cluster.description(topic)?.partitions < shards {
            cluster.grow(topic, shards)?;
        }
    }
    described(cluster, &SHARDED, shards).map(drop)
}

pub fn missing(cluster: &Cluster, topics: &[Topic]) -> Result<Vec<Topic>, Fault> {
    Ok(topics
        .iter()
        .zip(cluster.describe(topics)?)
        .filter(|(_, found)| found.is_none())
        .map(|(topic, _)| *topic)
        .collect())
}

/// Describes topics that should exist with at least `partitions`. A broker can take a moment to hear of a change.
pub fn described(
    cluster: &Cluster,
    topics: &[Topic],
    partitions: u32,
) -> Result<Vec<Option<Description>>, Fault> {
    for pause in metadata_backoff() {
        let descriptions = cluster.describe(topics)?;
        if descriptions.iter().all(|found| found.as_ref().is_some_and(|found| found.partitions >= partitions))
        {
            return Ok(descriptions);
        }
        thread::sleep(pause);
    }
    cluster.describe(topics)
}

/// Refuses unsafe settings, and says what each topic accepts. A topic that has gone calls for a
/// recovery, which tells whether the gate can go on without it.
pub fn check(
    cluster: &Cluster,
    topics: &[Topic],
    shards: u32,
    retention_ms: i64,
) -> Result<[TopicLimits; Topic::ALL.len()], Fault> {
    let mut targets = <[TopicLimits; Topic::ALL.len()]>::default();
    let descriptions = described(cluster, topics, 1)?;
    let descriptions: Vec<_> = descriptions.into_iter().collect::<Option<_>>().ok_or(Fault::Rebalanced)?;
    for ((&topic, Description { partitions, .. }), config) in
        topics.iter().zip(descriptions).zip(cluster.configs(topics)?)
    {
        let unmet = unmet(topic, &config, retention_ms);
        let mut lacks = Vec::from_iter(unmet.iter().map(|need| need.against(&config)));
        if SHARDED.contains(&topic) && partitions < shards {
            lacks.push(format!("{shards} partitions (not {partitions})"));
        }
        if !lacks.is_empty() {
            let why = unmet.first().map(|need| {
                format!(
                    ", or {}. A cluster that will not take that cannot keep the gate's guarantees",
                    need.reason()
                )
            });
            return Err(Fault::Fatal(format!(
                "the topic {} is unsafe as it is. Give it {}{}",
                cluster.names.topic(topic),
                lacks.join(", "),
                why.unwrap_or_default()
            )));
        }
        let target = &mut targets[topic as usize];
        target.partitions = partitions;
        if topic != Topic::Input {
            accepts(&config, target);
        }
    }
    Ok(targets)
}

fn unmet(topic: Topic, config: &Config, retention_ms: i64) -> Vec<Need> {
    let mut needs = needs::of(topic, retention_ms);
    needs.retain(|need| !need.is_met(config));
    needs
}

/// A sentence for the output or the incident topic, if it can lose records that the gate's own keep.
pub fn durability_warning(cluster: &Cluster, topic: Topic) -> Result<Option<String>, Fault> {
    if !matches!(topic, Topic::Output | Topic::Incident) {
        return Ok(None);
    }
    let (input, found) = (cluster.description(Topic::Input)?, cluster.description(topic)?);
    let configs = cluster.configs(&[Topic::Input, topic])?;
    let (in_sync, config) =
        (needs::in_sync_replicas(&configs[0], input.replicas.max(found.replicas)), &configs[1]);
    let election = Need::clean_election();
    let lacks = [
        (!election.is_met(config)).then(|| election.against(config)),
        (i64::from(found.replicas) < in_sync)
            .then(|| format!("{} replicas (not {})", input.replicas, found.replicas)),
        number(config, MIN_IN_SYNC)
            .filter(|&least| least < in_sync)
            .map(|least| format!("{MIN_IN_SYNC}={in_sync} (not {least})")),
    ];
    let lacks = Vec::from_iter(lacks.into_iter().flatten());
    Ok((!lacks.is_empty()).then(|| {
        format!(
            "When a broker fails, {} can lose records that the gate will not write again. Give it {}",
            cluster.names.topic(topic),
            lacks.join(", ")
        )
    }))
}

fn accepts(config: &Config, target: &mut TopicLimits) {
    target.max_bytes = number(config, "max.message.bytes").map_or(usize::MAX, |bytes| bytes as usize);
    target.compacted = value(config, "cleanup.policy").is_some_and(|policy| policy.contains("compact"));
    target.restamps = value(config, TIMESTAMP_TYPE) == Some("LogAppendTime");
    if !target.restamps {
        let limit = |name| {
            number(config, name).or(number(config, "message.timestamp.difference.max.ms")).unwrap_or(i64::MAX)
        };
        target.max_ahead_ms = limit("message.timestamp.after.max.ms");
        target.max_behind_ms = limit("message.timestamp.before.max.ms");
    }
}

/// Makes the changelog and the ignored topic keep records for a longer `state.retention`.
pub fn lengthen_retention(cluster: &Cluster, retention_ms: i64, attempt: Attempt) -> Result<(), Fault> {
    let topics = [Topic::Changelog, Topic::Ignored];
    for (topic, config) in topics.into_iter().zip(cluster.configs(&topics)?) {
        for need in unmet(topic, &config, retention_ms).iter().filter(|need| need.name == RETENTION_MS) {
            cluster.set_config(topic, (need.name, &need.value), attempt)?;
        }
    }
    Ok(())
}
