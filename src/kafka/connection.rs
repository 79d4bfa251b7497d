//! How every client reaches the cluster.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use secrecy::{ExposeSecret, SecretString};

use super::client::Clients;
use super::properties::is_oauth;
use super::renewal::Renewal;
use crate::engine::Isolation;
use crate::wire::{TokenSource, Tokens};

/// The longest wait for one answer from a broker.
pub const TIMEOUT: Duration = Duration::from_secs(5);

/// Both bound how long a dead instance holds up its shards and the output's readers.
const SESSION_TIMEOUT: (&str, &str) = ("session.timeout.ms", "10000");
pub const TRANSACTION_TIMEOUT: (&str, &str) = ("transaction.timeout.ms", "10000");
pub const CLIENT_ID: (&str, &str) = ("client.id", "dedup-gate");

const DEFAULTS: [(&str, &str); 8] = [
    SESSION_TIMEOUT,
    CLIENT_ID,
    ("socket.keepalive.enable", "true"),
    ("socket.nagle.disable", "true"),
    // A takeover waits this long between its questions for stable offsets.
    ("retry.backoff.ms", "2"),
    ("reconnect.backoff.ms", "20"),
    ("reconnect.backoff.max.ms", "1000"),
    ("enable.metrics.push", "false"),
];

pub type Properties<'a> = &'a [(&'a str, &'a str)];

/// Clones share one token, and one view of the certificates and secret files.
#[derive(Clone, Default)]
pub struct ConnectionConfig {
    pub brokers: String,
    /// The user's librdkafka properties as they were at the start. Any of them may be a secret.
    pub properties: BTreeMap<String, SecretString>,
    /// The file of each property that came from one.
    pub secret_files: BTreeMap<String, PathBuf>,
    pub token_source: TokenSource,
    pub(crate) renewal: Arc<Renewal>,
    pub(crate) tokens: Arc<Tokens>,
    pub(crate) clients: Arc<Clients>,
}

impl ConnectionConfig {
    pub fn new(brokers: impl Into<String>, properties: BTreeMap<String, SecretString>) -> Self {
        Self { brokers: brokers.into(), properties, ..Self::default() }
    }

    /// The user's properties override `defaults`, and `fixed` overrides the user's.
    pub(crate) fn config(&self, defaults: Properties, fixed: Properties) -> ClientConfig {
        let mut config = ClientConfig::new();
        let users = self.properties.iter().map(|(name, value)| (name.as_str(), value.expose_secret()));
        // Without them librdkafka fetches no token of its own.
        let users = users.filter(|(name, _)| !is_oauth(name));
        let always = [
            ("bootstrap.servers", self.brokers.as_str()),
            ("allow.auto.create.topics", "false"),
            // It limits none of these clients, but may not exceed `fetch.max.bytes`.
            ("message.max.bytes", "65536"),
        ];
        for (name, value) in
            DEFAULTS.iter().chain(defaults).copied().chain(users).chain(always).chain(fixed.iter().copied())
        {
            config.set(name, value);
        }
        let debugging = self.properties.contains_key("debug");
        config.set_log_level(if debugging { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Emerg });
        config
    }

    pub fn session_timeout(&self) -> Duration {
        Duration::from_millis(self.number(SESSION_TIMEOUT))
    }

    /// The user's value for a numeric property, or else the default.
    pub(crate) fn number(&self, (name, default): (&str, &str)) -> u64 {
        self.property(name).unwrap_or(default).trim().parse::<f64>().unwrap_or_default() as u64
    }

    pub(crate) fn property(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(ExposeSecret::expose_secret).filter(|value| !value.is_empty())
    }

    pub(crate) fn is_one_of(&self, name: &str, choices: &[&str]) -> bool {
        self.property(name)
            .is_some_and(|value| choices.iter().any(|it| it.eq_ignore_ascii_case(value.trim())))
    }

    pub(crate) fn uses_sasl(&self) -> bool {
        self.is_one_of("security.protocol", &["SASL_PLAINTEXT", "SASL_SSL"])
    }

    pub(crate) fn uses_tokens(&self) -> bool {
        self.uses_sasl() && self.property("sasl.mechanism") == Some("OAUTHBEARER")
    }

    /// The keys and values that go with a token.
    pub(crate) fn extensions(&self) -> Vec<(String, String)> {
        let pairs =
            self.property("sasl.oauthbearer.extensions").unwrap_or_default().split(',').map(str::trim);
        let pairs =
            pairs.filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or(("", pair)));
        pairs.map(|(key, value)| (key.into(), value.into())).collect()
    }

    /// The text of `<stem>.pem`, or else of the file `<stem>.location`.
    pub(crate) fn pem(&self, stem: &str) -> io::Result<Option<Vec<u8>>> {
        match self.property(&format!("{stem}.pem")) {
            Some(text) => Ok(Some(text.into())),
            None => self.property(&format!("{stem}.location")).map(fs::read).transpose(),
        }
    }
}

pub fn isolation_level(isolation: Isolation) -> (&'static str, &'static str) {
    match isolation {
        Isolation::Committed => ("isolation.level", "read_committed"),
        Isolation::Uncommitted => ("isolation.level", "read_uncommitted"),
    }
}
