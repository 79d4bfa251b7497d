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
pub use encoder::ProducerRecord;
pub use ending::TransactionResult;
pub use listing::unsettled_ids;
pub use produce::ProduceResult;
pub use producer::Producer;
pub use transaction::Membership;
