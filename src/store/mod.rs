//! Committed state: what each shard remembers, and the changelog that it is rebuilt from.

pub mod changelog;
mod directory;
mod disk;
mod format;
mod generation;
mod stored;
#[cfg(test)]
mod tests;
mod tiered;

pub use directory::StateDir;
pub use format::{Key, MAX_SHARDS, Value};
pub use stored::value_bytes;
pub use tiered::Store;

/// About what one id takes on disk after compaction.
pub fn disk_bytes_per_id(value_bytes: usize) -> u64 {
    30 + value_bytes as u64
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the local state is damaged: {0}")]
    Corrupt(String),
    #[error("the state directory failed: {0}")]
    Io(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// An estimate: versions that compaction has not merged yet count twice.
    pub ids: u64,
    pub bytes: u64,
}

/// A copy of the changelog, shard by shard, up to each shard's position.
///
/// After a crash or [`State::close`], a shard may be back at an earlier position. It may also hold
/// records from beyond its position, which replaying the changelog writes again.
pub trait State: Sync {
    /// Opens the state unless it is open. State that is damaged, or that was built from a changelog
    /// other than `origin`, is deleted.
    fn open(&mut self, origin: &str) -> Result<(), StoreError>;

    /// Drops what is in memory after an error, so that the next `open` starts from the disk.
    fn close(&mut self, cause: &StoreError);

    /// Appends one answer for each key to `found`. Expired records may be among them.
    fn get_many(&self, keys: &[Key], found: &mut Vec<Option<Value>>) -> Result<(), StoreError>;

    fn put(&mut self, key: Key, value: &Value) -> Result<(), StoreError>;

    /// The changelog offset from which `shard` needs a replay, if it has any state.
    fn position(&self, shard: u32) -> Option<i64>;

    /// Records that `shard` has the changelog up to `position`. Call it after those records' `put`s.
    fn advance(&mut self, shard: u32, position: i64);

    fn wipe(&mut self, shard: u32) -> Result<(), StoreError>;

    /// Starts background work that is due, and reports any that failed. Nothing expires until the
    /// brokers' time is given.
    fn maintain(&mut self, broker_ms: Option<i64>) -> Result<Size, StoreError>;
}
