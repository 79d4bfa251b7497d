//! The bytes that are hashed. Stored hashes depend on every detail here.
//!
//! Each item ends in a tag, so the form reads unambiguously from its end, and text can be written
//! before its length is known:
//!
//! ```text
//! text     bytes, length                 under 128 bytes; else bytes, 32-bit length, LONG_TEXT
//! number   spelling, 128 + length        under 64 bytes; else spelling, 32-bit length, LONG_NUMBER
//! array    Open, items, Array
//! object   Open, (name, item)*, Object   sorted by name; or SHA-256 of the members, Digest
//! ```
//!
//! A large object is replaced by its digest. Otherwise each enclosing object would move its bytes
//! once more while sorting, and time would grow with depth times size.

use sha2::{Digest, Sha256};

use super::string::{self, WINDOW};
use super::{Error, number};

const SHORT_TEXT: usize = 128;
const SHORT_NUMBER: usize = 64;
const LONG_TEXT: u8 = 0xc0;
const LONG_NUMBER: u8 = 0xc1;

/// Objects whose members take more bytes than this are replaced by their digest.
const LARGE_OBJECT: usize = 1024;

/// Most members move in one copy of this fixed size.
const STRIDE: usize = 48;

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
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    /// Made from the name, so that sorting rarely needs the name itself.
    key: u64,
    start: u32,
    name_end: u32,
    end: u32,
}

/// A sequence of items. Offsets are 32 bits, which the limit on a record's size allows.
#[derive(Debug, Default)]
pub struct Canonical {
    bytes: Vec<u8>,
    /// Those of every object that is open, outermost first.
    members: Vec<Member>,
    sorted: Vec<u8>,
}

impl Canonical {
    pub fn end(&self) -> usize {
        self.bytes.len()
    }

    /// Goes back to an earlier [`Self::end`], outside any object.
    pub fn rewind(&mut self, end: usize) {
        self.bytes.truncate(end);
        self.members.clear();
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

    #[inline(always)]
    pub(super) fn string(&mut self, json: &[u8], at: usize) -> Result<usize, Error> {
        let start = self.end();
        let end = string::append(json, at, &mut self.bytes)?;
        self.end_text(self.end() - start);
        Ok(end)
    }

    #[inline(always)]
    pub(super) fn number(&mut self, json: &[u8], at: usize) -> Result<usize, Error> {
        let start = self.end();
        let end = number::append(json, at, &mut self.bytes)?;
        match self.end() - start {
            length @ ..SHORT_NUMBER => self.bytes.push((SHORT_TEXT + length) as u8),
            length => self.end_long(length, LONG_NUMBER),
        }
        Ok(end)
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
    pub(super) fn open_member(&mut self, json: &[u8], at: usize) -> Result<(Member, usize), Error> {
        let start = self.end();
        let end = string::append(json, at, &mut self.bytes)?;
        let name_end = self.end();
        let length = name_end - start;
        let unescaped = end - 1 - at == length;
        let head = if unescaped { string::window(json, at) } else { string::window(&self.bytes, start) };
        self.end_text(length);
        Ok((
            Member { key: sort_key(head, length), start: start as u32, name_end: name_end as u32, end: 0 },
            end,
        ))
    }

    #[inline(always)]
    pub(super) fn name(&self, member: &Member) -> &[u8] {
        member.name(&self.bytes)
    }

    #[inline(always)]
    pub(super) fn keep_member(&mut self, member: Member) {
        self.members.push(Member { end: self.end() as u32, ..member });
    }

    pub(super) fn drop_member(&mut self, member: Member) {
        self.bytes.truncate(member.start as usize);
    }

    /// Members of one name all count, and keep their order.
    pub(super) fn close_object(&mut self, first_member: usize) {
        let Self { bytes, members, sorted } = self;
        let own = &mut members[first_member..];
        let start = own.first().map_or(bytes.len(), |first| first.start as usize);
        own.sort_unstable_by(|a, b| {
            a.key.cmp(&b.key).then_with(|| (a.name(bytes), a.start).cmp(&(b.name(bytes), b.start)))
        });
        bytes.extend_from_slice(&[0; STRIDE]);
        sorted.clear();
        for member in own {
            member.copy(bytes, sorted);
        }
        members.truncate(first_member);
        if sorted.len() > LARGE_OBJECT {
            bytes.truncate(start - 1);
            bytes.extend_from_slice(&Sha256::digest(sorted));
            self.mark(Mark::Digest);
        } else {
            bytes.truncate(start);
            bytes.extend_from_slice(sorted);
            self.mark(Mark::Object);
        }
    }
}

impl Member {
    fn name<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.start as usize..self.name_end as usize]
    }

    /// `bytes` has [`STRIDE`] spare bytes at its end.
    #[inline(always)]
    fn copy(&self, bytes: &[u8], out: &mut Vec<u8>) {
        let (start, length) = (self.start as usize, (self.end - self.start) as usize);
        if length <= STRIDE {
            let end = out.len() + length;
            out.extend_from_slice(&bytes[start..start + STRIDE]);
            out.truncate(end);
        } else {
            out.extend_from_slice(&bytes[start..start + length]);
        }
    }
}

/// Folds a name's length and its first sixteen bytes into one word. Any fixed order will do.
#[inline(always)]
fn sort_key(head: [u8; WINDOW], length: usize) -> u64 {
    let own_bytes =
        string::window(const { [[0xff; WINDOW], [0; WINDOW]].as_flattened() }, WINDOW - length.min(WINDOW));
    let head = u128::from_le_bytes(head) & u128::from_le_bytes(own_bytes);
    (head as u64).wrapping_add(((head >> 64) as u64 ^ length as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}
