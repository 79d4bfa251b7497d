//! `adopt`: puts the gate in front of a live consumer.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use indicatif::ProgressBar;
use serde_json::json;

use super::output::printable;
use super::{Failure, Outcome, Output, Settings, component, progress};
use crate::gate::{Isolation, Offsets, Place, Tally, Topic, Watcher};
use crate::kafka::Cluster;
use crate::kafka::binding::{self, Wanted};
use crate::kafka::meta::{Meta, Stage};
use crate::kafka::requests::settled_offsets;

const EXAMPLE: &str = "\
Example:
  dedup-gate adopt --group billing -c gate.toml

It learns the input up to the offsets of the group, and forwards nothing. Repeat it while the group
runs. Once the group is stopped it finishes, and points the group at the end of the output.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The consumer group that reads the input topic today
    #[arg(long)]
    pub group: String,
}

pub fn run(Args { group }: Args, settings: &Settings, output: &mut Output) -> Outcome {
    let cluster = component::connect(settings)?;
    if group.starts_with(&cluster.names.own("")) {
        return Err(Failure::usage("--group names a group of the gate's own. Give the consumer's group"));
    }
    let dir = component::lock_state_dir(settings)?;
    let inputs = Topic::Input.partitions(cluster.description(Topic::Input)?.partitions);
    let consumed = settled_offsets(&cluster, &group, &inputs)?;
    let (shown, input, output_topic) = (printable(&group), settings.input_topic()?, settings.output_topic()?);
    if consumed.is_empty() {
        return Err(anyhow!("the group {shown} has no offsets in {input}. Check --group and --input").into());
    }
    let wanted = Wanted { adopting: Some(group.clone()), ..component::wanted(settings) };
    let meta = binding::bind(&cluster, &wanted)?;
    let (until, unlearned) = goal(&cluster, &inputs, &consumed)?;
    if unlearned > 0 {
        let bar = Arc::new(Progress(progress::records("Learning", Some(unlearned))));
        let mut gate = component::new_gate(settings, (cluster.clone(), wanted), &dir, bar, |_| {})?;
        gate.learn(until.clone());
        component::drive(&mut gate, |_, _| {})?;
    }

    // Members first: a group that stops after that look has then also moved its offsets, or will not.
    let finished =
        cluster.members(&group)?.is_empty() && settled_offsets(&cluster, &group, &inputs)? == consumed;
    let offsets = Vec::from_iter(until.into_values());
    let next = if finished {
        let outputs = Topic::Output.partitions(cluster.description(Topic::Output)?.partitions);
        cluster.commit(&group, &cluster.ends(&outputs, Isolation::Committed)?)?;
        Meta { stage: Stage::Running, ..meta }.replace(&cluster)?;
        format!(
            "The group {shown} now stands at the end of {output_topic}. Start the gate, and the consumer on {output_topic}."
        )
    } else {
        format!("The group {shown} is still running. Stop it, then run this again to finish.")
    };
    let text = format!("Learned {input} up to offsets {offsets:?}. {next}");
    output.report(&json!({ "group": group, "offsets": offsets, "finished": finished }), text)
}

/// The offsets to learn up to, and how many records lie before them.
fn goal(cluster: &Cluster, inputs: &[Place], consumed: &Offsets) -> Outcome<(Offsets, u64)> {
    let learned = settled_offsets(cluster, &cluster.names.group(), inputs)?;
    let (mut until, mut unlearned) = (Offsets::new(), 0);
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
        until.insert(place, to);
        unlearned += (to - from) as u64;
    }
    Ok((until, unlearned))
}

struct Progress(ProgressBar);

impl Watcher for Progress {
    fn committed(&self, tally: &Tally, _: Duration, _: i64) {
        self.0.inc(tally.events.iter().sum());
    }
}
