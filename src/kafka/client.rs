//! Makes librdkafka's clients, and keeps their passwords and tokens current.

use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::thread;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::admin::AdminClient;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};
use secrecy::{ExposeSecret, SecretString};
use tracing::warn;

use super::connection::Properties;
use super::{ConnectionConfig, native};
use crate::engine::Fault;

/// What a live client can take without being made again.
pub enum Secret {
    Password { username: SecretString, password: SecretString },
    Token { token: SecretString, extensions: Vec<(String, String)> },
}

impl Secret {
    pub fn password(connection: &ConnectionConfig) -> Option<Self> {
        let (username, password) =
            (connection.property("sasl.username")?, connection.property("sasl.password")?);
        (!connection.uses_tokens())
            .then(|| Self::Password { username: username.into(), password: password.into() })
    }

    fn give_to(&self, client: &rdkafka::client::Client<impl ClientContext>) -> KafkaResult<()> {
        match self {
            Self::Password { username, password } => {
                client.sasl_set_credentials(username.expose_secret(), password.expose_secret())
            }
            Self::Token { token, extensions } => native::set_token(client, token.expose_secret(), extensions)
                .map_err(|error| KafkaError::Global(error.code)),
        }
    }
}

pub trait LogsIn: Send + Sync + 'static {
    fn log_in_with(&self, secret: &Secret) -> KafkaResult<()>;
}

impl<C: ConsumerContext + 'static> LogsIn for BaseConsumer<C> {
    fn log_in_with(&self, secret: &Secret) -> KafkaResult<()> {
        secret.give_to(self.client())
    }
}

impl<C: ClientContext + 'static> LogsIn for AdminClient<C> {
    fn log_in_with(&self, secret: &Secret) -> KafkaResult<()> {
        secret.give_to(self.inner())
    }
}

/// It closes on a thread of its own, since that can hang while brokers are down.
pub struct Client<T: LogsIn> {
    /// Present until the drop.
    inner: Option<T>,
    /// Of the edition that it was made from.
    fingerprint: u64,
}

impl<T: LogsIn> Client<T> {
    /// librdkafka reads certificates once, so only a new client sees renewed ones.
    pub fn is_outdated(&self, connection: &ConnectionConfig) -> bool {
        connection.edition().fingerprint != self.fingerprint
    }
}

impl<T: LogsIn> Deref for Client<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.inner.as_ref().unwrap_or_else(|| unreachable!("only the drop takes it"))
    }
}

impl<T: LogsIn> LogsIn for Client<T> {
    fn log_in_with(&self, secret: &Secret) -> KafkaResult<()> {
        T::log_in_with(self, secret)
    }
}

impl<T: LogsIn> Drop for Client<T> {
    fn drop(&mut self) {
        let client = self.inner.take();
        let _ = thread::Builder::new().name("kafka-close".into()).spawn(move || drop(client));
    }
}

/// The live clients of one [`ConnectionConfig`] and its clones.
#[derive(Default)]
pub struct Clients(Mutex<Roll>);

#[derive(Default)]
struct Roll {
    clients: Vec<Weak<dyn LogsIn>>,
    latest: Option<Secret>,
}

impl Clients {
    pub fn hand_out(&self, secret: Secret) {
        let mut roll = self.0.lock();
        roll.clients.iter().filter_map(Weak::upgrade).for_each(|client| give(&*client, &secret));
        roll.latest = Some(secret);
    }

    fn add(&self, client: Arc<dyn LogsIn>) {
        let mut roll = self.0.lock();
        roll.latest.iter().for_each(|secret| give(&*client, secret));
        roll.clients.retain(|client| client.strong_count() > 0);
        roll.clients.push(Arc::downgrade(&client));
    }
}

fn give(client: &dyn LogsIn, secret: &Secret) {
    if let Err(error) = client.log_in_with(secret) {
        warn!("librdkafka does not accept the renewed login: {error}");
    }
}

impl<T: LogsIn> Client<T> {
    /// The user's properties override `defaults`, and `fixed` overrides the user's.
    pub(crate) fn new<C: ClientContext>(
        connection: &ConnectionConfig,
        defaults: Properties,
        fixed: Properties,
        context: C,
        prepare: impl FnOnce(&mut T),
    ) -> Result<Arc<Self>, Fault>
    where
        T: FromClientConfigAndContext<C>,
    {
        let edition = connection.edition();
        let made = edition.connection.config(defaults, fixed).create_with_context(context);
        let mut client = made.map_err(|error| {
            if edition.connection.fingerprint() == edition.fingerprint {
                cannot_create(error)
            } else {
                Fault::Kafka(format!("cannot connect while the certificates are being replaced: {error}"))
            }
        })?;
        prepare(&mut client);
        let client = Arc::new(Client { inner: Some(client), fingerprint: edition.fingerprint });
        connection.clients.add(client.clone());
        Ok(client)
    }
}

fn cannot_create(error: KafkaError) -> Fault {
    Fault::Misconfigured(match error {
        // Its own text quotes the value, which may be a secret.
        KafkaError::ClientConfig(_, _, name, _) => {
            format!("librdkafka does not accept the value of `{name}`")
        }
        error => format!("{error}. Check kafka.properties"),
    })
}
