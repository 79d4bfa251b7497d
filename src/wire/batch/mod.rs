//! Kafka's record batch, version 2. `kafka-protocol`'s batches cannot repeat a header name, and hold all
//! their records in memory at once. The fuzzer builds this folder alone, so it must import no other.

mod buffer;
mod decoder;
mod skim;
pub mod snappy;
#[cfg(test)]
mod tests;
mod zstd;

use std::io;

use bytes::{Buf, BufMut};
pub use decoder::{ConsumedRecord, HeaderBuffer, RecordDecoder, RecordLimits};

/// A record's size is the bytes of its key, value and headers, and this much more for each header.
pub const HEADER_OVERHEAD_BYTES: usize = 8;
/// A buffer that has held a larger record is freed, to bound memory.
pub const LARGE_RECORD_BYTES: usize = 2 << 20;

pub const HEADER_BYTES: usize = 61;
/// The length counts what follows it, and so does the checksum.
const LENGTH_END: usize = 12;
const CHECKSUM_END: usize = 21;
/// The magic byte is at the same position in every version.
const VERSION_AT: usize = 16;
const VERSION: u8 = 2;

pub const CODEC: i16 = 0b111;
/// zstd.
const NEWEST_CODEC: i16 = 4;
pub const LOG_APPEND_TIME: i16 = 1 << 3;
pub const TRANSACTIONAL: i16 = 1 << 4;
pub const CONTROL: i16 = 1 << 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BatchHeader {
    pub first_offset: i64,
    pub leader_epoch: i32,
    pub attributes: i16,
    /// Compaction keeps this value even when it removes the last record.
    pub last_offset_delta: i32,
    pub first_ms: i64,
    pub latest_ms: i64,
    pub stamp: ProducerStamp,
    pub count: i32,
}

/// A broker detects a duplicate batch by these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProducerStamp {
    pub producer_id: i64,
    pub epoch: i16,
    pub sequence: i32,
}

impl BatchHeader {
    pub fn has(&self, attribute: i16) -> bool {
        self.attributes & attribute != 0
    }

    pub fn next_offset(&self) -> i64 {
        self.first_offset + i64::from(self.last_offset_delta) + 1
    }

    /// `batch` starts with room for the header, and then holds the records.
    pub fn write(&self, batch: &mut [u8]) {
        let (length, mut out) = ((batch.len() - LENGTH_END) as i32, &mut batch[..HEADER_BYTES]);
        out.put_i64(self.first_offset);
        out.put_i32(length);
        out.put_i32(self.leader_epoch);
        out.put_u8(VERSION);
        out.put_u32(0);
        out.put_i16(self.attributes);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.first_ms);
        out.put_i64(self.latest_ms);
        out.put_i64(self.stamp.producer_id);
        out.put_i16(self.stamp.epoch);
        out.put_i32(self.stamp.sequence);
        out.put_i32(self.count);
        let checksum = checksum(batch);
        batch[CHECKSUM_END - 4..CHECKSUM_END].copy_from_slice(&checksum.to_be_bytes());
    }

    /// The first batch's header and size, or `None` if that batch is cut off, as at the end of a response.
    /// A format or codec that is unknown gives [`io::ErrorKind::Unsupported`].
    pub fn read(bytes: &[u8]) -> io::Result<Option<(Self, usize)>> {
        let unsupported = |text: String| Err(io::Error::new(io::ErrorKind::Unsupported, text));
        let Some(mut start) = bytes.get(..=VERSION_AT) else { return Ok(None) };
        let (first_offset, size) = (start.get_i64(), LENGTH_END + start.get_u32() as usize);
        let (leader_epoch, version) = (start.get_i32(), start.get_u8());
        let Some(batch) = bytes.get(..size) else { return Ok(None) };
        if version != VERSION {
            return unsupported(format!(
                "offset {first_offset} has record format {version}, and the gate reads only format 2, \
                 of Kafka 0.11 and later. Copy the records to a new topic, and read that"
            ));
        }
        let damaged = || io::Error::other(format!("the broker's copy of offset {first_offset} is damaged"));
        let mut rest = batch.get(VERSION_AT + 1..HEADER_BYTES).ok_or_else(damaged)?;
        if rest.get_u32() != checksum(batch) {
            return Err(damaged());
        }
        let header = Self {
            first_offset,
            leader_epoch,
            attributes: rest.get_i16(),
            last_offset_delta: rest.get_i32(),
            first_ms: rest.get_i64(),
            latest_ms: rest.get_i64(),
            stamp: ProducerStamp {
                producer_id: rest.get_i64(),
                epoch: rest.get_i16(),
                sequence: rest.get_i32(),
            },
            count: rest.get_i32(),
        };
        if header.attributes & CODEC > NEWEST_CODEC {
            return unsupported(format!(
                "offset {first_offset} has compression {}, which this release does not know. Upgrade dedup-gate",
                header.attributes & CODEC
            ));
        }
        if !(0..i64::MAX / 2).contains(&first_offset) || header.last_offset_delta < 0 {
            return Err(damaged());
        }
        Ok(Some((header, size)))
    }
}

fn checksum(batch: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(&batch[CHECKSUM_END..])
}
