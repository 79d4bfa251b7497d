//! `dead-letters`: the records that could not be decided.

use std::collections::BTreeMap;

use anyhow::Context;
use serde_json::json;
use tracing::warn;

use super::component::Component;
use super::output::printable;
use super::request::{Sent, counted, layout_for_requests};
use super::{Outcome, Output, Settings, progress};
use crate::event::{HeadersBuf, millis_text};
use crate::gate::kept::{self, Kept};
use crate::gate::reroute::{Kind, Request};
use crate::gate::{Fault, Layout, Topic};
use crate::kafka::Cluster;
use crate::kafka::requests::{Mover, Stretches, count, ends, unread};

const EXAMPLES_PER_CAUSE: usize = 3;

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
        Action::Replay => replay(&component, &cursor_group, output),
    }
}

#[derive(Default)]
struct Cause {
    count: u64,
    committed_ms: Option<(i64, i64)>,
    examples: Vec<String>,
}

fn list(cluster: &Cluster, cursor_group: &str, output: &mut Output) -> Outcome {
    let stretches = unread(cluster, cursor_group, Topic::DeadLetter)?;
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

fn replay(component: &Component, cursor_group: &str, output: &mut Output) -> Outcome {
    let (cluster, layout) = (&component.cluster, layout_for_requests(component)?);
    const STOPPED: &str = "the replay stopped, perhaps because another took over. \
                           Nothing is lost or sent twice: run it again to finish";
    // First, so that a replay that is running or was interrupted can commit no more.
    let mover = Mover::new(cluster, &layout, "replay", cursor_group.into()).context(STOPPED)?;
    let stretches = unread(cluster, cursor_group, Topic::DeadLetter)?;
    let moved = move_to_reroute(cluster, &layout, mover, &stretches)
        .and_then(|moved| cluster.purge(&ends(&stretches)).map(|()| moved))
        .context(STOPPED)?;
    // Also with none moved: an interrupted replay's may still wait.
    let answer = Sent { count: moved, noun: "dead letter", done: "replayed" }.await_gate(component)?;
    let remaining = count(cluster, &unread(cluster, cursor_group, Topic::DeadLetter)?)?;
    let mut object = answer.json();
    object["remaining"] = remaining.into();
    let mut text =
        if moved == 0 && answer.acted { "No dead letters to replay.".into() } else { answer.to_string() };
    if remaining > 0 {
        text += &format!(" {remaining} failed again, stayed or are new: see `dedup-gate dead-letters list`.");
    }
    output.report(&object, text)
}

fn move_to_reroute(
    cluster: &Cluster,
    layout: &Layout,
    mut mover: Mover,
    stretches: &Stretches,
) -> Result<u64, Fault> {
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
                mover.carry((place, offset), place, record)
            }
        }
    })?;
    mover.finish(&ends(stretches))?;
    if left > 0 {
        warn!("{} stayed: too large to replay, or not written by the gate", counted(left, "dead letter"));
    }
    Ok(moved)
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
