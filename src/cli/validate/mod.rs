//! `validate`: finds what would stop the gate, before it runs.

mod sample;

use anyhow::anyhow;
use serde_json::json;

use super::output::{counted, printable};
use super::{CliError, CliResult, Output, Settings, component};
use crate::component::commands::validate::{self, Findings};

const EXAMPLE: &str = "\
Examples:
  dedup-gate validate -c gate.toml
  dedup-gate validate -c gate.toml --offline

Exits with 0 unless it finds an error. Warnings do not stop the gate.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Check the settings only, without a broker
    #[arg(long)]
    pub offline: bool,
}

pub fn run(args: Args, settings: &Settings, output: &mut Output) -> CliResult {
    settings.require_complete()?;
    settings.gate()?;
    // The checks go on if standard output fails, so that the exit code still tells the result.
    let mut printed = Ok(());
    let mut print = |status: &str, check: &str, message: &str| {
        if printed.is_ok() {
            let object = json!({ "status": status, "check": check, "message": message });
            let text = format!("{status:<8} {check:<11} {}", printable(message));
            printed = output.report(&object, text).and_then(|()| output.flush());
        }
    };
    let mut findings = Findings::new(&mut print);
    findings.ok("settings", "They are complete and consistent");
    if !args.offline {
        match settings.schema.registry()?.map(|registry| registry.check()) {
            Some(Ok(())) => findings.ok("registry", "It answers, and accepts the login"),
            Some(Err(why)) => findings.error("registry", format!("The gate would pause: {why}")),
            None => {}
        }
        let cluster = component::connect(settings)?;
        let brokers = settings.kafka.brokers.join(",");
        if let Some(input) =
            validate::run(&cluster, &brokers, &component::binding_spec(settings), &mut findings)
        {
            sample::check(&cluster, settings, &input.layout, &input.offsets, &mut findings)?;
        }
    }
    let summary = format!("validate found {}", counted(findings.errors, "error"));
    match findings.errors {
        0 => printed,
        _ if findings.misconfigured => Err(CliError::Usage(summary)),
        _ => Err(anyhow!(summary).into()),
    }
}
