//! JSON strings. Each function starts just after the opening quote.
//!
//! Bytes that are not UTF-8 pass as they are, and a lone surrogate becomes the three bytes that
//! UTF-8 would give it, so such text still compares exactly.

use std::borrow::Cow;

use super::Error;
use super::window::{ByteWindow, WIDTH};

/// The first `N` bytes and the length of a string that ends within them and has no escapes.
///
/// Most strings are such, and finding their end without a loop leaves no branch to mispredict.
#[inline(always)]
pub(super) fn short<const N: usize>(json: &[u8], at: usize) -> Option<(&[u8; N], usize)> {
    let chunk: &[u8; N] = json.get(at..)?.first_chunk()?;
    let (mut quotes, mut awkward) = (0_u64, 0_u64);
    for (index, window) in chunk.as_chunks().0.iter().map(ByteWindow::of).enumerate() {
        quotes |= u64::from(window.equal(b'"')) << (index * WIDTH);
        awkward |= u64::from(window.awkward()) << (index * WIDTH);
    }
    let before_quote = quotes.wrapping_sub(1) & !quotes;
    let length = quotes.trailing_zeros() as usize;
    (length < N && awkward & before_quote == 0).then_some((chunk, length))
}

#[inline(always)]
fn specials(window: ByteWindow) -> u32 {
    window.equal(b'"') | window.awkward()
}

#[inline(always)]
fn next_special(json: &[u8], mut at: usize) -> usize {
    loop {
        match specials(ByteWindow::at(json, at)) {
            0 => at += WIDTH,
            found => return at + found.trailing_zeros() as usize,
        }
    }
}

/// The string's text, if it has no escapes. It is quickest for one of under `N` bytes.
#[inline(always)]
pub fn plain<const N: usize>(json: &[u8], at: usize) -> Option<(&[u8], usize)> {
    let text =
        short::<N>(json, at).map(|(chunk, length)| &chunk[..length]).or_else(|| long_plain(json, at))?;
    Some((text, at + text.len() + 1))
}

#[inline(never)]
fn long_plain(json: &[u8], at: usize) -> Option<&[u8]> {
    json.get(at..=next_special(json, at))?.strip_suffix(b"\"")
}

#[inline(always)]
pub fn read(json: &[u8], at: usize) -> Result<(Cow<'_, [u8]>, usize), Error> {
    match plain::<WIDTH>(json, at) {
        Some((text, end)) => Ok((Cow::Borrowed(text), end)),
        None => read_escaped(json, at),
    }
}

#[inline(never)]
fn read_escaped(json: &[u8], at: usize) -> Result<(Cow<'_, [u8]>, usize), Error> {
    let mut text = Vec::with_capacity(4 * WIDTH);
    let end = append(json, at, &mut text)?;
    Ok((Cow::Owned(text), end))
}

/// The text of `json` if that is one string with its quotes, and nothing else.
pub fn unquote(json: &[u8]) -> Option<Cow<'_, [u8]>> {
    let (text, end) = read(json.strip_prefix(b"\"")?, 0).ok()?;
    (end + 1 == json.len()).then_some(text)
}

#[inline(always)]
pub(super) fn skip(json: &[u8], mut at: usize) -> Result<usize, Error> {
    loop {
        at = next_special(json, at);
        if json.get(at) == Some(&b'"') {
            return Ok(at + 1);
        }
        (_, at) = escape(json, at)?;
    }
}

/// Appends the string's text to `out`.
#[inline(never)]
pub(super) fn append(json: &[u8], mut at: usize, out: &mut Vec<u8>) -> Result<usize, Error> {
    loop {
        // Copying a whole window and taking back the excess is faster than a copy of varying length.
        let (window, length) = (ByteWindow::at(json, at), out.len());
        out.extend_from_slice(&window.bytes());
        let found = specials(window);
        if found == 0 {
            at += WIDTH;
            continue;
        }
        let plain = found.trailing_zeros() as usize;
        out.truncate(length + plain);
        at += plain;
        if json.get(at) == Some(&b'"') {
            return Ok(at + 1);
        }
        at = append_escapes(json, at, out)?;
    }
}

#[inline]
fn append_escapes(json: &[u8], mut at: usize, out: &mut Vec<u8>) -> Result<usize, Error> {
    loop {
        let code;
        (code, at) = escape(json, at)?;
        let tail = |shift: u32| 0x80 | (code >> shift) as u8 & 0x3f;
        match code {
            0..0x80 => out.push(code as u8),
            0x80..0x800 => out.extend_from_slice(&[0xc0 | (code >> 6) as u8, tail(0)]),
            0x800..0x1_0000 => out.extend_from_slice(&[0xe0 | (code >> 12) as u8, tail(6), tail(0)]),
            _ => out.extend_from_slice(&[0xf0 | (code >> 18) as u8, tail(12), tail(6), tail(0)]),
        }
        if json.get(at) != Some(&b'\\') {
            return Ok(at);
        }
    }
}

/// The code point that the escape at `at` stands for.
#[inline]
fn escape(json: &[u8], at: usize) -> Result<(u32, usize), Error> {
    let byte = match json.get(at..at + 2) {
        Some(&[b'\\', byte @ (b'"' | b'\\' | b'/')]) => byte,
        Some(b"\\n") => b'\n',
        Some(b"\\r") => b'\r',
        Some(b"\\t") => b'\t',
        Some(b"\\b") => 0x08,
        Some(b"\\f") => 0x0c,
        _ => return unicode_escape(json, at).ok_or_else(|| Error::at(at.min(json.len()))),
    };
    Ok((byte.into(), at + 2))
}

fn unicode_escape(json: &[u8], at: usize) -> Option<(u32, usize)> {
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
    };
    let first = unit(at)?;
    if (0xd800..0xdc00).contains(&first)
        && let Some(second @ 0xdc00..0xe000) = unit(at + 6)
    {
        return Some((0x1_0000 + ((first - 0xd800) << 10) + (second - 0xdc00), at + 12));
    }
    Some((first, at + 6))
}

/// Appends `text` as a JSON string.
#[inline]
pub fn append_quoted(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in text {
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            0..0x20 => out.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}
