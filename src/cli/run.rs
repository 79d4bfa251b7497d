//! `run`: the gate itself.

use super::{Outcome, Output, Settings};

const EXAMPLE: &str = "\
Example:
  dedup-gate run -b localhost:9092 --component orders --input orders.raw --output orders.clean";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {}

pub fn run(_args: Args, _settings: &Settings, _output: &mut Output) -> Outcome {
    Err(anyhow::anyhow!("`run` is not built yet").into())
}
