//! How clients reach the cluster: the brokers, and properties under librdkafka's names.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use secrecy::{ExposeSecret, SecretString};

use super::renewal::Renewal;
use super::token::{TokenSource, Tokens};

/// Takes a property's name and value, and says why it is refused.
type PropertyCheck = fn(&str, &str) -> Result<(), String>;

/// Clones share one token, and one view of the certificates and secret files.
#[derive(Clone, Default)]
pub struct ConnectionConfig {
    pub brokers: String,
    /// The user's properties as they were at the start. Any of them may be a secret.
    pub properties: BTreeMap<String, SecretString>,
    /// The file of each property that came from one.
    pub secret_files: BTreeMap<String, PathBuf>,
    /// A secret file's new content is used only if this accepts it.
    pub check_renewed: Option<PropertyCheck>,
    pub token_source: TokenSource,
    pub(super) renewal: Arc<Renewal>,
    pub(super) tokens: Arc<Tokens>,
}

impl ConnectionConfig {
    pub fn new(brokers: impl Into<String>, properties: BTreeMap<String, SecretString>) -> Self {
        Self { brokers: brokers.into(), properties, ..Self::default() }
    }

    pub fn client_id(&self) -> &str {
        self.property("client.id").unwrap_or("dedup-gate")
    }

    /// With the transaction timeout, this bounds how long a dead instance holds up others.
    pub fn session_timeout(&self) -> Duration {
        Duration::from_millis(self.number("session.timeout.ms", 10_000))
    }

    pub(super) fn transaction_timeout(&self) -> Duration {
        Duration::from_millis(self.number("transaction.timeout.ms", 10_000))
    }

    pub(super) fn number(&self, name: &str, default: u64) -> u64 {
        self.property(name).map_or(default, |value| value.trim().parse::<f64>().unwrap_or_default() as u64)
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(ExposeSecret::expose_secret).filter(|value| !value.is_empty())
    }

    pub fn is_one_of(&self, name: &str, choices: &[&str]) -> bool {
        let value = self.property(name).map(str::trim);
        value.is_some_and(|value| choices.iter().any(|it| it.eq_ignore_ascii_case(value)))
    }

    pub fn uses_sasl(&self) -> bool {
        self.is_one_of("security.protocol", &["SASL_PLAINTEXT", "SASL_SSL"])
    }

    pub fn uses_tokens(&self) -> bool {
        self.uses_sasl() && self.property("sasl.mechanism") == Some("OAUTHBEARER")
    }

    /// The SASL extensions that are sent with a token.
    pub fn extensions(&self) -> Vec<(String, String)> {
        let list = self.property("sasl.oauthbearer.extensions").unwrap_or_default();
        let pairs = list.split(',').map(str::trim).filter(|pair| !pair.is_empty());
        let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or(("", pair)));
        pairs.map(|(key, value)| (key.into(), value.into())).collect()
    }

    /// The text of the property `<stem>.pem`, or else of the file at `<stem>.location`.
    pub(super) fn pem(&self, stem: &str) -> io::Result<Option<Vec<u8>>> {
        match self.property(&format!("{stem}.pem")) {
            Some(text) => Ok(Some(text.into())),
            None => self.property(&format!("{stem}.location")).map(fs::read).transpose(),
        }
    }
}

/// Whether the property is about getting an OAuth token.
pub fn is_oauth(name: &str) -> bool {
    name.starts_with("sasl.oauthbearer.") || name.starts_with("https.")
}
