//! The part of deciding that needs no order: parsing each record, hashing it and fetching its id's
//! committed state. It is most of the work, so it is spread over threads.

use std::ops::Range;

use rayon::prelude::*;

use super::GateSettings;
use super::reroute::{Kind, Request};
use crate::engine::{Chunk, Fault, Fetched, Shards};
use crate::rule::{Facts, IdHash, Invalid, Scratch};
use crate::store::{Key, State, Value};

/// Less than this is not worth waking another thread for.
const MIN_BYTES_PER_THREAD: usize = 32 << 10;

/// A record that is ready to be decided.
pub enum Prepared<'a> {
    Local(LocalEvent<'a>),
    /// An event whose shard another instance owns.
    Elsewhere {
        home: u32,
    },
    Invalid(&'a Invalid),
    Forget(Key),
}

/// An event whose shard this instance owns.
pub struct LocalEvent<'a> {
    pub id: &'a [u8],
    pub key: Key,
    pub facts: &'a Facts,
    pub committed: Option<&'a Value>,
    /// The keys of [`Rule::shared_ids`](crate::rule::Rule::shared_ids), if the rule has any.
    pub shared_keys: &'a [Key],
    pub shared_committed: &'a [Option<Value>],
}

/// [`Prepared`], with indexes into its [`Share`] in place of references.
enum Slot {
    Local { id: Range<usize>, facts: Facts, lookups: Range<usize> },
    Elsewhere { home: u32 },
    Invalid(Box<Invalid>),
    Forget(Key),
}

/// One thread's share of a chunk.
#[derive(Default)]
pub struct Share {
    slots: Vec<Slot>,
    ids: Vec<u8>,
    keys: Vec<Key>,
    /// One for each of `keys`.
    committed: Vec<Option<Value>>,
    scratch: Scratch,
}

impl Share {
    #[inline]
    pub fn prepared(&self) -> impl Iterator<Item = Prepared<'_>> {
        self.slots.iter().map(|slot| match slot {
            Slot::Local { id, facts, lookups } => Prepared::Local(LocalEvent {
                id: &self.ids[id.clone()],
                key: self.keys[lookups.start],
                facts,
                committed: self.committed[lookups.start].as_ref(),
                shared_keys: &self.keys[lookups.start + 1..lookups.end],
                shared_committed: &self.committed[lookups.start + 1..lookups.end],
            }),
            Slot::Elsewhere { home } => Prepared::Elsewhere { home: *home },
            Slot::Invalid(invalid) => Prepared::Invalid(invalid),
            Slot::Forget(key) => Prepared::Forget(*key),
        })
    }
}

pub struct Preparer<'a, S> {
    pub settings: &'a GateSettings,
    pub shards: Shards<'a, S>,
    pub now_ms: i64,
}

impl<S: State> Preparer<'_, S> {
    /// Returns the shares that it filled. Together, and in order, they hold the chunk's records, at
    /// least up to the first that waits for its schema.
    pub fn prepare<'a>(&self, chunk: &Chunk, shares: &'a mut [Share]) -> Result<&'a [Share], Fault> {
        let threads = (chunk.bytes() / MIN_BYTES_PER_THREAD).clamp(1, shares.len());
        let per_thread = chunk.fetched.len().div_ceil(threads).max(1);
        let shares = &mut shares[..chunk.fetched.len().div_ceil(per_thread)];
        match shares {
            [] => {}
            [only] => self.fill(only, chunk, &chunk.fetched)?,
            _ => shares
                .par_iter_mut()
                .zip(chunk.fetched.par_chunks(per_thread))
                .try_for_each(|(share, fetched)| self.fill(share, chunk, fetched))?,
        }
        Ok(shares)
    }

    fn fill(&self, share: &mut Share, chunk: &Chunk, records: &[Fetched]) -> Result<(), Fault> {
        share.slots.clear();
        share.ids.clear();
        share.keys.clear();
        share.committed.clear();
        for fetched in records {
            let slot = self.read(
                share,
                fetched,
                &Request::of(self.shards.ownership.layout(), fetched, chunk.record(fetched))?,
            );
            let is_waiting = matches!(&slot, Slot::Invalid(invalid) if invalid.is_waiting());
            share.slots.push(slot);
            if is_waiting {
                break;
            }
        }
        Ok(self.shards.state.get_many(&share.keys, &mut share.committed)?)
    }

    #[inline]
    fn read(&self, share: &mut Share, fetched: &Fetched, request: &Request) -> Slot {
        if request.kind == Kind::Forget {
            let id = IdHash::of(request.record.key.unwrap_or_default());
            return Slot::Forget(Key::new(fetched.partition.number, id));
        }
        let start = share.ids.len();
        let facts =
            match self.settings.rule.read(&request.record, self.now_ms, &mut share.scratch, &mut share.ids) {
                Ok(facts) => facts,
                Err(invalid) => return Slot::Invalid(Box::new(invalid)),
            };
        let (id, shards) = (&share.ids[start..], self.shards.ownership.layout().shards);
        let home = self.settings.placement.home(id, shards).unwrap_or(request.origin.partition % shards);
        if !self.shards.ownership.owns(home) {
            return Slot::Elsewhere { home };
        }
        let first_lookup = share.keys.len();
        share.keys.push(Key::new(home, IdHash::of(id)));
        if let Some(shared) = self.settings.rule.shared_ids(request.origin.stored_partition()) {
            share.keys.extend(shared.map(|id| Key::new(home, id)));
        }
        Slot::Local { id: start..share.ids.len(), facts, lookups: first_lookup..share.keys.len() }
    }
}
