//! Notices renewed certificates, authorities and secret files.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tracing::{info, warn};

use super::client::Secret;
use super::{ConnectionConfig, properties};
use crate::wire::secret_file::read_secret;
use crate::wire::{Error, Tls};

const LOOK_EVERY: Duration = Duration::from_millis(500);

const LOCATIONS: [&str; 4] =
    ["ssl.ca.location", "ssl.certificate.location", "ssl.key.location", "ssl.keystore.location"];

/// The properties and files as they were when they last fitted together.
pub struct Edition {
    /// With each secret file's content at that time.
    pub connection: ConnectionConfig,
    /// Only the first edition can hold an error.
    pub tls: Result<Option<Tls>, Error>,
    /// Of all that librdkafka reads only when a client is made.
    pub fingerprint: u64,
}

/// Shared by the clones of a [`ConnectionConfig`].
#[derive(Default)]
pub struct Renewal(Mutex<Option<Look>>);

struct Look {
    at: Instant,
    edition: Arc<Edition>,
    /// Why the files were not taken.
    problem: Option<String>,
}

impl ConnectionConfig {
    pub(crate) fn edition(&self) -> Arc<Edition> {
        let mut last = self.renewal.0.lock();
        let look = last.get_or_insert_with(|| {
            let connection = Self::new(&self.brokers, self.properties.clone());
            let (fingerprint, tls) = (connection.fingerprint(), Tls::new(&connection));
            Look {
                at: Instant::now(),
                edition: Arc::new(Edition { connection, tls, fingerprint }),
                problem: None,
            }
        });
        if look.at.elapsed() >= LOOK_EVERY {
            look.at = Instant::now();
            match self.next_edition(&look.edition) {
                Ok(None) => look.problem = None,
                Ok(Some(next)) => {
                    info!("Using the renewed certificates and secrets for Kafka");
                    if let Some(password) = Secret::password(&next.connection) {
                        self.clients.hand_out(password);
                    }
                    (look.edition, look.problem) = (Arc::new(next), None);
                }
                Err(problem) if look.problem.as_ref() == Some(&problem) => {}
                Err(problem) => {
                    warn!("Keeping the last certificates and secrets for Kafka: {problem}");
                    look.problem = Some(problem);
                }
            }
        }
        look.edition.clone()
    }

    /// Files are replaced one by one, so a new certificate may stand beside the old key for a moment.
    fn next_edition(&self, last: &Edition) -> Result<Option<Edition>, String> {
        let (mut connection, mut has_new_secret) = (last.connection.clone(), false);
        for (name, path) in &self.secret_files {
            let secret = read_secret(path)?;
            if connection.property(name) != Some(&secret) {
                properties::check(name, &secret).map_err(|why| format!("{}: {why}", path.display()))?;
                connection.properties.insert(name.clone(), secret.into());
                has_new_secret = true;
            }
        }
        let fingerprint = connection.fingerprint();
        if fingerprint == last.fingerprint && !has_new_secret {
            return Ok(None);
        }
        let tls = Tls::new(&connection).map_err(|error| error.to_string())?;
        // If they changed meanwhile, the next look takes them, and one renewal is one rebalance.
        let is_settled = connection.fingerprint() == fingerprint;
        Ok(is_settled.then_some(Edition { connection, tls: Ok(tls), fingerprint }))
    }

    /// By content, since a mounted secret is often written again unchanged.
    pub(crate) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for (name, value) in &self.properties {
            if !["sasl.username", "sasl.password"].contains(&name.as_str()) && !properties::is_oauth(name) {
                value.expose_secret().hash(&mut hasher);
            }
        }
        for path in LOCATIONS.into_iter().filter_map(|name| self.property(name)) {
            match fs::read(path) {
                Ok(content) => content.hash(&mut hasher),
                // A folder of authorities.
                Err(_) => fs::metadata(path).and_then(|folder| folder.modified()).ok().hash(&mut hasher),
            }
        }
        hasher.finish()
    }

    /// Whether a renewed file could change one of these properties.
    pub(crate) fn may_renew(&self, names: &[&str]) -> bool {
        let is_location = |name| LOCATIONS.contains(&name) && self.property(name).is_some();
        names.iter().any(|&name| self.secret_files.contains_key(name) || is_location(name))
    }
}
