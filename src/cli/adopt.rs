//! `adopt`: puts the gate in front of a live consumer.

use std::sync::Arc;
use std::time::Duration;

use indicatif::ProgressBar;

use super::output::{offsets_report, printable};
use super::{CliResult, Output, Settings, component, progress};
use crate::component::commands::adopt::{self, LearningRun};
use crate::gate::{Tally, Watcher};

const EXAMPLE: &str = "\
Examples:
  dedup-gate adopt --group billing -c gate.toml
  dedup-gate adopt --group billing --finish -c gate.toml

The gate learns the input up to the group's offsets, and forwards nothing. While the group is
running, run this again until it finishes within seconds. Then stop the group's consumers, and run
it with --finish.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The consumer group that reads the input topic today
    #[arg(long)]
    pub group: String,
    /// Learn the rest, and move the group to the end of the output. Stop its consumers first
    #[arg(long)]
    pub finish: bool,
}

pub fn run(Args { group, finish }: Args, settings: &Settings, output: &mut Output) -> CliResult {
    let cluster = component::connect(settings)?;
    let dir = component::lock_state_dir(settings)?;
    let learn = |LearningRun { spec, until, record_count }| -> CliResult {
        let bar = Arc::new(LearningBar(progress::records("Learning", Some(record_count))));
        let mut gate =
            component::new_gate(settings, (cluster.clone(), spec), &dir, (bar, Arc::new(())), |_| {})?;
        gate.stop_at(until);
        Ok(component::drive(&mut gate, |_| {})?)
    };
    let learned = adopt::run(&cluster, component::binding_spec(settings), &group, finish, learn)?;

    let (name, clean) = (printable(&group), settings.output_topic()?);
    let next = if finish {
        format!(
            "The group {name} is now at the end of {clean}. Start the gate, and start the consumer on {clean}."
        )
    } else {
        format!("To finish, stop every consumer of the group {name}, and run this again with --finish.")
    };
    let (mut object, learned) = offsets_report(&cluster.names, &learned, "up to");
    object["group"] = group.as_str().into();
    object["finished"] = finish.into();
    output.report(&object, format!("Learned {learned}. {next}"))
}

struct LearningBar(ProgressBar);

impl Watcher for LearningBar {
    fn committed(&self, tally: &Tally, _: Duration, _: i64) {
        self.0.inc(tally.events.iter().sum());
    }
}
