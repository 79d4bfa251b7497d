//! Metrics, traces and HTTP. Nothing here can make the batch loop wait for a client.

mod activity;
mod http;
mod lookups;
mod metrics;
mod traces;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use crate::engine::{Listener, Status, Throttled};
use crate::event::Record;
use crate::gate::{NamedOrigin, Span, Tally, Watcher};
use crate::kafka::Lag;
use crate::rule::Reason;
use crate::settings::{self, Settings};
use activity::RecentActivity;
pub use lookups::LookupQueue;
use metrics::Metrics;
use traces::Traces;

/// Names the observed gate in metrics, traces and the status page.
#[derive(Clone, Debug)]
struct Identity {
    component: String,
    namespace: Option<String>,
    input_topic: String,
    output_topic: String,
    state_dir: PathBuf,
}

pub struct Observer {
    identity: Identity,
    metrics: Metrics,
    traces: Option<Traces>,
    activity: Mutex<RecentActivity>,
}

impl Observer {
    /// Serves HTTP until the process ends. Call it on the thread that will answer the lookups.
    pub fn start(settings: &Settings) -> anyhow::Result<(Arc<Self>, LookupQueue)> {
        let identity = Identity {
            component: settings.component()?.into(),
            namespace: settings.namespace.clone(),
            input_topic: settings.input_topic()?.into(),
            output_topic: settings.output_topic()?.into(),
            state_dir: settings.state.dir.clone(),
        };
        let observer = Arc::new(Self {
            metrics: Metrics::new(&identity.component, &settings.input_topics()?)?,
            traces: Traces::from_environment(&identity).map_err(settings::Error)?,
            activity: Mutex::new(RecentActivity::new()),
            identity,
        });
        let (lookups, queue) = lookups::channel(std::thread::current());
        let address = http::start(&settings.http, observer.clone(), lookups)?;
        tracing::info!("Serving HTTP on http://{address}");
        Ok((observer, queue))
    }

    /// Replaces the lag of every partition. A partition that is left out is no longer reported.
    pub fn lag(&self, lag: &[Lag]) {
        self.activity().lag = lag.to_vec();
    }

    /// Exports the queued spans. Call it before the process ends.
    pub fn finish(&self) {
        if let Some(traces) = &self.traces {
            traces.finish();
        }
    }

    /// Readers only copy what they need, so the lock is never held for long.
    fn activity(&self) -> MutexGuard<'_, RecentActivity> {
        self.activity.lock()
    }
}

impl Listener for Observer {
    fn status(&self, status: &Status) {
        let mut activity = self.activity();
        activity.status.clone_from(status);
        activity.reported_at = Instant::now();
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
        self.activity().committed(tally, chrono::Utc::now().timestamp_millis());
    }

    fn traces(&self) -> bool {
        self.traces.is_some()
    }

    fn span(
        &self,
        record: &Record,
        origin: &dyn Fn() -> NamedOrigin,
        reason: Reason,
    ) -> Option<Box<dyn Span>> {
        self.traces.as_ref()?.span(record, origin, reason)
    }
}
