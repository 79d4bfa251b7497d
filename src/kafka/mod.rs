//! Kafka's clients, topics and transactions.

mod adapter;
pub(crate) mod admin;
pub(crate) mod client;
pub(crate) mod cluster;
pub(crate) mod connection_errors;
mod faults;
mod log;
mod names;
pub(crate) mod native;
pub(crate) mod offsets;
pub mod properties;
mod scan;
mod writer;

pub use adapter::Reader;
pub use cluster::{Cluster, metadata_backoff};
pub use faults::{cannot, spawn};
pub use log::{Binding, Instance, KafkaLog, Lag};
pub use names::Names;
pub use native::{Attempt, Description, exit};
pub use writer::Writer;

pub use crate::wire::{ConnectionConfig, Position, TokenSource, rewind_truncated};
