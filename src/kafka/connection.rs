//! How every client reaches the cluster.

use std::collections::BTreeMap;

use secrecy::SecretString;

#[derive(Clone, Debug)]
pub struct Connection {
    pub brokers: String,
    /// The user's librdkafka properties. Any of them may be a secret.
    pub properties: BTreeMap<String, SecretString>,
}
