//! Takes records from the log. Changelog records go to the store, and the others wait for the decider.

use rayon::prelude::*;

use super::{Chunk, Fault, Fetched, Log, Offsets, Partition, Topic};
use crate::store::changelog::Logged;
use crate::store::{Key, State, Value};

/// Fewer changelog records than this are not worth waking another thread for.
const MIN_RECORDS_PER_THREAD: usize = 256;

#[derive(Default)]
pub struct Intake {
    /// Read, and not yet decided.
    chunk: Chunk,
    /// The next offset to decide in each owned input and reroute partition.
    positions: Offsets,
    /// The input offsets at which to stop.
    ends: Option<Offsets>,
}

impl Intake {
    pub fn stop_at(&mut self, ends: Offsets) {
        self.ends = Some(ends);
    }

    pub fn chunk(&self) -> &Chunk {
        &self.chunk
    }

    pub fn positions(&self) -> &Offsets {
        &self.positions
    }

    pub fn seek(&mut self, positions: Offsets) {
        self.chunk.clear();
        self.positions = positions;
    }

    /// Reads a chunk, unless some of the last one still waits. Returns whether the log has more.
    pub fn poll(
        &mut self,
        log: &mut impl Log,
        state: &mut impl State,
        limit_bytes: Option<usize>,
        threads: usize,
    ) -> Result<bool, Fault> {
        if !self.chunk.fetched.is_empty() {
            return Ok(true);
        }
        self.chunk.clear();
        self.chunk.limit_bytes = limit_bytes;
        log.read(&mut self.chunk)?;
        let has_more = self.chunk.is_full();
        if let Some(ends) = &self.ends {
            self.chunk.fetched.retain(|fetched| fetched.offset < end_of(ends, fetched.partition));
        }
        let changelog =
            self.chunk.fetched.extract_if(.., |it| it.partition.topic == Topic::Changelog).collect();
        self.restore(changelog, state, threads)?;
        Ok(has_more)
    }

    /// Moves past the chunk's first `count` records.
    pub fn consume(&mut self, count: usize) {
        for run in self.chunk.fetched[..count].chunk_by(|a, b| a.partition == b.partition) {
            let Fetched { partition, offset, .. } = run[0];
            let position = self.positions.insert(partition, run[run.len() - 1].offset + 1);
            assert!(
                position.is_some_and(|next| next <= offset),
                "{partition} was read at {offset}, not {position:?}"
            );
        }
        self.chunk.fetched.drain(..count);
    }

    /// Moves past transaction markers and aborted records, which no chunk shows.
    pub fn skip_markers(&mut self, log: &impl Log, state: &mut impl State) {
        // The log's positions are past the records that wait.
        if !self.chunk.fetched.is_empty() {
            return;
        }
        for (partition, read) in log.positions() {
            if let Some(position) = self.positions.get_mut(&partition) {
                let end = self.ends.as_ref().map_or(i64::MAX, |ends| end_of(ends, partition));
                *position = read.min(end).max(*position);
            } else if partition.topic == Topic::Changelog && state.position(partition.number) < Some(read) {
                state.advance(partition.number, read);
            }
        }
    }

    pub fn has_reached_ends(&mut self, log: &impl Log, state: &mut impl State) -> bool {
        self.ends.is_some() && {
            self.skip_markers(log, state);
            self.ends.iter().flatten().all(|(partition, end)| self.positions.get(partition) >= Some(end))
        }
    }

    fn restore(&self, changelog: Vec<Fetched>, state: &mut impl State, threads: usize) -> Result<(), Fault> {
        let decode = |fetched| decode(&self.chunk, fetched);
        let records: Result<Vec<_>, _> = match threads {
            1 => changelog.iter().map(decode).collect(),
            _ => changelog.par_iter().with_min_len(MIN_RECORDS_PER_THREAD).map(decode).collect(),
        };
        records?.into_iter().try_for_each(|(key, value)| state.put(key, &value))?;
        for last in changelog.chunk_by(|a, b| a.partition == b.partition).filter_map(<[_]>::last) {
            state.advance(last.partition.number, last.offset + 1);
        }
        Ok(())
    }
}

/// An input partition without an end was added after the ends were chosen, so none of it is read.
fn end_of(ends: &Offsets, partition: Partition) -> i64 {
    if partition.topic.is_input() { ends.get(&partition).copied().unwrap_or(0) } else { i64::MAX }
}

#[inline]
fn decode(chunk: &Chunk, fetched: &Fetched) -> Result<(Key, Value), Fault> {
    let (id, value) = Logged::decode(&chunk.record(fetched))
        .ok_or_else(|| Fault::unreadable(fetched.partition, fetched.offset))?
        .into_state();
    Ok((Key::new(fetched.partition.number, id), value))
}
