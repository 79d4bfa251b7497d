//! Metrics, traces and HTTP. Nothing here can make the batch loop wait for a client.

mod http;
mod metrics;
mod questions;
mod recent;
mod traces;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use std::thread::Thread;
use std::time::{Duration, Instant};

use secrecy::SecretString;

use crate::engine::Listener;
use crate::engine::{Status, Throttled};
use crate::event::Record;
use crate::gate::{Origin, Span, Tally, Watcher};
use crate::kafka::Lag;
use crate::rule::Reason;
use metrics::Metrics;
pub use questions::Questions;
use recent::Recent;
pub use traces::Traces;

#[derive(Clone, Debug)]
pub struct HttpSettings {
    pub listen: SocketAddr,
    /// Guards whatever shows ids or data.
    pub token: Option<SecretString>,
    /// Where `token` came from, and a renewed one will.
    pub token_file: Option<PathBuf>,
}

/// The gate that is watched.
#[derive(Clone, Debug)]
pub struct Identity {
    pub component: String,
    pub namespace: Option<String>,
    pub input_topic: String,
    pub output_topic: String,
    pub state_dir: PathBuf,
}

pub struct Observer {
    identity: Identity,
    metrics: Metrics,
    traces: Option<Traces>,
    recent: Mutex<Recent>,
}

impl Observer {
    /// Serves HTTP until the process ends. `batch_loop` is unparked for each of the [`Questions`].
    pub fn start(
        settings: &HttpSettings,
        identity: Identity,
        traces: Option<Traces>,
        batch_loop: Thread,
    ) -> anyhow::Result<(Arc<Self>, Questions)> {
        let observer = Arc::new(Self::new(identity, traces)?);
        let (asker, questions) = questions::channel(batch_loop);
        let address = http::start(settings, observer.clone(), asker)?;
        tracing::info!("Serving HTTP on http://{address}");
        Ok((observer, questions))
    }

    fn new(identity: Identity, traces: Option<Traces>) -> anyhow::Result<Self> {
        let metrics = Metrics::new(&identity.component)?;
        Ok(Self { identity, metrics, traces, recent: Mutex::new(Recent::new()) })
    }

    /// Replaces the lag of every partition. One that is left out is no longer reported.
    pub fn lag(&self, lag: &[Lag]) {
        self.recent().lag = lag.to_vec();
    }

    /// Sends the spans that still wait. Call it before the process ends.
    pub fn finish(&self) {
        if let Some(traces) = &self.traces {
            traces.finish();
        }
    }

    /// Readers only copy what they need, so the lock is never held for long.
    fn recent(&self) -> MutexGuard<'_, Recent> {
        self.recent.lock()
    }
}

impl Listener for Observer {
    fn status(&self, status: &Status) {
        let mut recent = self.recent();
        recent.status.clone_from(status);
        recent.heard_at = Instant::now();
    }

    fn throttled(&self, what: Throttled, time: Duration) {
        self.metrics.throttled[what as usize].inc_by(time.as_secs_f64());
    }

    fn not_committed(&self, fenced: bool) {
        self.metrics.not_committed(fenced);
    }
}

impl Watcher for Observer {
    fn committed(&self, tally: &Tally, took: Duration, now_ms: i64) {
        self.metrics.committed(tally, took, now_ms);
        // The status page draws its history by this machine's clock.
        self.recent().committed(tally, chrono::Utc::now().timestamp_millis());
    }

    fn traces(&self) -> bool {
        self.traces.is_some()
    }

    fn span(&self, record: &Record, origin: Origin, reason: Reason) -> Option<Box<dyn Span>> {
        self.traces.as_ref()?.span(record, origin, reason)
    }
}
