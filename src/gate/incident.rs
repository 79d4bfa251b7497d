//! Business incidents, in Intropy's shape.

use chrono::DateTime;
use cloudevents::{EventBuilder, EventBuilderV10};
use serde_json::json;

use super::reroute::Request;
use super::{Effects, Incidents};
use crate::engine::{Topic, Transaction};
use crate::event::{self, HeadersBuf, Record};
use crate::rule::{Invalid, murmur2_partition};

/// A longer subject is left out, so that the incident always fits its topic.
const MAX_SUBJECT_BYTES: usize = 4096;

/// An incident is triggered by a `cause`, and resolved without one.
pub struct Incident<'a> {
    pub reporter: &'a Incidents,
    pub input_topic: &'a str,
    pub request: &'a Request<'a>,
    pub cause: Option<&'a Invalid>,
}

impl Incident<'_> {
    pub fn write(&self, transaction: &mut Transaction<Effects>) {
        let origin = self.request.origin;
        let id = format!("{}-{}-{}", self.input_topic, origin.partition, origin.offset);
        let Some(value) = self.to_json(&id, transaction.now_ms) else { return };
        let mut headers = HeadersBuf::default();
        headers.push(b"content-type", Some(b"application/cloudevents+json"));
        // Keyed by its id, so that readers see the trigger before the resolution.
        let record = Record {
            key: Some(id.as_bytes()),
            value: Some(&value),
            headers: headers.as_headers(),
            timestamp_ms: 0,
        };
        let partition = murmur2_partition(id.as_bytes(), transaction.layout().of(Topic::Incident).partitions);
        transaction.write(Topic::Incident, partition, &record);
    }

    /// Never `None` in practice: the builder fails only for a missing attribute, and all are set here.
    fn to_json(&self, id: &str, now_ms: i64) -> Option<Vec<u8>> {
        let (Incidents { namespace, component }, origin) = (self.reporter, self.request.origin);
        let mut context = json!({
            "topic": self.input_topic,
            "partition": origin.partition.to_string(),
            "offset": origin.offset.to_string(),
        });
        let (stage, description) = match self.cause {
            Some(invalid) => {
                context["code"] = invalid.code.into();
                ("triggered", invalid.message.as_str())
            }
            None => ("resolved", "The record was replayed and decided"),
        };
        let mut event = EventBuilderV10::new()
            .id(id)
            .ty(format!("io.intropy.business_incident.{stage}"))
            .source(format!("urn:{namespace}:{component}").to_lowercase())
            .time(DateTime::from_timestamp_millis(now_ms).unwrap_or_default())
            .data("application/json", json!({ "description": description, "context": context }));
        let subject = event::attribute(&self.request.record, "subject");
        if let Some(subject) = subject.filter(|subject| (1..=MAX_SUBJECT_BYTES).contains(&subject.len())) {
            event = event.subject(subject);
        }
        serde_json::to_vec(&event.build().ok()?).ok()
    }
}
