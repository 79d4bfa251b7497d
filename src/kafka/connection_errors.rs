//! Why librdkafka cannot connect. A failed call mostly says "timed out", while the reason, such as a refused
//! connection or a wrong password, reaches a callback.

use std::cell::Cell;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use tracing::debug;

/// librdkafka repeats an unchanged error every 30 s.
const RELEVANT_FOR: Duration = Duration::from_secs(45);

/// Shared by all clients of one cluster.
#[derive(Clone, Default)]
pub struct ConnectionErrors {
    last: Arc<Mutex<Option<(Instant, String)>>>,
    login_failed: Arc<AtomicBool>,
}

impl ConnectionErrors {
    pub fn note(&self, code: Option<RDKafkaErrorCode>, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, Authentication, SSL};
        debug!(target: "librdkafka", "{reason}");
        self.login_failed.fetch_or(matches!(code, Some(Authentication | SSL)), Ordering::Relaxed);
        // AllBrokersDown follows the error that names the cause.
        if code != Some(AllBrokersDown) {
            // The timing at its end would make every repeat look new.
            let reason = reason.split(" (after ").next().unwrap_or(reason);
            *self.last.lock() = Some((Instant::now(), reason.to_owned()));
        }
    }

    /// Whether a login has failed since the last call.
    pub fn take_failed_login(&self) -> bool {
        self.login_failed.swap(false, Ordering::Relaxed)
    }

    pub fn last(&self) -> Option<String> {
        self.last.lock().clone().filter(|(at, _)| at.elapsed() < RELEVANT_FOR).map(|(_, reason)| reason)
    }
}

thread_local! {
    static LOGGED: Cell<bool> = const { Cell::new(false) };
}

/// Runs the callbacks of a consumer that reads no records, and returns its last error.
pub fn serve_events(consumer: &BaseConsumer<impl ConsumerContext>) -> Result<(), KafkaError> {
    let mut outcome = Ok(());
    loop {
        match consumer.poll(Duration::ZERO) {
            Some(event) => outcome = event.map(drop),
            // A log line also polls as `None`, and a rebalance may wait behind hundreds of them.
            None if LOGGED.take() => {}
            None => return outcome,
        }
    }
}

impl ClientContext for ConnectionErrors {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        LOGGED.set(true);
        debug!(target: "librdkafka", "{facility} {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.note(error.rdkafka_error_code(), reason);
    }
}

impl ConsumerContext for ConnectionErrors {}
