//! Kafka's clients, topics and transactions.

pub(crate) mod admin;
pub(crate) mod causes;
pub(crate) mod client;
pub(crate) mod cluster;
pub(crate) mod connection;
mod log;
mod names;
pub(crate) mod native;
pub(crate) mod offsets;
pub mod properties;
mod renewal;
mod scan;
mod writer;

pub use cluster::Cluster;
pub use connection::Connection;

pub use log::{Binding, Instance, KafkaLog, Lag};
pub use names::Names;
pub use native::{Attempt, Description, exit};

pub use crate::wire::{Position, Reader, TokenSource, rewind_truncated};
pub use writer::Writer;
