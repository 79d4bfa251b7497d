//! Reading ranges of offsets.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use super::{Cluster, Reader, cannot};
use crate::engine::{Chunk, Fault, Offsets, Partition};
use crate::event::Record;

/// Longer than a dead gate's open transaction holds readers up.
const STALL_LIMIT: Duration = Duration::from_secs(30);

impl Cluster {
    pub(crate) fn reader(&self) -> Result<Reader, Fault> {
        Reader::new(&self.connection, &self.names).map_err(cannot("read"))
    }

    /// Calls `visit` with each committed record in these ranges. Each partition may be listed only once.
    pub fn scan<E: From<Fault>>(
        &self,
        ranges: &[(Partition, Range<i64>)],
        mut visit: impl FnMut(Partition, i64, &Record) -> Result<(), E>,
    ) -> Result<(), E> {
        let ranges: Vec<_> = ranges.iter().filter(|(_, range)| !range.is_empty()).collect();
        if ranges.is_empty() {
            return Ok(());
        }
        let mut reader = self.reader()?;
        reader.start(&ranges.iter().map(|(partition, range)| (*partition, range.start)).collect());
        let mut ends: Offsets = ranges.iter().map(|(partition, range)| (*partition, range.end)).collect();
        let (mut chunk, mut reached, mut progressed_at) = (Chunk::default(), Offsets::new(), Instant::now());
        while let Some(partition) = ends.keys().next().copied() {
            chunk.clear();
            reader.read(&mut chunk).map_err(cannot("read"))?;
            for fetched in
                chunk.fetched.iter().filter(|fetched| Some(&fetched.offset) < ends.get(&fetched.partition))
            {
                visit(fetched.partition, fetched.offset, &chunk.record(fetched))?;
            }
            let finished =
                ends.extract_if(.., |partition, end| reader.positions().get(partition) >= Some(end));
            let finished: Vec<_> = finished.map(|(partition, _)| partition).collect();
            if !finished.is_empty() {
                reader.stop(&finished);
            }
            if *reader.positions() != reached {
                (reached, progressed_at) = (reader.positions().clone(), Instant::now());
            } else if progressed_at.elapsed() > STALL_LIMIT {
                let timeout = || self.fault(&format!("read {partition}"), "timed out");
                return Err(reader.trouble().map_or_else(timeout, Fault::Kafka).into());
            } else if !ends.is_empty() {
                thread::park_timeout(Duration::from_millis(100));
            }
        }
        Ok(())
    }
}
