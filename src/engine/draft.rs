//! A batch that has not committed yet, and what a decider may read and write.

use hashbrown::HashTable;

use super::refusals::{Refusals, Refused};
use super::{Batch, Fetched, Layout, Ownership, Topic};
use crate::event::{Invalid, Record};
use crate::rule::Stored;
use crate::store::changelog::Entry;
use crate::store::{Key, State, StoreError};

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
    changes: HashTable<(Key, Stored)>,
    effects_bytes: usize,
    buffer: Vec<u8>,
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
        self.batch.weight() + self.effects_bytes
    }

    pub fn apply_to(&self, state: &mut impl State) -> Result<(), StoreError> {
        self.changes.iter().try_for_each(|&(key, stored)| state.put(key, stored))
    }

    pub fn clear(&mut self) {
        self.batch.clear();
        self.changes.clear();
        self.effects = E::default();
        self.has_effects = false;
        self.effects_bytes = 0;
    }
}

impl<E> Draft<E> {
    #[inline]
    fn change_of(&self, key: &Key) -> Option<Stored> {
        self.changes.find(key.id_bits(), |change| change.0 == *key).map(|change| change.1)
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
    pub fn latest(&self, key: &Key, committed: Option<Stored>) -> Option<Stored> {
        let uncommitted = self.draft.change_of(key).or_else(|| self.committing?.change_of(key));
        uncommitted.or(committed)?.live_at(self.now_ms)
    }

    /// Changes an id's state, and writes that to its shard's changelog.
    #[inline]
    pub fn put(&mut self, id: &[u8], key: Key, entry: Entry) {
        assert!(self.ownership.owns(key.shard()), "only a shard's owner may change it");
        let Draft { batch, changes, buffer, .. } = &mut *self.draft;
        buffer.clear();
        entry.encode(buffer);
        batch.write(
            Topic::Changelog,
            key.shard(),
            &Record { key: Some(id), value: Some(buffer), ..Record::default() },
        );
        let slot = changes.entry(key.id_bits(), |change| change.0 == key, |change| change.0.id_bits());
        slot.insert((key, entry.stored()));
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
