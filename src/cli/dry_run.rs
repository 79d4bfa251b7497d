//! `dry-run`: what the gate would decide from empty state.

use std::path::PathBuf;

use super::{Outcome, Output, Settings};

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

pub fn run(_args: Args, _settings: &Settings, _output: &mut Output) -> Outcome {
    Err(anyhow::anyhow!("`dry-run` is not built yet").into())
}
