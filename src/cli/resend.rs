//! `resend`: forwards input records whatever the state.

use std::collections::BTreeSet;

use super::output::request_report;
use super::{CliError, CliResult, Output, Settings, component, progress};
use crate::component::commands::requests;
use crate::gate::Origin;

const EXAMPLE: &str = "\
Example:
  dedup-gate resend 3:18250 3:18251 -b localhost:9092 --component orders";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The records' positions in the input topic, as `inspect` prints them. TOPIC is needed if there are several inputs
    #[arg(required = true, value_name = "[TOPIC:]PARTITION:OFFSET", value_parser = parse_origin)]
    pub records: Vec<(Option<String>, Origin)>,
}

pub fn run(args: Args, settings: &Settings, output: &mut Output) -> CliResult {
    let (cluster, meta) = component::find(settings)?;
    let names = meta.input_names();
    let resolve = |(topic, origin): (Option<String>, Origin)| {
        let input = topic
            .map_or((names.len() == 1).then_some(0), |topic| names.iter().position(|name| *name == topic));
        let unknown = || {
            CliError::usage(format!(
                "write TOPIC:PARTITION:OFFSET, where TOPIC is one of {}",
                names.join(", ")
            ))
        };
        input.map(|input| Origin { input: input as u16, ..origin }).ok_or_else(unknown)
    };
    let origins: BTreeSet<_> = args.records.into_iter().map(resolve).collect::<Result<_, _>>()?;
    let schemas = settings.compiled_rule()?.schemas();
    let status = requests::resend(&cluster, meta, &origins, schemas, &progress::steps())?;
    let (object, text) = request_report(status, origins.len() as u64, "record", "forwarded");
    output.report(&object, text)
}

fn parse_origin(text: &str) -> Result<(Option<String>, Origin), &'static str> {
    let mut parts = text.rsplitn(3, ':');
    let offset = parts.next().and_then(|offset| offset.parse().ok()).filter(|&offset| offset >= 0);
    let partition = parts.next().and_then(|partition| partition.parse().ok());
    let (partition, offset) =
        partition.zip(offset).ok_or("expected a partition and an offset, such as 3:18250")?;
    Ok((parts.next().map(String::from), Origin { input: 0, partition, offset }))
}
