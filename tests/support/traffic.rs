//! Steady input while something else happens.

use std::sync::mpsc::{self, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use super::{Pipeline, Record};

#[derive(Clone, Copy)]
pub struct Traffic {
    pub per_second: u32,
    /// The producer's `linger.ms`.
    pub linger_ms: u32,
}

impl From<u32> for Traffic {
    fn from(per_second: u32) -> Self {
        Self { per_second, linger_ms: 0 }
    }
}

/// Runs `background` on a thread for as long as `body` takes, also if that panics. Its argument says
/// whether to go on.
pub fn alongside<B: Send, T>(
    background: impl FnOnce(&dyn Fn() -> bool) -> B + Send,
    body: impl FnOnce() -> T,
) -> (B, T) {
    thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        let thread = scope.spawn(move || background(&|| ended.try_recv() == Err(TryRecvError::Empty)));
        let result = body();
        drop(running);
        (thread.join().expect("the background thread"), result)
    })
}

impl Pipeline<'_> {
    /// Sends `records` evenly until `body` returns.
    pub fn with_traffic<T>(
        &self,
        mut records: impl Iterator<Item = Record> + Send,
        traffic: impl Into<Traffic>,
        body: impl FnOnce() -> T,
    ) -> T {
        let Traffic { per_second, linger_ms } = traffic.into();
        let writer = self
            .cluster
            .writer(&[("linger.ms", &linger_ms.to_string()), ("topic.metadata.refresh.interval.ms", "1000")]);
        let send = |go_on: &dyn Fn() -> bool| {
            let (start, mut sent) = (Instant::now(), 0);
            while go_on() {
                let due = start.elapsed().as_micros() * u128::from(per_second) / 1_000_000;
                records
                    .by_ref()
                    .take((due - sent) as usize)
                    .for_each(|record| writer.send(&self.input, &record));
                sent = due;
                thread::sleep(Duration::from_millis(1));
            }
            writer.flush();
        };
        alongside(send, body).1
    }
}
