//! The part of a decompressed batch that is in memory.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use super::LARGE_RECORD_BYTES;
use super::decoder::{malformed, number, read_number};

const BLOCK_BYTES: usize = 64 << 10;
/// A record's length may be wrong, so no more than this is reserved before its bytes have come.
const MOST_RESERVED_BYTES: usize = 20 << 20;

#[derive(Default)]
pub struct ReadBuffer {
    stream: Option<Box<dyn Read + Send>>,
    bytes: Vec<u8>,
    unread: Range<usize>,
}

impl ReadBuffer {
    pub fn open(&mut self, stream: Box<dyn Read + Send>) {
        (self.stream, self.unread) = (Some(stream), 0..0);
    }

    #[inline]
    pub fn next_length(&mut self) -> io::Result<usize> {
        let mut rest = &self.bytes[self.unread.clone()];
        let length = match number(&mut rest) {
            Some(length) => {
                self.unread.start = self.unread.end - rest.len();
                length
            }
            None => read_number(self)?,
        };
        if (0..=i32::MAX.into()).contains(&length) { Ok(length as usize) } else { Err(malformed()) }
    }

    #[inline]
    pub fn next_bytes(&mut self, length: usize) -> io::Result<&[u8]> {
        while self.unread.len() < length {
            self.refill(length)?;
        }
        self.unread.start += length;
        Ok(&self.bytes[self.unread.start - length..self.unread.start])
    }

    pub fn shrink(&mut self) {
        self.bytes = self.bytes[self.unread.clone()].to_vec();
        self.unread = 0..self.bytes.len();
    }

    fn refill(&mut self, wanted: usize) -> io::Result<()> {
        if self.unread.start > 0 {
            self.bytes.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if wanted > LARGE_RECORD_BYTES {
            // Growing by steps would leave each smaller buffer behind for a while.
            let capacity = wanted.min(MOST_RESERVED_BYTES) + BLOCK_BYTES;
            self.bytes.reserve_exact(capacity.saturating_sub(self.bytes.len()));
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

impl Read for ReadBuffer {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for ReadBuffer {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty() {
            self.refill(1)?;
        }
        Ok(&self.bytes[self.unread.clone()])
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.unread.start += count;
    }
}
