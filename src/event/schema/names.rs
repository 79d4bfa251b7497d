//! The names in a schema: of its records, their fields, and its enums' symbols.

use sha2::{Digest, Sha256};

use super::cells::Datum;
use super::cursor::ByteSpan;
use crate::event::json::Canonical;

/// The limit on the full name of a type. Each type within a namespace gets a copy of the namespace.
pub const MAX_NAME_BYTES: usize = 1024;

#[derive(Debug, Default)]
pub struct SchemaNames {
    /// All names, end to end.
    pub text: Vec<u8>,
    pub shapes: Vec<RecordShape>,
}

/// An Avro record or a Protobuf message.
#[derive(Debug, Default)]
pub struct RecordShape {
    /// Without its Avro namespace or Protobuf package. It keeps the Protobuf messages around it.
    pub name: ByteSpan,
    /// Sorted by name, so that the schema's order does not count. A record has a cell for each.
    pub fields: Vec<FieldShape>,
    /// The length of all field names.
    pub name_bytes: usize,
    /// Whether it is `google.protobuf.Timestamp`.
    pub is_timestamp: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct FieldShape {
    pub name: ByteSpan,
    /// Of the name.
    pub fingerprint: u64,
    /// Protobuf's JSON name, which pointers may use too.
    pub alias: Option<ByteSpan>,
    /// What a pointer finds when the field is not set: proto3 does not write zeros.
    pub default: Datum,
}

/// A record is hashed with the sum of its names' fingerprints, which is far cheaper than with each name.
fn fingerprint(name: &str) -> u64 {
    let digest = Sha256::digest(name);
    u64::from_le_bytes(std::array::from_fn(|index| digest[index]))
}

impl SchemaNames {
    pub fn add_field(&mut self, name: &str) -> FieldShape {
        FieldShape {
            name: self.add(name),
            fingerprint: fingerprint(name),
            alias: None,
            default: Datum::Unset,
        }
    }

    pub fn add(&mut self, name: &str) -> ByteSpan {
        let start = self.text.len();
        self.text.extend_from_slice(name.as_bytes());
        ByteSpan::new(start..self.text.len())
    }

    #[inline(always)]
    pub fn get(&self, name: ByteSpan) -> &[u8] {
        &self.text[name.range()]
    }

    /// Returns the new shape's index. Its fields come later, since they may refer to it.
    pub fn add_shape(&mut self, name: &str) -> u32 {
        let name = self.add(name);
        self.shapes.push(RecordShape { name, ..RecordShape::default() });
        self.shapes.len() as u32 - 1
    }

    /// Returns, for each of `fields`, the index of its cell within a record.
    pub fn set_fields(&mut self, shape: u32, fields: &[FieldShape]) -> Vec<u32> {
        let mut order = Vec::from_iter(0..fields.len());
        order.sort_by_key(|&index| self.get(fields[index].name));
        let mut cells = vec![0; fields.len()];
        for (cell, &index) in order.iter().enumerate() {
            cells[index] = cell as u32;
        }
        let shape = &mut self.shapes[shape as usize];
        shape.fields = order.iter().map(|&index| fields[index]).collect();
        shape.name_bytes = fields.iter().map(|field| field.name.range().len()).sum();
        cells
    }

    /// Pads the text, so that the last names are copied as fast as the others.
    pub fn finish(mut self) -> Self {
        self.text.extend_from_slice(&[0; Canonical::CHUNK_BYTES]);
        self
    }
}
