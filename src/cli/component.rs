//! How commands find a component in Kafka, and drive a gate on it.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use anyhow::anyhow;
use tracing::warn;

use super::{CliError, CliResult, Settings};
use crate::component::binding::{BindingSpec, InstanceBinding, Meta};
use crate::engine::{Engine, Fault, Listener, Pace, Topic};
use crate::gate::{Gate, GateSettings, Watcher};
use crate::kafka::{Cluster, Instance, KafkaLog, Lag, Names};
use crate::rule::{OnRepeat, RuleSettings};
use crate::settings::InputStart;
use crate::store::{StateDir, Store, value_bytes};

pub type KafkaGate = Engine<Gate, KafkaLog, Store>;

/// For commands that need complete settings.
pub fn connect(settings: &Settings) -> CliResult<Cluster> {
    settings.require_complete()?;
    let names = Names::new(settings.component()?)
        .with_inputs(&settings.input_topics()?)
        .with(Topic::Output, settings.output.topic.as_deref())
        .with(Topic::Incident, settings.output.incident_topic.as_deref());
    Ok(Cluster::connect(settings.connection()?, names)?)
}

/// Connects by the component's name alone, and reads its binding if it has one.
pub fn read_binding(settings: &Settings) -> CliResult<(Cluster, Option<Meta>)> {
    let names = Names::new(settings.component()?);
    let cluster = Cluster::connect(settings.connection()?, names)?;
    let meta = Meta::read(&cluster)?;
    Ok((cluster, meta))
}

/// Connects to a component that has started. Its binding supplies the topics and the rule.
pub fn find(settings: &Settings) -> CliResult<(Cluster, Meta)> {
    let name = settings.component()?;
    let (mut cluster, meta) = read_binding(settings)?;
    let meta = meta.ok_or_else(|| {
        anyhow!("the component {name} has never started on these brokers. Check --component and --brokers")
    })?;
    let inputs = settings.input_topics().unwrap_or_default();
    let other_input = inputs.into_iter().find(|given| !meta.input_names().iter().any(|bound| bound == given));
    let other_output = settings.output.topic.as_deref().filter(|given| *given != meta.output);
    for (given, bound) in [(other_input, &meta.listed_inputs().join(",")), (other_output, &meta.output)] {
        if let Some(given) = given {
            return Err(CliError::usage(format!(
                "the component {name} uses the topic {bound}, not {given}. Check --component"
            )));
        }
    }
    cluster.names = cluster.names.with(Topic::Output, Some(&meta.output));
    use_bound_inputs(&mut cluster, &meta)?;
    Ok((cluster, meta))
}

/// Gives `cluster` the inputs of the latest start. One that was removed since may have been deleted too.
pub fn use_bound_inputs(cluster: &mut Cluster, meta: &Meta) -> CliResult {
    let listed = meta.listed_inputs();
    cluster.names = cluster.names.clone().with_inputs(&listed);
    if listed.len() > 1 {
        let described = listed.iter().zip(cluster.describe(&Vec::from_iter(cluster.names.inputs()))?);
        let existing = Vec::from_iter(described.filter_map(|(name, description)| description.map(|_| *name)));
        cluster.names =
            cluster.names.clone().with_inputs(if existing.is_empty() { &listed } else { &existing });
    }
    Ok(())
}

pub fn binding_spec(settings: &Settings) -> BindingSpec {
    BindingSpec {
        placement: settings.state.placement,
        // No command needs `on_repeat`. Left out of the binding, it can be set during a rolling upgrade.
        rule: RuleSettings { on_repeat: OnRepeat::Advance, ..settings.rule.clone() },
        retention: settings.state.retention,
        start_at_end: settings.input.start == InputStart::Latest,
        adopting: None,
    }
}

/// This machine's clock, for reports only. Decisions go by the brokers' time.
pub fn now_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

pub fn lock_state_dir(settings: &Settings) -> CliResult<StateDir> {
    StateDir::lock(&settings.state.dir).map_err(|message| anyhow::Error::msg(message).into())
}

pub fn new_gate(
    settings: &Settings,
    (cluster, spec): (Cluster, BindingSpec),
    dir: &StateDir,
    (watcher, listener): (Arc<dyn Watcher>, Arc<dyn Listener>),
    on_lag: impl Fn(&[Lag]) + Send + 'static,
) -> CliResult<KafkaGate> {
    let learning = spec.adopting.is_some();
    let name = if learning { Instance::ADOPTER.into() } else { dir.instance().to_string() };
    let log = KafkaLog::new(
        cluster.clone(),
        Arc::new(InstanceBinding::new(cluster, spec)),
        Instance::new(name, now_ms()),
        on_lag,
    )?;
    let gate_settings = GateSettings { learning, ..settings.gate()? };
    let store = Store::new(
        dir.database(),
        settings.state.memory.0,
        settings.state.retention,
        value_bytes(&gate_settings.rule),
    );
    let threads = settings.threads.get();
    if threads > 1 {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|_| "prepare".into())
            .build_global()?;
    }
    let gate = Gate::new(gate_settings, watcher, threads);
    Ok(Engine::new(settings.engine(), gate, log, store, listener))
}

/// Steps the gate until it ends, with `between` before each step.
pub fn drive(gate: &mut KafkaGate, mut between: impl FnMut(&mut KafkaGate)) -> Result<(), Fault> {
    let started = Instant::now();
    let outcome = loop {
        between(gate);
        match gate.step(started.elapsed()) {
            Ok(Pace::Now) => {}
            Ok(Pace::After(wait)) => thread::park_timeout(wait),
            Ok(Pace::Done) => break Ok(()),
            Err(fault) => break Err(fault),
        }
    };
    // The others take over while the checkpoint is written.
    gate.log.leave();
    if let Err(error) = gate.state.checkpoint() {
        warn!("The next start will replay more of the changelog: {error}");
    }
    outcome
}
