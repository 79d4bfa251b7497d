//! Steady input while something else happens.

use std::sync::mpsc::{self, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use super::{Pipeline, Record};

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
        per_second: u32,
        body: impl FnOnce() -> T,
    ) -> T {
        let writer =
            self.cluster.writer(&[("linger.ms", "0"), ("topic.metadata.refresh.interval.ms", "1000")]);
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
