//! State that falls back to its last checkpoint in a crash, and whose disk can fail.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use dedup_gate::store::{Key, Size, State, StoreError, Value};

/// Odd, so that checkpoints fall in the middle of batches.
const PUTS_PER_CHECKPOINT: usize = 17;

#[derive(Clone, Default)]
pub struct Contents {
    origin: String,
    records: BTreeMap<Key, Value>,
    positions: BTreeMap<u32, i64>,
}

#[derive(Default)]
pub struct Memory {
    pub disk: Arc<Mutex<Contents>>,
    /// What the next `put` fails with.
    pub failure: Option<StoreError>,
    open: Option<Contents>,
    puts: usize,
}

impl Memory {
    pub fn on(disk: Arc<Mutex<Contents>>) -> Self {
        Self { disk, ..Self::default() }
    }

    fn contents(&mut self) -> Result<&mut Contents, StoreError> {
        self.open.as_mut().ok_or(StoreError::Io("closed".into()))
    }
}

impl State for Memory {
    fn open(&mut self, origin: &str) -> Result<(), StoreError> {
        let contents = self.open.get_or_insert_with(|| self.disk.lock().unwrap().clone());
        if contents.origin != origin {
            *contents = Contents { origin: origin.into(), ..Contents::default() };
        }
        Ok(())
    }

    fn close(&mut self, cause: &StoreError) {
        self.open = None;
        if matches!(cause, StoreError::Corrupt(_)) {
            *self.disk.lock().unwrap() = Contents::default();
        }
    }

    fn get_many(&self, keys: &[Key], found: &mut Vec<Option<Value>>) -> Result<(), StoreError> {
        let contents = self.open.as_ref().ok_or(StoreError::Io("closed".into()))?;
        found.extend(keys.iter().map(|key| contents.records.get(key).cloned()));
        Ok(())
    }

    fn put(&mut self, key: Key, value: &Value) -> Result<(), StoreError> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.contents()?.records.insert(key, value.clone());
        self.puts += 1;
        if self.puts.is_multiple_of(PUTS_PER_CHECKPOINT) {
            *self.disk.lock().unwrap() = self.contents()?.clone();
        }
        Ok(())
    }

    fn position(&self, shard: u32) -> Option<i64> {
        self.open.as_ref()?.positions.get(&shard).copied()
    }

    fn advance(&mut self, shard: u32, position: i64) {
        self.open.as_mut().map(|contents| contents.positions.insert(shard, position));
    }

    fn wipe(&mut self, shard: u32) -> Result<(), StoreError> {
        let contents = self.contents()?;
        contents.records.retain(|key, _| key.shard() != shard);
        contents.positions.remove(&shard);
        Ok(())
    }

    fn maintain(&mut self, _: Option<i64>) -> Result<Size, StoreError> {
        Ok(Size::default())
    }
}
