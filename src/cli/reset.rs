//! `reset`: moves the input offsets and clears the state.

use super::{Outcome, Output, Settings};

const EXAMPLE: &str = "\
Examples:
  dedup-gate reset --to earliest --yes -c gate.toml
  dedup-gate reset --to 2026-03-01T08:00:00Z --keep-state --yes -c gate.toml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Where to read from next: `earliest`, `latest` or an RFC 3339 time
    #[arg(long, value_name = "earliest|latest|TIME", value_parser = parse_target)]
    pub to: Target,
    /// Keep what the gate remembers, so that it still ignores what it has forwarded
    #[arg(long)]
    pub keep_state: bool,
    /// Confirm. Without it, nothing is changed
    #[arg(long)]
    pub yes: bool,
}

pub fn run(_args: Args, _settings: &Settings, _output: &mut Output) -> Outcome {
    Err(anyhow::anyhow!("`reset` is not built yet").into())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Earliest,
    Latest,
    /// Milliseconds since 1970.
    Time(i64),
}

fn parse_target(text: &str) -> Result<Target, &'static str> {
    match text {
        "earliest" => Ok(Target::Earliest),
        "latest" => Ok(Target::Latest),
        _ => chrono::DateTime::parse_from_rfc3339(text)
            .map(|time| Target::Time(time.timestamp_millis()))
            .map_err(|_| "expected earliest, latest or a time with its offset, such as 2026-03-01T08:00:00Z"),
    }
}
