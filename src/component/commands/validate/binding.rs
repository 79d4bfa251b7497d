//! Whether `run` would accept the component as it is stored in Kafka.

use super::Findings;
use crate::component::binding::{self, BindingSpec, Meta, Stage, TopicSnapshot, adoption};
use crate::component::cluster::{Attempt, ClusterApi, ends};
use crate::component::topics;
use crate::engine::{Fault, Isolation, Offsets, Topic};

const CHECK: &str = "component";

/// What the gate's next start would use.
pub struct NextStart {
    pub shards: u32,
    /// The retention that the topics must already have. A start raises it by itself if needed.
    pub retention_ms: i64,
    pub offsets: Offsets,
}

impl NextStart {
    pub fn first(shards: u32, spec: &BindingSpec) -> Self {
        Self { shards, retention_ms: spec.retention_ms(), offsets: Offsets::new() }
    }
}

pub fn check(cluster: &dyn ClusterApi, spec: &BindingSpec, findings: &mut Findings) -> Option<NextStart> {
    let Some(meta) = findings.unless_failed(CHECK, Meta::read(cluster))? else {
        let start = findings.unless_failed(CHECK, first_start(cluster, spec))?;
        findings.ok(CHECK, format!("It is new. Its first start fixes its shards at {}", start.shards));
        return Some(start);
    };
    let (is_cleared, stage) = match &meta.stage {
        Stage::Cleared => (true, Stage::Running),
        Stage::Starting { adopting: Some(group), .. } => (false, Stage::Adopting { group: group.clone() }),
        stage => (false, stage.clone()),
    };
    let settings = findings.unless_failed(CHECK, binding::check_settings(cluster, &meta, spec));
    let stage =
        findings.unless_failed(CHECK, binding::check_stage(cluster, &Meta { stage, ..meta.clone() }, spec));
    // The offsets mean nothing if the settings name another input topic.
    let offsets = meta
        .shares_an_input_with(cluster.names())
        .then(|| check_topics_and_offsets(cluster, &meta, spec, findings))
        .flatten();
    if settings.and(stage).and(offsets.as_ref()).is_some() {
        findings.ok(CHECK, format!("Its settings, topics and offsets agree. Shards: {}", meta.shards));
    }
    if let Some(warning) = binding::hash_warning(&meta, spec).filter(|_| !is_cleared) {
        findings.warning(
            CHECK,
            format!("{warning}. Restore the earlier rule, or tell the consumers to expect this"),
        );
    }
    Some(NextStart {
        shards: meta.shards,
        retention_ms: meta.longest_retention_ms,
        offsets: offsets.unwrap_or_default(),
    })
}

fn check_topics_and_offsets(
    cluster: &dyn ClusterApi,
    meta: &Meta,
    spec: &BindingSpec,
    findings: &mut Findings,
) -> Option<Offsets> {
    let meta =
        &findings.unless_failed(CHECK, binding::inputs::with_listed(cluster, meta, spec.starts_at_end()))?;
    let snapshot = findings.unless_failed(CHECK, TopicSnapshot::take(cluster))?;
    findings.unless_failed(CHECK, snapshot.check(meta))?;
    let offsets = findings.unless_failed(CHECK, offsets(cluster, meta))?;
    findings.unless_failed(CHECK, adoption::check(cluster, meta))?;
    for warning in snapshot.warnings(meta) {
        findings.warning(CHECK, warning);
    }
    if spec.retention_ms() > meta.longest_retention_ms && snapshot.lost(meta).next().is_none() {
        let trial = topics::lengthen_retention(cluster, spec.retention_ms(), Attempt::Trial);
        findings.unless_failed(CHECK, trial)?;
    }
    Some(offsets)
}

fn first_start(cluster: &dyn ClusterApi, spec: &BindingSpec) -> Result<NextStart, Fault> {
    let mut start = NextStart::first(binding::new_shard_count(cluster)?, spec);
    binding::lost_binding(cluster)?.map_or(Ok(()), Err)?;
    if spec.start_at_end {
        start.offsets = ends(&cluster.input_ranges()?);
    }
    Ok(start)
}

fn offsets(cluster: &dyn ClusterApi, meta: &Meta) -> Result<Offsets, Fault> {
    if !matches!(meta.stage, Stage::Starting { .. }) {
        binding::check_offsets(cluster, meta)?;
    }
    let partitions = [cluster.input_partitions()?, Topic::Reroute.partitions(meta.shards)].concat();
    // A running gate advances all three, so read the log starts first, then the offsets, then the log ends.
    let before = cluster.ranges(&partitions, Isolation::Uncommitted)?;
    let mut committed = cluster.resume_offsets(&partitions)?;
    let ends = cluster.high_watermarks(&partitions)?;
    for (partition, before) in &before {
        if let Some((&offset, &end)) = committed.get(partition).zip(ends.get(partition)) {
            Fault::check_range(&cluster.names().describe(*partition), offset, &(before.start..end))?;
        }
    }
    for input in cluster.names().inputs() {
        for (number, start) in (0..).zip(meta.input_layout(cluster.names().topic(input))?.starts) {
            committed.entry(input.at(number)).or_insert(start);
        }
    }
    Ok(committed)
}
