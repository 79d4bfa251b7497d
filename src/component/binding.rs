//! Binds a component to its topics and fixed settings at its first start, and refuses to go on
//! later when any of them has changed.

use std::time::Duration;

use tracing::{info, warn};
use uuid::Uuid;

use super::adoption::Adopted;
use super::identity::{self, Found};
use super::meta::{FORMAT_VERSION, Meta, Stage};
use super::{adoption, topics};
use crate::engine::{Fault, Isolation, Layout, Offsets, Partition, Topic};
use crate::kafka::{Attempt, Cluster};
use crate::rule::{Placement, RuleSettings};
use crate::store::MAX_SHARDS;

pub(crate) const RESET: &str = "`dedup-gate reset --to earliest|latest|TIME --yes`";

/// What the settings ask for, besides the topics' names.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub placement: Placement,
    pub rule: RuleSettings,
    pub retention: Duration,
    pub start_at_end: bool,
    /// The consumer group that `adopt` is learning from.
    pub adopting: Option<String>,
}

impl Wanted {
    pub fn retention_ms(&self) -> i64 {
        i64::try_from(self.retention.as_millis()).unwrap_or(i64::MAX).min(i64::MAX / 2)
    }
}

/// Makes what is missing, and leaves the component ready for `wanted`.
pub fn bind(cluster: &Cluster, wanted: &Wanted) -> Result<Meta, Fault> {
    let mut meta = match Meta::read(cluster)? {
        Some(meta) => meta,
        None => first_start(cluster, wanted)?,
    };
    if meta.stage == Stage::Cleared && meta.input == cluster.names.topic(Topic::Input) {
        meta = first_start_since_reset(cluster, meta, wanted)?;
    }
    check_settings(cluster, &meta, wanted)?;
    while let Stage::Starting { offsets, adopting } = &meta.stage {
        commit_first_offsets(cluster, offsets)?;
        meta = Meta { stage: Stage::started(adopting.clone()), ..meta }.propose(cluster)?;
    }
    check_stage(cluster, &meta, wanted)?;
    Found::now(cluster)?.check(&meta)?;
    check_offsets(cluster, &meta)?;
    let meta = record_changes(cluster, confirm(cluster, meta, wanted)?, wanted)?;
    for topic in cluster.names.in_use() {
        topics::durability_warning(cluster, topic)?.inspect(|warning| warn!("{warning}"));
    }
    Ok(meta)
}

/// For a gate that has been bound. A reset may have happened while it was frozen or outside the group.
pub fn recheck(cluster: &Cluster, wanted: &Wanted) -> Result<Meta, Fault> {
    match Meta::read(cluster)? {
        Some(meta) => confirm(cluster, meta, wanted),
        None => Found::now(cluster).and_then(|_| bind(cluster, wanted)),
    }
}

/// Checks the binding, and brings it up to date with the topics.
fn confirm(cluster: &Cluster, meta: Meta, wanted: &Wanted) -> Result<Meta, Fault> {
    meta.update(cluster, |meta| {
        check_settings(cluster, meta, wanted)?;
        check_stage(cluster, meta, wanted)?;
        let meta = identity::restore(cluster, meta)?;
        let adopted = adoption::check(cluster, &meta)?.map(Adopted::started);
        Ok(Meta { adopted, ..meta })
    })
}

fn first_start(cluster: &Cluster, wanted: &Wanted) -> Result<Meta, Fault> {
    let places = Topic::Input.partitions(cluster.description(Topic::Input)?.partitions);
    if let Some(remains) = remains(cluster, &places)? {
        // Another instance may just have got further.
        return Meta::read(cluster)?.ok_or(remains);
    }
    let bounds = cluster.bounds(&places, Isolation::Committed)?;
    let at_end = wanted.start_at_end && wanted.adopting.is_none();
    let offsets = bounds.iter().map(|bounds| if at_end { bounds.end } else { bounds.start }).collect();
    let meta = fresh(cluster, wanted, Stage::Starting { offsets, adopting: wanted.adopting.clone() })?;
    // Topics made beforehand are checked before anything is bound to them.
    layout(cluster, &meta)?;
    info!("First start of the component {}, with {} shards", cluster.names.component(), meta.shards);
    meta.propose(cluster)
}

fn first_start_since_reset(cluster: &Cluster, meta: Meta, wanted: &Wanted) -> Result<Meta, Fault> {
    let meta = identity::restore(cluster, &meta)?;
    let Meta { output, placement, rule, stage, .. } =
        fresh(cluster, wanted, Stage::started(wanted.adopting.clone()))?;
    let keeps_partitions = cluster.description(Topic::Output)?.partitions == meta.shards;
    Meta { output, placement, rule, stage, keeps_partitions, ..meta }.propose(cluster)
}

/// The refusal for a component that has lost its binding. Starting afresh would forget its state.
pub fn remains(cluster: &Cluster, inputs: &[Partition]) -> Result<Option<Fault>, Fault> {
    let has_offsets = !cluster.committed(&cluster.names.group(), inputs)?.is_empty();
    let has_state = topics::missing(cluster, &[Topic::Changelog])?.is_empty()
        && cluster.whole(Topic::Changelog)?.iter().any(|(_, stretch)| !stretch.is_empty());
    Ok((has_offsets || has_state).then(|| {
        Fault::Fatal(format!(
            "the component {} has run before, but {} no longer says how. Start over with {RESET}",
            cluster.names.component(),
            cluster.names.topic(Topic::Meta)
        ))
    }))
}

/// How many shards a binding made now would have.
pub fn first_shards(cluster: &Cluster) -> Result<u32, Fault> {
    match cluster.description(Topic::Input)?.partitions {
        shards @ ..MAX_SHARDS => Ok(shards),
        shards => Err(Fault::Fatal(format!(
            "the input has {shards} partitions, and the gate takes fewer than {MAX_SHARDS}"
        ))),
    }
}

/// A binding with empty state to the topics as they are now. It creates those that are missing.
pub fn fresh(cluster: &Cluster, wanted: &Wanted, stage: Stage) -> Result<Meta, Fault> {
    let shards = first_shards(cluster)?;
    topics::create_missing(cluster, shards, wanted.retention_ms())?;
    // Another broker may not have heard of a new topic yet, which is no reason to stop.
    let described = |topic| cluster.description(topic).map_err(|fault| Fault::Kafka(fault.to_string()));
    let id = |topic| described(topic).map(|description| description.id);
    let meta = Meta {
        format: FORMAT_VERSION,
        revision: 0,
        stage,
        epoch: Uuid::new_v4(),
        shards,
        keeps_partitions: described(Topic::Output)?.partitions == shards,
        input: cluster.names.topic(Topic::Input).into(),
        output: cluster.names.topic(Topic::Output).into(),
        input_id: id(Topic::Input)?,
        changelog_id: id(Topic::Changelog)?,
        reroute_id: id(Topic::Reroute)?,
        placement: wanted.placement,
        rule: wanted.rule.clone(),
        longest_retention_ms: wanted.retention_ms(),
        topic_ids: Default::default(),
        dead_letters_id: None,
        adopted: None,
        bookmark: None,
    };
    Found::now(cluster)?.rebind(&meta)
}

/// Only where there is none yet, so that a slow instance cannot move a running gate back.
fn commit_first_offsets(cluster: &Cluster, inputs: &[i64]) -> Result<(), Fault> {
    let (shards, group) = (inputs.len() as u32, cluster.names.group());
    let mut offsets = cluster.ends(&Topic::Reroute.partitions(shards), Isolation::Uncommitted)?;
    offsets.extend(Topic::Input.partitions(shards).into_iter().zip(inputs.iter().copied()));
    let committed = cluster.committed(&group, &Vec::from_iter(offsets.keys().copied()))?;
    let missing: Offsets = offsets.into_iter().filter(|(place, _)| !committed.contains_key(place)).collect();
    if missing.is_empty() { Ok(()) } else { cluster.commit(&group, &missing) }
}

/// Refuses a change to a setting that the stored state depends on.
pub fn check_settings(cluster: &Cluster, meta: &Meta, wanted: &Wanted) -> Result<(), Fault> {
    let fixed = |input: &str, output: &str, placement: Placement, rule: &RuleSettings| {
        use serde_json::json;
        [
            ("input.topic", json!(input)),
            ("output.topic", json!(output)),
            ("state.placement", json!(placement)),
            ("rule.id", json!(rule.id)),
            ("rule.time", json!(rule.time)),
            ("rule.time_format", json!(rule.time_format)),
            ("rule.mode", json!(rule.mode)),
        ]
    };
    let (input, output) = (cluster.names.topic(Topic::Input), cluster.names.topic(Topic::Output));
    let (before, now) = (
        fixed(&meta.input, &meta.output, meta.placement, &meta.rule),
        fixed(input, output, wanted.placement, &wanted.rule),
    );
    let changed = before.iter().zip(now).filter(|(before, now)| **before != *now);
    let changes: Vec<_> =
        changed.map(|((key, before), (_, now))| format!("{key} = {before}, not {now}")).collect();
    if changes.is_empty() || (meta.stage == Stage::Cleared && meta.input == input) {
        return Ok(());
    }
    let other_team = (meta.input != input || meta.output != output)
        .then_some(" If that is another team's gate, choose another component name.");
    Err(Fault::Misconfigured(format!(
        "the component {} was first started with {}.{} Go back to that, or clear its state with {RESET}",
        cluster.names.component(),
        changes.join("; "),
        other_team.unwrap_or_default(),
    )))
}

pub fn check_stage(cluster: &Cluster, meta: &Meta, wanted: &Wanted) -> Result<(), Fault> {
    let problem = match (&meta.stage, &wanted.adopting) {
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
            "has already started, or has finished adopting. To adopt anew, choose another component name"
                .into()
        }
    };
    Err(Fault::Fatal(format!("the component {} {problem}", cluster.names.component())))
}

/// For a binding in use. It refuses topics that the gate cannot go on without, and calls for a
/// recovery when others have changed.
pub fn check_identity(cluster: &Cluster, meta: &Meta) -> Result<(), Fault> {
    let found = Found::now(cluster)?;
    found.check(meta)?;
    if found.is_recorded(meta) { Ok(()) } else { Err(Fault::Rebalanced) }
}

/// Before joining, since an instance that owned only added partitions would not notice by itself.
pub fn check_offsets(cluster: &Cluster, meta: &Meta) -> Result<(), Fault> {
    let places = [Topic::Input, Topic::Reroute].map(|topic| topic.partitions(meta.shards)).concat();
    let committed = cluster.committed(&cluster.names.group(), &places)?;
    places
        .iter()
        .find(|place| !committed.contains_key(place))
        .map_or(Ok(()), |&place| Err(Fault::lost_offset(place)))
}

pub fn hash_warning(meta: &Meta, wanted: &Wanted) -> Option<&'static str> {
    let hashed = |rule: &RuleSettings| (rule.content.clone(), rule.exclude.clone(), rule.hash_from.clone());
    (hashed(&meta.rule) != hashed(&wanted.rule)).then_some(
        "rule.content, rule.exclude or rule.hash_from has changed: unchanged data may proceed once more for each id",
    )
}

fn record_changes(cluster: &Cluster, meta: Meta, wanted: &Wanted) -> Result<Meta, Fault> {
    let longest_retention_ms = wanted.retention_ms().max(meta.longest_retention_ms);
    if meta.rule == wanted.rule && longest_retention_ms == meta.longest_retention_ms {
        return Ok(meta);
    }
    if let Some(warning) = hash_warning(&meta, wanted) {
        warn!("{warning}");
    }
    if longest_retention_ms > meta.longest_retention_ms {
        topics::lengthen_retention(cluster, longest_retention_ms, Attempt::Real)?;
    }
    let winner = Meta { rule: wanted.rule.clone(), longest_retention_ms, ..meta }.propose(cluster)?;
    if winner.longest_retention_ms < longest_retention_ms {
        record_changes(cluster, winner, wanted)
    } else {
        Ok(winner)
    }
}

/// Describes the topics in use, and refuses unsafe ones.
pub fn layout(cluster: &Cluster, meta: &Meta) -> Result<Layout, Fault> {
    Ok(Layout {
        shards: meta.shards,
        state_origin: format!("{}/{}", meta.changelog_id, meta.epoch),
        keeps_partitions: meta.keeps_partitions,
        topics: topics::check(
            cluster,
            &Vec::from_iter(cluster.names.in_use()),
            meta.shards,
            meta.longest_retention_ms,
        )?,
    })
}
