//! A stretch's records into a chunk.

use std::io;

use super::records::{Limits, Records};
use super::stretch::Stretch;
use crate::engine::{Chunk, Topic};
use crate::event::Headers;
use crate::rule::MAX_RECORD_BYTES;

/// Records that are passed over fill no chunk, and the caller has other work too.
const BYTES_PER_TURN: usize = 32 << 20;
/// More than the gate adds to a record that it keeps.
const ENVELOPE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Decoder {
    records: Records,
    turn_bytes: usize,
    is_committing: bool,
}

/// Why [`Decoder::read`] returned.
pub enum Halt {
    StretchEnded,
    ChunkFull,
    TurnOver,
    /// A large record is copied several times on its way, so it waits until no other is on that way.
    AwaitsCommit,
}

impl Decoder {
    pub fn start_turn(&mut self, is_committing: bool) {
        (self.turn_bytes, self.is_committing) = (0, is_committing);
    }

    /// Adds the records from `position` on.
    pub fn read(&mut self, stretch: &mut Stretch, position: &mut i64, chunk: &mut Chunk) -> io::Result<Halt> {
        let limits = limits(stretch.place.topic);
        while !chunk.is_full() {
            if !self.records.has_more() {
                let Some((header, records)) = stretch.batches.pop_front() else {
                    self.records.close();
                    *position = stretch.end;
                    return Ok(Halt::StretchEnded);
                };
                self.records.open(header, records)?;
            }
            if self.turn_bytes >= BYTES_PER_TURN {
                return Ok(Halt::TurnOver);
            }
            let is_large = self.records.is_next_large()?;
            if is_large {
                if self.is_committing {
                    return Ok(Halt::AwaitsCommit);
                }
                release_freed_memory();
            }
            self.turn_bytes += self.records.next(&limits, |offset, record| {
                // A broker sends the whole of the batch that holds the offset asked for.
                if offset >= *position {
                    chunk.push(stretch.place, offset, record);
                    *position = offset + 1;
                }
            })?;
            if is_large {
                release_freed_memory();
            }
        }
        Ok(Halt::ChunkFull)
    }
}

/// The allocator keeps freed memory for a second, in which a large record's copies would pile up.
#[cold]
fn release_freed_memory() {
    mimalloc::collect(true);
}

fn limits(topic: Topic) -> Limits {
    let input = Limits { bytes: MAX_RECORD_BYTES, headers: Headers::MAX_COUNT, drops_headers: true };
    let headers = input.headers + Headers::EXPLAINING;
    match topic {
        Topic::Input => input,
        // A request may be its record's only copy. Only release 0.1.0 could send one past the limit.
        Topic::Reroute => Limits { bytes: usize::MAX, ..input },
        _ => Limits { bytes: input.bytes + ENVELOPE_BYTES, headers, drops_headers: false },
    }
}
