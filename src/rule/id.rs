//! A record's id: one selector's text as it is, or several as a compact JSON array of strings.

use std::borrow::Cow;

use super::parsed::Parsed;
use super::plan::Part;
use crate::event::json::Canonical;
use crate::event::json::string::append_quoted;
use crate::event::{Invalid, excerpt};

pub const MAX_ID_BYTES: usize = 4096;

/// After an error, `ids` may hold a part of the id.
#[inline]
pub fn append(parts: &[Part], parsed: &Parsed, ids: &mut Vec<u8>) -> Result<(), Invalid> {
    let start = ids.len();
    if let [part] = parts {
        let text = text(part, parsed)?;
        if text.is_empty() {
            return Err(parsed.missing(part));
        }
        check_length(&text)?;
        ids.extend_from_slice(&text);
        return Ok(());
    }
    for (index, part) in parts.iter().enumerate() {
        let text = text(part, parsed)?;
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
fn text<'a>(part: &Part, parsed: &'a Parsed) -> Result<Cow<'a, [u8]>, Invalid> {
    let field = parsed.require(part)?;
    Ok(match parsed.typed_digest(part) {
        Some(digest) => digest_text(digest),
        None => field.text().unwrap_or_else(|| digest_text(digest(field.bytes()))),
    })
}

/// Stands for an object or array, so that its spelling does not matter.
fn digest(json: &[u8]) -> [u8; 32] {
    let mut out = Canonical::default();
    out.value(json, None);
    out.sha256()
}

fn digest_text(digest: [u8; 32]) -> Cow<'static, [u8]> {
    digest
        .iter()
        .fold(String::from("sha256:"), |text, byte| text + &format!("{byte:02x}"))
        .into_bytes()
        .into()
}
