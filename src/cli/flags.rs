//! The flags that every command takes.

use std::path::PathBuf;

use clap::ValueHint;

use crate::settings::{self, Assignment, PROPERTIES, Settings};

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct Flags {
    /// Kafka brokers, with commas between them
    #[arg(short, long, global = true, value_name = "HOST:PORT")]
    brokers: Option<String>,
    /// The scope of the state: letters, digits, `-` and `_`
    #[arg(long, global = true, value_name = "NAME")]
    component: Option<String>,
    /// The topic to read, or several with commas between them
    #[arg(long, global = true, value_name = "TOPIC")]
    input: Option<String>,
    /// The topic to write
    #[arg(long, global = true, value_name = "TOPIC")]
    output: Option<String>,
    /// Where this instance keeps its state [default: ./state]
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    state_dir: Option<String>,
    /// Where to serve metrics, probes and the status page [default: 127.0.0.1:9464]
    #[arg(long, global = true, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// A TOML file of settings. The environment overrides it, and flags override both
    #[arg(short, long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Any setting. VALUE is TOML or a bare string. May be repeated
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// A librdkafka property. May be repeated
    #[arg(short = 'X', global = true, value_name = "PROPERTY=VALUE")]
    properties: Vec<String>,
    /// Print one JSON object a line
    #[arg(long, global = true, help_heading = None)]
    pub json: bool,
    /// Whether `--json` also sets `log.format`.
    #[arg(skip)]
    pub json_log: bool,
}

impl Flags {
    pub fn load_settings(&self) -> Result<Settings, settings::Error> {
        Settings::load(self.config.clone(), self.assignments().map_err(settings::Error)?)
    }

    /// A later assignment overrides an earlier one.
    fn assignments(&self) -> Result<Vec<Assignment>, String> {
        let mut given = Vec::new();
        for pair in &self.set {
            let (key, value) = split(pair, "--set takes KEY=VALUE, such as state.retention=7d")?;
            given.extend(Assignment::parse(&key, value, "--set")?);
        }
        for pair in &self.properties {
            let (name, value) = split(pair, "-X takes PROPERTY=VALUE, such as security.protocol=SSL")?;
            given.push(Assignment::new(&format!("{PROPERTIES}{name}"), value, "-X"));
        }
        let named = [
            ("--brokers", "kafka.brokers", self.brokers.as_deref()),
            ("--component", "component", self.component.as_deref()),
            ("--input", "input.topic", self.input.as_deref()),
            ("--output", "output.topic", self.output.as_deref()),
            ("--state-dir", "state.dir", self.state_dir.as_deref()),
            ("--listen", "http.listen", self.listen.as_deref()),
            ("--json", "log.format", self.json_log.then_some("json")),
        ];
        for (flag, key, value) in named {
            given.extend(value.map(|value| Assignment::new(key, value, flag)));
        }
        Ok(given)
    }
}

/// clap could split the pair, but its error would quote it, secret and all.
fn split<'a>(pair: &'a str, usage: &str) -> Result<(String, &'a str), String> {
    let (key, value) = pair.split_once('=').ok_or(usage)?;
    let value = if key.ends_with(' ') { value.trim_start() } else { value };
    let key = key.trim().replace('"', "");
    let plain = key.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if plain && !key.is_empty() { Ok((key, value)) } else { Err(usage.into()) }
}
