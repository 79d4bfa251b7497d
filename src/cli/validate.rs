//! `validate`: finds what would stop the gate, before it runs.

use super::{Outcome, Output, Settings};

const EXAMPLE: &str = "\
Examples:
  dedup-gate validate -c gate.toml
  dedup-gate validate -c gate.toml --offline";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Check the settings only, without a broker
    #[arg(long)]
    pub offline: bool,
}

pub fn run(_args: Args, _settings: &Settings, _output: &mut Output) -> Outcome {
    Err(anyhow::anyhow!("`validate` is not built yet").into())
}
