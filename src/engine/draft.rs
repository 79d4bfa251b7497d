//! A batch that has not committed yet, and what a decider may read and write.

use std::mem;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry::Occupied;

use super::refusals::{Refusals, Refused};
use super::{Batch, Fetched, Layout, Ownership, Topic};
use crate::event::{Invalid, Record};
use crate::store::changelog::{Entry, UpdateEncoder};
use crate::store::{Key, State, StoreError, Value};

/// Roughly the memory that an update takes, with the changelog record that it will become.
const UPDATE_BYTES: usize = 192;

/// Committed state, which any number of threads may read at once.
pub struct Shards<'a, S> {
    pub ownership: &'a Ownership,
    pub state: &'a S,
}

/// A batch, with all that becomes true only if it commits.
#[derive(Default)]
pub struct Draft<E> {
    pub(super) batch: Batch,
    pub(super) effects: E,
    pub(super) has_effects: bool,
    changes: HashTable<StateChange>,
    /// The keys that were updated, in order.
    updated: Vec<Key>,
    effects_bytes: usize,
    buffer: Vec<u8>,
}

struct StateChange {
    key: Key,
    value: Value,
    /// Whether the batch has no changelog record of this value yet.
    is_unlogged: bool,
}

/// The open batch, as a decider sees it.
pub struct Transaction<'a, E> {
    /// The brokers' time.
    pub now_ms: i64,
    ownership: &'a Ownership,
    draft: &'a mut Draft<E>,
    /// The batch before this one, while it commits. If that fails, this one is dropped with it.
    committing: Option<&'a Draft<E>>,
    refusals: Option<&'a Refusals>,
    refused: Refused<'a>,
}

impl<E: Default> Draft<E> {
    pub fn transaction<'a>(&'a mut self, ownership: &'a Ownership, now_ms: i64) -> Transaction<'a, E> {
        Transaction {
            now_ms,
            ownership,
            draft: self,
            committing: None,
            refusals: None,
            refused: Refused::default(),
        }
    }

    /// Roughly how much memory the draft takes.
    pub(super) fn weight(&self) -> usize {
        self.batch.weight() + self.updated.len() * UPDATE_BYTES + self.effects_bytes
    }

    /// Completes the batch with one changelog record for each key whose last change was an update.
    pub(super) fn log_updates(&mut self) {
        let mut encoder = UpdateEncoder::default();
        for key in self.updated.drain(..) {
            if let Some(change) = self.changes.find_mut(key.id_bits(), |change| change.key == key)
                && mem::take(&mut change.is_unlogged)
            {
                self.batch.write(
                    Topic::Changelog,
                    key.shard(),
                    &encoder.encode(key.id_hash(), &change.value),
                );
            }
        }
    }

    pub fn apply_to(&self, state: &mut impl State) -> Result<(), StoreError> {
        self.changes.iter().try_for_each(|change| state.put(change.key, &change.value))
    }

    pub fn clear(&mut self) {
        self.batch.clear();
        self.changes.clear();
        self.updated.clear();
        self.effects = E::default();
        self.has_effects = false;
        self.effects_bytes = 0;
    }
}

impl<E> Draft<E> {
    #[inline]
    fn change_of(&self, key: &Key) -> Option<&Value> {
        self.changes.find(key.id_bits(), |change| change.key == *key).map(|change| &change.value)
    }
}

impl<'a, E> Transaction<'a, E> {
    pub(super) fn following(self, committing: &'a Draft<E>, refusals: &'a Refusals) -> Self {
        Self { committing: Some(committing), refusals: Some(refusals), ..self }
    }

    pub fn layout(&self) -> &'a Layout {
        self.ownership.layout()
    }

    /// Call it before each record is decided, so that a write which a broker refuses can be traced to it.
    #[inline]
    pub fn begin_record(&mut self, &Fetched { partition, offset, .. }: &Fetched) {
        self.refused = self.refusals.map(|refusals| refusals.of(partition, offset)).unwrap_or_default();
        self.draft.batch.begin_source(partition, offset);
    }

    /// Fails if a broker refused what an earlier try wrote to `topic` for the current record.
    #[inline]
    pub fn check_not_refused(&self, topic: Topic) -> Result<(), Invalid> {
        self.refused.by(topic)
    }

    /// The key's newest record, unless it has expired. `committed` is what [`Shards`] holds for the key.
    #[inline]
    pub fn latest<'v>(&'v self, key: &Key, committed: Option<&'v Value>) -> Option<&'v Value> {
        let uncommitted = self.draft.change_of(key).or_else(|| self.committing?.change_of(key));
        uncommitted.or(committed).filter(|value| value.is_live_at(self.now_ms))
    }

    /// Changes an id's state, and writes that to its shard's changelog.
    #[inline]
    pub fn put(&mut self, id: &[u8], key: Key, entry: &Entry) {
        self.change(StateChange { key, value: Value::from(&entry.stored()), is_unlogged: false });
        let Draft { batch, buffer, .. } = &mut *self.draft;
        buffer.clear();
        entry.encode(buffer);
        batch.write(
            Topic::Changelog,
            key.shard(),
            &Record { key: Some(id), value: Some(buffer), ..Record::default() },
        );
    }

    /// Changes a key's state, and leaves its last [`Entry`] in the changelog. All of a key's updates in
    /// one batch share a changelog record.
    #[inline]
    pub fn update(&mut self, key: Key, value: Value) {
        if !self.change(StateChange { key, value, is_unlogged: true }) {
            self.draft.updated.push(key);
        }
    }

    /// Returns whether it replaced an unlogged change.
    #[inline]
    fn change(&mut self, change: StateChange) -> bool {
        let key = change.key;
        assert!(self.ownership.owns(key.shard()), "only a shard's owner may change it");
        let slot = self.draft.changes.entry(key.id_bits(), |it| it.key == key, |it| it.key.id_bits());
        let was_unlogged = matches!(&slot, Occupied(replaced) if replaced.get().is_unlogged);
        slot.insert(change);
        was_unlogged
    }

    #[inline]
    pub fn write(&mut self, topic: Topic, partition: u32, record: &Record) {
        self.draft.batch.write(topic, partition, record);
    }

    #[inline]
    pub fn effects(&mut self) -> &mut E {
        self.draft.has_effects = true;
        &mut self.draft.effects
    }

    /// Counts memory that the effects hold toward the batch's limit.
    pub fn add_effects_bytes(&mut self, bytes: usize) {
        self.draft.effects_bytes += bytes;
    }
}
