//! `dry-run`: what the gate would decide from empty state.

pub mod advice;
mod entries;
mod entry;
mod file;
mod scratch_dir;
pub mod summary;
mod table;
mod topic;
pub mod trial;

use std::io::{self, Write};
use std::path::PathBuf;

use super::{Outcome, Output, Settings};
use trial::Trial;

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

pub fn run(args: Args, settings: &Settings, output: &mut Output) -> Outcome {
    let mut trial = Trial::new(settings)?;
    let partitions = match &args.file {
        Some(path) => file::read(path, &mut trial, output).map(|()| None)?,
        None => topic::read(settings, &mut trial, output).map(Some)?,
    };
    let summary = trial.finish(partitions);
    if output.is_json() {
        // Standard output holds one object for each record and nothing else. The summary is a
        // courtesy, so a closed standard error is no failure.
        let _ = io::stderr().write_all(summary.to_string().as_bytes());
        return Ok(());
    }
    let gap = if summary.records() > 0 { "\n" } else { "" };
    output.bytes(format!("{gap}{summary}").as_bytes())
}
