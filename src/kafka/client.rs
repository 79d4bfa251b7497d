//! Creates librdkafka's clients, and keeps their passwords and tokens current.

use std::ops::Deref;
use std::sync::Arc;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use secrecy::ExposeSecret;
use tracing::warn;

use super::{ConnectionConfig, native, spawn};
use crate::engine::Fault;
use crate::wire::{Credentials, CredentialsListener, is_oauth};

type Properties<'a> = &'a [(&'a str, &'a str)];

const DEFAULTS: [(&str, &str); 6] = [
    ("socket.keepalive.enable", "true"),
    ("socket.nagle.disable", "true"),
    // A takeover waits this long between its requests for stable offsets.
    ("retry.backoff.ms", "2"),
    ("reconnect.backoff.ms", "20"),
    ("reconnect.backoff.max.ms", "1000"),
    ("enable.metrics.push", "false"),
];

/// A consumer that closes on a thread of its own, since closing can hang while brokers are down.
pub struct Client<T: Send + 'static> {
    /// Present until the drop.
    inner: Option<T>,
    /// Of the properties and certificates that it was created with.
    fingerprint: u64,
}

impl<C: ConsumerContext + 'static> Client<BaseConsumer<C>> {
    /// The user's properties override `defaults`, and `fixed` overrides the user's.
    pub(crate) fn new(
        connection: &ConnectionConfig,
        defaults: Properties,
        fixed: Properties,
        context: C,
        prepare: impl FnOnce(&mut BaseConsumer<C>),
    ) -> Result<Arc<Self>, Fault> {
        let current = connection.current();
        let created = client_config(&current.config, defaults, fixed).create_with_context(context);
        let mut consumer = created.map_err(|error| match error {
            _ if current.config.fingerprint() != current.fingerprint => {
                Fault::Kafka(format!("cannot connect while the certificates are being replaced: {error}"))
            }
            // librdkafka's own text quotes the value, which may be a secret.
            KafkaError::ClientConfig(_, _, name, _) => {
                Fault::Misconfigured(format!("librdkafka does not accept the value of `{name}`"))
            }
            _ => Fault::Misconfigured(format!("{error}. Check kafka.properties")),
        })?;
        prepare(&mut consumer);
        let client = Arc::new(Self { inner: Some(consumer), fingerprint: current.fingerprint });
        connection.subscribe(client.clone());
        Ok(client)
    }

    /// librdkafka reads certificates once, so only a new client sees renewed ones.
    pub fn is_outdated(&self, connection: &ConnectionConfig) -> bool {
        connection.current().fingerprint != self.fingerprint
    }
}

impl<C: ConsumerContext + 'static> CredentialsListener for Client<BaseConsumer<C>> {
    fn renew(&self, credentials: &Credentials) {
        let outcome = match credentials {
            Credentials::Password { username, password } => {
                self.client().sasl_set_credentials(username.expose_secret(), password.expose_secret())
            }
            Credentials::Token { token, extensions } => {
                native::set_token(self.client(), token.expose_secret(), extensions)
                    .map_err(|error| KafkaError::Global(error.code))
            }
        };
        if let Err(error) = outcome {
            warn!("librdkafka does not accept the renewed credentials: {error}");
        }
    }
}

impl<T: Send> Deref for Client<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.inner.as_ref().unwrap_or_else(|| unreachable!("only the drop takes it"))
    }
}

impl<T: Send> Drop for Client<T> {
    fn drop(&mut self) {
        let client = self.inner.take();
        let _ = spawn("kafka-close", move || drop(client));
    }
}

fn client_config(connection: &ConnectionConfig, defaults: Properties, fixed: Properties) -> ClientConfig {
    let session_timeout_ms = connection.session_timeout().as_millis().to_string();
    let shared = [("client.id", connection.client_id()), ("session.timeout.ms", &session_timeout_ms)];
    let users = connection.properties.iter().map(|(name, value)| (name.as_str(), value.expose_secret()));
    // Without the OAuth properties, librdkafka fetches no token of its own.
    let users = Vec::from_iter(users.filter(|(name, _)| !is_oauth(name)));
    let always = [
        ("bootstrap.servers", connection.brokers.as_str()),
        ("allow.auto.create.topics", "false"),
        // These clients carry no records, but librdkafka refuses a value above `fetch.max.bytes`.
        ("message.max.bytes", "65536"),
    ];
    let mut config = ClientConfig::new();
    for (name, value) in [&shared[..], &DEFAULTS, defaults, &users, &always, fixed].concat() {
        config.set(name, value);
    }
    let is_debugging = connection.properties.contains_key("debug");
    config.set_log_level(if is_debugging { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Emerg });
    config
}
