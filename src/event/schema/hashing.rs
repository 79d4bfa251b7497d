//! Writes a decoded value's canonical form. Stored hashes depend on every detail here.
//!
//! Avro and Protobuf share the form, and a number counts by its value whatever its type's width.

use super::cells::{CellList, Datum};
use super::decoded::DecodedView;
use crate::event::json::{Canonical, FoundJson, Mark, PointerTree, Walk};

impl DecodedView<'_> {
    /// Leaves out what `tree` excludes. `found` has room for the tree's slots.
    pub fn write(
        self,
        datum: Datum,
        tree: &PointerTree,
        found: &mut [Option<FoundJson>],
        out: &mut Canonical,
    ) {
        DatumWriter { view: self, found, out }.value(datum, Some(tree).filter(|tree| !tree.is_empty()));
    }
}

struct DatumWriter<'a> {
    view: DecodedView<'a>,
    found: &'a mut [Option<FoundJson>],
    out: &'a mut Canonical,
}

impl DatumWriter<'_> {
    #[inline(always)]
    fn value(&mut self, datum: Datum, tree: Option<&PointerTree>) {
        let view = &self.view;
        match datum {
            Datum::Unset | Datum::Null => self.out.mark(Mark::Null),
            Datum::Bool(value) => self.out.mark(if value { Mark::True } else { Mark::False }),
            Datum::Int(value) | Datum::Time(value, _) => self.out.integer(value < 0, value.unsigned_abs()),
            Datum::Uint(value) => self.out.integer(false, value),
            Datum::Float(value) => self.out.float(value.into()),
            Datum::Double(value) => self.out.float(value),
            Datum::Text(span) | Datum::Bytes(span) => {
                if !tree.is_some_and(|tree| self.embedded(self.view.slice(span), tree)) {
                    self.out.text_within(self.view.bytes, span.range());
                }
            }
            Datum::Uuid(span) | Datum::UnknownField(span, _) => {
                self.out.text_within(view.bytes, span.range())
            }
            Datum::Symbol(name) => self.out.text_within(&view.names.text, name.range()),
            Datum::Decimal(span, scale) => self.decimal(datum, view.slice(span), scale),
            Datum::Record { shape, first, is_tagged } => self.record(shape, first, is_tagged, tree),
            Datum::Array(list) => self.array(list, tree),
            Datum::Map(list) => self.map(list, tree),
            Datum::UnknownFields(list) => self.unknown_fields(list),
        }
    }

    #[inline(never)]
    fn record(&mut self, shape: u32, first: u32, is_tagged: bool, tree: Option<&PointerTree>) {
        let view = self.view;
        self.out.mark(Mark::Open);
        for (field, datum) in view.fields(shape, first) {
            if matches!(datum, Datum::Unset) {
                continue;
            }
            let mut below = None;
            if let Some(tree) = tree {
                // A rule may use both of a field's names. The pointers that exclude something matter here.
                below = view.below(tree, field).max_by_key(|tree| (tree.excluded, tree.excludes_below));
                if below.is_some_and(|tree| tree.excluded) {
                    continue;
                }
            }
            self.out.text_within(&view.names.text, field.name.range());
            self.value(datum, below);
        }
        self.out.mark(Mark::Object);
        if is_tagged {
            self.out.text_within(&view.names.text, view.names.shapes[shape as usize].name.range());
            self.out.mark(Mark::TypeName);
        }
    }

    #[inline(never)]
    fn array(&mut self, list: CellList, tree: Option<&PointerTree>) {
        let cells = self.view.cells;
        self.out.mark(Mark::Open);
        for (index, cell) in cells.list(list).enumerate() {
            let below = tree.and_then(|tree| tree.element(index));
            if !below.is_some_and(|tree| tree.excluded) {
                self.value(cells.get(cell), below);
            }
        }
        self.out.mark(Mark::Array);
    }

    #[inline(never)]
    fn map(&mut self, list: CellList, tree: Option<&PointerTree>) {
        self.out.mark(Mark::Open);
        for (key, value) in self.view.entries(list) {
            let below = tree.and_then(|tree| tree.member(&key));
            if !below.is_some_and(|tree| tree.excluded) {
                self.out.text(&key);
                self.value(value, below);
            }
        }
        self.out.mark(Mark::Object);
    }

    #[inline(never)]
    fn unknown_fields(&mut self, list: CellList) {
        self.out.mark(Mark::Open);
        self.view.unknown_fields(list).into_iter().for_each(|field| self.value(field, None));
        self.out.mark(Mark::Array);
    }

    /// Writes `text` as the JSON that it holds, if pointers go on into it and it holds any.
    #[inline(never)]
    fn embedded(&mut self, text: &[u8], tree: &PointerTree) -> bool {
        !tree.is_empty()
            && Walk { json: text, out: self.out, found: self.found }.read_embedded(tree, true) == Ok(true)
    }

    /// The scale does not count: 12.50 equals 12.5.
    #[inline(never)]
    fn decimal(&mut self, datum: Datum, bytes: &[u8], mut scale: u16) {
        let sign = if bytes.first().is_some_and(|byte| *byte >= 0x80) { -1 } else { 0 };
        let small =
            bytes.iter().try_fold(sign, |sum: i64, &byte| Some(sum.checked_mul(256)? | i64::from(byte)));
        let Some(mut unscaled) = small else { return self.out.value(&self.view.json(datum), None) };
        if unscaled == 0 {
            scale = 0;
        }
        while scale > 0 && unscaled % 10 == 0 {
            unscaled /= 10;
            scale -= 1;
        }
        self.out.integer(unscaled < 0, unscaled.unsigned_abs());
        if scale > 0 {
            self.out.integer(false, scale.into());
            self.out.mark(Mark::Scale);
        }
    }
}
