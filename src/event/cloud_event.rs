//! Tells a record's mode, and reads the event that it carries.

use super::attributes::{Attribute, Attributes, Known};
use super::binary::{EventHeaders, attribute_name, undo_json_encoding};
use super::json::{self, Canonical};
use super::media::{Label, envelope_format, unframed};
use super::{Field, Invalid, Payload, PayloadQuery, Record, envelope, excerpt};

/// What is wanted of an event. Nothing else in it is checked.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub data: PayloadQuery,
    pub(super) others: Vec<String>,
}

impl Query {
    pub fn want(&mut self, name: &str) -> Attribute {
        let known = Known::named_in_any_case(name.as_bytes());
        Attribute::find(known, name.as_bytes(), &self.others).unwrap_or_else(|| {
            self.others.push(name.into());
            Attribute::Other(self.others.len() - 1)
        })
    }
}

#[derive(Debug, Default)]
pub struct CloudEvent<'a> {
    attributes: Attributes<'a>,
    pub data: Payload<'a>,
}

impl<'a> CloudEvent<'a> {
    /// Fills an empty event, and says whether the record is a CloudEvent at all. `out` is empty
    /// before, and afterwards holds the data if the query asks for it and there is any.
    #[inline]
    pub fn read(&mut self, record: &Record<'a>, query: &Query, out: &mut Canonical) -> Result<bool, Invalid> {
        let value = record.value.unwrap_or_default();
        let headers = EventHeaders::read(record.headers, &query.others, &mut self.attributes);
        let format = headers.content_type.and_then(envelope_format);
        if format.is_none() && headers.any_attribute {
            undo_json_encoding(&mut self.attributes);
            self.check_version()?;
            let label =
                headers.content_type.map_or_else(|| self.label(None), |header| Label::of(Some(header)));
            self.data = Payload::of_labelled_value(record, label, &query.data, out)?;
            return Ok(true);
        }
        if headers.any_attribute {
            self.attributes = Attributes::default();
        }
        check_format(format)?;
        let json = unframed(value);
        let envelope = envelope::read(json, query, &mut self.attributes, out);
        let is_event = format.is_some() || self.attributes.known(Known::SpecVersion).is_some();
        match envelope {
            Ok(carriers) if is_event => {
                self.check_version()?;
                let label = self.label(headers.content_type.filter(|_| format.is_none()));
                self.data = carriers.into_data(&self.attributes, label, &query.data, out)?;
                Ok(true)
            }
            Err(error) if is_event || error == json::Error::TOO_DEEP => {
                Err(Invalid::broken_json("The CloudEvent", json, error))
            }
            _ => {
                self.attributes = Attributes::default();
                out.rewind(0);
                Ok(false)
            }
        }
    }

    #[inline]
    pub fn get(&self, attribute: Attribute) -> Option<Field<'a>> {
        self.attributes.get(attribute)
    }

    /// Python's SDK gives a structured event's data type only in the record's `content-type`.
    #[inline]
    fn label(&self, header: Option<&[u8]>) -> Label {
        Label::of(self.attributes.known(Known::DataContentType).and_then(Field::text).as_deref().or(header))
    }

    #[inline]
    fn check_version(&self) -> Result<(), Invalid> {
        match self.attributes.known(Known::SpecVersion) {
            None | Some(Field::Text(b"1.0") | Field::Json(b"1.0")) => Ok(()),
            Some(version) if matches!(version.text().as_deref(), Some(b"1.0" | b"0.3")) => Ok(()),
            Some(version) => Err(Invalid::new(
                "unsupported-version",
                format!(
                    "CloudEvent.SpecVersion is {}, and only 1.0 and 0.3 are supported",
                    excerpt(version.bytes())
                ),
            )),
        }
    }
}

#[inline]
fn check_format(format: Option<&[u8]>) -> Result<(), Invalid> {
    let message = match format {
        None | Some(b"" | b"+json") => return Ok(()),
        Some(format) if format.eq_ignore_ascii_case(b"+json") => return Ok(()),
        Some(format) if format.to_ascii_lowercase().starts_with(b"-batch") => {
            "The record is a batch of CloudEvents, which Kafka's binding does not allow: send one event a record".into()
        }
        Some(format) => format!("The CloudEvent format {} is not supported: send JSON or binary mode", excerpt(format)),
    };
    Err(Invalid::new("unsupported-format", message))
}

/// A null value with no CloudEvent headers.
#[inline]
pub fn is_bare_tombstone(record: &Record) -> bool {
    let mut headers = record.headers;
    record.value.is_none() && !headers.any(|header| header.value.and(attribute_name(header.name)).is_some())
}

/// A CloudEvent attribute as text, if the record has it. It parses the record anew, so it is for
/// rare uses such as incidents and traces.
pub fn attribute(record: &Record, name: &str) -> Option<String> {
    let mut query = Query::default();
    let attribute = query.want(name);
    let mut event = CloudEvent::default();
    // What was read before a fault still helps to name the record that has it.
    let _ = event.read(record, &query, &mut Canonical::default());
    let text = event.get(attribute)?.text().filter(|text| !text.is_empty())?;
    Some(String::from_utf8_lossy(&text).into_owned())
}

/// An event's data, however it is carried. Like [`attribute`], it is for rare uses.
pub fn data(record: &Record) -> Option<Vec<u8>> {
    let mut query = Query::default();
    query.data.used = true;
    let mut event = CloudEvent::default();
    event.read(record, &query, &mut Canonical::default()).ok()?;
    Some(event.data.whole()?.bytes().to_vec())
}
