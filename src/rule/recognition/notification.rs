//! Notifications, which say that an entity changed and leave the consumer to fetch it.

use std::sync::Arc;

use serde_json::Value;

use super::{FieldName, Recognised, list_setting};
use crate::event::json::Pointer;
use crate::event::schema::SchemaSource;
use crate::event::{Record, unframed};
use crate::rule::{Probe, RuleSettings};

/// Anything larger holds more than an id.
const MAX_VALUE_BYTES: usize = 2048;
const MAX_SELECTOR_BYTES: usize = 64;

#[derive(Default)]
pub struct Notification {
    is_event: bool,
    has_event_time: bool,
    /// The pointer and the text of the one member that is an id.
    pub id: Option<(Pointer, String)>,
    /// The members that differ from one notification to the next, such as a time or a message's id.
    pub stamps: Vec<Pointer>,
    time: Option<Pointer>,
}

#[derive(Clone, Debug)]
pub struct NotificationRecogniser(Probe<4>);

impl NotificationRecogniser {
    pub fn new(schemas: Option<Arc<dyn SchemaSource>>) -> Self {
        Self(Probe::new(["specversion | type", "time", "dataref", "data"], schemas))
    }

    /// `None` if the record holds any of the entity's state.
    pub fn read(&self, record: &Record) -> Option<Notification> {
        if record.value.is_some_and(|value| value.len() > MAX_VALUE_BYTES) {
            return None;
        }
        let [event, time, None, data] = self.0.read(record) else { return None };
        let mut found =
            Notification { is_event: event.is_some(), has_event_time: time.is_some(), ..Default::default() };
        match data.map(|data| serde_json::from_slice(unframed(data.as_bytes())).map_err(|_| data)) {
            None if found.is_event => {}
            None => return None,
            Some(Ok(json)) => found.add(&Pointer::default(), "id", &json)?,
            Some(Err(text)) => found.id = Some((Pointer::default(), text)),
        }
        Some(found)
    }
}

impl Notification {
    pub const KIND: &str = "a notification that holds only an id";

    fn add(&mut self, pointer: &Pointer, name: &str, value: &Value) -> Option<()> {
        let name = FieldName::new(name);
        match value {
            Value::Object(members) => {
                members.iter().try_for_each(|(name, value)| self.add(&pointer.child(name), name, value))?;
            }
            Value::Array(_) | Value::Bool(_) | Value::Null => return None,
            _ if name.is_delivery_noise() => {
                self.stamps.push(pointer.clone());
                if name.is_handling_time() {
                    self.time = Some(pointer.clone());
                }
            }
            _ if name.is_identifier() && self.id.is_none() => {
                self.id =
                    Some((pointer.clone(), value.as_str().map_or_else(|| value.to_string(), Into::into)));
            }
            _ if name.is_label() => {}
            _ => return None,
        }
        Some(())
    }

    /// The rule for notifications that `settings` cannot read.
    pub fn whole_rule(&self, settings: &RuleSettings) -> Option<Recognised> {
        let root = if self.is_event { "data" } else { "value" };
        // A message must stay short and printable, whatever the record holds.
        let selector = |pointer: &Pointer| {
            let is_plain = |text: &String| {
                text.len() <= MAX_SELECTOR_BYTES
                    && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'|')
            };
            Some(format!("{root}:{pointer}")).filter(is_plain).filter(|_| !pointer.is_root())
        };
        let id = selector(&self.id.as_ref()?.0)?;
        let mut content = if self.is_event { vec!["type", "data"] } else { vec!["value"] };
        // `rule.order` takes a time in any unit.
        let order = match &self.time {
            Some(pointer) if !self.has_event_time => selector(pointer)?,
            _ => {
                let time = if self.has_event_time { "time" } else { "timestamp" };
                content.push(time);
                time.into()
            }
        };
        let remedy = format!(
            "So that each later one proceeds, replace the rule with rule.id = {}, rule.order = {} and \
             rule.content = {}",
            list_setting([&id]),
            list_setting([order]),
            list_setting(content)
        );
        // If the rule has this id already, the record lacks something that the others have.
        (!settings.id.contains(&id) || settings.time == RuleSettings::default().time && !self.is_event)
            .then(|| Recognised { kind: Self::KIND.into(), remedy })
    }
}
