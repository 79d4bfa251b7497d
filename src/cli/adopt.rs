//! `adopt`: puts the gate in front of a live consumer.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use indicatif::ProgressBar;
use serde_json::json;
use tracing::warn;

use super::output::printable;
use super::{Failure, Outcome, Output, Settings, component, progress};
use crate::component::adoption::{self, Adopted};
use crate::component::binding::{self, Wanted};
use crate::component::meta::{Meta, Stage};
use crate::component::requests::{count, count_waiting, ends, settled_offsets};
use crate::engine::{Fault, Isolation, Offsets, Partition, Topic};
use crate::gate::{Tally, Watcher};
use crate::kafka::Cluster;

const EXAMPLE: &str = "\
Examples:
  dedup-gate adopt --group billing -c gate.toml
  dedup-gate adopt --group billing --finish -c gate.toml

It learns the input up to the offsets of the group, and forwards nothing. Repeat it while the group
runs. Then stop the group's consumers, and run it with --finish.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The consumer group that reads the input topic today
    #[arg(long)]
    pub group: String,
    /// Learn the rest, and point the group at the end of the output. Stop its consumers first
    #[arg(long)]
    pub finish: bool,
}

pub fn run(Args { group, finish }: Args, settings: &Settings, output: &mut Output) -> Outcome {
    let cluster = component::connect(settings)?;
    if group.starts_with(&cluster.names.own("")) {
        return Err(Failure::usage("--group names a group of the gate's own. Give the consumer's group"));
    }
    let (inputs, consumed) = input_offsets(&cluster, &group)?;
    let (shown, input, output_topic) = (printable(&group), settings.input_topic()?, settings.output_topic()?);
    if consumed.is_empty() {
        return Err(anyhow!("the group {shown} has no offsets in {input}. Check --group and --input").into());
    }
    cluster.check_brokers()?;
    let dir = component::lock_state_dir(settings)?;
    match Meta::read(&cluster)? {
        Some(meta) if meta.stage == Stage::Cleared => check_nothing_waits(&cluster)?,
        Some(meta) if finish => reopen(&cluster, meta, &group, settings)?,
        _ => {}
    }
    let wanted = Wanted { adopting: Some(group.clone()), ..component::wanted(settings) };
    let meta = binding::bind(&cluster, &wanted)?;
    let (until, unlearned) = goal(&cluster, &inputs, &consumed)?;
    if unlearned > 0 {
        let bar = Arc::new(Progress(progress::records("Learning", Some(unlearned))));
        let mut gate =
            component::new_gate(settings, (cluster.clone(), wanted), &dir, (bar, Arc::new(())), |_| {})?;
        gate.stop_at(until.clone());
        component::drive(&mut gate, |_| {})?;
    }

    let next = if finish {
        // Members first: a group that stops after that look has then also moved its offsets, or will not.
        let has_stopped =
            cluster.members(&group)?.is_empty() && input_offsets(&cluster, &group)?.1 == consumed;
        if !(has_stopped && point_at_output(&cluster, &group)?) {
            return Err(still_running(&group));
        }
        let adopted = Some(Adopted::new(&cluster, &group, &consumed)?);
        // The round may have written revisions of its own.
        let meta = Meta::read(&cluster)?
            .filter(|now| (&now.stage, now.epoch) == (&meta.stage, meta.epoch))
            .unwrap_or(meta);
        Meta { stage: Stage::Running, adopted, ..meta }.replace(&cluster)?;
        format!(
            "The group {shown} now stands at the end of {output_topic}. Start the gate, and the consumer on {output_topic}."
        )
    } else {
        format!("To finish, stop every consumer of the group {shown}, and run this again with --finish.")
    };
    for place in inputs.iter().filter(|place| !consumed.contains_key(place)) {
        warn!("The group has no offset in {place}, so the gate will decide all of it");
    }
    let offsets = Vec::from_iter(until.into_values());
    let text = format!("Learned {input} up to offsets {offsets:?}. {next}");
    output.report(&json!({ "group": group, "offsets": offsets, "finished": finish }), text)
}

/// The input's partitions as they are now, and the group's offsets in them.
fn input_offsets(cluster: &Cluster, group: &str) -> Result<(Vec<Partition>, Offsets), Fault> {
    let inputs = adoption::inputs(cluster)?;
    settled_offsets(cluster, group, &inputs).map(|offsets| (inputs, offsets))
}

fn still_running(group: &str) -> Failure {
    anyhow!("the group {group} is still running. Stop every consumer of it, then run this again").into()
}

/// Takes a finished adoption up again, as long as no gate has read on.
fn reopen(cluster: &Cluster, meta: Meta, group: &str, settings: &Settings) -> Outcome {
    if meta.stage != Stage::Running
        || adoption::awaiting_run(cluster, &meta)?.is_none_or(|it| it.group != group)
    {
        return Ok(());
    }
    binding::check_settings(cluster, &meta, &component::wanted(settings))?;
    check_nothing_waits(cluster)?;
    if !cluster.members(&cluster.names.group())?.is_empty() {
        return Err(anyhow!("the gate is running. Stop every instance, then run this again").into());
    }
    if !cluster.members(group)?.is_empty() {
        return Err(still_running(group));
    }
    Meta { stage: Stage::Adopting { group: group.into() }, adopted: None, ..meta }.replace(cluster)?;
    Ok(())
}

/// A reset keeps what waits in the reroute topic. Learning would take that, and forward none of it.
fn check_nothing_waits(cluster: &Cluster) -> Outcome {
    match count_waiting(cluster)? {
        0 => Ok(()),
        waiting => Err(anyhow!(
            "{} holds events or requests ({waiting}) that only `run` can forward. Adopt under another component name",
            cluster.names.topic(Topic::Reroute)
        )
        .into()),
    }
}

/// Refuses to skip records of an output that the group reads already. Returns false when the group has
/// members after all: those that use the newer group protocol are not listed.
fn point_at_output(cluster: &Cluster, group: &str) -> Outcome<bool> {
    let output = cluster.whole(Topic::Output)?;
    let read = settled_offsets(cluster, group, &Vec::from_iter(output.iter().map(|(place, _)| *place)))?;
    let skipped =
        output.iter().filter_map(|(place, held)| Some((*place, held.start.max(*read.get(place)?)..held.end)));
    match count(cluster, &skipped.collect(), |_| true)? {
        0 => match cluster.commit(group, &ends(&output)) {
            Err(Fault::Rebalanced) => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        },
        skipped => Err(anyhow!(
            "the group also reads {}, and would skip records there ({skipped}). \
             Let it read them, or delete its offsets for that topic, then adopt again",
            cluster.names.topic(Topic::Output)
        )
        .into()),
    }
}

/// The offsets to learn up to, and how many records lie before them.
fn goal(cluster: &Cluster, inputs: &[Partition], consumed: &Offsets) -> Outcome<(Offsets, u64)> {
    let learned = settled_offsets(cluster, &cluster.names.group(), inputs)?;
    let (mut until, mut expired, mut unlearned) = (Offsets::new(), Offsets::new(), 0);
    for (&place, held) in inputs.iter().zip(cluster.bounds(inputs, Isolation::Uncommitted)?) {
        let [from, to] = [&learned, consumed]
            .map(|offsets| offsets.get(&place).map_or(held.start, |&offset| offset.max(held.start)));
        // What the gate has learned it will ignore, so the group must really have seen it.
        if !(from..=held.end).contains(&to) {
            return Err(anyhow!(
                "the group stands at offset {to} of {place}, which is learned up to {from} and ends at {}. \
                 Start over with `dedup-gate reset --to earliest --yes`, then adopt again",
                held.end
            )
            .into());
        }
        if learned.get(&place).is_some_and(|&offset| offset < from) {
            expired.insert(place, from);
        }
        until.insert(place, to);
        unlearned += (to - from) as u64;
    }
    // Nothing was to be forwarded of what retention has taken since the last round, so it is no loss.
    if !expired.is_empty() {
        cluster.commit(&cluster.names.group(), &expired)?;
    }
    Ok((until, unlearned))
}

struct Progress(ProgressBar);

impl Watcher for Progress {
    fn committed(&self, tally: &Tally, _: Duration, _: i64) {
        self.0.inc(tally.events.iter().sum());
    }
}
