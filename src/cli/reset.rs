//! `reset`: moves the input offsets and clears the state.

use super::output::offsets_report;

use super::{CliError, CliResult, Output, Settings, component, progress};

use crate::component::commands::reset::{self, ResetOptions, ResetTo};
use crate::engine::Topic;

const EXAMPLE: &str = "\
Examples:
  dedup-gate reset --to earliest --yes -c gate.toml
  dedup-gate reset --to 2026-03-01T08:00:00Z --keep-state --yes -c gate.toml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Where to read from next: `earliest`, `latest` or an RFC 3339 time
    #[arg(long, value_name = "earliest|latest|TIME", value_parser = parse_reset_to)]
    pub to: ResetTo,
    /// Keep the state, so that the gate still ignores events that it has already forwarded
    #[arg(long)]
    pub keep_state: bool,
    /// Move only this input, and leave the offsets of the others
    #[arg(long, value_name = "TOPIC", requires = "keep_state")]
    pub only: Option<String>,
    /// Confirm. Without it, nothing is changed
    #[arg(long)]
    pub yes: bool,
}

pub fn run(args: Args, settings: &Settings, output: &mut Output) -> CliResult {
    let name = settings.component()?;
    if !args.yes {
        let state = if args.keep_state {
            "keep its state"
        } else {
            "clear its state, so that events it has forwarded can proceed again"
        };
        return Err(CliError::usage(format!(
            "this would move the input offsets of the component {name} and {state}. Add --yes to do it"
        )));
    }
    let (mut cluster, before) = component::read_binding(settings)?;
    // Topics that the settings leave out come from the binding.
    match (settings.input_topics(), &before) {
        (Err(_), Some(meta)) => component::use_bound_inputs(&mut cluster, meta)?,
        (inputs, _) => cluster.names = cluster.names.with_inputs(&inputs?),
    }
    let output_topic =
        settings.output_topic().or_else(|missing| before.as_ref().map(|it| &*it.output).ok_or(missing))?;
    cluster.names = cluster.names.with(Topic::Output, Some(output_topic));
    let unknown = || {
        CliError::usage(format!("--only takes one of the inputs: {}", cluster.names.input_names().join(", ")))
    };
    let only = args.only.map(|name| cluster.names.input_named(&name).ok_or_else(unknown)).transpose()?;
    let session_timeout = settings.connection()?.session_timeout();
    let options = ResetOptions { to: args.to, keep_state: args.keep_state, only, session_timeout };
    let offsets =
        reset::run(&cluster, before, component::binding_spec(settings), options, &progress::steps())?;

    let (mut object, reads) = offsets_report(&cluster.names, &offsets, "from");
    let state = if args.keep_state { "kept" } else { "cleared" };
    object["component"] = name.into();
    object["input"] = cluster.names.input_names().join(",").into();
    object["state"] = state.into();
    output.report(&object, format!("The component {name} now reads {reads}. Its state is {state}."))
}

fn parse_reset_to(text: &str) -> Result<ResetTo, &'static str> {
    match text {
        "earliest" => Ok(ResetTo::Earliest),
        "latest" => Ok(ResetTo::Latest),
        _ => chrono::DateTime::parse_from_rfc3339(text)
            .map(|time| ResetTo::Time(time.timestamp_millis()))
            .map_err(|_| "expected earliest, latest or a time with its offset, such as 2026-03-01T08:00:00Z"),
    }
}
