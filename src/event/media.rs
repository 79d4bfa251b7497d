//! What a content type, or a prefix of the bytes, says about a payload.

use super::json::{token, without_bom};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Label {
    Missing,
    Json,
    Other,
}

impl Label {
    #[inline]
    pub fn of(content_type: Option<&[u8]>) -> Self {
        match content_type {
            None => Self::Missing,
            Some(usual) if usual == b"application/json" => Self::Json,
            Some(other) => Self::parse(essence(other)),
        }
    }

    fn parse(essence: &[u8]) -> Self {
        match essence.split_last_chunk::<4>() {
            Some(([] | [.., b'/' | b'+'], end)) if end.eq_ignore_ascii_case(b"json") => Self::Json,
            _ if essence.is_empty() => Self::Missing,
            _ => Self::Other,
        }
    }
}

/// The type and subtype, without parameters or the quotes that some producers add.
fn essence(content_type: &[u8]) -> &[u8] {
    let text = content_type.trim_ascii_start();
    let text = text.strip_prefix(b"\"").unwrap_or(text);
    text[..memchr::memchr2(b';', b'"', text).unwrap_or(text.len())].trim_ascii_end()
}

/// What follows `application/cloudevents`, such as `+json`, if the content type starts with that.
#[inline]
pub(super) fn envelope_format(content_type: &[u8]) -> Option<&[u8]> {
    const PREFIX: &[u8] = b"application/cloudevents";
    if content_type == b"application/cloudevents+json" {
        return Some(b"+json");
    }
    let (start, format) = essence(content_type).split_at_checked(PREFIX.len())?;
    start.eq_ignore_ascii_case(PREFIX).then_some(format)
}

/// Skips a byte order mark, or a schema registry's frame before a JSON object or array.
#[inline]
pub fn unframed(bytes: &[u8]) -> &[u8] {
    // After the magic byte, Confluent writes a 4-byte id or a GUID, and Apicurio an 8-byte id.
    let frames: &[usize] = match bytes.first() {
        Some(0) => &[5, 9],
        Some(1) => &[17],
        _ => return without_bom(bytes),
    };
    let mut bodies = frames.iter().filter_map(|&frame| bytes.get(frame..));
    bodies.find(|body| matches!(token(body, 0), (b'{' | b'[', _))).unwrap_or(bytes)
}
