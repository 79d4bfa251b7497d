//! Lists the settings. The keys are the fields of [`Settings`], as serde names them.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use super::load::takes_secret_file;
use super::{PROPERTIES, Settings};
use crate::kafka::properties;

/// One setting, with its value in a form that is safe to print.
pub struct ListedSetting {
    pub table: String,
    /// It may contain dots, in a map such as `kafka.properties`.
    pub name: String,
    /// Null when it is not set.
    pub value: Value,
    /// `None` for a default.
    pub source: Option<String>,
}

impl ListedSetting {
    pub fn key(&self) -> String {
        join(&self.table, &self.name)
    }
}

impl Settings {
    /// Every setting in the order of the fields, with the entries of maps last.
    pub fn list(&self) -> Vec<ListedSetting> {
        let mut listed = self.leaves();
        listed.retain(|setting| !setting.value.is_object());
        listed.sort_by_key(|setting| setting.table.contains('.'));
        listed
    }

    /// Like [`Self::list`], but a map without entries appears too, with the value `{}`.
    pub(super) fn leaves(&self) -> Vec<ListedSetting> {
        self.leaves_of("", &serde_json::to_string(self).unwrap_or_default())
    }

    fn leaves_of(&self, table: &str, json: &str) -> Vec<ListedSetting> {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
        let mut members = Vec::from_iter(members);
        // Each value is a slice of `json`, so this restores the order of the fields.
        members.sort_by_key(|(_, json)| json.get().as_ptr());
        let leaves = |(name, json): (String, &RawValue)| {
            let key = join(table, &name);
            match serde_json::from_str(json.get()).unwrap_or_default() {
                Value::Object(members) if !members.is_empty() => self.leaves_of(&key, json.get()),
                value => vec![ListedSetting {
                    table: table.into(),
                    name,
                    value,
                    source: self.sources.get(&key).cloned(),
                }],
            }
        };
        members.into_iter().flat_map(leaves).collect()
    }
}

pub fn join(table: &str, name: &str) -> String {
    if table.is_empty() { name.into() } else { format!("{table}.{name}") }
}

pub fn is_secret(key: &str) -> bool {
    key.strip_prefix(PROPERTIES).map_or_else(|| takes_secret_file(key), properties::is_secret)
}

/// The key that was probably meant by an unknown one.
pub fn nearest(unknown: &str) -> Option<String> {
    let unknown = unknown.to_lowercase();
    let property = unknown.trim_start_matches("kafka.");
    if property.contains('.') && properties::exists(property) {
        return Some(format!("{PROPERTIES}{property}"));
    }
    let last_word = |key: &'_ str| key.rsplit('.').next().unwrap_or(key).to_owned();
    let similarity = |key: &str| {
        let whole = strsim::normalized_damerau_levenshtein(&unknown, key);
        // The right name in the wrong table, or a table without a name.
        let misplaced = strsim::normalized_damerau_levenshtein(&last_word(&unknown), &last_word(key));
        let table_only = f64::from(key.starts_with(&format!("{unknown}.")));
        (whole.max(misplaced * 0.9).max(table_only * 0.8), whole)
    };
    let keys = Vec::from_iter(Settings::default().list().iter().map(ListedSetting::key));
    let files = keys.iter().filter(|key| is_secret(key)).map(|key| format!("{key}_file"));
    let scored = keys.iter().cloned().chain(files).map(|key| (similarity(&key), key));
    let ((score, _), best) = scored.reduce(|best, next| if next.0 > best.0 { next } else { best })?;
    (score >= 0.6).then_some(best)
}
