//! The pass over a value: checks it, finds the values that JSON Pointers name, and writes its canonical form.

use std::ops::Range;

use super::syntax::{each_item, expect};
use super::{
    Canonical, Error, MAX_DEPTH, Mark, PointerTree, each_element, each_member, expect_end, number,
    starts_like_container, string, token, without_bom,
};

pub struct Walk<'a> {
    pub json: &'a [u8],
    pub out: &'a mut Canonical,
    /// The value that each pointer found.
    pub found: &'a mut [Option<FoundJson>],
}

#[derive(Clone, Debug)]
pub enum FoundJson {
    At(Range<usize>),
    /// A value from inside a string, which the text holds only in escaped form.
    Copied(Box<[u8]>),
    /// The pointer stopped at something that may hold its value. The text says at what, for a message.
    Unreadable(&'static str),
}

impl FoundJson {
    /// `json` is the text that was walked.
    #[inline]
    pub fn within<'a>(&'a self, json: &'a [u8]) -> Option<&'a [u8]> {
        match self {
            Self::At(range) => Some(&json[range.clone()]),
            Self::Copied(copy) => Some(copy),
            Self::Unreadable(_) => None,
        }
    }
}

impl Walk<'_> {
    /// Reads the value at `at`, and writes it only if `write` is set.
    #[inline]
    pub fn read(&mut self, at: usize, tree: Option<&PointerTree>, write: bool) -> Result<usize, Error> {
        self.found.fill(None);
        let tree = tree.filter(|tree| !tree.is_empty());
        if write { self.child::<true>(at, tree, 0) } else { self.child::<false>(at, tree, 0) }
    }

    /// Reads one value that is the whole text. On an error it has written and found nothing.
    pub fn read_all(&mut self, tree: Option<&PointerTree>, write: bool) -> Result<(), Error> {
        let start = self.out.end();
        self.read(0, tree, write).and_then(|end| expect_end(self.json, end)).inspect_err(|_| {
            self.out.rewind(start);
            self.found.fill(None);
        })
    }

    /// Reads the whole text as the content of a string that pointers go into. See [`Self::embedded`].
    pub fn read_embedded(&mut self, tree: &PointerTree, write: bool) -> Result<bool, Error> {
        if write {
            self.embedded::<true>(self.json, tree, 0)
        } else {
            self.embedded::<false>(self.json, tree, 0)
        }
    }

    #[inline(always)]
    fn value<const WRITE: bool>(
        &mut self,
        at: usize,
        tree: Option<&PointerTree>,
        depth: usize,
    ) -> Result<usize, Error> {
        let json = self.json;
        match token(json, at) {
            (b'"', at) if WRITE => self.out.string(json, at + 1),
            (b'"', at) => string::skip(json, at + 1),
            (b'-' | b'0'..=b'9', at) if WRITE => self.out.number(json, at),
            (b'-' | b'0'..=b'9', at) => number::skip(json, at),
            (b'{' | b'[', _) if depth == MAX_DEPTH => Err(Error::TOO_DEEP),
            (b'{', at) if WRITE => self.write_object(at, tree, depth + 1),
            (b'{', at) => self.skip_object(at, tree, depth + 1),
            (b'[', at) => self.array::<WRITE>(at, tree, depth + 1),
            (_, at) => self.literal::<WRITE>(at),
        }
    }

    /// Reads a value that a pointer leads to or through.
    #[inline(never)]
    fn with_pointers<const WRITE: bool>(
        &mut self,
        at: usize,
        tree: &PointerTree,
        depth: usize,
    ) -> Result<usize, Error> {
        // Of members that share a name, a pointer follows the last.
        for &slot in &tree.slots_below {
            self.found[slot] = None;
        }
        let (_, start) = token(self.json, at);
        let end = if WRITE && !tree.excluded {
            self.value_or_embedded::<true>(start, tree, depth)?
        } else {
            self.value_or_embedded::<false>(start, tree, depth)?
        };
        if let Some(slot) = tree.slot {
            self.found[slot] = Some(FoundJson::At(start..end));
        }
        Ok(end)
    }

    #[inline(always)]
    fn value_or_embedded<const WRITE: bool>(
        &mut self,
        at: usize,
        tree: &PointerTree,
        depth: usize,
    ) -> Result<usize, Error> {
        if !tree.is_empty() && self.json.get(at) == Some(&b'"') {
            let (text, end) = string::read(self.json, at + 1)?;
            if self.embedded::<WRITE>(&text, tree, depth)? {
                return Ok(end);
            }
        }
        self.value::<WRITE>(at, Some(tree), depth)
    }

    /// Follows `tree` into a string's `text`, and says whether that is a JSON object or array. If not,
    /// nothing was written, and no value was found.
    #[inline(never)]
    fn embedded<const WRITE: bool>(
        &mut self,
        text: &[u8],
        tree: &PointerTree,
        depth: usize,
    ) -> Result<bool, Error> {
        if !starts_like_container(text) {
            return Ok(false);
        }
        // A producer that serializes an outbox's text again adds a second layer of quotes.
        let unquoted = string::unquote(without_bom(text).trim_ascii());
        let json = without_bom(unquoted.as_deref().unwrap_or(text));
        let checkpoint = self.out.checkpoint();
        let mut inner = Walk { json, out: self.out, found: self.found };
        let result = match token(json, 0) {
            (b'{' | b'[', _) => {
                inner.value::<WRITE>(0, Some(tree), depth).and_then(|end| expect_end(json, end))
            }
            (_, at) => Err(Error::at(at)),
        };
        for &slot in &tree.slots_below {
            self.found[slot] = match self.found[slot].take() {
                _ if result.is_err() => Some(FoundJson::Unreadable("a string that is not valid JSON")),
                Some(FoundJson::At(range)) => Some(FoundJson::Copied(json[range].into())),
                other => other,
            };
        }
        match result {
            Ok(()) => Ok(true),
            // If only exclusions go into the string, it can be compared as text.
            Err(Error::TOO_DEEP) if !tree.slots_below.is_empty() => Err(Error::TOO_DEEP),
            Err(_) => {
                self.out.restore(checkpoint);
                Ok(false)
            }
        }
    }

    #[inline(always)]
    fn child<const WRITE: bool>(
        &mut self,
        at: usize,
        tree: Option<&PointerTree>,
        depth: usize,
    ) -> Result<usize, Error> {
        match tree {
            None => self.value::<WRITE>(at, None, depth),
            Some(tree) => self.with_pointers::<WRITE>(at, tree, depth),
        }
    }

    fn literal<const WRITE: bool>(&mut self, at: usize) -> Result<usize, Error> {
        let (mark, length) = match self.json.get(at..).unwrap_or_default() {
            [b't', b'r', b'u', b'e', ..] => (Mark::True, 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Mark::False, 5),
            [b'n', b'u', b'l', b'l', ..] => (Mark::Null, 4),
            _ => return Err(Error::at(at)),
        };
        if WRITE {
            self.out.mark(mark);
        }
        Ok(at + length)
    }

    #[inline(never)]
    fn array<const WRITE: bool>(
        &mut self,
        at: usize,
        tree: Option<&PointerTree>,
        depth: usize,
    ) -> Result<usize, Error> {
        if WRITE {
            self.out.mark(Mark::Open);
        }
        let mut count = 0;
        let end = each_element(self.json, at, |at| {
            count += 1;
            self.child::<WRITE>(at, tree.and_then(|tree| tree.element(count - 1)), depth)
        })?;
        if WRITE {
            self.out.mark(Mark::Array);
        }
        Ok(end)
    }

    #[inline(never)]
    fn skip_object(&mut self, at: usize, tree: Option<&PointerTree>, depth: usize) -> Result<usize, Error> {
        each_member(self.json, at, |name, at| {
            self.child::<false>(at, tree.and_then(|tree| tree.member(&name)), depth)
        })
    }

    #[inline(never)]
    fn write_object(&mut self, at: usize, tree: Option<&PointerTree>, depth: usize) -> Result<usize, Error> {
        let json = self.json;
        let object = self.out.open_object();
        let end = each_item(json, at + 1, b'}', |at| {
            let (member, at) = self.out.open_member(json, expect(json, at, b'"')?)?;
            let tree = tree.and_then(|tree| tree.member(self.out.name(&member)));
            let end = self.child::<true>(expect(json, at, b':')?, tree, depth)?;
            if tree.is_some_and(|tree| tree.excluded) {
                self.out.drop_member(member);
            } else {
                self.out.keep_member(member);
            }
            Ok(end)
        })?;
        self.out.close_object(object);
        Ok(end)
    }
}

/// Checks the value at `at`, and returns its text.
#[inline(never)]
pub fn skip(json: &[u8], at: usize) -> Result<(&[u8], usize), Error> {
    let (_, start) = token(json, at);
    let end = Walk { json, out: &mut Canonical::default(), found: &mut [] }.read(start, None, false)?;
    Ok((&json[start..end], end))
}

impl Canonical {
    /// Writes a value that an earlier walk found, less what `excluded` points at.
    pub fn value(&mut self, json: &[u8], excluded: Option<&PointerTree>) {
        if (Walk { json, out: self, found: &mut [] }).read_all(excluded, true).is_err() {
            self.text(json);
            self.mark(Mark::Malformed);
        }
    }
}
