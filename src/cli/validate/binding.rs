//! Whether `run` would accept the component as Kafka remembers it.

use super::Findings;
use crate::component::binding::{self, Wanted};
use crate::component::identity::Found;
use crate::component::meta::{Meta, Stage};
use crate::component::{adoption, topics};
use crate::engine::{Fault, Isolation, Offsets, Topic};
use crate::kafka::{Attempt, Cluster};

const CHECK: &str = "component";

/// What the next start would go by.
pub struct Start {
    pub shards: u32,
    /// What the topics must keep already. A start raises it by itself.
    pub retention_ms: i64,
    /// Where it would read on, unless that is a partition's beginning.
    pub offsets: Offsets,
}

pub fn check(cluster: &Cluster, wanted: &Wanted, findings: &mut Findings) -> Option<Start> {
    let Some(meta) = findings.unless_failed(CHECK, Meta::read(cluster))? else {
        let start = findings.unless_failed(CHECK, first_start(cluster, wanted))?;
        findings.ok(CHECK, format!("It is new. Its first start fixes its shards at {}", start.shards));
        return Some(start);
    };
    let (is_cleared, stage) = match &meta.stage {
        Stage::Cleared => (true, Stage::Running),
        Stage::Starting { adopting: Some(group), .. } => (false, Stage::Adopting { group: group.clone() }),
        stage => (false, stage.clone()),
    };
    let settings = findings.unless_failed(CHECK, binding::check_settings(cluster, &meta, wanted));
    let stage =
        findings.unless_failed(CHECK, binding::check_stage(cluster, &Meta { stage, ..meta.clone() }, wanted));
    // Offsets mean nothing in another input than the component's.
    let offsets = (meta.input == cluster.names.topic(Topic::Input))
        .then(|| check_topics_and_offsets(cluster, &meta, wanted, findings))
        .flatten();
    if settings.and(stage).and(offsets.as_ref()).is_some() {
        findings.ok(CHECK, format!("Its settings, topics and offsets agree. Shards: {}", meta.shards));
    }
    if let Some(warning) = binding::hash_warning(&meta, wanted).filter(|_| !is_cleared) {
        findings.warning(CHECK, format!("{warning}. Go back, or let consumers expect that"));
    }
    Some(Start {
        shards: meta.shards,
        retention_ms: meta.longest_retention_ms,
        offsets: offsets.unwrap_or_default(),
    })
}

fn check_topics_and_offsets(
    cluster: &Cluster,
    meta: &Meta,
    wanted: &Wanted,
    findings: &mut Findings,
) -> Option<Offsets> {
    let found = findings.unless_failed(CHECK, Found::now(cluster))?;
    findings.unless_failed(CHECK, found.check(meta))?;
    let offsets = findings.unless_failed(CHECK, offsets(cluster, meta))?;
    findings.unless_failed(CHECK, adoption::check(cluster, meta))?;
    for warning in found.warnings(meta) {
        findings.warning(CHECK, warning);
    }
    if wanted.retention_ms() > meta.longest_retention_ms && found.lost(meta).next().is_none() {
        findings.unless_failed(
            CHECK,
            topics::lengthen_retention(cluster, wanted.retention_ms(), Attempt::Trial),
        )?;
    }
    Some(offsets)
}

fn first_start(cluster: &Cluster, wanted: &Wanted) -> Result<Start, Fault> {
    let shards = binding::first_shards(cluster)?;
    let inputs = Topic::Input.partitions(shards);
    if let Some(refusal) = binding::remains(cluster, &inputs)? {
        return Err(refusal);
    }
    let offsets =
        if wanted.start_at_end { cluster.ends(&inputs, Isolation::Committed)? } else { Offsets::new() };
    Ok(Start { shards, retention_ms: wanted.retention_ms(), offsets })
}

fn offsets(cluster: &Cluster, meta: &Meta) -> Result<Offsets, Fault> {
    if !matches!(meta.stage, Stage::Starting { .. }) {
        binding::check_offsets(cluster, meta)?;
    }
    let places = [adoption::inputs(cluster)?, Topic::Reroute.partitions(meta.shards)].concat();
    // Starts before and ends after the offsets, since a running gate moves all three on.
    let before = cluster.bounds(&places, Isolation::Uncommitted)?;
    let committed = cluster.resume_offsets(&places)?;
    let ends = cluster.ends(&places, Isolation::Uncommitted)?;
    for (place, before) in places.iter().zip(before) {
        if let Some((&offset, &end)) = committed.get(place).zip(ends.get(place)) {
            Fault::check_range(*place, offset, &(before.start..end))?;
        }
    }
    Ok(committed)
}
