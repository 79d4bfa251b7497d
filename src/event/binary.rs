//! The headers that carry a CloudEvent.

use super::attributes::{Attribute, Attributes, Known};
use super::json::string::unquote;
use super::{Field, Headers};

/// The attribute that a `ce_` or `ce-` header names.
#[inline]
pub(super) fn attribute_name(header: &[u8]) -> Option<&[u8]> {
    match header {
        [b'c' | b'C', b'e' | b'E', b'_' | b'-', name @ ..] => Some(name),
        _ => None,
    }
}

#[derive(Default)]
pub(super) struct EventHeaders<'a> {
    pub content_type: Option<&'a [u8]>,
    /// Whether any header carries an attribute, wanted or not.
    pub any_attribute: bool,
}

impl<'a> EventHeaders<'a> {
    #[inline]
    pub fn read(headers: Headers<'a>, others: &[String], attributes: &mut Attributes<'a>) -> Self {
        let mut found = Self::default();
        for header in headers {
            if let Some(name) = attribute_name(header.name) {
                found.any_attribute |= header.value.is_some();
                if let Some(attribute) = Attribute::find(Known::named_in_any_case(name), name, others) {
                    attributes.set(attribute, header.value.map(Field::Text));
                }
            } else if header.name == b"content-type" || header.name.eq_ignore_ascii_case(b"content-type") {
                found.content_type = header.value;
            }
        }
        found
    }
}

/// The C# SDK 1.x writes every attribute as JSON, which its version gives away. Quotes in any
/// other producer's text are part of that text.
#[inline]
pub(super) fn undo_json_encoding(attributes: &mut Attributes) {
    if let Some(Field::Text([b'"', ..])) = attributes.known(Known::SpecVersion) {
        for field in attributes.iter_mut().filter(|field| unquote(field.bytes()).is_some()) {
            *field = Field::Json(field.bytes());
        }
    }
}
