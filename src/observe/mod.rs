//! Metrics, traces and HTTP.

use std::net::SocketAddr;

use secrecy::SecretString;

#[derive(Clone, Debug)]
pub struct HttpSettings {
    pub listen: SocketAddr,
    /// Guards whatever shows ids or data.
    pub token: Option<SecretString>,
}
