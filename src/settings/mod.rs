//! The settings: defaults, then a TOML file, then the environment, then flags.

mod checks;
mod environment;
mod file;
mod flags;
mod given;
mod keys;
mod load;
mod values;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::cli::{Failure, Outcome};
use crate::engine::EngineSettings;
use crate::gate::{GateSettings, Incidents, KeepIgnored};
use crate::kafka::{ConnectionConfig, TokenSource};
use crate::observe::{HttpSettings, Identity, Observer, Questions, Traces};
use crate::rule::{Placement, Rule, RuleSettings};
pub use flags::Flags;
pub use keys::Shown;

/// Starts the key of each librdkafka property.
pub const PROPERTIES: &str = "kafka.properties.";

/// What is required stays optional here, because most commands need only some of it.
#[derive(Clone, Debug)]
pub struct Settings {
    pub component: Option<String>,
    pub namespace: Option<String>,
    pub threads: NonZeroUsize,
    pub kafka: KafkaSettings,
    pub input: InputSettings,
    pub output: OutputSettings,
    pub rule: RuleSettings,
    pub state: StateSettings,
    pub commit: CommitSettings,
    pub http: HttpSettings,
    pub log: LogSettings,
    /// Where each setting that is not a default came from.
    sources: BTreeMap<String, given::Source>,
}

#[derive(Clone, Debug, Default)]
pub struct KafkaSettings {
    pub brokers: Vec<String>,
    /// By the names of [`crate::kafka::properties::canonical`].
    pub properties: BTreeMap<String, SecretString>,
    pub oauth_token_file: Option<PathBuf>,
    pub oauth_token_command: Option<CommandLine>,
    /// The file of each property that came from one.
    secret_files: BTreeMap<String, PathBuf>,
}

/// A program and its arguments, any of which may be a secret.
#[derive(Clone, Debug)]
pub struct CommandLine(Vec<SecretString>);

impl KafkaSettings {
    fn connection(&self) -> ConnectionConfig {
        let mut connection = ConnectionConfig::new(self.brokers.join(","), self.properties.clone());
        connection.secret_files.clone_from(&self.secret_files);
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

#[derive(Clone, Debug, Default)]
pub struct InputSettings {
    pub topic: Option<String>,
    pub start: Start,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Start {
    #[default]
    Earliest,
    Latest,
}

#[derive(Clone, Debug, Default)]
pub struct OutputSettings {
    pub topic: Option<String>,
    pub keep_ignored: KeepIgnored,
    pub incident_topic: Option<String>,
}

#[derive(Clone, Debug)]
pub struct StateSettings {
    pub dir: PathBuf,
    pub memory: ByteSize,
    pub retention: Duration,
    pub placement: Placement,
    pub standby: bool,
}

#[derive(Clone, Debug)]
pub struct CommitSettings {
    pub interval: Duration,
}

#[derive(Clone, Debug)]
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
            state: StateSettings {
                dir: "./state".into(),
                memory: ByteSize::mib(256),
                retention: Duration::from_hours(30 * 24),
                placement: Placement::default(),
                standby: false,
            },
            commit: CommitSettings { interval: Duration::from_millis(100) },
            http: HttpSettings {
                listen: SocketAddr::from((Ipv4Addr::LOCALHOST, 9464)),
                token: None,
                token_file: None,
            },
            log: LogSettings { format: LogFormat::Text, level: LogLevel::Info },
            sources: BTreeMap::new(),
        }
    }
}

impl Settings {
    pub fn component(&self) -> Outcome<&str> {
        self.component.as_deref().ok_or_else(|| missing("component", "--component"))
    }

    pub fn input_topic(&self) -> Outcome<&str> {
        self.input.topic.as_deref().ok_or_else(|| missing("input.topic", "--input"))
    }

    pub fn output_topic(&self) -> Outcome<&str> {
        self.output.topic.as_deref().ok_or_else(|| missing("output.topic", "--output"))
    }

    pub fn connection(&self) -> Outcome<ConnectionConfig> {
        if self.kafka.brokers.is_empty() {
            return Err(missing("kafka.brokers", "--brokers"));
        }
        Ok(self.kafka.connection())
    }

    pub fn compiled_rule(&self) -> Outcome<Rule> {
        Rule::compile(&self.rule).map_err(Failure::Usage)
    }

    pub fn gate(&self) -> Outcome<GateSettings> {
        let incidents = match (&self.output.incident_topic, &self.namespace) {
            (Some(_), Some(namespace)) => {
                Some(Incidents { namespace: namespace.clone(), component: self.component()?.into() })
            }
            _ => None,
        };
        Ok(GateSettings {
            rule: self.compiled_rule()?,
            input_topic: self.input_topic()?.into(),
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

    /// Starts HTTP and traces. Call it on the thread that will answer the [`Questions`].
    pub fn start_observer(&self) -> Outcome<(Arc<Observer>, Questions)> {
        let identity = Identity {
            component: self.component()?.into(),
            namespace: self.namespace.clone(),
            input_topic: self.input_topic()?.into(),
            output_topic: self.output_topic()?.into(),
            state_dir: self.state.dir.clone(),
        };
        let traces = Traces::from_environment(&identity).map_err(Failure::Usage)?;
        Ok(Observer::start(&self.http, identity, traces, std::thread::current())?)
    }

    /// Names at once all that a running gate needs and lacks.
    pub fn require_complete(&self) -> Outcome {
        let lacking = [
            self.connection().err(),
            self.component().err(),
            self.input_topic().err(),
            self.output_topic().err(),
        ];
        let messages: Vec<_> = (lacking.into_iter().flatten())
            .filter_map(|failure| if let Failure::Usage(message) = failure { Some(message) } else { None })
            .collect();
        if messages.is_empty() { Ok(()) } else { Err(Failure::Usage(messages.join("\n"))) }
    }

    /// Whether the user set this key, such as `rule.id`, rather than leaving its default.
    pub fn is_given(&self, key: &str) -> bool {
        self.sources.contains_key(key)
    }
}

fn missing(key: &str, flag: &str) -> Failure {
    let variable = environment::variable(key);
    Failure::Usage(format!(
        "`{key}` is required: give {flag}, set {variable}, or put it in the --config file"
    ))
}
