//! Recognises kinds of records that need a certain rule. Only invalid records and dry runs come here.

mod debezium;
mod field_name;
mod notification;

use std::sync::Arc;

pub use debezium::DebeziumRecogniser;
pub use field_name::FieldName;
pub use notification::{Notification, NotificationRecogniser};

use super::{Invalid, RuleSettings};
use crate::event::Record;
use crate::event::schema::SchemaSource;

/// A dead letter's message must stay short. Past this, only its code tells the cause.
const MAX_MESSAGE_BYTES: usize = 600;
/// The causes of dead letters that another rule may cure.
const WRONG_RULE: [&str; 7] = [
    "not-a-cloudevent",
    "not-debezium",
    "missing-subject",
    "missing-time",
    "missing-field",
    "invalid-time",
    "invalid-order",
];

#[derive(Clone, Debug)]
pub struct Recognised {
    /// Completes "The record is".
    pub kind: String,
    /// Names the settings to use.
    pub remedy: String,
}

#[derive(Clone, Debug)]
pub struct Recogniser {
    pub debezium: DebeziumRecogniser,
    pub notification: NotificationRecogniser,
}

impl Recogniser {
    pub fn new(schemas: Option<Arc<dyn SchemaSource>>) -> Self {
        Self {
            debezium: DebeziumRecogniser::new(schemas.clone()),
            notification: NotificationRecogniser::new(schemas),
        }
    }

    /// Adds the settings to use to the message, if the record is of a known kind.
    #[cold]
    pub(super) fn explain(&self, invalid: Invalid, record: &Record, settings: &RuleSettings) -> Invalid {
        // A preset itself names the one that fits.
        if !WRONG_RULE.contains(&invalid.code) || invalid.message.contains("rule.preset =") {
            return invalid;
        }
        let notification = || self.notification.read(record)?.whole_rule(settings);
        let Some(Recognised { kind, remedy }) = self.debezium.misfit(record, settings).or_else(notification)
        else {
            return invalid;
        };
        // These two end with a general remedy, which the exact one replaces.
        let cause = match (invalid.code, invalid.message.split_once(". ")) {
            ("not-a-cloudevent" | "not-debezium", Some((cause, _))) => cause,
            _ => &invalid.message,
        };
        let advice = format!("The record is {kind}. {remedy}");
        let message = format!("{cause}. {advice}");
        Invalid::new(invalid.code, if message.len() < MAX_MESSAGE_BYTES { message } else { advice })
    }
}

/// A list as a setting's value. JSON's lists of strings are TOML's too.
pub fn list_setting<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    serde_json::Value::from_iter(items.into_iter().map(|item| item.as_ref().to_owned())).to_string()
}
