//! A transactional producer.
//!
//! librdkafka sends one request for each partition, which a broker serves one after another, so its
//! transactions grow longer with every partition written. This one sends one request to each broker.

mod encoder;
mod ending;
mod produce;
mod producer;
mod repair;
mod transaction;

pub use ending::Outcome;
pub use producer::Producer;
pub use transaction::Membership;
