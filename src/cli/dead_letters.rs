//! `dead-letters`: the records that could not be decided.

use std::collections::BTreeMap;

use anyhow::Context;
use serde_json::json;
use tracing::warn;

use super::component::Component;
use super::output::printable;
use super::request::{Sent, counted, layout_for_requests};
use super::{Outcome, Output, Settings, progress};
use crate::component::dead_letters::{DeadLetters, Replayed};
use crate::component::identity::Found;
use crate::engine::{Fault, Topic};
use crate::event::millis_text;
use crate::gate::kept::{self, Kept};
use crate::rule::id_text;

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
    match args.action {
        Action::List => list(&component, output),
        Action::Replay => replay(component, output),
    }
}

#[derive(Default)]
struct Cause {
    count: u64,
    committed_ms: Option<(i64, i64)>,
    examples: Vec<String>,
}

fn list(Component { cluster, meta }: &Component, output: &mut Output) -> Outcome {
    let bar = progress::over("Reading", &cluster.whole(Topic::DeadLetter)?);
    let mut causes = BTreeMap::<String, Cause>::new();
    let id = Found::among(cluster, vec![Topic::DeadLetter])?.dead_letters_id(meta);
    DeadLetters::new(cluster, id).scan(|record| {
        bar.inc(1);
        let Some(letter) = Kept::read(record) else { return Ok(()) };
        let (code, error, at_ms) = (letter.text(kept::CODE), letter.text(kept::ERROR), record.timestamp_ms);
        if output.is_json() {
            return output.object(&json!({
                "code": code,
                "error": error,
                "partition": letter.origin.partition,
                "offset": letter.origin.offset,
                "key": record.key.map(id_text::for_json),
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

fn replay(mut component: Component, output: &mut Output) -> Outcome {
    const STOPPED: &str = "the replay stopped, perhaps because another took over. \
                           Nothing is lost or sent twice: run it again to finish";
    let layout = layout_for_requests(&mut component)?;
    let Component { cluster, meta } = &component;
    let letters = DeadLetters::new(cluster, meta.dead_letters_id.clone().unwrap_or_default());
    let bar = progress::over("Replaying", &cluster.whole(Topic::DeadLetter)?);
    let Replayed { moved, stayed } = letters.replay(meta, &layout, || bar.inc(1)).context(STOPPED)?;
    drop(bar);
    if stayed > 0 {
        warn!("{} stayed: too large to replay, or not written by the gate", counted(stayed, "dead letter"));
    }
    // Also with none moved: an interrupted replay's may still wait.
    let answer = Sent { count: moved, noun: "dead letter", done: "replayed" }.await_gate(&component)?;
    let mut remaining = 0;
    letters.scan(|_| {
        remaining += 1;
        Ok::<_, Fault>(())
    })?;
    let mut object = answer.json();
    object["remaining"] = remaining.into();
    let mut text =
        if moved == 0 && answer.acted { "No dead letters to replay.".into() } else { answer.to_string() };
    if remaining > 0 {
        text += &format!(" {remaining} failed again, stayed or are new: see `dedup-gate dead-letters list`.");
    }
    output.report(&object, text)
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
