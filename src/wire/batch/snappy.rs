//! Snappy as a stream. Java frames it in short blocks, but other clients make one block of a whole
//! batch, and the libraries decompress a block only whole.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};

use bytes::{Buf, Bytes};

use super::decoder::varint;

/// Two version numbers follow it, and then each block after its length.
const FRAMING: &[u8] = b"\x82SNAPPY\0";
const FRAMING_BYTES: usize = 16;
/// How much of a block's output is held at a time.
const NEAR_BYTES: usize = 4 << 20;
const PAGE_BYTES: usize = 1024;

pub struct SnappyDecoder {
    rest: Bytes,
    is_framed: bool,
    block: Box<dyn Read + Send>,
}

/// Holds the latest output, and of the earlier output only the pages that a copy reaches back to.
pub struct LongBlock {
    elements: Bytes,
    near_bytes: usize,
    near: Vec<u8>,
    /// Where `near` starts in the output. It is a whole number of pages.
    near_start: usize,
    far: BTreeMap<usize, Vec<u8>>,
    unread_from: usize,
}

enum Element {
    Literal(usize),
    Copy { distance: usize, length: usize },
}

impl SnappyDecoder {
    pub fn new(mut rest: Bytes) -> Self {
        let is_framed = rest.starts_with(FRAMING) && rest.len() >= FRAMING_BYTES;
        rest.advance(if is_framed { FRAMING_BYTES } else { 0 });
        Self { rest, is_framed, block: Box::new(io::empty()) }
    }

    fn open_block(&mut self) -> io::Result<()> {
        let length = if self.is_framed { self.rest.try_get_u32()? as usize } else { self.rest.len() };
        if length > self.rest.len() {
            return Err(damaged());
        }
        let block = self.rest.split_to(length);
        self.block = if snap::raw::decompress_len(&block)? <= NEAR_BYTES {
            Box::new(Cursor::new(snap::raw::Decoder::new().decompress_vec(&block)?))
        } else {
            Box::new(LongBlock::new(block, NEAR_BYTES).ok_or_else(damaged)?)
        };
        Ok(())
    }
}

impl Read for SnappyDecoder {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.block.read(out)? {
                0 if !self.rest.is_empty() && !out.is_empty() => self.open_block()?,
                count => return Ok(count),
            }
        }
    }
}

impl LongBlock {
    /// Checks the whole block, and finds the pages to keep. `near_bytes` is a whole number of pages.
    pub fn new(mut elements: Bytes, near_bytes: usize) -> Option<Self> {
        let declared = varint(|| elements.try_get_u8().ok())?;
        let (mut rest, mut end, mut far) = (&elements[..], 0_usize, BTreeMap::new());
        while !rest.is_empty() {
            end += match element(&mut rest)? {
                Element::Literal(length) => rest.split_off(..length)?.len(),
                Element::Copy { distance, length } => {
                    let start = end.checked_sub(distance).filter(|_| distance > 0)?;
                    if distance > near_bytes {
                        far.extend([start, start + length - 1].map(|at| (at / PAGE_BYTES, Vec::new())));
                    }
                    length
                }
            };
        }
        let block = Self { elements, near_bytes, near: Vec::new(), near_start: 0, far, unread_from: 0 };
        (end as u64 == declared).then_some(block)
    }

    fn forget_early_output(&mut self) {
        if self.near.len() < 2 * self.near_bytes {
            return;
        }
        let early = (self.near.len() - self.near_bytes) / PAGE_BYTES * PAGE_BYTES;
        let pages = self.near_start / PAGE_BYTES..(self.near_start + early) / PAGE_BYTES;
        for (page, bytes) in self.far.range_mut(pages) {
            *bytes = self.near[page * PAGE_BYTES - self.near_start..][..PAGE_BYTES].to_vec();
        }
        self.near.drain(..early);
        self.near_start += early;
    }

    fn decode_element(&mut self) -> Option<()> {
        match element(&mut self.elements)? {
            Element::Literal(length) => self.near.extend_from_slice(&self.elements.split_to(length)),
            Element::Copy { distance, length } => {
                let (start, end) = (self.near_start + self.near.len() - distance, self.near.len() + length);
                for at in (start..self.near_start).take(length) {
                    self.near.push(*self.far.get(&(at / PAGE_BYTES))?.get(at % PAGE_BYTES)?);
                }
                // A copy may overlap its own output, and then repeats it.
                let from = start.saturating_sub(self.near_start);
                while self.near.len() < end {
                    let count = (end - self.near.len()).min(self.near.len() - from);
                    self.near.extend_from_within(from..from + count);
                }
            }
        }
        Some(())
    }
}

impl Read for LongBlock {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.unread_from == self.near.len() {
            self.forget_early_output();
            self.unread_from = self.near.len();
            while self.near.len() - self.unread_from < out.len() && !self.elements.is_empty() {
                self.decode_element().ok_or_else(damaged)?;
            }
        }
        let count = (&self.near[self.unread_from..]).read(out)?;
        self.unread_from += count;
        Ok(count)
    }
}

/// A literal's bytes follow it.
fn element(bytes: &mut impl Buf) -> Option<Element> {
    let tag = usize::from(bytes.try_get_u8().ok()?);
    let mut number = |width| bytes.try_get_uint_le(width).ok().map(|number| number as usize);
    Some(match (tag & 3, tag >> 2) {
        (0, short @ ..60) => Element::Literal(short + 1),
        (0, long) => Element::Literal(number(long - 59)? + 1),
        (1, both) => Element::Copy { distance: (both >> 3) << 8 | number(1)?, length: (both & 7) + 4 },
        (2, length) => Element::Copy { distance: number(2)?, length: length + 1 },
        (_, length) => Element::Copy { distance: number(4)?, length: length + 1 },
    })
}

fn damaged() -> io::Error {
    io::Error::other("a snappy block is damaged")
}
