//! Avro's binary encoding, of one datum with no container.

mod branches;
mod compile;

use super::cells::{CellList, Cells, Datum, MAX_DECIMAL_BYTES, TimeUnit};
use super::cursor::{ByteCursor, ByteSpan, DecodeError};
use super::names::SchemaNames;

#[derive(Debug)]
pub struct AvroPlan {
    root: AvroType,
    /// By the index of their shapes. Each has its fields in the order written, with the index of their cells.
    records: Vec<Vec<(AvroType, u32)>>,
    enums: Vec<Vec<ByteSpan>>,
}

#[derive(Clone, Debug)]
enum AvroType {
    Null,
    Boolean,
    /// Also `int`, which is written alike.
    Long,
    Timestamp(TimeUnit),
    Float,
    Double,
    String,
    /// `bytes`, or a `fixed` of this size.
    Binary(Option<u64>, BinaryMeaning),
    Enum(usize),
    Record(u32),
    Array(Box<AvroType>),
    Map(Box<AvroType>),
    Union(Vec<AvroType>),
    /// A type whose name is part of its values' meaning.
    Named(ByteSpan, Box<AvroType>),
}

#[derive(Clone, Copy, Debug)]
enum BinaryMeaning {
    Bytes,
    Uuid,
    Decimal { scale: u16 },
}

impl AvroPlan {
    pub fn decode(
        &self,
        names: &SchemaNames,
        input: &mut ByteCursor,
        cells: &mut Cells,
    ) -> Result<Datum, DecodeError> {
        // Confluent's serializers write a payload of plain `bytes` with no length.
        if let AvroType::Binary(None, BinaryMeaning::Bytes) = self.root {
            return input.span(input.remaining() as u64).map(Datum::Bytes);
        }
        let datum = AvroDecoder { plan: self, names, cells }.value(&self.root, input)?;
        if input.remaining() == 0 { Ok(datum) } else { Err(DecodeError::BytesLeftOver) }
    }
}

struct AvroDecoder<'a> {
    plan: &'a AvroPlan,
    names: &'a SchemaNames,
    cells: &'a mut Cells,
}

impl AvroDecoder<'_> {
    #[inline(always)]
    fn value(&mut self, mut of: &AvroType, input: &mut ByteCursor) -> Result<Datum, DecodeError> {
        loop {
            return Ok(match of {
                AvroType::Union(branches) => {
                    of = pick(branches, input)?;
                    continue;
                }
                AvroType::Null => Datum::Null,
                AvroType::Boolean => match input.fixed()? {
                    [byte @ (0 | 1)] => Datum::Bool(byte == 1),
                    _ => return Err(DecodeError::BadValue),
                },
                AvroType::Long => Datum::Int(input.zigzag()?),
                AvroType::Timestamp(unit) => Datum::Time(input.zigzag()?, *unit),
                AvroType::Float => Datum::Float(f32::from_le_bytes(input.fixed()?)),
                AvroType::Double => Datum::Double(f64::from_le_bytes(input.fixed()?)),
                AvroType::String => Datum::Text(sized(None, input)?),
                AvroType::Binary(size, meaning) => binary(sized(*size, input)?, *meaning),
                AvroType::Enum(index) => self.cells.symbol(*pick(&self.plan.enums[*index], input)?)?,
                AvroType::Named(name, of) => self.named(*name, of, input)?,
                // A record's name always counts, so that it hashes alike in a union of any size and outside one.
                &AvroType::Record(shape) => {
                    Datum::Record { shape, first: self.record(shape, input)?, is_tagged: true }
                }
                AvroType::Array(items) => Datum::Array(self.blocks(items, false, input)?),
                AvroType::Map(values) => Datum::Map(self.blocks(values, true, input)?),
            });
        }
    }

    #[inline(never)]
    fn named(&mut self, name: ByteSpan, of: &AvroType, input: &mut ByteCursor) -> Result<Datum, DecodeError> {
        self.cells.enter()?;
        let value = self.value(of, input)?;
        self.cells.leave();
        self.cells.branch(name, value)
    }

    /// Returns the index of the record's first cell.
    #[inline(never)]
    fn record(&mut self, shape: u32, input: &mut ByteCursor) -> Result<u32, DecodeError> {
        self.cells.enter()?;
        let first = self.cells.add_record(&self.names.shapes[shape as usize])?;
        for (of, cell) in &self.plan.records[shape as usize] {
            match self.value(of, input)? {
                Datum::Null => {}
                datum => self.cells.set(first + cell, datum),
            }
        }
        self.cells.leave();
        Ok(first)
    }

    /// The elements of an array, or the entries of a map.
    #[inline(never)]
    fn blocks(
        &mut self,
        of: &AvroType,
        has_keys: bool,
        input: &mut ByteCursor,
    ) -> Result<CellList, DecodeError> {
        self.cells.enter()?;
        let mut list = CellList::EMPTY;
        while let count @ (..=-1 | 1..) = input.zigzag()? {
            if count < 0 {
                // The block's size in bytes, for readers that skip it.
                input.natural()?;
            }
            self.cells.check_room(count.unsigned_abs())?;
            for _ in 0..count.unsigned_abs() {
                let key = has_keys.then(|| sized(None, input)).transpose()?;
                let value = self.value(of, input)?;
                match key {
                    Some(key) => self.cells.push_entry(&mut list, Datum::Text(key), value)?,
                    None => self.cells.push(&mut list, value)?,
                }
            }
        }
        self.cells.leave();
        Ok(list)
    }
}

/// Reads an index into `choices`.
#[inline(always)]
fn pick<'a, T>(choices: &'a [T], input: &mut ByteCursor) -> Result<&'a T, DecodeError> {
    usize::try_from(input.natural()?).ok().and_then(|index| choices.get(index)).ok_or(DecodeError::BadValue)
}

#[inline(always)]
fn sized(fixed_size: Option<u64>, input: &mut ByteCursor) -> Result<ByteSpan, DecodeError> {
    let length = fixed_size.map_or_else(|| input.natural(), Ok)?;
    input.span(length)
}

fn binary(span: ByteSpan, meaning: BinaryMeaning) -> Datum {
    match (meaning, span.range().len()) {
        (BinaryMeaning::Uuid, 16) => Datum::Uuid(span),
        (BinaryMeaning::Decimal { scale }, ..=MAX_DECIMAL_BYTES) => Datum::Decimal(span, scale.into()),
        _ => Datum::Bytes(span),
    }
}
