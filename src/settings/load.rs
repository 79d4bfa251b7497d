//! Lays the file, the environment and the flags over the defaults, with figment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use figment::Figment;
use figment::error::{Actual, Kind, OneOf};
use figment::providers::Serialized;
use serde_json::{Value, json};

use super::sources::{self, Assignment, CONFIG, PREFIX, variable_of_key};
use super::values::{NOT_A_LIST, as_list, expected};
use super::{Error, PROPERTIES, Settings, keys};
use crate::kafka::properties::{self, Accepted};
use crate::wire::secret_file::read_secret;

impl Settings {
    /// The error has one line for each thing that is wrong.
    pub(crate) fn load(file: Option<PathBuf>, flags: Vec<Assignment>) -> Result<Self, Error> {
        let file = file.or(std::env::var_os(CONFIG).filter(|path| !path.is_empty()).map(PathBuf::from));
        let from_file = file.map_or(Ok(Vec::new()), |path| sources::from_file(&path)).map_err(Error)?;
        let layers = [from_file, sources::from_environment().map_err(Error)?, flags];
        // An overridden value is never checked, and its secret file is never read.
        let last_of_each: BTreeMap<_, _> =
            layers.into_iter().flatten().map(|given| (canonical_key(&given.key), given)).collect();

        let mut loader = Loader { figment: defaults(), sources: BTreeMap::new() };
        Error::of_all(last_of_each.into_iter().filter_map(|(key, given)| loader.set(key, given).err()))?;
        let settings = loader.figment.extract_lossy().map_err(|error| Error(error.to_string()))?;
        let settings = Self { sources: loader.sources, ..settings };
        Error::of_all(settings.problems())?;
        Ok(settings)
    }
}

struct Loader {
    figment: Figment,
    sources: BTreeMap<String, String>,
}

impl Loader {
    fn set(&mut self, key: String, given: Assignment) -> Result<(), String> {
        let blame = |problem: String| format!("`{}` ({}): {problem}", given.key, given.source);
        let field = SettingField::find(&key).ok_or_else(|| unknown(&given))?;
        let (value, source) = match (&given.value, secret_named_by(&given.key)) {
            (Value::String(path), Some(_)) => {
                (json!({ "text": read_secret(Path::new(path)).map_err(blame)?, "file": path }), path)
            }
            (Value::String(text), None) => (field.read(text).map_err(blame)?, &given.source),
            (_, Some(_)) => return Err(blame(NOT_A_LIST.into())),
            (list, None) => (list.clone(), &given.source),
        };
        if let Some(name) = key.strip_prefix(PROPERTIES)
            && let Some(text) = value.get("text").unwrap_or(&value).as_str()
            && properties::check(name, text).map_err(blame)? == Accepted::Redundant
        {
            return Ok(());
        }
        self.figment = field.merge(&self.figment, &value).map_err(blame)?;
        self.sources.insert(key, source.clone());
        Ok(())
    }
}

fn defaults() -> Figment {
    Figment::from(Serialized::defaults(Settings::default()))
}

/// Where a key's value goes in [`Settings`].
struct SettingField {
    table: String,
    name: String,
    /// `{}` for an entry of a map.
    default: Value,
}

impl SettingField {
    fn find(key: &str) -> Option<Self> {
        Settings::default().leaves().into_iter().find_map(|known| {
            let known_key = known.key();
            if known.value.is_object() {
                let name = key.strip_prefix(&known_key)?.strip_prefix('.')?.into();
                return Some(Self { table: known_key, name, default: known.value });
            }
            (known_key == key).then_some(Self { table: known.table, name: known.name, default: known.value })
        })
    }

    /// Gives `text` the type of the default.
    fn read(&self, text: &str) -> Result<Value, String> {
        match self.default {
            // An empty value unsets what an earlier source set.
            Value::Null if text.is_empty() => Ok(Value::Null),
            Value::Array(_) if text.is_empty() => Ok(json!([])),
            Value::Array(_) => Ok(as_list(text).unwrap_or_else(|| vec![text.into()]).into()),
            Value::Bool(_) => {
                text.to_lowercase().parse().map(Value::Bool).map_err(|_| expected("true or false", text))
            }
            _ => Ok(text.into()),
        }
    }

    /// Returns `base` with this field set, or what is wrong with `value`.
    fn merge(&self, base: &Figment, value: &Value) -> Result<Figment, String> {
        let merged = base.clone().merge(Serialized::default(&self.table, json!({ &self.name: value })));
        match merged.extract_lossy::<Settings>().map_err(|error| error.kind) {
            Ok(_) if value == "" && self.default.is_string() => Err("it is empty".into()),
            Ok(_) => Ok(merged),
            // Choices ignore case, as in `DEDUP_GATE_LOG__LEVEL=INFO`.
            Err(Kind::UnknownVariant(given, _)) if value.is_string() && given != given.to_lowercase() => {
                self.merge(base, &given.to_lowercase().into())
            }
            Err(Kind::UnknownVariant(given, choices)) => {
                Err(format!("unknown value `{given}`, expected {}", OneOf(choices)))
            }
            Err(Kind::InvalidType(Actual::Seq, _)) => Err(NOT_A_LIST.into()),
            Err(other) => Err(other.to_string()),
        }
    }
}

/// Whether the setting is a [`super::SecretSetting`], the one type that takes a file's content.
pub fn takes_secret_file(key: &str) -> bool {
    SettingField::find(key)
        .is_some_and(|field| field.merge(&defaults(), &json!({ "text": "", "file": "" })).is_ok())
}

/// `KEY_file` names a file that holds the value of `KEY`. In a variable's name it reads as `KEY.file`.
fn secret_named_by(key: &str) -> Option<&str> {
    let secret = key.strip_suffix("_file").or(key.strip_suffix(".file"))?;
    let is_property = key.strip_prefix(PROPERTIES).is_some_and(properties::exists);
    (!is_property && takes_secret_file(secret)).then_some(secret)
}

/// One key for each setting, so that a later source overrides it under any of its names.
fn canonical_key(key: &str) -> String {
    let key = secret_named_by(key).unwrap_or(key);
    match key.strip_prefix(PROPERTIES) {
        Some(name) => format!("{PROPERTIES}{}", properties::canonical(name)),
        None => key.into(),
    }
}

fn unknown(given: &Assignment) -> String {
    let advice = match keys::nearest(&given.key) {
        Some(key) if given.source.starts_with(PREFIX) => {
            format!("Did you mean {} (`{key}`)?", variable_of_key(&key))
        }
        Some(key) => format!("Did you mean `{key}`?"),
        None => "`dedup-gate config show` lists the settings.".into(),
    };
    format!("Unknown setting `{}` ({}). {advice}", given.key, given.source)
}
