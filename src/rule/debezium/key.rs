//! A row's id, which is the same whichever converter or schema wrote its key.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::event::{Field, unframed};

type Columns<'a> = BTreeMap<String, &'a RawValue>;

/// Appends the key's columns as compact JSON, by name and without nulls. A key that is not an object, as
/// after a transformation, gives its text. A null key appends nothing.
pub fn append(key: Field, ids: &mut Vec<u8>) {
    let Ok(mut columns) = serde_json::from_slice::<Columns>(unframed(key.bytes())) else {
        return append_scalar(key, ids);
    };
    if let (2, Some(schema), Some(payload)) = (columns.len(), columns.get("schema"), columns.get("payload"))
        && schema.get().starts_with(['{', 'n'])
    {
        let payload = *payload;
        match serde_json::from_str(payload.get()) {
            Ok(unwrapped) => columns = unwrapped,
            Err(_) => return append_scalar(Field::Json(payload.get().as_bytes()), ids),
        }
    }
    columns.retain(|_, value| value.get() != "null");
    let columns = BTreeMap::from_iter(columns.iter().map(|(name, value)| (name, Column::of(value))));
    ids.extend(serde_json::to_vec(&columns).unwrap_or_default());
}

/// Converters escape different characters, so a string is written anew. A number keeps its digits.
#[derive(Serialize)]
#[serde(untagged)]
enum Column<'a> {
    Text(String),
    Other(&'a RawValue),
}

impl<'a> Column<'a> {
    fn of(value: &'a RawValue) -> Self {
        let escaped = Some(value.get()).filter(|json| json.contains('\\'));
        escaped.and_then(|json| serde_json::from_str(json).ok()).map_or(Self::Other(value), Self::Text)
    }
}

fn append_scalar(key: Field, ids: &mut Vec<u8>) {
    if !key.is_null() {
        ids.extend_from_slice(&key.text().unwrap_or(key.bytes().into()));
    }
}
