//! Reading stretches of topics.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use super::Cluster;
use super::wire::{Reader, cannot};
use crate::event::Record;
use crate::gate::{Chunk, Fault, Isolation, Offsets, Place, Topic};

/// Longer than a dead gate's open transaction holds readers up.
const STALL_LIMIT: Duration = Duration::from_secs(30);

impl Cluster {
    pub(super) fn reader(&self) -> Result<Reader, Fault> {
        Reader::new(&self.connection, &self.names).map_err(cannot("read"))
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
        reader.start(&stretches.iter().map(|(place, stretch)| (*place, stretch.start)).collect());
        let mut ends: Offsets = stretches.iter().map(|(place, stretch)| (*place, stretch.end)).collect();
        let (mut chunk, mut heard_at) = (Chunk::default(), Instant::now());
        while let Some(place) = ends.keys().next().copied() {
            chunk.clear();
            reader.read(&mut chunk).map_err(cannot("read"))?;
            for fetched in
                chunk.fetched.iter().filter(|fetched| Some(&fetched.offset) < ends.get(&fetched.place))
            {
                visit(fetched.place, fetched.offset, &chunk.record(fetched))?;
            }
            let finished = ends.extract_if(.., |place, end| reader.positions().get(place) >= Some(end));
            let finished: Vec<_> = finished.map(|(place, _)| place).collect();
            if !finished.is_empty() {
                reader.stop(&finished);
            }
            if !chunk.fetched.is_empty() {
                heard_at = Instant::now();
            } else if heard_at.elapsed() > STALL_LIMIT {
                return Err(self.fault(&format!("read {place}"), "timed out").into());
            } else if !ends.is_empty() {
                thread::park_timeout(Duration::from_millis(100));
            }
        }
        Ok(())
    }
}
