//! `reset`: moves the input offsets and clears the state.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use serde_json::json;
use sha2::{Digest, Sha256};
use tracing::warn;

use super::{Failure, Outcome, Output, Settings, component, progress};
use crate::event::Record;
use crate::gate::reroute::{Kind, Request};
use crate::gate::{Fault, Isolation, Layout, Offsets, Origin, Place, Topic};
use crate::kafka::meta::{Meta, Stage};
use crate::kafka::requests::{Mover, Stretches, ends, settled_offsets, unread};
use crate::kafka::{Cluster, Names, binding, topics};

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

    let offsets = move_offsets(&cluster, &layout, args.to)?;
    if !args.keep_state {
        let changelogs = Topic::Changelog.partitions(layout.target(Topic::Changelog).partitions);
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
    let (input, changelog) =
        (cluster.description(Topic::Input)?, cluster.describe(&[Topic::Changelog])?.remove(0));
    if before.stage == (Stage::Resetting { clearing: true }) {
        return Err(cannot("an unfinished reset has begun to clear it").into());
    } else if matches!(before.stage, Stage::Adopting { .. } | Stage::Starting { adopting: Some(_), .. }) {
        return Err(cannot("it comes from an unfinished `adopt`, and none of it was forwarded").into());
    } else if changelog.is_none_or(|changelog| changelog.id != before.changelog_id) {
        return Err(cannot("its changelog was deleted").into());
    } else if input.partitions < before.shards {
        return Err(cannot("the input has fewer partitions than there are shards").into());
    }
    topics::create_missing(cluster, before.shards, before.longest_retention_ms)?;
    let meta = Meta {
        stage: Stage::Resetting { clearing: false },
        input: cluster.names.topic(Topic::Input).into(),
        output: cluster.names.topic(Topic::Output).into(),
        input_id: input.id,
        reroute_id: cluster.description(Topic::Reroute)?.id,
        ..before
    };
    binding::check_identity(cluster, &meta)?;
    Ok(meta)
}

/// There are as many shards again as the input has partitions.
fn with_empty_state(cluster: &Cluster, settings: &Settings, before: Option<Meta>) -> Outcome<Meta> {
    let mut wanted = component::wanted(settings);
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
    Ok(Meta { revision: before.map_or(0, |before| before.revision), ..meta })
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

/// Events that wait in the reroute topic stay there, unless they will now be read from the input
/// again: decided first, those would turn their ids' earlier events stale. Returns the input offsets.
fn move_offsets(cluster: &Cluster, layout: &Layout, to: Target) -> Result<Offsets, Fault> {
    let group = cluster.names.group();
    let mut mover = Mover::new(cluster, layout, "reset", group.clone())?;
    // An instance that was dropped from the group may still commit, if it holds any of these.
    settled_offsets(cluster, &group, &Topic::Input.partitions(layout.target(Topic::Input).partitions))?;
    let (waiting, inputs) = (unread(cluster, &group, Topic::Reroute)?, targets(cluster, to)?);
    let again = read_again(cluster, &waiting, &inputs)?;
    let bar = progress::over("Keeping rerouted events", &waiting);
    // The offsets move only at the end. After a crash, later events would else stand before earlier ones.
    cluster.scan(&waiting, |place, _, record| {
        bar.inc(1);
        let is_read_again = |request: Request| {
            request.kind == Kind::Event && again.contains(&fingerprint(request.origin, &request.record))
        };
        if Request::decode(record).is_none_or(is_read_again) {
            return Ok(());
        }
        mover.copy(Topic::Reroute.at(place.partition % layout.shards), record)
    })?;
    mover.finish(&ends(&waiting).into_iter().chain(inputs.clone()).collect())?;
    Ok(inputs)
}

type Fingerprint = (Origin, [u8; 32]);

/// The waiting events that the input holds from `starts` on. An offset alone proves nothing, since the
/// input may have been recreated or compacted.
fn read_again(
    cluster: &Cluster,
    waiting: &Stretches,
    starts: &Offsets,
) -> Result<BTreeSet<Fingerprint>, Fault> {
    let (mut candidates, mut spans) = (BTreeSet::new(), BTreeMap::<Place, Range<i64>>::new());
    cluster.scan(waiting, |_, _, record| {
        if let Some(Request { kind: Kind::Event, origin, record }) = Request::decode(record)
            && let place = Topic::Input.at(origin.partition)
            && starts.get(&place).is_some_and(|&start| origin.offset >= start)
        {
            candidates.insert(fingerprint(origin, &record));
            let span = spans.entry(place).or_insert(origin.offset..origin.offset);
            *span = span.start.min(origin.offset)..span.end.max(origin.offset + 1);
        }
        Ok::<_, Fault>(())
    })?;
    let within_span = |(place, held): (Place, Range<i64>)| {
        spans.get(&place).map(|span| (place, span.start.max(held.start)..span.end.min(held.end)))
    };
    let stretches = Vec::from_iter(cluster.whole(Topic::Input)?.into_iter().filter_map(within_span));
    let mut found = BTreeSet::new();
    cluster.scan(&stretches, |place, offset, record| {
        found.extend(candidates.take(&fingerprint(Origin { partition: place.partition, offset }, record)));
        Ok::<_, Fault>(())
    })?;
    Ok(found)
}

fn fingerprint(origin: Origin, record: &Record) -> Fingerprint {
    let mut packed = Vec::new();
    record.pack(&mut packed);
    (origin, Sha256::digest(packed).into())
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
