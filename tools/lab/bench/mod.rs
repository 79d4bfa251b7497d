//! `./dev bench`. Tables go to standard output, and progress to standard error.

mod commands;
mod delay;
mod endurance;
pub mod floor;
mod footprint;
mod restore;
mod rig;
mod schemas;
mod throughput;
mod trial;
mod width;

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;

use crate::support::scratch_dir;

#[derive(clap::Args)]
pub struct Options {
    #[arg(default_value = "standard")]
    scenarios: Vec<Scenario>,
    /// The size of the standard workload. The other backlogs scale with it.
    #[arg(long, default_value_t = 5_000_000, value_parser = clap::value_parser!(u32).range(10_000..=100_000_000))]
    events: u32,
    /// How long each run of `delay` and `idle` lasts.
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// How long `endurance` lasts.
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    minutes: u32,
    /// Only the cases of `width` whose names hold this text.
    #[arg(long, default_value = "", hide_default_value = true)]
    case: String,
    /// Leave Kafka Streams and the floor out.
    #[arg(long)]
    gate_only: bool,
    /// Do not check the output, which shortens a round of profiling.
    #[arg(long)]
    no_check: bool,
    /// Keep the broker's data in this folder, so that the next run finds its input loaded.
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// A setting for the gate.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// A librdkafka property for the gate.
    #[arg(short = 'X', value_name = "PROPERTY=VALUE")]
    properties: Vec<String>,
    /// A property for Kafka Streams.
    #[arg(long, value_name = "PROPERTY=VALUE")]
    peer: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// CPU, rate and memory on a keyed backlog.
    Standard,
    /// The same with no keys, on one and on three instances.
    Keyless,
    /// The standard workload at ten times its size.
    TenTimes,
    /// Time to a read_committed reader at 1,000 and 20,000 events a second.
    Delay,
    /// Start to first output after a lost disk.
    Restore,
    /// Disk for each id.
    Disk,
    /// CPU and transactions with no input.
    Idle,
    /// The pause when an instance starts, stops or is killed. Gate only.
    Handover,
    /// Other shapes, mixes, rules, partition counts and distances. Gate only.
    Width,
    /// dry-run, adopt, inspect and dead-letters replay. Gate only.
    Commands,
    /// dry-run of the same events as JSON, Avro and Protobuf. Gate only.
    Schemas,
    /// Memory, disk and rate over time, with a short retention. Gate only.
    Endurance,
}

impl Options {
    fn duration(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }
}

pub fn run(options: &Options) {
    describe_machine(options);
    let dir = options.keep.clone().unwrap_or_else(|| scratch_dir("bench"));
    let site = rig::Site { options, dir: std::path::absolute(dir).expect("a folder for the broker") };
    for scenario in &options.scenarios {
        let measure = match scenario {
            Scenario::Standard => throughput::standard,
            Scenario::Keyless => throughput::keyless,
            Scenario::TenTimes => throughput::ten_times,
            Scenario::Delay => delay::steady,
            Scenario::Restore => restore::after_lost_disk,
            Scenario::Disk => footprint::disk,
            Scenario::Idle => footprint::idle,
            Scenario::Handover => delay::handover,
            Scenario::Width => width::all,
            Scenario::Commands => commands::all,
            Scenario::Schemas => schemas::cpu,
            Scenario::Endurance => endurance::full_load,
        };
        measure(&site).print();
    }
}

fn describe_machine(options: &Options) {
    let processors = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split(": ").nth(1));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!("{cores} cores of {}, shared with the broker.", model.unwrap_or("an unnamed processor"));
    if options.no_check {
        println!("No output is checked.");
    } else {
        println!("An output that differs from the model ends the run.");
    }
}
