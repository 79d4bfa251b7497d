//! The settings: defaults, then a TOML file, then the environment, then flags.
//!
//! To add a setting, add a field with a default below. Its key, variable, errors and line in
//! `config show` follow from that. Limits go in `checks`.

mod checks;
mod keys;
mod load;
mod schema;
mod sources;
mod values;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::engine::EngineSettings;
use crate::event::schema::SchemaSource;
use crate::gate::{GateSettings, Incidents, KeepIgnored};
use crate::kafka::{ConnectionConfig, TokenSource};
use crate::registry::Registry;
use crate::rule::{Placement, Rule, RuleSettings};
pub use keys::ListedSetting;
pub use schema::SchemaSettings;
pub use sources::Assignment;
pub use values::{CommandLine, SecretSetting};

/// Starts the key of each librdkafka property.
pub const PROPERTIES: &str = "kafka.properties.";

/// Wrong or missing settings. The process exits with 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl Error {
    /// Fails with one line for each problem, if there is any.
    fn of_all(problems: impl IntoIterator<Item = String>) -> Result<(), Self> {
        let lines = Vec::from_iter(problems);
        if lines.is_empty() { Ok(()) } else { Err(Self(lines.join("\n"))) }
    }
}

/// What is required stays optional here, because most commands need only some of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub component: Option<String>,
    pub namespace: Option<String>,
    #[serde(with = "values")]
    pub threads: NonZeroUsize,
    pub kafka: KafkaSettings,
    pub input: InputSettings,
    pub output: OutputSettings,
    pub rule: RuleSettings,
    pub schema: SchemaSettings,
    pub state: StateSettings,
    pub commit: CommitSettings,
    pub http: HttpSettings,
    pub log: LogSettings,
    /// Where each setting that is not a default came from.
    #[serde(skip)]
    sources: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KafkaSettings {
    pub brokers: Vec<String>,
    pub oauth_token_file: Option<PathBuf>,
    pub oauth_token_command: Option<CommandLine>,
    /// By the names of [`crate::kafka::properties::canonical`].
    #[serde(serialize_with = "values::show_properties")]
    pub properties: BTreeMap<String, SecretSetting>,
}

impl KafkaSettings {
    fn connection(&self) -> ConnectionConfig {
        let texts = self.properties.iter().map(|(name, value)| (name.clone(), value.text().clone()));
        let files =
            self.properties.iter().filter_map(|(name, value)| Some((name.clone(), value.file()?.clone())));
        let mut connection = ConnectionConfig::new(self.brokers.join(","), texts.collect());
        connection.secret_files = files.collect();
        connection.token_source = match (&self.oauth_token_file, &self.oauth_token_command) {
            (Some(path), _) => TokenSource::File(path.clone()),
            (None, Some(CommandLine(words))) => TokenSource::Command(words.clone()),
            (None, None) => return connection,
        };
        for (name, implied) in [("security.protocol", "SASL_SSL"), ("sasl.mechanism", "OAUTHBEARER")] {
            connection.properties.entry(name.into()).or_insert_with(|| implied.into());
        }
        connection
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InputSettings {
    /// One topic, or several with commas between them.
    #[serde(deserialize_with = "values::comma_separated")]
    pub topic: Option<String>,
    pub start: InputStart,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum InputStart {
    #[default]
    Earliest,
    Latest,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OutputSettings {
    pub topic: Option<String>,
    pub keep_ignored: KeepIgnored,
    pub incident_topic: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StateSettings {
    pub dir: PathBuf,
    #[serde(with = "values")]
    pub memory: ByteSize,
    #[serde(with = "values")]
    pub retention: Duration,
    pub placement: Placement,
    pub standby: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitSettings {
    #[serde(with = "values")]
    pub interval: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HttpSettings {
    #[serde(with = "values")]
    pub listen: SocketAddr,
    /// Guards whatever shows ids or data.
    pub token: Option<SecretSetting>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogSettings {
    pub format: LogFormat,
    pub level: LogLevel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            component: None,
            namespace: None,
            // Fetching, committing and compressing take the other half.
            threads: std::thread::available_parallelism()
                .ok()
                .and_then(|cores| NonZeroUsize::new(cores.get() / 2))
                .unwrap_or(NonZeroUsize::MIN),
            kafka: KafkaSettings::default(),
            input: InputSettings::default(),
            output: OutputSettings::default(),
            rule: RuleSettings::default(),
            schema: SchemaSettings::default(),
            state: StateSettings {
                dir: "./state".into(),
                memory: ByteSize::mib(256),
                retention: Duration::from_hours(30 * 24),
                placement: Placement::default(),
                standby: false,
            },
            commit: CommitSettings { interval: Duration::from_millis(100) },
            http: HttpSettings { listen: SocketAddr::from((Ipv4Addr::LOCALHOST, 9464)), token: None },
            log: LogSettings { format: LogFormat::Text, level: LogLevel::Info },
            sources: BTreeMap::new(),
        }
    }
}

impl Settings {
    pub fn component(&self) -> Result<&str, Error> {
        self.component.as_deref().ok_or_else(|| missing("component", "--component"))
    }

    pub fn input_topic(&self) -> Result<&str, Error> {
        self.input.topic.as_deref().ok_or_else(|| missing("input.topic", "--input"))
    }

    pub fn input_topics(&self) -> Result<Vec<&str>, Error> {
        Ok(self.input_topic()?.split(',').collect())
    }

    pub fn output_topic(&self) -> Result<&str, Error> {
        self.output.topic.as_deref().ok_or_else(|| missing("output.topic", "--output"))
    }

    pub fn connection(&self) -> Result<ConnectionConfig, Error> {
        if self.kafka.brokers.is_empty() {
            return Err(missing("kafka.brokers", "--brokers"));
        }
        Ok(self.kafka.connection())
    }

    /// For commands: reading a record waits for its schema.
    pub fn compiled_rule(&self) -> Result<Rule, Error> {
        self.rule_with(self.schema.registry()?.map(Registry::blocking))
    }

    fn rule_with(&self, schemas: Option<Arc<dyn SchemaSource>>) -> Result<Rule, Error> {
        Ok(Rule::compile(&self.rule).map_err(Error)?.with_schemas(schemas))
    }

    /// Call it on the thread that steps the engine, which is then woken when a schema arrives.
    pub fn gate(&self) -> Result<GateSettings, Error> {
        let incidents = match (&self.output.incident_topic, &self.namespace) {
            (Some(_), Some(namespace)) => {
                Some(Incidents { namespace: namespace.clone(), component: self.component()?.into() })
            }
            _ => None,
        };
        let schemas = self.schema.registry()?.map(Registry::in_background).transpose().map_err(Error)?;
        Ok(GateSettings {
            rule: self.rule_with(schemas)?,
            placement: self.state.placement,
            retention: self.state.retention,
            keep_ignored: self.output.keep_ignored,
            incidents,
            learning: false,
        })
    }

    pub fn engine(&self) -> EngineSettings {
        EngineSettings {
            standby: self.state.standby,
            commit_interval: self.commit.interval,
            threads: self.threads.get(),
        }
    }

    /// Names at once all that a running gate needs and lacks.
    pub fn require_complete(&self) -> Result<(), Error> {
        let lacking = [
            self.connection().err(),
            self.component().err(),
            self.input_topic().err(),
            self.output_topic().err(),
        ];
        Error::of_all(lacking.into_iter().flatten().map(|error| error.0))
    }
}

fn missing(key: &str, flag: &str) -> Error {
    let variable = sources::variable_of_key(key);
    Error(format!("`{key}` is required: give {flag}, set {variable}, or put it in the --config file"))
}
