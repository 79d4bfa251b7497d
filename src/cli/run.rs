//! `run`: the gate itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use tracing::info;

use super::{CliResult, Output, Settings, component};

const EXAMPLE: &str = "\
Example:
  dedup-gate run -b localhost:9092 --component orders --input orders.raw --output orders.clean";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {}

pub fn run(_args: Args, settings: &Settings, _output: &mut Output) -> CliResult {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    let cluster = component::connect(settings)?;
    let dir = component::lock_state_dir(settings)?;
    let (observer, questions) = crate::observe::Observer::start(settings)?;
    let (input, output) = (settings.input_topic()?, settings.output_topic()?);
    info!(version = env!("CARGO_PKG_VERSION"), instance = %dir.instance(), "Gating {input} into {output}");

    let lag_watcher = observer.clone();
    let kafka = (cluster, component::binding_spec(settings));
    let mut gate =
        component::new_gate(settings, kafka, &dir, (observer.clone(), observer.clone()), move |lag| {
            lag_watcher.lag(lag)
        })?;
    let outcome = component::drive(&mut gate, |gate| {
        if stop.load(Ordering::Relaxed) {
            gate.stop();
        }
        questions.answer(|id| gate.look_up(id));
    });
    observer.finish();
    outcome?;
    info!("Stopped");
    Ok(())
}
