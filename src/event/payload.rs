//! An event's data, or a record's whole value or key.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::json::{self, Canonical, FoundJson, Mark, Pointer, PointerTree, Walk, without_bom};
use super::media::{Label, unframed};
use super::schema::{Decoded, SchemaFrame, SchemaSource, SchemaTime};
use super::{Field, Headers, Invalid, Record};

/// What a rule wants of a payload.
#[derive(Clone, Debug, Default)]
pub struct PayloadQuery {
    /// Whether anything is wanted at all.
    pub used: bool,
    /// Whether its canonical form is written.
    pub written: bool,
    /// Without them, a payload in a registry's framing is only bytes, or JSON after a prefix.
    pub schemas: Option<Arc<dyn SchemaSource>>,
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

    /// The header that holds the payload's schema id. It is looked for only when it can be used.
    #[inline]
    pub(super) fn schema_header<'a>(&self, headers: Headers<'a>, name: &str) -> Option<&'a [u8]> {
        self.schemas.as_ref().and_then(|_| headers.get(name))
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
    /// For Avro and Protobuf.
    decoded: Option<Box<Decoded>>,
}

impl<'a> Payload<'a> {
    pub fn of_value(record: &Record<'a>, query: &PayloadQuery, out: &mut Canonical) -> Result<Self, Invalid> {
        let label = Label::of(record.headers.get("content-type"));
        Self::of_labelled_value(record, label, query, out)
    }

    #[inline]
    pub(super) fn of_labelled_value(
        record: &Record<'a>,
        label: Label,
        query: &PayloadQuery,
        out: &mut Canonical,
    ) -> Result<Self, Invalid> {
        let header = record.value.and(query.schema_header(record.headers, SchemaFrame::VALUE_HEADER));
        Self::read(record.value.unwrap_or_default().into(), label, header, query, out)
    }

    pub fn of_key(record: &Record<'a>, query: &PayloadQuery, out: &mut Canonical) -> Result<Self, Invalid> {
        let header = record.key.and(query.schema_header(record.headers, SchemaFrame::KEY_HEADER));
        Self::read(record.key.unwrap_or_default().into(), Label::Missing, header, query, out)
    }

    /// For JSON that is already read, with `found` counted from the start of `bytes`.
    #[inline]
    pub(super) fn of_json(bytes: Cow<'a, [u8]>, whole: Range<usize>, found: Vec<Option<FoundJson>>) -> Self {
        Self { bytes, whole: Some(whole), is_json: true, opaque: false, found, decoded: None }
    }

    /// Writes one item to `out` if the query asks for it and there is a payload.
    pub(super) fn read(
        bytes: Cow<'a, [u8]>,
        label: Label,
        schema_header: Option<&[u8]>,
        query: &PayloadQuery,
        out: &mut Canonical,
    ) -> Result<Self, Invalid> {
        if !query.used {
            return Ok(Self::default());
        }
        if let Some(schemas) = &query.schemas
            && let Some(frame) = SchemaFrame::find(schema_header, &bytes)?
        {
            let schema = schemas.schema(frame.id)?;
            if schema.is_json() {
                return Self::read_json_after(frame, bytes, query, out);
            }
            return Self::of_decoded(Decoded::new(schema, frame, &bytes)?.into(), bytes, query, out);
        }
        Self::read_without_schema(bytes, label, query, out)
    }

    fn read_json_after(
        frame: SchemaFrame,
        bytes: Cow<'a, [u8]>,
        query: &PayloadQuery,
        out: &mut Canonical,
    ) -> Result<Self, Invalid> {
        let json = match bytes {
            Cow::Borrowed(bytes) => Cow::Borrowed(&bytes[frame.start..]),
            Cow::Owned(bytes) => Cow::Owned(bytes[frame.start..].into()),
        };
        Self::read_without_schema(json, Label::Json, query, out)
    }

    fn of_decoded(
        mut decoded: Box<Decoded>,
        bytes: Cow<'a, [u8]>,
        query: &PayloadQuery,
        out: &mut Canonical,
    ) -> Result<Self, Invalid> {
        if decoded.is_null() {
            return Ok(Self::default());
        }
        let mut found = query.slots();
        decoded.follow(&bytes, &query.tree, &mut found).map_err(|_| Invalid::too_deep())?;
        if query.written {
            decoded.write_whole(&bytes, &query.tree, &mut found, out);
        }
        Ok(Self {
            whole: Some(0..bytes.len()),
            bytes,
            is_json: false,
            opaque: false,
            found,
            decoded: Some(decoded),
        })
    }

    #[inline(always)]
    fn read_without_schema(
        bytes: Cow<'a, [u8]>,
        label: Label,
        query: &PayloadQuery,
        out: &mut Canonical,
    ) -> Result<Self, Invalid> {
        if bytes.is_empty() {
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
        Ok(Self { whole: Some(0..bytes.len()), bytes, is_json: false, opaque: !parsed, found, decoded: None })
    }

    #[inline]
    pub fn is_absent(&self) -> bool {
        self.whole.is_none()
    }

    #[inline]
    pub fn whole(&self) -> Option<Field<'_>> {
        if let Some(decoded) = &self.decoded {
            return decoded.field(&self.bytes, None);
        }
        let bytes = &self.bytes[self.whole.clone()?];
        Some(if self.is_json { Field::Json(bytes) } else { Field::Text(bytes) })
    }

    #[inline]
    pub fn at(&self, slot: usize) -> Option<Field<'_>> {
        match self.found.get(slot)? {
            Some(found) => found.within(&self.bytes).map(Field::Json),
            None => self.decoded.as_ref()?.field(&self.bytes, Some(slot)),
        }
    }

    /// What the pointer of `slot` could not go into, if that may hold its value.
    pub fn obstacle(&self, slot: usize) -> Option<&'static str> {
        if let Some(FoundJson::Unreadable(what)) = self.found.get(slot)? { Some(what) } else { None }
    }

    /// Whether [`Self::at`] gives the zero of a Protobuf field that the record does not hold.
    pub fn is_default(&self, slot: usize) -> bool {
        self.decoded.as_ref().is_some_and(|decoded| decoded.is_default(slot))
    }

    /// Whether `slot` holds a decoded record, array or map, which [`Self::at`] would have to write out as JSON.
    pub fn is_decoded_container(&self, slot: usize) -> bool {
        self.decoded.as_ref().is_some_and(|decoded| decoded.is_container(slot))
    }

    /// The value at `slot`, or the whole value, if its schema says that it is a time.
    #[inline]
    pub fn schema_time(&self, slot: Option<usize>) -> Option<SchemaTime> {
        self.decoded.as_ref()?.time(&self.bytes, slot)
    }

    /// The hash of a decoded value at `slot`, or of the whole value, if its JSON may leave out a type's name.
    #[inline]
    pub fn typed_digest(&self, slot: Option<usize>) -> Option<[u8; 32]> {
        self.decoded.as_ref()?.typed_digest(&self.bytes, slot)
    }

    /// Writes the value at `slot`, or the whole value, less what `tree` excludes. False if there is none.
    pub fn write(&self, slot: Option<usize>, tree: &PointerTree, out: &mut Canonical) -> bool {
        // An unset field must hash as it did before it was added to the schema.
        if slot.is_some_and(|slot| self.is_default(slot)) {
            return false;
        }
        if self.decoded.as_ref().is_some_and(|decoded| decoded.write_parts(&self.bytes, slot, tree, out)) {
            return true;
        }
        match slot.map_or_else(|| self.whole(), |slot| self.at(slot)) {
            Some(Field::Json(json)) => out.value(json, Some(tree)),
            Some(Field::Text(text)) => out.text(text),
            None => return false,
        }
        true
    }

    pub fn is_opaque(&self) -> bool {
        self.opaque
    }
}
