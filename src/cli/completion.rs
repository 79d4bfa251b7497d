//! `completion`: a completion script for a shell.

use super::{CliResult, Output};

const EXAMPLE: &str = "\
Examples:
  source <(dedup-gate completion bash)
  dedup-gate completion fish > ~/.config/fish/completions/dedup-gate.fish";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: &Args) -> CliResult {
    // The generator panics when a write fails, so it does not get standard output itself.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::definition(), "dedup-gate", &mut script);
    let mut output = Output::new(false);
    output.bytes(&script)?;
    output.flush()
}
