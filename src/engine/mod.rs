//! Ownership, recovery, batches and commits.

mod batch;
pub mod batch_size;
pub mod flaw;
pub mod layout;
mod log;

pub use batch::{Batch, Step};
pub use layout::{Layout, TopicLimits};
pub use log::{
    Chunk, Committed, Fault, Fetched, Isolation, Log, Offsets, Partition, Polled, Rebalance, RefusedRecord,
    Topic,
};
