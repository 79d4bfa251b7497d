//! A decoded payload, and the values that a rule's pointers found in it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;

use super::cells::{CellList, Cells, Datum, MAX_DECODED_BYTES};
use super::cursor::{ByteCursor, ByteSpan, DecodeError};
use super::names::{FieldShape, SchemaNames};
use super::{Schema, SchemaEncoding, SchemaFrame};
use crate::event::json::{self, Canonical, FoundJson, MAX_DEPTH, PointerTree, Walk};
use crate::event::{Field, Invalid};

/// It holds offsets into the payload, so each method takes the payload's `bytes` again.
#[derive(Debug)]
pub struct Decoded {
    schema: Arc<Schema>,
    cells: Cells,
    whole: FoundDatum,
    slots: Vec<FoundDatum>,
}

#[derive(Clone, Debug, Default)]
struct FoundDatum {
    datum: Datum,
    /// Whether it is the zero of a Protobuf field that was not written.
    is_default: bool,
    /// Made only when asked for, since hashing does not need it.
    json: OnceCell<Vec<u8>>,
}

/// A value that its schema declares to be a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SchemaTime {
    pub time_ns: i128,
    /// Whether it is a clock's reading in some zone, counted as if that were UTC.
    pub is_local: bool,
}

impl Decoded {
    /// `schema` is an Avro or a Protobuf schema.
    pub fn new(schema: Arc<Schema>, frame: SchemaFrame, bytes: &[u8]) -> Result<Self, Invalid> {
        let (mut input, mut cells) = (ByteCursor::new(bytes, frame.start), Cells::for_payload(bytes.len()));
        let (format, root) = match &schema.encoding {
            SchemaEncoding::Json => ("JSON", Err(DecodeError::BadValue)),
            SchemaEncoding::Avro(plan) => ("Avro", plan.decode(&schema.names, &mut input, &mut cells)),
            SchemaEncoding::Protobuf(plan) => {
                let message = match frame.header_rest {
                    Some(indexes) => plan.message(&mut ByteCursor::new(indexes, 0)),
                    None => plan.message(&mut input),
                };
                (
                    "Protobuf",
                    message.and_then(|message| plan.decode(message, &schema.names, &mut input, &mut cells)),
                )
            }
        };
        let datum = root.map_err(|error| undecodable(format, frame, error))?;
        Ok(Self { schema, cells, whole: FoundDatum { datum, ..FoundDatum::default() }, slots: Vec::new() })
    }

    pub fn is_null(&self) -> bool {
        self.whole.datum == Datum::Null
    }

    /// Follows the pointers. What they find inside a string that holds JSON goes to `found`.
    pub fn follow(
        &mut self,
        bytes: &[u8],
        tree: &PointerTree,
        found: &mut [Option<FoundJson>],
    ) -> Result<(), json::Error> {
        let mut slots = vec![FoundDatum::default(); found.len()];
        self.view(bytes).follow(self.whole.datum, tree, &mut slots, found)?;
        self.slots = slots;
        Ok(())
    }

    /// The value at `slot`, or the whole value, as it would stand in JSON.
    pub fn field<'a>(&'a self, bytes: &'a [u8], slot: Option<usize>) -> Option<Field<'a>> {
        let found = self.found(slot)?;
        Some(match self.cells.unnamed(found.datum) {
            Datum::Text(span) => Field::Text(&bytes[span.range()]),
            Datum::Symbol(name) => Field::Text(self.schema.names.get(name)),
            datum => Field::Json(found.json.get_or_init(|| self.view(bytes).json(datum))),
        })
    }

    pub fn is_default(&self, slot: usize) -> bool {
        self.found(Some(slot)).is_some_and(|found| found.is_default)
    }

    /// Whether the value at `slot` is a record, an array or a map that the payload holds.
    pub fn is_container(&self, slot: usize) -> bool {
        self.found(Some(slot)).is_some_and(|found| {
            let datum = self.cells.unnamed(found.datum);
            !found.is_default && matches!(datum, Datum::Record { .. } | Datum::Array(_) | Datum::Map(_))
        })
    }

    pub fn time(&self, bytes: &[u8], slot: Option<usize>) -> Option<SchemaTime> {
        self.view(bytes).time(self.cells.unnamed(self.found(slot)?.datum))
    }

    /// The hash of the value at `slot`, or of the whole value, if its JSON may leave out the name of a type.
    pub fn typed_digest(&self, bytes: &[u8], slot: Option<usize>) -> Option<[u8; 32]> {
        let (view, datum) = (self.view(bytes), self.found(slot)?.datum);
        let may_have_names =
            matches!(datum, Datum::Record { .. } | Datum::Branch { .. } | Datum::Array(_) | Datum::Map(_));
        (may_have_names && view.time(datum).is_none()).then(|| {
            let mut out = Canonical::with_capacity(128);
            view.write(datum, &PointerTree::default(), &mut [], &mut out);
            out.sha256()
        })
    }

    /// Writes the whole value. `found` is as long as for [`Self::follow`].
    pub fn write_whole(
        &self,
        bytes: &[u8],
        tree: &PointerTree,
        found: &mut [Option<FoundJson>],
        out: &mut Canonical,
    ) {
        self.view(bytes).write(self.whole.datum, tree, found, out);
    }

    /// Writes the value at `slot` unless its JSON says all about it, and says whether it did. Other values are
    /// left to be written as JSON, so that they equal the same value in a JSON record.
    pub fn write_parts(
        &self,
        bytes: &[u8],
        slot: Option<usize>,
        tree: &PointerTree,
        out: &mut Canonical,
    ) -> bool {
        self.found(slot).is_some_and(|found| self.view(bytes).write_chosen(found.datum, tree, out))
    }

    fn found(&self, slot: Option<usize>) -> Option<&FoundDatum> {
        slot.map_or(Some(&self.whole), |slot| self.slots.get(slot))
            .filter(|found| found.datum != Datum::Unset)
    }

    fn view<'a>(&'a self, bytes: &'a [u8]) -> DecodedView<'a> {
        DecodedView { bytes, names: &self.schema.names, cells: &self.cells }
    }
}

#[cold]
fn undecodable(format: &str, frame: SchemaFrame, error: DecodeError) -> Invalid {
    let (code, problem) = match error {
        DecodeError::EndsEarly => ("invalid-encoding", "ends too early".into()),
        DecodeError::BytesLeftOver => ("invalid-encoding", "has bytes left over".into()),
        DecodeError::BadValue => {
            ("invalid-encoding", "holds a length, tag or index that is not possible".into())
        }
        DecodeError::NoSuchMessage => {
            ("invalid-encoding", "names a message that the schema does not have".into())
        }
        DecodeError::AmbiguousMessage => (
            "invalid-encoding",
            "names a nested message by an index that could mean several, since serializers disagree on \
             whether map fields are counted. Declare the message at the top level of its .proto file"
                .into(),
        ),
        DecodeError::TooDeep => {
            ("too-deep", format!("is nested deeper than the limit of {MAX_DEPTH} levels"))
        }
        DecodeError::TooLarge => {
            ("too-large", format!("decodes to more than the limit of {MAX_DECODED_BYTES} bytes"))
        }
    };
    Invalid::new(code, format!("Read as {format} with schema {}, the payload {problem}", frame.id))
}

/// Records that the pointers in `tree` which found nothing were stopped by `obstacle`.
fn mark_unreadable(
    obstacle: &'static str,
    tree: &PointerTree,
    slots: &[FoundDatum],
    found: &mut [Option<FoundJson>],
) {
    for &slot in tree.slots_below.iter().filter(|&&slot| slots[slot].datum == Datum::Unset) {
        found[slot].get_or_insert(FoundJson::Unreadable(obstacle));
    }
}

/// Everything that a [`Datum`] refers to.
#[derive(Clone, Copy)]
pub(super) struct DecodedView<'a> {
    pub bytes: &'a [u8],
    pub names: &'a SchemaNames,
    pub cells: &'a Cells,
}

impl<'a> DecodedView<'a> {
    #[inline(always)]
    pub fn slice(&self, span: ByteSpan) -> &'a [u8] {
        &self.bytes[span.range()]
    }

    /// A record's fields, set or not, sorted by name.
    #[inline(always)]
    pub fn fields(&self, shape: u32, first: u32) -> impl Iterator<Item = (&'a FieldShape, Datum)> {
        let shape = &self.names.shapes[shape as usize];
        shape.fields.iter().zip(self.cells.fields(shape, first).iter().map(|cell| cell.datum))
    }

    /// A map's key as text, which a number or a boolean also is in JSON.
    pub fn key(&self, cell: u32) -> Cow<'a, [u8]> {
        match self.cells.get(cell) {
            Datum::Text(span) => self.slice(span).into(),
            other => self.json(other).into(),
        }
    }

    /// The part of `tree` for one field, under either of the field's names.
    #[inline(always)]
    pub fn below<'t>(
        &self,
        tree: &'t PointerTree,
        field: &FieldShape,
    ) -> impl Iterator<Item = &'t PointerTree> {
        let alias = field.alias.and_then(|alias| tree.member(self.names.get(alias)));
        tree.member(self.names.get(field.name)).into_iter().chain(alias)
    }

    pub fn time(&self, datum: Datum) -> Option<SchemaTime> {
        match datum {
            Datum::Time(count, unit) => Some(SchemaTime {
                time_ns: i128::from(count) * 10_i128.pow(unit.digits.into()),
                is_local: unit.is_local,
            }),
            Datum::Record { shape, first, .. } if self.names.shapes[shape as usize].is_timestamp => {
                let part_ns = |(field, datum): (&FieldShape, Datum)| match (self.names.get(field.name), datum)
                {
                    (b"seconds", Datum::Int(seconds)) => Some(i128::from(seconds) * 1_000_000_000),
                    (b"nanos", Datum::Int(nanos)) => Some(nanos.into()),
                    (_, Datum::Unset) => Some(0),
                    _ => None,
                };
                Some(SchemaTime {
                    time_ns: self.fields(shape, first).map(part_ns).sum::<Option<_>>()?,
                    is_local: false,
                })
            }
            _ => None,
        }
    }

    fn follow(
        &self,
        datum: Datum,
        tree: &PointerTree,
        slots: &mut [FoundDatum],
        found: &mut [Option<FoundJson>],
    ) -> Result<(), json::Error> {
        let datum = self.cells.unwrapped(datum);
        if let Some(slot) = tree.slot {
            slots[slot].datum = datum;
        }
        if tree.slots_below.is_empty() {
            return Ok(());
        }
        match self.cells.unnamed(datum) {
            Datum::Record { shape, first, .. } => {
                for (field, datum) in self.fields(shape, first) {
                    for tree in self.below(tree, field) {
                        let is_default = datum == Datum::Unset;
                        self.follow(if is_default { field.default } else { datum }, tree, slots, found)?;
                        if let Some(slot) = tree.slot {
                            slots[slot].is_default = is_default;
                        }
                    }
                }
                if self.is_any(shape, first) {
                    mark_unreadable(
                        "a google.protobuf.Any, which the gate does not decode",
                        tree,
                        slots,
                        found,
                    );
                }
            }
            Datum::Array(list) => {
                for (index, cell) in self.cells.list(list).enumerate() {
                    if let Some(tree) = tree.element(index) {
                        self.follow(self.cells.get(cell), tree, slots, found)?;
                    }
                }
            }
            Datum::Map(list) => {
                for (key, value) in self.entries(list) {
                    if let Some(tree) = tree.member(&key) {
                        self.follow(value, tree, slots, found)?;
                    }
                }
            }
            Datum::Text(span) | Datum::Bytes(span) => {
                let json = self.slice(span);
                let is_json =
                    Walk { json, out: &mut Canonical::default(), found }.read_embedded(tree, false)?;
                if !is_json && !json.is_empty() && matches!(datum, Datum::Bytes(_)) {
                    mark_unreadable("bytes that the gate cannot decode", tree, slots, found);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether the record is a `google.protobuf.Any` that holds a message. Its third field is for unknown fields.
    fn is_any(&self, shape: u32, first: u32) -> bool {
        let has =
            |name: &[u8]| self.fields(shape, first).find(|(field, _)| self.names.get(field.name) == name);
        self.names.shapes[shape as usize].fields.len() == 3
            && matches!(has(b"type_url"), Some((_, Datum::Text(_))))
            && has(b"value").is_some()
    }

    /// A map's entries sorted by key. Of those with one key, the last counts.
    pub fn entries(&self, map: CellList) -> Vec<(Cow<'a, [u8]>, Datum)> {
        let mut entries =
            Vec::from_iter(self.cells.list(map).map(|cell| (self.key(cell), self.cells.get(cell + 1))));
        entries.reverse();
        entries.sort_by(|(a, _), (b, _)| a.cmp(b));
        entries.dedup_by(|(a, _), (b, _)| a == b);
        entries
    }

    /// Sorted by number. Those of one number keep their order, since they may be a list.
    pub fn unknown_fields(&self, list: CellList) -> Vec<Datum> {
        let mut fields = Vec::from_iter(self.cells.list(list).map(|cell| self.cells.get(cell)));
        fields.sort_by_key(|field| if let Datum::UnknownField(_, number) = field { *number } else { 0 });
        fields
    }
}
