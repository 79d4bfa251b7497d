//! A transactional producer.
//!
//! librdkafka sends one request for each partition, which a broker serves one after another, so its
//! transactions grow longer with every partition written. This one sends one request to each broker.

mod clock;
mod encoder;
mod ending;
mod listing;
mod produce;
mod producer;
mod repair;
mod transaction;
mod unacknowledged;

pub use clock::BrokerTime;
pub use ending::Outcome;
pub use listing::unsettled_ids;
pub use produce::Written;
pub use producer::Producer;
pub use transaction::Membership;
