//! Binds a component to its topics and fixed settings at its first start, and refuses to go on
//! later when any of them has changed.

pub(super) mod adoption;
mod identity;
pub(super) mod inputs;
mod instance;
mod meta;

use std::time::Duration;

use tracing::{info, warn};

use super::cluster::{Attempt, offset_count};
use super::{ClusterApi, topics};
use crate::engine::{Fault, Isolation, Layout, Topic};
use crate::rule::{Placement, RuleSettings};
use crate::store::MAX_SHARDS;
use adoption::Adopted;
pub(super) use identity::{TopicSnapshot, check_and_rebind};
pub use instance::InstanceBinding;
pub use meta::{Meta, ReplayPosition, Stage};

const RESET: &str = "`dedup-gate reset --to earliest|latest|TIME --yes`";

/// The settings that a component is bound with, besides the topics' names.
#[derive(Clone, Debug)]
pub struct BindingSpec {
    pub placement: Placement,
    pub rule: RuleSettings,
    pub retention: Duration,
    pub start_at_end: bool,
    /// The consumer group that `adopt` is learning from.
    pub adopting: Option<String>,
}

impl BindingSpec {
    pub fn starts_at_end(&self) -> bool {
        self.start_at_end && self.adopting.is_none()
    }

    pub fn retention_ms(&self) -> i64 {
        i64::try_from(self.retention.as_millis()).unwrap_or(i64::MAX).min(i64::MAX / 2)
    }
}

/// Creates the binding, topics and offsets that are missing, and checks the existing ones against `spec`.
pub(super) fn bind(cluster: &dyn ClusterApi, spec: &BindingSpec) -> Result<Meta, Fault> {
    let mut meta = match Meta::read(cluster)? {
        Some(meta) => meta,
        None => first_start(cluster, spec)?,
    };
    if meta.stage == Stage::Cleared && meta.shares_an_input_with(cluster.names()) {
        meta = first_start_since_reset(cluster, meta, spec)?;
    }
    check_settings(cluster, &meta, spec)?;
    while let Stage::Starting { offsets, adopting } = &meta.stage {
        commit_first_offsets(cluster, &meta, offsets)?;
        meta = Meta { stage: Stage::started(adopting.clone()), ..meta }.propose(cluster)?;
    }
    let meta = meta.update(cluster, |meta| {
        check_stage(cluster, meta, spec)?;
        let meta = inputs::with_listed(cluster, meta, spec.starts_at_end())?;
        TopicSnapshot::take(cluster)?.check(&meta).map(|()| meta)
    })?;
    check_offsets(cluster, &meta)?;
    let meta = record_changes(cluster, confirm(cluster, meta, spec)?, spec)?;
    for topic in cluster.names().in_use() {
        topics::durability_warning(cluster, topic)?.inspect(|warning| warn!("{warning}"));
    }
    Ok(meta)
}

/// For a gate that has started. The component may have been reset while the gate was frozen or outside its group.
fn recheck(cluster: &dyn ClusterApi, spec: &BindingSpec) -> Result<Meta, Fault> {
    match Meta::read(cluster)? {
        Some(meta) => confirm(cluster, meta, spec),
        None => TopicSnapshot::take(cluster).and_then(|_| bind(cluster, spec)),
    }
}

/// Checks the binding, and brings it up to date with the topics.
fn confirm(cluster: &dyn ClusterApi, meta: Meta, spec: &BindingSpec) -> Result<Meta, Fault> {
    meta.update(cluster, |meta| {
        check_settings(cluster, meta, spec)?;
        check_stage(cluster, meta, spec)?;
        let meta = check_and_rebind(cluster, meta)?;
        let adopted = adoption::check(cluster, &meta)?.map(Adopted::started);
        Ok(Meta { adopted, ..meta })
    })
}

fn first_start(cluster: &dyn ClusterApi, spec: &BindingSpec) -> Result<Meta, Fault> {
    let inputs = cluster.input_partitions()?;
    if let Some(fault) = lost_binding(cluster)? {
        // Another instance may have written the binding and the first offsets just now.
        return Meta::read(cluster)?.ok_or(fault);
    }
    // Several inputs keep their first offsets in the binding instead.
    let single = if cluster.names().inputs().count() == 1 { &inputs[..] } else { &[] };
    let ranges = cluster.ranges(single, Isolation::Committed)?;
    let offsets =
        ranges.iter().map(|(_, range)| if spec.starts_at_end() { range.end } else { range.start }).collect();
    let meta = fresh(cluster, spec, Stage::Starting { offsets, adopting: spec.adopting.clone() })?;
    // Check topics that someone else created before binding to them.
    layout(cluster, &meta)?;
    info!("First start of the component {}, with {} shards", cluster.names().component(), meta.shards);
    meta.propose(cluster)
}

fn first_start_since_reset(cluster: &dyn ClusterApi, meta: Meta, spec: &BindingSpec) -> Result<Meta, Fault> {
    let meta = check_and_rebind(cluster, &inputs::with_listed(cluster, &meta, spec.starts_at_end())?)?;
    let Meta { output, placement, rule, stage, .. } =
        fresh(cluster, spec, Stage::started(spec.adopting.clone()))?;
    let keeps_partitions = cluster.description(Topic::Output)?.partitions == meta.shards;
    Meta { output, placement, rule, stage, keeps_partitions, ..meta }.propose(cluster)
}

/// For a component with no binding: the error to report if it has run before. A first start would
/// silently drop its state.
pub(super) fn lost_binding(cluster: &dyn ClusterApi) -> Result<Option<Fault>, Fault> {
    let has_offsets = !cluster.committed(&cluster.names().group(), &cluster.input_partitions()?)?.is_empty();
    let has_state = topics::missing(cluster, &[Topic::Changelog])?.is_empty()
        && offset_count(&cluster.topic_ranges(Topic::Changelog)?) > 0;
    Ok((has_offsets || has_state).then(|| {
        Fault::Fatal(format!(
            "the component {} has run before, but its binding is missing from {}. Start over with {RESET}",
            cluster.names().component(),
            cluster.names().topic(Topic::Meta)
        ))
    }))
}

/// How many shards a binding made now would have.
pub(super) fn new_shard_count(cluster: &dyn ClusterApi) -> Result<u32, Fault> {
    match cluster.widest_input()? {
        shards @ ..MAX_SHARDS => Ok(shards),
        shards => Err(Fault::Fatal(format!(
            "the input has {shards} partitions, and the gate supports fewer than {MAX_SHARDS}"
        ))),
    }
}

/// A new binding, with empty state, to the topics as they are now. Creates the topics that are missing.
pub(super) fn fresh(cluster: &dyn ClusterApi, spec: &BindingSpec, stage: Stage) -> Result<Meta, Fault> {
    let shards = new_shard_count(cluster)?;
    topics::create_missing(cluster, shards, spec.retention_ms())?;
    // Another broker may not have heard of a new topic yet, which is no reason to stop.
    let described = |topic| cluster.description(topic).map_err(|fault| Fault::Kafka(fault.to_string()));
    let id = |topic| described(topic).map(|description| description.id);
    let meta = Meta {
        revision: 0,
        stage,
        epoch: cluster.new_uuid(),
        shards,
        keeps_partitions: described(Topic::Output)?.partitions == shards,
        input: cluster.names().topic(Topic::FIRST_INPUT).into(),
        output: cluster.names().topic(Topic::Output).into(),
        input_id: id(Topic::FIRST_INPUT)?,
        changelog_id: id(Topic::Changelog)?,
        reroute_id: id(Topic::Reroute)?,
        placement: spec.placement,
        rule: spec.rule.clone(),
        longest_retention_ms: spec.retention_ms(),
        topic_ids: Default::default(),
        dead_letters_id: None,
        adopted: None,
        replay_position: None,
        inputs: Vec::new(),
        is_changing_subscription: false,
    };
    let meta = inputs::with_first(cluster, meta, spec.starts_at_end())?;
    TopicSnapshot::take(cluster)?.rebind(&meta)
}

/// Leaves existing offsets alone, so that a slow instance cannot move a running gate back.
fn commit_first_offsets(cluster: &dyn ClusterApi, meta: &Meta, inputs: &[i64]) -> Result<(), Fault> {
    let group = cluster.names().group();
    let mut offsets = cluster.high_watermarks(&Topic::Reroute.partitions(meta.shards))?;
    // Another instance may have chosen them, with another list of inputs.
    let partitions = cluster.names().input_named(&meta.input).map(|input| input.partitions(meta.shards));
    offsets.extend(partitions.into_iter().flatten().zip(inputs.iter().copied()));
    let committed = cluster.committed(&group, &Vec::from_iter(offsets.keys().copied()))?;
    offsets.retain(|partition, _| !committed.contains_key(partition));
    if offsets.is_empty() { Ok(()) } else { cluster.commit(&group, &offsets) }
}

/// Refuses a change to a setting that the stored state depends on.
pub(super) fn check_settings(cluster: &dyn ClusterApi, meta: &Meta, spec: &BindingSpec) -> Result<(), Fault> {
    let fixed = |input: &str, output: &str, placement: Placement, rule: &RuleSettings| {
        use serde_json::json;
        [
            ("input.topic", json!(input)),
            ("output.topic", json!(output)),
            ("state.placement", json!(placement)),
            ("rule.preset", json!(rule.preset)),
            ("rule.id", json!(rule.id)),
            ("rule.time", json!(rule.time)),
            ("rule.time_format", json!(rule.time_format)),
            ("rule.time_zone", json!(rule.time_zone)),
            ("rule.order", json!(rule.order)),
            ("rule.mode", json!(rule.mode)),
        ]
    };
    let (bound, listed) = (meta.listed_inputs().join(","), cluster.names().input_names().join(","));
    let is_same_input = meta.shares_an_input_with(cluster.names());
    let (input, output) =
        (if is_same_input { &bound } else { &listed }, cluster.names().topic(Topic::Output));
    let (before, now) = (
        fixed(&bound, &meta.output, meta.placement, &meta.rule),
        fixed(input, output, spec.placement, &spec.rule),
    );
    let changed = before.iter().zip(now).filter(|(before, now)| **before != *now);
    let changes: Vec<_> =
        changed.map(|((key, before), (_, now))| format!("{key} = {before}, not {now}")).collect();
    if changes.is_empty() || (meta.stage == Stage::Cleared && is_same_input) {
        return Ok(());
    }
    let other_team = (!is_same_input || meta.output != output)
        .then_some(" If that component is another team's gate, choose another name.");
    let successor =
        (!is_same_input).then_some(" To replace an input, first list the old and the new one together.");
    Err(Fault::Misconfigured(format!(
        "the component {} was first started with {}.{}{} Restore the earlier settings, or clear the state with {RESET}",
        cluster.names().component(),
        changes.join("; "),
        other_team.unwrap_or_default(),
        successor.unwrap_or_default(),
    )))
}

pub(super) fn check_stage(cluster: &dyn ClusterApi, meta: &Meta, spec: &BindingSpec) -> Result<(), Fault> {
    let problem = match (&meta.stage, &spec.adopting) {
        (Stage::Running | Stage::Starting { .. }, None) => return Ok(()),
        (Stage::Cleared, _) => "was reset while this instance ran. Start it again".into(),
        (Stage::Adopting { group }, Some(adopting)) if group == adopting => return Ok(()),
        (Stage::Adopting { group }, _) => {
            format!(
                "is adopting the group {group}. Stop that group and finish with `dedup-gate adopt --group {group} --finish`, or give up with {RESET}"
            )
        }
        (Stage::Resetting { .. }, _) => format!("is in the middle of a reset. Finish it with {RESET}"),
        (_, Some(_)) => {
            "has already started, or has finished adopting. To adopt anew, choose another component name, or reset this one first"
                .into()
        }
    };
    Err(Fault::Fatal(format!("the component {} {problem}", cluster.names().component())))
}

/// Like [`layout`], but first checks the topics' ids. Fails with [`Fault::Rebalanced`], which starts a
/// recovery, when a topic has changed that the gate can do without.
pub(super) fn verified_layout(cluster: &dyn ClusterApi, meta: &Meta) -> Result<Layout, Fault> {
    let snapshot = TopicSnapshot::take(cluster)?;
    snapshot.check(meta)?;
    if snapshot.is_recorded(meta) { layout(cluster, meta) } else { Err(Fault::Rebalanced) }
}

/// Runs before an instance joins, since one that owned only added partitions would not notice lost offsets.
pub(super) fn check_offsets(cluster: &dyn ClusterApi, meta: &Meta) -> Result<(), Fault> {
    let single = meta.inputs.is_empty().then_some(Topic::FIRST_INPUT);
    let partitions = Vec::from_iter(
        single.into_iter().chain([Topic::Reroute]).flat_map(|topic| topic.partitions(meta.shards)),
    );
    let committed = cluster.committed(&cluster.names().group(), &partitions)?;
    partitions
        .iter()
        .find(|partition| !committed.contains_key(partition))
        .map_or(Ok(()), |&partition| Err(Fault::lost_offset(&cluster.names().describe(partition))))
}

pub(super) fn hash_warning(meta: &Meta, spec: &BindingSpec) -> Option<&'static str> {
    let hashed = |rule: &RuleSettings| (rule.content.clone(), rule.exclude.clone(), rule.hash_from.clone());
    (hashed(&meta.rule) != hashed(&spec.rule)).then_some(
        "rule.content, rule.exclude or rule.hash_from has changed: unchanged data may proceed once more for each id",
    )
}

/// Stores the settings that may change between starts: the rule's other parts, and a longer retention.
fn record_changes(cluster: &dyn ClusterApi, meta: Meta, spec: &BindingSpec) -> Result<Meta, Fault> {
    let longest_retention_ms = spec.retention_ms().max(meta.longest_retention_ms);
    if meta.rule == spec.rule && longest_retention_ms == meta.longest_retention_ms {
        return Ok(meta);
    }
    if let Some(warning) = hash_warning(&meta, spec) {
        warn!("{warning}");
    }
    if longest_retention_ms > meta.longest_retention_ms {
        topics::lengthen_retention(cluster, longest_retention_ms, Attempt::Real)?;
    }
    let winner = Meta { rule: spec.rule.clone(), longest_retention_ms, ..meta }.propose(cluster)?;
    if winner.longest_retention_ms < longest_retention_ms {
        record_changes(cluster, winner, spec)
    } else {
        Ok(winner)
    }
}

/// Describes the topics in use, and refuses unsafe ones.
pub(super) fn layout(cluster: &dyn ClusterApi, meta: &Meta) -> Result<Layout, Fault> {
    let topics = Vec::from_iter(cluster.names().in_use());
    Ok(Layout {
        shards: meta.shards,
        state_origin: format!("{}/{}", meta.changelog_id, meta.epoch),
        keeps_partitions: meta.keeps_partitions,
        topics: topics::check(cluster, &topics, meta.shards, meta.longest_retention_ms)?,
        subscription: meta.subscription(),
        inputs: cluster
            .names()
            .input_names()
            .iter()
            .map(|name| meta.input_layout(name))
            .collect::<Result<_, _>>()?,
        input_names: meta.input_names(),
    })
}
