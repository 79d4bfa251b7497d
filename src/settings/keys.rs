//! Every setting's key.

use secrecy::ExposeSecret;
use serde_json::Value;

use super::given::{Raw, Source};
use super::values::{HIDDEN, Setting};
use super::{PROPERTIES, Settings};
use crate::kafka::properties;

pub const TOKEN: &str = "http.token";

pub struct Key {
    pub name: &'static str,
    pub set: fn(&mut Settings, &Raw) -> Result<(), String>,
    show: fn(&Settings) -> Value,
}

/// A key is the path of its field in [`Settings`].
macro_rules! keys {
    ($($table:ident $(.$field:ident)?),* $(,)?) => {
        &[$(Key {
            name: concat!(stringify!($table) $(, ".", stringify!($field))?),
            set: |settings, raw| Setting::read(raw).map(|value| settings.$table$(.$field)? = value),
            show: |settings| settings.$table$(.$field)?.show(),
        }),*]
    };
}

pub const KEYS: &[Key] = keys![
    component,
    namespace,
    threads,
    kafka.brokers,
    kafka.oauth_token_file,
    kafka.oauth_token_command,
    input.topic,
    input.start,
    output.topic,
    output.keep_ignored,
    output.incident_topic,
    rule.id,
    rule.time,
    rule.time_format,
    rule.content,
    rule.exclude,
    rule.hash_from,
    rule.mode,
    rule.same_time,
    rule.max_future,
    rule.tombstones,
    rule.on_invalid,
    state.dir,
    state.memory,
    state.retention,
    state.placement,
    state.standby,
    commit.interval,
    http.listen,
    http.token,
    log.format,
    log.level,
];

/// A setting that is safe to print.
pub struct Shown {
    pub key: String,
    /// Null when it is not set.
    pub value: Value,
    /// `None` for a default.
    pub source: Option<String>,
}

impl Settings {
    pub fn shown(&self) -> Vec<Shown> {
        let fixed = KEYS.iter().map(|key| (key.name.to_owned(), (key.show)(self)));
        let properties = self.kafka.properties.iter().map(|(name, value)| {
            let key = format!("{PROPERTIES}{name}");
            let hidden = is_secret(&key) || matches!(self.sources.get(&key), Some(Source::SecretFile(_)));
            (key, if hidden { HIDDEN } else { value.expose_secret() }.into())
        });
        let with_source =
            |(key, value)| Shown { source: self.sources.get(&key).map(Source::to_string), key, value };
        fixed.chain(properties).map(with_source).collect()
    }
}

pub fn is_secret(key: &str) -> bool {
    key == TOKEN || key.strip_prefix(PROPERTIES).is_some_and(properties::is_secret)
}

/// The key that was probably meant by an unknown one.
pub fn nearest(unknown: &str) -> Option<String> {
    let last_word = |key: &'_ str| key.rsplit('.').next().unwrap_or(key).to_owned();
    let unknown = unknown.to_lowercase();
    let similarity = |name: &str| {
        let whole = strsim::normalized_damerau_levenshtein(&unknown, name);
        // The right name in the wrong table, or a table without a name.
        let misplaced = strsim::normalized_damerau_levenshtein(&last_word(&unknown), &last_word(name));
        let table_only = f64::from(name.starts_with(&format!("{unknown}.")));
        (whole.max(misplaced * 0.9).max(table_only * 0.8), whole)
    };
    let property = unknown.trim_start_matches("kafka.");
    if property.contains('.') && properties::exists(property) {
        return Some(format!("{PROPERTIES}{property}"));
    }
    let names = KEYS.iter().map(|key| key.name).chain(["http.token_file"]);
    let mut scored: Vec<_> = names.map(|name| (similarity(name), name)).collect();
    scored.sort_by(|(a, _), (b, _)| b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1)));
    scored.first().filter(|((score, _), _)| *score >= 0.6).map(|(_, name)| (*name).to_owned())
}
