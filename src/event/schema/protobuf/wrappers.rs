//! Built-in messages that stand for one value.

use super::{FieldPlan, MessagePlan};
use crate::event::schema::cells::{Cells, Datum, MAX_DECIMAL_BYTES};

#[derive(Clone, Copy, Debug)]
pub enum WrapperKind {
    /// The value of its one set field, as Protobuf's JSON form writes `google.protobuf.StringValue`.
    Field,
    /// `confluent.type.Decimal`.
    Decimal,
}

impl WrapperKind {
    /// `full_name` has a leading dot.
    pub fn of(full_name: &str) -> Option<Self> {
        const WRAPPED: [&str; 11] =
            ["", "List", "Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"];
        if full_name == ".confluent.type.Decimal" {
            return Some(Self::Decimal);
        }
        let name = full_name.strip_prefix(".google.protobuf.")?;
        let wraps =
            name == "Struct" || name.strip_suffix("Value").is_some_and(|name| WRAPPED.contains(&name));
        wraps.then_some(Self::Field)
    }

    /// `None` if the message, whose cells start at `first`, holds more than such a value.
    pub(super) fn value(self, plan: &MessagePlan, first: u32, cells: &Cells) -> Option<Datum> {
        if cells.get(first + plan.unknown_cell) != Datum::Unset {
            return None;
        }
        let set = |field: &FieldPlan| Some(cells.get(first + field.cell)).filter(|it| *it != Datum::Unset);
        match (self, &plan.fields[..]) {
            (Self::Field, fields) => fields.iter().find_map(set).or(fields.first().map(|field| field.zero)),
            (Self::Decimal, [digits, _precision, scale]) => {
                match (set(digits).unwrap_or(digits.zero), set(scale).unwrap_or(scale.zero)) {
                    (Datum::Bytes(digits), Datum::Int(scale))
                        if digits.range().len() <= MAX_DECIMAL_BYTES =>
                    {
                        Some(Datum::Decimal(digits, scale.try_into().ok()?))
                    }
                    _ => None,
                }
            }
            (Self::Decimal, _) => None,
        }
    }
}
