//! A client of Confluent's schema registry API, with a cache.
//!
//! Only a definite answer decides a record: its schema, or "no such schema". After any other, the record
//! waits. Otherwise an outage of the registry would turn good events into dead letters.

mod api;
mod cache;
mod http;

use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, BlockingRetryable, ExponentialBuilder};
use parking_lot::Mutex;
use tracing::{info, warn};

use crate::event::Invalid;
use crate::event::schema::{Schema, SchemaId, SchemaSource};
use cache::{SchemaAnswer, SchemaCache};
use http::RegistryClient;
pub use http::{RegistryConfig, RegistryLogin, RenewableSecret};

/// Ids that give no schema are looked up at most this often, after a first burst. The gate then slows down,
/// since it cannot tell an unknown id from a new one without asking.
const MISS_INTERVAL: Duration = Duration::from_millis(40);
const MISS_BURST: u32 = 50;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// A command gives up after this many retries. The gate never does.
const COMMAND_RETRIES: usize = 2;

pub struct Registry {
    client: RegistryClient,
    cache: SchemaCache,
    /// When the misses so far will have been made up for, at one for each [`MISS_INTERVAL`].
    misses_paid_at: Mutex<Instant>,
}

impl Registry {
    /// The error names the setting that is wrong.
    pub fn new(config: RegistryConfig) -> Result<Self, String> {
        let client = RegistryClient::new(config)?;
        Ok(Self { client, cache: SchemaCache::default(), misses_paid_at: Mutex::new(Instant::now()) })
    }

    /// Whether the registry can be reached and accepts the login.
    pub fn check(&self) -> Result<(), String> {
        api::probe(&self.client)
    }

    /// A source that asks the registry on the caller's thread.
    pub fn blocking(self) -> Arc<dyn SchemaSource> {
        Arc::new(BlockingSchemas(self))
    }

    /// A source that never waits. It asks on a thread of its own, and unparks this thread at each answer.
    pub fn in_background(self) -> Result<Arc<dyn SchemaSource>, String> {
        let (requests, queue) = channel();
        let shared = Arc::new(BackgroundLookups { registry: self, progress: Mutex::default() });
        let (lookups, engine) = (shared.clone(), thread::current());
        thread::Builder::new()
            .name("registry".into())
            .spawn(move || lookups.serve(&queue, &engine))
            .map_err(|error| format!("Cannot start the schema registry's thread: {error}"))?;
        Ok(Arc::new(BackgroundSchemas { shared, requests }))
    }

    /// Asks the registry once, and caches a definite answer.
    fn look_up(&self, id: SchemaId) -> Result<SchemaAnswer, String> {
        let debt = self.misses_paid_at.lock().saturating_duration_since(Instant::now());
        thread::sleep(debt.saturating_sub(MISS_INTERVAL * MISS_BURST));
        let (answer, text_bytes) = api::fetch(&self.client, id)?;
        if answer.is_err() {
            let mut paid_at = self.misses_paid_at.lock();
            *paid_at = Instant::now().max(*paid_at) + MISS_INTERVAL;
        }
        self.cache.insert(id, answer.clone(), text_bytes);
        Ok(answer)
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.client)
    }
}

fn backoff() -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(FIRST_RETRY).with_max_delay(LONGEST_RETRY)
}

#[derive(Debug)]
struct BlockingSchemas(Registry);

impl SchemaSource for BlockingSchemas {
    fn schema(&self, id: SchemaId) -> Result<Arc<Schema>, Invalid> {
        self.0.cache.get(id).unwrap_or_else(|| {
            let answer = (|| self.0.look_up(id)).retry(backoff().with_max_times(COMMAND_RETRIES)).call();
            answer.map_err(|failure| Invalid::waiting(format!("cannot get schema {id}: {failure}")))?
        })
    }
}

#[derive(Debug)]
struct BackgroundSchemas {
    shared: Arc<BackgroundLookups>,
    /// Dropping it ends the thread.
    requests: Sender<SchemaId>,
}

#[derive(Debug)]
struct BackgroundLookups {
    registry: Registry,
    progress: Mutex<LookupProgress>,
}

#[derive(Debug, Default)]
struct LookupProgress {
    /// Queued or being looked up. There are few, since a thread stops reading at a record that waits.
    pending: Vec<SchemaId>,
    /// Why the last lookup failed, if it did.
    failure: Option<String>,
}

impl SchemaSource for BackgroundSchemas {
    fn schema(&self, id: SchemaId) -> Result<Arc<Schema>, Invalid> {
        if let Some(answer) = self.shared.registry.cache.get(id) {
            return answer;
        }
        let mut progress = self.shared.progress.lock();
        if !progress.pending.contains(&id) && self.requests.send(id).is_ok() {
            progress.pending.push(id);
        }
        Err(Invalid::waiting(match &progress.failure {
            Some(failure) => format!("waiting for schema {id}: {failure}"),
            None => format!("waiting for schema {id} from {}", self.shared.registry.client),
        }))
    }
}

impl BackgroundLookups {
    /// A failed lookup is not repeated here. The gate asks again as long as it still needs the schema.
    fn serve(&self, queue: &Receiver<SchemaId>, engine: &Thread) {
        let all_pauses = || backoff().without_max_times().build();
        let mut pauses = all_pauses();
        for id in queue {
            let failure = self.registry.cache.get(id).map_or_else(|| self.registry.look_up(id), Ok).err();
            let before = std::mem::replace(&mut self.progress.lock().failure, failure.clone());
            match &failure {
                Some(why) if failure != before => {
                    warn!("The gate is paused until it gets schema {id}: {why}")
                }
                None if before.is_some() => info!("The schema registry answers again"),
                _ => {}
            }
            match failure {
                Some(_) => thread::sleep(pauses.next().unwrap_or(LONGEST_RETRY)),
                None => pauses = all_pauses(),
            }
            self.progress.lock().pending.retain(|pending| *pending != id);
            engine.unpark();
        }
    }
}
