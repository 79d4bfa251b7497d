//! `dead-letters`: the records that could not be decided.

use std::collections::BTreeMap;

use serde_json::json;

use super::output::{counted, printable, request_report};
use super::{CliResult, Output, Settings, component, progress};
use crate::component::binding::Meta;
use crate::component::commands::dead_letters::{self, ReplayResult};
use crate::component::commands::requests::RequestStatus;
use crate::event::millis_text;
use crate::gate::kept;
use crate::kafka::Cluster;
use crate::rule::id_text;

const EXAMPLES_PER_CODE: usize = 3;

const EXAMPLE: &str = "\
Examples:
  dedup-gate dead-letters list -b localhost:9092 --component orders
  dedup-gate dead-letters replay -b localhost:9092 --component orders";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    #[command(subcommand)]
    command: DeadLettersCommand,
}

#[derive(clap::Subcommand)]
enum DeadLettersCommand {
    /// Show the dead letters not yet replayed, grouped by cause
    #[command(after_help = EXAMPLE)]
    List,
    /// Send the dead letters through the gate again, each once
    #[command(after_help = EXAMPLE)]
    Replay,
}

pub fn run(args: Args, settings: &Settings, output: &mut Output) -> CliResult {
    let (cluster, meta) = component::find(settings)?;
    match args.command {
        DeadLettersCommand::List if output.is_json() => list_each(&cluster, &meta, output),
        DeadLettersCommand::List => list_by_code(&cluster, &meta, output),
        DeadLettersCommand::Replay => replay(&cluster, meta, output),
    }
}

fn list_each(cluster: &Cluster, meta: &Meta, output: &mut Output) -> CliResult {
    dead_letters::list(cluster, meta, &progress::steps(), |letter, record| {
        output.object(&json!({
            "code": letter.text(kept::CODE),
            "error": letter.text(kept::ERROR),
            "topic": letter.text(kept::TOPIC),
            "partition": letter.partition,
            "offset": letter.offset,
            "key": record.key.map(id_text::for_json),
            "commit_time": millis_text(record.timestamp_ms),
        }))
    })
}

struct CodeSummary {
    count: u64,
    first_ms: i64,
    last_ms: i64,
    examples: Vec<String>,
}

fn list_by_code(cluster: &Cluster, meta: &Meta, output: &mut Output) -> CliResult {
    let names = meta.input_names();
    let mut summaries = BTreeMap::new();
    dead_letters::list(cluster, meta, &progress::steps(), |letter, record| -> CliResult {
        let empty = CodeSummary { count: 0, first_ms: i64::MAX, last_ms: i64::MIN, examples: Vec::new() };
        let summary = summaries.entry(letter.text(kept::CODE)).or_insert(empty);
        summary.count += 1;
        summary.first_ms = summary.first_ms.min(record.timestamp_ms);
        summary.last_ms = summary.last_ms.max(record.timestamp_ms);
        if summary.examples.len() < EXAMPLES_PER_CODE {
            let origin = letter.named_origin(&names);
            summary.examples.push(format!("  {origin}  {}", printable(&letter.text(kept::ERROR))));
        }
        Ok(())
    })?;
    for (code, CodeSummary { count, first_ms, last_ms, examples }) in &summaries {
        let (first, last) = (millis_text(*first_ms), millis_text(*last_ms));
        output.line(format_args!("{}: {count}, from {first} to {last}", printable(code)))?;
        output.line(examples.join("\n"))?;
    }
    match summaries.values().map(|summary| summary.count).sum() {
        0 => output.line("No dead letters."),
        total => output.line(format_args!("{} in all. --json lists each.", counted(total, "dead letter"))),
    }
}

fn replay(cluster: &Cluster, meta: Meta, output: &mut Output) -> CliResult {
    let ReplayResult { replayed, remaining, status } =
        dead_letters::replay(cluster, meta, &progress::steps())?;
    let (mut object, mut text) = request_report(status, replayed, "dead letter", "replayed");
    object["remaining"] = remaining.into();
    if replayed == 0 && status == RequestStatus::Done {
        text = "No dead letters to replay.".into();
    }
    if remaining > 0 {
        text += &format!(
            " {remaining} failed again, could not be replayed or are new: see `dedup-gate dead-letters list`."
        );
    }
    output.report(&object, text)
}
