//! Reading stretches of topics.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use super::Cluster;
use crate::engine::{Chunk, Fault, Offsets, Partition};
use crate::event::Record;
use crate::wire::{Reader, cannot};

/// Longer than a dead gate's open transaction holds readers up.
const STALL_LIMIT: Duration = Duration::from_secs(30);

impl Cluster {
    pub(crate) fn reader(&self) -> Result<Reader, Fault> {
        Reader::new(&self.connection, &self.names).map_err(cannot("read"))
    }

    /// Calls `visit` with each committed record in these stretches, one stretch for a place.
    pub fn scan<E: From<Fault>>(
        &self,
        stretches: &[(Partition, Range<i64>)],
        mut visit: impl FnMut(Partition, i64, &Record) -> Result<(), E>,
    ) -> Result<(), E> {
        let stretches: Vec<_> = stretches.iter().filter(|(_, stretch)| !stretch.is_empty()).collect();
        if stretches.is_empty() {
            return Ok(());
        }
        let mut reader = self.reader()?;
        reader.start(&stretches.iter().map(|(place, stretch)| (*place, stretch.start)).collect());
        let mut ends: Offsets = stretches.iter().map(|(place, stretch)| (*place, stretch.end)).collect();
        let (mut chunk, mut reached, mut heard_at) = (Chunk::default(), Offsets::new(), Instant::now());
        while let Some(place) = ends.keys().next().copied() {
            chunk.clear();
            reader.read(&mut chunk).map_err(cannot("read"))?;
            for fetched in
                chunk.fetched.iter().filter(|fetched| Some(&fetched.offset) < ends.get(&fetched.partition))
            {
                visit(fetched.partition, fetched.offset, &chunk.record(fetched))?;
            }
            let finished = ends.extract_if(.., |place, end| reader.positions().get(place) >= Some(end));
            let finished: Vec<_> = finished.map(|(place, _)| place).collect();
            if !finished.is_empty() {
                reader.stop(&finished);
            }
            if *reader.positions() != reached {
                (reached, heard_at) = (reader.positions().clone(), Instant::now());
            } else if heard_at.elapsed() > STALL_LIMIT {
                let timeout = || self.fault(&format!("read {place}"), "timed out");
                return Err(reader.trouble().map_or_else(timeout, Fault::Kafka).into());
            } else if !ends.is_empty() {
                thread::park_timeout(Duration::from_millis(100));
            }
        }
        Ok(())
    }
}
