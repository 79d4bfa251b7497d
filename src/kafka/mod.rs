//! Kafka's clients, topics and transactions.

mod connection;
pub mod properties;

pub use connection::Connection;

/// How far behind one owned partition of the input or of the reroute topic is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lag {
    pub topic: String,
    pub partition: u32,
    pub records: u64,
}
