//! Which branches of a union need their name in a hash, since their values alone would be alike.

use std::collections::HashMap;

use super::{AvroType, BinaryMeaning};
use crate::event::schema::cursor::ByteSpan;
use crate::event::schema::names::SchemaNames;

/// The first of these in a union goes without its name, so that it hashes as it does outside a union.
const PLAIN_NUMBERS: [&[u8]; 4] = [b"long", b"int", b"double", b"float"];

/// Types of one kind can have values that hash alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum HashedKind {
    Text,
    Number,
    Record,
    /// No other branch can be taken for it.
    Unique,
}

impl HashedKind {
    fn of(branch: &AvroType) -> Self {
        match branch {
            AvroType::Long
            | AvroType::Timestamp(_)
            | AvroType::Float
            | AvroType::Double
            | AvroType::Binary(_, BinaryMeaning::Decimal { .. }) => Self::Number,
            AvroType::String | AvroType::Binary(..) | AvroType::Enum(_) => Self::Text,
            AvroType::Record(_) => Self::Record,
            _ => Self::Unique,
        }
    }
}

/// Each of `branches` comes with its full name.
pub fn union(branches: Vec<(AvroType, ByteSpan)>, names: &SchemaNames) -> AvroType {
    let mut kinds = HashMap::<_, usize>::new();
    let mut short_names = HashMap::<_, usize>::new();
    for (branch, name) in &branches {
        *kinds.entry(HashedKind::of(branch)).or_default() += 1;
        *short_names.entry(names.get(short(*name, names))).or_default() += 1;
    }
    let plain_number = PLAIN_NUMBERS.into_iter().find(|name| short_names.contains_key(name));
    let with_name = |(branch, name): (AvroType, ByteSpan)| {
        let needs_namespace = short_names[names.get(short(name, names))] > 1;
        let needs_name = match HashedKind::of(&branch) {
            HashedKind::Unique => false,
            // Every record is hashed with its short name.
            HashedKind::Record => needs_namespace,
            kind => kinds[&kind] > 1 && names.get(name) != b"string" && Some(names.get(name)) != plain_number,
        };
        let name = if needs_namespace { name } else { short(name, names) };
        if needs_name { AvroType::Named(name, branch.into()) } else { branch }
    };
    AvroType::Union(branches.into_iter().map(with_name).collect())
}

/// A full name without its namespace.
pub fn short(name: ByteSpan, names: &SchemaNames) -> ByteSpan {
    let namespace_bytes = names.get(name).iter().rposition(|&byte| byte == b'.').map_or(0, |dot| dot + 1);
    ByteSpan::new(name.range().start + namespace_bytes..name.range().end)
}
