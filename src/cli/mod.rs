//! Each command's flags, and what it prints.

mod adopt;
mod completion;
mod component;
mod config;
mod dead_letters;
mod dry_run;
mod error;
mod flags;
mod forget;
mod inspect;
mod logging;
pub mod output;
pub mod progress;
mod resend;
mod reset;
mod run;
mod validate;

use clap::{Args, CommandFactory, Parser, Subcommand};

pub use crate::settings::Settings;
pub use error::{CliError, CliResult};
use flags::Flags;
pub use output::Output;

/// Copies one Kafka topic to another exactly once, leaving out retries, redeliveries and replays.
#[derive(Parser)]
#[command(name = "dedup-gate", version, max_term_width = 100, after_help = OVERVIEW)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const OVERVIEW: &str = "\
Example:
  dedup-gate run -b localhost:9092 --component orders --input orders.raw --output orders.clean

Exit codes: 0 done, 1 failed, 2 wrong usage or settings, 3 `inspect` found no record.";

#[derive(Subcommand)]
enum Command {
    /// Run the gate until SIGTERM or SIGINT
    Run(WithFlags<run::Args>),
    /// Print what the gate would decide from empty state, and write nothing to Kafka
    DryRun(WithFlags<dry_run::Args>),
    /// Check the settings, the connection, the topics and a sample of the input
    Validate(WithFlags<validate::Args>),
    /// Say whether and when an id was forwarded, and list its ignored events
    Inspect(WithFlags<inspect::Args>),
    /// Make the next event of these ids proceed
    Forget(WithFlags<forget::Args>),
    /// Forward these input records, whatever the state
    Resend(WithFlags<resend::Args>),
    /// Show the records that could not be decided, or send them through the gate again
    DeadLetters(WithFlags<dead_letters::Args>),
    /// Put the gate in front of a live consumer
    Adopt(WithFlags<adopt::Args>),
    /// Move a stopped gate's input offsets, and clear its state
    Reset(WithFlags<reset::Args>),
    /// Show the settings
    Config(WithFlags<config::Args>),
    /// Print a completion script for a shell
    Completion(completion::Args),
}

#[derive(Args)]
struct WithFlags<A: Args> {
    #[command(flatten)]
    args: A,
    #[command(flatten)]
    flags: Flags,
}

impl<A: Args> WithFlags<A> {
    fn call(self, command: fn(A, &Settings, &mut Output) -> CliResult) -> CliResult {
        let settings = self.flags.load_settings()?;
        logging::start(&settings.log);
        let mut output = Output::new(self.flags.json);
        let result = command(self.args, &settings, &mut output);
        result.and(output.flush())
    }
}

/// Every command and flag.
pub fn definition() -> clap::Command {
    Cli::command()
}

/// Returns the exit code.
pub fn main() -> u8 {
    let result = match Cli::parse().command {
        Command::Run(mut command) => {
            // `run` prints nothing but its log.
            command.flags.json_log = command.flags.json;
            command.call(run::run)
        }
        Command::DryRun(command) => command.call(dry_run::run),
        Command::Validate(command) => command.call(validate::run),
        Command::Inspect(command) => command.call(inspect::run),
        Command::Forget(command) => command.call(forget::run),
        Command::Resend(command) => command.call(resend::run),
        Command::DeadLetters(command) => command.call(dead_letters::run),
        Command::Adopt(command) => command.call(adopt::run),
        Command::Reset(command) => command.call(reset::run),
        Command::Config(command) => command.call(config::run),
        Command::Completion(args) => completion::run(&args),
    };
    result.map_or_else(CliError::report, |()| 0)
}
