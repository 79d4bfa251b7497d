//! Protobuf's wire format.

mod compile;
mod files;
mod wrappers;

use prost_types::field_descriptor_proto::Type;

use super::cells::{CellList, Cells, Datum};
use super::cursor::{ByteCursor, ByteSpan, DecodeError};
use super::names::SchemaNames;
use wrappers::WrapperKind;

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const GROUP_START: u64 = 3;
const GROUP_END: u64 = 4;
const FIXED_32: u64 = 5;

#[derive(Debug, Default)]
pub struct ProtobufPlan {
    /// By the index of their shapes.
    messages: Vec<MessagePlan>,
    /// The messages at the top of the schema's own file.
    top_level: Vec<u32>,
    /// Each has its symbols sorted by number.
    enums: Vec<Vec<(i32, ByteSpan)>>,
}

#[derive(Debug, Default)]
struct MessagePlan {
    /// Sorted by number.
    fields: Vec<FieldPlan>,
    /// The cell for the fields that the schema lacks.
    unknown_cell: u32,
    /// The cells of each `oneof`.
    oneofs: Vec<Vec<u32>>,
    /// The messages that a frame's indexes choose from, within this one.
    nested: Vec<Result<u32, DecodeError>>,
    is_map_entry: bool,
    wrapper: Option<WrapperKind>,
}

#[derive(Debug)]
struct FieldPlan {
    number: u64,
    cell: u32,
    of: FieldType,
    /// The wire type of one value.
    wire_type: u64,
    presence: FieldPresence,
    /// The value that proto3 leaves out.
    zero: Datum,
}

#[derive(Clone, Copy, Debug)]
enum FieldType {
    Scalar(Type),
    Enum(usize),
    Message(u32),
    /// `google.protobuf.NullValue`.
    Null,
    /// A message or enum that registries have built in, and the gate has not.
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FieldPresence {
    /// Zero is the same as not set.
    Implicit,
    Explicit,
    OneOf(usize),
    Repeated,
    Map,
}

impl ProtobufPlan {
    /// Reads a frame's message indexes, and returns the message that they lead to.
    pub fn message(&self, indexes: &mut ByteCursor) -> Result<u32, DecodeError> {
        let count = indexes.natural()?;
        let first = if count == 0 { 0 } else { indexes.natural()? };
        let mut message = at(&self.top_level, first)?;
        for _ in 1..count {
            let nested = &self.messages[message as usize].nested;
            message = at(nested, indexes.natural()?)??;
        }
        Ok(message)
    }

    pub fn decode(
        &self,
        message: u32,
        names: &SchemaNames,
        input: &mut ByteCursor,
        cells: &mut Cells,
    ) -> Result<Datum, DecodeError> {
        Ok(
            match (ProtobufDecoder { plan: self, names, cells }).message(
                message,
                Datum::Unset,
                None,
                input,
            )? {
                // Two event types can have the same fields. Below the top, the field's name tells them apart.
                Datum::Record { shape, first, .. } => Datum::Record { shape, first, is_tagged: true },
                wrapper => cells.unwrapped(wrapper),
            },
        )
    }
}

fn at<T: Copy>(choices: &[T], index: u64) -> Result<T, DecodeError> {
    usize::try_from(index)
        .ok()
        .and_then(|index| choices.get(index).copied())
        .ok_or(DecodeError::NoSuchMessage)
}

impl MessagePlan {
    #[inline(always)]
    fn field(&self, number: u64) -> Option<&FieldPlan> {
        // Most messages number their fields from 1 with no gaps.
        let usual = self.fields.get(number as usize - 1).filter(|field| field.number == number);
        usual.or_else(|| {
            self.fields.get(self.fields.binary_search_by_key(&number, |field| field.number).ok()?)
        })
    }
}

struct ProtobufDecoder<'a> {
    plan: &'a ProtobufPlan,
    names: &'a SchemaNames,
    cells: &'a mut Cells,
}

impl ProtobufDecoder<'_> {
    /// Reads to the input's end, or to the end of the group of this number. A message that occurs again
    /// is merged into the `earlier` one.
    #[inline(never)]
    fn message(
        &mut self,
        shape: u32,
        earlier: Datum,
        group: Option<u64>,
        input: &mut ByteCursor,
    ) -> Result<Datum, DecodeError> {
        self.cells.enter()?;
        let plan = &self.plan.messages[shape as usize];
        let first = match earlier {
            Datum::Record { first, shape: of, .. } | Datum::Wrapper { first, shape: of, .. }
                if of == shape =>
            {
                first
            }
            _ => self.cells.add_record(&self.names.shapes[shape as usize])?,
        };
        loop {
            let start = input.position();
            let Some((number, wire_type)) = next_tag(group, input)? else { break };
            match plan.field(number) {
                Some(field) if field.accepts(wire_type) => {
                    self.field(plan, field, first, wire_type, input)?
                }
                _ => {
                    self.skip(number, wire_type, input)?;
                    let unknown = Datum::UnknownField(ByteSpan::new(start..input.position()), number as u32);
                    let mut list = self.list_at(first + plan.unknown_cell);
                    self.cells.push(&mut list, unknown)?;
                    self.cells.set(first + plan.unknown_cell, Datum::UnknownFields(list));
                }
            }
        }
        self.cells.leave();
        match plan.wrapper.and_then(|kind| kind.value(plan, first, self.cells)) {
            Some(value) => self.cells.wrapper(shape, first, value),
            None => Ok(Datum::Record { shape, first, is_tagged: false }),
        }
    }

    #[inline(always)]
    fn field(
        &mut self,
        message: &MessagePlan,
        field: &FieldPlan,
        first: u32,
        wire_type: u64,
        input: &mut ByteCursor,
    ) -> Result<(), DecodeError> {
        let cell = first + field.cell;
        let datum = match field.presence {
            FieldPresence::Repeated => self.elements(field, self.list_at(cell), wire_type, input)?,
            FieldPresence::Map => self.entry(field, self.list_at(cell), input)?,
            presence => match (self.value(field, self.cells.get(cell), wire_type, input)?, presence) {
                (datum, FieldPresence::Implicit) if field.is_zero(datum) => Datum::Unset,
                (datum, FieldPresence::OneOf(oneof)) => {
                    message.oneofs[oneof]
                        .iter()
                        .for_each(|other| self.cells.set(first + other, Datum::Unset));
                    datum
                }
                (datum, _) => datum,
            },
        };
        self.cells.set(cell, datum);
        Ok(())
    }

    /// One element, or a packed run of them.
    #[inline(never)]
    fn elements(
        &mut self,
        field: &FieldPlan,
        mut list: CellList,
        wire_type: u64,
        input: &mut ByteCursor,
    ) -> Result<Datum, DecodeError> {
        if wire_type == DELIMITED && field.wire_type != DELIMITED {
            let span = delimited(input)?;
            let mut packed = input.within(span);
            while packed.remaining() > 0 {
                let element = self.value(field, Datum::Unset, field.wire_type, &mut packed)?;
                self.cells.push(&mut list, element)?;
            }
        } else {
            let element = self.value(field, Datum::Unset, wire_type, input)?;
            self.cells.push(&mut list, element)?;
        }
        Ok(if list == CellList::EMPTY { Datum::Unset } else { Datum::Array(list) })
    }

    #[inline(never)]
    fn entry(
        &mut self,
        field: &FieldPlan,
        mut map: CellList,
        input: &mut ByteCursor,
    ) -> Result<Datum, DecodeError> {
        let Datum::Record { shape, first, .. } = self.value(field, Datum::Unset, field.wire_type, input)?
        else {
            return Err(DecodeError::BadValue);
        };
        let [key, value] = &self.plan.messages[shape as usize].fields[..] else {
            return Err(DecodeError::BadValue);
        };
        let mut read = |field: &FieldPlan| match (self.cells.get(first + field.cell), field.of) {
            (Datum::Unset, FieldType::Message(shape)) => {
                self.message(shape, Datum::Unset, None, &mut ByteCursor::new(&[], 0))
            }
            (Datum::Unset, _) => self.zero(field),
            (datum, _) => Ok(datum),
        };
        let (key, value) = (read(key)?, read(value)?);
        self.cells.push_entry(&mut map, key, value)?;
        Ok(Datum::Map(map))
    }

    fn zero(&mut self, field: &FieldPlan) -> Result<Datum, DecodeError> {
        if let Datum::Symbol(name) = field.zero { self.cells.symbol(name) } else { Ok(field.zero) }
    }

    #[inline(always)]
    fn value(
        &mut self,
        field: &FieldPlan,
        earlier: Datum,
        wire_type: u64,
        input: &mut ByteCursor,
    ) -> Result<Datum, DecodeError> {
        match field.of {
            FieldType::Scalar(of) => scalar(of, input),
            FieldType::Enum(index) => {
                let (symbols, number) = (&self.plan.enums[index], input.varint()? as i32);
                match symbols.binary_search_by_key(&number, |(number, _)| *number) {
                    Ok(found) => self.cells.symbol(symbols[found].1),
                    Err(_) => Ok(Datum::Int(number.into())),
                }
            }
            FieldType::Message(shape) if wire_type == GROUP_START => {
                self.message(shape, earlier, Some(field.number), input)
            }
            FieldType::Message(shape) => {
                let span = delimited(input)?;
                self.message(shape, earlier, None, &mut input.within(span))
            }
            FieldType::Null => input.varint().map(|_| Datum::Null),
            FieldType::Opaque => scalar(if wire_type == VARINT { Type::Int64 } else { Type::Bytes }, input),
        }
    }

    #[inline(always)]
    fn list_at(&self, cell: u32) -> CellList {
        match self.cells.get(cell) {
            Datum::Array(list) | Datum::Map(list) | Datum::UnknownFields(list) => list,
            _ => CellList::EMPTY,
        }
    }

    #[inline(never)]
    fn skip(&mut self, number: u64, wire_type: u64, input: &mut ByteCursor) -> Result<(), DecodeError> {
        match wire_type {
            VARINT => input.varint().map(drop),
            FIXED_64 => input.span(8).map(drop),
            FIXED_32 => input.span(4).map(drop),
            DELIMITED => delimited(input).map(drop),
            GROUP_START => {
                self.cells.enter()?;
                while let Some((inner, wire_type)) = next_tag(Some(number), input)? {
                    self.skip(inner, wire_type, input)?;
                }
                self.cells.leave();
                Ok(())
            }
            _ => Err(DecodeError::BadValue),
        }
    }
}

impl FieldPlan {
    /// A value of another wire type is an unknown field, as in Protobuf's own parsers.
    #[inline(always)]
    fn accepts(&self, wire_type: u64) -> bool {
        let may_be_packed = self.presence == FieldPresence::Repeated && self.wire_type != GROUP_START;
        wire_type == self.wire_type
            || wire_type == DELIMITED && may_be_packed
            || wire_type == VARINT && matches!(self.of, FieldType::Opaque)
    }

    #[inline(always)]
    fn is_zero(&self, datum: Datum) -> bool {
        match datum {
            Datum::Text(span) | Datum::Bytes(span) => span.range().is_empty(),
            Datum::Int(value) => value == 0,
            _ => datum == self.zero,
        }
    }
}

/// The next field's number and wire type, or `None` at the end of the message or of the `group`.
#[inline(always)]
fn next_tag(group: Option<u64>, input: &mut ByteCursor) -> Result<Option<(u64, u64)>, DecodeError> {
    if group.is_none() && input.remaining() == 0 {
        return Ok(None);
    }
    let tag = input.varint()?;
    match (tag >> 3, tag & 7) {
        (number, GROUP_END) if Some(number) == group => Ok(None),
        (number @ 1..0x2000_0000, wire_type) => Ok(Some((number, wire_type))),
        _ => Err(DecodeError::BadValue),
    }
}

#[inline(always)]
fn delimited(input: &mut ByteCursor) -> Result<ByteSpan, DecodeError> {
    let length = input.varint()?;
    input.span(length)
}

#[inline(always)]
fn scalar(of: Type, input: &mut ByteCursor) -> Result<Datum, DecodeError> {
    Ok(match of {
        Type::Double => Datum::Double(f64::from_le_bytes(input.fixed()?)),
        Type::Float => Datum::Float(f32::from_le_bytes(input.fixed()?)),
        Type::Int64 => Datum::Int(input.varint()? as i64),
        Type::Int32 | Type::Enum => Datum::Int((input.varint()? as i32).into()),
        Type::Uint64 => Datum::Uint(input.varint()?),
        Type::Uint32 => Datum::Uint((input.varint()? as u32).into()),
        Type::Sint32 | Type::Sint64 => Datum::Int(input.zigzag()?),
        Type::Fixed64 => Datum::Uint(u64::from_le_bytes(input.fixed()?)),
        Type::Fixed32 => Datum::Uint(u32::from_le_bytes(input.fixed()?).into()),
        Type::Sfixed64 => Datum::Int(i64::from_le_bytes(input.fixed()?)),
        Type::Sfixed32 => Datum::Int(i32::from_le_bytes(input.fixed()?).into()),
        Type::Bool => Datum::Bool(input.varint()? != 0),
        Type::String => Datum::Text(delimited(input)?),
        Type::Bytes | Type::Message | Type::Group => Datum::Bytes(delimited(input)?),
    })
}

fn wire_type(of: Type) -> u64 {
    match of {
        Type::Double | Type::Fixed64 | Type::Sfixed64 => FIXED_64,
        Type::Float | Type::Fixed32 | Type::Sfixed32 => FIXED_32,
        Type::String | Type::Bytes | Type::Message => DELIMITED,
        Type::Group => GROUP_START,
        _ => VARINT,
    }
}
