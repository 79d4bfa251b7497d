//! `dedup-gate run` as a process.

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use super::{Metrics, Process, Reply, eventually, free_port, http_get, scratch_dir, wait_for};

static BINARY: OnceLock<PathBuf> = OnceLock::new();

/// Picks another binary than the one that Cargo built for the tests.
pub fn use_gate_binary(path: PathBuf) {
    BINARY.set(path).expect("the binary is chosen once");
}

/// The gate's binary with no arguments, and none of the caller's settings in its environment.
pub fn gate_command() -> Command {
    let built_for_tests = option_env!("CARGO_BIN_EXE_dedup-gate");
    command_without_settings(BINARY.get_or_init(|| built_for_tests.expect("the gate's binary").into()))
}

fn command_without_settings(binary: &Path) -> Command {
    let mut command = Command::new(binary);
    for (name, _) in std::env::vars_os() {
        if ["DEDUP_GATE_", "INTROPY_", "OTEL_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    command
}

/// How to start one instance. It keeps its state directory from one start to the next, as its clones do.
#[derive(Clone, Debug)]
pub struct Instance {
    pub state_dir: PathBuf,
    binary: Option<PathBuf>,
    /// Flags with their values, which [`Instance::flag`] replaces.
    flags: Vec<(String, String)>,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
}

impl Instance {
    pub(super) fn new(flags: Vec<(String, String)>) -> Self {
        let state_dir = scratch_dir("instance").join("state");
        Self { state_dir, binary: None, flags, arguments: Vec::new(), environment: Vec::new() }
    }

    /// Runs another release than the one under test.
    pub fn binary(self, path: &Path) -> Self {
        Self { binary: Some(path.into()), ..self }
    }

    /// Gives a flag that may stand only once, such as `--brokers` or `--output`, another value.
    pub fn flag(mut self, flag: &str, value: &str) -> Self {
        self.flags.retain(|(name, _)| name != flag);
        self.flags.push((flag.into(), value.into()));
        self
    }

    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(ToString::to_string));
        self
    }

    /// `--set KEY=VALUE`.
    pub fn set(self, setting: &str) -> Self {
        self.args(&["--set", setting])
    }

    /// `-X PROPERTY=VALUE`.
    pub fn property(self, property: &str) -> Self {
        self.args(&["-X", property])
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Shortens the timeouts, so that the group gets over this instance's death in seconds.
    pub fn impatient(self) -> Self {
        self.attentive().property("session.timeout.ms=2500").property("transaction.timeout.ms=5000")
    }

    /// Notices a rebalance at once, but is as slow as ever to be given up.
    pub fn attentive(self) -> Self {
        self.property("heartbeat.interval.ms=200")
    }

    pub fn lose_disk(&self) {
        if self.state_dir.exists() {
            std::fs::remove_dir_all(&self.state_dir).expect("the state directory is removed");
        }
    }

    /// Any command of the gate's, with this instance's flags but not its state directory.
    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = self.binary.as_deref().map_or_else(gate_command, command_without_settings);
        command.args(words).args(self.flags.iter().flat_map(|(flag, value)| [flag, value]));
        command.args(&self.arguments).envs(self.environment.clone());
        command
    }

    /// Starts `run`, and does not wait for it.
    pub fn spawn(&self) -> Gate {
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = self.command(&["run", "--listen", &address]);
        Gate { process: Process::spawn(command.arg("--state-dir").arg(&self.state_dir)), address }
    }

    /// Starts `run`, and waits until it is ready.
    #[track_caller]
    pub fn start(&self) -> Gate {
        let mut gate = self.spawn();
        gate.wait_until_ready();
        gate
    }
}

pub struct Gate {
    process: Process,
    /// Where it listens for HTTP.
    pub address: String,
}

impl Gate {
    pub fn get(&self, path: &str) -> Option<Reply> {
        http_get(&format!("http://{}{path}", self.address))
    }

    pub fn is_ready(&self) -> bool {
        self.get("/readyz").is_some_and(|reply| reply.status == 200)
    }

    #[track_caller]
    pub fn wait_until_ready(&mut self) {
        eventually("the gate to be ready", || {
            assert_eq!(self.exit_status(), None, "the gate exited before it was ready");
            self.is_ready()
        });
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        Metrics(wait_for("the gate's metrics", || self.get("/metrics")).body)
    }

    /// Sends SIGTERM, and asserts that the gate exits 0.
    #[track_caller]
    pub fn stop_cleanly(&mut self) {
        self.stop().assert(0, &[]);
    }
}

/// Starts the instances, and waits until they share `shards` evenly.
#[track_caller]
pub fn start_group(instances: &[Instance], shards: u64) -> Vec<Gate> {
    let mut gates: Vec<_> = instances.iter().map(Instance::spawn).collect();
    wait_until_balanced(&mut gates, shards);
    gates
}

#[track_caller]
pub fn wait_until_balanced(gates: &mut [Gate], shards: u64) {
    let fair = shards / gates.len() as u64..=shards.div_ceil(gates.len() as u64);
    eventually("the group to share its shards", || {
        gates.iter_mut().for_each(Gate::wait_until_ready);
        let owned: Vec<_> = gates.iter().map(|gate| gate.metrics().shards("active")).collect();
        owned.iter().sum::<u64>() == shards && owned.iter().all(|count| fair.contains(count))
    });
}

impl Deref for Gate {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Gate {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
