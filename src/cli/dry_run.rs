//! `dry-run`: what the gate would decide from empty state.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Read, Write as _};
use std::path::{Path, PathBuf};

use anyhow::Context;
use indicatif::ProgressBar;
use serde::Serialize;

use super::{CliError, CliResult, Output, Settings, progress};
use crate::component::ClusterApi;

use crate::kafka::{Cluster, Names};
use crate::rule::id_text::{self, printable};
use crate::trial::{Row, Source, Summary, Trial};

const WIDTHS: [usize; 3] = [11, 12, 15];

const EXAMPLE: &str = "\
Examples:
  dedup-gate dry-run events.jsonl
  kcat -C -e -J -b localhost:9092 -t orders.raw | dedup-gate dry-run - --json
  dedup-gate dry-run -b localhost:9092 --input orders.raw --set rule.id=data:/order/number";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// One record a line, or `-` for standard input. Without it, the input topic is read to its end
    pub file: Option<PathBuf>,
}

pub fn run(args: Args, settings: &Settings, output: &mut Output) -> CliResult {
    let trial = Trial::new(settings.compiled_rule()?, &settings.state)?;
    let mut table = Table { output, has_heading: false, source: String::new() };
    let summary = match &args.file {
        Some(path) => on_file(trial, path, &mut table)?,
        None => on_topic(trial, settings, &mut table)?,
    };
    if output.is_json() {
        // Standard output holds one object for each record and nothing else. The summary is a
        // courtesy, so a closed standard error is no failure.
        let _ = io::stderr().write_all(summary.to_string().as_bytes());
        return Ok(());
    }
    let gap = if summary.records() > 0 { "\n" } else { "" };
    output.bytes(format!("{gap}{summary}").as_bytes())
}

fn on_file(trial: Trial, path: &Path, table: &mut Table) -> CliResult<Summary> {
    let name = path.display().to_string();
    let (source, length): (Box<dyn Read>, _) = if name == "-" {
        (Box::new(io::stdin().lock()), None)
    } else {
        let file = File::open(path).with_context(|| format!("Cannot read {name}"))?;
        let length = file.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
        (Box::new(file), length)
    };
    let bar = progress::bytes("Deciding", length);
    trial.on_file(bar.wrap_read(source), &name, |rows| table.print(rows, &bar))
}

/// Reads up to where the topic ends now.
fn on_topic(trial: Trial, settings: &Settings, table: &mut Table) -> CliResult<Summary> {
    if settings.input.topic.is_none() {
        return Err(CliError::usage(
            "give a FILE (- for standard input), or a topic with --brokers and --input",
        ));
    }
    let component = settings.component.as_deref().unwrap_or("dry-run");
    let names = Names::new(component).with_inputs(&settings.input_topics()?);
    let cluster = Cluster::connect(settings.connection()?, names)?;
    let ranges = cluster.input_ranges()?;
    let bar = progress::over("Deciding", &ranges);
    let print = |rows: &[Row]| {
        bar.inc(rows.len() as u64);
        table.print(rows, &bar)
    };
    trial.on_topic(&cluster, &ranges, |_| None, print)
}

#[derive(Serialize)]
struct JsonRow<'a> {
    id: Option<Cow<'a, str>>,
    action: &'static str,
    reason: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    partition: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<i64>,
}

impl<'a> From<&Row<'a>> for JsonRow<'a> {
    fn from(row: &Row<'a>) -> Self {
        let (line, topic, partition, offset) = match row.source {
            Source::Line(line) => (Some(line), None, None, None),
            Source::Topic { topic, partition, offset } => (None, topic, Some(partition), Some(offset)),
        };
        Self {
            id: row.id.ok().map(id_text::for_json),
            action: row.reason.action().name(),
            reason: row.reason.name(),
            error: row.id.err().map(|invalid| &*invalid.message),
            code: row.id.err().map(|invalid| invalid.code),
            line,
            topic,
            partition,
            offset,
        }
    }
}

/// One line, or one JSON object, for each record.
struct Table<'a> {
    output: &'a mut Output,
    has_heading: bool,
    source: String,
}

impl Table<'_> {
    fn print(&mut self, rows: &[Row], bar: &ProgressBar) -> CliResult {
        bar.suspend(|| {
            rows.iter().try_for_each(|row| self.row(row))?;
            self.output.flush()
        })
    }

    fn row(&mut self, row: &Row) -> CliResult {
        if self.output.is_json() {
            return self.output.object(&JsonRow::from(row));
        }
        self.source.clear();
        let heading = match row.source {
            Source::Line(line) => write!(self.source, "{line}").map(|()| "LINE"),
            Source::Topic { topic, partition, offset } => {
                self.source.extend(topic.into_iter().flat_map(|topic| [topic, ":"]));
                write!(self.source, "{partition}:{offset}").map(|()| "RECORD")
            }
        }?;
        if !std::mem::replace(&mut self.has_heading, true) {
            cells(self.output, [heading, "ACTION", "REASON"], "ID OR ERROR")?;
        }
        let last = row.id.map_or_else(|invalid| printable(&invalid.message), id_text::for_terminal);
        cells(self.output, [&self.source, row.reason.action().name(), row.reason.name()], &last)
    }
}

/// Pads by hand, since formatting would cost a good part of what deciding does.
fn cells(output: &mut Output, padded: [&str; 3], last: &str) -> CliResult {
    const SPACES: &[u8] = &[b' '; 16];
    for (cell, width) in padded.into_iter().zip(WIDTHS) {
        output.bytes(cell.as_bytes())?;
        output.bytes(&SPACES[..=width.saturating_sub(cell.len())])?;
    }
    output.bytes(last.as_bytes())?;
    output.bytes(b"\n")
}
