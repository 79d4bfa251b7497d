//! The flat table that a payload is decoded into.

use super::cursor::{ByteSpan, DecodeError};
use super::names::RecordShape;
use crate::event::json::MAX_DEPTH;

/// The limit on a payload's cells and the names that they stand for. A few bytes of Avro can hold billions
/// of nulls, so the limit on a record's size is not enough.
pub const MAX_DECODED_BYTES: usize = 64 << 20;

/// A longer decimal is not read as a number, since working out its digits takes quadratic time. PostgreSQL's
/// greatest declared precision needs 416.
pub const MAX_DECIMAL_BYTES: usize = 512;

/// One decoded value. Spans count from the payload's start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Datum {
    /// A field that is null or not set, and so the same as one that the schema lacks.
    #[default]
    Unset,
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Float(f32),
    Double(f64),
    Text(ByteSpan),
    Bytes(ByteSpan),
    Uuid(ByteSpan),
    /// An enum's symbol. Its span is in the schema's names.
    Symbol(ByteSpan),
    /// A big-endian two's complement number, and how many of its digits follow the point.
    Decimal(ByteSpan, i32),
    /// A count of units since 1970.
    Time(i64, TimeUnit),
    /// A Protobuf field that the schema lacks: its bytes with their tag, and its number.
    UnknownField(ByteSpan, u32),
    /// Its fields are the cells from `first`. `is_tagged` says that its type's name is part of its meaning.
    Record {
        shape: u32,
        first: u32,
        is_tagged: bool,
    },
    /// The value in `cell`, of an Avro type that only `name` tells from another. The name is in the schema's.
    Branch {
        name: ByteSpan,
        cell: u32,
    },
    /// A Protobuf message that stands for the value in `cell`. It keeps its fields, since a second occurrence
    /// of the message is merged into them.
    Wrapper {
        shape: u32,
        first: u32,
        cell: u32,
    },
    Array(CellList),
    /// The list holds the keys. Each value is in the cell after its key.
    Map(CellList),
    UnknownFields(CellList),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeUnit {
    /// The unit is ten to the power of this many nanoseconds.
    pub digits: u8,
    pub is_local: bool,
}

/// Cells that link to each other, since an element's own cells lie between it and the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CellList {
    first: u32,
    last: u32,
}

const END: u32 = u32::MAX;

impl CellList {
    pub const EMPTY: Self = Self { first: END, last: END };
}

#[derive(Clone, Copy, Debug)]
pub struct DatumCell {
    pub datum: Datum,
    next: u32,
}

#[derive(Debug)]
pub struct Cells {
    cells: Vec<DatumCell>,
    bytes_left: usize,
    depth: usize,
}

impl Cells {
    pub fn for_payload(bytes: usize) -> Self {
        Self {
            cells: Vec::with_capacity((16 + bytes / 4).min(1024)),
            bytes_left: MAX_DECODED_BYTES,
            depth: 0,
        }
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Datum {
        self.cells[index as usize].datum
    }

    /// The value that a Protobuf wrapper stands for, or `datum` itself.
    #[inline(always)]
    pub fn unwrapped(&self, datum: Datum) -> Datum {
        if let Datum::Wrapper { cell, .. } = datum { self.get(cell) } else { datum }
    }

    /// The value of an Avro branch without its name, or `datum` itself.
    #[inline(always)]
    pub fn unnamed(&self, mut datum: Datum) -> Datum {
        while let Datum::Branch { cell, .. } = datum {
            datum = self.get(cell);
        }
        datum
    }

    #[inline(always)]
    pub fn set(&mut self, index: u32, datum: Datum) {
        self.cells[index as usize].datum = datum;
    }

    #[inline(always)]
    pub fn fields(&self, shape: &RecordShape, first: u32) -> &[DatumCell] {
        &self.cells[first as usize..][..shape.fields.len()]
    }

    /// The index of each cell in the list.
    #[inline(always)]
    pub fn list(&self, list: CellList) -> impl Iterator<Item = u32> {
        let linked = |index: u32| (index != END).then_some(index);
        std::iter::successors(linked(list.first), move |&index| linked(self.cells[index as usize].next))
    }

    /// Adds the unset fields of a record, and returns the index of the first.
    #[inline(always)]
    pub fn add_record(&mut self, shape: &RecordShape) -> Result<u32, DecodeError> {
        self.spend(
            shape.fields.len() * size_of::<DatumCell>() + shape.name_bytes + shape.name.range().len(),
        )?;
        let first = self.cells.len();
        self.cells.resize(first + shape.fields.len(), DatumCell { datum: Datum::Unset, next: END });
        Ok(first as u32)
    }

    #[inline(always)]
    pub fn push(&mut self, list: &mut CellList, datum: Datum) -> Result<(), DecodeError> {
        let index = self.add(datum)?;
        match list.last {
            END => list.first = index,
            last => self.cells[last as usize].next = index,
        }
        list.last = index;
        Ok(())
    }

    #[inline(always)]
    pub fn push_entry(&mut self, map: &mut CellList, key: Datum, value: Datum) -> Result<(), DecodeError> {
        self.push(map, key)?;
        self.add(value).map(drop)
    }

    #[inline(always)]
    fn add(&mut self, datum: Datum) -> Result<u32, DecodeError> {
        self.spend(size_of::<DatumCell>())?;
        self.cells.push(DatumCell { datum, next: END });
        Ok(self.cells.len() as u32 - 1)
    }

    #[inline(always)]
    pub fn symbol(&mut self, name: ByteSpan) -> Result<Datum, DecodeError> {
        self.spend(name.range().len()).map(|()| Datum::Symbol(name))
    }

    pub fn branch(&mut self, name: ByteSpan, value: Datum) -> Result<Datum, DecodeError> {
        self.spend(name.range().len())?;
        Ok(Datum::Branch { name, cell: self.add(value)? })
    }

    pub fn wrapper(&mut self, shape: u32, first: u32, value: Datum) -> Result<Datum, DecodeError> {
        Ok(Datum::Wrapper { shape, first, cell: self.add(self.unwrapped(value))? })
    }

    /// Refuses a count of elements at once, before any is decoded.
    #[inline(always)]
    pub fn check_room(&self, count: u64) -> Result<(), DecodeError> {
        let fits = count <= (self.bytes_left / size_of::<DatumCell>()) as u64;
        if fits { Ok(()) } else { Err(DecodeError::TooLarge) }
    }

    #[inline(always)]
    fn spend(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(DecodeError::TooLarge)?;
        Ok(())
    }

    /// Goes one level deeper, until [`Self::leave`].
    #[inline(always)]
    pub fn enter(&mut self) -> Result<(), DecodeError> {
        self.depth += 1;
        if self.depth <= MAX_DEPTH { Ok(()) } else { Err(DecodeError::TooDeep) }
    }

    #[inline(always)]
    pub fn leave(&mut self) {
        self.depth -= 1;
    }
}
