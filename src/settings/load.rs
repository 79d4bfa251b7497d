//! Lays the sources over each other.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::environment::{self, Environment};
use super::given::{Given, Raw, Source};
use super::keys::{self, KEYS, TOKEN};
use super::{Flags, PROPERTIES, Settings, file};
use crate::kafka::properties::{self, Accepted};
use crate::wire::secret_file;

impl Settings {
    /// The error has one line for each thing that is wrong.
    pub(crate) fn load(
        flags: &Flags,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self, String> {
        let environment = Environment::new(variables)?;
        let path = flags.config.as_deref().or(environment.config_file().map(Path::new));
        let layers = [path.map_or(Ok(Vec::new()), file::read)?, environment.given(), flags.given()?];
        let winners: BTreeMap<_, _> =
            layers.into_iter().flatten().map(|given| (target(&given.key), given)).collect();

        let mut settings = Self::default();
        let mut problems: Vec<_> =
            winners.into_iter().filter_map(|(key, given)| settings.set(key, given).err()).collect();
        if problems.is_empty() {
            problems = settings.problems();
        }
        if problems.is_empty() { Ok(settings) } else { Err(problems.join("\n")) }
    }

    fn set(&mut self, key: String, given: Given) -> Result<(), String> {
        let blame = |problem: String| format!("`{}` ({}): {problem}", given.key, given.source);
        let secret =
            secret_named_by(&given.key).map(|_| read_secret(&given.value)).transpose().map_err(blame)?;
        let (raw, source) =
            secret.as_ref().map_or((&given.value, &given.source), |(raw, source)| (raw, source));

        if let Some(name) = key.strip_prefix(PROPERTIES) {
            let value = raw.text().map_err(blame)?;
            if properties::check(name, value).map_err(blame)? == Accepted::PassOn {
                self.kafka.properties.insert(name.into(), value.into());
            }
        } else {
            let known = KEYS.iter().find(|known| known.name == key).ok_or_else(|| unknown(&given))?;
            (known.set)(self, raw).map_err(blame)?;
        }
        if let Source::SecretFile(path) = source {
            match key.strip_prefix(PROPERTIES) {
                Some(name) if self.kafka.properties.contains_key(name) => {
                    self.kafka.secret_files.insert(name.into(), path.clone());
                }
                Some(_) => {}
                None => self.http.token_file = Some(path.clone()),
            }
        }
        self.sources.insert(key, source.clone());
        Ok(())
    }
}

/// The setting that a key sets, so that a later layer overrides it under any of its names.
fn target(key: &str) -> String {
    let key = secret_named_by(key).unwrap_or(key);
    match key.strip_prefix(PROPERTIES) {
        Some(name) => format!("{PROPERTIES}{}", properties::canonical(name)),
        None => key.into(),
    }
}

/// `KEY_file` names a file that holds the value of `KEY`. In a variable's name it reads as `KEY.file`.
fn secret_named_by(key: &str) -> Option<&str> {
    let secret = key.strip_suffix("_file").or(key.strip_suffix(".file"))?;
    let allowed = key.strip_prefix(PROPERTIES).map_or(secret == TOKEN, |name| !properties::exists(name));
    allowed.then_some(secret)
}

fn read_secret(path: &Raw) -> Result<(Raw, Source), String> {
    let path = PathBuf::from(path.text()?);
    Ok((Raw::Text(secret_file::read_secret(&path)?), Source::SecretFile(path)))
}

fn unknown(given: &Given) -> String {
    let advice = match (keys::nearest(&given.key), &given.source) {
        (Some(key), Source::Variable(_)) => {
            format!("Did you mean {} (`{key}`)?", environment::variable(&key))
        }
        (Some(key), _) => format!("Did you mean `{key}`?"),
        (None, _) => "`dedup-gate config show` lists the settings.".into(),
    };
    format!("Unknown setting `{}` ({}). {advice}", given.key, given.source)
}
