//! The librdkafka clients through which one component asks the cluster for metadata and offsets.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use parking_lot::Mutex;
use rdkafka::consumer::BaseConsumer;

use super::client::Client;
use super::connection_errors::{ConnectionErrors, serve_events};
use super::{ConnectionConfig, Names, cannot, properties};
use crate::engine::{Fault, Isolation};
use crate::wire::check_versions;

/// The pauses between tries while a metadata change reaches all brokers: about two seconds in all.
pub fn metadata_backoff() -> ExponentialBackoff {
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(10)).with_factor(2.2);
    backoff.with_max_delay(Duration::from_secs(1)).with_max_times(7).build()
}

/// Clones share their clients.
#[derive(Clone)]
pub struct Cluster {
    pub names: Names,
    pub(crate) connection: ConnectionConfig,
    pub(crate) connection_errors: ConnectionErrors,
    shared: Arc<ClusterState>,
}

/// A consumer that joins no group and reads no records.
type QueryConsumer = Arc<Client<BaseConsumer<ConnectionErrors>>>;
/// A consumer's group and isolation level.
type ConsumerKey = (Option<String>, Isolation);

#[derive(Default)]
struct ClusterState {
    consumers: Mutex<BTreeMap<ConsumerKey, QueryConsumer>>,
    are_versions_checked: AtomicBool,
    /// Set once a login has failed that no retry can cure.
    login_refusal: OnceLock<Fault>,
}

const ADMIN: ConsumerKey = (None, Isolation::Uncommitted);

impl Cluster {
    /// Waits for no broker.
    pub fn connect(mut connection: ConnectionConfig, names: Names) -> Result<Self, Fault> {
        connection.check_renewed = Some(|name, value| properties::check(name, value).map(drop));
        let cluster =
            Self { names, connection, connection_errors: Default::default(), shared: Arc::default() };
        // It starts to connect at once, and so knows the cause if the first request fails.
        let admin = cluster.new_consumer(&ADMIN)?;
        cluster.shared.consumers.lock().insert(ADMIN, admin);
        Ok(cluster)
    }

    /// Refuses brokers that are too old for the guarantees. Once they have passed, it asks no more.
    pub fn check_brokers(&self) -> Result<(), Fault> {
        if !self.shared.are_versions_checked.load(Ordering::Relaxed) {
            check_versions(&self.connection).map_err(|error| {
                let verb = if error.is_retriable() { "reach" } else { "use" };
                cannot(&format!("{verb} the brokers at {}", self.connection.brokers))(error)
            })?;
            self.shared.are_versions_checked.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// The client for requests that concern no group.
    pub(super) fn admin(&self) -> Result<QueryConsumer, Fault> {
        self.consumer(None, ADMIN.1)
    }

    /// Creates the client on first use, so an early call lets it connect in the meantime.
    pub(crate) fn consumer(&self, group: Option<&str>, isolation: Isolation) -> Result<QueryConsumer, Fault> {
        self.login_refusal().map_or(Ok(()), Err)?;
        // Waits for the first token, which may take longer than a request's timeout.
        self.lacks_token();
        let mut consumers = self.shared.consumers.lock();
        // The old clients stay in use until one can be created with the renewed certificates.
        if consumers[&ADMIN].is_outdated(&self.connection) {
            match self.new_consumer(&ADMIN) {
                Ok(admin) => *consumers = BTreeMap::from([(ADMIN, admin)]),
                Err(fault) => self.connection_errors.note(None, &fault.to_string()),
            }
        }
        let key = (group.map(str::to_owned), isolation);
        if !consumers.contains_key(&key) {
            consumers.insert(key.clone(), self.new_consumer(&key)?);
        }
        Ok(consumers[&key].clone())
    }

    fn new_consumer(&self, (group, isolation): &ConsumerKey) -> Result<QueryConsumer, Fault> {
        let level = if *isolation == Isolation::Committed { "read_committed" } else { "read_uncommitted" };
        let mut fixed = vec![("isolation.level", level), ("enable.auto.commit", "false")];
        fixed.extend(group.as_deref().map(|group| ("group.id", group)));
        Client::new(&self.connection, &[], &fixed, self.connection_errors.clone(), |_| {})
    }

    fn lacks_token(&self) -> bool {
        self.connection.uses_tokens() && self.connection.token().is_err()
    }

    pub(super) fn login_refusal(&self) -> Option<Fault> {
        self.shared.login_refusal.get().cloned()
    }

    /// The consumers queue their errors until they are polled.
    pub(crate) fn poll_errors(&self) {
        for consumer in self.shared.consumers.lock().values() {
            let _ = serve_events(consumer);
        }
        // librdkafka has one code for a refused login and for a connection that broke during a login.
        // `wire` tells them apart, and requests a new token where that may help.
        if self.connection_errors.take_failed_login() || self.lacks_token() {
            match self.connection.try_login().map_err(cannot("log in")) {
                Err(refusal @ Fault::Fatal(_)) => drop(self.shared.login_refusal.set(refusal)),
                Err(fault) => self.connection_errors.note(None, &fault.to_string()),
                Ok(()) => {}
            }
        }
    }
}
