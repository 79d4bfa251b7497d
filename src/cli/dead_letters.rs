//! `dead-letters`: the records that could not be decided.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Context;
use serde_json::json;
use tracing::warn;

use super::component::Component;
use super::output::printable;
use super::request::{await_and_report, counted};
use super::{Outcome, Output, Settings, progress};
use crate::event::{HeadersBuf, Record, millis_text};
use crate::gate::kept::{self, Kept};
use crate::gate::reroute::{Kind, Request};
use crate::gate::{Fault, Layout, Offsets, Place, Topic};
use crate::kafka::Cluster;
use crate::kafka::requests::{Mover, settled_offsets};

const EXAMPLES_PER_CAUSE: usize = 3;

type Stretches = Vec<(Place, Range<i64>)>;

const EXAMPLE: &str = "\
Examples:
  dedup-gate dead-letters list -b localhost:9092 --component orders
  dedup-gate dead-letters replay -b localhost:9092 --component orders";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    #[command(subcommand)]
    pub action: Action,
}

pub fn run(args: Args, settings: &Settings, output: &mut Output) -> Outcome {
    let component = Component::find(settings)?;
    // Named after the topic's id, so that a cursor can never skip the records of a recreated topic.
    let topic_id = component.cluster.description(Topic::DeadLetter)?.id;
    let cursor_group = component.cluster.names.own(&format!("replay-{topic_id}"));
    match args.action {
        Action::List => list(&component.cluster, &cursor_group, output),
        Action::Replay => replay(&component, cursor_group, output),
    }
}

/// The dead letters that no replay has taken yet.
fn waiting(cluster: &Cluster, cursor_group: &str) -> Result<Stretches, Fault> {
    let places = Topic::DeadLetter.partitions(cluster.description(Topic::DeadLetter)?.partitions);
    let cursor = settled_offsets(cluster, cursor_group, &places)?;
    let mut stretches = cluster.whole(Topic::DeadLetter)?;
    for (place, stretch) in &mut stretches {
        stretch.start =
            cursor.get(place).map_or(stretch.start, |&offset| offset.clamp(stretch.start, stretch.end));
    }
    Ok(stretches)
}

#[derive(Default)]
struct Cause {
    count: u64,
    committed_ms: Option<(i64, i64)>,
    examples: Vec<String>,
}

fn list(cluster: &Cluster, cursor_group: &str, output: &mut Output) -> Outcome {
    let stretches = waiting(cluster, cursor_group)?;
    let bar = progress::over("Reading", &stretches);
    let mut causes = BTreeMap::<String, Cause>::new();
    cluster.scan(&stretches, |_, _, record| {
        bar.inc(1);
        let Some(letter) = Kept::read(record) else { return Ok(()) };
        let (code, error, at_ms) = (letter.text(kept::CODE), letter.text(kept::ERROR), record.timestamp_ms);
        if output.is_json() {
            return output.object(&json!({
                "code": code,
                "error": error,
                "partition": letter.origin.partition,
                "offset": letter.origin.offset,
                "key": record.key.map(String::from_utf8_lossy),
                "commit_time": millis_text(at_ms),
            }));
        }
        let cause = causes.entry(code).or_default();
        cause.count += 1;
        let (first, last) = cause.committed_ms.unwrap_or((at_ms, at_ms));
        cause.committed_ms = Some((first.min(at_ms), last.max(at_ms)));
        if cause.examples.len() < EXAMPLES_PER_CAUSE {
            cause.examples.push(format!("  {}  {}", letter.origin, printable(&error)));
        }
        Ok(())
    })?;
    drop(bar);
    if output.is_json() {
        return Ok(());
    }
    for (code, Cause { count, committed_ms, examples }) in &causes {
        let (first, last) = committed_ms.unwrap_or_default();
        let (first, last) = (millis_text(first), millis_text(last));
        output.line(format_args!(
            "{}: {count}, from {first} to {last}\n{}",
            printable(code),
            examples.join("\n")
        ))?;
    }
    match causes.values().map(|cause| cause.count).sum() {
        0 => output.line("No dead letters."),
        total => output.line(format_args!("{} in all. --json lists each.", counted(total, "dead letter"))),
    }
}

fn replay(component: &Component, cursor_group: String, output: &mut Output) -> Outcome {
    let (cluster, layout) = (&component.cluster, component.layout()?);
    // First, so that a replay that is running or was interrupted can commit no more.
    let mover = Mover::new(cluster, &layout, "replay", cursor_group.clone())?;
    let stretches = waiting(cluster, &cursor_group)?;
    let moved = move_to_reroute(cluster, &layout, mover, &stretches).context(
        "the replay stopped, perhaps because another took over. Nothing is lost or sent twice: run it again to finish",
    )?;
    cluster.purge(&ends(&stretches))?;
    if moved == 0 {
        return output.report(&json!({ "status": "done", "replayed": 0 }), "No dead letters to replay.");
    }
    await_and_report(component, output, (moved, "dead letter"), "replayed")
}

fn move_to_reroute(
    cluster: &Cluster,
    layout: &Layout,
    mut mover: Mover,
    stretches: &Stretches,
) -> Result<usize, Fault> {
    let bar = progress::over("Replaying", stretches);
    let (mut headers, mut buffer, mut moved, mut left) = (HeadersBuf::default(), Vec::new(), 0, 0);
    cluster.scan(stretches, |place, offset, record| {
        bar.inc(1);
        let request = Kept::read(record).and_then(|letter| {
            let request =
                Request { kind: Kind::Replay, origin: letter.origin, record: letter.original(&mut headers)? };
            Some((Topic::Reroute.at(letter.origin.partition % layout.shards), request.encode(&mut buffer)))
        });
        match request.filter(|(_, request)| layout.target(Topic::Reroute).fits(request, true)) {
            Some((shard, request)) => {
                moved += 1;
                mover.carry((place, offset), shard, &request)
            }
            // It goes to the back, so that the purge does not take it.
            None => {
                left += 1;
                mover.carry((place, offset), place, &Record { timestamp_ms: 0, ..*record })
            }
        }
    })?;
    mover.finish(&ends(stretches))?;
    if left > 0 {
        warn!("{} stayed: too large to replay, or not written by the gate", counted(left, "dead letter"));
    }
    Ok(moved)
}

fn ends(stretches: &Stretches) -> Offsets {
    stretches.iter().map(|(place, stretch)| (*place, stretch.end)).collect()
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show the dead letters not yet replayed, grouped by cause
    #[command(after_help = EXAMPLE)]
    List,
    /// Send the dead letters through the gate again, each once
    #[command(after_help = EXAMPLE)]
    Replay,
}
