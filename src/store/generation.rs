//! A table of the most recently written records. It has a fixed size, and is flushed when full.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::format::{Key, Value};

type TableEntry = (Key, Value);

pub struct Generation {
    table: HashTable<TableEntry>,
    bucket_bits: u32,
}

impl Generation {
    /// A slot and its control byte.
    pub const BUCKET_BYTES: u64 = size_of::<TableEntry>() as u64 + 1;

    pub fn new(bucket_bits: u32) -> Self {
        Self { table: HashTable::with_capacity((1 << bucket_bits) / 8 * 7), bucket_bits }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn is_full(&self) -> bool {
        self.table.len() == self.table.capacity()
    }

    pub fn clear(&mut self) {
        self.table.clear();
    }

    #[inline]
    pub fn get(&self, key: &Key) -> Option<&Value> {
        self.table.find(hash(key, self.bucket_bits), |slot| slot.0 == *key).map(|slot| &slot.1)
    }

    #[inline]
    pub fn put(&mut self, key: Key, value: Value) {
        let bits = self.bucket_bits;
        match self.table.entry(hash(&key, bits), |slot| slot.0 == key, |slot| hash(&slot.0, bits)) {
            Entry::Occupied(mut slot) => slot.get_mut().1 = value,
            Entry::Vacant(slot) => drop(slot.insert((key, value))),
        }
    }

    pub fn sorted(&self) -> impl Iterator<Item = &TableEntry> {
        let mut order: Vec<_> = self.table.iter().map(|slot| (slot.0.prefix(), slot)).collect();
        order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.0.cmp(&b.1.0)));
        order.into_iter().map(|(_, slot)| slot)
    }
}

/// The id's top bits pick the bucket, so that reading in key order reads memory sequentially.
#[inline]
fn hash(key: &Key, bucket_bits: u32) -> u64 {
    key.id_bits().rotate_left(bucket_bits)
}
