//! The gate's own transactional producer.
//!
//! librdkafka sends one request for each partition, which a broker serves one after another, so its
//! transactions grow longer with every partition written. This one sends one request to each broker.

mod brokers;
mod ending;
mod error;
mod link;
mod login;
mod produce;
mod producer;
mod records;
mod tls;
mod token;
mod transaction;

pub use ending::Outcome;
pub use error::{Cause, Error};
use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;
pub use login::PROPERTIES as LOGIN_PROPERTIES;
pub use producer::Producer;
pub use tls::PROPERTIES as TLS_PROPERTIES;
pub use transaction::Membership;

use crate::gate::Place;

fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

/// `entries` come in the order of their places.
fn by_topic<T>(
    names: &[TopicName],
    entries: impl Iterator<Item = (Place, T)>,
) -> impl Iterator<Item = (TopicName, Vec<T>)> {
    let mut entries = entries.peekable();
    std::iter::from_fn(move || {
        let topic = entries.peek()?.0.topic;
        let same = std::iter::from_fn(|| entries.next_if(|(place, _)| place.topic == topic));
        Some((names[topic as usize].clone(), same.map(|(_, entry)| entry).collect()))
    })
}
