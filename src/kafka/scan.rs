//! Reading stretches of topics.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use super::Cluster;
use super::connection::isolation_level;
use super::native::Reader;
use crate::event::Record;
use crate::gate::{Chunk, Fault, Isolation, Offsets, Place, Topic};

/// Longer than a dead gate's open transaction holds readers up.
const STALL_LIMIT: Duration = Duration::from_secs(30);

/// A fetch is decompressed whole, and each record costs some hundred bytes more, so these small
/// numbers are what bounds memory under a backlog.
const DEFAULTS: [(&str, &str); 7] = [
    ("fetch.max.bytes", "1048576"),
    ("max.partition.fetch.bytes", "1048576"),
    ("queued.min.messages", "10000"),
    ("queued.max.messages.kbytes", "5120"),
    ("fetch.queue.backoff.ms", "1"),
    ("fetch.error.backoff.ms", "50"),
    // A partition that is started waits for the fetch under way.
    ("fetch.wait.max.ms", "100"),
];

impl Cluster {
    pub(super) fn reader(&self) -> Result<Reader, Fault> {
        let fixed = [
            isolation_level(Isolation::Committed),
            ("auto.offset.reset", "error"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
        ];
        Reader::new(&self.connection.config(&DEFAULTS, &fixed), &self.names, &self.causes)
    }

    /// All that each partition of `topic` holds now.
    pub fn whole(&self, topic: Topic) -> Result<Vec<(Place, Range<i64>)>, Fault> {
        self.held(&topic.partitions(self.description(topic)?.partitions))
    }

    /// The offsets that a `read_committed` reader can reach in each place now.
    pub fn held(&self, places: &[Place]) -> Result<Vec<(Place, Range<i64>)>, Fault> {
        Ok(places.iter().copied().zip(self.bounds(places, Isolation::Committed)?).collect())
    }

    /// Calls `visit` with each committed record in these stretches, one stretch for a place.
    pub fn scan<E: From<Fault>>(
        &self,
        stretches: &[(Place, Range<i64>)],
        mut visit: impl FnMut(Place, i64, &Record) -> Result<(), E>,
    ) -> Result<(), E> {
        let stretches: Vec<_> = stretches.iter().filter(|(_, stretch)| !stretch.is_empty()).collect();
        if stretches.is_empty() {
            return Ok(());
        }
        let mut reader = self.reader()?;
        let failed = |error| self.fault("read", error);
        for (place, stretch) in &stretches {
            reader.start(*place, stretch.start).map_err(failed)?;
        }
        let mut ends: Offsets = stretches.iter().map(|(place, stretch)| (*place, stretch.end)).collect();
        let (mut chunk, mut heard_at) = (Chunk::default(), Instant::now());
        while let Some(place) = ends.keys().next().copied() {
            chunk.clear();
            reader.read(&mut chunk).map_err(failed)?;
            for fetched in
                chunk.fetched.iter().filter(|fetched| Some(&fetched.offset) < ends.get(&fetched.place))
            {
                visit(fetched.place, fetched.offset, &chunk.record(fetched))?;
            }
            for (place, position) in reader.positions()? {
                if Some(&position) >= ends.get(&place) {
                    ends.remove(&place);
                    reader.stop(place).map_err(failed)?;
                }
            }
            if !chunk.fetched.is_empty() {
                heard_at = Instant::now();
            } else if heard_at.elapsed() > STALL_LIMIT {
                return Err(self.fault(&format!("read {place}"), "timed out").into());
            } else if !ends.is_empty() {
                thread::park_timeout(Duration::from_millis(100));
            }
        }
        super::causes::drop_in_background(reader);
        Ok(())
    }
}
