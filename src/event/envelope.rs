//! A structured CloudEvent. One pass finds its attributes and reads its data.

use std::borrow::Cow;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;

use super::attributes::{Attribute, Attributes, Known};
use super::json::{self, Canonical, FoundJson, Walk, each_member, expect_end, string, token};
use super::media::Label;
use super::{Field, Invalid, Payload, PayloadQuery, Query, excerpt};

/// The members that may carry the data.
pub(super) struct Carriers<'a> {
    json: &'a [u8],
    data: Option<Range<usize>>,
    found: Vec<Option<FoundJson>>,
    base64: Option<Field<'a>>,
}

/// `data` is written to `out` as JSON at once, though a later member may show it to be something else.
#[inline]
pub(super) fn read<'a>(
    json: &'a [u8],
    query: &Query,
    attributes: &mut Attributes<'a>,
    out: &mut Canonical,
) -> Result<Carriers<'a>, json::Error> {
    let mut carriers = Carriers { json, data: None, found: query.data.slots(), base64: None };
    let end = each_member(json, 0, |name, at| {
        if *name == *b"data" {
            out.rewind(0);
            let (first, start) = token(json, at);
            let mut walk = Walk { json, out, found: &mut carriers.found };
            let end = walk.read(start, query.data.tree(), query.data.written && first != b'n')?;
            carriers.data = (first != b'n').then_some(start..end);
            return Ok(end);
        }
        let (field, end) = field(json, at)?;
        if let Some(attribute) = Attribute::find(Known::named(&name), &name, &query.others) {
            attributes.set(attribute, field);
        } else if *name == *b"data_base64" {
            carriers.base64 = field.filter(|field| !field.is_empty());
        }
        Ok(end)
    })?;
    expect_end(json, end)?;
    Ok(carriers)
}

/// A null attribute is absent.
#[inline(always)]
fn field(json: &[u8], at: usize) -> Result<(Option<Field<'_>>, usize), json::Error> {
    // Long enough for a UUID, a time and most types.
    const USUAL_BYTES: usize = 48;
    if let (b'"', quote) = token(json, at)
        && let Some((text, end)) = string::plain::<USUAL_BYTES>(json, quote + 1)
    {
        return Ok((Some(Field::Text(text)), end));
    }
    let (value, end) = json::skip(json, at)?;
    Ok((Some(Field::Json(value)).filter(|field| !field.is_null()), end))
}

impl<'a> Carriers<'a> {
    #[inline]
    pub fn into_data(
        self,
        attributes: &Attributes,
        label: Label,
        payload_query: &PayloadQuery,
        out: &mut Canonical,
    ) -> Result<Payload<'a>, Invalid> {
        let text = self.data.clone().map(|data| &self.json[data]).filter(|data| data.starts_with(b"\""));
        let bytes = match (self.base64, text.map(Field::Json)) {
            _ if !payload_query.used => return Ok(Payload::default()),
            (Some(encoded), _) => decode(encoded)?,
            (None, Some(encoded)) if is_base64_encoded(attributes) => decode(encoded)?,
            (None, Some(text)) if label == Label::Other => text.text().unwrap_or_default(),
            (None, _) => {
                let json = |data| Payload::of_json(self.json.into(), data, self.found);
                return Ok(self.data.map(json).unwrap_or_default());
            }
        };
        out.rewind(0);
        Payload::read(bytes, label, None, payload_query, out)
    }
}

/// How version 0.3 says that `data` holds bytes.
fn is_base64_encoded(attributes: &Attributes) -> bool {
    let encoding = attributes.known(Known::DataContentEncoding).and_then(Field::text);
    encoding.is_some_and(|encoding| encoding.eq_ignore_ascii_case(b"base64"))
}

fn decode(field: Field) -> Result<Cow<'static, [u8]>, Invalid> {
    let bytes = field.text().and_then(|text| {
        // MIME encoders break their lines.
        let unbroken = || text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect::<Vec<_>>();
        BASE64.decode(&text).or_else(|_| BASE64.decode(unbroken())).ok()
    });
    bytes.map(Cow::Owned).ok_or_else(|| {
        Invalid::new(
            "invalid-base64",
            format!("CloudEvent.Data is not valid base64: {}", excerpt(field.bytes())),
        )
    })
}
