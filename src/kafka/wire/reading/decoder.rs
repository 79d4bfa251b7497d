//! Decompresses batches a block at a time, so memory does not depend on how well they compress.

use std::io::{self, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};
use kafka_protocol::compression::{Decompressor, Snappy};

use super::stretch::Stretch;
use crate::event::{Headers, HeadersBuf, Record};
use crate::gate::{Chunk, Topic};
use crate::kafka::wire::batch::{CODEC, Header, STAMPED_BY_BROKER};

const BLOCK_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Decoder {
    /// Of the open batch. Its count is of the records that are left.
    header: Header,
    window: Window,
    headers: HeadersBuf,
}

#[derive(Default)]
struct Window {
    stream: Option<Box<dyn Read + Send>>,
    bytes: Vec<u8>,
    unread: Range<usize>,
}

impl Decoder {
    /// Adds the records from `position` on until `chunk` is full. Returns whether the stretch is finished.
    pub fn read(&mut self, stretch: &mut Stretch, position: &mut i64, chunk: &mut Chunk) -> io::Result<bool> {
        let most_headers = if stretch.place.topic == Topic::Input { Headers::MAX_COUNT } else { usize::MAX };
        while !chunk.is_full() {
            if self.header.count == 0 {
                let Some((header, records)) = stretch.batches.pop_front() else {
                    *position = stretch.end;
                    return Ok(true);
                };
                self.window.open(decompress(header.attributes & CODEC, records)?);
                self.header = header;
            }
            self.header.count -= 1;
            let bytes = self.window.next_record()?;
            let (offset, record) =
                parse(bytes, &self.header, most_headers, &mut self.headers).ok_or_else(|| {
                    io::Error::other(format!("a record from offset {position} on is malformed"))
                })?;
            // A broker sends the whole of the batch that holds the offset asked for.
            if offset >= *position {
                chunk.push(stretch.place, offset, &record);
                *position = offset + 1;
            }
        }
        Ok(false)
    }
}

fn decompress(codec: i16, mut records: Bytes) -> io::Result<Box<dyn Read + Send>> {
    Ok(match codec {
        0 => Box::new(records.reader()),
        1 => Box::new(flate2::bufread::MultiGzDecoder::new(records.reader())),
        // Unlike the others, it cannot grow more than about twentyfold.
        2 => Box::new(
            Snappy::decompress(&mut records, |it| Ok(it.clone())).map_err(io::Error::other)?.reader(),
        ),
        3 => Box::new(lz4::Decoder::new(records.reader())?),
        4 => Box::new(zstd::Decoder::with_buffer(records.reader())?),
        _ => return Err(io::Error::other(format!("compression {codec} is unknown. Upgrade dedup-gate"))),
    })
}

impl Window {
    fn open(&mut self, stream: Box<dyn Read + Send>) {
        (self.stream, self.unread) = (Some(stream), 0..0);
        self.bytes.truncate(16 * BLOCK_BYTES);
        self.bytes.shrink_to(32 * BLOCK_BYTES);
    }

    #[inline]
    fn next_record(&mut self) -> io::Result<&[u8]> {
        loop {
            let mut rest = &self.bytes[self.unread.clone()];
            if let Some(Some(length)) = field(&mut rest).map(|record| record.map(<[u8]>::len)) {
                self.unread.start = self.unread.end - rest.len();
                return Ok(&self.bytes[self.unread.start - length..self.unread.start]);
            }
            self.refill()?;
        }
    }

    fn refill(&mut self) -> io::Result<()> {
        if self.unread.start > 0 {
            self.bytes.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        let room = self.unread.end..self.unread.end + BLOCK_BYTES;
        self.bytes.resize(self.bytes.len().max(room.end), 0);
        match self.stream.as_mut().map_or(Ok(0), |stream| stream.read(&mut self.bytes[room]))? {
            0 => return Err(io::Error::other("a batch ends before its last record")),
            count => self.unread.end += count,
        }
        Ok(())
    }
}

#[inline]
fn parse<'a>(
    mut bytes: &'a [u8],
    batch: &Header,
    most_headers: usize,
    headers: &'a mut HeadersBuf,
) -> Option<(i64, Record<'a>)> {
    let bytes = &mut bytes;
    let _attributes = bytes.split_off_first()?;
    let own_ms = batch.first_ms.wrapping_add(varint(bytes)?);
    let offset = batch.first_offset.checked_add(varint(bytes)?)?;
    let (key, value) = (field(bytes)?, field(bytes)?);
    headers.clear();
    match usize::try_from(varint(bytes)?).ok()? {
        count if count > most_headers => headers.push(Headers::TOO_MANY, None),
        count => {
            for _ in 0..count {
                headers.push(field(bytes)??, field(bytes)?);
            }
        }
    }
    let timestamp_ms = if batch.has(STAMPED_BY_BROKER) { batch.latest_ms } else { own_ms };
    Some((offset, Record { key, value, headers: headers.as_headers(), timestamp_ms }))
}

/// The outer `None` means that the bytes end too early.
#[inline]
fn field<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(varint(bytes)?) {
        Ok(length) => bytes.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

#[inline]
fn varint(bytes: &mut &[u8]) -> Option<i64> {
    let mut zigzag = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    None
}
