//! Reads the numbers and byte strings that Avro and Protobuf are made of.

use std::ops::Range;

/// Why a payload does not decode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    EndsEarly,
    BytesLeftOver,
    /// A number, tag or index that the format or the schema does not allow.
    BadValue,
    NoSuchMessage,
    /// The frame's indexes mean different messages to different serializers.
    AmbiguousMessage,
    TooDeep,
    TooLarge,
}

/// A range of bytes. Offsets are 32 bits, which the limits on records and schemas allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ByteSpan {
    start: u32,
    end: u32,
}

impl ByteSpan {
    #[inline(always)]
    pub fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

pub struct ByteCursor<'a> {
    /// From the payload's start, so that positions count from there.
    bytes: &'a [u8],
    at: usize,
}

impl<'a> ByteCursor<'a> {
    pub fn new(bytes: &'a [u8], at: usize) -> Self {
        Self { bytes, at }
    }

    /// A cursor over bytes that this one has passed.
    #[inline(always)]
    pub fn within(&self, span: ByteSpan) -> Self {
        Self::new(&self.bytes[..span.range().end], span.range().start)
    }

    #[inline(always)]
    pub fn position(&self) -> usize {
        self.at
    }

    #[inline(always)]
    pub fn remaining(&self) -> usize {
        self.bytes.len() - self.at
    }

    #[inline(always)]
    pub fn fixed<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let bytes = self.bytes[self.at..].first_chunk().ok_or(DecodeError::EndsEarly)?;
        self.at += N;
        Ok(*bytes)
    }

    #[inline(always)]
    pub fn span(&mut self, length: u64) -> Result<ByteSpan, DecodeError> {
        if length > self.remaining() as u64 {
            return Err(DecodeError::EndsEarly);
        }
        let start = self.at;
        self.at += length as usize;
        Ok(ByteSpan::new(start..self.at))
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, DecodeError> {
        let (mut value, mut shift) = (0, 0);
        loop {
            let byte = *self.bytes.get(self.at).ok_or(DecodeError::EndsEarly)?;
            self.at += 1;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return if shift == 63 && byte > 1 { Err(DecodeError::BadValue) } else { Ok(value) };
            }
            shift += 7;
            if shift > 63 {
                return Err(DecodeError::BadValue);
            }
        }
    }

    #[inline(always)]
    pub fn zigzag(&mut self) -> Result<i64, DecodeError> {
        self.varint().map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
    }

    /// A zigzag number that may not be negative: a length, a count or an index.
    #[inline(always)]
    pub fn natural(&mut self) -> Result<u64, DecodeError> {
        u64::try_from(self.zigzag()?).map_err(|_| DecodeError::BadValue)
    }
}
