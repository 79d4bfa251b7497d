//! The files of a Protobuf schema.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use prost::Message;
use prost_types::{DescriptorProto, FileDescriptorProto};

use crate::event::schema::cursor::DecodeError;

/// Registries have these built in, so a schema imports them without a reference.
const BUILT_IN: [&str; 3] = [
    r#"syntax = "proto3"; package google.protobuf;
    message Timestamp { int64 seconds = 1; int32 nanos = 2; }
    message Duration { int64 seconds = 1; int32 nanos = 2; }
    message Any { string type_url = 1; bytes value = 2; }
    message Empty {}
    message FieldMask { repeated string paths = 1; }
    message DoubleValue { double value = 1; }
    message FloatValue { float value = 1; }
    message Int64Value { int64 value = 1; }
    message UInt64Value { uint64 value = 1; }
    message Int32Value { int32 value = 1; }
    message UInt32Value { uint32 value = 1; }
    message BoolValue { bool value = 1; }
    message StringValue { string value = 1; }
    message BytesValue { bytes value = 1; }
    message Struct { map<string, Value> fields = 1; }
    message ListValue { repeated Value values = 1; }
    enum NullValue { NULL_VALUE = 0; }
    message Value {
      oneof kind {
        NullValue null_value = 1; double number_value = 2; string string_value = 3;
        bool bool_value = 4; Struct struct_value = 5; ListValue list_value = 6;
      }
    }"#,
    r#"syntax = "proto3"; package google.type;
    message Date { int32 year = 1; int32 month = 2; int32 day = 3; }
    message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }
    message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }
    message LatLng { double latitude = 1; double longitude = 2; }"#,
    r#"syntax = "proto3"; package confluent.type;
    message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"#,
];

pub struct ProtoFile {
    pub descriptor: FileDescriptorProto,
    /// Whether it was parsed from `.proto` text.
    is_text: bool,
}

impl ProtoFile {
    /// What each of a frame's indexes means within a message. `shapes` has one for each of its `nested` types.
    ///
    /// A descriptor has a nested type for each `map<>` field. Confluent's Python serializer counts those, and
    /// its Java serializer counts only the messages in the text. A registry may also print a map field earlier
    /// than the producer had it. So an index may mean any message that it reaches with some of the maps counted.
    pub fn indexed(&self, nested: &[DescriptorProto], shapes: &[u32]) -> Vec<Result<u32, DecodeError>> {
        let is_map_field =
            |index: usize| self.is_text && nested[index].options.as_ref().is_some_and(|it| it.map_entry());
        let messages = Vec::from_iter((0..nested.len()).filter(|&index| !is_map_field(index)));
        let meaning = |index: usize| {
            let first = messages.partition_point(|&with_maps| with_maps < index);
            match messages[first..messages.len().min(index + 1)] {
                [] => Err(DecodeError::NoSuchMessage),
                [only] => Ok(shapes[only]),
                _ => Err(DecodeError::AmbiguousMessage),
            }
        };
        (0..nested.len()).map(meaning).collect()
    }
}

/// The built-in files, then the references, and the schema's own file last.
pub fn parse_all(text: &str, references: &[String]) -> Result<Vec<ProtoFile>, String> {
    BUILT_IN.into_iter().chain(references.iter().map(String::as_str)).chain([text]).map(parse).collect()
}

fn parse(text: &str) -> Result<ProtoFile, String> {
    // Some clients register a descriptor in base64, and some registries hand it back as they got it.
    if let Ok(descriptor) = BASE64.decode(text) {
        let descriptor = FileDescriptorProto::decode(&descriptor[..]).map_err(|error| error.to_string())?;
        return Ok(ProtoFile { descriptor, is_text: false });
    }
    let descriptor = protox_parse::parse("schema.proto", text).map_err(|error| {
        let uses_editions = text.lines().any(|line| line.trim_start().starts_with("edition"));
        if uses_editions {
            "Protobuf editions are not supported, only proto2 and proto3".into()
        } else {
            error.to_string()
        }
    })?;
    Ok(ProtoFile { descriptor, is_text: true })
}

/// A registry that prints a descriptor as text may spell a map's entry out, with `option map_entry = true`.
pub fn is_map_entry(message: &DescriptorProto) -> bool {
    message.options.as_ref().is_some_and(|options| {
        let spelled_out = options.uninterpreted_option.iter().any(|option| {
            matches!(&option.name[..], [name] if name.name_part == "map_entry")
                && option.identifier_value() == "true"
        });
        options.map_entry() || spelled_out
    })
}
