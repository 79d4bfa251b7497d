//! Notices renewed certificates and secret files, and passes new credentials on to other clients.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tracing::{info, warn};

use super::secret_file::read_secret;
use super::tls::Tls;
use super::{ConnectionConfig, Error, is_oauth};

const CHECK_EVERY: Duration = Duration::from_millis(500);

const LOCATIONS: [&str; 4] =
    ["ssl.ca.location", "ssl.certificate.location", "ssl.key.location", "ssl.keystore.location"];

/// The properties and files at the last time when they were valid together.
pub struct ConfigSnapshot {
    /// With each secret file's content at that time.
    pub config: ConnectionConfig,
    /// Only the first snapshot can hold an error.
    pub(super) tls: Result<Option<Tls>, Error>,
    /// See [`ConnectionConfig::fingerprint`].
    pub fingerprint: u64,
}

/// What a running client can replace without being created again.
pub enum Credentials {
    Password { username: SecretString, password: SecretString },
    Token { token: SecretString, extensions: Vec<(String, String)> },
}

/// A client with connections of its own, such as librdkafka's.
pub trait CredentialsListener: Send + Sync {
    fn renew(&self, credentials: &Credentials);
}

/// Shared by the clones of a [`ConnectionConfig`].
#[derive(Default)]
pub struct Renewal {
    last_check: Mutex<Option<FileCheck>>,
    subscribers: Mutex<Subscribers>,
}

struct FileCheck {
    at: Instant,
    snapshot: Arc<ConfigSnapshot>,
    /// Why the changed files were refused.
    problem: Option<String>,
}

#[derive(Default)]
struct Subscribers {
    listeners: Vec<Weak<dyn CredentialsListener>>,
    latest: Option<Credentials>,
}

impl ConnectionConfig {
    /// Gives `listener` the latest credentials now, and each new one until it is dropped.
    pub fn subscribe(&self, listener: Arc<dyn CredentialsListener>) {
        let mut subscribers = self.renewal.subscribers.lock();
        subscribers.latest.iter().for_each(|credentials| listener.renew(credentials));
        subscribers.listeners.retain(|listener| listener.strong_count() > 0);
        subscribers.listeners.push(Arc::downgrade(&listener));
    }

    pub(super) fn publish(&self, credentials: Credentials) {
        let mut subscribers = self.renewal.subscribers.lock();
        subscribers.listeners.iter().filter_map(Weak::upgrade).for_each(|it| it.renew(&credentials));
        subscribers.latest = Some(credentials);
    }

    /// Reads the files again, unless it has just done so.
    pub fn current(&self) -> Arc<ConfigSnapshot> {
        let mut last_check = self.renewal.last_check.lock();
        let check = last_check.get_or_insert_with(|| {
            let config = Self::new(&self.brokers, self.properties.clone());
            let snapshot =
                ConfigSnapshot { fingerprint: config.fingerprint(), tls: Tls::new(&config), config };
            FileCheck { at: Instant::now(), snapshot: Arc::new(snapshot), problem: None }
        });
        if check.at.elapsed() >= CHECK_EVERY {
            check.at = Instant::now();
            let problem = self.renew(&mut check.snapshot).err();
            if let Some(problem) = problem.as_ref().filter(|_| problem != check.problem) {
                warn!("Keeping the last certificates and secrets for Kafka: {problem}");
            }
            check.problem = problem;
        }
        check.snapshot.clone()
    }

    /// Files are replaced one by one, so this fails while a new certificate is beside the old key.
    fn renew(&self, snapshot: &mut Arc<ConfigSnapshot>) -> Result<(), String> {
        let (mut config, mut has_new_secret) = (snapshot.config.clone(), false);
        for (name, path) in &self.secret_files {
            let secret = read_secret(path)?;
            if config.property(name) != Some(&secret) {
                let checked = self.check_renewed.map_or(Ok(()), |check| check(name, &secret));
                checked.map_err(|why| format!("{}: {why}", path.display()))?;
                config.properties.insert(name.clone(), secret.into());
                has_new_secret = true;
            }
        }
        let fingerprint = config.fingerprint();
        if fingerprint == snapshot.fingerprint && !has_new_secret {
            return Ok(());
        }
        let tls = Tls::new(&config).map_err(|error| error.to_string())?;
        // Files that are still changing wait for the next check, so that one renewal causes one rebalance.
        if config.fingerprint() == fingerprint {
            info!("Using the renewed certificates and secrets for Kafka");
            let login = config.property("sasl.username").zip(config.property("sasl.password"));
            if let Some((username, password)) = login.filter(|_| !config.uses_tokens()) {
                self.publish(Credentials::Password { username: username.into(), password: password.into() });
            }
            *snapshot = Arc::new(ConfigSnapshot { config, tls: Ok(tls), fingerprint });
        }
        Ok(())
    }

    /// A hash of all properties and files except the [`Credentials`]. It takes the files' content, since a
    /// mounted secret is often rewritten unchanged.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for (name, value) in &self.properties {
            if !["sasl.username", "sasl.password"].contains(&name.as_str()) && !is_oauth(name) {
                value.expose_secret().hash(&mut hasher);
            }
        }
        for path in LOCATIONS.into_iter().filter_map(|name| self.property(name)) {
            match fs::read(path) {
                Ok(content) => content.hash(&mut hasher),
                // A folder of CA certificates.
                Err(_) => fs::metadata(path).and_then(|folder| folder.modified()).ok().hash(&mut hasher),
            }
        }
        hasher.finish()
    }

    /// Whether a renewed file could change one of these properties.
    pub(super) fn may_renew(&self, names: &[&str]) -> bool {
        let is_location = |name| LOCATIONS.contains(&name) && self.property(name).is_some();
        names.iter().any(|&name| self.secret_files.contains_key(name) || is_location(name))
    }
}
