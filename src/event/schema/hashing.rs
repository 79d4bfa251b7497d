//! Writes a decoded value's canonical form. Stored hashes depend on every detail here.
//!
//! Avro and Protobuf share the form, and a number counts by its value whatever its type's width.
//! An Avro timestamp counts as its number of milliseconds, which may have a fraction.

use std::cmp::max_by_key;

use super::cells::{CellList, Datum};
use super::cursor::ByteSpan;
use super::decoded::DecodedView;
use super::json_text::decimal_digits;
use crate::event::json::{Canonical, FoundJson, Mark, PointerTree, Walk};

/// A millisecond is ten to the power of this many nanoseconds.
const MILLISECOND_DIGITS: i64 = 6;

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

    /// Writes a value that a pointer chose, and says whether it did. It leaves those that hash as their JSON.
    pub fn write_chosen(self, datum: Datum, tree: &PointerTree, out: &mut Canonical) -> bool {
        match datum {
            Datum::Record { .. }
            | Datum::Branch { .. }
            | Datum::Array(_)
            | Datum::Map(_)
            | Datum::Text(_)
            | Datum::Bytes(_) => self.write(datum, tree, &mut [], out),
            Datum::Float(value) => return self.write_chosen(Datum::Double(value.into()), tree, out),
            Datum::Double(value) if value.is_finite() => out.value(&self.json(datum), None),
            Datum::Double(value) => out.float(value),
            Datum::Time(count, unit) => out
                .value(format!("{count}e-{}", MILLISECOND_DIGITS - i64::from(unit.digits)).as_bytes(), None),
            _ => return false,
        }
        true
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
            Datum::Int(value) => self.out.integer(value < 0, value.unsigned_abs()),
            Datum::Time(count, unit) => self.scaled(count, MILLISECOND_DIGITS - i64::from(unit.digits)),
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
            Datum::Decimal(span, scale) => self.decimal(view.slice(span), scale.into()),
            Datum::Record { shape, first, is_tagged } => self.record(shape, first, is_tagged, tree),
            Datum::Branch { name, cell } => {
                self.cell(cell, tree);
                self.type_name(name);
            }
            Datum::Wrapper { cell, .. } => self.cell(cell, tree),
            Datum::Array(list) => self.array(list, tree),
            Datum::Map(list) => self.map(list, tree),
            Datum::UnknownFields(list) => self.unknown_fields(list),
        }
    }

    #[inline(never)]
    fn cell(&mut self, cell: u32, tree: Option<&PointerTree>) {
        self.value(self.view.cells.get(cell), tree);
    }

    #[inline(always)]
    fn type_name(&mut self, name: ByteSpan) {
        self.out.text_within(&self.view.names.text, name.range());
        self.out.mark(Mark::TypeName);
    }

    #[inline(never)]
    fn record(&mut self, shape: u32, first: u32, is_tagged: bool, tree: Option<&PointerTree>) {
        let view = self.view;
        let mut names = 0_u64;
        self.out.mark(Mark::Open);
        for (field, datum) in view.fields(shape, first) {
            if matches!(datum, Datum::Unset) {
                continue;
            }
            let mut below = None;
            let of_both_names;
            if let Some(tree) = tree {
                let mut trees = view.below(tree, field);
                below = match (trees.next(), trees.next()) {
                    // A rule may use both of a field's names. The pointers that exclude something matter here.
                    (Some(one), Some(other)) if one.excludes_below && other.excludes_below => {
                        of_both_names = Box::new(PointerTree::excluding_all(&[one, other]));
                        Some(&*of_both_names)
                    }
                    (Some(one), Some(other)) => {
                        Some(max_by_key(one, other, |tree| (tree.excluded, tree.excludes_below)))
                    }
                    (only, _) => only,
                };
                if below.is_some_and(|tree| tree.excluded) {
                    continue;
                }
            }
            names = names.wrapping_add(field.fingerprint);
            self.value(datum, below);
        }
        self.out.word(names, Mark::Record);
        if is_tagged {
            self.type_name(view.names.shapes[shape as usize].name);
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

    #[inline(never)]
    fn decimal(&mut self, bytes: &[u8], scale: i64) {
        let sign = if bytes.first().is_some_and(|byte| *byte >= 0x80) { -1 } else { 0 };
        let small =
            bytes.iter().try_fold(sign, |sum: i64, &byte| Some(sum.checked_mul(256)? | i64::from(byte)));
        match small {
            Some(unscaled) if scale >= 0 || unscaled == 0 => self.scaled(unscaled, scale),
            _ => self.long_decimal(&decimal_digits(bytes), scale),
        }
    }

    /// A number that fits 64 bits at some other scale is written as it would be at that scale.
    fn long_decimal(&mut self, digits: &str, scale: i64) {
        let significant = digits.trim_end_matches('0');
        let scale = scale - (digits.len() - significant.len()) as i64;
        let factor = u32::try_from(-scale.min(0)).ok().and_then(|zeros| 10_i64.checked_pow(zeros));
        if let Some(unscaled) = factor.and_then(|factor| factor.checked_mul(significant.parse().ok()?)) {
            return self.scaled(unscaled, scale.max(0));
        }
        self.out.text(significant.as_bytes());
        self.out.integer(scale < 0, scale.unsigned_abs());
        self.out.mark(Mark::Scale);
    }

    /// The scale does not count: 12.50 equals 12.5.
    #[inline]
    fn scaled(&mut self, mut unscaled: i64, mut scale: i64) {
        if unscaled == 0 {
            scale = 0;
        }
        while scale > 0 && unscaled % 10 == 0 {
            unscaled /= 10;
            scale -= 1;
        }
        self.out.integer(unscaled < 0, unscaled.unsigned_abs());
        if scale > 0 {
            self.out.integer(false, scale.unsigned_abs());
            self.out.mark(Mark::Scale);
        }
    }
}
