//! White space, punctuation and errors.

use std::borrow::Cow;

use super::string;

/// The most arrays and objects that may enclose a value.
pub const MAX_DEPTH: usize = 512;

/// One word, so that a position or an error comes back in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(usize);

impl Error {
    pub const TOO_DEEP: Self = Self(usize::MAX);

    #[cold]
    pub(super) fn at(position: usize) -> Self {
        Self(position)
    }

    /// The offset of the first byte that does not fit the grammar.
    pub fn position(self) -> usize {
        self.0
    }
}

pub fn without_bom(json: &[u8]) -> &[u8] {
    json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json)
}

/// Whether `text` may be meant as an object or an array, also within layers of quotes.
pub fn starts_like_container(text: &[u8]) -> bool {
    let first = text.iter().find(|byte| !" \n\r\t\"\\\u{feff}".as_bytes().contains(byte));
    matches!(first, Some(b'{' | b'['))
}

/// The next byte that is not white space (0 at the end), and its position.
#[inline(always)]
pub fn token(json: &[u8], mut at: usize) -> (u8, usize) {
    loop {
        match json.get(at) {
            Some(&byte) if byte > b' ' => return (byte, at),
            Some(b' ' | b'\n' | b'\r' | b'\t') => at += 1,
            _ => return (0, at),
        }
    }
}

#[inline(always)]
pub(super) fn expect(json: &[u8], at: usize, wanted: u8) -> Result<usize, Error> {
    if json.get(at) == Some(&wanted) {
        return Ok(at + 1);
    }
    let (byte, at) = token(json, at);
    if byte == wanted { Ok(at + 1) } else { Err(Error::at(at)) }
}

pub fn expect_end(json: &[u8], at: usize) -> Result<(), Error> {
    let (_, at) = token(json, at);
    if at == json.len() { Ok(()) } else { Err(Error::at(at)) }
}

/// Calls `read` for each comma-separated item from just after the opening bracket up to `close`.
#[inline(always)]
pub(super) fn each_item(
    json: &[u8],
    at: usize,
    close: u8,
    mut read: impl FnMut(usize) -> Result<usize, Error>,
) -> Result<usize, Error> {
    let (first, mut at) = token(json, at);
    if first == close {
        return Ok(at + 1);
    }
    loop {
        match token(json, read(at)?) {
            (b',', comma) => at = comma + 1,
            (byte, end) if byte == close => return Ok(end + 1),
            (_, wrong) => return Err(Error::at(wrong)),
        }
    }
}

/// Calls `read` with the position of each element of the array at `at`.
#[inline(always)]
pub fn each_element(
    json: &[u8],
    at: usize,
    read: impl FnMut(usize) -> Result<usize, Error>,
) -> Result<usize, Error> {
    each_item(json, expect(json, at, b'[')?, b']', read)
}

/// Calls `read` with the name and the value's position of each member of the object at `at`.
#[inline(always)]
pub fn each_member(
    json: &[u8],
    at: usize,
    mut read: impl FnMut(Cow<[u8]>, usize) -> Result<usize, Error>,
) -> Result<usize, Error> {
    each_item(
        json,
        expect(json, at, b'{')?,
        b'}',
        #[inline(always)]
        |at| {
            let (name, at) = string::read(json, expect(json, at, b'"')?)?;
            read(name, expect(json, at, b':')?)
        },
    )
}
