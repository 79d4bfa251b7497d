//! Settings in environment variables.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::PROPERTIES;
use super::given::{Given, Source};
use crate::kafka::properties;

const PREFIX: &str = "DEDUP_GATE_";
const CONFIG: &str = "DEDUP_GATE_CONFIG";
const INTROPY: [(&str, &str); 2] =
    [("INTROPY_COMPONENT_NAME", "component"), ("INTROPY_SERVICE_NAMESPACE", "namespace")];

/// The variables that are meant for the gate.
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Result<Self, String> {
        let mut ours = BTreeMap::new();
        for (name, value) in variables {
            let name = name.to_string_lossy().into_owned();
            let known = name.starts_with(PREFIX) || INTROPY.iter().any(|(alias, _)| *alias == name);
            // Compose and Helm templates pass on a variable that is not set as an empty one.
            if known && !value.is_empty() && !is_service_link(&name) {
                let value = value.into_string().map_err(|_| format!("{name} is not UTF-8 text"))?;
                ours.insert(name, value);
            }
        }
        Ok(Self(ours))
    }

    pub fn config_file(&self) -> Option<&str> {
        self.0.get(CONFIG).map(String::as_str)
    }

    /// Intropy's names come first, so that the gate's own override them.
    pub fn given(&self) -> Vec<Given> {
        let intropy = INTROPY.iter().filter_map(|&(name, key)| Some((name, key.into(), self.0.get(name)?)));
        let own = (self.0.iter().filter(|(name, _)| *name != CONFIG))
            .filter_map(|(name, value)| Some((name.as_str(), key(name.strip_prefix(PREFIX)?), value)));
        let given =
            |(name, key, value): (&str, String, _)| Given::text(key, value, Source::Variable(name.into()));
        intropy.chain(own).map(given).collect()
    }
}

pub fn variable(key: &str) -> String {
    format!("{PREFIX}{}", key.replace('.', "__").to_uppercase())
}

fn key(name: &str) -> String {
    let key = name.to_lowercase().replace("__", ".");
    match key.strip_prefix(PROPERTIES) {
        // A shell allows no dot in a name, so `_` stands for it too.
        Some(property) if !properties::exists(property) => {
            format!("{PROPERTIES}{}", property.replace('_', "."))
        }
        _ => key,
    }
}

/// Kubernetes describes each Service to every pod. For one named `dedup-gate` or `dedup-gate-orders`,
/// it sets `DEDUP_GATE_SERVICE_HOST`, `DEDUP_GATE_ORDERS_PORT_9464_TCP` and the like.
fn is_service_link(name: &str) -> bool {
    name.starts_with(PREFIX)
        && !name.contains("__")
        && (name.ends_with("_SERVICE_HOST") || name.split('_').any(|word| word == "PORT"))
}
