//! `resend`: forwards input records whatever the state.

use super::{Outcome, Output, Settings};
use crate::gate::Origin;

const EXAMPLE: &str = "\
Example:
  dedup-gate resend 3:18250 3:18251 -b localhost:9092 --component orders";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Where the records stand in the input topic, as `inspect` prints it
    #[arg(required = true, value_name = "PARTITION:OFFSET", value_parser = parse_origin)]
    pub records: Vec<Origin>,
}

pub fn run(_args: Args, _settings: &Settings, _output: &mut Output) -> Outcome {
    Err(anyhow::anyhow!("`resend` is not built yet").into())
}

fn parse_origin(text: &str) -> Result<Origin, &'static str> {
    let origin = text.split_once(':').and_then(|(partition, offset)| {
        Some(Origin { partition: partition.parse().ok()?, offset: offset.parse().ok()? })
    });
    origin.filter(|origin| origin.offset >= 0).ok_or("expected a partition and an offset, such as 3:18250")
}
