//! A table of the most recently written records. It has a fixed size, and is flushed when full.

use hashbrown::HashTable;

use super::format::{KEY_BYTES, Key, Narrow, array};

pub struct Generation {
    /// Says which buckets are in use, and finds a hash's. It never grows, so a record keeps its bucket.
    index: HashTable<()>,
    /// Each bucket's key and value.
    records: Vec<u8>,
    record_bytes: usize,
    bucket_bits: u32,
}

impl Generation {
    /// A record and its control byte in the index.
    pub fn bucket_bytes(value_bytes: usize) -> u64 {
        (KEY_BYTES + value_bytes + 1) as u64
    }

    pub fn new(bucket_bits: u32, value_bytes: usize) -> Self {
        let index = HashTable::with_capacity((1 << bucket_bits) / 8 * 7);
        let record_bytes = KEY_BYTES + value_bytes;
        Self { records: vec![0; index.num_buckets() * record_bytes], index, record_bytes, bucket_bits }
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn is_full(&self) -> bool {
        self.index.len() == self.index.capacity()
    }

    pub fn clear(&mut self) {
        self.index.clear();
    }

    #[inline]
    pub fn get(&self, key: &Key) -> Option<&[u8]> {
        self.bucket_of(key).map(|bucket| self.record(bucket).1)
    }

    /// The table must not be full, and `value` must not be too wide.
    #[inline]
    pub fn put(&mut self, key: Key, value: &[u8]) {
        let bucket = self.bucket_of(&key).unwrap_or_else(|| {
            let never_grows = |_: &()| unreachable!("a full generation takes no more records");
            self.index.insert_unique(self.hash(&key), (), never_grows).bucket_index()
        });
        let record = &mut self.records[bucket * self.record_bytes..][..self.record_bytes];
        let (front, back) = record.split_at_mut(self.record_bytes - value.len());
        front[..KEY_BYTES].copy_from_slice(key.as_ref());
        front[KEY_BYTES..].iter_mut().for_each(|padding| *padding = 0);
        match (back.first_chunk_mut(), Narrow::try_from(value)) {
            (Some(back), Ok(value)) => *back = value,
            _ => back.copy_from_slice(value),
        }
    }

    /// The keys and their values, by key.
    pub fn sorted(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let key = |bucket| self.record(bucket).0;
        let with_prefix = |bucket| (u64::from_be_bytes(array(key(bucket))), bucket);
        let mut order = Vec::from_iter(self.index.iter_buckets().map(with_prefix));
        order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| key(a.1).cmp(key(b.1))));
        order.into_iter().map(|(_, bucket)| self.record(bucket))
    }

    #[inline]
    fn bucket_of(&self, key: &Key) -> Option<usize> {
        self.index.iter_hash_buckets(self.hash(key)).find(|&bucket| self.record(bucket).0 == key.as_ref())
    }

    #[inline]
    fn record(&self, bucket: usize) -> (&[u8], &[u8]) {
        self.records[bucket * self.record_bytes..][..self.record_bytes].split_at(KEY_BYTES)
    }

    /// The id's top bits pick the bucket, so that reading in key order reads memory sequentially.
    #[inline]
    fn hash(&self, key: &Key) -> u64 {
        key.id_bits().rotate_left(self.bucket_bits)
    }
}
