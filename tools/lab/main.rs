//! The demo, the benchmark and the long tests. `./dev` builds and starts this.

#![allow(clippy::expect_used, reason = "a panic, which also shows the children's logs, is how a run fails")]

#[path = "../../tests/support/mod.rs"]
mod support;

mod bench;
mod chaos;
mod debezium;
mod demo;
mod table;
mod upgrade;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

// Generating and checking millions of records is mostly allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(bin_name = "./dev")]
struct Arguments {
    /// The dedup-gate binary.
    #[arg(long)]
    gate: PathBuf,
    #[command(subcommand)]
    job: Job,
}

#[derive(Subcommand)]
enum Job {
    /// Shows each decision, and a crash, on a real Kafka.
    Demo(demo::Options),
    /// Measures the gate beside Kafka Streams, and checks each output against the model.
    Bench(bench::Options),
    /// Strikes three gates and three brokers with random faults, and checks every event.
    Chaos(chaos::Options),
    /// Replaces three gates of an earlier release one by one, and checks every event.
    Upgrade(upgrade::Options),
    /// Feeds the gate from real Debezium on real databases, kills both, and checks every change.
    Debezium(debezium::Options),
    /// The process that `bench` measures as its floor.
    #[command(hide = true)]
    Floor(bench::floor::Options),
}

fn main() {
    let Arguments { gate, job } = Arguments::parse();
    support::use_gate_binary(gate.canonicalize().expect("the gate's binary"));
    match job {
        Job::Demo(options) => demo::run(&options),
        Job::Bench(options) => bench::run(&options),
        Job::Chaos(options) => chaos::run(&options),
        Job::Upgrade(options) => upgrade::run(&options),
        Job::Debezium(options) => debezium::run(&options),
        Job::Floor(options) => bench::floor::copy(&options),
    }
}
