//! `forget`: lets the next event of an id proceed.

use super::{Outcome, Output, Settings};

const EXAMPLE: &str = "\
Example:
  dedup-gate forget order-1042 order-1043 -b localhost:9092 --component orders";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The ids, as `dry-run` prints them
    #[arg(required = true, value_name = "ID")]
    pub ids: Vec<String>,
}

pub fn run(_args: Args, _settings: &Settings, _output: &mut Output) -> Outcome {
    Err(anyhow::anyhow!("`forget` is not built yet").into())
}
