//! The engine under a decider that is not the gate: it reads no input, and grants each id to one caller.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use dedup_gate::engine::{
    Chunk, CommitTimes, Decider, Engine, EngineSettings, Fault, Layout, Progress, Shards, Subscription,
    Topic, Transaction,
};
use dedup_gate::event::Record;
use dedup_gate::rule::{IdHash, Reason};
use dedup_gate::store::changelog::{Entry, Forwarded};
use dedup_gate::store::{Key, State};

use crate::broker::Broker;
use crate::client::Client;
use crate::memory::Memory;

const SHARDS: u32 = 3;

fn grant() -> Entry {
    Entry::Forwarded(Forwarded {
        reason: Reason::NoPreviousData,
        hash: None,
        time_ns: 0,
        position: Box::default(),
        expires_ms: i64::MAX,
        partition: 0,
        offset: 0,
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Conduct {
    Proper,
    PutsToAnyShard,
    WritesAnyChangelog,
}

struct Grants {
    conduct: Conduct,
    asked: Vec<u32>,
    /// What callers have been told, by all instances.
    granted: Rc<RefCell<Vec<u32>>>,
}

impl Decider for Grants {
    type Effects = Vec<u32>;

    fn decide(
        &mut self,
        chunk: &Chunk,
        shards: Shards<impl State>,
        transaction: &mut Transaction<Vec<u32>>,
    ) -> Result<Progress, Fault> {
        for id in self.asked.drain(..) {
            let key = Key::new(id % SHARDS, IdHash::of(&id.to_le_bytes()));
            let mut committed = Vec::new();
            shards.state.get_many(&[key], &mut committed)?;
            let may_put = shards.ownership.owns(key.shard()) || self.conduct == Conduct::PutsToAnyShard;
            if may_put && transaction.latest(&key, committed[0].as_ref()).is_none() {
                transaction.put(&id.to_le_bytes(), key, &grant());
                transaction.effects().push(id);
            } else if !may_put && self.conduct == Conduct::WritesAnyChangelog {
                transaction.write(Topic::Changelog, key.shard(), &Record::default());
            }
        }
        Ok(Progress { decided: chunk.fetched.len(), halt: None })
    }

    fn committed(&mut self, granted: Vec<u32>, _: CommitTimes) {
        self.granted.borrow_mut().extend(granted);
    }
}

/// Callers ask three instances that crash, freeze and lose their disks. Returns the ids that were granted.
fn run(seed: u64, conduct: Conduct) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(seed);
    let broker = Rc::new(RefCell::new(Broker::new(SHARDS)));
    let granted = Rc::new(RefCell::new(Vec::new()));
    let start = |random: &mut fastrand::Rng| {
        let layout = Layout {
            shards: SHARDS,
            subscription: Subscription::Shards,
            inputs: Vec::new(),
            ..Layout::default()
        };
        let mut client = Client::new(broker.clone(), layout, random.u64(..), random.fork());
        client.failure_rate = 5;
        let settings =
            EngineSettings { standby: false, commit_interval: Duration::from_millis(100), threads: 1 };
        let decider = Grants { conduct, asked: Vec::new(), granted: granted.clone() };
        (Engine::new(settings, decider, client, Memory::default(), Arc::new(())), 0)
    };
    let mut instances = [(); 3].map(|()| start(&mut random));
    for tick in 0..600 {
        let now_ms = u64::from(tick) * 30;
        broker.borrow_mut().now_ms = now_ms;
        match (random.u8(..200), &mut instances[random.usize(..3)]) {
            (0, instance) => *instance = start(&mut random),
            (1, (_, frozen_until_ms)) => *frozen_until_ms = now_ms + random.u64(..3000),
            _ => {}
        }
        for (engine, _) in instances.iter_mut().filter(|(_, frozen_until_ms)| *frozen_until_ms <= now_ms) {
            engine.log.heartbeat();
            engine.decider.asked.push(random.u32(..=tick / 4));
            for _ in 0..random.u8(..4) {
                engine.log.advance_commit();
                engine.step(Duration::from_millis(now_ms)).unwrap();
            }
        }
        broker.borrow_mut().tick(&mut random);
    }
    granted.take()
}

#[test]
fn a_decider_without_input_grants_no_id_twice_through_any_fault() {
    let mut all = 0;
    for seed in 0..200 {
        let granted = run(seed, Conduct::Proper);
        assert_eq!(BTreeSet::from_iter(&granted).len(), granted.len(), "seed {seed}");
        all += granted.len();
    }
    assert!(all > 5000, "only {all} were granted");
}

#[test]
#[cfg(debug_assertions)]
fn with_a_flaw_in_recovery_an_id_is_granted_twice() {
    use dedup_gate::engine::flaw::Flaw;
    Flaw::set(Some(Flaw::RestoreToLastStable));
    let has_repeats = |granted: Vec<u32>| BTreeSet::from_iter(&granted).len() < granted.len();
    assert!((0..2000).any(|seed| has_repeats(run(seed, Conduct::Proper))));
}

#[test]
#[should_panic = "only a shard's owner may change it"]
fn changing_another_instances_shard_stops_the_process() {
    run(1, Conduct::PutsToAnyShard);
}

#[test]
#[should_panic = "only its owner may write changelog partition"]
fn writing_another_instances_changelog_stops_the_process_before_the_commit() {
    run(1, Conduct::WritesAnyChangelog);
}
