//! `resend`: forwards input records whatever the state.

use std::collections::BTreeSet;

use super::output::request_report;
use super::{CliResult, Output, Settings, component, progress};
use crate::component::commands::requests;
use crate::gate::Origin;

const EXAMPLE: &str = "\
Example:
  dedup-gate resend 3:18250 3:18251 -b localhost:9092 --component orders";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The records' positions in the input topic, as `inspect` prints them
    #[arg(required = true, value_name = "PARTITION:OFFSET", value_parser = parse_origin)]
    pub records: Vec<Origin>,
}

pub fn run(args: Args, settings: &Settings, output: &mut Output) -> CliResult {
    let (cluster, meta) = component::find(settings)?;
    let origins = BTreeSet::from_iter(args.records);
    let status = requests::resend(&cluster, meta, &origins, &progress::steps())?;
    let (object, text) = request_report(status, origins.len() as u64, "record", "forwarded");
    output.report(&object, text)
}

fn parse_origin(text: &str) -> Result<Origin, &'static str> {
    let origin = text.split_once(':').and_then(|(partition, offset)| {
        Some(Origin { partition: partition.parse().ok()?, offset: offset.parse().ok()? })
    });
    origin.filter(|origin| origin.offset >= 0).ok_or("expected a partition and an offset, such as 3:18250")
}
