//! The bytes that are hashed. Stored hashes depend on every detail here.
//!
//! Each item ends in a tag, so the form reads unambiguously from its end, and text can be written
//! before its length is known:
//!
//! ```text
//! text     bytes, length                 under 128 bytes; else bytes, 32-bit length, LONG_TEXT
//! number   spelling, 128 + length        under 64 bytes; else spelling, 32-bit length, LONG_NUMBER
//! array    Open, items, Array
//! object   Open, (name, item)*, Object   in a fixed order; or SHA-256 of the members, Digest
//! ```
//!
//! Avro and Protobuf add these. A map is an object in the order of its keys, with no digest.
//!
//! ```text
//! integer  magnitude, INTEGER + length   little-endian without high zeros; NEGATIVE_INTEGER below zero
//! float    64 bits, Float                unless it equals an integer
//! decimal  integer, integer, Scale       digits as a text in place of an integer past 64 bits
//! record   Open, items, 64 bits, Record  the set fields by name, and the sum of the names' fingerprints
//! named    item, name, TypeName          where the type's name counts
//! ```
//!
//! A large object is replaced by its digest. Otherwise each enclosing object would move its bytes
//! once more while sorting, and time would grow with depth times size.

use std::ops::Range;

use sha2::{Digest, Sha256};

use super::members::{self, ObjectMember};
use super::window::{ByteWindow, WIDTH};
use super::{Error, number, string};

const SHORT_TEXT: usize = 128;
const SHORT_NUMBER: usize = 64;
const LONG_TEXT: u8 = 0xc0;
const LONG_NUMBER: u8 = 0xc1;
const INTEGER: usize = 0xe0;
const NEGATIVE_INTEGER: usize = 0xf0;

/// Objects whose members take more bytes than this are replaced by their digest.
const LARGE_OBJECT: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub enum Mark {
    Null = 0xd0,
    False,
    True,
    Open,
    Array,
    Object,
    Digest,
    Absent,
    /// Follows the text of a `dataref`.
    Reference,
    /// Follows bytes that are declared JSON and are not.
    Malformed,
    Float,
    Scale,
    TypeName,
    Record,
}

/// A sequence of items. Offsets are 32 bits, which the limit on a record's size allows.
#[derive(Debug, Default)]
pub struct Canonical {
    bytes: Vec<u8>,
    /// Those of every object that is open, outermost first.
    members: Vec<ObjectMember>,
    sorted: Vec<u8>,
}

impl Canonical {
    /// [`Self::text_within`] is fastest for a shorter text, with this many bytes from its start.
    pub const CHUNK_BYTES: usize = 2 * WIDTH;

    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    pub fn end(&self) -> usize {
        self.bytes.len()
    }

    /// Goes back to an earlier [`Self::end`], outside any object.
    pub fn rewind(&mut self, end: usize) {
        self.bytes.truncate(end);
        self.members.clear();
    }

    /// Unlike [`Self::end`], this can be gone back to inside an object.
    pub(super) fn checkpoint(&self) -> (usize, usize) {
        (self.bytes.len(), self.members.len())
    }

    pub(super) fn restore(&mut self, (bytes, members): (usize, usize)) {
        self.bytes.truncate(bytes);
        self.members.truncate(members);
    }

    pub fn sha256(&self) -> [u8; 32] {
        Sha256::digest(&self.bytes).into()
    }

    #[inline(always)]
    pub fn mark(&mut self, mark: Mark) {
        self.bytes.push(mark as u8);
    }

    /// Any bytes. They equal a JSON string of the same text.
    #[inline]
    pub fn text(&mut self, text: &[u8]) {
        self.bytes.extend_from_slice(text);
        self.end_text(text.len());
    }

    /// The same as [`Self::text`] of `bytes[range]`.
    #[inline(always)]
    pub fn text_within(&mut self, bytes: &[u8], range: Range<usize>) {
        match bytes[range.start..].first_chunk::<{ Self::CHUNK_BYTES }>() {
            Some(chunk) if range.len() < chunk.len() => self.short_item(chunk, range.len(), range.len()),
            _ => self.text(&bytes[range]),
        }
    }

    #[inline(always)]
    pub fn integer(&mut self, is_negative: bool, magnitude: u64) {
        let length = (u64::BITS - magnitude.leading_zeros()).div_ceil(8) as usize;
        let tag = if is_negative { NEGATIVE_INTEGER } else { INTEGER };
        self.short_item(&u128::from(magnitude).to_le_bytes(), length, tag + length);
    }

    #[inline(always)]
    pub fn float(&mut self, value: f64) {
        let integer = value as i64;
        if integer as f64 == value && integer != i64::MAX {
            return self.integer(integer < 0, integer.unsigned_abs());
        }
        self.word(if value.is_nan() { u64::MAX } else { value.to_bits() }, Mark::Float);
    }

    #[inline(always)]
    pub fn word(&mut self, word: u64, mark: Mark) {
        let mut item = [mark as u8; 9];
        item[..8].copy_from_slice(&word.to_le_bytes());
        self.bytes.extend_from_slice(&item);
    }

    #[inline(always)]
    pub(super) fn string(&mut self, json: &[u8], at: usize) -> Result<usize, Error> {
        match string::short::<{ 2 * WIDTH }>(json, at) {
            Some((chunk, length)) => {
                self.short_item(chunk, length, length);
                Ok(at + length + 1)
            }
            None => self.any_string(json, at).map(|(end, _)| end),
        }
    }

    /// Also returns the length of the text.
    #[inline(always)]
    fn any_string(&mut self, json: &[u8], at: usize) -> Result<(usize, usize), Error> {
        let start = self.end();
        let end = string::append(json, at, &mut self.bytes)?;
        let length = self.end() - start;
        self.end_text(length);
        Ok((end, length))
    }

    #[inline(always)]
    pub(super) fn number(&mut self, json: &[u8], at: usize) -> Result<usize, Error> {
        let window = ByteWindow::at(json, at);
        if let Some((written, length)) = number::short(window) {
            self.short_item(&window.bytes(), length, SHORT_TEXT + length);
            return Ok(at + written);
        }
        let start = self.end();
        let end = number::append(json, at, &mut self.bytes)?;
        match self.end() - start {
            length @ ..SHORT_NUMBER => self.bytes.push((SHORT_TEXT + length) as u8),
            length => self.end_long(length, LONG_NUMBER),
        }
        Ok(end)
    }

    /// Copying a whole chunk and taking back the excess is faster than a copy of varying length.
    #[inline(always)]
    fn short_item<const N: usize>(&mut self, chunk: &[u8; N], length: usize, tag: usize) {
        let end = self.end() + length;
        self.bytes.extend_from_slice(chunk);
        self.bytes[end] = tag as u8;
        self.bytes.truncate(end + 1);
    }

    #[inline(always)]
    fn end_text(&mut self, length: usize) {
        if length < SHORT_TEXT { self.bytes.push(length as u8) } else { self.end_long(length, LONG_TEXT) }
    }

    #[cold]
    fn end_long(&mut self, length: usize, tag: u8) {
        self.bytes.extend_from_slice(&(length as u32).to_le_bytes());
        self.bytes.push(tag);
    }

    /// Returns what [`Self::close_object`] needs.
    #[inline(always)]
    pub(super) fn open_object(&mut self) -> usize {
        self.mark(Mark::Open);
        self.members.len()
    }

    /// Writes the name that starts at `at`, and returns it with the position after it.
    #[inline(always)]
    pub(super) fn open_member(&mut self, json: &[u8], at: usize) -> Result<(ObjectMember, usize), Error> {
        let start = self.end();
        if let Some((chunk, length)) = string::short::<WIDTH>(json, at) {
            self.short_item(chunk, length, length);
            return Ok((ObjectMember::new(start, ByteWindow::of(chunk), length), at + length + 1));
        }
        let (end, length) = self.any_string(json, at)?;
        Ok((ObjectMember::new(start, ByteWindow::at(&self.bytes, start), length), end))
    }

    #[inline(always)]
    pub(super) fn name(&self, member: &ObjectMember) -> &[u8] {
        member.name(&self.bytes)
    }

    #[inline(always)]
    pub(super) fn keep_member(&mut self, member: ObjectMember) {
        self.members.push(member.ending_at(self.end()));
    }

    pub(super) fn drop_member(&mut self, member: ObjectMember) {
        self.bytes.truncate(member.start());
    }

    pub(super) fn close_object(&mut self, first_member: usize) {
        let own = &mut self.members[first_member..];
        let start = own.first().map_or(self.bytes.len(), ObjectMember::start);
        let object = members::sort(own, &mut self.bytes, &mut self.sorted);
        self.members.truncate(first_member);
        if object.len() > LARGE_OBJECT {
            self.bytes.truncate(start - 1);
            self.bytes.extend_from_slice(&Sha256::digest(object));
            self.mark(Mark::Digest);
        } else {
            self.bytes.truncate(start);
            self.bytes.extend_from_slice(object);
            self.mark(Mark::Object);
        }
    }
}
