//! Runs each preset against a seeded model of its connector, which snapshots, crashes and resends.

use std::collections::BTreeSet;

use dedup_gate::rule::{Action, Preset, Reason};
use fastrand::Rng;

use super::database::{Database, Entry, Table, apply};
use super::records::{Style, record};
use super::{PRESETS, gate};
use crate::support::{Gate, Sample};

const SEEDS: u64 = 150;

/// A database, its connector, the gate and a consumer.
struct Pipeline {
    database: Database,
    has_schemas: bool,
    /// The next entry of the log that the connector sends, and the first that it has never reached.
    next: usize,
    furthest: usize,
    /// Entries that the connector skipped when it lost its offsets.
    missed: BTreeSet<usize>,
    topic: Vec<(Entry, Sample)>,
    gate: Gate,
    rebuilt: Table,
    /// The keys whose delete was forwarded, and whose tombstone was not.
    owed_tombstones: BTreeSet<u32>,
}

impl Pipeline {
    fn new(preset: Preset, random: &mut Rng) -> Self {
        let mut pipeline = Self {
            database: Database::new(preset, random.fork()),
            has_schemas: random.bool(),
            next: 0,
            furthest: 0,
            missed: BTreeSet::new(),
            topic: Vec::new(),
            gate: gate(preset),
            rebuilt: Table::new(),
            owed_tombstones: BTreeSet::new(),
        };
        pipeline.snapshot(false);
        pipeline
    }

    /// Returns whether the record proceeded.
    fn deliver(&mut self, entry: Entry, sample: Sample) -> bool {
        let reason = self.gate.decide(&sample);
        assert_ne!(reason, Reason::Invalid, "{entry:?}");
        self.topic.push((entry, sample));
        if reason.action() != Action::Proceed {
            return false;
        }
        apply(&entry, &mut self.rebuilt);
        match entry.op {
            'd' => drop(self.owed_tombstones.insert(entry.key)),
            '-' => assert!(self.owed_tombstones.remove(&entry.key), "no delete came before {entry:?}"),
            't' => {}
            _ => drop(self.owed_tombstones.remove(&entry.key)),
        }
        true
    }

    fn stream(&mut self, count: usize) {
        for index in self.next..self.database.log.len().min(self.next.saturating_add(count)) {
            let entry = self.database.log[index];
            let style = Style { has_schemas: self.has_schemas, is_incremental: false };
            let proceeded = self.deliver(entry, record(&self.database, &entry, style));
            let is_new = index >= self.furthest;
            match entry.op {
                '-' => assert!(!is_new || !self.owed_tombstones.contains(&entry.key), "lost {entry:?}"),
                _ if is_new => assert!(proceeded, "lost {entry:?}"),
                _ if self.missed.remove(&index) => {}
                _ => assert!(!proceeded || self.may_repeat(&entry), "repeated {entry:?}"),
            }
            self.next = index + 1;
            self.furthest = self.furthest.max(self.next);
        }
    }

    /// Only one of several changes to a row at one position may repeat, and only before a later position is sent.
    fn may_repeat(&self, entry: &Entry) -> bool {
        let log = &self.database.log[..self.furthest];
        let sent = log.iter().enumerate().filter(|(index, it)| it.op != 't' && !self.missed.contains(index));
        let at_newest = sent.map(|(_, it)| it).rev().take_while(|it| it.written_at == entry.written_at);
        matches!(self.database.preset, Preset::Mysql | Preset::Mongodb)
            && at_newest.filter(|it| it.key == entry.key && it.op != '-').count() > 1
    }

    fn snapshot(&mut self, is_incremental: bool) {
        let at = self.database.advance();
        self.database.clock_ms += 1000;
        for (key, value) in self.database.table.clone() {
            let commit_ms = self.database.clock_ms;
            let read = Entry {
                op: 'r',
                key,
                after: Some(value),
                written_at: at,
                committed_at: at,
                commit_ms,
                ..Entry::default()
            };
            let differs = self.rebuilt.get(&key) != Some(&value);
            let style = Style { has_schemas: self.has_schemas, is_incremental };
            let proceeded = self.deliver(read, record(&self.database, &read, style));
            // MongoDB's updates do not say what the consumer has.
            assert!(proceeded == differs || self.database.preset == Preset::Mongodb, "{read:?}");
        }
    }

    fn catch_up(&mut self) {
        self.stream(usize::MAX);
        assert_eq!(self.rebuilt, self.database.table);
    }

    fn step(&mut self, random: &mut Rng) {
        match random.u8(..20) {
            0..8 => self.database.work(),
            8..14 => self.stream(random.usize(..12)),
            14 => self.next = random.usize(..=self.next),
            15 | 16 => self.next = self.next.saturating_sub(random.usize(..8)),
            17 => self.snapshot(false),
            18 => self.catch_up(),
            _ => {
                self.catch_up();
                (0..random.u8(..4)).for_each(|_| self.database.upsert(random.u32(..5)));
                self.missed.extend(self.next..self.database.log.len());
                self.next = self.database.log.len();
                self.furthest = self.next;
                self.snapshot(random.bool());
            }
        }
    }
}

fn run(preset: Preset) {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let mut pipeline = Pipeline::new(preset, &mut random);
        (0..80).for_each(|_| pipeline.step(&mut random));
        pipeline.database.commit_long_transaction();
        pipeline.database.upsert(0);
        pipeline.catch_up();
        for (entry, sample) in pipeline.topic.clone() {
            assert!(!pipeline.deliver(entry, sample), "a replay of the topic repeated {entry:?}");
        }
    }
}

#[test]
fn postgres() {
    run(Preset::Postgres);
}

#[test]
fn mysql() {
    run(Preset::Mysql);
}

#[test]
fn sqlserver() {
    run(Preset::Sqlserver);
}

#[test]
fn mongodb() {
    run(Preset::Mongodb);
}

/// MongoDB's position is a time, and so never starts again.
#[test]
fn a_position_that_starts_again_is_invalid_and_names_the_way_on() {
    for preset in PRESETS.into_iter().filter(|&preset| preset != Preset::Mongodb) {
        for seed in 0..20 {
            let mut random = Rng::with_seed(seed);
            let mut pipeline = Pipeline::new(preset, &mut random);
            (0..40).for_each(|_| pipeline.step(&mut random));
            pipeline.database.commit_long_transaction();
            pipeline.database.upsert(0);
            pipeline.catch_up();
            pipeline.database.position = 1;
            pipeline.database.clock_ms += 1000;
            pipeline.database.upsert(0);
            let sample = record(&pipeline.database, pipeline.database.log.last().unwrap(), Style::default());
            let invalid = pipeline.gate.try_decide(&sample, false).unwrap_err();
            assert!(invalid.code == "position-restarted" && invalid.message.contains("dedup-gate reset"));
        }
    }
}
