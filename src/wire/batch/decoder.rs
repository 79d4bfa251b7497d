//! A batch's records, decompressed a block at a time, so memory does not depend on how well they compress.

use std::io::{self, BufRead, Read};

use bytes::{Buf, Bytes};

use super::buffer::ReadBuffer;
use super::skim::skim;
use super::{BatchHeader, CODEC, HEADER_OVERHEAD_BYTES, LARGE_RECORD_BYTES, LOG_APPEND_TIME, snappy, zstd};

/// A record past these limits is skipped without being held in memory.
#[derive(Clone, Copy, Default)]
pub struct RecordLimits {
    /// On the record's size: see [`HEADER_OVERHEAD_BYTES`].
    pub bytes: usize,
    pub headers: usize,
    /// If set, a record with too many headers is not skipped. One null header of this name replaces them.
    pub replacement_header: Option<&'static [u8]>,
    /// How many of a skipped record's last headers are kept.
    pub kept_headers: usize,
}

/// Collects one record's headers, in the caller's own form.
pub trait HeaderBuffer: Default {
    fn clear(&mut self);
    fn push(&mut self, name: &[u8], value: Option<&[u8]>);
}

pub struct ConsumedRecord<'a, H> {
    pub offset: i64,
    pub timestamp_ms: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a mut H,
    /// The size of a record that is past the limits. It comes without a key and a value.
    pub skipped_size: Option<u64>,
}

#[derive(Default)]
pub struct RecordDecoder<H> {
    /// The open batch. Its count is of the records that are left.
    batch: BatchHeader,
    /// The next record's length, if it has been read already.
    length: Option<usize>,
    buffer: ReadBuffer,
    headers: H,
}

/// A record as a batch holds it, without its headers.
#[derive(Default)]
pub(super) struct RecordFields<'a> {
    pub timestamp_delta: i64,
    pub offset_delta: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub skipped_size: Option<u64>,
}

impl<H: HeaderBuffer> RecordDecoder<H> {
    pub fn open(&mut self, batch: BatchHeader, records: Bytes) -> io::Result<()> {
        self.close();
        self.buffer.open(decompress(batch.attributes & CODEC, records)?);
        self.batch = batch;
        Ok(())
    }

    /// Frees the codec's memory.
    pub fn close(&mut self) {
        (self.batch.count, self.length) = (0, None);
        self.buffer.open(Box::new(io::empty()));
    }

    pub fn has_more(&self) -> bool {
        self.batch.count > 0
    }

    pub fn is_next_large(&mut self) -> io::Result<bool> {
        let length = self.next_length()?;
        Ok(*self.length.insert(length) > LARGE_RECORD_BYTES)
    }

    #[inline]
    fn next_length(&mut self) -> io::Result<usize> {
        self.length.take().map_or_else(|| self.buffer.next_length(), Ok)
    }

    /// Gives the next record to `visit`. Returns how many bytes it took, decompressed.
    #[inline]
    pub fn next(
        &mut self,
        limits: &RecordLimits,
        visit: impl FnOnce(ConsumedRecord<H>),
    ) -> io::Result<usize> {
        let length = self.next_length()?;
        let Self { batch, buffer, headers, .. } = self;
        batch.count -= 1;
        // Lengths can take a little more room in a batch than the size counts for them.
        let max_length = limits.bytes.saturating_add(limits.headers.saturating_mul(12)).saturating_add(64);
        let fields = if length > max_length {
            skim(buffer.by_ref().take(length as u64), limits, headers)?
        } else {
            let bytes = buffer.next_bytes(length)?;
            match parse(bytes, limits, headers) {
                Some(fields) => fields,
                None => skim(Read::take(bytes, length as u64), limits, headers)?,
            }
        };
        let RecordFields { timestamp_delta, offset_delta, key, value, skipped_size } = fields;
        if !(0..=batch.last_offset_delta.into()).contains(&offset_delta) {
            return Err(malformed());
        }
        let own_ms = batch.first_ms.wrapping_add(timestamp_delta);
        let timestamp_ms = if batch.has(LOG_APPEND_TIME) { batch.latest_ms } else { own_ms };
        let offset = batch.first_offset + offset_delta;
        visit(ConsumedRecord { offset, timestamp_ms, key, value, headers, skipped_size });
        if length > LARGE_RECORD_BYTES {
            headers.clear();
            buffer.shrink();
        }
        Ok(length)
    }
}

fn decompress(codec: i16, records: Bytes) -> io::Result<Box<dyn Read + Send>> {
    Ok(match codec {
        0 => Box::new(records.reader()),
        1 => Box::new(flate2::bufread::MultiGzDecoder::new(records.reader())),
        2 => Box::new(snappy::SnappyDecoder::new(records)),
        3 => Box::new(lz4::Decoder::new(records.reader())?),
        4 => zstd::decoder(records)?,
        _ => return Err(io::Error::other(format!("compression {codec} is unknown"))),
    })
}

/// `None` for a record that is past the limits, or malformed.
#[inline]
fn parse<'a>(
    mut bytes: &'a [u8],
    limits: &RecordLimits,
    headers: &mut impl HeaderBuffer,
) -> Option<RecordFields<'a>> {
    let bytes = &mut bytes;
    let _attributes = bytes.split_off_first()?;
    let (timestamp_delta, offset_delta) = (number(bytes)?, number(bytes)?);
    let (key, value) = (field(bytes)?, field(bytes)?);
    let mut size = key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len);
    headers.clear();
    let mut push = |name: &[u8], value: Option<&[u8]>| {
        size += HEADER_OVERHEAD_BYTES + name.len() + value.map_or(0, <[u8]>::len);
        headers.push(name, value);
    };
    match usize::try_from(number(bytes)?).ok()? {
        count if count <= limits.headers => {
            for _ in 0..count {
                push(field(bytes)??, field(bytes)?);
            }
        }
        _ => push(limits.replacement_header?, None),
    }
    (size <= limits.bytes).then_some(RecordFields {
        timestamp_delta,
        offset_delta,
        key,
        value,
        skipped_size: None,
    })
}

/// The outer `None` means that the bytes end too early.
#[inline]
fn field<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(number(bytes)?) {
        Ok(length) => bytes.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

#[inline]
pub(super) fn number(bytes: &mut &[u8]) -> Option<i64> {
    varint(|| bytes.split_off_first().copied()).map(signed)
}

pub(super) fn read_number(stream: &mut impl BufRead) -> io::Result<i64> {
    let mut error = None;
    let number = varint(|| {
        let byte = *stream.fill_buf().map_err(|it| error = Some(it)).ok()?.first()?;
        stream.consume(1);
        Some(byte)
    });
    number.map(signed).ok_or_else(|| error.unwrap_or_else(malformed))
}

#[inline]
pub(super) fn varint(mut next_byte: impl FnMut() -> Option<u8>) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = next_byte()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[inline]
fn signed(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

pub(super) fn malformed() -> io::Error {
    io::Error::other("a record is malformed")
}
