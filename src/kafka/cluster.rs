//! The librdkafka clients through which one component asks the cluster, and what their errors mean.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use parking_lot::{Mutex, MutexGuard};
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use tokio::runtime::Runtime;

use super::client::Client;
use super::connection::{TIMEOUT, isolation_level};
use super::connection_errors::{ConnectionErrors, serve_events};
use super::{ConnectionConfig, Names};
use crate::engine::{Fault, Isolation};
use crate::wire::{cannot, check_versions, try_login};

/// The pauses between tries while a metadata change reaches all brokers: about two seconds in all.
pub fn metadata_backoff() -> ExponentialBackoff {
    let (first, longest) = (Duration::from_millis(10), Duration::from_secs(1));
    ExponentialBuilder::new()
        .with_min_delay(first)
        .with_factor(2.2)
        .with_max_delay(longest)
        .with_max_times(7)
        .build()
}

/// Clones share their clients.
#[derive(Clone)]
pub struct Cluster {
    pub names: Names,
    pub(crate) connection: ConnectionConfig,
    pub(crate) connection_errors: ConnectionErrors,
    shared: Arc<Shared>,
}

/// A consumer that only asks for offsets.
type Asker = Client<BaseConsumer<ConnectionErrors>>;

struct Shared {
    clients: Mutex<Clients>,
    runtime: Runtime,
    are_recent: AtomicBool,
    /// Set once a login has failed that no retry can cure.
    refusal: OnceLock<Fault>,
}

struct Clients {
    admin: Arc<Client<AdminClient<ConnectionErrors>>>,
    /// By group and isolation.
    askers: BTreeMap<(Option<String>, Isolation), Arc<Asker>>,
}

impl Clients {
    fn new(connection: &ConnectionConfig, causes: &ConnectionErrors) -> Result<Self, Fault> {
        let admin = Client::new(connection, &[], &[], causes.clone(), |_| {})?;
        // It connects while the first question is asked, and so learns why if that fails.
        let asker = new_asker(connection, causes, None, Isolation::Uncommitted)?;
        Ok(Self { admin, askers: BTreeMap::from([((None, Isolation::Uncommitted), asker)]) })
    }
}

fn new_asker(
    connection: &ConnectionConfig,
    causes: &ConnectionErrors,
    group: Option<&str>,
    isolation: Isolation,
) -> Result<Arc<Asker>, Fault> {
    let mut fixed = vec![isolation_level(isolation), ("enable.auto.commit", "false")];
    fixed.extend(group.map(|group| ("group.id", group)));
    Client::new(connection, &[], &fixed, causes.clone(), |_| {})
}

impl Cluster {
    /// Waits for no broker.
    pub fn connect(connection: ConnectionConfig, names: Names) -> Result<Self, Fault> {
        let causes = ConnectionErrors::default();
        let clients = Mutex::new(Clients::new(&connection, &causes)?);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .map_err(|error| causes.fault("start", error))?;
        let shared =
            Shared { clients, runtime, are_recent: AtomicBool::new(false), refusal: OnceLock::new() };
        Ok(Self { names, connection, connection_errors: causes, shared: Arc::new(shared) })
    }

    /// Refuses brokers that are too old for the guarantees. Once they have passed, it asks no more.
    pub fn check_brokers(&self) -> Result<(), Fault> {
        if !self.shared.are_recent.load(Ordering::Relaxed) {
            check_versions(&self.connection).map_err(|error| {
                let verb = if error.may_pass() { "reach" } else { "use" };
                cannot(&format!("{verb} the brokers at {}", self.connection.brokers))(error)
            })?;
            self.shared.are_recent.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Makes the client on first use, so calling it early lets it connect in the meantime.
    pub(crate) fn consumer(&self, group: Option<&str>, isolation: Isolation) -> Result<Arc<Asker>, Fault> {
        let mut clients = self.clients()?;
        let key = (group.map(str::to_owned), isolation);
        if let Some(asker) = clients.askers.get(&key) {
            return Ok(asker.clone());
        }
        let asker = new_asker(&self.connection, &self.connection_errors, group, isolation)?;
        Ok(clients.askers.entry(key).or_insert(asker).clone())
    }

    /// Made with the latest certificates that work.
    fn clients(&self) -> Result<MutexGuard<'_, Clients>, Fault> {
        if let Some(refusal) = self.shared.refusal.get() {
            return Err(refusal.clone());
        }
        // The first token may take longer than a question waits.
        self.lacks_token();
        let mut clients = self.shared.clients.lock();
        if clients.admin.is_outdated(&self.connection) {
            match Clients::new(&self.connection, &self.connection_errors) {
                Ok(renewed) => *clients = renewed,
                Err(fault) => self.connection_errors.note(None, &fault.to_string()),
            }
        }
        Ok(clients)
    }

    fn lacks_token(&self) -> bool {
        self.connection.uses_tokens() && self.connection.token().is_err()
    }

    pub(crate) fn admin<T, F: Future<Output = KafkaResult<T>>>(
        &self,
        doing: &str,
        ask: impl FnOnce(&AdminClient<ConnectionErrors>, AdminOptions) -> F,
    ) -> Result<T, Fault> {
        let admin = self.clients()?.admin.clone();
        // Creating hundreds of partitions takes a while.
        let options =
            AdminOptions::new().request_timeout(Some(TIMEOUT * 3)).operation_timeout(Some(TIMEOUT * 2));
        self.shared.runtime.block_on(ask(&admin, options)).map_err(|error| self.failed(doing, error))
    }

    pub(crate) fn failed(&self, doing: &str, error: KafkaError) -> Fault {
        match error.rdkafka_error_code() {
            Some(code) => self.denied_or_failed(doing, code),
            None => self.fault(doing, error),
        }
    }

    pub(crate) fn denied_or_failed(&self, doing: &str, code: RDKafkaErrorCode) -> Fault {
        use RDKafkaErrorCode::{
            GroupAuthorizationFailed, InvalidConfig, PolicyViolation, TopicAuthorizationFailed,
        };
        match code {
            TopicAuthorizationFailed | GroupAuthorizationFailed => {
                Fault::Fatal(format!("not authorized to {doing}. Grant the ACLs that docs/security.md lists"))
            }
            InvalidConfig | PolicyViolation => Fault::Fatal(format!(
                "the cluster does not let the gate {doing}: {code}. Do it by hand, as docs/operations.md describes"
            )),
            _ => self.fault(doing, code),
        }
    }

    pub(crate) fn fault(&self, doing: &str, error: impl Display) -> Fault {
        self.poll_errors();
        self.shared.refusal.get().cloned().unwrap_or_else(|| self.connection_errors.fault(doing, error))
    }

    /// The askers queue their errors until they are polled.
    pub(crate) fn poll_errors(&self) {
        for asker in self.shared.clients.lock().askers.values() {
            let _ = serve_events(asker);
        }
        if self.connection_errors.take_failed_login() || self.lacks_token() {
            self.judge_login();
        }
    }

    /// librdkafka has one code for a refused login and for a connection that broke during one. The
    /// gate's own connections tell them apart, and ask for a new token where that may help.
    fn judge_login(&self) {
        let Err(error) = try_login(&self.connection) else { return };
        match cannot("log in")(error) {
            refusal @ Fault::Fatal(_) => drop(self.shared.refusal.set(refusal)),
            fault => self.connection_errors.note(None, &fault.to_string()),
        }
    }
}
