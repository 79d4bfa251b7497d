//! All shards in one RocksDB.
//!
//! Records are written only by ingesting SST files, and each file also holds the changelog offsets
//! that it covers. So a checkpoint is atomic, and needs no write-ahead log or memtable.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::{fs, io};

use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, BottommostLevelCompaction, Cache, CompactOptions,
    CompactionDecision, DB, DBCompactionStyle, DBCompressionType, DataBlockIndexType, Direction, ErrorKind,
    IngestExternalFileOptions, IteratorMode, LogLevel, Options, SstFileWriter, UniversalCompactOptions,
    WriteBatch, WriteOptions, properties,
};

use super::format::{self, Key, shard_prefix};
use super::generation::Generation;
use super::{Size, StoreError};

/// Stored with the changelog's identity, so that a release with another layout rebuilds its state.
const FORMAT_VERSION: u32 = 1;

// The store's own keys sort after every shard's.
const ORIGIN: &[u8] = b"\xff\xfforigin";
const POSITION: &[u8] = b"\xff\xffposition";
const SWEPT: &[u8] = b"\xff\xffswept";
const COLUMN: &str = rocksdb::DEFAULT_COLUMN_FAMILY_NAME;

/// For each shard, the next changelog offset to read.
pub type ShardPositions = BTreeMap<u32, i64>;

pub struct Disk {
    db: DB,
    options: Options,
    incoming: PathBuf,
    /// Compaction drops the records that have expired at this time.
    now_ms: Arc<AtomicI64>,
}

impl From<rocksdb::Error> for StoreError {
    fn from(error: rocksdb::Error) -> Self {
        // A missing file is corruption, which a rebuild cures. A full or failing disk is not.
        match error.kind() {
            ErrorKind::IOError if !error.as_ref().contains("No such file") => Self::Io(error.into_string()),
            _ => Self::Corrupt(error.into_string()),
        }
    }
}

impl Disk {
    pub fn open(path: &Path, origin: &str, cache: &Cache) -> Result<Self, StoreError> {
        let now_ms = Arc::new(AtomicI64::new(0));
        let options = options(cache, now_ms.clone());
        fs::create_dir_all(path).map_err(|error| StoreError::Io(error.to_string()))?;
        let db = DB::open_cf_with_opts(&options, path, [(COLUMN, options.clone())])?;
        let disk = Self { db, options, incoming: path.join("incoming"), now_ms };
        let origin = format!("{FORMAT_VERSION}/{origin}");
        match disk.db.get(ORIGIN)? {
            Some(found) if found == origin.as_bytes() => {}
            None if disk.is_empty()? => disk.db.put_opt(ORIGIN, origin, &durable())?,
            _ => return Err(StoreError::Corrupt("it was built from another changelog".into())),
        }
        Ok(disk)
    }

    pub fn destroy(path: &Path) -> Result<(), StoreError> {
        // RocksDB cannot open without CURRENT, so a crash midway cannot leave a partial state that opens.
        removed(fs::remove_file(path.join("CURRENT")))?;
        removed(fs::remove_dir_all(path))
    }

    /// Whether no shard has a record.
    pub fn is_empty(&self) -> Result<bool, StoreError> {
        let first = self.db.iterator(IteratorMode::Start).next().transpose()?;
        Ok(first.is_none_or(|(key, _)| *key >= *ORIGIN))
    }

    pub fn positions(&self) -> Result<ShardPositions, StoreError> {
        let mut positions = ShardPositions::new();
        for entry in self.db.iterator(IteratorMode::From(POSITION, Direction::Forward)) {
            let (key, value) = entry?;
            let Some(shard) = key.strip_prefix(POSITION) else { break };
            positions.insert(u16::from_be_bytes(sized(shard)?).into(), i64::from_le_bytes(sized(&value)?));
        }
        Ok(positions)
    }

    /// Calls `found` with the index of each key that has a record.
    pub fn get_many<'a>(
        &self,
        keys: impl Iterator<Item = &'a Key>,
        mut found: impl FnMut(usize, &[u8]),
    ) -> Result<(), StoreError> {
        let column =
            self.db.cf_handle(COLUMN).ok_or_else(|| StoreError::Corrupt("it has no table".into()))?;
        for (index, value) in self.db.batched_multi_get_cf(column, keys, false).into_iter().enumerate() {
            if let Some(value) = value? {
                found(index, &value);
            }
        }
        Ok(())
    }

    pub fn write(&self, records: &Generation, positions: &ShardPositions) -> Result<(), StoreError> {
        if records.len() == 0 && positions.is_empty() {
            return Ok(());
        }
        // RocksDB hard-links an ingested file, then unlinks this path. After a crash in between, writing
        // to this path would overwrite a live SST file.
        removed(fs::remove_file(&self.incoming))?;
        let mut file = SstFileWriter::create(&self.options);
        file.open(&self.incoming)?;
        for (key, value) in records.sorted() {
            file.put(key, value)?;
        }
        for (&shard, position) in positions {
            file.put(position_key(shard), position.to_le_bytes())?;
        }
        file.finish()?;
        let mut moved = IngestExternalFileOptions::default();
        moved.set_move_files(true);
        Ok(self.db.ingest_external_file_opts(&moved, vec![&self.incoming])?)
    }

    pub fn wipe(&self, shard: u32) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        batch.delete_range(shard_prefix(shard), shard_prefix(shard + 1));
        batch.delete(position_key(shard));
        Ok(self.db.write_opt(batch, &durable())?)
    }

    pub fn set_time(&self, now_ms: i64) {
        self.now_ms.store(now_ms, Ordering::Relaxed);
    }

    pub fn swept_ms(&self) -> Result<Option<i64>, StoreError> {
        self.db.get(SWEPT)?.map(|value| Ok(i64::from_le_bytes(sized(&value)?))).transpose()
    }

    pub fn mark_swept(&self, now_ms: i64) -> Result<(), StoreError> {
        Ok(self.db.put(SWEPT, now_ms.to_le_bytes())?)
    }

    /// Compacts every file, so that expired records go even when no writes trigger a compaction.
    pub fn sweep(&self) {
        let mut options = CompactOptions::default();
        options.set_exclusive_manual_compaction(false);
        options.set_bottommost_level_compaction(BottommostLevelCompaction::Force);
        self.db.compact_range_opt(None::<&[u8]>, None::<&[u8]>, &options);
    }

    pub fn stop_background_work(&self) {
        self.db.cancel_all_background_work(false);
    }

    /// Also returns a failed compaction's error, the only sign of corruption in a file that no lookup reads.
    pub fn size(&self) -> Result<Size, StoreError> {
        let property = |name| self.db.property_int_value(name).map(Option::unwrap_or_default);
        if property(properties::BACKGROUND_ERRORS)? > 0 {
            // RocksDB hands its background error to the next write.
            self.db.delete(POSITION)?;
        }
        Ok(Size {
            ids: property(properties::ESTIMATE_NUM_KEYS)?,
            bytes: property(properties::LIVE_SST_FILES_SIZE)?,
        })
    }
}

fn options(cache: &Cache, now_ms: Arc<AtomicI64>) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_bloom_filter(10.0, false);
    table.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);
    // Filters and indexes live in the cache, partitioned, so that memory is bounded at any size.
    table.set_block_cache(cache);
    table.set_cache_index_and_filter_blocks(true);
    table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);
    // Larger index partitions are quicker to search, but cost more to read on a cache miss.
    table.set_metadata_block_size(16 << 10);
    table.set_pin_top_level_index_and_filter(true);

    let mut compaction = UniversalCompactOptions::default();
    compaction.set_max_size_amplification_percent(100);

    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    // Hashes do not compress.
    options.set_compression_type(DBCompressionType::None);
    options.set_compaction_style(DBCompactionStyle::Universal);
    options.set_universal_compaction_options(&compaction);
    options.set_level_zero_file_num_compaction_trigger(6);
    options.set_target_file_size_base(512 << 20);
    options.set_write_buffer_size(1 << 20);
    // A compaction allocates this much for each input file.
    options.set_compaction_readahead_size(128 << 10);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(2);
    options.set_stats_dump_period_sec(0);
    options.set_compaction_filter("expiry", move |_, key: &[u8], value: &[u8]| {
        let has_expired = key < ORIGIN && format::expires_ms(value) <= now_ms.load(Ordering::Relaxed);
        if has_expired { CompactionDecision::Remove } else { CompactionDecision::Keep }
    });
    options
}

/// Treats a file that is already missing as removed.
fn removed(removal: io::Result<()>) -> Result<(), StoreError> {
    match removal {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(StoreError::Io(error.to_string())),
        _ => Ok(()),
    }
}

fn durable() -> WriteOptions {
    let mut options = WriteOptions::default();
    options.set_sync(true);
    options
}

fn position_key(shard: u32) -> Vec<u8> {
    [POSITION, &shard_prefix(shard)].concat()
}

fn sized<const N: usize>(bytes: &[u8]) -> Result<[u8; N], StoreError> {
    bytes.try_into().map_err(|_| StoreError::Corrupt(format!("a record has {} bytes, not {N}", bytes.len())))
}
