//! A model of a table and its log, as each kind of database numbers it.

use std::collections::{BTreeMap, BTreeSet};

use dedup_gate::rule::Preset;
use fastrand::Rng;

/// Few keys and values, so that rows often return to what they were.
const KEYS: u32 = 5;
const VALUES: u32 = 3;

pub type Table = BTreeMap<u32, u32>;

#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    /// Debezium's `op`, or `-` for a tombstone.
    pub op: char,
    pub key: u32,
    pub before: Option<u32>,
    pub after: Option<u32>,
    /// Where the log has the change, and where it has its commit.
    pub written_at: u64,
    pub committed_at: u64,
    /// Within one statement.
    pub row: u32,
    pub commit_ms: u64,
}

pub struct Database {
    pub preset: Preset,
    pub table: Table,
    /// In commit order, with a tombstone after each delete.
    pub log: Vec<Entry>,
    pub position: u64,
    pub clock_ms: u64,
    /// A long transaction, which locks its rows.
    open: Vec<Entry>,
    random: Rng,
}

impl Database {
    pub fn new(preset: Preset, mut random: Rng) -> Self {
        let table = (0..KEYS - 1).map(|key| (key, random.u32(..VALUES))).collect();
        Self {
            preset,
            table,
            log: Vec::new(),
            position: 100,
            clock_ms: 1_770_000_000_000,
            open: Vec::new(),
            random,
        }
    }

    pub fn advance(&mut self) -> u64 {
        self.clock_ms += self.random.u64(..400);
        self.position += self.random.u64(1..9);
        self.position
    }

    /// Commits a transaction, or begins or commits the long one.
    pub fn work(&mut self) {
        match self.random.u8(..12) {
            0 | 1 if self.open.is_empty() => self.open = self.transaction(),
            0 => self.commit_long_transaction(),
            2 if self.open.is_empty() && matches!(self.preset, Preset::Postgres | Preset::Mysql) => {
                let truncate = Entry { op: 't', written_at: self.advance(), ..Entry::default() };
                self.commit(vec![truncate]);
            }
            _ => {
                let entries = self.transaction();
                self.commit(entries);
            }
        }
    }

    pub fn commit_long_transaction(&mut self) {
        let entries = std::mem::take(&mut self.open);
        self.commit(entries);
    }

    /// Changes or creates a row, unless it is locked.
    pub fn upsert(&mut self, key: u32) {
        if self.open.iter().all(|entry| entry.key != key) {
            let before = self.table.get(&key).copied();
            let entry = Entry { written_at: self.advance(), ..self.change(key, before, false) };
            self.commit(vec![entry]);
        }
    }

    fn transaction(&mut self) -> Vec<Entry> {
        let locked = BTreeSet::from_iter(self.open.iter().map(|entry| entry.key));
        let (mut table, mut entries) = (self.table.clone(), Vec::new());
        for _ in 0..self.random.u8(1..5) {
            let mut written_at = self.advance();
            for row in 0..self.random.u32(1..4) {
                let [key, new_key] = [(); 2].map(|()| self.random.u32(..KEYS));
                if locked.contains(&key) || locked.contains(&new_key) {
                    continue;
                }
                // Only MySQL and SQL Server number the rows of a statement.
                if matches!(self.preset, Preset::Postgres | Preset::Mongodb) {
                    written_at = self.advance();
                }
                let change = Entry { written_at, row, ..self.change(key, table.get(&key).copied(), true) };
                let mut changes = vec![change];
                if change.op == 'd' && !table.contains_key(&new_key) && self.random.bool() {
                    changes.push(Entry {
                        op: 'c',
                        key: new_key,
                        before: None,
                        after: change.before,
                        ..change
                    });
                }
                changes.iter().for_each(|entry| apply(entry, &mut table));
                entries.extend(changes);
            }
        }
        entries
    }

    fn change(&mut self, key: u32, before: Option<u32>, may_delete: bool) -> Entry {
        // MySQL and MongoDB log no update that changes nothing.
        let least_step = u32::from(matches!(self.preset, Preset::Mysql | Preset::Mongodb));
        let (op, after) = match before {
            None => ('c', Some(self.random.u32(..VALUES))),
            Some(_) if may_delete && self.random.u8(..3) == 0 => ('d', None),
            Some(value) => ('u', Some((value + self.random.u32(least_step..VALUES)) % VALUES)),
        };
        Entry { op, key, before, after, ..Entry::default() }
    }

    fn commit(&mut self, mut entries: Vec<Entry>) {
        // All of such a transaction has one position.
        let is_bundled =
            self.preset == Preset::Mongodb || self.preset == Preset::Mysql && self.random.u8(..3) == 0;
        // MySQL writes a transaction to its log at the commit.
        if self.preset == Preset::Mysql {
            for statement in entries.chunk_by_mut(|a, b| a.written_at == b.written_at) {
                let written_at = self.advance();
                statement.iter_mut().for_each(|entry| entry.written_at = written_at);
            }
        }
        let committed_at = self.advance();
        for entry in entries {
            apply(&entry, &mut self.table);
            let written_at = if is_bundled { committed_at } else { entry.written_at };
            let entry = Entry { written_at, committed_at, commit_ms: self.clock_ms, ..entry };
            self.log.push(entry);
            self.log.extend((entry.op == 'd').then_some(Entry { op: '-', ..entry }));
        }
    }
}

pub fn apply(entry: &Entry, table: &mut Table) {
    match entry.after {
        Some(value) => drop(table.insert(entry.key, value)),
        None if entry.op == 't' => table.clear(),
        None => drop(table.remove(&entry.key)),
    }
}
