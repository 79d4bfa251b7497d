//! Runs the real ownership, recovery, batch logic and commands on an in-memory Kafka with a fake clock.
//!
//! All chance comes from the seed. Replay one with `SIMULATION_SEED=N`, and run more with `SIMULATION_SEEDS=N`.
#![allow(clippy::unwrap_used)]

mod broker;
mod client;
mod cluster;
mod group;
mod judge;
mod memory;
mod operator;
mod other_decider;
mod table;
mod world;

use std::collections::BTreeSet;

use cluster::Sabotage;
use dedup_gate::engine::Topic;
use world::{Scenario, World};

fn seeds(default: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    number("SIMULATION_SEED").map_or(0..number("SIMULATION_SEEDS").unwrap_or(default), |seed| seed..seed + 1)
}

fn run(seed: u64, scenario: Scenario) -> World {
    world::run(seed, scenario, None).unwrap_or_else(|problem| panic!("SIMULATION_SEED={seed}: {problem}"))
}

/// The first seed to which the judge objects, and why.
fn first_objection(scenario: Scenario, sabotage: Option<Sabotage>) -> Option<(u64, String)> {
    (0..3000).find_map(|seed| Some((seed, world::run(seed, scenario, sabotage).err()?)))
}

#[test]
fn every_event_is_decided_once_and_in_order_through_any_fault() {
    for seed in seeds(3000) {
        run(seed, Scenario::Faults);
    }
}

#[test]
fn so_is_every_event_of_several_inputs() {
    for seed in seeds(500) {
        run(seed, Scenario::SeveralInputs);
    }
}

#[test]
fn planned_stops_and_starts_show_uncommitted_readers_nothing_twice() {
    for seed in seeds(500) {
        let world = run(seed, Scenario::Planned);
        assert_eq!(world.broker.borrow().aborted_records(Topic::Output), 0, "SIMULATION_SEED={seed}");
    }
}

#[test]
fn commands_keep_their_promises_through_crashes() {
    const SEEDS: u64 = 900;
    let reached = BTreeSet::from_iter(seeds(SEEDS).flat_map(|seed| run(seed, Scenario::Commands).reached));
    println!("{reached:#?}");
    // Fewer seeds, as when one is replayed, need not reach everything.
    if seeds(SEEDS).count() < SEEDS as usize {
        return;
    }
    let sending = ["succeeded", "crashed inside a transaction", "crashed after a transaction"];
    let binding = ["succeeded", "crashed before writing the binding", "crashed after writing the binding"];
    let expected: &[(&str, &[&str])] = &[
        ("forget", &sending),
        ("forget", &["Done", "Queued", "failed: nothing was sent: finish `dedup-gate reset`"]),
        ("resend", &sending),
        ("resend", &["Done", "Queued", "failed: nothing was sent: finish `dedup-gate adopt`"]),
        ("replay", &sending),
        ("replay", &["Done", "Queued", "crashed before the purge", "failed: the replay stopped"]),
        ("reset", &sending),
        ("reset", &binding),
        ("reset", &["crashed before the purge", "crashed after growing", "failed: the gate is running"]),
        ("reset --keep-state", &sending),
        ("reset --keep-state", &binding),
        ("adopt", &binding),
        ("adopt", &["crashed after creating", "crashed while learning"]),
        ("adopt --finish", &binding),
        ("adopt --finish", &["crashed after setting offsets", "failed: the group billing is still running"]),
        ("a gate stopped:", &world::REFUSALS),
        ("the broker", &["refused a record"]),
    ];
    for (subject, endings) in expected {
        for wanted in endings.iter().map(|ending| format!("{subject} {ending}")) {
            assert!(reached.iter().any(|it| it.starts_with(&wanted)), "no seed reached: {wanted}");
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    for scenario in [Scenario::Faults, Scenario::Commands] {
        let history = |seed| format!("{:?}", run(seed, scenario).broker.borrow());
        assert!(history(6) == history(6));
        assert!(history(6) != history(7));
    }
}

#[test]
fn each_sabotage_of_a_command_is_caught() {
    use Sabotage::*;
    for sabotage in [
        ReplayPositionLast,
        ReplayPurgesFirst,
        ResetOffsetsFirst,
        ResetLeavesChangelog,
        GatesIgnoreReset,
        AdoptedGroupUnwatched,
        RequestSentTwice,
        RequestAborted,
        LateExpiry,
        EarlyExpiry,
    ] {
        let caught = first_objection(Scenario::Commands, Some(sabotage));
        let (seed, problem) = caught.unwrap_or_else(|| panic!("{sabotage:?} went unnoticed"));
        println!("{sabotage:?}: seed {seed}: {problem}");
        // The objection must be to the sabotage, and not to the seed.
        run(seed, Scenario::Commands);
    }
}

#[test]
#[cfg(debug_assertions)]
fn each_deliberate_flaw_is_caught() {
    use dedup_gate::engine::flaw::Flaw::{self, *};
    for flaw in [
        KeepStateAfterFailure,
        SkipStableOffsets,
        RestoreToLastStable,
        SkipRerouteDrain,
        BatchOutlivesAssignment,
    ] {
        Flaw::set(Some(flaw));
        let caught = first_objection(Scenario::Faults, None);
        let (seed, problem) = caught.unwrap_or_else(|| panic!("{flaw:?} went unnoticed"));
        println!("{flaw:?}: seed {seed}: {problem}");
    }
}
