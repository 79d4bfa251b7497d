//! A Kafka reader and a transactional producer, on Kafka's wire protocol.
//!
//! This module imports nothing else of the crate. The caller names its partitions with a
//! [`TopicPartition`], takes records through a [`RecordSink`], and gives them as [`ProducerRecord`]s.

mod batch;
mod brokers;
mod config;
mod connect;
mod connection;
mod error;
mod login;
mod reading;
mod renewal;
pub mod secret_file;
mod tls;
mod token;
mod topics;
mod versions;
mod writing;

use std::thread::{self, JoinHandle};
use std::time::Duration;

pub use batch::{ConsumedRecord, HEADER_OVERHEAD_BYTES, HeaderBuffer, RecordLimits};
pub use config::{ConnectionConfig, is_oauth};
pub use error::{Error, ErrorKind};
use kafka_protocol::protocol::StrBytes;
pub use login::PROPERTIES as LOGIN_PROPERTIES;
pub use reading::{PartitionReader, Position, RecordSink, find_epochs, rewind_truncated};
pub use renewal::{Credentials, CredentialsListener};
pub use tls::PROPERTIES as TLS_PROPERTIES;
pub use token::TokenSource;
pub use topics::{TopicOptions, TopicPartition, Topics};
pub use versions::check_versions;
pub use writing::{
    BrokerTime, Membership, ProduceResult, Producer, ProducerRecord, TransactionResult, unsettled_ids,
};

/// The longest wait for one response from a broker.
pub const TIMEOUT: Duration = Duration::from_secs(5);

/// Starts a named thread.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, Error> {
    let thread = thread::Builder::new().name(name.into()).spawn(work);
    thread.map_err(|error| Error::local(error).context("cannot start a thread"))
}

fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

/// A duration from a protocol field, in which a negative number means none.
fn millis(count: i32) -> Duration {
    Duration::from_millis(count.max(0) as u64)
}
