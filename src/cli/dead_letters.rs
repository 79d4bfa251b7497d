//! `dead-letters`: the records that could not be decided.

use super::{Outcome, Output, Settings};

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

pub fn run(_args: Args, _settings: &Settings, _output: &mut Output) -> Outcome {
    Err(anyhow::anyhow!("`dead-letters` is not built yet").into())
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
