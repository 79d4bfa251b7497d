//! A record's id: one selector's text as it is, or several as a compact JSON array of strings.

use std::borrow::Cow;

use super::parsed::Parsed;
use super::plan::Part;
use crate::event::json::Canonical;
use crate::event::json::string::append_quoted;
use crate::event::{Field, Invalid, excerpt};

pub const MAX_ID_BYTES: usize = 4096;

/// After an error, `ids` may hold a part of the id.
#[inline]
pub fn append(parts: &[Part], parsed: &Parsed, ids: &mut Vec<u8>) -> Result<(), Invalid> {
    let start = ids.len();
    if let [part] = parts {
        let text = text(parsed.require(part)?);
        if text.is_empty() {
            return Err(parsed.missing(part));
        }
        check_length(&text)?;
        ids.extend_from_slice(&text);
        return Ok(());
    }
    for (index, part) in parts.iter().enumerate() {
        let text = text(parsed.require(part)?);
        check_length(&text)?;
        ids.push(if index == 0 { b'[' } else { b',' });
        append_quoted(&text, ids);
    }
    ids.push(b']');
    check_length(&ids[start..])
}

#[inline]
pub fn check_length(id: &[u8]) -> Result<(), Invalid> {
    if id.len() <= MAX_ID_BYTES {
        return Ok(());
    }
    let message = format!("The id is longer than the limit of {MAX_ID_BYTES} bytes: {}", excerpt(id));
    Err(Invalid::new("id-too-long", message))
}

#[inline]
fn text(field: Field<'_>) -> Cow<'_, [u8]> {
    field.text().unwrap_or_else(|| digest(field.bytes()).into_bytes().into())
}

/// Stands for an object or array, so that its spelling does not matter.
fn digest(json: &[u8]) -> String {
    let mut out = Canonical::default();
    out.value(json, None);
    out.sha256().iter().fold("sha256:".into(), |text, byte| text + &format!("{byte:02x}"))
}
