//! A batch's records, decompressed a block at a time, so memory does not depend on how well they compress.

mod skim;
pub mod snappy;
#[cfg(test)]
mod tests;
mod window;
mod zstd;

use std::io::{self, BufRead, Read};

use bytes::{Buf, Bytes};
use skim::skim;
use window::Window;

use crate::event::{Headers, HeadersBuf, Record};
use crate::wire::batch::{CODEC, Header, STAMPED_BY_BROKER};

/// A record past these is passed over, and a stand-in takes its place.
#[derive(Clone, Copy)]
pub struct Limits {
    /// On [`Record::size`].
    pub bytes: usize,
    pub headers: usize,
    /// Whether a record with too many headers keeps its key and value, under [`Headers::TOO_MANY`].
    pub drops_headers: bool,
}

#[derive(Default)]
pub struct Records {
    /// Of the open batch. Its count is of the records that are left.
    batch: Header,
    /// The next record's, once it has been looked at.
    length: Option<usize>,
    window: Window,
    headers: HeadersBuf,
}

/// A record as a batch holds it, but for its headers.
#[derive(Default)]
struct Fields<'a> {
    delay_ms: i64,
    offset_delta: i64,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
}

impl Records {
    pub fn open(&mut self, batch: Header, records: Bytes) -> io::Result<()> {
        self.close();
        self.window.open(decompress(batch.attributes & CODEC, records)?);
        self.batch = batch;
        Ok(())
    }

    /// Frees the codec's memory.
    pub fn close(&mut self) {
        (self.batch.count, self.length) = (0, None);
        self.window.open(Box::new(io::empty()));
    }

    pub fn has_more(&self) -> bool {
        self.batch.count > 0
    }

    pub fn is_next_large(&mut self) -> io::Result<bool> {
        let length = self.next_length()?;
        Ok(*self.length.insert(length) > Record::LARGE_BYTES)
    }

    #[inline]
    fn next_length(&mut self) -> io::Result<usize> {
        self.length.take().map_or_else(|| self.window.next_length(), Ok)
    }

    /// Shows the next record to `visit`, with its offset. Returns how many bytes it took, decompressed.
    #[inline]
    pub fn next(&mut self, limits: &Limits, visit: impl FnOnce(i64, &Record)) -> io::Result<usize> {
        let length = self.next_length()?;
        let Self { batch, window, headers, .. } = self;
        batch.count -= 1;
        // Lengths can take a little more room in a batch than the size counts for them.
        let fields =
            if length > limits.bytes.saturating_add(limits.headers.saturating_mul(12)).saturating_add(64) {
                skim(window.by_ref().take(length as u64), headers)?
            } else {
                let bytes = window.next_bytes(length)?;
                match parse(bytes, limits, headers) {
                    Some(fields) => fields,
                    None => skim(Read::take(bytes, length as u64), headers)?,
                }
            };
        if !(0..=batch.last_offset_delta.into()).contains(&fields.offset_delta) {
            return Err(malformed());
        }
        let own_ms = batch.first_ms.wrapping_add(fields.delay_ms);
        let timestamp_ms = if batch.has(STAMPED_BY_BROKER) { batch.latest_ms } else { own_ms };
        let record =
            Record { key: fields.key, value: fields.value, headers: headers.as_headers(), timestamp_ms };
        visit(batch.first_offset + fields.offset_delta, &record);
        if length > Record::LARGE_BYTES {
            headers.clear();
            window.shrink();
        }
        Ok(length)
    }
}

fn decompress(codec: i16, records: Bytes) -> io::Result<Box<dyn Read + Send>> {
    Ok(match codec {
        0 => Box::new(records.reader()),
        1 => Box::new(flate2::bufread::MultiGzDecoder::new(records.reader())),
        2 => Box::new(snappy::Decoder::new(records)),
        3 => Box::new(lz4::Decoder::new(records.reader())?),
        4 => zstd::decoder(records)?,
        _ => return Err(io::Error::other(format!("compression {codec} is unknown"))),
    })
}

/// `None` for a record that is past the limits, or malformed.
#[inline]
fn parse<'a>(mut bytes: &'a [u8], limits: &Limits, headers: &mut HeadersBuf) -> Option<Fields<'a>> {
    let bytes = &mut bytes;
    let _attributes = bytes.split_off_first()?;
    let (delay_ms, offset_delta) = (number(bytes)?, number(bytes)?);
    let (key, value) = (field(bytes)?, field(bytes)?);
    headers.clear();
    match usize::try_from(number(bytes)?).ok()? {
        count if count <= limits.headers => {
            for _ in 0..count {
                headers.push(field(bytes)??, field(bytes)?);
            }
        }
        _ if limits.drops_headers => headers.push(Headers::TOO_MANY, None),
        _ => return None,
    }
    let size = Record { key, value, headers: headers.as_headers(), timestamp_ms: 0 }.size();
    (size <= limits.bytes).then_some(Fields { delay_ms, offset_delta, key, value })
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
fn number(bytes: &mut &[u8]) -> Option<i64> {
    varint(|| bytes.split_off_first().copied()).map(signed)
}

fn read_number(stream: &mut impl BufRead) -> io::Result<i64> {
    let mut error = None;
    let number = varint(|| {
        let byte = *stream.fill_buf().map_err(|it| error = Some(it)).ok()?.first()?;
        stream.consume(1);
        Some(byte)
    });
    number.map(signed).ok_or_else(|| error.unwrap_or_else(malformed))
}

#[inline]
fn varint(mut next_byte: impl FnMut() -> Option<u8>) -> Option<u64> {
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

fn malformed() -> io::Error {
    io::Error::other("a record is malformed")
}
