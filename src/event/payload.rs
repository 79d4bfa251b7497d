//! An event's data, or a record's whole value or key.

use std::borrow::Cow;
use std::ops::Range;

use super::json::{self, Canonical, FoundJson, Mark, Pointer, PointerTree, Walk, without_bom};
use super::media::{Label, unframed};
use super::{Field, Invalid, Record};

/// What a rule wants of a payload.
#[derive(Clone, Debug, Default)]
pub struct PayloadQuery {
    /// Whether anything is wanted at all.
    pub used: bool,
    /// Whether its canonical form is written.
    pub written: bool,
    pointers: Vec<Pointer>,
    excluded: Vec<Pointer>,
    tree: PointerTree,
}

impl PayloadQuery {
    /// Returns the slot to ask [`Payload::at`] for.
    pub fn want(&mut self, pointer: &Pointer) -> usize {
        self.pointers.iter().position(|known| known == pointer).unwrap_or_else(|| {
            self.pointers.push(pointer.clone());
            self.tree = PointerTree::new(&self.pointers, &self.excluded);
            self.pointers.len() - 1
        })
    }

    pub fn pointers(&self) -> &[Pointer] {
        &self.pointers
    }

    /// Asks for the canonical form, less `excluded`.
    pub fn write_without(&mut self, excluded: Vec<Pointer>) {
        self.written = true;
        self.tree = PointerTree::new(&self.pointers, &excluded);
        self.excluded = excluded;
    }

    pub(super) fn tree(&self) -> Option<&PointerTree> {
        Some(&self.tree)
    }

    #[inline]
    pub(super) fn slots(&self) -> Vec<Option<FoundJson>> {
        if self.pointers.is_empty() { Vec::new() } else { vec![None; self.pointers.len()] }
    }
}

/// An empty payload and a JSON `null` are none at all, since producers use both for that.
#[derive(Debug, Default)]
pub struct Payload<'a> {
    bytes: Cow<'a, [u8]>,
    /// Where the payload lies in `bytes`, unless there is none.
    whole: Option<Range<usize>>,
    is_json: bool,
    /// Set when pointers could not be followed, since the payload is not JSON.
    opaque: bool,
    found: Vec<Option<FoundJson>>,
}

impl<'a> Payload<'a> {
    pub fn of_value(record: &Record<'a>, query: &PayloadQuery, out: &mut Canonical) -> Result<Self, Invalid> {
        let label = Label::of(record.headers.get("content-type"));
        Self::read(record.value.unwrap_or_default().into(), label, query, out)
    }

    pub fn of_key(record: &Record<'a>, query: &PayloadQuery, out: &mut Canonical) -> Result<Self, Invalid> {
        Self::read(record.key.unwrap_or_default().into(), Label::Missing, query, out)
    }

    /// For JSON that is already read, with `found` counted from the start of `bytes`.
    #[inline]
    pub(super) fn of_json(bytes: Cow<'a, [u8]>, whole: Range<usize>, found: Vec<Option<FoundJson>>) -> Self {
        Self { bytes, whole: Some(whole), is_json: true, opaque: false, found }
    }

    /// Writes one item to `out` if the query asks for it and there is a payload.
    pub(super) fn read(
        bytes: Cow<'a, [u8]>,
        label: Label,
        query: &PayloadQuery,
        out: &mut Canonical,
    ) -> Result<Self, Invalid> {
        if bytes.is_empty() || !query.used {
            return Ok(Self::default());
        }
        // A rule that excludes fields says that the payload is JSON, whatever its label or frame.
        let json = unframed(&bytes);
        let plain_json = label != Label::Other && json.len() == without_bom(&bytes).len();
        let by_meaning = plain_json || !query.excluded.is_empty();
        let (start, written_from) = (bytes.len() - json.len(), out.end());
        let mut found = query.slots();
        let parsed = (by_meaning || !found.is_empty())
            && match (Walk { json, out, found: &mut found })
                .read_all(query.tree(), by_meaning && query.written)
            {
                Err(json::Error::TOO_DEEP) => return Err(Invalid::too_deep()),
                result => result.is_ok(),
            };
        for found in found.iter_mut().flatten() {
            if let FoundJson::At(range) = found {
                *range = start + range.start..start + range.end;
            }
        }
        if parsed && by_meaning {
            if json.trim_ascii() == b"null" {
                out.rewind(written_from);
                return Ok(Self::default());
            }
            let whole = bytes.len() - json.trim_ascii_start().len()..start + json.trim_ascii_end().len();
            return Ok(Self::of_json(bytes, whole, found));
        }
        if query.written {
            out.text(&bytes);
            if plain_json && label == Label::Json {
                out.mark(Mark::Malformed);
            }
        }
        Ok(Self { whole: Some(0..bytes.len()), bytes, is_json: false, opaque: !parsed, found })
    }

    #[inline]
    pub fn whole(&self) -> Option<Field<'_>> {
        let bytes = &self.bytes[self.whole.clone()?];
        Some(if self.is_json { Field::Json(bytes) } else { Field::Text(bytes) })
    }

    #[inline]
    pub fn at(&self, slot: usize) -> Option<Field<'_>> {
        Some(Field::Json(self.found.get(slot)?.as_ref()?.within(&self.bytes)))
    }

    pub fn is_opaque(&self) -> bool {
        self.opaque
    }
}
