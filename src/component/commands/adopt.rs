//! `adopt`: puts the gate in front of a live consumer.
//!
//! The gate learns the input up to the consumer group's offsets, and forwards none of it. With
//! `--finish`, the stopped group is then moved to the end of the output.

use tracing::warn;

use super::unread;
use crate::component::binding::adoption::{self, Adopted};
use crate::component::binding::{self, BindingSpec, Meta, Stage};
use crate::component::cluster::{ClusterApi, Ranges, ends, offset_count};
use crate::engine::{Fault, Isolation, Offsets, Partition, Topic};
use crate::gate::reroute::Request;

/// A run of the gate that builds state and forwards nothing.
pub struct LearningRun {
    pub spec: BindingSpec,
    /// The input offsets at which the gate must stop.
    pub until: Offsets,
    pub record_count: u64,
}

/// Calls `learn` if there is input to learn. Returns the offsets that the gate has then learned up to.
pub fn run<E: From<Fault>>(
    cluster: &dyn ClusterApi,
    spec: BindingSpec,
    group: &str,
    finish: bool,
    learn: impl FnOnce(LearningRun) -> Result<(), E>,
) -> Result<Offsets, E> {
    let inputs = cluster.input_partitions()?;
    let consumed = consumed_offsets(cluster, group, &inputs)?;
    cluster.check_brokers()?;
    match Meta::read(cluster)? {
        Some(meta) if meta.stage == Stage::Cleared => check_nothing_waits(cluster)?,
        Some(meta) if finish => reopen(cluster, meta, group, &spec)?,
        _ => {}
    }
    let spec = BindingSpec { adopting: Some(group.into()), ..spec };
    let meta = binding::bind(cluster, &spec)?;
    let unlearned = unlearned(cluster, &inputs, &consumed)?;
    let record_count = offset_count(&unlearned);
    if record_count > 0 {
        learn(LearningRun { spec, until: ends(&unlearned), record_count })?;
    }
    if finish {
        hand_over(cluster, meta, group, &consumed)?;
    }
    for partition in inputs.iter().filter(|partition| !consumed.contains_key(partition)) {
        let partition = cluster.names().describe(*partition);
        warn!("The group has no offset in {partition}, so the gate will decide all of that partition");
    }
    Ok(ends(&unlearned))
}

fn consumed_offsets(cluster: &dyn ClusterApi, group: &str, inputs: &[Partition]) -> Result<Offsets, Fault> {
    if group.starts_with(&cluster.names().own("")) {
        return Err(Fault::Misconfigured(
            "--group names one of the gate's own groups. Give the consumer's group".into(),
        ));
    }
    let input = cluster.names().input_names().join(",");
    let none =
        || Fault::Fatal(format!("the group {group} has no offsets in {input}. Check --group and --input"));
    Some(cluster.await_offsets(group, inputs)?).filter(|offsets| !offsets.is_empty()).ok_or_else(none)
}

/// Takes a finished adoption up again, as long as no gate has read input since.
fn reopen(cluster: &dyn ClusterApi, meta: Meta, group: &str, spec: &BindingSpec) -> Result<(), Fault> {
    if meta.stage != Stage::Running
        || adoption::awaiting_run(cluster, &meta)?.is_none_or(|it| it.group != group)
    {
        return Ok(());
    }
    binding::check_settings(cluster, &meta, spec)?;
    check_nothing_waits(cluster)?;
    if cluster.member_count(&cluster.names().group())? > 0 {
        return Err(Fault::Fatal("the gate is running. Stop every instance, then run this again".into()));
    }
    if cluster.member_count(group)? > 0 {
        return Err(still_running(group));
    }
    Meta { stage: Stage::Adopting { group: group.into() }, adopted: None, ..meta }.replace(cluster).map(drop)
}

/// A reset keeps what waits in the reroute topic. Learning would consume those records and forward none.
fn check_nothing_waits(cluster: &dyn ClusterApi) -> Result<(), Fault> {
    let waiting = unread::rerouted(cluster)?;
    match cluster.count(&waiting, |record| !Request::decode(record).is_some_and(|it| it.is_receipt()))? {
        0 => Ok(()),
        count => Err(Fault::Fatal(format!(
            "{} holds events or requests ({count}) that only `run` can forward. Adopt under another component name",
            cluster.names().topic(Topic::Reroute)
        ))),
    }
}

/// The input that the group has `consumed` and the gate has not learned.
fn unlearned(cluster: &dyn ClusterApi, inputs: &[Partition], consumed: &Offsets) -> Result<Ranges, Fault> {
    let learned = cluster.await_offsets(&cluster.names().group(), inputs)?;
    let mut unlearned = Ranges::new();
    let mut expired = Offsets::new();
    for (partition, held) in cluster.ranges(inputs, Isolation::Uncommitted)? {
        let offset_in =
            |offsets: &Offsets| offsets.get(&partition).map_or(held.start, |&it| it.max(held.start));
        let (from, to) = (offset_in(&learned), offset_in(consumed));
        // The gate will ignore what it has learned, so the group must really have read it.
        if !(from..=held.end).contains(&to) {
            let partition = cluster.names().describe(partition);
            return Err(Fault::Fatal(format!(
                "the group is at offset {to} of {partition}, which is learned up to {from} and ends at {}. \
                 Start over with `dedup-gate reset --to earliest --yes`, then adopt again",
                held.end
            )));
        }
        if learned.get(&partition).is_some_and(|&offset| offset < from) {
            expired.insert(partition, from);
        }
        unlearned.push((partition, from..to));
    }
    // Skip what retention has deleted since the last run. None of it was going to be forwarded.
    if !expired.is_empty() {
        cluster.commit(&cluster.names().group(), &expired)?;
    }
    Ok(unlearned)
}

/// Moves the stopped group to the output, and then lets gates start.
fn hand_over(cluster: &dyn ClusterApi, meta: Meta, group: &str, consumed: &Offsets) -> Result<(), Fault> {
    // Members before offsets: a consumer that had left by the first check has committed by the second.
    if cluster.member_count(group)? > 0
        || cluster.await_offsets(group, &cluster.input_partitions()?)? != *consumed
    {
        return Err(still_running(group));
    }
    move_to_output(cluster, group)?;
    let adopted = Some(Adopted::new(cluster, &meta, group, consumed)?);
    // The learning run may have written newer revisions.
    let newest =
        Meta::read(cluster)?.filter(|newest| newest.stage == meta.stage && newest.epoch == meta.epoch);
    Meta { stage: Stage::Running, adopted, ..newest.unwrap_or(meta) }.replace(cluster).map(drop)
}

/// Fails if the group already reads the output, and would skip records there.
fn move_to_output(cluster: &dyn ClusterApi, group: &str) -> Result<(), Fault> {
    let output = cluster.topic_ranges(Topic::Output)?;
    let read = cluster.await_offsets(group, &Vec::from_iter(ends(&output).into_keys()))?;
    let unread = output
        .iter()
        .filter_map(|(partition, held)| Some((*partition, held.start.max(*read.get(partition)?)..held.end)));
    let skipped = cluster.count(&unread.collect(), |_| true)?;
    if skipped > 0 {
        return Err(Fault::Fatal(format!(
            "the group also reads {}, and would skip records there ({skipped}). \
             Let it read them, or delete its offsets for that topic, then adopt again",
            cluster.names().topic(Topic::Output)
        )));
    }
    match cluster.commit(group, &ends(&output)) {
        // Members that use Kafka's newer group protocol are not counted, and show only here.
        Err(Fault::Rebalanced) => Err(still_running(group)),
        result => result,
    }
}

fn still_running(group: &str) -> Fault {
    Fault::Fatal(format!("the group {group} is still running. Stop all its consumers, then run this again"))
}
