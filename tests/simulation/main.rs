//! Runs the real ownership, recovery and batch logic on an in-memory Kafka with a fake clock.
//!
//! All chance comes from the seed. Replay one with `SIMULATION_SEED=N`, and run more with `SIMULATION_SEEDS=N`.
#![allow(clippy::unwrap_used)]

mod broker;
mod client;
mod group;
mod judge;
mod memory;
mod other_decider;
mod world;

use dedup_gate::engine::Topic;
use world::{Weather, World};

fn seeds(default: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    number("SIMULATION_SEED").map_or(0..number("SIMULATION_SEEDS").unwrap_or(default), |seed| seed..seed + 1)
}

#[test]
fn every_event_is_decided_once_and_in_order_through_any_fault() {
    for seed in seeds(3000) {
        if let Err(problem) = World::new(seed, Weather::Faults).run() {
            panic!("SIMULATION_SEED={seed}: {problem}");
        }
    }
}

#[test]
fn planned_stops_and_starts_show_uncommitted_readers_nothing_twice() {
    for seed in seeds(500) {
        let mut world = World::new(seed, Weather::Planned);
        assert_eq!(world.run(), Ok(()), "SIMULATION_SEED={seed}");
        assert_eq!(world.broker.borrow().aborted_records(Topic::Output), 0, "SIMULATION_SEED={seed}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let history = |seed| {
        let mut world = World::new(seed, Weather::Faults);
        world.run().unwrap();
        format!("{:?}", world.broker.borrow())
    };
    assert!(history(7) == history(7));
    assert!(history(7) != history(8));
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
        let caught = (0..3000).find_map(|seed| Some((seed, World::new(seed, Weather::Faults).run().err()?)));
        let (seed, problem) = caught.unwrap_or_else(|| panic!("{flaw:?} went unnoticed"));
        println!("{flaw:?}: seed {seed}: {problem}");
    }
}
