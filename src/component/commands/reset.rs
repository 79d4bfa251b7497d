//! `reset`: moves a stopped gate's input offsets, and clears its state unless told to keep it.
//!
//! The binding's stage is `Resetting` until the last step, so no gate starts after half a reset.

use std::time::Duration;

use tracing::warn;

use super::rewind::rewind;
use super::{OnProgress, StepProgress};
use crate::component::binding::{self, BindingSpec, Meta, Stage, TopicSnapshot};
use crate::component::cluster::{ClusterApi, ends, starts};
use crate::component::topics;
use crate::engine::{Fault, Offsets, Topic};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetTo {
    Earliest,
    Latest,
    /// Milliseconds since 1970.
    Time(i64),
}

#[derive(Clone, Copy, Debug)]
pub struct ResetOptions {
    pub to: ResetTo,
    pub keep_state: bool,
    /// The one input to move. The others keep their offsets.
    pub only: Option<Topic>,
    /// A gate that was killed stays in its group for this long.
    pub session_timeout: Duration,
}

/// `before` is the component's binding, if it has one. Returns the new input offsets.
pub fn run(
    cluster: &dyn ClusterApi,
    before: Option<Meta>,
    spec: BindingSpec,
    ResetOptions { to, keep_state, only, session_timeout }: ResetOptions,
    on_progress: OnProgress,
) -> Result<Offsets, Fault> {
    cluster.check_brokers()?;
    await_empty_group(cluster, session_timeout + Duration::from_secs(2), on_progress)?;
    confirm_empty_group(cluster)?;
    let was_cleared = before.as_ref().is_some_and(|before| before.stage == Stage::Cleared);
    let meta =
        if keep_state { keeping_state(cluster, before)? } else { with_empty_state(cluster, spec, before)? };
    let layout = binding::layout(cluster, &meta)?;
    let meta = meta.replace(cluster)?;
    // A gate that joined just before that write is still running. One that joins later stops by itself.
    await_empty_group(cluster, Duration::ZERO, on_progress)?;

    let offsets = rewind(cluster, &layout, || input_offsets(cluster, to, only), on_progress)?;
    if !keep_state {
        let changelogs = Topic::Changelog.partitions(layout.of(Topic::Changelog).partitions);
        cluster.purge(&cluster.high_watermarks(&changelogs)?)?;
    }
    for input in meta.inputs.iter().filter(|input| !input.is_listed) {
        warn!("{} is not among the inputs, so its offsets stay as they are", input.name);
    }
    let stage = if keep_state && !was_cleared { Stage::Running } else { Stage::Cleared };
    Meta { stage, ..meta }.replace(cluster)?;
    Ok(offsets)
}

fn await_empty_group(
    cluster: &dyn ClusterApi,
    timeout: Duration,
    on_progress: OnProgress,
) -> Result<(), Fault> {
    let mut count = 0;
    let emptied = cluster.poll(timeout, || {
        count = cluster.member_count(&cluster.names().group())? as u64;
        on_progress(StepProgress {
            step: "Waiting for the gate to leave its group, members:",
            count,
            total: None,
        });
        Ok((count == 0).then_some(()))
    })?;
    emptied.ok_or_else(|| {
        Fault::Fatal(format!("the gate is running ({count} in its group). Stop every instance, then reset"))
    })
}

/// A group can look empty while its coordinator moves. The coordinator accepts offsets from a
/// non-member only if the group really is empty, so this commits the current offset again.
fn confirm_empty_group(cluster: &dyn ClusterApi) -> Result<(), Fault> {
    let group = cluster.names().group();
    let offsets = cluster.await_offsets(&group, &[Topic::FIRST_INPUT.at(0), Topic::Reroute.at(0)])?;
    if offsets.is_empty() {
        return Ok(());
    }
    match cluster.commit(&group, &offsets) {
        Err(Fault::Rebalanced) => {
            Err(Fault::Fatal("the gate is running. Stop every instance, then reset".into()))
        }
        result => result,
    }
}

fn keeping_state(cluster: &dyn ClusterApi, before: Option<Meta>) -> Result<Meta, Fault> {
    let refuse =
        |why| Err(Fault::Fatal(format!("the state cannot be kept: {why}. Reset without --keep-state")));
    let Some(before) = before else { return refuse("the component has no binding") };
    let input = cluster.description(Topic::FIRST_INPUT)?;
    let snapshot = TopicSnapshot::take(cluster)?;
    if before.stage == (Stage::Resetting { clearing: true }) {
        return refuse("an unfinished reset has begun to clear it");
    } else if matches!(before.stage, Stage::Adopting { .. } | Stage::Starting { adopting: Some(_), .. }) {
        return refuse("it comes from an unfinished `adopt`, and none of its events was forwarded");
    } else if snapshot.lost(&before).any(|(topic, _)| topic == Topic::Changelog) {
        return refuse("its changelog was deleted");
    } else if has_one_input(cluster, &before) && input.partitions < before.shards {
        return refuse("the input has fewer partitions than there are shards");
    }
    let before = snapshot.rebind(&before)?;
    let before = match has_one_input(cluster, &before) {
        true => {
            Meta { input: cluster.names().topic(Topic::FIRST_INPUT).into(), input_id: input.id, ..before }
        }
        false => with_inputs_of(cluster, &before, before.clone())?,
    };
    let meta = Meta {
        stage: Stage::Resetting { clearing: false },

        output: cluster.names().topic(Topic::Output).into(),
        reroute_id: cluster.description(Topic::Reroute)?.id,
        adopted: None,
        ..before
    };
    TopicSnapshot::take(cluster)?.check(&meta)?;
    Ok(meta)
}

/// The shard count is set to the current partition count of the input that has the most.
fn with_empty_state(
    cluster: &dyn ClusterApi,
    mut spec: BindingSpec,
    before: Option<Meta>,
) -> Result<Meta, Fault> {
    let shards = binding::new_shard_count(cluster)?;
    let before =
        before.map(|before| TopicSnapshot::take(cluster)?.rebind(&Meta { shards, ..before })).transpose()?;
    if let Some(before) = &before {
        // The existing topics have this retention. The next start raises it if the settings ask for more.
        spec.retention = Duration::from_millis(before.longest_retention_ms.unsigned_abs());
    } else {
        let component = cluster.names().component();
        warn!("The component {component} has no binding on these brokers, so it starts as new");
    }
    let meta = binding::fresh(cluster, &spec, Stage::Resetting { clearing: true })?;
    topics::grow(cluster, meta.shards)?;
    let Some(before) = before else { return Ok(meta) };
    let Meta { revision, topic_ids, dead_letters_id, .. } = before.clone();
    let meta = Meta { revision, topic_ids, dead_letters_id, ..meta };
    if has_one_input(cluster, &before) { Ok(meta) } else { with_inputs_of(cluster, &before, meta) }
}

fn has_one_input(cluster: &dyn ClusterApi, before: &Meta) -> bool {
    before.inputs.is_empty() && cluster.names().inputs().count() == 1
}

/// Keeps the inputs' numbers, since the events that wait in the reroute topic are named by them.
fn with_inputs_of(cluster: &dyn ClusterApi, before: &Meta, meta: Meta) -> Result<Meta, Fault> {
    let Meta { input, input_id, mut inputs, is_changing_subscription, .. } = before.clone();
    inputs.iter_mut().for_each(|input| input.starts.clear());
    binding::inputs::with_listed(
        cluster,
        &Meta { input, input_id, inputs, is_changing_subscription, ..meta },
        false,
    )
}

fn input_offsets(cluster: &dyn ClusterApi, to: ResetTo, only: Option<Topic>) -> Result<Offsets, Fault> {
    let input = only.map_or_else(|| cluster.input_ranges(), |input| cluster.topic_ranges(input))?;
    let mut offsets = if to == ResetTo::Earliest { starts(&input) } else { ends(&input) };
    if let ResetTo::Time(time_ms) = to {
        offsets.extend(cluster.offsets_at_time(&Vec::from_iter(offsets.keys().copied()), time_ms)?);
    }
    Ok(offsets)
}
