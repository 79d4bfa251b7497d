//! `./dev upgrade`: replaces three gates of an earlier release one by one, under keyless traffic.

use std::collections::BTreeSet;
use std::path::PathBuf;

use parking_lot::Mutex;
use serde_json::Value;

use crate::support::{
    Cluster, ClusterOptions, Gate, Instance, Keying, Mix, Pipeline, Workload, alongside, eventually,
    http_get, start_group,
};

const GATES: usize = 3;
const SHARDS: usize = 6;

#[derive(clap::Args)]
pub struct Options {
    /// The earlier release's binary. Without this flag, ./dev builds one from the repository's history.
    #[arg(long, value_name = "BINARY")]
    old: PathBuf,
    /// Fixes the events, but not their timing.
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub fn run(options: &Options) {
    let old_binary = options.old.canonicalize().expect("the old binary");
    let cluster = Cluster::start(ClusterOptions::default());
    let pipeline = Pipeline::new(&cluster, SHARDS);
    let new: [Instance; GATES] = std::array::from_fn(|_| pipeline.instance().attentive());
    let old = new.clone().map(|instance| instance.binary(&old_binary));
    let mut gates = start_group(&old, SHARDS as u64);
    let addresses = Mutex::new(Vec::from_iter(gates.iter().map(|gate| gate.address.clone())));

    // Every mix of releases meets input partitions beyond the shard count, and one more being added.
    let mut partitions = SHARDS;
    let mut add_partition_and_work = |gates: &[Gate]| {
        partitions += 1;
        cluster.grow_topic(&pipeline.input, partitions);
        eventually("records in the new partition", || {
            cluster.ends(&pipeline.input).get(partitions - 1) > Some(&0)
        });
        pipeline.catch_up();
        gates.iter().for_each(wait_for_commit);
    };
    let upgrade = || {
        add_partition_and_work(&gates);
        for (index, instance) in new.iter().enumerate() {
            gates[index].stop_cleanly();
            gates[index] = instance.spawn();
            addresses.lock()[index] = gates[index].address.clone();
            gates[index].wait_until_ready();
            add_partition_and_work(&gates);
            assert!(!gates[index].log().contains("Rebuilding"), "the old state directory did not open");
            let owned = Vec::from_iter(gates.iter().map(|gate| active_shards(&gate.address)));
            println!(
                "{} of {GATES} gates run the new binary. The gates own the shards {owned:?}.",
                index + 1
            );
        }
    };
    // The releases decide alike unless a late event meets a later repeat, so no event here is late.
    let workload = Workload::new(Mix { stale: 0, ..Mix::CONTENDED }, options.seed);
    let (polls, ()) = pipeline.with_events(workload, Keying::Keyless, || {
        alongside(|go_on| watch_owners(&addresses, go_on), upgrade)
    });

    pipeline.assert_exact();
    println!("{}", pipeline.verdict());
    println!("No shard had two owners in {polls} polls of every gate.");
    gates.iter_mut().for_each(Gate::stop_cleanly);
}

fn wait_for_commit(gate: &Gate) {
    let commits = || gate.metrics().count("transactions_total", &[("result", "committed")]);
    let before = commits();
    eventually("each gate to commit", || commits() > before);
}

/// Fails if two gates report one shard as theirs at the same time. Returns the number of polls.
///
/// The gates cannot be asked at one instant, so a handover in the middle of a poll looks like two
/// owners. Only a shard that two gates claim in two polls in a row counts.
fn watch_owners(addresses: &Mutex<Vec<String>>, go_on: &dyn Fn() -> bool) -> u64 {
    let mut previous = vec![BTreeSet::new(); GATES];
    let mut polls = 0;
    while go_on() {
        let addresses = addresses.lock().clone();
        let current = Vec::from_iter(addresses.iter().map(|address| active_shards(address)));
        let mut owned = BTreeSet::new();
        for shard in previous.iter().zip(&current).flat_map(|(before, now)| before.intersection(now)) {
            assert!(owned.insert(shard), "shard {shard} has two owners. The gates report {current:?}");
        }
        polls += u64::from(!owned.is_empty());
        previous = current;
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert!(polls > 0, "no gate ever reported a shard");
    polls
}

/// The shards that a gate decides events for. A gate that is restarting has none.
fn active_shards(address: &str) -> BTreeSet<u64> {
    let Some(reply) = http_get(&format!("http://{address}/status")) else { return BTreeSet::new() };
    let status: Value = serde_json::from_str(&reply.body).expect("the status as JSON");
    let shards = status["shards"].as_array().expect("a list of shards").iter();
    let deciding = shards.filter(|shard| shard["state"] == "active" || shard["state"] == "draining");
    deciding.map(|shard| shard["shard"].as_u64().expect("a shard's number")).collect()
}
