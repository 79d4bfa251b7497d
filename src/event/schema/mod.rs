//! Avro, Protobuf and JSON Schema payloads in a schema registry's framing.
//!
//! A schema is compiled once into a plan. The plan decodes a payload in one pass into a flat table of
//! cells, which borrow their text from the payload and hold each record's fields in the order that is
//! hashed. So a record costs no sorting of fields, no copied text and no formatted numbers.

mod avro;
mod cells;
mod cursor;
mod decoded;
mod frame;
mod hashing;
mod json_text;
mod names;
mod protobuf;

use std::fmt::Debug;
use std::sync::Arc;

pub use decoded::{Decoded, SchemaTime};
pub use frame::{SchemaFrame, SchemaId};

use super::Invalid;
use avro::AvroPlan;
use names::SchemaNames;
use protobuf::ProtobufPlan;

/// Gives the schema that a record names.
pub trait SchemaSource: Debug + Send + Sync {
    /// The error is [`Invalid::waiting`] as long as it is not known whether the schema exists.
    fn schema(&self, id: SchemaId) -> Result<Arc<Schema>, Invalid>;
}

#[derive(Debug)]
pub struct Schema {
    encoding: SchemaEncoding,
    names: SchemaNames,
}

#[derive(Debug)]
enum SchemaEncoding {
    Json,
    Avro(AvroPlan),
    Protobuf(ProtobufPlan),
}

impl Schema {
    /// `schema_type` is the registry's word. Each of `references` comes after those that it refers to.
    pub fn compile(schema_type: &str, text: &str, references: &[String]) -> Result<Self, String> {
        let mut names = SchemaNames::default();
        let encoding = match schema_type {
            "JSON" => SchemaEncoding::Json,
            "AVRO" => SchemaEncoding::Avro(AvroPlan::compile(text, references, &mut names)?),
            "PROTOBUF" => SchemaEncoding::Protobuf(ProtobufPlan::compile(text, references, &mut names)?),
            other => return Err(format!("its type is {other}, not AVRO, PROTOBUF or JSON")),
        };
        Ok(Self { encoding, names: names.finish() })
    }

    /// Whether the payload after the frame is plain JSON.
    pub fn is_json(&self) -> bool {
        matches!(self.encoding, SchemaEncoding::Json)
    }
}
