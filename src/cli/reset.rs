//! `reset`: moves the input offsets and clears the state.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use serde_json::json;
use tracing::warn;

use super::{Failure, Outcome, Output, Settings, component, progress};
use crate::component::identity::Found;
use crate::component::meta::{Meta, Stage};
use crate::component::requests::settled_offsets;
use crate::component::rewind::rewind;
use crate::component::{binding, topics};
use crate::engine::{Fault, Isolation, Offsets, Topic};
use crate::kafka::{Cluster, Names};

const EXAMPLE: &str = "\
Examples:
  dedup-gate reset --to earliest --yes -c gate.toml
  dedup-gate reset --to 2026-03-01T08:00:00Z --keep-state --yes -c gate.toml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Where to read from next: `earliest`, `latest` or an RFC 3339 time
    #[arg(long, value_name = "earliest|latest|TIME", value_parser = parse_target)]
    pub to: Target,
    /// Keep what the gate remembers, so that it still ignores what it has forwarded
    #[arg(long)]
    pub keep_state: bool,
    /// Confirm. Without it, nothing is changed
    #[arg(long)]
    pub yes: bool,
}

/// The binding says `Resetting` until all is done, so no gate starts on half a reset.
pub fn run(args: Args, settings: &Settings, output: &mut Output) -> Outcome {
    let name = settings.component()?;
    if !args.yes {
        let state = if args.keep_state {
            "keep its state"
        } else {
            "clear its state, so that events it has forwarded can proceed again"
        };
        return Err(Failure::usage(format!(
            "this would move the input offsets of the component {name} and {state}. Add --yes to do it"
        )));
    }
    let (cluster, before) = find(settings)?;
    cluster.check_brokers()?;
    await_stop(&cluster, settings.connection()?.session_timeout() + Duration::from_secs(2))?;
    confirm_stop(&cluster)?;
    let was_cleared = before.as_ref().is_some_and(|before| before.stage == Stage::Cleared);
    let meta = match args.keep_state {
        true => keeping_state(&cluster, before)?,
        false => with_empty_state(&cluster, settings, before)?,
    };
    let layout = binding::layout(&cluster, &meta)?;
    let meta = meta.replace(&cluster)?;
    // A gate that joined just before that record still runs. One that joins now stops by itself.
    await_stop(&cluster, Duration::ZERO)?;

    let bar = progress::records("Keeping rerouted events:", None);
    let offsets = rewind(&cluster, &layout, || targets(&cluster, args.to), || bar.inc(1))?;
    drop(bar);
    if !args.keep_state {
        let changelogs = Topic::Changelog.partitions(layout.of(Topic::Changelog).partitions);
        cluster.purge(&cluster.ends(&changelogs, Isolation::Uncommitted)?)?;
    }
    let stage = if args.keep_state && !was_cleared { Stage::Running } else { Stage::Cleared };
    let state = if args.keep_state { "kept" } else { "cleared" };
    let meta = Meta { stage, ..meta }.replace(&cluster)?;
    let offsets = Vec::from_iter(offsets.into_values());
    let text = format!(
        "The component {name} now reads {} from offsets {offsets:?}. Its state is {state}.",
        meta.input
    );
    output
        .report(&json!({ "component": name, "input": meta.input, "offsets": offsets, "state": state }), text)
}

/// Topics that the settings leave out come from the binding.
fn find(settings: &Settings) -> Outcome<(Cluster, Option<Meta>)> {
    let mut cluster = Cluster::connect(settings.connection()?, Names::new(settings.component()?))?;
    let meta = Meta::read(&cluster)?;
    let (input, output) = match &meta {
        Some(meta) => {
            (settings.input_topic().unwrap_or(&meta.input), settings.output_topic().unwrap_or(&meta.output))
        }
        None => (settings.input_topic()?, settings.output_topic()?),
    };
    cluster.names = cluster.names.with(Topic::Input, Some(input)).with(Topic::Output, Some(output));
    Ok((cluster, meta))
}

/// A gate that was killed counts as a member for one more session.
fn await_stop(cluster: &Cluster, patience: Duration) -> Outcome {
    let (bar, started) =
        (progress::records("Waiting for the gate to leave its group, members:", None), Instant::now());
    loop {
        match cluster.members(&cluster.names.group())?.len() {
            0 => return Ok(()),
            members if started.elapsed() < patience => bar.set_position(members as u64),
            members => {
                return Err(anyhow!(
                    "the gate is running ({members} in its group). Stop every instance, then reset"
                )
                .into());
            }
        }
        thread::sleep(Duration::from_millis(200));
    }
}

/// A list of members can miss a group whose coordinator is moving. The coordinator itself takes an
/// outsider's offsets only when the group is empty, so this commits them again as they are.
fn confirm_stop(cluster: &Cluster) -> Result<(), Fault> {
    let (group, first) = (cluster.names.group(), [Topic::Input.at(0)]);
    let offsets = settled_offsets(cluster, &group, &first)?;
    if offsets.is_empty() { Ok(()) } else { cluster.commit(&group, &offsets) }
}

fn keeping_state(cluster: &Cluster, before: Option<Meta>) -> Outcome<Meta> {
    let cannot = |why: &str| anyhow!("the state cannot be kept: {why}. Reset without --keep-state");
    let before = before.ok_or_else(|| cannot("the component has no binding"))?;
    let (input, found) = (cluster.description(Topic::Input)?, Found::now(cluster)?);
    if before.stage == (Stage::Resetting { clearing: true }) {
        return Err(cannot("an unfinished reset has begun to clear it").into());
    } else if matches!(before.stage, Stage::Adopting { .. } | Stage::Starting { adopting: Some(_), .. }) {
        return Err(cannot("it comes from an unfinished `adopt`, and none of it was forwarded").into());
    } else if found.lost(&before).any(|(topic, _)| topic == Topic::Changelog) {
        return Err(cannot("its changelog was deleted").into());
    } else if input.partitions < before.shards {
        return Err(cannot("the input has fewer partitions than there are shards").into());
    }
    let before = found.rebind(&before)?;
    let meta = Meta {
        stage: Stage::Resetting { clearing: false },
        input: cluster.names.topic(Topic::Input).into(),
        output: cluster.names.topic(Topic::Output).into(),
        input_id: input.id,
        reroute_id: cluster.description(Topic::Reroute)?.id,
        adopted: None,
        ..before
    };
    Found::now(cluster)?.check(&meta)?;
    Ok(meta)
}

/// There are as many shards again as the input has partitions.
fn with_empty_state(cluster: &Cluster, settings: &Settings, before: Option<Meta>) -> Outcome<Meta> {
    let mut wanted = component::wanted(settings);
    let shards = binding::first_shards(cluster)?;
    let before = before.map(|before| Found::now(cluster)?.rebind(&Meta { shards, ..before })).transpose()?;
    if let Some(before) = &before {
        // The topics are made for this retention. The next start raises it if it needs more.
        wanted.retention = Duration::from_millis(before.longest_retention_ms.unsigned_abs());
    } else {
        warn!(
            "The component {} has no binding on these brokers, so it starts as new",
            cluster.names.component()
        );
    }
    let meta = binding::fresh(cluster, &wanted, Stage::Resetting { clearing: true })?;
    topics::grow(cluster, meta.shards)?;
    let Some(Meta { revision, topic_ids, dead_letters_id, .. }) = before else { return Ok(meta) };
    Ok(Meta { revision, topic_ids, dead_letters_id, ..meta })
}

fn targets(cluster: &Cluster, to: Target) -> Result<Offsets, Fault> {
    let input = cluster.whole(Topic::Input)?;
    let mut offsets: Offsets = input
        .iter()
        .map(|(place, held)| (*place, if to == Target::Earliest { held.start } else { held.end }))
        .collect();
    if let Target::Time(time_ms) = to {
        offsets.extend(cluster.offsets_at_time(&Vec::from_iter(offsets.keys().copied()), time_ms)?);
    }
    Ok(offsets)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Earliest,
    Latest,
    /// Milliseconds since 1970.
    Time(i64),
}

fn parse_target(text: &str) -> Result<Target, &'static str> {
    match text {
        "earliest" => Ok(Target::Earliest),
        "latest" => Ok(Target::Latest),
        _ => chrono::DateTime::parse_from_rfc3339(text)
            .map(|time| Target::Time(time.timestamp_millis()))
            .map_err(|_| "expected earliest, latest or a time with its offset, such as 2026-03-01T08:00:00Z"),
    }
}
