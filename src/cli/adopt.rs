//! `adopt`: puts the gate in front of a live consumer.

use super::{Outcome, Output, Settings};

const EXAMPLE: &str = "\
Example:
  dedup-gate adopt --group billing -c gate.toml

It learns the input up to the offsets of the group, and forwards nothing. Repeat it while the group
runs. Once the group is stopped it finishes, and points the group at the end of the output.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The consumer group that reads the input topic today
    #[arg(long)]
    pub group: String,
}

pub fn run(_args: Args, _settings: &Settings, _output: &mut Output) -> Outcome {
    Err(anyhow::anyhow!("`adopt` is not built yet").into())
}
