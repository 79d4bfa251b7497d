//! Shards on RocksDB, and the changelog format.
