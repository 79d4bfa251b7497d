//! Bounds the memory and the time that advice takes.

use hashbrown::HashMap;

const MAX_ENTRIES: usize = 4096;
const MAX_BYTES: usize = 16 << 20;

type Hash = [u8; 16];

/// Follows an even share of all hashes, and halves that share whenever it outgrows its room.
pub struct Sample<T> {
    /// Each value with its size.
    entries: HashMap<Hash, (T, usize)>,
    bytes: usize,
    halvings: u32,
}

impl<T> Default for Sample<T> {
    fn default() -> Self {
        Self { entries: HashMap::new(), bytes: 0, halvings: 0 }
    }
}

fn survives(hash: &Hash, halvings: u32) -> bool {
    u128::from_le_bytes(*hash).leading_zeros() >= halvings
}

impl<T> Sample<T> {
    #[inline]
    pub fn follows(&self, hash: &Hash) -> bool {
        survives(hash, self.halvings)
    }

    pub fn get(&self, hash: &Hash) -> Option<&T> {
        self.entries.get(hash).map(|(value, _)| value)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.values().map(|(value, _)| value)
    }

    pub fn insert(&mut self, hash: Hash, value: T, bytes: usize) {
        self.bytes += bytes;
        self.bytes -= self.entries.insert(hash, (value, bytes)).map_or(0, |(_, replaced)| replaced);
        while self.entries.len() > MAX_ENTRIES || self.bytes > MAX_BYTES {
            self.halvings += 1;
            self.entries.retain(|hash, _| survives(hash, self.halvings));
            self.bytes = self.entries.values().map(|(_, bytes)| bytes).sum();
        }
    }
}

/// Admits the first records, and then few, to a check that parses each anew.
#[derive(Default)]
pub struct Throttle<const FIRST: u64 = 200, const THEN_ONE_IN: u64 = 997>(u64);

impl<const FIRST: u64, const THEN_ONE_IN: u64> Throttle<FIRST, THEN_ONE_IN> {
    #[inline]
    pub fn admits(&mut self) -> bool {
        self.0 += 1;
        self.0 <= FIRST || self.0.is_multiple_of(THEN_ONE_IN)
    }
}

#[cfg(test)]
mod tests {
    use super::{MAX_BYTES, MAX_ENTRIES, Sample};
    use crate::rule::IdHash;

    #[test]
    fn it_stays_within_its_room_and_keeps_all_that_it_follows() {
        for (bytes, room) in [(1, MAX_ENTRIES), (MAX_BYTES / 100, 100)] {
            let hashes: Vec<_> = (0..50_000_u32).map(|number| IdHash::of(&number.to_le_bytes()).0).collect();
            let mut sample = Sample::default();
            for hash in &hashes {
                if sample.follows(hash) {
                    sample.insert(*hash, (), bytes);
                }
            }
            assert!((room / 4..=room).contains(&sample.values().count()));
            assert!(hashes.iter().all(|hash| sample.follows(hash) == sample.get(hash).is_some()));
        }
    }
}
