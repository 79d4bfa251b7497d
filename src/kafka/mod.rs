//! Kafka's clients, topics and transactions.

pub(crate) mod admin;
pub(crate) mod client;
pub(crate) mod cluster;
pub(crate) mod connection;
pub(crate) mod connection_errors;
mod log;
mod names;
pub(crate) mod native;
pub(crate) mod offsets;
pub mod properties;
mod renewal;
mod scan;
mod writer;

pub use cluster::{Cluster, metadata_backoff};
pub use connection::ConnectionConfig;

pub use log::{Binding, Instance, KafkaLog, Lag};
pub use names::Names;
pub use native::{Attempt, Description, exit};

pub use crate::wire::{Position, Reader, TokenSource, cannot, rewind_truncated};
pub use writer::Writer;

/// Starts a named thread.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<std::thread::JoinHandle<T>, crate::engine::Fault> {
    crate::wire::spawn(name, work).map_err(|error| crate::engine::Fault::Kafka(error.to_string()))
}
