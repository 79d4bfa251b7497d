//! Turns an entry of a file into a record. The entry either describes one, as `kcat -J`, `rpk topic consume`
//! and kafka-ui do, or is its value.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;

use super::entries::MAX_ENTRY_BYTES;
use crate::event::json::{self, each_element, each_member, expect_end, string};
use crate::event::time::parse_rfc3339;
use crate::event::{HeadersBuf, Invalid, Record};

type Bytes<'a> = Option<Cow<'a, [u8]>>;

#[derive(Default)]
pub struct Described<'a> {
    key: Bytes<'a>,
    value: Bytes<'a>,
    headers: HeadersBuf,
    timestamp_ms: Option<i64>,
    pub partition: Option<u32>,
    pub offset: Option<i64>,
}

impl Described<'_> {
    pub fn record(&self) -> Record<'_> {
        Record {
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            headers: self.headers.as_headers(),
            timestamp_ms: self.timestamp_ms.unwrap_or(-1),
        }
    }
}

/// The members of an entry that may describe a record, as JSON.
#[derive(Default)]
struct Members<'a> {
    key: Option<&'a [u8]>,
    key_base64: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    value_base64: Option<&'a [u8]>,
    payload: Option<&'a [u8]>,
    headers: Option<&'a [u8]>,
    timestamp: Option<&'a [u8]>,
    partition: Option<&'a [u8]>,
    offset: Option<&'a [u8]>,
    has_topic: bool,
    /// Whether rpk printed the value's size in place of the value.
    has_value_size: bool,
    /// Whether any of the members above is spelt as kafka-ui does.
    has_capitals: bool,
    has_others: bool,
}

/// `None` when the entry is itself the record's value.
pub fn describe(entry: &[u8], line: u64) -> Result<Option<Described<'_>>, Invalid> {
    if entry.len() >= MAX_ENTRY_BYTES - 2 {
        return Err(Invalid::new(
            "too-large",
            format!("The entry on line {line} is over {MAX_ENTRY_BYTES} bytes long"),
        ));
    }
    if starts_like_an_event(entry) {
        return Ok(None);
    }
    let members = Members::read(entry).map_err(|error| broken(entry, line, error))?;
    let unusable = |problem| Invalid::new("invalid-line", format!("The record on line {line} {problem}"));
    members.describe_a_record().then(|| members.record().map_err(unusable)).transpose()
}

/// The better message for an invalid record whose entry is not even JSON.
pub fn check(entry: &[u8], line: u64) -> Result<(), Invalid> {
    Members::read(entry).map(drop).map_err(|error| broken(entry, line, error))
}

fn broken(entry: &[u8], line: u64, error: json::Error) -> Invalid {
    if entry.starts_with(b"Value,Offset,Key,") {
        let message =
            format!("The entry on line {line} starts kafka-ui's CSV export: export as JSON instead");
        return Invalid::new("invalid-json", message);
    }
    Invalid::broken_json(&format!("The entry on line {line}"), entry, error)
}

/// Spares the usual line a second pass.
fn starts_like_an_event(entry: &[u8]) -> bool {
    let name =
        entry.strip_prefix(b"{").map(<[u8]>::trim_ascii_start).and_then(|rest| rest.strip_prefix(b"\""));
    name.and_then(|name| string::plain::<16>(name, 0)).is_some_and(|(name, _)| {
        matches!(
            name,
            b"specversion"
                | b"id"
                | b"source"
                | b"type"
                | b"subject"
                | b"time"
                | b"data"
                | b"datacontenttype"
        )
    })
}

impl<'a> Members<'a> {
    fn read(entry: &'a [u8]) -> Result<Self, json::Error> {
        let (mut members, mut is_event) = (Self::default(), false);
        let end = each_member(entry, 0, |name, at| {
            let (value, end) = json::skip(entry, at)?;
            match &*name {
                b"key" | b"Key" => members.key = Some(value),
                b"key_base64" => members.key_base64 = Some(value),
                // Early versions of kafka-ui call the value `Content`.
                b"value" | b"Value" | b"Content" => members.value = Some(value),
                b"value_base64" => members.value_base64 = Some(value),
                b"value_size" => members.has_value_size = true,
                b"payload" => members.payload = Some(value),
                b"headers" | b"Headers" => members.headers = Some(value),
                b"ts" | b"timestamp" | b"Timestamp" => members.timestamp = Some(value),
                b"partition" | b"Partition" => members.partition = Some(value),
                b"offset" | b"Offset" => members.offset = Some(value),
                b"topic" => members.has_topic = true,
                b"specversion" => is_event = true,
                _ => members.has_others = true,
            }
            members.has_capitals |=
                matches!(&*name, b"Key" | b"Value" | b"Content" | b"Headers" | b"Timestamp" | b"Partition");
            Ok(end)
        })?;
        expect_end(entry, end)?;
        Ok(if is_event { Self::default() } else { members })
    }

    /// A plain JSON record may have a `value` or a `payload` of its own.
    fn describe_a_record(&self) -> bool {
        let has_value = self.value.or(self.value_base64).is_some();
        let has_rest = self.key.or(self.key_base64).or(self.headers).is_some();
        // rpk and kafka-ui leave out a null key or value, so only the position marks their records.
        let is_export = self.partition.and(self.offset).is_some() && !self.has_others;
        let has_more = self.has_others || self.has_topic || self.has_value_size || self.offset.is_some();
        match self.payload {
            _ if is_export => true,
            Some(_) => self.partition.is_some(),
            None if self.has_capitals => self.partition.and(self.offset).is_some() && has_value,
            None => has_value && has_rest || (has_value || has_rest) && !has_more,
        }
    }

    fn record(&self) -> Result<Described<'a>, &'static str> {
        if self.has_value_size && self.value.is_none() {
            return Err("has no value: run rpk topic consume without --meta-only");
        }
        let described = Described {
            key: decoded(self.key_base64)?.or_else(|| bytes(self.key?)),
            value: decoded(self.value_base64)?.or_else(|| bytes(self.payload.or(self.value)?)),
            headers: headers(self.headers.unwrap_or(b"null"))
                .ok_or("has headers that are not [[name, value], ...]")?,
            timestamp_ms: self.timestamp.and_then(timestamp_ms),
            partition: self.partition.and_then(integer),
            offset: self.offset.and_then(integer),
        };
        let Record { key, value, headers, .. } = described.record();
        let texts = [self.key.and(key), self.value.and(value), headers.get("__value_schema_id")];
        if texts.into_iter().flatten().any(is_damaged_frame) {
            return Err("is in a schema registry's framing, and lost bytes when it was saved as text: \
                        read the topic itself with --input, and set schema.registry");
        }
        Ok(described)
    }
}

/// rpk and kafka-ui print U+FFFD in place of each byte that is not UTF-8.
fn is_damaged_frame(text: &[u8]) -> bool {
    matches!(text, [0 | 1, ..]) && memchr::memmem::find(text, "\u{fffd}".as_bytes()).is_some()
}

/// A string stands for its text, and any other JSON but `null` for itself.
fn bytes(json: &[u8]) -> Bytes<'_> {
    string::unquote(json).or_else(|| (json != b"null").then_some(json.into()))
}

fn decoded(json: Option<&[u8]>) -> Result<Bytes<'static>, &'static str> {
    let decode =
        |text| BASE64.decode(text).map(Cow::Owned).map_err(|_| "has a key or value that is not valid base64");
    json.and_then(bytes).map(decode).transpose()
}

fn integer<T: std::str::FromStr>(json: &[u8]) -> Option<T> {
    str::from_utf8(&bytes(json)?).ok()?.parse().ok()
}

fn timestamp_ms(json: &[u8]) -> Option<i64> {
    integer(json).or_else(|| (parse_rfc3339(&bytes(json)?).ok()? / 1_000_000).try_into().ok())
}

/// Takes pairs, kcat's flat list of names and values, rpk's list of objects, or one object.
fn headers(json: &[u8]) -> Option<HeadersBuf> {
    let mut headers = HeadersBuf::default();
    if json.starts_with(b"{") {
        let read = each_member(json, 0, |name, at| {
            json::skip(json, at).map(|(value, end)| {
                headers.push(&name, bytes(value).as_deref());
                end
            })
        });
        return read.is_ok().then_some(headers);
    }
    let items = if json == b"null" { Vec::new() } else { elements(json)? };
    let pairs = match items.first() {
        Some([b'[', ..]) => {
            items.into_iter().map(|pair| elements(pair)?.try_into().ok()).collect::<Option<_>>()?
        }
        Some([b'{', ..]) => items.into_iter().map(key_and_value).collect::<Option<_>>()?,
        _ => Some(items.as_chunks::<2>()).filter(|(_, odd)| odd.is_empty())?.0.to_vec(),
    };
    for [name, value] in pairs {
        headers.push(&string::unquote(name)?, bytes(value).as_deref());
    }
    Some(headers)
}

fn key_and_value(object: &[u8]) -> Option<[&[u8]; 2]> {
    let members = Members::read(object).ok()?;
    Some([members.key?, members.value.unwrap_or(b"null")])
}

fn elements(array: &[u8]) -> Option<Vec<&[u8]>> {
    let mut elements = Vec::new();
    let read = each_element(array, 0, |at| {
        json::skip(array, at).map(|(element, end)| {
            elements.push(element);
            end
        })
    });
    read.is_ok().then_some(elements)
}
