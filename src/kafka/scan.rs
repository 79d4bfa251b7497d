//! Reading stretches of topics.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use tracing::warn;

use super::Cluster;
use crate::engine::{Chunk, Fault, Isolation, Offsets, Partition, Topic};
use crate::event::Record;
use crate::wire::{Reader, cannot};

/// Longer than a dead gate's open transaction holds readers up.
const STALL_LIMIT: Duration = Duration::from_secs(30);

impl Cluster {
    pub(crate) fn reader(&self) -> Result<Reader, Fault> {
        Reader::new(&self.connection, &self.names).map_err(cannot("read"))
    }

    /// All that each partition of `topic` holds now.
    pub fn whole(&self, topic: Topic) -> Result<Vec<(Partition, Range<i64>)>, Fault> {
        self.held(&topic.partitions(self.description(topic)?.partitions))
    }

    /// The offsets that a `read_committed` reader can reach in each place now.
    pub fn held(&self, places: &[Partition]) -> Result<Vec<(Partition, Range<i64>)>, Fault> {
        Ok(places.iter().copied().zip(self.bounds(places, Isolation::Committed)?).collect())
    }

    /// Lowers each of `ends` to the first record that is too large to read, since no copy can be made of it.
    pub fn readable_ends(&self, mut ends: Offsets) -> Result<Offsets, Fault> {
        let mut stretches = self.held(&Vec::from_iter(ends.keys().copied()))?;
        stretches.iter_mut().for_each(|(place, held)| held.end = held.end.min(ends[place]));
        self.scan(&stretches, |place, offset, record| {
            if let Some(size) = record.headers.stand_in_for()
                && offset < ends[&place]
            {
                warn!(
                    "Offset {offset} of {place} has {size} bytes, too many to read, so nothing from there on \
                     is purged. Once you no longer need it, delete it with kafka-delete-records.sh"
                );
                ends.insert(place, offset);
            }
            Ok::<_, Fault>(())
        })?;
        Ok(ends)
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
