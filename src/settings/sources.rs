//! Reads settings from TOML and from the environment, as text.
//!
//! figment's own providers do not fit: they know no line numbers, quote a line that may hold a
//! password, and turn the password `007` into 7.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::PROPERTIES;
use super::keys::is_secret;
use crate::kafka::properties;
use crate::wire::secret_file::read_text;

pub const PREFIX: &str = "DEDUP_GATE_";
pub const CONFIG: &str = "DEDUP_GATE_CONFIG";
const INTROPY: [(&str, &str); 2] =
    [("INTROPY_COMPONENT_NAME", "component"), ("INTROPY_SERVICE_NAMESPACE", "namespace")];

/// A setting as the user wrote it. It has no `Debug`, since any value may be a secret.
pub struct Assignment {
    pub(super) key: String,
    /// A string, or a list of strings.
    pub(super) value: Value,
    /// A flag, a variable, or a file and line.
    pub(super) source: String,
}

impl Assignment {
    pub fn new(key: &str, text: &str, source: &str) -> Self {
        Self { key: key.into(), value: text.into(), source: source.into() }
    }

    /// Reads `text` as a TOML string, list or table, or else as a bare string.
    pub fn parse(key: &str, text: &str, source: &str) -> Result<Vec<Self>, String> {
        match DeValue::parse(text) {
            Ok(value) if text.starts_with(['"', '\'', '[', '{']) => {
                flatten(key, &value, text, &|_| source.into())
            }
            _ => Ok(vec![Self::new(key, text, source)]),
        }
    }
}

pub fn from_file(path: &Path) -> Result<Vec<Assignment>, String> {
    let text = read_text(path)?;
    let source_at = |offset: usize| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("{}, line {line}", path.display())
    };
    let table = DeTable::parse(&text).map_err(|error| {
        format!(
            "Invalid TOML ({}): {}",
            source_at(error.span().map_or(0, |span| span.start)),
            error.message()
        )
    })?;
    flatten("", &Spanned::new(table.span(), DeValue::Table(table.into_inner())), &text, &source_at)
}

/// Joins nested keys with dots, so that `sasl.username` means the same with and without quotes.
fn flatten(
    key: &str,
    value: &Spanned<DeValue>,
    text: &str,
    source_at: &dyn Fn(usize) -> String,
) -> Result<Vec<Assignment>, String> {
    let source = source_at(value.span().start);
    let scalar = |item: &Spanned<DeValue>| match item.get_ref() {
        DeValue::Array(_) | DeValue::Table(_) => {
            Err(format!("`{key}` ({source}): a list may hold only strings"))
        }
        DeValue::String(string) => Ok(Value::from(string.as_ref())),
        DeValue::Integer(_) if !is_secret(key) => Ok(text[item.span()].replace('_', "").into()),
        _ => Ok(text[item.span()].into()),
    };
    let value = match value.get_ref() {
        DeValue::Table(table) => {
            let mut found = Vec::new();
            for (name, value) in table {
                found.extend(flatten(&super::keys::join(key, name.get_ref()), value, text, source_at)?);
            }
            return Ok(found);
        }
        DeValue::Array(items) => items.iter().map(scalar).collect::<Result<_, _>>()?,
        _ => scalar(value)?,
    };
    Ok(vec![Assignment { key: key.into(), value, source }])
}

/// Intropy's variables come first, so that the gate's own override them.
pub fn from_environment() -> Result<Vec<Assignment>, String> {
    // Compose and Helm templates pass on a variable that is not set as an empty one.
    let variables: BTreeMap<_, _> = (std::env::vars_os().filter(|(_, value)| !value.is_empty()))
        .map(|(name, value)| (name.to_string_lossy().into_owned(), value))
        .collect();
    let intropy = INTROPY.into_iter().map(|(name, key)| (name, key.to_owned()));
    let own = variables.keys().filter_map(|name| Some((name.as_str(), key_of_variable(name)?)));
    let mut found = Vec::new();
    for (name, key) in intropy.chain(own) {
        let Some(value) = variables.get(name) else { continue };
        found.push(Assignment::new(&key, value.to_str().ok_or(format!("{name} is not UTF-8 text"))?, name));
    }
    Ok(found)
}

pub fn variable_of_key(key: &str) -> String {
    format!("{PREFIX}{}", key.replace('.', "__").to_uppercase())
}

/// `None` for a variable that is not a setting.
fn key_of_variable(name: &str) -> Option<String> {
    // For a Service named `dedup-gate-orders`, Kubernetes gives every pod variables such as
    // `DEDUP_GATE_ORDERS_SERVICE_HOST` and `DEDUP_GATE_ORDERS_PORT_9464_TCP`.
    let is_service_link = !name.contains("__")
        && (name.ends_with("_SERVICE_HOST") || name.split('_').any(|word| word == "PORT"));
    if is_service_link || name == CONFIG {
        return None;
    }
    let key = name.strip_prefix(PREFIX)?.to_lowercase().replace("__", ".");
    Some(match key.strip_prefix(PROPERTIES) {
        // A shell allows no dot in a name, so `_` stands for it too.
        Some(property) if !properties::exists(property) => {
            format!("{PROPERTIES}{}", property.replace('_', "."))
        }
        _ => key,
    })
}
