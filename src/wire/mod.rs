//! The gate's own clients for records, on Kafka's wire protocol.

mod batch;
mod brokers;
mod dialer;
mod error;
mod link;
mod login;
mod reading;
pub mod secret_file;
mod tls;
mod token;
mod versions;
mod writing;

pub use dialer::try_login;
use error::Cause;
pub use error::{Error, cannot};
use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;
pub use login::PROPERTIES as LOGIN_PROPERTIES;
pub use reading::{Position, Reader, find_epochs, rewind_truncated};
pub use tls::{PROPERTIES as TLS_PROPERTIES, Tls};
pub use token::{TokenSource, Tokens};
pub use versions::check_versions;
pub use writing::{BrokerTime, Membership, Outcome, Producer, Written, unsettled_ids};

use crate::engine::{Partition, Topic};
use crate::kafka::Names;

/// Starts a named thread.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<std::thread::JoinHandle<T>, Error> {
    let thread = std::thread::Builder::new().name(name.into()).spawn(work);
    thread.map_err(|error| Error::local(error).about("cannot start a thread"))
}

fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

/// Indexed by `topic as usize`.
type TopicNames = [TopicName; Topic::ALL.len()];

fn topic_names(names: &Names) -> TopicNames {
    Topic::ALL.map(|topic| text(names.topic(topic)))
}

/// Groups each run of `entries` that share a topic.
fn by_topic<T>(
    names: &[TopicName],
    entries: impl Iterator<Item = (Partition, T)>,
) -> impl Iterator<Item = (TopicName, Vec<T>)> {
    let mut entries = entries.peekable();
    std::iter::from_fn(move || {
        let topic = entries.peek()?.0.topic;
        let same = std::iter::from_fn(|| entries.next_if(|(place, _)| place.topic == topic));
        Some((names[topic as usize].clone(), same.map(|(_, entry)| entry).collect()))
    })
}
