//! `inspect`: what the gate knows of one id.

use super::{Outcome, Output, Settings};

const EXAMPLE: &str = "\
Example:
  dedup-gate inspect order-1042 -b localhost:9092 --component orders

Exits with 3 when the id has no record.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The id, as `dry-run` prints it
    pub id: String,
}

pub fn run(_args: Args, _settings: &Settings, _output: &mut Output) -> Outcome {
    Err(anyhow::anyhow!("`inspect` is not built yet").into())
}
