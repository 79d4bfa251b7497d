//! A decoded value as JSON, for ids, times and positions. Unions are not wrapped, and bytes are base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::SchemaId;
use super::cells::Datum;
use super::decoded::DecodedView;
use crate::event::json::number;
use crate::event::json::string::append_quoted;
use crate::event::time_text;

impl DecodedView<'_> {
    pub fn json(&self, datum: Datum) -> Vec<u8> {
        let mut json = Vec::with_capacity(32);
        self.append(datum, &mut json);
        json
    }

    fn append(&self, datum: Datum, out: &mut Vec<u8>) {
        match datum {
            Datum::Unset | Datum::Null => out.extend_from_slice(b"null"),
            Datum::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
            Datum::Int(value) | Datum::Time(value, _) => {
                out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes())
            }
            Datum::Uint(value) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
            Datum::Float(value) => append_float(&format!("{value:?}"), value.is_finite(), out),
            Datum::Double(value) => append_float(&format!("{value:?}"), value.is_finite(), out),
            Datum::Text(span) => append_quoted(self.slice(span), out),
            Datum::Symbol(name) => append_quoted(self.names.get(name), out),
            Datum::Bytes(span) | Datum::UnknownField(span, _) => {
                append_quoted(BASE64.encode(self.slice(span)).as_bytes(), out)
            }
            Datum::Uuid(span) => {
                let uuid = self.slice(span).iter().fold(0, |uuid, &byte| uuid << 8 | u128::from(byte));
                append_quoted(SchemaId::Guid(uuid).to_string().as_bytes(), out);
            }
            Datum::Decimal(span, scale) => {
                let scaled = format!("{}e{}", decimal_digits(self.slice(span)), -i64::from(scale));
                out.extend_from_slice(&number::normal(scaled.as_bytes()).unwrap_or_default());
            }
            Datum::Record { shape, first, .. } => match self
                .time(datum)
                .and_then(|time| time_text(time.time_ns))
            {
                Some(time) => append_quoted(time.as_bytes(), out),
                None => {
                    let set = self.fields(shape, first).filter(|(_, datum)| *datum != Datum::Unset);
                    self.append_object(set.map(|(field, datum)| (self.names.get(field.name), datum)), out);
                }
            },
            Datum::Branch { cell, .. } | Datum::Wrapper { cell, .. } => {
                self.append(self.cells.get(cell), out)
            }
            Datum::Map(list) => {
                self.append_object(self.entries(list).iter().map(|(key, value)| (&key[..], *value)), out)
            }
            Datum::Array(list) => {
                self.append_array(self.cells.list(list).map(|cell| self.cells.get(cell)), out)
            }
            Datum::UnknownFields(list) => self.append_array(self.unknown_fields(list).into_iter(), out),
        }
    }

    fn append_object<'n>(&self, members: impl Iterator<Item = (&'n [u8], Datum)>, out: &mut Vec<u8>) {
        out.push(b'{');
        for (index, (name, value)) in members.enumerate() {
            out.extend((index > 0).then_some(b','));
            append_quoted(name, out);
            out.push(b':');
            self.append(value, out);
        }
        out.push(b'}');
    }

    fn append_array(&self, elements: impl Iterator<Item = Datum>, out: &mut Vec<u8>) {
        out.push(b'[');
        for (index, element) in elements.enumerate() {
            out.extend((index > 0).then_some(b','));
            self.append(element, out);
        }
        out.push(b']');
    }
}

/// JSON has no number for NaN or an infinity.
fn append_float(text: &str, is_finite: bool, out: &mut Vec<u8>) {
    if is_finite { out.extend_from_slice(text.as_bytes()) } else { append_quoted(text.as_bytes(), out) }
}

/// A big-endian two's complement number of any length, in decimal.
pub(super) fn decimal_digits(bytes: &[u8]) -> String {
    const BASE: u64 = 10_u64.pow(16);
    let is_negative = bytes.first().is_some_and(|byte| *byte >= 0x80);
    // Groups of 16 digits, the least significant first.
    let mut groups = vec![0];
    let mut multiply_and_add = |factor: u64, mut carry: u64| {
        for group in &mut groups {
            let sum = *group * factor + carry;
            *group = sum % BASE;
            carry = sum / BASE;
        }
        groups.extend((carry > 0).then_some(carry));
    };
    bytes.iter().for_each(|&byte| multiply_and_add(256, if is_negative { !byte } else { byte }.into()));
    multiply_and_add(1, is_negative.into());
    let leading = format!("{}{}", if is_negative { "-" } else { "" }, groups.pop().unwrap_or(0));
    groups.iter().rfold(leading, |digits, group| digits + &format!("{group:016}"))
}
