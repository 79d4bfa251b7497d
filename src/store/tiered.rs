//! Recent records in memory, in front of the disk, under one memory budget.
//!
//! ```text
//! put ─► active ─► frozen, newest first ─► dropped, oldest first
//!                    └─► written to the disk in the background
//! ```

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rocksdb::Cache;
use tracing::warn;

use super::disk::{Disk, ShardPositions};
use super::format::{Key, Value};
use super::generation::Generation;
use super::{Size, State, StoreError, disk_bytes_per_id};

/// Bounds the replay after a crash when traffic is too light to fill a generation.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(300);
/// How many full compactions, which drop expired records, run in one retention period.
const SWEEPS_PER_RETENTION: u32 = 4;
/// What an id on disk needs in the cache for its share of filters and indexes.
const CACHE_BYTES_PER_ID: u64 = 2;
/// RocksDB needs about this much for its own work, however small the budget.
const WORKING_BYTES: u64 = 32 << 20;

pub struct Store {
    path: PathBuf,
    budget: Budget,
    sweep_every_ms: i64,
    /// Set when the files are damaged, so that the next `open` deletes them.
    corrupt: bool,
    tiers: Option<Tiers>,
}

#[derive(Clone, Copy)]
struct Budget {
    /// For generations and RocksDB's cache. The rest is for sorting and compaction.
    shared_bytes: u64,
    bucket_bits: u32,
    value_bytes: usize,
}

impl Budget {
    fn new(bytes: u64, value_bytes: usize) -> Self {
        let shared_bytes = bytes - (bytes / 8).max(WORKING_BYTES).min(bytes / 2);
        // At least four generations. Larger ones than 2^21 would make the replay after a crash long.
        let buckets = (shared_bytes / 17 * 4 / Generation::bucket_bytes(value_bytes)).max(16);
        Self { shared_bytes, bucket_bits: buckets.ilog2().min(21), value_bytes }
    }

    fn generation(self) -> Generation {
        Generation::new(self.bucket_bits, self.value_bytes)
    }

    /// How many generations to keep, and the cache's size. Bloom filters get memory first: they
    /// need two bytes for each id, where a generation needs fifty.
    fn split(self, ids_on_disk: u64) -> (usize, usize) {
        let bucket_bytes = Generation::bucket_bytes(self.value_bytes);
        let generation_bytes = bucket_bytes << self.bucket_bits;
        // A state that has outgrown memory is compacted all the time, which takes room too.
        let has_outgrown = ids_on_disk * bucket_bytes > self.shared_bytes;
        let shared_bytes = if has_outgrown { self.shared_bytes / 7 * 6 } else { self.shared_bytes };
        let wanted = shared_bytes / 32 + ids_on_disk * CACHE_BYTES_PER_ID;
        let generations = (shared_bytes.saturating_sub(wanted) / generation_bytes).max(2);
        (generations as usize, shared_bytes.saturating_sub(generations * generation_bytes) as usize)
    }
}

struct Tiers {
    origin: String,
    budget: Budget,
    disk: Arc<Disk>,
    cache: Cache,
    active: Generation,
    frozen: VecDeque<Arc<Generation>>,
    /// Whether memory holds every record, so that the disk need not be asked.
    all_in_memory: bool,
    positions: ShardPositions,
    /// Whether anything changed since the last freeze.
    changed: bool,
    writer: Option<JoinHandle<Result<(), StoreError>>>,
    sweeper: Option<JoinHandle<Result<(), StoreError>>>,
    frozen_ms: Option<i64>,
    swept_ms: Option<i64>,
}

impl Store {
    /// Touches no file until [`State::open`].
    pub fn new(path: PathBuf, memory_bytes: u64, retention: Duration, value_bytes: usize) -> Self {
        let sweep_every_ms =
            (retention / SWEEPS_PER_RETENTION).as_millis().clamp(1000, i64::MAX as u128) as i64;
        Self {
            path,
            budget: Budget::new(memory_bytes, value_bytes),
            sweep_every_ms,
            corrupt: false,
            tiers: None,
        }
    }

    /// Writes everything to the disk, so that the next start replays nothing.
    pub fn checkpoint(&mut self) -> Result<(), StoreError> {
        self.tiers.as_mut().map_or(Ok(()), Tiers::checkpoint)
    }

    fn tiers(&mut self) -> Result<&mut Tiers, StoreError> {
        self.tiers.as_mut().ok_or_else(closed)
    }
}

impl State for Store {
    fn open(&mut self, origin: &str) -> Result<(), StoreError> {
        if self.tiers.as_ref().is_some_and(|tiers| tiers.origin == origin) {
            return Ok(());
        }
        self.tiers = None;
        let open = || Tiers::open(&self.path, origin, self.budget);
        if !self.corrupt {
            match open() {
                Err(StoreError::Corrupt(cause)) => {
                    warn!("Rebuilding the local state from the changelog: {cause}")
                }
                opened => return opened.map(|tiers| self.tiers = Some(tiers)),
            }
        }
        Disk::destroy(&self.path)?;
        self.tiers = Some(open()?);
        self.corrupt = false;
        Ok(())
    }

    fn close(&mut self, cause: &StoreError) {
        self.corrupt |= matches!(cause, StoreError::Corrupt(_));
        self.tiers = None;
    }

    fn get_many(&self, keys: &[Key], found: &mut Vec<Option<Value>>) -> Result<(), StoreError> {
        let tiers = self.tiers.as_ref().ok_or_else(closed)?;
        let start = found.len();
        found.extend(keys.iter().map(|key| tiers.in_memory(key)));
        if tiers.all_in_memory {
            return Ok(());
        }
        let found = &mut found[start..];
        let missing: Vec<usize> = (0..keys.len()).filter(|&index| found[index].is_none()).collect();
        tiers.disk.get_many(missing.iter().map(|&index| &keys[index]), |index, value| {
            found[missing[index]] = Some(Value::new(value));
        })
    }

    #[inline]
    fn put(&mut self, key: Key, value: &Value) -> Result<(), StoreError> {
        let tiers = self.tiers()?;
        if value.bytes().len() > tiers.budget.value_bytes {
            return Err(StoreError::Corrupt("the changelog has a record of another rule".into()));
        }
        if tiers.active.is_full() {
            tiers.freeze()?;
        }
        tiers.active.put(key, value.bytes());
        tiers.changed = true;
        Ok(())
    }

    fn position(&self, shard: u32) -> Option<i64> {
        self.tiers.as_ref()?.positions.get(&shard).copied()
    }

    fn advance(&mut self, shard: u32, position: i64) {
        if let Some(tiers) = &mut self.tiers {
            tiers.changed |= tiers.positions.insert(shard, position) != Some(position);
        }
    }

    fn wipe(&mut self, shard: u32) -> Result<(), StoreError> {
        let tiers = self.tiers()?;
        tiers.checkpoint()?;
        tiers.frozen.clear();
        tiers.all_in_memory = false;
        tiers.positions.remove(&shard);
        tiers.disk.wipe(shard)
    }

    fn maintain(&mut self, broker_ms: Option<i64>) -> Result<Size, StoreError> {
        let Some(tiers) = &mut self.tiers else { return Ok(Size::default()) };
        for work in [&mut tiers.writer, &mut tiers.sweeper] {
            join(work.take_if(|work| work.is_finished()))?;
        }
        let Some(now_ms) = broker_ms else { return tiers.size() };
        tiers.disk.set_time(now_ms);
        let frozen_ms = *tiers.frozen_ms.get_or_insert(now_ms);
        if tiers.changed && now_ms.abs_diff(frozen_ms) >= CHECKPOINT_EVERY.as_millis() as u64 {
            tiers.freeze()?;
        }
        tiers.sweep_if_due(now_ms, self.sweep_every_ms)?;
        tiers.size()
    }
}

impl Tiers {
    fn open(path: &std::path::Path, origin: &str, budget: Budget) -> Result<Self, StoreError> {
        let mut cache = Cache::new_lru_cache(budget.split(0).1);
        let disk = Disk::open(path, origin, &cache)?;
        cache.set_capacity(budget.split(disk.size()?.ids).1);
        Ok(Self {
            origin: origin.to_owned(),
            budget,
            cache,
            active: budget.generation(),
            frozen: VecDeque::new(),
            all_in_memory: disk.is_empty()?,
            positions: disk.positions()?,
            changed: false,
            writer: None,
            sweeper: None,
            frozen_ms: None,
            swept_ms: disk.swept_ms()?,
            disk: Arc::new(disk),
        })
    }

    #[inline]
    fn in_memory(&self, key: &Key) -> Option<Value> {
        self.active.get(key).or_else(|| self.frozen.iter().find_map(|older| older.get(key))).map(Value::new)
    }

    /// Hands the active generation to a writer. Waiting for the last writer first keeps checkpoints
    /// in order, and means that a generation is on the disk before it is dropped.
    fn freeze(&mut self) -> Result<(), StoreError> {
        join(self.writer.take())?;
        let (generations, cache_bytes) = self.budget.split(self.disk.size()?.ids);
        let mut spare = None;
        while self.frozen.len() + 2 > generations
            && let Some(oldest) = self.frozen.pop_back()
        {
            spare = Arc::into_inner(oldest);
            self.all_in_memory = false;
        }
        self.cache.set_capacity(cache_bytes);
        let mut next = spare.unwrap_or_else(|| self.budget.generation());
        next.clear();

        let full = Arc::new(std::mem::replace(&mut self.active, next));
        self.frozen.push_front(full.clone());
        (self.changed, self.frozen_ms) = (false, None);
        let (disk, positions) = (self.disk.clone(), self.positions.clone());
        self.writer = Some(spawn("state-writer", move || disk.write(&full, &positions))?);
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<(), StoreError> {
        if self.changed {
            self.freeze()?;
        }
        join(self.writer.take())
    }

    fn sweep_if_due(&mut self, now_ms: i64, every_ms: i64) -> Result<(), StoreError> {
        // The clock may have gone back. A last sweep dated in the future must not delay the next.
        if self.sweeper.is_some()
            || self.swept_ms.is_some_and(|swept_ms| (now_ms - swept_ms).abs() < every_ms)
        {
            return Ok(());
        }
        let (disk, is_new) = (self.disk.clone(), self.swept_ms.replace(now_ms).is_none());
        self.sweeper = Some(spawn("state-sweeper", move || {
            if !is_new {
                disk.sweep();
            }
            disk.mark_swept(now_ms)
        })?);
        Ok(())
    }

    fn size(&self) -> Result<Size, StoreError> {
        let (disk, unwritten) = (self.disk.size()?, self.active.len() as u64);
        let own_records = self.positions.len() as u64 + 2;
        Ok(Size {
            ids: disk.ids.saturating_sub(own_records) + unwritten,
            bytes: disk.bytes + unwritten * disk_bytes_per_id(self.budget.value_bytes),
        })
    }
}

impl Drop for Tiers {
    /// Joins the threads, which hold the database open. If one failed, the next start only replays more.
    fn drop(&mut self) {
        let _ = join(self.writer.take());
        self.disk.stop_background_work();
        let _ = join(self.sweeper.take());
    }
}

fn spawn(
    name: &str,
    work: impl FnOnce() -> Result<(), StoreError> + Send + 'static,
) -> Result<JoinHandle<Result<(), StoreError>>, StoreError> {
    thread::Builder::new().name(name.into()).spawn(work).map_err(|error| StoreError::Io(error.to_string()))
}

fn join(work: Option<JoinHandle<Result<(), StoreError>>>) -> Result<(), StoreError> {
    work.map_or(Ok(()), |work| work.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

fn closed() -> StoreError {
    StoreError::Io("it is not open".into())
}
