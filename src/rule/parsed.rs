//! A record, read as far as the plan needs.

use super::plan::{Location, Part, Plan};
use super::selector::Root;
use crate::event::json::{self, Canonical, Mark, starts_like_container};
use crate::event::schema::{SchemaFrame, SchemaTime};
use crate::event::{Attribute, CloudEvent, Field, Invalid, Known, Payload, Record, unframed};

pub struct Parsed<'a> {
    pub record: &'a Record<'a>,
    is_event: bool,
    has_registry: bool,
    event: CloudEvent<'a>,
    value: Payload<'a>,
    key: Payload<'a>,
    timestamp: Option<String>,
}

impl<'a> Parsed<'a> {
    #[inline]
    pub fn new(record: &'a Record<'a>) -> Self {
        Self {
            record,
            is_event: false,
            has_registry: false,
            event: CloudEvent::default(),
            value: Payload::default(),
            key: Payload::default(),
            timestamp: None,
        }
    }

    /// Leaves in `out` one item for the whole data and one for the whole value, where they are content.
    #[inline]
    pub fn read(&mut self, plan: &Plan, out: &mut Canonical) -> Result<(), Invalid> {
        out.rewind(0);
        self.has_registry = plan.value.schemas.is_some();
        if plan.reads_event {
            self.is_event = self.event.read(self.record, &plan.event, out)?;
            if !self.is_event {
                // With no data, all of a plain record's versions would hash alike and be ignored.
                self.event.data = Payload::of_value(self.record, &plan.event.data, out)?;
            }
            if plan.event.data.written && self.event.data.is_absent() {
                self.write_reference(out);
            }
        }
        if plan.value.used {
            self.value = Payload::of_value(self.record, &plan.value, out)?;
            if plan.value.written && self.value.is_absent() {
                out.mark(Mark::Absent);
            }
        }
        if plan.key.used {
            self.key = Payload::of_key(self.record, &plan.key, out)?;
        }
        if plan.reads_timestamp && self.record.timestamp_ms >= 0 {
            self.timestamp = Some(self.record.timestamp_ms.to_string());
        }
        Ok(())
    }

    /// Writes what stands for data that an event does not have: its `dataref`, or nothing.
    pub fn write_reference(&self, out: &mut Canonical) {
        match self.reference() {
            Some(reference) => {
                out.text(&reference.text().unwrap_or(reference.bytes().into()));
                out.mark(Mark::Reference);
            }
            None => out.mark(Mark::Absent),
        }
    }

    fn reference(&self) -> Option<Field<'a>> {
        self.event.get(Attribute::Known(Known::DataRef)).filter(|reference| !reference.is_empty())
    }

    #[inline]
    pub fn payload(&self, root: Root) -> &Payload<'a> {
        match root {
            Root::Data => &self.event.data,
            Root::Value => &self.value,
            Root::Key => &self.key,
        }
    }

    #[inline(always)]
    pub fn get(&self, location: &Location) -> Option<Field<'_>> {
        match location {
            Location::Attribute(attribute) => self.event.get(*attribute).filter(|field| !field.is_empty()),
            Location::Whole(root) => self.payload(*root).whole(),
            Location::Slot(root, slot) => self.payload(*root).at(*slot),
            Location::Key => self.record.key.map(Field::Text),
            Location::Header(name) => self.record.headers.get(name).map(Field::Text),
            Location::Timestamp => self.timestamp.as_ref().map(|text| Field::Text(text.as_bytes())),
            Location::Alternatives(parts) => self.get_chosen(parts),
        }
    }

    #[inline(never)]
    fn get_chosen(&self, alternatives: &[Part]) -> Option<Field<'_>> {
        self.get(&self.choose(alternatives)?.location)
    }

    /// The first alternative with a value. An empty text or an unset Protobuf field is chosen only when
    /// no other has more. One whose value may be hidden is chosen too and finds nothing, so that broken
    /// JSON makes a dead letter rather than another id or time.
    pub fn choose<'p>(&self, alternatives: &'p [Part]) -> Option<&'p Part> {
        let has_text = |part| self.applies(part) && self.holds(part, |field| !field.is_empty());
        let first = alternatives.iter().find(|&part| has_text(part) || self.is_hidden(part));
        first.or_else(|| alternatives.iter().find(|part| self.value_of(part).is_some()))
    }

    /// Whether the record itself holds a value for `part`, which passes `test` if it is a scalar.
    /// A plain record's value counts as its data.
    pub fn holds(&self, part: &Part, test: impl FnOnce(Field) -> bool) -> bool {
        if let Location::Slot(root, slot) = part.location {
            if self.payload(root).is_default(slot) {
                return false;
            }
            if self.payload(root).is_decoded_container(slot) {
                return true;
            }
        }
        self.get(&part.location).is_some_and(|field| !field.is_null() && test(field))
    }

    /// Outside the content, a selector for CloudEvents finds nothing in a plain record.
    #[inline(always)]
    fn applies(&self, part: &Part) -> bool {
        self.is_event || !part.location.is_in_event()
    }

    /// Whether the value of `part` may lie in broken JSON, or in bytes that cannot be decoded.
    fn is_hidden(&self, part: &Part) -> bool {
        if !self.applies(part) {
            return self.is_broken_envelope();
        }
        let Location::Slot(root, slot) = part.location else { return false };
        let payload = self.payload(root);
        let is_meant_as_json = |whole: Field| starts_like_container(unframed(whole.bytes()));
        payload.obstacle(slot).is_some()
            || payload.is_opaque() && payload.whole().is_some_and(is_meant_as_json)
    }

    /// An envelope that breaks before its `specversion` is not recognised as a CloudEvent.
    fn is_broken_envelope(&self) -> bool {
        let value = unframed(self.record.value.unwrap_or_default());
        starts_like_container(value)
            && memchr::memmem::find(value, b"\"specversion\"").is_some()
            && json::skip(value, 0).is_err()
    }

    /// The error for a selector that finds nothing only because the gate cannot read where it points.
    /// `problem` starts the message.
    pub fn unreadable(&self, part: &Part, problem: impl FnOnce() -> String) -> Option<Invalid> {
        let Location::Slot(root, slot) = part.location else { return None };
        if self.payload(root).is_opaque() {
            return Some(self.not_json(&problem(), root));
        }
        let obstacle = self.payload(root).obstacle(slot)?;
        let message = format!(
            "{}: the pointer leads into {obstacle}. Point at that value as a whole, or change the producer",
            problem()
        );
        Some(Invalid::new("not-json", message))
    }

    /// Fails if `part` may lie in a CloudEvent that is not valid JSON.
    pub fn check_envelope(&self, part: &Part) -> Result<(), Invalid> {
        if !self.applies(part) && self.is_broken_envelope() {
            return Err(self.not_json(&format!("Cannot read {}", part.title()), Root::Value));
        }
        Ok(())
    }

    /// What `part` finds, if its schema says that it is a time.
    #[inline]
    pub fn schema_time(&self, part: &Part) -> Option<SchemaTime> {
        let (Location::Whole(root) | Location::Slot(root, _)) = part.location else { return None };
        self.payload(root).schema_time(part.location.slot())
    }

    /// The hash of what `part` finds, if that is a decoded value whose JSON may leave out a type's name.
    #[inline]
    pub fn typed_digest(&self, part: &Part) -> Option<[u8; 32]> {
        let chosen = match &part.location {
            _ if !self.has_registry => return None,
            Location::Alternatives(parts) => self.choose(parts)?,
            _ => part,
        };
        let (Location::Whole(root) | Location::Slot(root, _)) = chosen.location else { return None };
        self.payload(root).typed_digest(chosen.location.slot())
    }

    /// What `part` finds, unless that is null.
    #[inline(always)]
    pub fn value_of(&self, part: &Part) -> Option<Field<'_>> {
        self.get(&part.location).filter(|field| !field.is_null() && self.applies(part))
    }

    /// The payload that `part` points into, if that is not JSON.
    pub fn opaque_root(&self, part: &Part) -> Option<Root> {
        part.alternatives().iter().find_map(|part| match part.location {
            Location::Slot(root, _) if self.payload(root).is_opaque() => Some(root),
            _ => None,
        })
    }

    /// `problem` says what could not be done, since the payload at `root` is not JSON.
    #[cold]
    pub fn not_json(&self, problem: &str, root: Root) -> Invalid {
        let bytes = self.payload(root).whole().map(Field::bytes).unwrap_or_default();
        let advice = self.registry_advice(root, bytes);
        Invalid::new("not-json", format!("{problem}: the {} is not valid JSON{advice}", root.name()))
    }

    /// A sentence to add to a message about `bytes` that are in a schema registry's framing.
    fn registry_advice(&self, root: Root, bytes: &[u8]) -> String {
        let header = if root == Root::Key { SchemaFrame::KEY_HEADER } else { SchemaFrame::VALUE_HEADER };
        match SchemaFrame::find(self.record.headers.get(header), bytes) {
            Ok(Some(SchemaFrame { id, .. })) if !self.has_registry => format!(
                ". The {} names schema {id} of a schema registry: to read Avro or Protobuf, set schema.registry",
                root.name()
            ),
            _ => String::new(),
        }
    }

    /// What `part` finds, which must be there and not be null.
    #[inline(always)]
    pub fn require(&self, part: &Part) -> Result<Field<'_>, Invalid> {
        self.value_of(part).ok_or_else(|| self.missing(part))
    }

    #[cold]
    pub fn missing(&self, part: &Part) -> Invalid {
        let Part { setting, selector, location, .. } = part;
        let missing = format!("Missing required {}", part.title());
        if part.alternatives().iter().all(|part| part.location.is_in_event()) && !self.is_event {
            let cause = "the record is not a CloudEvent: it has no ce_ headers, and its value is not a JSON object \
                         with specversion";
            let way_on = format!(
                "For plain records, replace {selector} in {setting} with a selector such as value:/name"
            );
            let advice = self.registry_advice(Root::Value, self.record.value.unwrap_or_default());
            return Invalid::new("not-a-cloudevent", format!("{missing}: {cause}. {way_on}{advice}"));
        }
        match location {
            Location::Attribute(Attribute::Known(Known::Subject)) => Invalid::new("missing-subject", missing),
            Location::Attribute(Attribute::Known(Known::Time)) => Invalid::new("missing-time", missing),
            _ => {
                let cause = |part| {
                    self.unreadable(part, || missing.clone()).or_else(|| self.check_envelope(part).err())
                };
                part.alternatives()
                    .iter()
                    .find_map(cause)
                    .unwrap_or_else(|| Invalid::new("missing-field", missing))
            }
        }
    }
}
