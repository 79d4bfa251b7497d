//! `validate`: finds what would stop the gate, before it runs. It creates, writes and moves nothing.

mod binding;
mod findings;
mod sample;
mod topics;

use super::{Outcome, Output, Settings, component};
use crate::engine::{Fault, Layout, Topic};
use crate::kafka::{Cluster, Writer};
use findings::Findings;

const EXAMPLE: &str = "\
Examples:
  dedup-gate validate -c gate.toml
  dedup-gate validate -c gate.toml --offline

Exits with 0 unless it finds an error. Warnings do not stop the gate.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Check the settings only, without a broker
    #[arg(long)]
    pub offline: bool,
}

pub fn run(args: Args, settings: &Settings, output: &mut Output) -> Outcome {
    settings.require_complete()?;
    settings.gate()?;
    let mut findings = Findings::new(output);
    findings.ok("settings", "They are complete and consistent");
    if !args.offline {
        check_kafka(&component::connect(settings)?, settings, &mut findings)?;
    }
    findings.verdict()
}

/// Each check runs unless it needs what an earlier one found missing.
fn check_kafka(cluster: &Cluster, settings: &Settings, findings: &mut Findings) -> Outcome {
    let brokers = cluster.check_brokers();
    if let Err(Fault::Fatal(cause)) = &brokers {
        findings.error("connection", cause);
        return Ok(());
    }
    let input = brokers.and_then(|()| cluster.description(Topic::Input));
    if let Err(Fault::Kafka(cause)) = &input {
        findings.error("connection", format!("{cause}. Check kafka.brokers and kafka.properties"));
        return Ok(());
    }
    findings.ok("connection", format!("The brokers at {} answer", settings.kafka.brokers.join(",")));
    check_transactions(cluster, findings);
    let Some(input) = findings.unless_failed("topics", input) else { return Ok(()) };
    let has_group = check_group(cluster, findings);
    let wanted = component::wanted(settings);
    let start = has_group.then(|| binding::check(cluster, &wanted, findings)).flatten();
    let (shards, retention_ms) = (start.as_ref())
        .map_or((input.partitions, wanted.retention_ms()), |start| (start.shards, start.retention_ms));
    let layout = topics::check(cluster, shards, retention_ms, findings);
    if input.readable {
        sample::check(
            cluster,
            settings,
            &layout,
            &start.map(|start| start.offsets).unwrap_or_default(),
            findings,
        )?;
    }
    Ok(())
}

/// It asks for offsets, since a list of groups silently leaves out those that may not be described.
fn check_group(cluster: &Cluster, findings: &mut Findings) -> bool {
    let group = cluster.names.group();
    let offsets = cluster.committed(&group, &[Topic::Input.at(0)]);
    match &offsets {
        Ok(_) => findings.ok("rights", format!("The group {group} can be described")),
        Err(fault) => {
            let prefix = cluster.names.own("");
            findings.error("rights", format!("{fault}. Grant All on groups that start with {prefix}"));
        }
    }
    offsets.is_ok()
}

/// Under an id of its own, since a running gate's would be fenced.
fn check_transactions(cluster: &Cluster, findings: &mut Findings) {
    let prefix = cluster.names.own("");
    let mut no_topics = Layout::default();
    no_topics.topics.iter_mut().for_each(|target| target.partitions = 0);
    match Writer::new(cluster, &no_topics, &cluster.names.own("validate"), &cluster.names.group())
        .map(Writer::close)
    {
        Ok(()) => findings.ok("rights", format!("Transactional ids that start with {prefix} can be used")),
        Err(fault) => findings.error(
            "rights",
            format!(
                "{fault}. Grant All on transactional ids that start with {prefix}, and check that there are \
                 as many brokers as their transaction.state.log.replication.factor"
            ),
        ),
    }
}
